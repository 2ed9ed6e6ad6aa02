//! Says what an undo would do, and refuses one that would leave things worse. It reads no queue.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::cluster::{ClusterMatch, ConnectedCluster, describe_cluster};
use super::copy_queue::{
    CopyQueue, QueueState, fetch_copy_queues, is_missing_queue, is_staging_queue, may_have_expired,
};
use super::destination::{Destination, DestinationEndpoint};
use super::entry::select_entry;
use super::recovery::recover_take_back;
use super::{Originals, Undo, UndoRequest, describe_corrupt_lines};
use crate::archive::journal::{Entry, Journal, Ledger, MessageIndex, Operation, Place};
use crate::broker::QueueName;
use crate::broker::management::Kind;
use crate::display::{self, counted};
use crate::ops::send::{Intake, PublishError};
use crate::ops::transfer::{self, ChangeError, Description};
use crate::ops::{Notice, Risk, RiskKind, Session, admin};

impl Undo {
    pub async fn plan(session: &Session, request: UndoRequest) -> Result<Self, ChangeError> {
        Box::pin(Self::create_plan(session, request)).await
    }

    async fn create_plan(session: &Session, request: UndoRequest) -> Result<Self, ChangeError> {
        session.local.allow_changes()?;
        let UndoRequest { id, request, restore_consumed, destination } = request;
        let journal = session.local.store.journal();
        let cluster = ConnectedCluster::fetch(session).await;
        let entry = select_entry(&journal, id.as_deref(), &cluster, &session.endpoint.vhost)?;
        let reader = journal.open(&entry.id)?;
        let index = tokio::task::spawn_blocking(|| MessageIndex::build(reader));
        let mut ledger = journal.open(&entry.id)?.into_ledger()?;
        recover_take_back(&journal, &ledger)?.steps.into_iter().for_each(|step| ledger.apply(step));
        let index = index.await.map_err(ChangeError::failed)??;

        let mut description =
            Description { headline: format_headline(&entry), ..Description::default() };
        description.notices.extend(describe_corrupt_lines(&entry.id, &index.corrupt_lines));
        description.risks.extend(assess_cluster(&entry, &cluster));
        description.risks.extend(assess_identical_messages(&journal, &entry, &ledger));
        let mut undo = Self {
            description: Description::default(),
            can_restore_consumed: false,
            request,
            entry,
            originals: Originals(Arc::new(Mutex::new(index))),
            restore_consumed,
            destination: Destination::Local,
        };
        description
            .risks
            .extend(undo.connect_destination(session, &cluster, destination, &ledger).await?);
        undo.describe_objects(session, &mut description).await?;
        let may_skip_originals = undo.describe_messages(session, &ledger, &mut description).await?;
        undo.can_restore_consumed = may_skip_originals && !restore_consumed;
        if description.count == 0 {
            description.notices.push(Notice::info(undo.explain_empty_plan()?));
        }
        Ok(Self { description, ..undo })
    }

    async fn connect_destination(
        &mut self,
        session: &Session,
        cluster: &ConnectedCluster,
        endpoint: DestinationEndpoint,
        ledger: &Ledger,
    ) -> Result<Option<Risk>, ChangeError> {
        // A staging queue is in the source's vhost.
        if ledger.copies().all(|(queue, _)| is_staging_queue(queue)) {
            return Ok(None);
        }
        match Destination::connect(session, cluster, &self.entry.heading, endpoint).await {
            Ok((destination, risk)) => {
                self.destination = destination;
                Ok(risk)
            }
            Err(error) if self.restore_consumed && self.get_source().is_some() => {
                self.destination = Destination::Unreachable;
                let text =
                    format!("the copies stay, so each restored message may exist twice ({error})");
                Ok(Some(Risk::new(RiskKind::OtherBroker, "unreachable destination", text)))
            }
            Err(error) => Err(error),
        }
    }

    async fn describe_objects(
        &self,
        session: &Session,
        description: &mut Description,
    ) -> Result<(), ChangeError> {
        let objects = self.list_removed_objects();
        description.count += objects.len() as u64;
        for policy in objects.iter().filter(|object| object.kind == Kind::Policy) {
            admin::assess_policy(session, policy, true, description).await?;
        }
        description.notices.extend(
            objects.iter().take(10).map(|object| Notice::info(format!("Creates {object} again."))),
        );
        Ok(())
    }

