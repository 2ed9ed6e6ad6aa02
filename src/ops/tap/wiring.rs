//! Which bindings let a tap see an exchange's traffic without changing where it goes.
//!
//! A message that only the tap's binding matches counts as routed: it is no longer returned to its
//! publisher, nor passed to an alternate exchange. So a tap copies the bindings that queues have.

use std::collections::HashSet;

use crate::broker::management::{Binding, Definition};
use crate::ops::routing::{Router, Topology, topic_matches};

const MOST_WIRES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wire {
    pub exchange: String,
    pub key: String,
    pub arguments: Definition,
}

#[derive(Debug, PartialEq)]
pub struct Wiring {
    pub wires: HashSet<Wire>,
    /// One of the exchanges that has an alternate exchange.
    pub with_alternate: Option<String>,
}

/// The others, such as a consistent hash, give each message to just one of their bindings.
pub fn makes_copies(router: &Router) -> bool {
    matches!(router.kind(), "direct" | "topic" | "fanout" | "headers")
}

impl Wiring {
    /// `key` is a topic pattern.
    pub fn mirror(topology: &Topology, exchange: &str, key: &str) -> Self {
        let routers: Vec<_> = topology
            .downstream(exchange)
            .into_iter()
            .filter(|router| makes_copies(router))
            .collect();
        let ends_there = |binding: &&Binding| match binding.leads_to_queue() {
            true => !binding.destination.starts_with(super::QUEUE_PREFIX),
            false => topology.get(&binding.destination).is_some_and(|router| !makes_copies(router)),
        };
        let wires = routers.iter().flat_map(|router| {
            router
                .bindings
                .iter()
                .filter(ends_there)
                .filter_map(move |binding| narrowed(router, binding, key))
        });
        let with_alternate = routers
            .iter()
            .find(|router| router.alternate.is_some())
            .map(|router| router.exchange.name.clone());
        Self { wires: wires.collect(), with_alternate }
    }

    pub fn is_too_large(&self) -> bool {
        self.wires.len() > MOST_WIRES
    }
}

/// As little of a binding as still has all that `key` asks for.
fn narrowed(router: &Router, binding: &Binding, key: &str) -> Option<Wire> {
    let (bound, is_plain) =
        (&*binding.routing_key, |key: &str| !key.split('.').any(|word| word == "*" || word == "#"));
    let key = match router.kind() {
        "fanout" => "",
        "headers" => bound,
        "topic" if bound == "#" => key,
        "topic" if is_plain(key) => {
            Some(key).filter(|key| topic_matches(bound.as_bytes(), key.as_bytes()))?
        }
        "topic" if !is_plain(bound) => bound,
        _ => Some(bound).filter(|bound| topic_matches(key.as_bytes(), bound.as_bytes()))?,
    };
    let arguments =
        if router.kind() == "headers" { binding.arguments.clone() } else { Definition::default() };
    Some(Wire { exchange: router.exchange.name.clone(), key: key.into(), arguments })
}
