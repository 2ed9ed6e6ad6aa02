//! Throttles a change whose messages are not the head of their queue. They first move at full speed
//! to a durable queue, so nothing is unacked while the throttle waits and no message is read twice.

use std::collections::HashSet;
use std::io;
use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::stream;
use tokio_util::sync::CancellationToken;

use super::claim::{Claim, THROTTLED_ROUND_SECONDS};
use super::missing_queue::NEW_QUEUE_DELAY;
use super::single_read::HeldMessages;
use super::{ChangeError, Log, Parcel, Progress, Shipper};
use crate::archive::journal::{Items, Step};
use crate::broker::{QueueKind, QueueName};
use crate::config::{Mode, Top};
use crate::display::counted;
use crate::message::{Message, Properties};
use crate::ops::peek::{self, Orders, Request, Stop};
use crate::ops::send::{Intake, Target};
use crate::ops::{AcceptedRisks, Notice, Session};
use crate::query::Placed;

pub const QUEUE_PREFIX: &str = "qx.staging.";
const MAX_BATCH_MESSAGES: usize = 5000;
const MAX_BATCH_BYTES: u64 = 8 << 20;
const PERSISTENT: u8 = 2;

/// Where a staged message is to go.
#[derive(Clone, Copy)]
pub(super) struct StagedItem {
    pub item: u64,
    pub seen_at: Option<u64>,
    pub destination: u32,
}

/// As durable as `source`. The error says why there can be none.
pub(super) async fn create_queue(
    session: &Session,
    source: &QueueName,
) -> Result<QueueName, String> {
    let queue: QueueName = format!("{QUEUE_PREFIX}{}", crate::ops::unique_name()).parse()?;
    let (details, policies) = match session.api() {
        Ok(api) => (api.queue(source).await.ok(), api.policies().await.ok()),
        Err(_) => (None, None),
    };
    let kind = details.map_or(QueueKind::Classic, |details| details.kind);
    let declare = async { session.amqp.channel().await?.0.declare_durable(&queue, &kind).await };
    declare.await.map_err(|error| error.to_string())?;
    let check = async {
        let publisher = session.publisher().await.map_err(|error| error.to_string())?;
        publisher.try_out("").await.map_err(|error| error.to_string())?;
        let (channel, _inbox) = session.amqp.channel().await.map_err(|error| error.to_string())?;
        channel.purge(&queue).await.map_err(|error| error.to_string())?;
        let intake = Intake::learn(session, &queue, policies.as_ref())
            .await
            .map_err(|error| error.to_string())?;
        let expires =
            intake.rules.as_ref().is_some_and(|rules| rules.ttl_ms.or(rules.expires_ms).is_some());
        if expires || intake.is_bounded() {
            return Err(format!("a policy gives {QUEUE_PREFIX}* a TTL or a length limit"));
        }
        Ok(())
    };
    match tokio::join!(check, tokio::time::sleep(NEW_QUEUE_DELAY)).0 {
        Ok(()) => Ok(queue),
        Err(cause) => {
            delete_if_empty(session, &queue).await;
            Err(cause)
        }
    }
}

/// The staged copy only keeps the message on the broker, so it must neither expire nor be transient.
/// What the destination gets is made from the original in the journal.
pub(super) fn create_staged_copy(original: &Message) -> io::Result<Message> {
    let properties =
        Properties { expiration: None, delivery_mode: Some(PERSISTENT), ..original.properties() };
    Message::new(b"", original.routing_key(), &properties.encode(), original.body())
        .map_err(io::Error::other)
}

pub(super) async fn run<'a>(
    claim: &mut Claim<'a>,
    session: &'a Session,
    request: &Request,
    queue: QueueName,
    held: Option<HeldMessages<'_>>,
    cancel: &CancellationToken,
) -> Result<(), ChangeError> {
    let (staged, outcome) = stage(claim, session, request, &queue, held, cancel).await;
    let mut release = Release { session, request, queue: &queue, returned_count: 0 };
    let released = release.run(claim, &staged, outcome.is_ok(), cancel).await;
    let notices = &mut claim.shipper.report.more;
    if release.returned_count > 0 {
        let returned = counted(release.returned_count, "message");
        notices.push(Notice::warning(format!(
            "{returned} that had been staged went to the back of {}.",
            request.queue
        )));
    }
    // A quorum queue that cannot count answers with zeros, so qx's own account must agree.
    let is_drained = released.is_ok() && claim.shipper.report.uncertain == 0;
    if !(is_drained && delete_if_empty(session, &queue).await) {
        let id = claim.shipper.log.writer.id();
        notices.push(Notice::error(format!(
            "Messages may remain in the staging queue {queue}: `qx undo {id}` reverses the change and removes that queue."
        )));
        claim.shipper.report.is_troubled = true;
        claim.shipper.report.has_staged_messages = true;
    }
    outcome.and(released)
}