    /// Returns whether there are originals that only `restore_consumed` is certain to restore.
    async fn describe_messages(
        &self,
        session: &Session,
        ledger: &Ledger,
        description: &mut Description,
    ) -> Result<bool, ChangeError> {
        let heading = &self.entry.heading;
        let queues = fetch_copy_queues(session, &self.destination, ledger, heading.started).await?;
        let items = self.list_candidate_items(ledger);
        self.refuse_if_only_streams(&queues, ledger, &items)?;
        let mut may_skip_originals = false;
        if let Some(source) = self.get_source().filter(|_| !items.is_empty()) {
            let (conditional_count, skipped_count) =
                self.estimate_skipped_count(&queues, ledger, &items)?;
            let restore_count = items.len() as u64 - skipped_count;
            let is_checked_backup =
                heading.operation.is_peek_backup() && !ledger.has_steps() && !self.restore_consumed;
            may_skip_originals = conditional_count > 0 || is_checked_backup;
            description.count += items.len() as u64;
            let originals = counted(restore_count, "original");
            let command = self.format_restore_command();
            if is_checked_backup {
                description.notices.push(Notice::info(format!(
                    "Up to {originals} to the back of {source}: those that it no longer has, even if a consumer took them. {command} restores all."
                )));
            } else if conditional_count > skipped_count {
                description.notices.push(Notice::info(format!(
                    "Up to {originals} to the back of {source}: none whose copy was consumed."
                )));
            } else if restore_count > 0 {
                description
                    .notices
                    .push(Notice::info(format!("{originals} to the back of {source}.")));
            }
            if skipped_count > 0 {
                description.notices.push(Notice::warning(format!(
                    "At least {} will not be restored: their copies were already consumed, or cannot be taken back. {command} restores them.",
                    counted(skipped_count, "original")
                )));
            } else if self.restore_consumed {
                description.notices.push(Notice::warning(
                    "This includes consumed messages, so it can add duplicates.",
                ));
            }
            let samples =
                items.iter().take(3).filter_map(|&item| self.originals.read_message(item).ok());
            description.samples = samples.map(|message| transfer::describe(&message)).collect();
            if restore_count > 0 {
                let needs_room = !is_checked_backup && ledger.count(Place::Removed) > skipped_count
                    || self.restore_consumed;
                // Copies that are unacked do not count toward the limit of their own queue.
                let replaces_copies = queues
                    .iter()
                    .any(|queue| queue.name == source && std::ptr::eq(queue.session, session));
                let required_room = if needs_room && !replaces_copies { restore_count } else { 0 };
                self.check_source(session, &source, required_room, !queues.is_empty(), description)
                    .await?;
            }
        } else if ledger.count(Place::InDoubt) > 0 {
            // During an alarm, a copy that is in doubt may still be on its way.
            check_publishing(session).await?;
        }
        queues.iter().for_each(|queue| self.describe_copy_queue(queue, ledger, description));
        Ok(may_skip_originals)
    }

    /// The items whose originals the run may restore.
    fn list_candidate_items(&self, ledger: &Ledger) -> Vec<u64> {
        let operation = self.entry.heading.operation;
        let is_unchecked = !ledger.has_steps() && !self.is_undone();
        if operation.is_peek_backup() && (self.restore_consumed || is_unchecked) {
            let mut items = self.originals.list_readable_items();
            items.retain(|&item| {
                !ledger.is_republished(item) || ledger.place(item) != Place::Source
            });
            items
        } else if operation.removes() {
            ledger
                .list_unrestored_items()
                .filter(|&item| self.originals.is_readable(item))
                .collect()
        } else {
            Vec::new()
        }
    }

