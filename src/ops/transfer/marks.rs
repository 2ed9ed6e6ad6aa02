//! The messages that were confirmed, to be found again by content.

use std::collections::BTreeMap;

use crate::message::{Fingerprint, Message};

/// Each has the position that it was seen at, and the number of its destination. The position only
/// chooses among identical messages, and says how deep to look.
#[derive(Default)]
pub struct Marks {
    wanted: BTreeMap<(Fingerprint, u64), u32>,
    /// Whether a message was passed over because its twin was seen further on.
    pub(super) has_passed_a_twin: bool,
}

impl Marks {
    pub fn add(&mut self, fingerprint: Fingerprint, position: u64, destination: u32) {
        self.wanted.insert((fingerprint, position), destination);
    }

    pub fn count(&self) -> u64 {
        self.wanted.len() as u64
    }

    pub(super) fn keep_for(&mut self, destination: impl Fn(u32) -> bool) {
        self.wanted.retain(|_, number| destination(*number));
    }

    /// As [`Self::take`], under any fingerprint that `message` may be recorded with.
    pub(super) fn take_match(&mut self, message: &Message, position: u64) -> Option<(u64, u32)> {
        message.list_fingerprint_ranges().find_map(|range| {
            let (first, last) = range.into_inner();
            if first == last {
                return self.take(first, position);
            }
            let mut candidates = self.wanted.range((first, 0)..=(last, u64::MAX)).peekable();
            let &(fallback, _) = candidates.peek()?.0;
            let due = candidates.find(|((_, seen_at), _)| *seen_at <= position);
            self.take(due.map_or(fallback, |((fingerprint, _), _)| *fingerprint), position)
        })
    }

    /// Takes the first mark for this content that was seen at `position` or before.
    pub(super) fn take(&mut self, fingerprint: Fingerprint, position: u64) -> Option<(u64, u32)> {
        let (&(_, seen_at), &destination) =
            self.wanted.range((fingerprint, 0)..=(fingerprint, u64::MAX)).next()?;
        self.has_passed_a_twin |= seen_at > position;
        (seen_at <= position)
            .then(|| self.wanted.remove(&(fingerprint, seen_at)).map(|_| (seen_at, destination)))?
    }

    /// In order.
    pub(super) fn positions_after(&self, after: u64) -> Vec<u64> {
        let mut positions: Vec<_> = self
            .wanted
            .keys()
            .map(|(_, position)| *position)
            .filter(|position| *position > after)
            .collect();
        positions.sort_unstable();
        positions
    }
}

#[cfg(test)]
#[test]
fn of_identical_messages_the_marked_one_is_taken() {
    let (mut marks, twin) = (Marks::default(), Fingerprint::from(7));
    marks.add(twin, 2, 0);
    assert_eq!([1, 2, 3].map(|position| marks.take(twin, position)), [None, Some((2, 0)), None]);
}