/// Returns the messages that are now in the staging queue and not in the source, in order.
async fn stage<'a>(
    claim: &mut Claim<'a>,
    session: &'a Session,
    request: &Request,
    queue: &QueueName,
    mut held: Option<HeldMessages<'_>>,
    cancel: &CancellationToken,
) -> (Vec<StagedItem>, Result<(), ChangeError>) {
    let (log, progress) = (claim.shipper.log.clone(), claim.shipper.progress);
    let mut stager = Shipper::new(
        vec![Some(Target::Queue(queue.clone()))],
        log,
        None,
        progress,
        claim.shipper.loader.cancel,
    );
    stager.reports_progress = false;
    // The positions of marked messages are adjusted by the number already removed.
    let done_before = claim.shipper.report.done;
    stager.report.done = done_before;
    let shipper = std::mem::replace(&mut claim.shipper, stager);
    let mut staged = Vec::new();
    let rounds = async {
        claim.shipper.connect(session, request.queue.as_str()).await?;
        while claim.pick.wanted() > 0 && !claim.shipper.has_stopped {
            claim.staged_items = Some(Vec::new());
            let has_more = claim.run_round(session, request, held.take(), cancel).await;
            let done_items: HashSet<_> =
                std::mem::take(&mut claim.shipper.last_done_items).into_iter().collect();
            let items = claim.staged_items.take().into_iter().flatten();
            staged.extend(items.filter(|staged| done_items.contains(&staged.item)));
            if !has_more? {
                break;
            }
        }
        Ok(())
    };
    let outcome: Result<(), ChangeError> = rounds.await;
    let mut stager = std::mem::replace(&mut claim.shipper, shipper);
    let notices = std::mem::take(&mut stager.report.more);
    stager.disconnect(&[]).await;
    let (staging, report) = (stager.report, &mut claim.shipper.report);
    report.more.extend(notices);
    report.uncertain += staging.uncertain;
    report.gone += staging.gone;
    report.is_troubled |= staging.is_troubled;
    for (reason, count) in staging.failed {
        super::count_reason(&mut report.failed, reason, count);
    }
    // What was staged before a stop is still sent, unless the acks are in doubt.
    match staging.problem {
        Some(problem) if staging.uncertain > 0 => {
            (staged, outcome.and(Err(ChangeError::Failed(problem))))
        }
        problem => {
            report.problem = report.problem.take().or(problem);
            (staged, outcome)
        }
    }
}

struct Release<'a> {
    session: &'a Session,
    request: &'a Request,
    queue: &'a QueueName,
    returned_count: u64,
}

