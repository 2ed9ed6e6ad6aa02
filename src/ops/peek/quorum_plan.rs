//! What a peek may spend of a quorum queue's delivery limit: a pure function of its facts.

use super::Request;
use super::facts::{FREE_NACKS_FROM, Facts, QuorumFacts};
use super::refusal::{DeliveryLimitRisk, Refusal};
use crate::archive::LookNotes;
use crate::broker::Version;
use crate::ops::settings::{DEFAULT_LIMIT, Limit};
use crate::ops::{Risk, RiskKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequeueMethod {
    Nack,
    Close,
}

/// The thresholds are delivery counts on arrival.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeliveryRules {
    pub limit: Limit,
    /// What qx's requeue adds to a message's delivery count: 0 or 1.
    pub requeue_cost: u64,
    /// A crash could drop these, so they are journaled as they arrive.
    pub journal_from: Option<u64>,
    /// The requeue would drop these, or the user asked to renew them.
    pub republish_from: Option<u64>,
    /// A 4.3 node in a cluster with older ones reports the limited count as `x-acquired-count`.
    pub counts_acquisitions: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuorumPlan {
    pub rules: DeliveryRules,
    pub requeue_method: RequeueMethod,
    /// Whether delayed retry hides the requeued messages.
    pub delays_requeued: bool,
    pub accepted_risks: Vec<Risk>,
    pub notes: LookNotes,
}

impl DeliveryRules {
    /// For an ordinary queue on a broker that may have a delivery limit of its own.
    pub const UNRECOGNIZED: Self = Self {
        limit: Limit::Unknown,
        requeue_cost: 1,
        journal_from: Some(0),
        republish_from: None,
        counts_acquisitions: false,
    };
}

/// The highest delivery count that leaves a message half of `limit`.
pub fn get_max_delivery_count(limit: u64) -> u64 {
    limit / 2
}

pub fn plan_quorum(
    facts: &Facts,
    quorum: &QuorumFacts,
    request: &Request,
    removes_all: bool,
) -> Result<QuorumPlan, Refusal> {
    let is_empty = facts.census.is_some_and(|census| census.ready == 0);
    // After an abort the messages can still be on their way back.
    let notes =
        if is_empty && !quorum.notes.was_aborted { LookNotes::default() } else { quorum.notes };
    let requeue_method = choose_requeue_method(quorum);
    let delays_requeued = match requeue_method {
        RequeueMethod::Nack => quorum.delays_nack,
        RequeueMethod::Close => quorum.delays_close,
    };
    let rules =
        compute_rules(quorum, requeue_method, request.may_renew, facts.is_recognized_broker);

    let causes = list_limit_risks(quorum, &rules, notes);
    let mut risks: Vec<_> = causes.iter().map(|cause| cause.to_risk(&request.queue)).collect();
    let requeues = !is_empty && !removes_all;
    if delays_requeued && requeues {
        let text = "this queue delays every retry (delayed-retry-type), so the messages that qx requeues are hidden from the application, and from qx, until the delay ends";
        risks.push(Risk::new(RiskKind::DelayedRetry, &request.queue, text));
    }
    if let Some(risk) = request.accepted_risks.find_unaccepted(&risks) {
        return Err(Refusal::Unsafe(risk.clone()));
    }
    let can_renew = quorum.publishing.is_ok();
    if requeues
        && !(request.may_renew && can_renew)
        && let Some(risk) = assess_retry_budget(&rules, notes, request)
    {
        if !request.accepted_risks.contains(&risk) {
            return Err(if can_renew {
                Refusal::NeedsRenewal(risk)
            } else {
                Refusal::Unsafe(risk)
            });
        }
        risks.push(risk);
    }
    let republish_from = if can_renew { rules.republish_from } else { None };
    Ok(QuorumPlan {
        rules: DeliveryRules { republish_from, ..rules },
        requeue_method,
        delays_requeued,
        accepted_risks: risks,
        notes,
    })
}

fn choose_requeue_method(quorum: &QuorumFacts) -> RequeueMethod {
    // Under the rules before 4.3, a nack reorders a queue that has no limit.
    let nack_keeps_order = quorum.nack_is_free || quorum.limit != Limit::Unlimited;
    let only_nack_is_delayed = quorum.delays_nack && !quorum.delays_close;
    if quorum.version >= Some(FREE_NACKS_FROM) && nack_keeps_order && !only_nack_is_delayed {
        RequeueMethod::Nack
    } else {
        RequeueMethod::Close
    }
}

fn compute_rules(
    quorum: &QuorumFacts,
    requeue_method: RequeueMethod,
    may_renew: bool,
    is_recognized_broker: bool,
) -> DeliveryRules {
    let requeue_cost = u64::from(requeue_method == RequeueMethod::Close || !quorum.nack_is_free);
    let assumed_limit = match quorum.limit {
        Limit::At(limit) => Some(limit),
        Limit::Unknown if quorum.version.is_none_or(|version| version >= Version(4, 0)) => {
            Some(DEFAULT_LIMIT)
        }
        Limit::Unknown | Limit::Unlimited => None,
    };
    let republish_from = assumed_limit.map(|limit| {
        let max_count = if may_renew { get_max_delivery_count(limit) } else { limit };
        max_count.saturating_add(1) - requeue_cost
    });
    let journal_from = match quorum.limit {
        Limit::Unlimited if is_recognized_broker => None,
        // In a cluster the crash of qx's node counts twice: as it goes, and as it comes back.
        Limit::At(limit) if is_recognized_broker => {
            Some(limit.saturating_sub(quorum.is_replicated.into())).min(republish_from)
        }
        _ => Some(0),
    };
    DeliveryRules {
        limit: quorum.limit,
        requeue_cost,
        journal_from,
        republish_from,
        counts_acquisitions: quorum.version >= Some(FREE_NACKS_FROM) && !quorum.nack_is_free,
    }
}

fn list_limit_risks(
    quorum: &QuorumFacts,
    rules: &DeliveryRules,
    notes: LookNotes,
) -> Vec<DeliveryLimitRisk> {
    let mut risks = Vec::new();
    match quorum.limit {
        Limit::Unknown => risks.push(DeliveryLimitRisk::LimitUnknown),
        Limit::At(0) => risks.push(DeliveryLimitRisk::NoReturnAllowed),
        Limit::At(1) if quorum.is_replicated => risks.push(DeliveryLimitRisk::NoCrashAllowed),
        Limit::At(limit) if notes.was_aborted && notes.highest_count >= limit => {
            risks.push(DeliveryLimitRisk::Aborted)
        }
        Limit::At(_) | Limit::Unlimited => {}
    }
    // A message's count is unknown until it is taken, so any peek may need a rescue.
    if rules.republish_from.is_some() {
        risks.extend(quorum.publishing.clone().err().map(DeliveryLimitRisk::CannotPublish));
        risks.extend(quorum.journal.clone().err());
        if quorum.full {
            risks.push(DeliveryLimitRisk::Full);
        }
        if notes.stranded > 0 {
            risks.push(DeliveryLimitRisk::Stranded(notes.stranded));
        }
    }
    risks
}

fn assess_retry_budget(rules: &DeliveryRules, notes: LookNotes, request: &Request) -> Option<Risk> {
    let Limit::At(limit) = rules.limit else { return None };
    // What aborted the last peek is likely to abort this one, and an abort always counts.
    let cost_per_read = rules.requeue_cost.max(notes.was_aborted.into());
    let count =
        notes.highest_count.saturating_add(cost_per_read * (1 + request.reserved_deliveries));
    if cost_per_read == 0 || count <= get_max_delivery_count(limit) {
        return None;
    }
    let reader = if request.reserved_deliveries > 0 { "the plan and the run" } else { "this read" };
    let text = format!(
        "{reader} would raise the delivery count of its messages to {count} of {limit}, which leaves the application less than half of their retries"
    );
    Some(Risk::new(RiskKind::RetryBudget, &request.queue, text))
}
