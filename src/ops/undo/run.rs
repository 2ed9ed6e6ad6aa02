//! Carries an undo out. A copy is acked only once its original is in the source queue.

use std::collections::{BTreeMap, HashSet};

use futures_util::stream;
use tokio_util::sync::CancellationToken;

use super::copy_queue::{
    CopyQueue, QueueState, fetch_copy_queues, is_staging_queue, may_have_expired,
};
use super::destination::Destination;
use super::recovery::recover_take_back;
use super::{Undo, describe_corrupt_lines};
use crate::archive::journal::{Journal, Ledger, Operation, Outcome, Place, State, Step, Writer};
use crate::broker::QueueName;
use crate::display::counted;
use crate::ops::send::Target;
use crate::ops::transfer::{ChangeError, Log, Parcel, Progress, Report, Shipper, count_reason};
use crate::ops::{Notice, Session};

const MAX_CREATION_NOTICES: usize = 10;

pub(super) struct UndoRun<'a> {
    pub undo: &'a Undo,
    pub session: &'a Session,
    pub progress: &'a Progress,
    pub cancel: &'a CancellationToken,
    pub journal: Journal,
    pub ledger: Ledger,
    pub report: Report,
    /// The first error that left items for a later undo.
    pub first_error: Option<ChangeError>,
    /// Whether the broker was changed in a way that `report` does not count.
    pub has_changed: bool,
    /// Left for a later undo.
    pub deferred_items: HashSet<u64>,
    /// The source may already have these.
    pub unverified_items: Vec<u64>,
    writer: Writer,
}

/// The originals whose copies were not found, by the presumed cause.
#[derive(Default)]
struct MissingItems {
    /// In doubt, or the broker may have dropped the copies. These are restored.
    lost: Vec<u64>,
    consumed: Vec<u64>,
    /// The copies are in a stream or on an unreachable broker.
    irremovable: Vec<u64>,
}

impl Undo {
    /// Stop it through `cancel`, never by dropping it.
    pub async fn run(
        self,
        session: &Session,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        let report = Box::pin(self.lock_entry_and_run(session, progress, cancel)).await;
        if let Destination::Remote(remote) = &self.destination {
            remote.close().await;
        }
        report
    }

    async fn lock_entry_and_run(
        &self,
        session: &Session,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        let _begun = self.description.begin(session, &self.request)?;
        if self.description.count == 0 {
            return Ok(Report::summed_up(0, "Nothing was changed.".into()));
        }
        let journal = session.local.store.journal();
        // The lock keeps a second undo out, and what is read under it is what is left to do.
        let writer = journal.reopen(&self.entry.id)?;
        let mut run = UndoRun {
            undo: self,
            session,
            progress,
            cancel,
            journal,
            ledger: writer.read_back()?.into_ledger()?,
            report: Report::default(),
            first_error: None,
            has_changed: false,
            deferred_items: HashSet::new(),
            unverified_items: Vec::new(),
            writer,
        };
        if let Err(error) = run.reverse_entry().await {
            run.first_error.get_or_insert(error);
        }
        run.finish_entry()
    }
}

