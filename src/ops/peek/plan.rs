//! How to read and requeue a queue's messages: a pure function of its facts.

use super::Request;
use super::facts::{ClassicFacts, Facts, QueueFacts};
use super::quorum_plan::{QuorumPlan, RequeueMethod, plan_quorum};
use super::refusal::{DeliveryLimitRisk, Refusal};
use crate::config::Mode;
use crate::ops::settings::Limit;

#[derive(Clone, Debug, PartialEq)]
pub enum Way {
    /// Consume, then close the channel.
    Consume,
    /// Get one by one, then close the channel.
    Get(WhyGet),
    /// Consume in batches, cancel, republish what needs it, then requeue.
    Quorum(QuorumPlan),
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhyGet {
    AutoDelete,
    SingleActive,
    SettingsUnknown,
    Uncounted,
    LockedByAnother,
    UnrecognizedBroker,
}

/// `removes_all` is true for a change that expects to ack every message that it takes.
pub fn plan(facts: &Facts, request: &Request, removes_all: bool) -> Result<Way, Refusal> {
    let consumers = facts.census.map_or(0, |census| census.consumers);
    match &facts.queue {
        QueueFacts::Stream => Ok(Way::Stream),
        QueueFacts::Quorum(quorum) if quorum.single_active && consumers > 0 => {
            Err(Refusal::SingleActive)
        }
        _ if request.mode == Mode::Exclusive && consumers > 0 => Err(Refusal::Busy { consumers }),
        QueueFacts::Classic(classic) if !facts.is_recognized_broker => {
            let risk = DeliveryLimitRisk::UnrecognizedBroker.to_risk(&request.queue);
            let has_limit = classic.is_some_and(|classic| classic.has_delivery_limit);
            if has_limit && !request.accepted_risks.contains(&risk) {
                return Err(Refusal::Unsafe(risk));
            }
            Ok(Way::Get(WhyGet::UnrecognizedBroker))
        }
        QueueFacts::Classic(classic) => Ok(match classic {
            None => Way::Get(WhyGet::SettingsUnknown),
            Some(ClassicFacts { auto_delete: true, .. }) => Way::Get(WhyGet::AutoDelete),
            Some(ClassicFacts { single_active: true, .. }) => Way::Get(WhyGet::SingleActive),
            Some(_) if facts.census.is_none() => Way::Get(WhyGet::Uncounted),
            Some(_) => Way::Consume,
        }),
        QueueFacts::Quorum(quorum) => {
            plan_quorum(facts, quorum, request, removes_all).map(Way::Quorum)
        }
    }
}

impl Way {
    /// Whether a message could be dropped if it were requeued without qx having inspected it.
    pub fn needs_guard(&self) -> bool {
        match self {
            Self::Quorum(plan) => plan.rules.limit != Limit::Unlimited,
            Self::Get(why) => *why == WhyGet::UnrecognizedBroker,
            Self::Consume | Self::Stream => false,
        }
    }

    /// Which way, and why, in a sentence.
    pub fn explain(&self) -> &'static str {
        match self {
            Self::Consume => "Classic queue: consumed, then requeued in order.",
            Self::Get(WhyGet::AutoDelete) => {
                "Auto-delete queue: read one by one, because a consumer's leaving would delete it."
            }
            Self::Get(WhyGet::SingleActive) => {
                "Single active consumer: read one by one, so that qx never becomes that consumer."
            }
            Self::Get(WhyGet::SettingsUnknown) => {
                "Read one by one: without the management API, qx can't rule out that a consumer's \
                 leaving would delete this queue."
            }
            Self::Get(WhyGet::Uncounted) => {
                "Read one by one, because this login may not count the queue."
            }
            Self::Get(WhyGet::LockedByAnother) => {
                "Read one by one, because another consumer has locked the queue."
            }
            Self::Get(WhyGet::UnrecognizedBroker) => {
                "Read one by one, and saved until the requeue was verified."
            }
            Self::Quorum(plan) if plan.rules.requeue_cost == 0 => {
                "Quorum queue: consumed, then nacked, which spends no delivery from RabbitMQ 4.3."
            }
            Self::Quorum(plan) if plan.requeue_method == RequeueMethod::Nack => {
                "Quorum queue: consumed, then nacked, which spends a delivery unless every node runs 4.3."
            }
            Self::Quorum(_) if self.needs_guard() => {
                "Quorum queue: consumed, then requeued by closing, which keeps order and spends a delivery."
            }
            Self::Quorum(_) => {
                "Quorum queue with no delivery limit: consumed, then requeued in order by closing."
            }
            Self::Stream => "Stream: reading takes nothing from it, so the mode doesn't matter.",
        }
    }
}

#[cfg(test)]
mod tests;
