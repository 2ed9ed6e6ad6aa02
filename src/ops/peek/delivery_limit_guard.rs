//! Keeps a delivery limit from costing a message. One that the requeue would drop is journaled,
//! republished, confirmed and only then acked. One that was dropped all the same is restored.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use tokio::sync::Mutex;

use super::Hold;
use super::quorum_plan::DeliveryRules;
use super::reconcile::{Discrepancy, Verdict};
use super::redelivery::read_delivery_count;
use super::republish::Republisher;
use crate::archive::Journal;
use crate::archive::journal::{Heading, Items, Operation, Outcome, Step, Writer};
use crate::broker::QueueName;
use crate::message::Message;
use crate::ops::send::Change;
use crate::ops::settings::Limit;
use crate::ops::{Session, spool};
use crate::query::Placed;

/// What was done for the messages at risk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GuardReport {
    pub journal_id: Option<String>,
    pub saved_count: u64,
    /// Republished before the requeue, which would have dropped them.
    pub rescued_count: u64,
    /// Republished at the user's request.
    pub renewed_count: u64,
    /// Dropped by the requeue, and then republished.
    pub restored_count: u64,
    /// Dropped by the requeue, and now only in the journal.
    pub dropped_count: u64,
    pub uncertain_count: u64,
    /// Not republished although due, and left on their last delivery.
    pub stranded_count: u64,
    pub problem: Option<String>,
    pub changes: BTreeSet<Change>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// Unacked, and then requeued.
    Queued,
    /// Acked by the change that took it, or superseded by a redelivery.
    Removed,
    Republished,
    Uncertain,
    Dropped,
}

pub(super) struct Tracked {
    pub position: u64,
    pub delivery_count: u64,
    pub state: State,
}

/// Inspects every delivery of a peek.
pub struct DeliveryLimitGuard {
    queue: QueueName,
    rules: DeliveryRules,
    journal: Journal,
    heading: Heading,
    writer: Option<Writer>,
    journal_failure: Option<io::Error>,
    /// Those in the journal, then those in `unsaved`.
    journaled: Vec<Tracked>,
    unsaved: Vec<Message>,
    /// The others, which only a wrong prediction of the limit could drop.
    others: Vec<Tracked>,
    /// Their content, if they are expected to be requeued. The mutex only makes it `Sync`.
    retained: Option<Mutex<(spool::Writer, spool::Reader)>>,
    unretained: Vec<Placed>,
    report: GuardReport,
}

impl GuardReport {
    /// Whether the peek did not go as predicted, or a message needs the user's attention.
    pub fn has_problem(&self) -> bool {
        self.problem.is_some()
            || self.dropped_count + self.restored_count + self.uncertain_count > 0
    }

    pub fn count_republished(&self) -> u64 {
        self.rescued_count + self.renewed_count + self.restored_count
    }
}

impl DeliveryLimitGuard {
    pub fn new(
        session: &Session,
        queue: &QueueName,
        rules: DeliveryRules,
        removes_all: bool,
    ) -> Self {
        let operation =
            if rules.republish_from.is_some() { Operation::Renew } else { Operation::Safeguard };
        Self {
            queue: queue.clone(),
            rules,
            journal: session.local.store.journal(),
            heading: session.heading(operation, queue.to_string()),
            writer: None,
            journal_failure: None,
            journaled: Vec::new(),
            unsaved: Vec::new(),
            others: Vec::new(),
            retained: (!removes_all).then(|| spool::open().into()),
            unretained: Vec::new(),
            report: GuardReport::default(),
        }
    }

    pub fn inspect(&mut self, position: u64, message: &Message) {
        let delivery_count = read_delivery_count(message, self.rules.counts_acquisitions);
        let tracked = Tracked { position, delivery_count, state: State::Queued };
        if self.rules.journal_from.is_some_and(|threshold| delivery_count >= threshold) {
            self.journaled.push(tracked);
            self.unsaved.push(message.clone());
        } else {
            self.others.push(tracked);
            if self.retained.is_some() {
                self.unretained.push(Placed { position, message: message.clone() });
            }
        }
    }

    /// For a delivery that the queue has requeued by itself and delivered again.
    pub fn supersede(&mut self, position: u64) {
        for list in [&mut self.journaled, &mut self.others] {
            if let Ok(index) = list.binary_search_by_key(&position, |tracked| tracked.position) {
                list[index].state = State::Removed;
            }
        }
    }

