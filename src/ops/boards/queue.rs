//! One queue: how it is set up, and where it is heading.

use serde_json::Value;

use super::listing::Unit::*;
use super::listing::column;
use super::{Board, Column};
use crate::broker::management::{Management, ManagementError, Record, Sample};

#[rustfmt::skip]
const QUEUE: &[Column] = &[
    column("name", "Queue", "name", Text, 0),
    column("type", "Type", "type", Text, 9),
    column("state", "State", "state", Text, 6),
    column("durable", "Durable", "durable", Flag, 6),
    column("ready", "Ready", "messages_ready", Count, 9),
    column("unacked", "Unacked", "messages_unacknowledged", Count, 9),
    column("delayed", "Delayed", "messages_delayed", OwnCount, 8),
    column("pending_dead_letters", "Pending dead letters", "messages_dlx", OwnCount, 8),
    column("consumers", "Consumers", "consumers", Count, 8),
    column("outlook", "Outlook", "outlook", Text, 8),
    column("growth_rate", "Growth/s", "growth_rate", Rate, 0),
    column("drain_seconds", "Time to drain", "drain_seconds", Seconds, 0),
    column("publish_rate", "Published/s", "message_stats.publish_details.rate", Rate, 0),
    column("deliver_rate", "Delivered/s", "message_stats.deliver_get_details.rate", Rate, 0),
    column("ack_rate", "Acked/s", "message_stats.ack_details.rate", Rate, 0),
    column("redeliver_rate", "Redelivered/s", "message_stats.redeliver_details.rate", Rate, 0),
    column("bytes", "Size of bodies", "message_bytes", Bytes, 0),
    column("memory", "Memory", "memory", Bytes, 0),
    column("auto_delete", "Auto-delete", "auto_delete", Flag, 0),
    column("exclusive", "Exclusive", "exclusive", Flag, 0),
    column("node", "Node", "node", Text, 0),
    column("members", "Members", "members", Json, 0),
    column("online", "Online", "online", Json, 0),
    column("arguments", "Argument", "arguments", Json, 0),
    column("policy", "Policy", "policy", Text, 5),
    column("operator_policy", "Operator policy", "operator_policy", Text, 0),
    column("effective_policy", "By policy", "effective_policy_definition", Json, 0),
];

pub(super) async fn head(
    api: &Management,
    name: &str,
    history: &str,
) -> Result<Board, ManagementError> {
    let path = ["queues", api.vhost(), name];
    let (mut queue, live): (Record, Record) =
        tokio::try_join!(api.get(&path, history), api.live_queue(name))?;
    let has_statistics = queue.count("consumers").is_some();
    for count in ["messages", "messages_ready", "messages_unacknowledged"] {
        queue.set(count, live.count(count).or(queue.count(count)));
    }
    for absent in ["policy", "operator_policy"].into_iter().filter(|_| has_statistics) {
        queue.set(absent, queue.text(absent).to_owned());
    }
    let (total, growth) = (queue.count("messages"), growth(&queue.history("messages")));
    let drain = total
        .zip(growth.filter(|growth| *growth < 0.0))
        .map(|(total, growth)| (total as f64 / -growth).ceil() as u64);
    queue.set("growth_rate", growth);
    queue.set("drain_seconds", if total == Some(0) { Some(0) } else { drain });
    queue.set(
        "outlook",
        match (total, drain, growth) {
            (Some(0), ..) => "empty".into(),
            (_, Some(seconds), _) => format!("drains in {}", crate::display::span(seconds)).into(),
            (_, _, Some(growth)) if growth > 0.0 => {
                format!("growing by {}/s", crate::display::rate(Some(growth))).into()
            }
            (_, _, Some(_)) => "not draining".into(),
            _ => Value::Null,
        },
    );
    let mut board = Board::of(QUEUE, &queue)
        .with_chart(
            "Queued",
            &queue,
            &[("ready", "messages_ready"), ("unacked", "messages_unacknowledged")],
        )
        .with_message_rates(&queue);
    board
        .gaps
        .extend((!has_statistics).then(|| {
            "No charts, rates or policy: the queue is new, or statistics are off.".into()
        }));
    Ok(board)
}

/// Messages a second, over the last half minute or since the depth last turned.
fn growth(depths: &[Sample]) -> Option<f64> {
    let recent = &depths[depths.len().saturating_sub(7)..];
    let last = recent.last()?;
    let peak = recent.iter().rev().max_by_key(|sample| sample.value)?;
    let from = if peak.value > last.value { peak } else { recent.first()? };
    (from.second < last.second)
        .then(|| (last.value as f64 - from.value as f64) / (last.second - from.second) as f64)
}

#[cfg(test)]
#[test]
fn a_burst_that_is_being_worked_off_counts_as_draining() {
    let of = |values: &[u64]| {
        growth(
            &(0..)
                .step_by(5)
                .zip(values)
                .map(|(second, &value)| Sample { second, value })
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(
        [of(&[0, 0, 1000, 900, 800]), of(&[0, 50, 100]), of(&[7, 7]), of(&[7])],
        [Some(-20.0), Some(10.0), Some(0.0), None]
    );
}
