//! The sentences in which both frontends say what a peek did.

use super::delivery_limit_guard::GuardReport;
use super::plan::Way;
use super::reconcile::Discrepancy;
use super::{Look, Stop, Total};
use crate::broker::amqp::AmqpError;
use crate::config::Mode;
use crate::display::{count, counted, size};
use crate::ops::Notice;

impl Look {
    /// Why it stopped, how it read, and what that did to the queue.
    pub fn notices(&self) -> Vec<Notice> {
        let mut notices = vec![self.stop_notice()];
        notices.extend(self.mode_notice());
        if self.stream_start_ignored {
            notices.push(Notice::info("Only a stream can be read from elsewhere than its head."));
        }
        if self.way != Way::Consume || self.total != Total::Exactly(0) {
            notices.push(Notice::info(self.way.explain()));
        }
        if let Some((delivery_count, limit)) = self.delivery_count {
            let peeks_left = self
                .looks_left
                .map(|left| format!("; {} left without renewal", counted(left, "peek")));
            notices.push(Notice::info(format!(
                "Delivery count {delivery_count} of {limit}{}.",
                peeks_left.unwrap_or_default()
            )));
        }
        if let Way::Quorum(plan) = &self.way {
            notices.extend(
                plan.accepted_risks
                    .iter()
                    .map(|risk| Notice::warning(format!("Risk accepted: {risk}."))),
            );
            if self.taken_count > self.read
                && matches!(self.stop, Stop::Top | Stop::Enough | Stop::Budget(_))
            {
                notices.push(Notice::info(format!(
                    "Took {} in all, to keep the queue's order.",
                    counted(self.taken_count, "message")
                )));
            }
        }
        notices.extend(self.describe_hidden_messages());
        notices.extend(self.side_effects());
        notices
    }

    /// What it did to the messages that it gave back.
    pub fn side_effects(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        if self.reordered {
            notices.push(Notice::warning(
                "The order may have changed: the messages that were read can now be behind others that were delivered before.",
            ));
        }
        if let Some(broker) = &self.unrecognized_broker {
            notices.push(Notice::warning(format!(
                "qx has no rules for {broker}, so it assumes that every requeue counts as a delivery, and saves each message until its requeue is verified."
            )));
        }
        notices.extend(self.discrepancy.map(describe_discrepancy));
        notices.extend(self.guard_report.iter().flat_map(describe_guard_report));
        notices
    }

    pub fn describe_hidden_messages(&self) -> Option<Notice> {
        let mut parts: Vec<_> = self
            .list_hidden_counts()
            .map(|(number, state)| format!("{} {state}", count(number)))
            .collect();
        if self.hidden.unacked.is_none() {
            parts.push("an unknown number unacked elsewhere".into());
        }
        let cause = if self.skipped_count > 0 {
            " AMQP 0-9-1 does not deliver a stream's compressed batches."
        } else {
            ""
        };
        (!parts.is_empty())
            .then(|| Notice::warning(format!("Not read: {}.{cause}", parts.join(", "))))
    }

    /// A quorum queue doesn't take back what a cancelled consumer held on a node that crashed.
    pub fn explain_failure(&self, error: &AmqpError) -> String {
        match (&self.way, error) {
            (Way::Quorum(_), AmqpError::Lost(_) | AmqpError::Silent) => format!(
                "{error}; if qx's node crashed, the queue may show these messages as unacked until its leader's node is restarted"
            ),
            _ => error.to_string(),
        }
    }

    pub fn stop_notice(&self) -> Notice {
        let coverage = self.describe_read_count().replacen('r', "R", 1);
        match &self.stop {
            Stop::Top => Notice::info(format!("{coverage}, as many as asked for.")),
            Stop::End if matches!(self.total, Total::Exactly(total) if total > self.read) => {
                Notice::info(format!(
                    "{coverage}, to the end of the queue: the rest expired or went to another reader."
                ))
            }
            Stop::Enough => Notice::info(format!("{coverage}, then no more were wanted.")),
            Stop::End => Notice::info(format!("{coverage}, to the end of the queue.")),
            Stop::Cancelled => Notice::warning(format!("{coverage}, then cancelled.")),
            Stop::Budget(bytes) => {
                Notice::warning(format!("{coverage}, up to the memory budget of {}.", size(*bytes)))
            }
            Stop::BrokerMemory(limit) => {
                let basis = if limit.is_measured {
                    "half of the room below the node's memory watermark"
                } else {
                    "the default, as this login cannot see the node's memory"
                };
                Notice::warning(format!(
                    "{coverage}, up to the broker memory budget of {} for unacked messages ({basis}).",
                    size(limit.bytes)
                ))
            }
            Stop::Stalled => Notice::warning(format!(
                "{coverage}: the queue delivered no more, though it may have more. Another consumer may be its active one."
            )),
            Stop::Failed(error) => {
                Notice::error(format!("{coverage}, then {}.", self.explain_failure(error)))
            }
        }
    }

