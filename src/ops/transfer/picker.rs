//! Picks a change's messages out of a look, saves them, and passes them on to be shipped.

use std::collections::HashMap;
use std::ops::ControlFlow;

use tokio::sync::mpsc;

use super::arrival_guard::ArrivalGuard;
use super::{ChangeError, Marks, Progress};
use crate::archive::journal::{self, Writer};
use crate::message::Fingerprint;
use crate::ops::journal_budget::JournalThreshold;
use crate::ops::peek::{ReadEnd, Stop, Taker};
use crate::ops::spool;
use crate::query::Placed;

/// Enough messages to tell from them what all will take in the journal.
const TELLING: u64 = 1000;
/// Enough bytes to start on, if that looks to be within its limit.
const PROMISING: u64 = 8 << 20;

pub(super) enum Pick {
    /// So many more, from the head, but for those that an earlier round had to leave.
    First {
        wanted: u64,
        left: HashMap<Fingerprint, u64>,
    },
    Marked(Marks),
}

/// What one look is to pick.
#[derive(Clone, Copy)]
pub(super) struct Round {
    /// How many to read.
    pub depth: u64,
    /// Added to a message's position, it gives where it was when it was marked.
    pub shift: u64,
    pub most: u64,
    /// Whether shipping may begin before the reading has ended.
    pub overlaps: bool,
    /// Whether removing may, too, since it should pick every message that it reads.
    pub flows: bool,
    pub takes_all: bool,
}

/// What the journal may take.
pub(super) struct SizeLimit {
    pub threshold: JournalThreshold,
    /// How many will be saved. It is only for a guess before anything is shipped.
    pub expected: Option<u64>,
}

/// Where a picked message was seen, and the number of its target.
pub(super) type Label = (Option<u64>, u32);

pub(super) struct Picker<'a> {
    pub pick: &'a mut Pick,
    pub round: Round,
    pub journal: Writer,
    pub size_limit: &'a mut Option<SizeLimit>,
    pub arrival_guard: Option<&'a mut ArrivalGuard>,
    pub progress: &'a Progress,
    pub spool: spool::Writer,
    /// A message's label is sent only once the spool can give that message without waiting.
    pub labels: Option<mpsc::UnboundedSender<Vec<Label>>>,
    pub picked: Picked,
}

#[derive(Default)]
pub(super) struct Picked {
    /// All of these are in the journal.
    pub count: u64,
    pub failure: Option<ChangeError>,
    unsent: Vec<Label>,
    passed: HashMap<Fingerprint, u64>,
}

impl Pick {
    pub fn wanted(&self) -> u64 {
        match self {
            Self::First { wanted, .. } => *wanted,
            Self::Marked(marks) => marks.count(),
        }
    }
}

impl Picker<'_> {
    fn label(&mut self, row: &Placed) -> Option<Label> {
        match &mut self.pick {
            Pick::Marked(marks) => marks
                .take_match(&row.message, row.position.saturating_add(self.round.shift))
                .map(|(seen_at, destination)| (Some(seen_at), destination)),
            Pick::First { wanted, left } => {
                if !left.is_empty() {
                    let (fingerprint, passed) =
                        (row.message.fingerprint(), &mut self.picked.passed);
                    if left.get(&fingerprint) > Some(passed.get(&fingerprint).unwrap_or(&0)) {
                        *passed.entry(fingerprint).or_default() += 1;
                        return None;
                    }
                }
                *wanted -= 1;
                Some((None, 0))
            }
        }
    }

    fn room(&self) -> u64 {
        self.pick.wanted().min(self.round.most - self.picked.count)
    }

    fn save(&mut self, mut rows: Vec<Placed>) -> Result<(), ChangeError> {
        let (room, mut labels) = (self.room(), Vec::new());
        rows.retain(|row| {
            let label = ((labels.len() as u64) < room).then(|| self.label(row)).flatten();
            labels.extend(label);
            label.is_some()
        });
        if let Some(guard) = &mut self.arrival_guard {
            rows.iter().for_each(|row| guard.inspect(&row.message));
        }
        let more = journal::size_of(
            rows.iter().map(|row| row.message.footprint()).sum(),
            rows.len() as u64,
        );
        if let Some(SizeLimit { threshold, .. }) = &self.size_limit
            && self.journal.size() + more > threshold.bytes
        {
            return Err(ChangeError::Risky(threshold.risk.clone()));
        }
        self.journal.append(rows.iter().map(|row| &row.message))?;
        self.picked.count += rows.len() as u64;
        self.picked.unsent.extend(labels);
        self.spool.push(rows).map_err(ChangeError::failed)?;
        let is_fifo = self.arrival_guard.as_ref().is_none_or(|guard| guard.is_fifo());
        if self.is_known_to_fit()? && self.round.overlaps && is_fifo {
            self.pass_on()
        } else {
            Ok(())
        }
    }

    fn is_known_to_fit(&self) -> Result<bool, ChangeError> {
        let Some(SizeLimit {
            threshold: JournalThreshold { bytes, ref risk },
            expected: Some(expected),
        }) = *self.size_limit
        else {
            return Ok(true);
        };
        let (size, count) = (self.journal.size(), self.picked.count);
        let is_telling = count >= expected.min(TELLING);
        let estimate = (size / count.max(1)).saturating_mul(expected);
        let fits_by_far = count >= TELLING / 10 && estimate <= bytes / 10;
        if is_telling && estimate > bytes {
            return Err(ChangeError::Risky(risk.clone()));
        }
        Ok(estimate <= bytes && (is_telling || fits_by_far || size >= PROMISING))
    }

    fn pass_on(&mut self) -> Result<(), ChangeError> {
        self.spool.flush().map_err(ChangeError::failed)?;
        if let Some(limit) = self.size_limit {
            limit.expected = None;
        }
        if let Some(guard) = &mut self.arrival_guard {
            guard.finalize_plan();
        }
        self.progress.finalize_plan();
        if let Some(labels) = &self.labels {
            _ = labels.send(std::mem::take(&mut self.picked.unsent));
        }
        Ok(())
    }
}

impl Taker for Picker<'_> {
    fn take(&mut self, rows: Vec<Placed>) -> ControlFlow<Stop> {
        self.picked.failure = self.save(rows).err();
        let has_shipper = self.labels.as_ref().is_some_and(|labels| !labels.is_closed());
        if self.room() > 0 && has_shipper && self.picked.failure.is_none() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(Stop::Enough)
        }
    }

    fn finish(&mut self, end: &ReadEnd) {
        if let Some(guard) = &mut self.arrival_guard
            && self.picked.failure.is_none()
            && !self.picked.unsent.is_empty()
        {
            self.picked.failure = guard.check_read(end.queue_count).err();
        }
        if self.picked.failure.is_none() {
            self.picked.failure = self.pass_on().err();
        }
        self.labels = None;
    }
}
