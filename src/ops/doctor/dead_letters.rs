//! Follows a queue's dead letters to where they end up.

use std::collections::{HashMap, HashSet};

use super::Fault;
use super::examination::{Examination, Queue};
use crate::message::Table;
use crate::ops::routing::{Router, Topology};
use crate::ops::settings::Settings;

pub(super) struct Routes<'a> {
    topology: &'a Topology,
    seen: &'a Examination,
    /// The keys that each queue's messages can have; `None` where they can have any.
    keys: HashMap<&'a str, Option<Vec<&'a str>>>,
    /// Whether an exchange leads to a queue, by a key or by any. Many queues share one.
    followed: HashMap<(String, Option<String>), bool>,
    /// The queues that the dead letters of those checked so far can reach.
    pub reached: HashSet<String>,
}

impl<'a> Routes<'a> {
    pub(super) fn of(topology: &'a Topology, seen: &'a Examination) -> Self {
        let mut keys = HashMap::new();
        for (router, binding) in topology
            .routers()
            .flat_map(|router| router.bindings.iter().map(move |binding| (router, binding)))
            .filter(|(_, binding)| binding.leads_to_queue())
        {
            let is_exact = router.kind() == "direct"
                || router.kind() == "topic" && !binding.routing_key.contains(['*', '#']);
            match keys.entry(&*binding.destination).or_insert(Some(Vec::new())) {
                Some(known) if is_exact => known.push(&*binding.routing_key),
                known => *known = None,
            }
        }
        Self { topology, seen, keys, followed: HashMap::new(), reached: HashSet::new() }
    }

    /// What is wrong with the way of its dead letters, if it has a dead-letter exchange.
    pub(super) fn check(
        &mut self,
        queue: &Queue,
        settings: &Settings<'_>,
    ) -> Option<(Fault, String)> {
        let (exchange, own_key) =
            (settings.text("dead-letter-exchange")?, settings.text("dead-letter-routing-key"));
        let routers = self.topology.downstream(exchange);
        if !exchange.is_empty() && routers.is_empty() {
            return Some((
                Fault::DeadLetterExchangeMissing,
                format!("There is no exchange '{exchange}'."),
            ));
        } else if exchange.is_empty() && own_key.is_none() {
            return None;
        }
        let bound = self.keys.get(&*queue.name).cloned().unwrap_or(Some(Vec::new()));
        let is_by_key = routers.iter().all(|router| router.kind() != "headers");
        // A queue that has bindings is seldom also published to by name.
        let keys = own_key
            .map(|key| vec![key])
            .or(bound.map(|keys| if keys.is_empty() { vec![&*queue.name] } else { keys }))
            .filter(|_| is_by_key);
        let mut ways = keys.map_or(vec![None], |keys| keys.into_iter().map(Some).collect());
        ways.retain(|key| !self.leads_to_a_queue(exchange, *key));
        let key = ways.first()?.map(|key| format!(" for the key '{key}'")).unwrap_or_default();
        let name = crate::broker::exchange_name(exchange);
        Some((Fault::DeadLettersUnrouted, format!("Exchange '{name}' leads to no queue{key}.")))
    }

    fn leads_to_a_queue(&mut self, exchange: &str, key: Option<&str>) -> bool {
        *self.followed.entry((exchange.into(), key.map(Into::into))).or_insert_with(|| {
            let mut queues = match key {
                Some(key) => self.topology.queues(exchange, key.as_bytes(), Table::default()),
                None => {
                    self.topology.downstream(exchange).into_iter().flat_map(bound_queues).collect()
                }
            };
            queues.retain(|name| self.seen.queues.contains_key(name));
            let is_routed = !queues.is_empty();
            self.reached.extend(queues);
            is_routed
        })
    }
}

fn bound_queues(router: &Router) -> impl Iterator<Item = String> {
    router
        .bindings
        .iter()
        .filter(|binding| binding.leads_to_queue())
        .map(|binding| binding.destination.clone())
}
