//! Counts the offsets of a stream that AMQP 0-9-1 did not deliver.
//!
//! A compressed sub-entry batch takes one offset for each of its messages. A tracking entry (a
//! stored consumer offset, or the snapshot that starts a segment) takes exactly one, and is no message.

#[derive(Default)]
pub struct OffsetGaps {
    /// The first and the last delivered offset.
    pub range: Option<(u64, u64)>,
    undelivered_count: u64,
    has_batch: bool,
}

impl OffsetGaps {
    pub fn record_offset(&mut self, offset: u64) {
        let (first, last) = self.range.unwrap_or((offset, offset));
        self.record_gap(offset.saturating_sub(last).saturating_sub(1));
        self.range = Some((first, offset));
    }

    pub fn record_gap(&mut self, length: u64) {
        self.undelivered_count = self.undelivered_count.saturating_add(length);
        self.has_batch |= length > 1;
    }

    /// Records a gap that is known to hold messages, even if `length` is understated.
    pub fn record_batch(&mut self, length: u64) {
        self.record_gap(length.max(1));
        self.has_batch = true;
    }

    /// Gaps of one offset are taken for tracking entries, unless the stream also has batches.
    pub fn count_skipped(&self) -> u64 {
        if self.has_batch { self.undelivered_count } else { 0 }
    }
}

/// Returns how many of the stream's `offset_count` offsets lie outside `first..=last`, or `None`
/// if `offset_count` is too low to be current.
pub fn count_outside(offset_count: u64, first: u64, last: u64) -> Option<u64> {
    offset_count.checked_sub(last.saturating_sub(first).saturating_add(1))
}

#[cfg(test)]
#[test]
fn single_offset_gaps_count_only_beside_a_batch() {
    let count_skipped = |offsets: &[u64]| {
        let mut gaps = OffsetGaps::default();
        offsets.iter().for_each(|&offset| gaps.record_offset(offset));
        gaps.count_skipped()
    };
    assert_eq!([&[7, 8, 9][..], &[0, 2, 4], &[0, 6], &[0, 2, 8]].map(count_skipped), [0, 0, 5, 6]);
}
