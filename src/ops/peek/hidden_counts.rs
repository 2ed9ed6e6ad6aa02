//! The messages of a queue that a peek cannot receive.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::facts::{Facts, QueueFacts};
use crate::broker::management::QueueStatistics;
use crate::broker::{QueueName, Version};
use crate::ops::Session;
use crate::ops::settings::Settings;

/// The queue emits its statistics every 5 s, and the management plugin collects them every 5 s.
const STATISTICS_TIMEOUT: Duration = Duration::from_secs(11);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// From this version a publisher can delay a message in any quorum queue.
const DELIVERY_TIME_FROM: Version = Version(4, 4);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HiddenCounts {
    /// Held by other consumers. `None` if there are consumers and the count is unknown.
    pub unacked: Option<u64>,
    pub delayed: u64,
    pub pending_dead_letters: u64,
}

impl HiddenCounts {
    /// Call it before taking a message, or qx's own are counted as unacked.
    pub async fn fetch(session: &Session, queue: &QueueName, facts: &Facts) -> Self {
        let has_consumers = facts.census.is_none_or(|census| census.consumers > 0);
        let sampled = facts.statistics.map(|statistics| statistics.unacked_count);
        let unacked = match (&facts.queue, session.api()) {
            (QueueFacts::Stream, _) => Some(0),
            _ if !has_consumers => Some(0),
            // Only a classic queue's count is live.
            (QueueFacts::Classic(_), Ok(api)) => {
                let live = api.live_queue(queue.as_str()).await.ok();
                live.and_then(|queue| queue.count("messages_unacknowledged")).or(sampled)
            }
            _ => sampled,
        };
        let mut counts = Self { unacked, ..Self::default() };
        counts.update(facts.statistics.unwrap_or_default());
        counts
    }

    fn update(&mut self, statistics: QueueStatistics) {
        self.delayed = statistics.delayed_count;
        self.pending_dead_letters = statistics.pending_dead_letter_count;
    }

    /// If the queue can hide messages, waits until its statistics agree with its live count.
    pub async fn refresh(&mut self, session: &Session, queue: &QueueName, facts: &Facts) {
        let (Ok(api), Some(census), true) =
            (session.api(), facts.census, can_hide_messages(queue, facts))
        else {
            return;
        };
        let (mut statistics, deadline) = (facts.statistics, Instant::now() + STATISTICS_TIMEOUT);
        let is_current = |statistics: QueueStatistics| statistics.ready_count == census.ready;
        while !statistics.is_some_and(is_current) && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
            let Ok(fetched) = api.fetch_queue_statistics(queue).await else { break };
            statistics = fetched;
        }
        self.update(statistics.unwrap_or_default());
    }
}

fn can_hide_messages(queue: &QueueName, facts: &Facts) -> bool {
    let (QueueFacts::Quorum(quorum), Some(details)) = (&facts.queue, &facts.details) else {
        return false;
    };
    let settings = Settings::of(queue.as_str(), details, facts.policies.as_ref());
    quorum.delays_nack
        || quorum.delays_close
        || quorum.version >= Some(DELIVERY_TIME_FROM)
        || settings.texts("dead-letter-strategy").any(|(strategy, _)| strategy == "at-least-once")
}