    /// Returns how many of `items` are restored only if a copy is found, and a lower bound on how
    /// many of those have no copy left.
    fn estimate_skipped_count(
        &self,
        queues: &[CopyQueue<'_>],
        ledger: &Ledger,
        items: &[u64],
    ) -> Result<(u64, u64), ChangeError> {
        if self.restore_consumed {
            return Ok((0, 0));
        }
        let (mut copied, mut droppable, mut reachable_count) = (HashSet::new(), HashSet::new(), 0);
        for queue in queues {
            let copies = ledger.list_copies(queue.name.as_str());
            reachable_count += queue.count_reachable_copies(copies.len() as u64);
            copied.extend(copies.iter().map(|copy| copy.item));
            if queue.loss_cause.is_some() {
                droppable.extend(copies.iter().map(|copy| copy.item));
            }
        }
        let mut conditional = items.to_vec();
        conditional.retain(|item| {
            copied.contains(item)
                && ledger.place(*item) == Place::Removed
                && (ledger.is_consumed(*item) || !droppable.contains(item))
        });
        let conditional_count = conditional.len() as u64;
        let mut skipped_count = conditional_count.saturating_sub(reachable_count);
        for item in conditional.into_iter().filter(|&item| !ledger.is_consumed(item)) {
            if skipped_count > 0
                && may_have_expired(&self.originals.read_message(item)?, self.entry.heading.started)
            {
                skipped_count -= 1;
            }
        }
        Ok((conditional_count, skipped_count))
    }

    fn refuse_if_only_streams(
        &self,
        queues: &[CopyQueue<'_>],
        ledger: &Ledger,
        items: &[u64],
    ) -> Result<(), ChangeError> {
        let Some(first) = queues.first() else { return Ok(()) };
        let restores_originals =
            items.iter().any(|&item| self.restore_consumed || ledger.place(item) == Place::InDoubt);
        if restores_originals || queues.iter().any(|queue| queue.state != QueueState::Stream) {
            return Ok(());
        }
        let mut text = format!(
            "the copies are in the stream '{}', from which nothing can be removed",
            first.name
        );
        if !items.is_empty() {
            text += &format!(
                "; {} restores the originals and leaves the copies",
                self.format_restore_command()
            );
        }
        Err(ChangeError::Harmful(text))
    }

    fn describe_copy_queue(
        &self,
        queue: &CopyQueue<'_>,
        ledger: &Ledger,
        description: &mut Description,
    ) {
        let name = &queue.name;
        let copy_count = ledger.list_copies(name.as_str()).len() as u64;
        let messages = counted(copy_count, "message");
        let location = match (&self.destination, &self.entry.heading.elsewhere) {
            (Destination::Local, _) | (_, None) => String::new(),
            (_, Some([broker, vhost])) => format!(" in vhost {vhost} on {broker}"),
        };
        description.count += copy_count.max(1);
        match queue.state {
            QueueState::Readable if copy_count > 0 => description
                .notices
                .push(Notice::info(format!("{messages} out of {name}{location}, if still there."))),
            QueueState::Readable | QueueState::Deleted => {}
            QueueState::Stream | QueueState::Unreachable => description.notices.push(
                Notice::warning(format!("{messages} cannot be taken out of {name}{location}.")),
            ),
        }
        if let Some(cause) =
            queue.loss_cause.filter(|_| copy_count > 0 && self.get_source().is_some())
        {
            description.notices.push(Notice::warning(format!(
                "{name} {cause}, so the original of a missing copy is restored, unless it has failed again and is back."
            )));
        }
        if is_staging_queue(name.as_str()) && queue.state == QueueState::Readable {
            description.notices.push(Notice::info(format!("Deletes {name} once it is empty.")));
        }
    }

    /// Checks `source` as a move checks its destination.
    async fn check_source(
        &self,
        session: &Session,
        source: &QueueName,
        required_room: u64,
        has_copies: bool,
        description: &mut Description,
    ) -> Result<(), ChangeError> {
        check_publishing(session).await?;
        let policies = async { session.api().ok()?.policies().await.ok() }.await;
        let mut intake = match Intake::learn(session, source, policies.as_ref()).await {
            Ok(intake) => intake,
            Err(error) if is_missing_queue(&error) => {
                if self.list_removed_objects().iter().any(|object| object.kind == Kind::Queue) {
                    return Ok(());
                }
                return Err(ChangeError::Failed(format!(
                    "there is no queue '{source}' to restore the messages to; create it first"
                )));
            }
            Err(error) => return Err(ChangeError::At(source.clone(), error.into())),
        };
        let Some(rules) = &intake.rules else {
            if intake.ready() != Some(0) || has_copies {
                description.risks.push(transfer::unknown_limits(&format!("'{source}'")));
            }
            return Ok(());
        };
        description.notices.extend(rules.caveats(source.as_str()).map(Notice::warning));
        let drops_on_arrival = rules.ttl_ms == Some(0);
        if let Some(objection) =
            intake.objection(1).filter(|_| required_room > 0 || drops_on_arrival)
        {
            return Err(ChangeError::Harmful(objection));
        }
        if let Some(room) = intake.room(1).filter(|&room| room < required_room) {
            description.notices.push(Notice::warning(format!(
                "{source} has room for only {}; undo again for the rest.",
                counted(room, "message")
            )));
        }
        Ok(())
    }

    fn explain_empty_plan(&self) -> Result<String, ChangeError> {
        let heading = &self.entry.heading;
        if heading.operation == Operation::Purge && !self.is_undone() && self.entry.saved == 0 {
            return Err(ChangeError::Failed(format!(
                "the purge of {} saved nothing, so it can't be undone",
                heading.queue
            )));
        }
        Ok(if heading.operation.is_peek_backup() && !self.restore_consumed {
            format!(
                "No message is recorded as missing; {} restores all that were saved.",
                self.format_restore_command()
            )
        } else if self.is_undone() {
            "It has been undone already; `qx history` lists the earlier operations.".into()
        } else {
            "The entry has nothing left to undo; `qx history` lists the earlier operations.".into()
        })
    }
}

async fn check_publishing(session: &Session) -> Result<(), ChangeError> {
    match async { session.publisher().await?.try_out("").await }.await {
        Err(error @ PublishError::Alarm(_)) => Err(ChangeError::Harmful(error.to_string())),
        result => result.map_err(ChangeError::failed),
    }
}

fn format_headline(Entry { heading, .. }: &Entry) -> String {
    let started =
        jiff::Timestamp::from_second(heading.started.as_second()).unwrap_or(heading.started);
    format!(
        "Undo the {} ({}) of {}",
        heading.operation.as_str(),
        if heading.queue.is_empty() { &heading.to } else { &heading.queue },
        display::date_time(started)
    )
}

fn assess_cluster(Entry { heading, .. }: &Entry, cluster: &ConnectedCluster) -> Option<Risk> {
    let recorded = heading.cluster.as_ref();
    let verdict = match cluster.compare_with(&heading.broker, recorded) {
        ClusterMatch::Same => return None,
        ClusterMatch::Unknown => "may be another cluster",
        ClusterMatch::Different => "is another cluster",
    };
    let text = format!(
        "it was done on {}, and {} {verdict}",
        describe_cluster(&heading.broker, recorded),
        cluster.describe_cluster()
    );
    Some(Risk::new(RiskKind::OtherBroker, &cluster.address, text))
}

/// Finds a later change that sent identical messages to the same queue, and is not undone.
fn assess_identical_messages(journal: &Journal, entry: &Entry, ledger: &Ledger) -> Option<Risk> {
    let is_later = |other: &Entry| {
        other.heading.started > entry.heading.started
            && other.heading.vhost == entry.heading.vhost
            && other.heading.operation.removes()
            && other.heading.operation.is_users_own()
    };
    let later: Vec<_> = journal.entries().ok()?.into_iter().flatten().filter(is_later).collect();
    later.first()?;
    let own: HashSet<_> = ledger
        .copies()
        .flat_map(|(queue, copies)| copies.into_iter().map(move |copy| (queue, copy.fingerprint)))
        .collect();
    let has_identical_copy = |other: &Entry| {
        let ledger =
            journal.open(&other.id).and_then(|reader| reader.into_ledger()).unwrap_or_default();
        ledger.copies().any(|(queue, copies)| {
            copies.iter().any(|copy| own.contains(&(queue, copy.fingerprint)))
        })
    };
    let id = later.into_iter().find(|other| !own.is_empty() && has_identical_copy(other))?.id;
    let text =
        format!("{id} has since put the very same messages there, and qx can't tell them apart");
    Some(Risk::new(RiskKind::IdenticalMessages, &id, text))
}
