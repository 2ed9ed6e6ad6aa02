use std::fmt;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::letters;
use crate::display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Exclusive,
    Shared,
}

impl Mode {
    pub fn flipped(self) -> Self {
        match self {
            Self::Exclusive => Self::Shared,
            Self::Shared => Self::Exclusive,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Exclusive => "Exclusive",
            Self::Shared => "Shared",
        })
    }
}

/// How many messages to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Top {
    Count(NonZeroU64),
    All,
}

impl Top {
    pub fn limit(self) -> u64 {
        match self {
            Self::Count(count) => count.get(),
            Self::All => u64::MAX,
        }
    }
}

impl FromStr for Top {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        whole_number(text, 1..=i64::MAX as u64)
            .ok()
            .and_then(NonZeroU64::new)
            .map(Self::Count)
            .ok_or_else(|| "expected a whole number from 1 up, or \"all\"".into())
    }
}

impl fmt::Display for Top {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => f.write_str(&display::count(count.get())),
            Self::All => f.write_str("all"),
        }
    }
}

/// Takes thousands separators only where they belong, so that `1,5` is not read as 15.
fn whole_number(text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    let groups: Vec<_> = text.trim().split([',', '_', ' ']).collect();
    let well_grouped = groups.iter().skip(1).all(|group| group.len() == 3);
    let number = groups.concat().parse().ok().filter(|n| well_grouped && range.contains(n));
    number.ok_or_else(|| {
        let [low, high] = [range.start(), range.end()].map(|bound| display::count(*bound));
        format!("expected a whole number from {low} to {high}")
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preferences {
    pub mode: Mode,
    pub show_top: Top,
    pub snapshot_mib: u64,
    pub refresh_seconds: u64,
    pub journal_mib: u64,
    pub journal_days: u64,
    pub mouse: bool,
    pub ascii: bool,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            mode: Mode::Exclusive,
            show_top: Top::Count(const { NonZeroU64::new(100).unwrap() }),
            snapshot_mib: 512,
            refresh_seconds: 5,
            journal_mib: 4096,
            journal_days: 30,
            mouse: true,
            ascii: false,
        }
    }
}

/// One preference: a key of the file, and a row of the dialog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Exclusive,
    ShowTop,
    SnapshotMib,
    RefreshSeconds,
    JournalMib,
    JournalDays,
    Mouse,
    Ascii,
}

impl Setting {
    pub const ALL: [Self; 8] = [
        Self::Exclusive,
        Self::ShowTop,
        Self::SnapshotMib,
        Self::RefreshSeconds,
        Self::JournalMib,
        Self::JournalDays,
        Self::Mouse,
        Self::Ascii,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::ShowTop => "show_top",
            Self::SnapshotMib => "snapshot_mib",
            Self::RefreshSeconds => "refresh_seconds",
            Self::JournalMib => "journal_mib",
            Self::JournalDays => "journal_days",
            Self::Mouse => "mouse",
            Self::Ascii => "ascii",
        }
    }

    /// Letter case and word separators don't matter.
    pub fn named(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|setting| letters(setting.key()) == letters(key))
    }
}

impl Preferences {
    pub fn snapshot_bytes(&self) -> u64 {
        self.snapshot_mib << 20
    }

    pub fn refresh_interval(&self) -> Duration {
        Duration::from_secs(self.refresh_seconds)
    }

    /// The value as a person would type it; [`Self::set`] reads it back.
    pub fn get(&self, setting: Setting) -> String {
        match setting {
            Setting::Exclusive => (self.mode == Mode::Exclusive).to_string(),
            Setting::ShowTop => self.show_top.to_string().replace(',', ""),
            Setting::SnapshotMib => self.snapshot_mib.to_string(),
            Setting::RefreshSeconds => self.refresh_seconds.to_string(),
            Setting::JournalMib => self.journal_mib.to_string(),
            Setting::JournalDays => self.journal_days.to_string(),
            Setting::Mouse => self.mouse.to_string(),
            Setting::Ascii => self.ascii.to_string(),
        }
    }

    pub fn set(&mut self, setting: Setting, text: &str) -> Result<(), String> {
        let flag = || text.to_lowercase().parse::<bool>().map_err(|_| "expected true or false");
        match setting {
            Setting::Exclusive => self.mode = if flag()? { Mode::Exclusive } else { Mode::Shared },
            Setting::Mouse => self.mouse = flag()?,
            Setting::Ascii => self.ascii = flag()?,
            Setting::ShowTop => self.show_top = text.parse()?,
            Setting::SnapshotMib => self.snapshot_mib = whole_number(text, 1..=1_000_000)?,
            Setting::RefreshSeconds => self.refresh_seconds = whole_number(text, 1..=86_400)?,
            Setting::JournalMib => self.journal_mib = whole_number(text, 1..=100_000_000)?,
            Setting::JournalDays => self.journal_days = whole_number(text, 1..=36_500)?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn top_is_read_as_people_type_it() {
        let limit = |text: &str| text.parse().map(Top::limit).ok();
        assert_eq!(["10,000", " 10 000 ", "10_000"].map(limit), [Some(10_000); 3]);
        assert_eq!(limit("ALL"), Some(u64::MAX));
        assert_eq!(["0", "-1", "1,5", "1.000", "", "ten"].map(limit), [None; 6]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn top_round_trips(count in 1..=i64::MAX as u64) {
            let top = Top::Count(NonZeroU64::new(count).unwrap());
            prop_assert_eq!(top.to_string().parse(), Ok(top));
        }
    }
}
