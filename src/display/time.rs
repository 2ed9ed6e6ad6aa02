use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};

/// The moment that an AMQP timestamp means. It should count seconds, but producers also send
/// milli-, micro- and nanoseconds; for dates from 1973 to 2255 the size tells which.
pub fn moment(raw: u64) -> Option<Timestamp> {
    let nanoseconds_per_unit = match raw {
        0..100_000_000_000 => 1_000_000_000,
        100_000_000_000..100_000_000_000_000 => 1_000_000,
        100_000_000_000_000..100_000_000_000_000_000 => 1_000,
        100_000_000_000_000_000..9_000_000_000_000_000_000 => 1,
        _ => return None,
    };
    Timestamp::from_nanosecond(i128::from(raw) * nanoseconds_per_unit).ok()
}

/// In local time, with its offset.
pub fn date_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T%.f %:z").to_string()
}

/// For lists: the time of day if `time` is today, else the date.
pub fn short_time(time: Timestamp, now: &ZonedDateTime) -> String {
    let local = time.to_zoned_datetime(now.time_zone().clone());
    local.strftime(if local.date() == now.date() { "%T" } else { "%F" }).to_string()
}

/// Coarse, so that a screen that shows it seldom changes.
pub fn ago(age: Duration) -> String {
    match age.as_secs() {
        0..5 => "just now".into(),
        seconds @ 5..60 => format!("{} s ago", seconds / 5 * 5),
        seconds @ 60..7200 => format!("{} min ago", seconds / 60),
        seconds => format!("{} h ago", seconds / 3600),
    }
}

/// `45 s`, `12 min`, `3 h`, `9 d`.
pub fn span(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_are_read_in_the_unit_they_were_sent_in() {
        let expected = "2023-11-14T22:13:20Z".parse().ok();
        for unit in [1, 1_000, 1_000_000, 1_000_000_000] {
            assert_eq!(moment(1_700_000_000 * unit), expected);
        }
        assert_eq!(moment(u64::MAX), None);
    }
}
