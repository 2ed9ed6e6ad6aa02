//! Works out a queue's limits from its arguments and policies. In doubt, takes the lowest.

use crate::broker::management::{Definition, Policy, QueueDetails};
use crate::broker::{QueueKind, Version};

/// The delivery limit of a queue that sets none, from RabbitMQ 4.0.
pub const DEFAULT_LIMIT: u64 = 20;

/// A policy with any other key may be passed over for quorum queues, in favour of the next.
const QUORUM_POLICY_KEYS: [&str; 12] = [
    "consumer-timeout",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "dead-letter-strategy",
    "delivery-limit",
    "expires",
    "max-length",
    "max-length-bytes",
    "message-ttl",
    "overflow",
    "queue-leader-locator",
    "target-group-size",
];

const NOT_CLASSIC_POLICY_KEYS: [&str; 6] = [
    "dead-letter-strategy",
    "delivery-limit",
    "initial-cluster-size",
    "max-age",
    "stream-max-segment-size-bytes",
    "target-group-size",
];

/// How often a message may be returned before the broker drops it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Unlimited,
    At(u64),
    Unknown,
}

/// Everything that may be setting a queue's behaviour.
pub struct Settings<'a> {
    details: &'a QueueDetails,
    policies: Vec<Candidate<'a>>,
    policies_known: bool,
}

struct Candidate<'a> {
    definition: &'a Definition,
    certain: bool,
}

impl QueueDetails {
    /// Older brokers give no limit, and an effective policy that lags or is missing.
    pub(super) fn is_self_sufficient(&self) -> bool {
        self.delivery_limit.is_some() && self.effective_policy_definition.is_some()
    }
}

impl<'a> Settings<'a> {
    /// `lists` are the vhost's policies and operator policies, if they could be had.
    pub fn of(queue: &str, details: &'a QueueDetails, lists: Option<&'a [Vec<Policy>; 2]>) -> Self {
        let effective =
            details.effective_policy_definition.as_ref().filter(|_| details.is_self_sufficient());
        let policies = match effective {
            Some(definition) => vec![Candidate { definition, certain: true }],
            None => lists
                .into_iter()
                .flatten()
                .flat_map(|list| candidates(queue, Some(&details.kind), list))
                .collect(),
        };
        Self { details, policies, policies_known: effective.is_some() || lists.is_some() }
    }

    pub fn delivery_limit(&self, version: Option<Version>) -> Limit {
        match &self.details.delivery_limit {
            Some(told) if told == "unlimited" || told.as_i64().is_some_and(i64::is_negative) => {
                return Limit::Unlimited;
            }
            Some(told) => return told.as_u64().map_or(Limit::Unknown, Limit::At),
            None => {}
        }
        let (Some(version), true) = (version, self.policies_known) else { return Limit::Unknown };
        let limits = self.integers("delivery-limit");
        let lowest = if version < Version(4, 0) {
            // Before 4.0 a negative limit is not "none": it drops at the first return.
            limits.map(|(limit, _)| limit.max(0).unsigned_abs()).min()
        } else {
            let surely_set = limits.clone().any(|(_, certain)| certain);
            let set = limits.filter_map(|(limit, _)| u64::try_from(limit).ok());
            set.chain((!surely_set).then_some(DEFAULT_LIMIT)).min()
        };
        lowest.map_or(Limit::Unlimited, Limit::At)
    }

    /// `key` as policies spell it.
    pub fn lowest(&self, key: &str) -> Option<u64> {
        self.integers(key).filter_map(|(value, _)| value.try_into().ok()).min()
    }

    /// Each value that may apply, and whether it surely does.
    pub fn texts(&self, key: &str) -> impl Iterator<Item = (&'a str, bool)> {
        let argument = self.details.arguments.text(&format!("x-{key}")).map(|value| (value, true));
        argument.into_iter().chain(
            self.policies
                .iter()
                .filter_map(move |policy| Some((policy.definition.text(key)?, policy.certain))),
        )
    }

    /// An argument outranks a policy.
    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.texts(key).next().map(|(text, _)| text)
    }

    pub fn are_all_known(&self) -> bool {
        self.policies_known
    }

    /// Whether the queue may delay a message after this kind of requeue: `returned` or `failed`.
    pub fn may_delay(&self, requeue_kind: &str) -> bool {
        let mut types: Vec<_> = self.texts("delayed-retry-type").collect();
        // For this setting a policy outranks the argument.
        if let [_, .., (_, true)] = types[..] {
            types.remove(0);
        }
        types.iter().any(|(kind, _)| *kind == "all" || *kind == requeue_kind)
    }

    /// Each value that may apply, and whether it surely does.
    fn integers(&self, key: &str) -> impl Iterator<Item = (i64, bool)> + Clone {
        let argument =
            self.details.arguments.integer(&format!("x-{key}")).map(|value| (value, true));
        let by_policy = self
            .policies
            .iter()
            .filter_map(|policy| Some((policy.definition.integer(key)?, policy.certain)));
        argument.into_iter().chain(by_policy)
    }
}

