//! Keeps a change that was planned from a count from taking a message that arrived after its plan.
//!
//! In a FIFO queue that nothing else drains, the first N messages are the N that were counted.
//! Otherwise the plan becomes final only when the first read has ended, and a later read is used
//! only if the queue's count shows that nothing has arrived.

use super::ChangeError;
use crate::broker::QueueKind;
use crate::broker::management::{Policy, QueueDetails};
use crate::config::Mode;
use crate::message::Message;
use crate::ops::peek::Request;
use crate::ops::settings::Settings;

/// Up to this many are read whole before any is removed, which is no slower.
const MAX_SNAPSHOT_COUNT: u64 = 3000;

pub(super) struct ArrivalGuard {
    is_fifo: bool,
    /// A quorum queue honours priorities without declaring any.
    has_implicit_priorities: bool,
    first_priority: Option<Option<u8>>,
    is_plan_final: bool,
    /// The queue's count when the plan became final, less what earlier rounds removed.
    expected_count: u64,
}

impl ArrivalGuard {
    pub fn new(
        request: &Request,
        details: Option<&QueueDetails>,
        policies: Option<&[Vec<Policy>; 2]>,
        ready_count: u64,
        is_throttled: bool,
    ) -> Self {
        let is_small = !is_throttled && ready_count.min(request.top.limit()) <= MAX_SNAPSHOT_COUNT;
        let is_declared_fifo = details.is_some_and(|details| {
            let settings = Settings::of(request.queue.as_str(), details, policies);
            settings.are_all_known()
                && details.arguments.integer("x-max-priority").is_none()
                && ["message-ttl", "max-length", "max-length-bytes"]
                    .iter()
                    .all(|key| settings.lowest(key).is_none())
        });
        Self {
            is_fifo: is_declared_fifo && request.mode == Mode::Exclusive && !is_small,
            has_implicit_priorities: details
                .is_none_or(|details| details.kind == QueueKind::Quorum),
            first_priority: None,
            is_plan_final: false,
            expected_count: ready_count,
        }
    }

    /// Whether messages may be removed before the read has ended.
    pub fn is_fifo(&self) -> bool {
        self.is_fifo
    }

    pub fn is_plan_final(&self) -> bool {
        self.is_plan_final
    }

    pub fn inspect(&mut self, message: &Message) {
        let properties = message.properties();
        let first_priority = *self.first_priority.get_or_insert(properties.priority);
        let may_overtake = properties.priority > Some(0) || properties.priority != first_priority;
        if properties.expiration.is_some() || self.has_implicit_priorities && may_overtake {
            self.is_fifo = false;
        }
    }

    pub fn finalize_plan(&mut self) {
        self.is_plan_final = true;
    }

    /// Whether the messages of a read that has ended are all part of the plan.
    pub fn check_read(&mut self, queue_count: Option<u64>) -> Result<(), ChangeError> {
        let queue_count = queue_count.unwrap_or(self.expected_count);
        if !self.is_plan_final {
            self.expected_count = queue_count;
        }
        if queue_count == self.expected_count || self.is_fifo && queue_count > self.expected_count {
            return Ok(());
        }
        Err(ChangeError::failed(
            "other clients have changed the queue since the plan, and qx can no longer tell newer messages from the planned ones; run it again for the rest",
        ))
    }

    pub fn record_removed(&mut self, count: u64) {
        self.expected_count = self.expected_count.saturating_sub(count);
    }
}
