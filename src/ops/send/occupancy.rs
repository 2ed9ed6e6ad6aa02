//! An upper bound on the contents of a quorum queue that can delay messages.
//!
//! Delayed messages count toward the length limits, and only the lagging statistics report them.
//! Any ready or unacked message may have been delayed since the last sample, so the bound counts
//! every message of the sample, plus those admitted too recently to be in it.

use std::collections::VecDeque;
use std::ops::Add;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::broker::QueueName;
use crate::broker::management::Record;
use crate::ops::Session;

/// A queue emits statistics every 5 s, and the management plugin collects them every 5 s.
const MAX_STATISTICS_AGE: Duration = Duration::from_millis(10_500);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Occupancy {
    pub count: u64,
    pub bytes: u64,
}

impl Add for Occupancy {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

pub(super) struct OccupancyTracker {
    created_at: Instant,
    /// The previous bound, plus the messages admitted since.
    running_total: Option<Occupancy>,
    /// Admitted messages that a sample may lack, by the time when their publish was complete.
    recent_batches: VecDeque<(Instant, Occupancy)>,
    current_batch: Occupancy,
}

impl OccupancyTracker {
    pub fn new() -> Self {
        Self {
            created_at: Instant::now(),
            running_total: None,
            recent_batches: VecDeque::new(),
            current_batch: Occupancy::default(),
        }
    }

    pub fn record_admission(&mut self, message: Occupancy) {
        self.current_batch = self.current_batch + message;
    }

    /// Returns the bound on the messages that are not among the `ready` ones, or `None` without
    /// statistics. The first call waits for a sample that is newer than this tracker.
    pub async fn fetch_hidden(
        &mut self,
        session: &Session,
        queue: &QueueName,
        ready: Occupancy,
    ) -> Option<Occupancy> {
        let delay = sleep_until(self.created_at + MAX_STATISTICS_AGE);
        session.local.shutdown.stopping().run_until_cancelled(delay).await?;
        let api = session.management.as_ref().ok()?;
        let path = ["queues", api.vhost(), queue.as_str()];
        let mut row: Record =
            api.get(&path, "columns=messages,messages_ready,message_bytes").await.ok()?;
        if row.count("messages").is_none() {
            // With statistics off the broker still reports the counts, but no size.
            row = api.live_queue(queue.as_str()).await.ok()?;
        }
        let count = row.count("messages")?;
        let bytes = row.count("message_bytes").unwrap_or(if count == 0 { 0 } else { u64::MAX });
        let bound = self.update_bound(Occupancy { count, bytes }, Instant::now());
        let sampled_hidden_count = count.saturating_sub(row.count("messages_ready")?);
        Some(Occupancy {
            count: bound.count.saturating_sub(ready.count).max(sampled_hidden_count),
            bytes: bound.bytes.saturating_sub(ready.bytes),
        })
    }

    fn update_bound(&mut self, sample: Occupancy, now: Instant) -> Occupancy {
        let batch = std::mem::take(&mut self.current_batch);
        self.recent_batches.push_back((now, batch));
        self.recent_batches.retain(|(time, _)| now - *time <= MAX_STATISTICS_AGE);
        // This counts a recent batch twice once the sample has it; the running total does not.
        let sampled = self.recent_batches.iter().fold(sample, |sum, (_, batch)| sum + *batch);
        let running = self.running_total.map_or(sampled, |total| total + batch);
        *self.running_total.insert(Occupancy {
            count: running.count.min(sampled.count).max(sample.count),
            bytes: running.bytes.min(sampled.bytes).max(sample.bytes),
        })
    }
}

#[cfg(test)]
#[test]
fn admitted_messages_count_once_until_a_newer_sample_lacks_them() {
    let create_occupancy = |count| Occupancy { count, bytes: count * 10 };
    let (mut tracker, start) = (OccupancyTracker::new(), Instant::now());
    // Each step: seconds elapsed, messages admitted, messages in the sample, the expected bound.
    for (seconds, admitted, sampled, expected) in
        [(0, 0, 8, 8), (1, 2, 8, 10), (6, 0, 10, 10), (8, 0, 3, 5), (20, 0, 3, 3), (25, 0, 9, 9)]
    {
        tracker.record_admission(create_occupancy(admitted));
        let now = start + Duration::from_secs(seconds);
        assert_eq!(
            tracker.update_bound(create_occupancy(sampled), now),
            create_occupancy(expected)
        );
    }
}
