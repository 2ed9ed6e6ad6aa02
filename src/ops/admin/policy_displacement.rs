//! Names the policies that a new one displaces. Only one policy applies to a queue or an exchange,
//! so every setting of the displaced one that the new one lacks is lost.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::broker::QueueKind;
use crate::broker::management::{Exchange, Object, Policy, Record};
use crate::display::count;
use crate::ops::settings::applies_to_kind;
use crate::ops::transfer::Description;
use crate::ops::{Notice, Risk, RiskKind, settings};

const MAX_LISTED_NAMES: usize = 10;
/// Without one of these, the broker drops messages that it would have kept.
const PROTECTIVE_KEYS: [&str; 6] = [
    "alternate-exchange",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "dead-letter-strategy",
    "delivery-limit",
    "overflow",
];

pub(super) struct PolicyChange<'a> {
    pub object: &'a Object,
    pub policy: &'a Policy,
    /// The names of `before`, by index.
    pub names_before: &'a [&'a str],
    pub before: &'a [Policy],
    pub after: &'a [Policy],
}

/// A queue or an exchange.
struct PolicyTarget<'a> {
    name: &'a str,
    /// `None` for an exchange.
    kind: Option<QueueKind>,
    arguments: Option<&'a serde_json::Map<String, Value>>,
}

#[derive(Default)]
struct Displacement<'a> {
    target_names: Vec<&'a str>,
    lost_keys: BTreeSet<&'a str>,
    /// With equal priorities the broker picks either policy, and it can pass over the new one.
    is_uncertain: bool,
}

impl PolicyTarget<'_> {
    fn may_match(&self, policy: &Policy) -> bool {
        applies_to_kind(policy, self.kind.as_ref()) && policy.matches(self.name) != Some(false)
    }

    /// Whether a setting comes from `policy`, which must be an element of `policies`.
    fn is_governed_by(&self, policy: &Policy, policies: &[Policy]) -> bool {
        policy.definition.0.iter().any(|(key, value)| match &self.kind {
            Some(kind) => settings::of_queue(self.name, kind, key, policies)
                .is_some_and(|effective| std::ptr::eq(effective, value)),
            None => settings::of_exchange(self.name, key, policies)
                .zip(value.as_str())
                .is_some_and(|(effective, value)| std::ptr::eq(effective, value)),
        })
    }

    /// Whether a policy's `key` matters: an argument outranks it.
    fn uses_policy_key(&self, key: &str) -> bool {
        let argument = if self.kind.is_some() { format!("x-{key}") } else { key.into() };
        let is_exchange_key = key == "alternate-exchange";
        (key.starts_with("federation-") || is_exchange_key == self.kind.is_none())
            && !self.arguments.is_some_and(|arguments| arguments.contains_key(&argument))
    }
}

impl PolicyChange<'_> {
    pub fn describe_displacements(
        &self,
        queues: &[Record],
        exchanges: &[Exchange],
        description: &mut Description,
    ) {
        let queues = queues.iter().map(|queue| PolicyTarget {
            name: queue.text("name"),
            kind: Some(queue.text("type").to_owned().into()),
            arguments: queue.at("arguments").as_object(),
        });
        let exchanges =
            exchanges.iter().filter(|exchange| !exchange.name.is_empty()).map(|exchange| {
                PolicyTarget {
                    name: &exchange.name,
                    kind: None,
                    arguments: Some(&exchange.arguments.0),
                }
            });
        // `after` has the other policies in their order, and then the new one.
        let others = self.names_before.iter().zip(self.before);
        let others = others.filter(|(name, _)| **name != self.object.name()).zip(self.after);
        let mut displacements = BTreeMap::<_, (&Policy, Displacement<'_>)>::new();
        for target in queues.chain(exchanges).filter(|target| target.may_match(self.policy)) {
            for ((name, old), old_after) in others.clone() {
                if old.priority > self.policy.priority || !target.is_governed_by(old, self.before) {
                    continue;
                }
                let noun = if target.kind.is_some() { "queue" } else { "exchange" };
                let (_, displacement) =
                    displacements.entry((*name, noun)).or_insert((old, Displacement::default()));
                displacement.target_names.push(target.name);
                displacement.is_uncertain |= target.is_governed_by(old_after, self.after);
                displacement.lost_keys.extend(old.definition.0.keys().map(String::as_str).filter(
                    |key| {
                        !self.policy.definition.0.contains_key(*key) && target.uses_policy_key(key)
                    },
                ));
            }
        }
        for ((name, noun), (old, displacement)) in displacements {
            let verb = if displacement.is_uncertain { "may displace" } else { "displaces" };
            let targets = format_names(noun, &displacement.target_names);
            let clause = format!("{} {verb} policy {name} on {targets}", self.object);
            let lost: Vec<_> = old
                .definition
                .0
                .iter()
                .filter(|(key, _)| displacement.lost_keys.contains(key.as_str()))
                .map(|(key, value)| {
                    format!("{key}={}", value.as_str().map_or(value.to_string(), Into::into))
                })
                .collect();
            let lost = if lost.is_empty() { "none".into() } else { lost.join(", ") };
            description
                .notices
                .push(Notice::warning(format!("The {clause}. Settings lost: {lost}.")));
            let protective: Vec<_> = PROTECTIVE_KEYS
                .into_iter()
                .filter(|key| displacement.lost_keys.contains(key))
                .collect();
            if !protective.is_empty() {
                description.risks.push(Risk::new(
                    RiskKind::Policy,
                    format!("{}: displaces {name} on {noun}s", self.object),
                    format!(
                        "{clause}, and without {} the broker may drop messages",
                        protective.join(", ")
                    ),
                ));
            }
        }
    }
}

fn format_names(noun: &str, names: &[&str]) -> String {
    let listed: Vec<_> =
        names.iter().take(MAX_LISTED_NAMES).map(|name| format!("'{name}'")).collect();
    let plural = if names.len() == 1 { "" } else { "s" };
    match names.len() - listed.len() {
        0 => format!("{noun}{plural} {}", listed.join(", ")),
        rest => format!("{noun}s {} and {} more", listed.join(", "), count(rest as u64)),
    }
}