    fn mode_notice(&self) -> Option<Notice> {
        const SHARED: &str =
            "the view is partial, and the application may see messages out of order";
        Some(match (&self.way, self.mode, self.consumers) {
            (Way::Stream, ..) => return None,
            (Way::Consume, ..) if self.total == Total::Exactly(0) => return None,
            (_, Mode::Shared, Some(0)) => Notice::info(format!("Shared mode: {SHARED}.")),
            (_, Mode::Shared, None) => Notice::warning(format!("Shared mode: {SHARED}.")),
            (_, Mode::Shared, Some(others)) => Notice::warning(format!(
                "Shared mode, beside {}: {SHARED}.",
                counted(others, "consumer")
            )),
            (Way::Consume, Mode::Exclusive, _) if !self.is_locked => return None,
            (Way::Consume, Mode::Exclusive, _) => {
                Notice::info("Exclusive mode: other consumers were locked out while qx read.")
            }
            (_, Mode::Exclusive, Some(_)) => Notice::info(
                "Exclusive mode is only a check here: the broker can't lock this queue.",
            ),
            (_, Mode::Exclusive, None) => Notice::warning(
                "Exclusive mode had no effect: the broker can't lock this queue, and this login may not count its consumers.",
            ),
        })
    }
}

fn describe_discrepancy(discrepancy: Discrepancy) -> Notice {
    Notice::error(match discrepancy {
        Discrepancy::Shortfall(number) => format!(
            "After the requeue the queue has {} fewer than expected, and no consumer or TTL explains it.",
            counted(number, "message")
        ),
        Discrepancy::Surplus(number) => format!(
            "The queue has {} more than expected, and no publisher explains it: it may have lost acks.",
            counted(number, "message")
        ),
        Discrepancy::StillUnacked => "The queue still counts the requeued messages as unacked. If that lasts, restart its leader's node to release them.".into(),
    })
}

fn describe_guard_report(report: &GuardReport) -> Vec<Notice> {
    let messages = |number| counted(number, "message");
    let changes: String =
        report.changes.iter().map(|change| format!("; {}", change.describe())).collect();
    let mut notices = Vec::new();
    let republished = [
        (
            report.rescued_count,
            "Rescued",
            "that a requeue would have dropped at the delivery limit",
        ),
        (report.renewed_count, "Renewed", "near the delivery limit"),
        (
            report.restored_count,
            "Restored",
            "from the journal, which the requeue had dropped or dead-lettered",
        ),
    ];
    for (number, verb, cause) in republished.into_iter().filter(|(number, ..)| *number > 0) {
        notices.push(Notice::warning(format!(
            "{verb} {} {cause}: now at the back of the queue, with the delivery count and any TTL reset{changes}.",
            messages(number)
        )));
    }
    if let Some(problem) = &report.problem {
        notices.push(Notice::error(format!("Republishing fell short: {problem}.")));
    }
    let outcomes = [
        (report.uncertain_count, "may now be in the queue twice"),
        (report.stranded_count, "went back unrenewed, and the next requeue drops them"),
        (
            report.dropped_count,
            "passed the delivery limit, and the broker dropped or dead-lettered them",
        ),
    ];
    for (number, outcome) in outcomes.into_iter().filter(|(number, _)| *number > 0) {
        notices.push(Notice::error(format!("{} {outcome}.", messages(number))));
    }
    if let Some(id) = &report.journal_id {
        notices.push(Notice::info(format!(
            "Saved {} to the journal: `qx undo {id}` restores any that are missing.",
            messages(report.saved_count)
        )));
    }
    notices
}
