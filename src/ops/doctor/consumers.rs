//! Faults in how a queue's messages are being consumed.

use std::collections::HashMap;

use super::examination::{Examination, Queue, rise, steps_up};
use super::{Fault, Finding};
use crate::broker::management::{Record, Sample};
use crate::display::{count, counted, span};
use crate::ops::boards::{List, Subject};

const HUGE_PREFETCH: u64 = 100;
/// How many a consumer must hold to be hoarding, beside idle ones and alone.
const HOARD: [u64; 2] = [20, 500];

/// One of a queue's consumers, with what is known of its channel.
struct Worker<'a> {
    consumer: &'a Record,
    channel: Option<&'a (Record, Record)>,
    name: &'a str,
}

/// How long messages have been held with none being acked.
#[derive(Debug, PartialEq)]
struct Holding {
    seconds: u64,
    /// Whether it has ever acked, rejected or returned one.
    has_settled: bool,
    longest_pause: u64,
}

impl Worker<'_> {
    fn unacked(&self) -> Option<u64> {
        self.channel?.0.count("messages_unacknowledged")
    }
}

impl Holding {
    fn of(history: &Record, unacked: u64) -> Option<Self> {
        Self::between(
            &history.history("message_stats.deliver_get"),
            &history.history("message_stats.ack"),
            unacked,
        )
    }

    fn between(taken: &[Sample], acks: &[Sample], unacked: u64) -> Option<Self> {
        let now = taken.last().filter(|_| unacked > 0)?;
        let settled = now.value.saturating_sub(unacked);
        let oldest_held = taken.iter().find(|sample| sample.value > settled)?.second;
        let acked: Vec<_> = acks
            .windows(2)
            .filter(|pair| pair[1].value > pair[0].value)
            .map(|pair| pair[1].second)
            .collect();
        Some(Self {
            seconds: now.second.saturating_sub(oldest_held.max(acked.last().copied().unwrap_or(0))),
            has_settled: settled > 0,
            longest_pause: acked
                .windows(2)
                .map(|pair| pair[1].saturating_sub(pair[0]))
                .max()
                .unwrap_or(0),
        })
    }

    /// A slow consumer is judged by its own pace. `watched` is how long qx has seen them held.
    fn too_long(&self, watched: u64) -> Option<String> {
        let (seconds, enough) = if self.has_settled {
            (self.seconds, (3 * self.longest_pause).max(15))
        } else {
            (self.seconds.max(watched), 10)
        };
        (seconds >= enough).then(|| {
            format!(
                "for {} or more, {}",
                span(seconds),
                if self.has_settled { "with no ack in that time" } else { "and has never acked" }
            )
        })
    }
}

pub fn findings(seen: &Examination) -> Vec<Finding> {
    let mut workers = HashMap::<_, Vec<_>>::new();
    for consumer in
        seen.consumers.iter().flatten().filter(|consumer| consumer.at("active") != false)
    {
        let connection = consumer.text("channel_details.connection_name");
        let name = seen.clients.get(connection).map_or(connection, String::as_str);
        workers.entry(consumer.text("queue.name")).or_default().push(Worker {
            consumer,
            channel: seen.channels.get(consumer.text("channel_details.name")),
            name,
        });
    }
    let mut findings = Vec::new();
    for queue in seen.queues.values().filter(|queue| !queue.is_stream()) {
        let workers = workers.get(&*queue.name).map_or(&[][..], Vec::as_slice);
        let poison = poison(queue, workers);
        let stuck = poison.is_none().then(|| stuck(queue, workers, seen)).flatten();
        let found = [
            (Fault::Poison, List::Consumers, poison),
            (Fault::Stuck, List::Holders, stuck),
            (Fault::Hoarding, List::Consumers, hoarding(queue, workers)),
            (Fault::AutoAck, List::Consumers, auto_ack(queue, workers)),
        ];
        findings.extend(found.into_iter().filter_map(|(fault, list, evidence)| {
            Some(Finding {
                weight: queue.depth.unacked,
                ..Finding::new(
                    fault,
                    &queue.name,
                    Subject::Queue(queue.name.clone()).at(list),
                    evidence?,
                )
            })
        }));
    }
    findings
}