    /// If the disk fails, the rest stay in memory and are republished all the same.
    pub fn save(&mut self) {
        if let Some((writer, _)) = self.retained.as_mut().map(Mutex::get_mut)
            && writer.push(std::mem::take(&mut self.unretained)).is_err()
        {
            self.retained = None;
        }
        if self.unsaved.is_empty() || self.journal_failure.is_some() {
            return;
        }
        let writer = match &mut self.writer {
            Some(writer) => Ok(writer),
            none => self.journal.begin(self.heading.clone()).map(|writer| none.insert(writer)),
        };
        match writer.and_then(|writer| writer.append(&self.unsaved)) {
            Ok(()) => self.unsaved.clear(),
            Err(error) => self.journal_failure = Some(error),
        }
    }

    /// Call it before the requeue.
    pub async fn republish_due(&mut self, session: &Session, hold: &mut Hold<'_>) {
        for tracked in self.journaled.iter_mut().chain(&mut self.others) {
            if hold.has_removed(tracked.position) {
                tracked.state = State::Removed;
            }
        }
        self.sync().await;
        let rules = self.rules;
        let is_due = |tracked: &Tracked| {
            tracked.state == State::Queued
                && rules.republish_from.is_some_and(|threshold| tracked.delivery_count >= threshold)
        };
        self.republish(session, Some(hold), is_due).await;

        let max_count = match rules.limit {
            Limit::At(limit) => limit,
            Limit::Unknown | Limit::Unlimited => u64::MAX,
        };
        for tracked in &mut self.journaled {
            let count = tracked.delivery_count.saturating_add(rules.requeue_cost);
            match tracked.state {
                State::Republished if count > max_count => self.report.rescued_count += 1,
                State::Republished => self.report.renewed_count += 1,
                // A copy in doubt may not exist, so the journal has to restore the original.
                State::Queued | State::Uncertain if count > max_count => {
                    tracked.state = State::Dropped
                }
                _ if is_due(tracked) && count == max_count => self.report.stranded_count += 1,
                _ => {}
            }
        }
    }

    pub fn get_report(&self) -> &GuardReport {
        &self.report
    }

    pub fn count_dropped(&self) -> u64 {
        self.journaled.iter().filter(|tracked| tracked.state == State::Dropped).count() as u64
    }

    /// The highest delivery count that the requeue leaves, when it adds `cost`.
    pub fn get_highest_count(&self, cost: u64) -> u64 {
        self.list_queued()
            .map(|tracked| tracked.delivery_count.saturating_add(cost))
            .max()
            .unwrap_or(0)
    }

    fn list_queued(&self) -> impl Iterator<Item = &Tracked> {
        let all = self.journaled.iter().chain(&self.others);
        all.filter(|tracked| matches!(tracked.state, State::Queued | State::Uncertain))
    }

    /// Call it after the requeue. Returns true if the messages that it dropped were identified.
    pub async fn restore_dropped(&mut self, session: &Session, verdict: Verdict) -> bool {
        let threshold = match verdict {
            Verdict::LimitLowered(limit) => Some(limit.saturating_add(1) - self.rules.requeue_cost),
            Verdict::Unexplained(Discrepancy::Shortfall(count)) => {
                find_drop_threshold(self.list_queued().map(|tracked| tracked.delivery_count), count)
            }
            _ => None,
        };
        let Some(threshold) = threshold else {
            if matches!(verdict, Verdict::Unexplained(Discrepancy::Shortfall(_))) {
                self.journal_retained(0).await;
            }
            return false;
        };
        let is_complete = self.journal_retained(threshold).await;
        for tracked in &mut self.journaled {
            if tracked.state == State::Queued && tracked.delivery_count >= threshold {
                tracked.state = State::Dropped;
            }
        }
        let dropped_count = self.count_dropped();
        self.republish(session, None, |tracked| tracked.state == State::Dropped).await;
        self.report.restored_count = dropped_count - self.count_dropped();
        is_complete
    }

