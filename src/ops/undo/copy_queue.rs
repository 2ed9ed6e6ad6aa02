//! The state of a queue that copies were sent to, and what it implies for a copy that is missing.

use jiff::Timestamp;

use super::destination::Destination;
use crate::archive::journal::{Ledger, SentCopy};
use crate::broker::amqp::{AmqpError, Census, Rejection};
use crate::broker::{QueueKind, QueueName};
use crate::message::Message;
use crate::ops::Session;
use crate::ops::settings::Settings;
use crate::ops::transfer::{ChangeError, CopyPositions, STAGING_QUEUE_PREFIX};

pub(super) struct CopyQueue<'a> {
    pub name: QueueName,
    pub session: &'a Session,
    pub state: QueueState,
    /// `None` if the login may not count the queue.
    pub census: Option<Census>,
    /// Why the broker may have dropped a copy that no consumer received.
    pub loss_cause: Option<&'static str>,
    pub may_dead_letter: bool,
    kind: Option<QueueKind>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum QueueState {
    Readable,
    Deleted,
    /// Nothing can be removed from it.
    Stream,
    Unreachable,
}

pub(super) fn is_staging_queue(name: &str) -> bool {
    name.starts_with(STAGING_QUEUE_PREFIX)
}

pub(super) fn is_missing_queue(error: &AmqpError) -> bool {
    // The code also stands for a queue whose node is down.
    error.code() == Some(Rejection::NOT_FOUND) && error.to_string().contains("no queue")
}

fn compute_elapsed_ms(since: Timestamp) -> u64 {
    Timestamp::now().duration_since(since).as_millis().try_into().unwrap_or(0)
}

/// Whether the per-message TTL of a copy of `original`, sent after `started`, may have passed.
pub(super) fn may_have_expired(original: &Message, started: Timestamp) -> bool {
    let ttl_ms = original
        .properties()
        .expiration
        .and_then(|ttl| str::from_utf8(ttl).ok()?.parse::<u64>().ok());
    ttl_ms.is_some_and(|ttl_ms| ttl_ms <= compute_elapsed_ms(started))
}

/// Returns the queues with copies on record, and the staging queues that still exist.
pub(super) async fn fetch_copy_queues<'a>(
    source: &'a Session,
    destination: &'a Destination,
    ledger: &Ledger,
    started: Timestamp,
) -> Result<Vec<CopyQueue<'a>>, ChangeError> {
    let mut queues = Vec::new();
    for name in ledger.list_destinations() {
        let (has_copies, is_staging) =
            (!ledger.list_copies(name).is_empty(), is_staging_queue(name));
        let Ok(name) = name.parse::<QueueName>() else { continue };
        if !has_copies && !is_staging {
            continue;
        }
        let session = if is_staging { Some(source) } else { destination.get_session(source) };
        let queue = match session {
            Some(session) => CopyQueue::fetch(session, name, started).await?,
            None => CopyQueue::new(source, name, QueueState::Unreachable),
        };
        if has_copies || queue.state == QueueState::Readable {
            queues.push(queue);
        }
    }
    Ok(queues)
}

impl<'a> CopyQueue<'a> {
    fn new(session: &'a Session, name: QueueName, state: QueueState) -> Self {
        Self {
            name,
            session,
            state,
            census: None,
            loss_cause: None,
            may_dead_letter: false,
            kind: None,
        }
    }

    async fn fetch(
        session: &'a Session,
        name: QueueName,
        started: Timestamp,
    ) -> Result<Self, ChangeError> {
        let details = async { session.api().ok()?.queue(&name).await.ok() };
        let policies = async { session.api().ok()?.policies().await.ok() };
        let (census, details, policies) = tokio::join!(session.census(&name), details, policies);
        let mut queue = Self::new(session, name, QueueState::Readable);
        queue.kind = details.as_ref().map(|details| details.kind.clone());
        match census {
            Ok(census) => queue.census = census,
            Err(error) if is_missing_queue(&error) => {
                queue.state = QueueState::Deleted;
                queue.loss_cause = Some("was deleted");
                return Ok(queue);
            }
            // The read reports this one, and the other queues are still processed.
            Err(error) if error.code() == Some(Rejection::RESOURCE_LOCKED) => {}
            Err(error) => return Err(ChangeError::At(queue.name, error.into())),
        }
        if queue.kind == Some(QueueKind::Stream) {
            queue.state = QueueState::Stream;
            return Ok(queue);
        }
        let settings = details
            .as_ref()
            .map(|details| Settings::of(queue.name.as_str(), details, policies.as_ref()))
            .filter(Settings::are_all_known);
        queue.loss_cause = match &settings {
            Some(settings) => find_loss_cause(settings, compute_elapsed_ms(started)),
            None => Some("may have a TTL or a length limit"),
        };
        queue.may_dead_letter =
            settings.is_none_or(|settings| settings.text("dead-letter-exchange").is_some());
        Ok(queue)
    }

    /// Whether its copies may exist and cannot be taken back.
    pub fn retains_copies(&self) -> bool {
        matches!(self.state, QueueState::Stream | QueueState::Unreachable)
    }

    /// An upper bound on how many of `copy_count` copies can be taken back.
    pub fn count_reachable_copies(&self, copy_count: u64) -> u64 {
        match self.state {
            QueueState::Readable => {
                self.census.map_or(copy_count, |census| census.ready.min(copy_count))
            }
            _ => 0,
        }
    }

    pub fn predict_positions(&self, copies: &[SentCopy]) -> CopyPositions {
        // A wrong `Unchanged` costs a second read, which spends a delivery on a quorum queue.
        if self.kind != Some(QueueKind::Classic) {
            return CopyPositions::Shifted;
        }
        let last_position = copies.iter().map(|copy| copy.position).max().unwrap_or(0);
        match self.census {
            Some(census) if census.consumers == 0 && census.ready >= last_position => {
                CopyPositions::Unchanged
            }
            _ => CopyPositions::Shifted,
        }
    }

    /// Returns whether the queue was deleted.
    pub async fn delete_if_empty(&self) -> Result<bool, ChangeError> {
        let census = self.session.census(&self.name).await.map_err(ChangeError::failed)?;
        if !census.is_some_and(|census| census.ready == 0 && census.consumers == 0) {
            return Ok(false);
        }
        let (channel, _inbox) = self.session.channel().await.map_err(ChangeError::failed)?;
        // A quorum queue does not support `if-empty`.
        let if_empty = self.kind != Some(QueueKind::Quorum);
        channel.delete_queue(&self.name, if_empty).await.map_err(ChangeError::failed)?;
        Ok(true)
    }
}

fn find_loss_cause(settings: &Settings<'_>, elapsed_ms: u64) -> Option<&'static str> {
    let has_elapsed = |key| settings.lowest(key).is_some_and(|limit_ms| limit_ms <= elapsed_ms);
    let is_bounded =
        settings.lowest("max-length").or(settings.lowest("max-length-bytes")).is_some();
    let rejects_publishes = settings.texts("overflow").any(|(_, is_certain)| is_certain)
        && settings.texts("overflow").all(|(overflow, _)| overflow.starts_with("reject-publish"));
    if has_elapsed("message-ttl") {
        Some("has a message TTL that has passed")
    } else if has_elapsed("expires") {
        Some("may have expired and been declared again")
    } else if is_bounded && !rejects_publishes {
        Some("evicts messages at its length limit")
    } else {
        None
    }
}