fn poison(queue: &Queue, workers: &[Worker<'_>]) -> Option<String> {
    let lately =
        |what: &str, seconds| rise(&queue.history, &format!("message_stats.{what}"), seconds);
    let (redelivered, acked) = (lately("redeliver", 15), lately("ack", 15));
    // A look redelivers too, but not again and again; nor do those count that are held or have left.
    let repeats = lately("redeliver", 5) > 0
        && lately("redeliver", 10) > lately("redeliver", 5)
        && redelivered > 3 * queue.depth.total();
    let left =
        queue.trail.map_or(0, |[first, _]| first.total().saturating_sub(queue.depth.total()));
    let is_loop = (repeats || !workers.is_empty() && lately("redeliver", 10) > 0)
        && redelivered > 2 * acked + queue.depth.unacked + left + 1;
    // One message that loops among healthy ones, or a consumer that crashes on the first of many.
    let is_sustained = steps_up(&queue.history, "message_stats.redeliver") >= 6
        && lately("redeliver", 10) > 0
        && (lately("ack", 60) == 0 && left == 0 || repeats && redelivered >= (acked / 4).max(30));
    (is_loop || is_sustained).then(|| {
        format!(
            "{} redelivered and {} acked in 15 s, at a depth of {}.",
            count(redelivered),
            count(acked),
            count(queue.depth.total())
        )
    })
}

fn stuck(queue: &Queue, workers: &[Worker<'_>], seen: &Examination) -> Option<String> {
    let (held, always_held) =
        (Some(queue.depth.unacked).filter(|&held| held > 0)?, queue.least(|depth| depth.unacked));
    let by_channel =
        workers.iter().filter(|worker| worker.consumer.is("ack_required")).filter_map(|worker| {
            let unacked = worker.unacked()?;
            let how_long = Holding::of(&worker.channel?.1, unacked)?
                .too_long(if always_held > 0 { seen.watched } else { 0 })?;
            Some((
                unacked,
                format!("{} has held {} unacked {how_long}.", worker.name, count(unacked)),
            ))
        });
    // For a channel that also works on another queue, or that this login can't see.
    let by_queue = || {
        queue.trail.filter(|_| always_held > 0)?;
        let how_long = Holding::of(&queue.history, held)?.too_long(seen.watched)?;
        Some(format!("Its consumer has held {} unacked {how_long}.", count(held)))
    };
    let without_statistics = || {
        let is_frozen =
            seen.consumers.is_none() && queue.depth.ready > 0 && queue.trail? == [queue.depth; 2];
        is_frozen.then(|| {
            format!(
                "{} unacked and {} ready have not changed in {} s.",
                count(held),
                count(queue.depth.ready),
                seen.watched
            )
        })
    };
    by_channel.max().map(|(_, evidence)| evidence).or_else(by_queue).or_else(without_statistics)
}

fn hoarding(queue: &Queue, workers: &[Worker<'_>]) -> Option<String> {
    let prefetch = |worker: &Worker<'_>| worker.consumer.count("prefetch_count").unwrap_or(0);
    let greedy = workers.iter().filter(|worker| {
        worker.consumer.is("ack_required")
            && (prefetch(worker) == 0 || prefetch(worker) >= HUGE_PREFETCH)
    });
    let hoarder = greedy.max_by_key(|worker| worker.unacked())?;
    let held = hoarder
        .unacked()
        .or((workers.len() == 1).then_some(queue.depth.unacked))?
        .min(queue.least(|depth| depth.unacked));
    let idle = workers
        .iter()
        .filter(|worker| worker.unacked().is_some_and(|unacked| unacked * 20 <= held))
        .count() as u64;
    let limit = if prefetch(hoarder) == 0 { "unlimited".into() } else { count(prefetch(hoarder)) };
    let others = if idle > 0 {
        format!(", and {} next to none", counted(idle, "other consumer"))
    } else {
        String::new()
    };
    (queue.depth.ready == 0 && held >= HOARD[usize::from(idle == 0)]).then(|| {
        format!("{} holds {} with a prefetch that is {limit}{others}.", hoarder.name, count(held))
    })
}

fn auto_ack(queue: &Queue, workers: &[Worker<'_>]) -> Option<String> {
    let number =
        workers.iter().filter(|worker| worker.consumer.at("ack_required") == false).count() as u64;
    (number > 0 && !queue.is_temporary()).then(|| {
        format!(
            "{} of its {} use auto-ack.",
            count(number),
            counted(workers.len() as u64, "consumer")
        )
    })
}

#[cfg(test)]
#[test]
fn a_slow_consumer_is_judged_by_its_own_pace() {
    let samples = |values: &[u64]| {
        (0..)
            .step_by(10)
            .zip(values)
            .map(|(second, &value)| Sample { second, value })
            .collect::<Vec<_>>()
    };
    let is_stuck = |taken: &[u64], acks: &[u64]| {
        Holding::between(&samples(taken), &samples(acks), 1).unwrap().too_long(0).is_some()
    };
    assert!(is_stuck(&[0, 1, 1], &[0, 0, 0]));
    assert!(is_stuck(&[1, 9, 20, 20, 20, 20], &[0, 8, 19, 19, 19, 19]));
    let slow = [1, 2, 2, 2, 3, 3, 3, 3];
    assert!(!is_stuck(&slow, &slow.map(|taken| taken - 1)));
    let idle_until_now = [5, 5, 5, 5, 6];
    assert!(!is_stuck(&idle_until_now, &[5; 5]));
    let rejects_all = [1, 9, 20, 31];
    assert!(!is_stuck(&rejects_all, &[0; 4]));
}