impl UndoRun<'_> {
    async fn reverse_entry(&mut self) -> Result<(), ChangeError> {
        let undo = self.undo;
        self.create_removed_objects().await?;
        for step in recover_take_back(&self.journal, &self.ledger)?.steps {
            self.record_step(step)?;
        }
        let started = undo.entry.heading.started;
        let mut queues =
            fetch_copy_queues(self.session, &undo.destination, &self.ledger, started).await?;
        if let Some(source) = undo.get_source() {
            self.restore_originals(&source, &mut queues).await?;
        }
        for queue in &mut queues {
            self.remove_copies(queue).await?;
            let name = queue.name.as_str();
            if is_staging_queue(name)
                && queue.state == QueueState::Readable
                && self.ledger.list_copies(name).is_empty()
            {
                self.delete_staging_queue(queue).await;
            }
        }
        Ok(())
    }

    async fn create_removed_objects(&mut self) -> Result<(), ChangeError> {
        for object in self.undo.list_removed_objects() {
            if self.session.api()?.find(&object).await?.is_none() {
                self.session.api()?.create(&object).await?;
                self.has_changed = true;
                if self.report.more.len() < MAX_CREATION_NOTICES {
                    self.report.more.push(Notice::info(format!("Created {object}.")));
                }
            }
        }
        Ok(())
    }

    async fn restore_originals(
        &mut self,
        source: &QueueName,
        queues: &mut [CopyQueue<'_>],
    ) -> Result<(), ChangeError> {
        if self.undo.entry.heading.operation.is_peek_backup() {
            self.select_backup_items(source).await?;
        }
        self.resolve_items_in_doubt(source).await?;
        let mut missing_by_queue = Vec::new();
        for queue in queues.iter_mut() {
            missing_by_queue.push(self.replace_copies(queue, source).await?);
        }
        let missing = self.classify_missing_items(source, queues, &missing_by_queue).await?;
        let mut skipped = HashSet::<u64>::new();
        if !self.undo.restore_consumed {
            skipped.extend(missing.consumed.iter().chain(&missing.irremovable));
            self.report_skipped_items(&missing)?;
        }
        let mut items: Vec<_> = self.ledger.list_unrestored_items().collect();
        items.retain(|item| self.is_restorable(*item) && !skipped.contains(item));
        // Recorded first, so that a later undo still restores these if the publish is refused.
        let lost: HashSet<_> = missing.lost.into_iter().collect();
        for (queue, items) in queues.iter().zip(&missing_by_queue) {
            self.record_missing_copies(
                queue,
                items.iter().copied().filter(|item| lost.contains(item)),
            )?;
        }
        self.publish_originals(source, items).await?;

        for (queue, mut items) in queues.iter().zip(missing_by_queue) {
            items.retain(|&item| self.ledger.place(item) == Place::Source);
            let lost_count = items.iter().filter(|item| lost.contains(item)).count() as u64;
            if lost_count > 0 && !queue.retains_copies() {
                self.report_lost_copies(queue, lost_count);
            }
            self.record_missing_copies(queue, items.into_iter())?;
        }
        Ok(())
    }

    fn record_missing_copies(
        &mut self,
        queue: &CopyQueue<'_>,
        items: impl Iterator<Item = u64>,
    ) -> Result<(), ChangeError> {
        if queue.retains_copies() {
            return Ok(());
        }
        self.record_step(Step::TakenBack { queue: queue.name.to_string(), items: items.collect() })
    }

    async fn classify_missing_items(
        &mut self,
        source: &QueueName,
        queues: &[CopyQueue<'_>],
        missing_by_queue: &[Vec<u64>],
    ) -> Result<MissingItems, ChangeError> {
        let heading = &self.undo.entry.heading;
        let mut queues_by_item = BTreeMap::<_, Vec<_>>::new();
        for (queue, items) in queues.iter().zip(missing_by_queue) {
            for &item in items.iter().filter(|&&item| self.is_restorable(item)) {
                queues_by_item.entry(item).or_default().push(queue);
            }
        }
        let (mut missing, mut possibly_returned) = (MissingItems::default(), Vec::new());
        for (item, queues) in queues_by_item {
            // A staging queue has no consumer, and a broker crash can lose one that was just declared.
            let is_only_staged = queues.iter().all(|queue| is_staging_queue(queue.name.as_str()));
            if is_only_staged || self.ledger.place(item) == Place::InDoubt {
                missing.lost.push(item);
            } else if queues.iter().any(|queue| queue.retains_copies()) {
                missing.irremovable.push(item);
            } else if self.ledger.is_consumed(item)
                || queues.iter().all(|queue| queue.loss_cause.is_none())
                    && !may_have_expired(&self.undo.originals.read_message(item)?, heading.started)
            {
                missing.consumed.push(item);
            } else if !self.undo.restore_consumed
                && (heading.operation == Operation::Replay
                    || queues.iter().any(|queue| queue.may_dead_letter))
            {
                possibly_returned.push(item);
            } else {
                missing.lost.push(item);
            }
        }
        if !possibly_returned.is_empty() {
            match self.find_returned_items(source, &possibly_returned).await {
                Ok(returned) => {
                    let (returned, lost): (Vec<_>, Vec<_>) =
                        possibly_returned.into_iter().partition(|item| returned.contains(item));
                    missing.consumed.extend(returned);
                    missing.lost.extend(lost);
                }
                Err(error) => self.defer_unchecked_items(possibly_returned, source, error),
            }
        }
        Ok(missing)
    }

    async fn publish_originals(
        &mut self,
        source: &QueueName,
        items: Vec<u64>,
    ) -> Result<(), ChangeError> {
        if items.is_empty() {
            return Ok(());
        }
        self.progress.start(items.len() as u64);
        self.record_depth(source).await?;
        let targets = vec![Some(Target::Queue(source.clone()))];
        let log = Log { writer: self.writer.clone(), restores: true };
        let mut shipper = Shipper::new(targets, log, None, self.progress, self.cancel);
        shipper.connect(self.session, source.as_str()).await?;
        let originals = self.undo.originals.clone();
        let parcels = items.into_iter().map(move |item| {
            let message = originals.read_message(item)?;
            Ok(Parcel { item, held_at: 0, seen_at: None, destination: 0, message })
        });
        shipper.ship(stream::iter(parcels), None).await;
        shipper.disconnect(&self.report.more).await;
        self.report.done += shipper.report.done;
        self.merge_problems(&mut shipper.report);
        self.ledger = self.writer.read_back()?.into_ledger()?;
        Ok(())
    }

    async fn delete_staging_queue(&mut self, queue: &CopyQueue<'_>) {
        let name = &queue.name;
        self.report.more.push(match queue.delete_if_empty().await {
            Ok(true) => Notice::info(format!("Deleted the empty staging queue {name}.")),
            Ok(false) => Notice::warning(format!(
                "Kept the staging queue {name}: it has other messages or a consumer."
            )),
            Err(error) => {
                Notice::warning(format!("Could not delete the staging queue {name}: {error}."))
            }
        });
    }

    pub(super) fn is_restorable(&self, item: u64) -> bool {
        self.ledger.place(item) != Place::Source
            && self.undo.originals.is_readable(item)
            && !self.deferred_items.contains(&item)
    }

    pub(super) fn record_step(&mut self, step: Step) -> Result<(), ChangeError> {
        self.writer.note(step.clone())?;
        self.ledger.apply(step);
        Ok(())
    }

    pub(super) async fn record_depth(&mut self, source: &QueueName) -> Result<(), ChangeError> {
        let census = self.session.census(source).await.ok().flatten();
        self.record_step(Step::Depth(census.map_or(u64::MAX, |census| census.ready)))
    }

    pub(super) fn merge_problems(&mut self, other: &mut Report) {
        for (reason, count) in std::mem::take(&mut other.failed) {
            count_reason(&mut self.report.failed, reason, count);
        }
        self.report.uncertain += other.uncertain;
        self.report.problem = self.report.problem.take().or(other.problem.take());
        self.report.is_troubled |= other.is_troubled;
        self.report.more.append(&mut other.more);
    }

    fn report_skipped_items(&mut self, missing: &MissingItems) -> Result<(), ChangeError> {
        let reasons = [
            (&missing.consumed, "their copies were already consumed, or a consumer holds them"),
            (
                &missing.irremovable,
                "their copies are in a stream, from which nothing can be removed",
            ),
        ];
        for (items, reason) in reasons.into_iter().filter(|(items, _)| !items.is_empty()) {
            let command = self.undo.format_restore_command();
            let reason = format!("{reason}; {command} restores them");
            count_reason(&mut self.report.skipped, reason, items.len() as u64);
        }
        let consumed =
            missing.consumed.iter().copied().filter(|&item| !self.ledger.is_consumed(item));
        self.record_step(Step::Consumed(consumed.collect()))
    }

    fn report_lost_copies(&mut self, queue: &CopyQueue<'_>, lost_count: u64) {
        if queue.state == QueueState::Deleted {
            return self.report_unreachable_copies(queue, lost_count);
        }
        self.report.more.push(Notice::warning(format!(
            "{} may now exist twice if a consumer received the copies: they were not in {}, and may have been dropped or never sent.",
            counted(lost_count, "message"),
            queue.name
        )));
    }

    fn finish_entry(self) -> Result<Report, ChangeError> {
        let Self { undo, ledger, mut report, mut unverified_items, .. } = self;
        let has_originals = undo.get_source().is_some();
        let mut is_undone = self.first_error.is_none();
        if has_originals {
            let unrestored: Vec<_> = ledger.list_unrestored_items().collect();
            let unreadable_count =
                unrestored.iter().filter(|&&item| !undo.originals.is_readable(item)).count() as u64;
            if unreadable_count > 0 {
                count_reason(
                    &mut report.skipped,
                    "their journal lines are corrupt".into(),
                    unreadable_count,
                );
            }
            let accounted_count =
                report.skipped.values().sum::<u64>() + report.failed_count() + report.uncertain;
            report.not_reached = (unrestored.len() as u64).saturating_sub(accounted_count);
            let is_consumed =
                |&item: &u64| ledger.is_consumed(item) && ledger.place(item) == Place::Removed;
            is_undone &= unrestored.iter().all(is_consumed) && ledger.doubled() == 0;
        } else {
            is_undone &= ledger.copies().next().is_none();
        }
        unverified_items.sort_unstable();
        unverified_items.dedup();
        unverified_items.retain(|&item| ledger.place(item) == Place::Source);
        if !unverified_items.is_empty() {
            report.more.push(Notice::warning(format!(
                "{} may now exist twice: they were in doubt, and qx cannot tell whether '{}' already had them.",
                counted(unverified_items.len() as u64, "message"),
                undo.entry.heading.queue
            )));
        }
        let has_changed = self.has_changed || report.done + report.uncertain > 0;
        if has_originals && has_changed && ledger.doubled() > 0 {
            report.is_troubled = true;
            report.more.push(Notice::error(format!(
                "{} may now exist twice, as original and copy; undoing again takes back the copies that can be removed.",
                counted(ledger.doubled(), "message")
            )));
        }
        if let Some(notice) =
            describe_corrupt_lines(&undo.entry.id, &undo.originals.lock_index().corrupt_lines)
        {
            report.is_troubled = true;
            report.more.push(notice);
        }
        // The entry is still locked, so it is not evicted.
        self.journal.evict();
        let previous = match &undo.entry.state {
            State::Ended(outcome) => outcome.clone(),
            _ => Outcome { saved: undo.entry.saved, interrupted: true, ..Outcome::default() },
        };
        self.writer.finish(Outcome { undone: is_undone, ..previous })?;
        match self.first_error {
            Some(error) if !has_changed && !report.is_troubled => Err(error.after(&report.more)),
            error => {
                report.problem = report.problem.or(error.map(|error| error.to_string()));
                Ok(report)
            }
        }
    }
}