impl Release<'_> {
    /// Each message is confirmed at its destination, or else back in the source, before its staged
    /// copy is acked.
    async fn run(
        &mut self,
        claim: &mut Claim<'_>,
        staged: &[StagedItem],
        may_send: bool,
        cancel: &CancellationToken,
    ) -> Result<(), ChangeError> {
        let mut journaled = (0..).zip(claim.shipper.log.writer.read_back()?);
        let mut staged = staged.iter().peekable();
        let throttled_len =
            (claim.shipper.loader.rate.unwrap_or(0.0) * THROTTLED_ROUND_SECONDS) as usize;
        while staged.peek().is_some() {
            let is_sending = may_send && !claim.shipper.has_stopped;
            let max_len = if is_sending {
                throttled_len.clamp(1, MAX_BATCH_MESSAGES)
            } else {
                MAX_BATCH_MESSAGES
            };
            let (mut batch, mut batch_bytes) = (Vec::new(), 0);
            while let Some(next) =
                staged.next_if(|_| batch.len() < max_len && batch_bytes < MAX_BATCH_BYTES)
            {
                let (_, original) = journaled
                    .find(|(item, _)| *item == next.item)
                    .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
                let original = original?;
                batch_bytes += original.footprint();
                batch.push((*next, original));
            }
            let mut sent_items = HashSet::new();
            if is_sending {
                let parcels =
                    batch.iter().map(|(StagedItem { item, seen_at, destination }, original)| {
                        let row =
                            Placed { position: seen_at.unwrap_or(0), message: original.clone() };
                        let message = claim.rewrite.apply(&row, *seen_at)?;
                        Ok(Parcel {
                            item: *item,
                            held_at: 0,
                            seen_at: *seen_at,
                            destination: *destination,
                            message,
                        })
                    });
                claim.shipper.ship(stream::iter(parcels.collect::<Vec<_>>()), None).await;
                sent_items.extend(claim.shipper.last_done_items.iter().copied());
            }
            let unsent: Vec<_> =
                batch.iter().filter(|(staged, _)| !sent_items.contains(&staged.item)).collect();
            let settle = async {
                self.return_to_source(&claim.shipper.log, &unsent).await?;
                self.ack_staged_copies(&batch).await
            };
            if let Err(error) = settle.await {
                claim.shipper.report.more.push(Notice::error(format!(
                    "{} may now exist twice, as {} may still have them.",
                    counted(batch.len() as u64, "message"),
                    self.queue
                )));
                return Err(error);
            }
            let items = batch.iter().map(|(staged, _)| staged.item).collect();
            claim
                .shipper
                .log
                .writer
                .note(Step::TakenBack { queue: self.queue.to_string(), items })?;
            if cancel.is_cancelled() && staged.peek().is_some() {
                claim.shipper.stop("cancelled");
            }
        }
        Ok(())
    }

    async fn return_to_source(
        &mut self,
        log: &Log,
        unsent: &[&(StagedItem, Message)],
    ) -> Result<(), ChangeError> {
        if unsent.is_empty() {
            return Ok(());
        }
        let mut log = Log { restores: true, ..log.clone() };
        // A refusal is on record as "still in the source", which a staged message is not.
        let done = unsent.iter().map(|(staged, _)| staged.item).collect();
        log.writer.note(Step::Settled { done, left: Items::default() })?;
        // This must also happen after a cancel.
        let (progress, never_cancelled) = (Progress::default(), CancellationToken::new());
        let targets = vec![Some(Target::Queue(self.request.queue.clone()))];
        let mut shipper = Shipper::new(targets, log, None, &progress, &never_cancelled);
        shipper.connect(self.session, self.request.queue.as_str()).await?;
        let parcels = unsent.iter().map(|(staged, original)| {
            Ok(Parcel {
                item: staged.item,
                held_at: 0,
                seen_at: None,
                destination: 0,
                message: original.clone(),
            })
        });
        shipper.ship(stream::iter(parcels.collect::<Vec<_>>()), None).await;
        shipper.disconnect(&[]).await;
        let report = shipper.report;
        self.returned_count += report.done;
        if report.done == unsent.len() as u64 {
            return Ok(());
        }
        let cause = report.problem.or(report.failed.into_keys().next()).unwrap_or_default();
        Err(ChangeError::Failed(format!(
            "staged messages could not go back to '{}': {cause}",
            self.request.queue
        )))
    }

    /// They are the head of the staging queue, unless someone else has used it.
    async fn ack_staged_copies(&self, batch: &[(StagedItem, Message)]) -> Result<(), ChangeError> {
        let count = batch.len() as u64;
        let request = Request {
            queue: self.queue.clone(),
            top: NonZeroU64::new(count).map_or(Top::All, Top::Count),
            mode: Mode::Shared,
            accepted_risks: AcceptedRisks::all(),
            may_renew: false,
            ..self.request.clone()
        };
        let (remover, mut orders) = Orders::open(self.session, count, None);
        orders.removes_all = true;
        let matched_count = AtomicU64::new(0);
        let mut compare = |rows: Vec<Placed>| {
            let is_expected = |row: &&Placed| {
                batch
                    .get(row.position as usize - 1)
                    .is_some_and(|(_, original)| original.body() == row.message.body())
            };
            matched_count
                .fetch_add(rows.iter().filter(is_expected).count() as u64, Ordering::Relaxed);
            ControlFlow::<Stop>::Continue(())
        };
        let read = async {
            let look = peek::take(
                self.session,
                &request,
                &mut compare,
                Some(&mut orders),
                &CancellationToken::new(),
            )
            .await;
            orders.refuse(None);
            look
        };
        let ack = async {
            let remover = remover;
            remover.until_prompt().await;
            if matched_count.load(Ordering::Relaxed) < count {
                return Err(format!("'{}' no longer has the staged messages in order", self.queue));
            }
            remover.remove((1..=count).collect()).await
        };
        let (look, acked) = tokio::join!(read, ack);
        let is_sound = look?.is_sound();
        acked.map_err(ChangeError::Failed)?;
        if is_sound {
            Ok(())
        } else {
            Err(ChangeError::Failed(format!("'{}' may have lost acks", self.queue)))
        }
    }
}

/// Returns whether the queue is gone.
async fn delete_if_empty(session: &Session, queue: &QueueName) -> bool {
    let Ok(Some(counts)) = session.census(queue).await else { return false };
    let delete = async { session.amqp.channel().await?.0.delete_queue(queue, false).await };
    counts.ready + counts.consumers == 0 && delete.await.is_ok()
}
