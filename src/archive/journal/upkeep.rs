//! Keeps the journal within its limits, and finds the operations that a crash cut short.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::{
    EXTENSION, Entry, Journal, OPEN_MARK, Outcome, Place, Reader, State, Writer, id_of, id_prefix,
};
use crate::message::Message;

const EXAMPLES: usize = 3;
const RECENT_AGE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub bytes: u64,
    pub age: Duration,
}

/// Whether the size limit applies to entries that are less than a day old.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecentEntries {
    Keep,
    /// Requires the user's consent.
    Evict,
}

pub struct Interruption {
    pub id: String,
    pub heading: super::Heading,
    pub done: u64,
    pub in_doubt: u64,
    /// The first few of those in doubt.
    pub examples: Vec<Message>,
}

impl Entry {
    /// Whether it may hold the only copy of a message that the user has not chosen to remove.
    fn is_unfinished(&self) -> bool {
        !matches!(&self.state, State::Ended(outcome) if outcome.undone || !outcome.interrupted && outcome.dropped == 0 && outcome.uncertain == 0)
    }
}

impl Journal {
    pub fn size_limit(&self) -> u64 {
        self.0.retention.bytes
    }

    /// Never evicts an entry that is less than a day old.
    pub fn evict(&self) {
        self.evict_with(RecentEntries::Keep);
    }

    /// Oldest first. It spares what is unfinished, and the last operation that could be undone.
    pub fn evict_with(&self, recent_entries: RecentEntries) {
        if self.is_within_limits() {
            return;
        }
        let entries: Vec<_> = self.entries().into_iter().flatten().flatten().collect();
        let latest = entries.iter().position(|entry| {
            entry.heading.operation.is_users_own() && !matches!(entry.state, State::Running)
        });
        let (mut total, now) =
            (entries.iter().map(|entry| entry.bytes).sum::<u64>(), jiff::Timestamp::now());
        for (index, entry) in entries.iter().enumerate().rev() {
            let age =
                Duration::try_from(now.duration_since(entry.heading.started)).unwrap_or_default();
            if age < RECENT_AGE && recent_entries == RecentEntries::Keep {
                continue;
            }
            let is_old = age > self.0.retention.age;
            if (is_old || total > self.size_limit() && Some(index) != latest)
                && !entry.is_unfinished()
                && let Ok(writer) = self.reopen(&entry.id)
            {
                writer.discard();
                total -= entry.bytes;
            }
        }
    }

    /// How many bytes can be added before the size limit evicts an entry that is less than a day
    /// old, and the id of the oldest such entry.
    pub fn find_first_recent_eviction(&self) -> Option<(u64, String)> {
        let cutoff = id_prefix(jiff::Timestamp::now().checked_sub(RECENT_AGE).ok()?);
        let files = self.files(EXTENSION).ok()?;
        let recent: Vec<_> = files.iter().filter(|path| id_of(path) >= cutoff).collect();
        let bytes: u64 = recent.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
        Some((self.size_limit().saturating_sub(bytes), id_of(recent.into_iter().min()?)))
    }

    /// By its files' names and sizes alone, since reading each would slow every change down.
    fn is_within_limits(&self) -> bool {
        let files = self.files(EXTENSION).unwrap_or_default();
        let bytes: u64 = files.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
        let oldest_kept = jiff::Timestamp::now().checked_sub(self.0.retention.age).map(id_prefix);
        let is_recent =
            |id: String| oldest_kept.iter().all(|oldest| id > *oldest && !id.starts_with(oldest));
        bytes <= self.size_limit() && files.iter().map(|path| id_of(path)).all(is_recent)
    }

    /// Those that no run has reported yet.
    pub fn interruptions(&self) -> Vec<Interruption> {
        let marks = self.files(OPEN_MARK).unwrap_or_default();
        marks
            .iter()
            .filter_map(|mark| close_if_abandoned(&mark.with_extension(EXTENSION)).ok()?)
            .collect()
    }
}

fn close_if_abandoned(path: &Path) -> io::Result<Option<Interruption>> {
    if !path.exists() {
        return std::fs::remove_file(path.with_extension(OPEN_MARK)).map(|()| None);
    }
    // Its writer may have ended it between the listing and the lock.
    let before = Reader::open(path)?.into_entry()?;
    let Some(writer) =
        (before.state != State::Running).then(|| Writer::reopen(path)).transpose()?.flatten()
    else {
        return Ok(None);
    };
    if let State::Ended(outcome) = before.state {
        return writer.finish(outcome).map(|()| None);
    }
    let ledger = writer.read_back()?.into_ledger()?;
    // Without steps, any of a renewal's messages may have been republished.
    let is_renewal = before.heading.operation == super::Operation::Renew && !ledger.has_steps();
    let in_doubt = (0..)
        .zip(writer.read_back()?)
        .filter(|(item, _)| is_renewal || ledger.place(*item) == Place::InDoubt);
    let examples = in_doubt.filter_map(|(_, message)| message.ok()).take(EXAMPLES).collect();
    let doubled = if before.heading.operation.removes() {
        ledger.doubled() + ledger.count_forwarded_copies()
    } else {
        0
    };
    let (done, in_doubt) = (
        ledger.count(Place::Removed),
        if is_renewal { before.saved } else { ledger.count(Place::InDoubt) + doubled },
    );
    writer.finish(Outcome {
        saved: before.saved,
        done,
        uncertain: in_doubt,
        interrupted: true,
        ..Outcome::default()
    })?;
    Ok(Some(Interruption { id: before.id, heading: before.heading, done, in_doubt, examples }))
}
