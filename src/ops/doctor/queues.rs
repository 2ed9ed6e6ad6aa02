//! Faults in a queue's state, depth and settings.

use super::dead_letters::Routes;
use super::examination::{Examination, Queue, rise, steps_up};
use super::{Fault, Finding};
use crate::display::{count, counted, rate, size};
use crate::ops::boards::{List, Subject};
use crate::ops::settings::Settings;

/// Less is the ordinary ebb and flow of a queue that is being worked on.
const NOTABLE_GROWTH: u64 = 20;
const NOTABLE_BACKLOG: u64 = 10;

type Found = Option<(Fault, String)>;

pub fn findings(seen: &Examination) -> Vec<Finding> {
    let mut routes = seen.topology.as_ref().map(|topology| Routes::of(topology, seen));
    let queues =
        seen.queues.values().filter(|queue| !queue.name.starts_with(crate::ops::tap::QUEUE_PREFIX));
    let queues: Vec<_> =
        queues.map(|queue| (queue, seen.settings(queue).filter(|_| !queue.is_stream()))).collect();
    let dead_ends: Vec<_> = queues
        .iter()
        .map(|(queue, settings)| routes.as_mut()?.check(queue, settings.as_ref()?))
        .collect();
    let dead_letter_queues = routes.map(|routes| routes.reached).unwrap_or_default();
    let mut findings = Vec::new();
    for ((queue, settings), dead_end) in queues.iter().zip(dead_ends) {
        let mut found = Vec::from_iter(availability(queue).or(dead_end));
        if let Some(settings) = settings {
            let trend =
                trend(queue, settings, dead_letter_queues.contains(&queue.name), seen.watched);
            found.extend(
                [
                    fullness(queue, settings),
                    trend,
                    delivery_limit(queue, settings),
                    durability(queue),
                ]
                .into_iter()
                .flatten(),
            );
        }
        findings.extend(found.into_iter().map(|(fault, evidence)| {
            let list = if matches!(
                fault,
                Fault::NoConsumer | Fault::Outpaced | Fault::DeadLettersFilling | Fault::Backlog
            ) {
                List::Consumers
            } else {
                List::Details
            };
            Finding {
                weight: queue.depth.total(),
                ..Finding::new(
                    fault,
                    &queue.name,
                    Subject::Queue(queue.name.clone()).at(list),
                    evidence,
                )
            }
        }));
    }
    findings
}

fn availability(queue: &Queue) -> Found {
    let [members, online] = ["members", "online"].map(|path| queue.live.records(path).len());
    match queue.live.text("state") {
        state
            if state == "minority"
                || queue.live.text("type") == "quorum" && members > 1 && online * 2 <= members =>
        {
            Some((Fault::NoMajority, format!("{online} of its {members} members are online.")))
        }
        state @ ("down" | "crashed" | "stopped") => Some((
            Fault::QueueDown,
            format!("Its state is {state}, on {}.", queue.live.text("node")),
        )),
        _ => None,
    }
}

fn fullness(queue: &Queue, settings: &Settings<'_>) -> Found {
    let (ready, bytes) = (
        Some(queue.depth.ready).filter(|&ready| ready > 0)?,
        queue.statistics.count("message_bytes_ready"),
    );
    let by_count = settings.lowest("max-length").filter(|&max| ready >= max).map(count);
    let by_size = || {
        settings
            .lowest("max-length-bytes")
            .zip(bytes)
            .filter(|(max, bytes)| bytes + bytes / ready > *max)
            .map(|(max, _)| size(max))
    };
    let (limit, overflow) =
        (by_count.or_else(by_size)?, settings.text("overflow").unwrap_or("drop-head"));
    Some((
        Fault::Full,
        format!("{} ready, with a limit of {limit} and overflow {overflow}.", count(ready)),
    ))
}

fn trend(queue: &Queue, settings: &Settings<'_>, takes_dead_letters: bool, watched: u64) -> Found {
    let (depth, consumers) = (queue.depth.total(), queue.statistics.count("consumers"));
    // With a TTL and a dead-letter exchange, waiting is what it is for.
    let is_a_delay = consumers == Some(0)
        && settings.lowest("message-ttl").is_some()
        && settings.text("dead-letter-exchange").is_some();
    if queue.depth.ready == 0 || is_a_delay {
        return None;
    }
    let (growth, seconds, is_steady) = match queue
        .trail
        .map(|trail| trail.map(|depth| depth.total()))
    {
        Some([first, middle]) => {
            (if depth > middle { depth.saturating_sub(first) } else { 0 }, watched, middle > first)
        }
        None => (
            (queue.statistics.at("messages_details.rate").as_f64().unwrap_or(0.0) * 5.0) as u64,
            5,
            true,
        ),
    };
    // Too slow to show while qx watches, but steady over the last minute.
    let creep = Some(rise(&queue.history, "messages", 60)).filter(|_| {
        steps_up(&queue.history, "messages") >= 6 && rise(&queue.history, "messages", 15) > 0
    });
    let (growth, seconds, is_steady) = creep
        .filter(|_| growth < NOTABLE_GROWTH || !is_steady)
        .map_or((growth, seconds, is_steady), |creep| (creep, 60, true));
    let [published, delivered] = ["publish", "deliver_get"].map(|what| queue.statistics.rate(what));
    let grew = format!("It grew by {} in {seconds} s, to {}", count(growth), count(depth));
    let is_unread = consumers.map_or(queue.depth.unacked == 0, |consumers| consumers == 0);
    let is_notable = growth >= NOTABLE_GROWTH
        && growth as f64 >= published.unwrap_or(0.0) * seconds as f64 / 10.0;
    Some(match growth {
        1.. if is_unread && takes_dead_letters => (Fault::DeadLettersFilling, format!("{grew}.")),
        1.. if is_unread && is_steady => (Fault::NoConsumer, format!("{grew}, with no consumer.")),
        _ if is_notable && is_steady => (
            Fault::Outpaced,
            format!("{grew}: {}/s in and {}/s out.", rate(published), rate(delivered)),
        ),
        _ if is_unread && (takes_dead_letters || depth >= NOTABLE_BACKLOG) => (
            Fault::Backlog,
            format!(
                "{} waiting, with no consumer.",
                counted(depth, if takes_dead_letters { "dead letter" } else { "message" })
            ),
        ),
        _ => return None,
    })
}

fn delivery_limit(queue: &Queue, settings: &Settings<'_>) -> Found {
    if queue.live.text("type") != "quorum"
        || settings.text("dead-letter-exchange").is_some()
        || !settings.are_all_known()
    {
        return None;
    }
    match (settings.lowest("delivery-limit"), queue.live.count("delivery_limit")) {
        (Some(limit), _) => {
            Some((Fault::LimitWithoutDeadLetters, format!("Its delivery limit is {limit}.")))
        }
        (None, Some(limit)) if queue.depth.total() > 0 => Some((
            Fault::DefaultLimit,
            format!(
                "It has {} under the default limit of {limit}.",
                counted(queue.depth.total(), "message")
            ),
        )),
        _ => None,
    }
}

fn durability(queue: &Queue) -> Found {
    let is_at_risk = queue.live.at("durable") == false
        && !queue.live.is("exclusive")
        && queue.least(|depth| depth.ready) >= NOTABLE_BACKLOG;
    is_at_risk.then(|| {
        (
            Fault::NonDurableBacklog,
            format!("{} in a non-durable queue.", counted(queue.depth.total(), "message")),
        )
    })
}
