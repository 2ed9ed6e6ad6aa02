//! Takes copies out of one queue. Each read is journaled as a `take_back` entry of its own.

use std::collections::HashSet;

use super::copy_queue::{CopyQueue, QueueState};
use super::recovery::recover_take_back;
use super::run::UndoRun;
use crate::archive::journal::{
    Heading, Items, Operation, PendingTakeBack, Place, SentCopy, State, Step, Writer,
};
use crate::broker::QueueName;
use crate::display::counted;
use crate::ops::Notice;
use crate::ops::peek::PeekError;
use crate::ops::send::Target;
use crate::ops::transfer::{ChangeError, Log, OriginalLoader, Report, Shipper, take_back_copies};

/// The result of reading a queue for copies.
struct CopySearch {
    report: Report,
    removed_items: Vec<u64>,
    /// Whether a copy that was not found is known to be missing.
    is_complete: bool,
}

impl UndoRun<'_> {
    /// Replaces the copies in `queue` with their originals in `source`. Returns the items whose
    /// copies are missing.
    pub(super) async fn replace_copies(
        &mut self,
        queue: &mut CopyQueue<'_>,
        source: &QueueName,
    ) -> Result<Vec<u64>, ChangeError> {
        let mut copies = self.ledger.list_copies(queue.name.as_str());
        copies.retain(|copy| self.is_restorable(copy.item));
        let items = copies.iter().map(|copy| copy.item);
        if queue.count_reachable_copies(copies.len() as u64) == 0 {
            return Ok(items.collect());
        }
        let heading = queue.session.create_transfer_heading(
            Operation::TakeBack,
            queue.name.to_string(),
            self.session,
        );
        let writer = self.journal.begin(Heading { to: source.to_string(), ..heading })?;
        self.record_depth(source).await?;
        self.record_step(Step::TakingBack(PendingTakeBack {
            entry: writer.id(),
            queue: queue.name.to_string(),
            items: items.clone().collect(),
        }))?;
        let mut search = self.search_queue(queue, &copies, writer, Some(source)).await?;

        let found_items = if search.report.failed_count() + search.report.uncertain == 0 {
            let removed: Items = search.removed_items.iter().copied().collect();
            self.record_step(Step::Restored { done: removed.clone(), left: Items::default() })?;
            self.record_step(Step::TakenBack { queue: queue.name.to_string(), items: removed })?;
            HashSet::from_iter(search.removed_items)
        } else {
            let recovered = recover_take_back(&self.journal, &self.ledger)?;
            recovered.steps.into_iter().try_for_each(|step| self.record_step(step))?;
            recovered.found_items
        };
        if search.report.done > 0 {
            let messages = counted(search.report.done, "message");
            self.report.more.push(Notice::info(format!("{}: Took back {messages}.", queue.name)));
        }
        self.report.done += search.report.done;
        self.merge_problems(&mut search.report);

        // While a copy may still be in the queue, publishing its original could duplicate it.
        let is_missing = |item: &u64| {
            queue.state == QueueState::Stream || search.is_complete && !found_items.contains(item)
        };
        let (missing, remaining): (Vec<_>, Vec<_>) = items.partition(is_missing);
        let remaining =
            remaining.into_iter().filter(|&item| self.ledger.place(item) != Place::Source);
        self.deferred_items.extend(remaining);
        Ok(missing)
    }

    /// Removes the copies in `queue` whose originals are in the source, or were never removed.
    pub(super) async fn remove_copies(
        &mut self,
        queue: &mut CopyQueue<'_>,
    ) -> Result<(), ChangeError> {
        let name = queue.name.to_string();
        let source = self.undo.get_source();
        let mut copies = self.ledger.list_copies(&name);
        copies.retain(|copy| source.is_none() || self.ledger.place(copy.item) == Place::Source);
        if source.as_ref() == Some(&queue.name) && std::ptr::eq(queue.session, self.session) {
            self.forget_indistinguishable_copies(&name, &mut copies)?;
        }
        if copies.is_empty() {
            return Ok(());
        }
        let copy_count = copies.len() as u64;
        let mut search =
            CopySearch { report: Report::default(), removed_items: Vec::new(), is_complete: true };
        search.report.gone = copy_count;
        if queue.count_reachable_copies(copy_count) > 0 {
            let writer =
                self.journal.begin(queue.session.heading(Operation::TakeBack, name.clone()))?;
            search = self.search_queue(queue, &copies, writer, None).await?;
        }
        let CopySearch { mut report, removed_items, is_complete } = search;
        let settled = if is_complete && report.uncertain == 0 {
            copies.iter().map(|copy| copy.item).collect()
        } else {
            removed_items.into_iter().collect()
        };
        if queue.state != QueueState::Readable {
            self.report_unreachable_copies(queue, copy_count);
            if queue.state != QueueState::Deleted {
                return Ok(());
            }
        } else if report.done + report.uncertain + report.gone > 0 {
            // A copy that was in doubt may never have been published.
            let was_interrupted = match &self.undo.entry.state {
                State::Ended(outcome) => outcome.interrupted,
                _ => true,
            };
            report.not_reached =
                copy_count.saturating_sub(report.done + report.uncertain + report.gone);
            let is_expected =
                was_interrupted && is_complete && report.uncertain == 0 && !report.is_troubled;
            self.report.is_troubled |= !report.is_complete() && !is_expected;
            self.has_changed |= report.done + report.uncertain > 0;
            let mut notices = report.notices(Some(Operation::TakeBack));
            if let Some(id) = report.journal_id.filter(|_| source.is_none()) {
                notices.push(Notice::info(format!(
                    "Those are saved, and `qx undo {id}` puts them back."
                )));
            }
            let add_prefix =
                |notice: Notice| Notice { text: format!("{name}: {}", notice.text), ..notice };
            self.report.more.extend(notices.into_iter().map(add_prefix));
        } else {
            self.merge_problems(&mut report);
        }
        self.record_step(Step::TakenBack { queue: name, items: settled })
    }

    /// After a move to the same queue, a search for a copy could find and remove its original.
    fn forget_indistinguishable_copies(
        &mut self,
        queue: &str,
        copies: &mut Vec<SentCopy>,
    ) -> Result<(), ChangeError> {
        let is_indistinguishable = |copy: &mut SentCopy| {
            let original = self.undo.originals.read_message(copy.item);
            !original.is_ok_and(|original| !original.matches_fingerprint(copy.fingerprint))
        };
        let items: Vec<_> =
            copies.extract_if(.., is_indistinguishable).map(|copy| copy.item).collect();
        self.unverified_items.extend(&items);
        self.record_step(Step::TakenBack {
            queue: queue.into(),
            items: items.into_iter().collect(),
        })
    }

    pub(super) fn report_unreachable_copies(&mut self, queue: &CopyQueue<'_>, copy_count: u64) {
        let cause = match queue.state {
            QueueState::Deleted => "the queue was deleted",
            QueueState::Stream => "it is a stream",
            _ => "its broker is not connected",
        };
        self.report.is_troubled = true;
        let messages = counted(copy_count, "message");
        let text = format!("Could not take {messages} back from {}: {cause}.", queue.name);
        self.report.more.push(Notice::warning(text));
    }

    /// With a `source`, publishes each copy's original there before it acks the copy.
    async fn search_queue(
        &mut self,
        queue: &mut CopyQueue<'_>,
        copies: &[SentCopy],
        writer: Writer,
        source: Option<&QueueName>,
    ) -> Result<CopySearch, ChangeError> {
        let targets = vec![source.cloned().map(Target::Queue)];
        let log = Log { writer, restores: false };
        let mut shipper = Shipper::new(targets, log, None, self.progress, self.cancel);
        if let Err(error) =
            shipper.connect(self.session, source.map_or("", QueueName::as_str)).await
        {
            shipper.log.writer.discard();
            return Err(error);
        }
        let load_original = source.map(|_| {
            let originals = self.undo.originals.clone();
            Box::new(move |item| originals.read_message(item)) as OriginalLoader
        });
        self.progress.start(copies.len() as u64);
        let request = self.undo.create_request(&queue.name);
        let selection = (copies, queue.predict_positions(copies));
        let mut result = Box::pin(take_back_copies(
            queue.session,
            &request,
            shipper,
            selection,
            load_original,
            self.cancel,
        ))
        .await;
        result.shipper.disconnect(&[]).await;
        let (mut report, writer) = (result.shipper.report, result.shipper.log.writer);
        if let Some(census) = &mut queue.census {
            census.ready = census.ready.saturating_sub(report.done);
        }
        let accounted_count = report.done + report.failed_count() + report.uncertain + report.gone;
        let is_complete = result.outcome.is_ok() && accounted_count == copies.len() as u64;
        match result.outcome {
            Ok(()) => {}
            // Without the management API, only the read tells the queue type.
            Err(ChangeError::Peek(PeekError::StreamIsCopyOnly(_))) => {
                queue.state = QueueState::Stream
            }
            Err(ChangeError::Peek(error)) => {
                self.first_error.get_or_insert(ChangeError::At(queue.name.clone(), error));
            }
            Err(error) => _ = self.first_error.get_or_insert(error),
        }
        if report.done + report.uncertain == 0 && report.failed_count() == 0 {
            writer.discard();
        } else {
            report.journal_id = Some(writer.id());
            writer.finish(report.outcome(result.saved_count))?;
        }
        Ok(CopySearch { report, removed_items: result.removed_items, is_complete })
    }
}
