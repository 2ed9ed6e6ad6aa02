//! Counts that only the broker's statistics have. They lag by up to 5 s.

use serde::Deserialize;

use super::{Management, ManagementError, Record};
use crate::broker::QueueName;

const QUEUE_COLUMNS: &str = "columns=messages_ready,messages_unacknowledged,messages_delayed,\
    messages_dlx,message_bytes_ready,message_bytes_dlx,message_stats";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueueStatistics {
    pub ready_count: u64,
    pub unacked_count: u64,
    /// Waiting for a delayed retry or a delivery time: neither ready nor unacked.
    pub delayed_count: u64,
    /// At-least-once dead letters that their target has not confirmed: neither ready nor unacked.
    pub pending_dead_letter_count: u64,
    /// Includes the delayed messages.
    pub ready_bytes: u64,
    pub pending_dead_letter_bytes: u64,
    pub publish_rate: f64,
    /// Of deliveries and `basic.get` together.
    pub deliver_rate: f64,
    /// Of `basic.get` alone, whose clients no consumer count shows.
    pub get_rate: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct NodeMemory {
    pub name: String,
    #[serde(rename = "mem_used")]
    pub used_bytes: Option<u64>,
    /// The high watermark, at which the node blocks every publisher.
    #[serde(rename = "mem_limit")]
    pub limit_bytes: Option<u64>,
}

impl Management {
    /// `None` if the queue is too new to have statistics, or they are turned off.
    pub async fn fetch_queue_statistics(
        &self,
        queue: &QueueName,
    ) -> Result<Option<QueueStatistics>, ManagementError> {
        let row: Record = self.get(&["queues", &self.vhost, queue.as_str()], QUEUE_COLUMNS).await?;
        let get_count = |path| row.count(path).unwrap_or(0);
        Ok(row.count("message_bytes_ready").map(|ready_bytes| QueueStatistics {
            ready_count: get_count("messages_ready"),
            unacked_count: get_count("messages_unacknowledged"),
            delayed_count: get_count("messages_delayed"),
            pending_dead_letter_count: get_count("messages_dlx"),
            ready_bytes,
            pending_dead_letter_bytes: get_count("message_bytes_dlx"),
            publish_rate: row.rate("publish").unwrap_or(0.0),
            deliver_rate: row.rate("deliver_get").unwrap_or(0.0),
            get_rate: ["get", "get_no_ack"].into_iter().filter_map(|name| row.rate(name)).sum(),
        }))
    }

    /// Requires the `monitoring` tag.
    pub async fn fetch_node_memory(&self) -> Result<Vec<NodeMemory>, ManagementError> {
        self.get(&["nodes"], "columns=name,mem_used,mem_limit").await
    }
}