/// What the policy that may apply to an exchange sets `key` to.
pub fn of_exchange<'a>(exchange: &str, key: &str, policies: &'a [Policy]) -> Option<&'a str> {
    candidates(exchange, None, policies).iter().find_map(|policy| policy.definition.text(key))
}

/// What a policy that may apply to a queue of this name sets `key` to.
pub fn of_queue<'a>(
    queue: &str,
    kind: &QueueKind,
    key: &str,
    policies: &'a [Policy],
) -> Option<&'a serde_json::Value> {
    candidates(queue, Some(kind), policies).iter().find_map(|policy| policy.definition.0.get(key))
}

/// The policies that the broker may have picked: only the matching one of highest priority applies.
/// Whether the policy's `apply-to` covers `kind`, which is `None` for an exchange.
pub(super) fn applies_to_kind(policy: &Policy, kind: Option<&QueueKind>) -> bool {
    matches!(
        (policy.apply_to.as_str(), kind),
        ("all", _)
            | ("exchanges", None)
            | ("queues", Some(_))
            | ("classic_queues", Some(QueueKind::Classic))
            | ("quorum_queues", Some(QueueKind::Quorum))
            | ("streams", Some(QueueKind::Stream))
    )
}

/// `kind` is `None` for an exchange.
fn candidates<'a>(
    queue: &str,
    kind: Option<&QueueKind>,
    policies: &'a [Policy],
) -> Vec<Candidate<'a>> {
    let mut matching = Vec::new();
    for policy in policies {
        let matches = policy.matches(queue);
        if matches != Some(false) && applies_to_kind(policy, kind) {
            let applicable = policy.definition.0.keys().all(|key| match kind {
                None => true,
                Some(QueueKind::Quorum) => QUORUM_POLICY_KEYS.contains(&key.as_str()),
                Some(_) => !NOT_CLASSIC_POLICY_KEYS.contains(&key.as_str()),
            });
            matching.push((policy, matches.is_some() && applicable));
        }
    }
    let winning =
        matching.iter().filter(|(_, sure)| *sure).map(|(policy, _)| policy.priority).max();
    matching.retain(|(policy, _)| Some(policy.priority) >= winning);
    let certain = winning.is_some() && matching.len() == 1;
    matching
        .into_iter()
        .map(|(policy, _)| Candidate { definition: &policy.definition, certain })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn policy(pattern: &str, priority: i64, definition: Value) -> Value {
        json!({"pattern": pattern, "apply-to": "queues", "priority": priority, "definition": definition})
    }

    fn limited(pattern: &str, priority: i64, limit: i64) -> Value {
        policy(pattern, priority, json!({"delivery-limit": limit}))
    }

    #[test]
    fn the_limit_is_the_lowest_that_may_apply() {
        use Limit::{At, Unknown, Unlimited};
        let (v3, v4) = (Version(3, 13), Version(4, 0));
        let ttl = || policy("^ord", 9, json!({"message-ttl": 5}));
        let mirrored = policy("^ord", 9, json!({"ha-mode": "all"}));
        let cases = [
            (v3, None, json!([[], []]), Unlimited),
            (v4, None, json!([[], []]), At(20)),
            (v3, Some(-1), json!([[], []]), At(0)),
            (v4, Some(-1), json!([[], []]), Unlimited),
            (v4, Some(50), json!([[], []]), At(50)),
            (v4, Some(-1), json!([[limited("", 0, 7)], []]), At(7)),
            (v3, Some(9), json!([[limited("^ord", 0, 5)], [limited("s$", 0, 3)]]), At(3)),
            (v3, None, json!([[limited("^other", 0, 5)], []]), Unlimited),
            (v3, None, json!([[limited("", 0, 5), ttl()], []]), Unlimited),
            (v3, None, json!([[limited("", 0, 5), mirrored], []]), At(5)),
            (v3, None, json!([[limited("", 9, 5), ttl()], []]), At(5)),
            (v3, None, json!([[limited(r"^(?!amq\.)", 0, 5)], []]), At(5)),
            (v4, None, json!([[limited(r"^(?!amq\.)", 0, 99)], []]), At(20)),
            (v4, None, json!([[limited("", 0, 99)], []]), At(99)),
            (v3, Some(5), Value::Null, Unknown),
        ];
        for (version, argument, lists, expected) in cases {
            let arguments = argument.map_or(json!([]), |limit| json!({"x-delivery-limit": limit}));
            let details = json!({"type": "quorum", "auto_delete": false, "arguments": arguments});
            let details = serde_json::from_value(details).unwrap();
            let parsed: Option<[Vec<Policy>; 2]> = serde_json::from_value(lists.clone()).unwrap();
            let limit =
                Settings::of("orders", &details, parsed.as_ref()).delivery_limit(Some(version));
            assert_eq!(limit, expected, "{version:?} {argument:?} {lists}");
        }
    }
}
