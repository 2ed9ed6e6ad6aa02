//! Limits unacked messages to what the queue's node can hold below its memory watermark.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::Request;
use super::facts::{Facts, QueueFacts};
use crate::broker::QueueName;
use crate::broker::management::NodeMemory;
use crate::ops::{RiskKind, Session};

/// What a node spends on an unacked message, apart from its content.
const MESSAGE_OVERHEAD_BYTES: u64 = 6 << 10;
/// For a login that cannot see the node's memory.
const DEFAULT_BUDGET_BYTES: u64 = 128 << 20;
/// A node that is in alarm must still allow a small peek, and a move in small rounds.
const MIN_BUDGET_BYTES: u64 = 8 << 20;
/// A peek that needs more than this fraction of its budget does not run beside another such peek.
const LARGE_PEEK_DIVISOR: u64 = 16;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a node's statistics can omit what a peek has made it allocate.
const STATISTICS_LAG: Duration = Duration::from_secs(6);

/// What the peeks of one session know of broker memory.
#[derive(Default)]
pub struct MemoryState {
    nodes: Mutex<Option<(Instant, Vec<NodeMemory>)>>,
    /// By queue: when a peek ended, and the cost of the messages that it requeued.
    recent_costs: Mutex<HashMap<QueueName, (Instant, u64)>>,
    pub large_peek: Mutex<()>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryLimit {
    pub bytes: u64,
    /// False if `bytes` is the default, because the node's memory is not visible.
    pub is_measured: bool,
}

pub struct MemoryBudget {
    bytes: AtomicU64,
    is_measured: bool,
    /// From the queue's statistics; 0 if there are none.
    average_body_bytes: u64,
}

impl MemoryState {
    /// Empty if the login may not see the nodes.
    pub async fn fetch_nodes(&self, session: &Session) -> Vec<NodeMemory> {
        let Ok(api) = session.api() else { return Vec::new() };
        let mut cached = self.nodes.lock().await;
        match &*cached {
            Some((fetched_at, nodes)) if fetched_at.elapsed() < POLL_INTERVAL => nodes.clone(),
            _ => {
                let nodes = api.fetch_node_memory().await.unwrap_or_default();
                cached.insert((Instant::now(), nodes)).1.clone()
            }
        }
    }

    pub async fn record_cost(&self, queue: &QueueName, bytes: u64) {
        self.recent_costs.lock().await.insert(queue.clone(), (Instant::now(), bytes));
    }

    async fn sum_unreported_costs(&self, except: &QueueName) -> u64 {
        let mut costs = self.recent_costs.lock().await;
        costs.retain(|_, (ended_at, _)| ended_at.elapsed() < STATISTICS_LAG);
        costs.iter().filter(|(queue, _)| *queue != except).map(|(_, (_, bytes))| bytes).sum()
    }
}

/// The least room below 90% of the watermark among the nodes in `names`.
fn compute_headroom(nodes: &[NodeMemory], names: &[&str]) -> Option<u64> {
    let hosts = nodes.iter().filter(|node| names.is_empty() || names.contains(&node.name.as_str()));
    hosts
        .filter_map(|node| Some((node.limit_bytes? / 10 * 9).saturating_sub(node.used_bytes?)))
        .min()
}

impl MemoryBudget {
    pub async fn new(session: &Session, facts: &Facts, request: &Request) -> Self {
        let headroom = compute_headroom(&facts.node_memory, &facts.list_nodes());
        let is_unlimited = matches!(facts.queue, QueueFacts::Stream)
            || request.accepted_risks.covers(RiskKind::BrokerMemory, request.queue.as_str());
        let bytes = match headroom {
            _ if is_unlimited => u64::MAX,
            None => DEFAULT_BUDGET_BYTES,
            Some(headroom) => {
                let unreported =
                    session.peek_state.memory.sum_unreported_costs(&request.queue).await;
                // Half, because garbage collection copies a process's heap.
                (headroom.saturating_sub(unreported) / 2).max(MIN_BUDGET_BYTES)
            }
        };
        let average = facts
            .statistics
            .and_then(|statistics| statistics.ready_bytes.checked_div(statistics.ready_count));
        Self {
            bytes: bytes.into(),
            is_measured: headroom.is_some(),
            average_body_bytes: average.unwrap_or(0),
        }
    }

    pub fn get_limit(&self) -> MemoryLimit {
        MemoryLimit { bytes: self.bytes.load(Ordering::Relaxed), is_measured: self.is_measured }
    }

    /// `observed_bytes` is the average size of the messages received so far, if there are any.
    pub fn compute_message_cost(&self, observed_bytes: Option<u64>) -> u64 {
        MESSAGE_OVERHEAD_BYTES + observed_bytes.unwrap_or(self.average_body_bytes)
    }

    /// How many messages may be unacked at once: at least one.
    pub fn compute_capacity(&self, observed_bytes: Option<u64>) -> u64 {
        (self.get_limit().bytes / self.compute_message_cost(observed_bytes)).max(1)
    }

    pub fn is_large_peek(&self, message_count: u64) -> bool {
        message_count > self.compute_capacity(None) / LARGE_PEEK_DIVISOR
    }

    /// Lowers the budget to the minimum if a node nears its watermark during the read.
    pub async fn monitor(&self, session: &Session, facts: &Facts) -> std::convert::Infallible {
        while self.is_measured && self.get_limit().bytes < u64::MAX {
            sleep(POLL_INTERVAL).await;
            let nodes = session.peek_state.memory.fetch_nodes(session).await;
            if compute_headroom(&nodes, &facts.list_nodes()) == Some(0) {
                self.bytes.store(MIN_BUDGET_BYTES, Ordering::Relaxed);
            }
        }
        std::future::pending().await
    }
}

#[cfg(test)]
#[test]
fn headroom_is_that_of_the_fullest_node_that_hosts_the_queue() {
    let nodes = [("a", Some(100)), ("b", Some(800)), ("c", Some(950)), ("down", None)].map(
        |(name, used_bytes)| NodeMemory { name: name.into(), used_bytes, limit_bytes: Some(1000) },
    );
    assert_eq!(compute_headroom(&nodes, &["a"]), Some(800));
    assert_eq!(compute_headroom(&nodes, &["a", "b", "down"]), Some(100));
    assert_eq!(compute_headroom(&nodes, &[]), Some(0));
    assert_eq!(compute_headroom(&nodes, &["down"]), None);
}