    /// Moves the retained messages with a delivery count from `threshold` up to the journal.
    /// Returns false if any was not retained.
    async fn journal_retained(&mut self, threshold: u64) -> bool {
        if let Some((mut writer, reader)) = self.retained.take().map(Mutex::into_inner) {
            _ = writer.flush();
            drop(writer);
            let mut others = std::mem::take(&mut self.others);
            for (tracked, row) in others.iter_mut().zip(reader.rows().map_while(Result::ok)) {
                if tracked.state == State::Queued && tracked.delivery_count >= threshold {
                    self.journaled.push(Tracked { ..*tracked });
                    tracked.state = State::Removed;
                    self.unsaved.push(row.message);
                    self.save();
                }
            }
            self.others = others;
            self.sync().await;
        }
        !self
            .others
            .iter()
            .any(|tracked| tracked.state == State::Queued && tracked.delivery_count >= threshold)
    }

    async fn sync(&mut self) {
        if let Some(writer) = &self.writer
            && let Err(error) = writer.sync().await
        {
            self.journal_failure.get_or_insert(error);
        }
    }

    async fn republish(
        &mut self,
        session: &Session,
        hold: Option<&mut Hold<'_>>,
        is_due: impl Fn(&Tracked) -> bool + Sync,
    ) {
        if !self.journaled.iter().any(&is_due) {
            return;
        }
        let saved = match self.writer.as_ref().map(Writer::read_back).transpose() {
            Ok(saved) => saved,
            Err(error) => return self.report.problem = Some(error.to_string()),
        };
        let messages = saved.into_iter().flatten().chain(self.unsaved.clone().into_iter().map(Ok));
        let due = self.journaled.iter_mut().zip(messages).filter(|(tracked, _)| is_due(tracked));
        Republisher::run(session, &self.queue, hold, due, &mut self.report).await;
    }

    /// `is_verified` is true if the queue's counts show that it has every requeued message.
    pub fn finish(mut self, is_verified: bool) -> Option<GuardReport> {
        let list_items = |state| -> Items {
            let saved = self.journaled.iter().take(self.journaled.len() - self.unsaved.len());
            (0..)
                .zip(saved)
                .filter(|(_, tracked)| tracked.state == state)
                .map(|(item, _)| item)
                .collect()
        };
        let (dropped, uncertain) = (list_items(State::Dropped), list_items(State::Uncertain));
        self.report.dropped_count = self.count_dropped();
        self.report.saved_count = (self.journaled.len() - self.unsaved.len()) as u64;
        let is_any_queued = self.journaled.iter().any(|tracked| tracked.state == State::Queued);
        let mut report = self.report;
        let is_needed =
            report.has_problem() || report.count_republished() > 0 || is_any_queued && !is_verified;
        if let (Some(error), true) = (&self.journal_failure, is_needed) {
            report.problem.get_or_insert(format!("the journal could not be written: {error}"));
        }
        match self.writer {
            Some(mut writer) if is_needed => {
                report.journal_id = Some(writer.id());
                // With no steps, an undo compares the entry with the queue.
                if report.dropped_count + report.uncertain_count > 0 {
                    _ = writer.note(Step::Sending { items: uncertain, copies: Vec::new() });
                    _ = writer.note(Step::Settled { done: dropped, left: Items::default() });
                }
                _ = writer.finish(Outcome {
                    saved: report.saved_count,
                    done: report.count_republished(),
                    uncertain: report.uncertain_count,
                    dropped: report.dropped_count,
                    problem: report.problem.clone(),
                    ..Outcome::default()
                });
                self.journal.evict();
            }
            Some(writer) => writer.discard(),
            None => {}
        }
        is_needed.then_some(report)
    }
}

/// A delivery limit drops the messages with the highest counts. Returns the count from which
/// exactly `dropped_count` messages would have been dropped.
fn find_drop_threshold(
    delivery_counts: impl Iterator<Item = u64>,
    dropped_count: u64,
) -> Option<u64> {
    let mut histogram = BTreeMap::<u64, u64>::new();
    delivery_counts.for_each(|count| *histogram.entry(count).or_default() += 1);
    let mut total = 0;
    histogram.into_iter().rev().find_map(|(threshold, count)| {
        total += count;
        (total == dropped_count).then_some(threshold)
    })
}

#[cfg(test)]
#[test]
fn a_shortfall_is_attributed_only_to_a_whole_set_of_highest_counts() {
    let find = |dropped_count| find_drop_threshold([7, 7, 3, 0, 0].into_iter(), dropped_count);
    assert_eq!([1, 2, 3, 4, 5, 6].map(find), [None, Some(7), Some(3), None, Some(0), None]);
}
