//! Learns, just before a look and without taking a message, what decides how to read a queue.

use std::time::Duration;

use futures_util::future::OptionFuture;

use super::refusal::DeliveryLimitRisk;
use super::{PeekError, Request};
use crate::archive::LookNotes;
use crate::broker::amqp::{
    AmqpError, Arrival, Census, Channel, Inbox, Rejection, StreamOffset, Subscription,
};
use crate::broker::management::{NodeMemory, Policy, QueueDetails, QueueStatistics};
use crate::broker::{QueueKind, QueueName, Version};
use crate::config::Mode;
use crate::ops::Session;
use crate::ops::send::PublishError;
use crate::ops::settings::{Limit, Settings};

pub const FREE_NACKS_FROM: Version = Version(4, 3);
/// Enabled only once every node runs 4.3; until then quorum queues keep the older rules.
const FREE_NACKS_FLAG: &str = "rabbitmq_4.3.0";
const SINGLE_ACTIVE: &str = "x-single-active-consumer";

#[derive(Clone, Debug)]
pub struct Facts {
    /// `None` on the few versions where counting needs a permission that this login lacks.
    pub census: Option<Census>,
    pub queue: QueueFacts,
    pub is_recognized_broker: bool,
    /// `None` without the management API.
    pub details: Option<QueueDetails>,
    /// Fetched only for a quorum queue.
    pub policies: Option<[Vec<Policy>; 2]>,
    pub statistics: Option<QueueStatistics>,
    pub node_memory: Vec<NodeMemory>,
}

#[derive(Clone, Debug)]
pub enum QueueFacts {
    /// `None` without the management API.
    Classic(Option<ClassicFacts>),
    Quorum(QuorumFacts),
    Stream,
}

#[derive(Clone, Copy, Debug)]
pub struct ClassicFacts {
    pub auto_delete: bool,
    pub single_active: bool,
    pub has_priorities: bool,
    /// RabbitMQ's classic queues have none, but other brokers' do.
    pub has_delivery_limit: bool,
}

#[derive(Clone, Debug)]
pub struct QuorumFacts {
    pub version: Option<Version>,
    pub limit: Limit,
    pub single_active: bool,
    pub is_replicated: bool,
    pub nack_is_free: bool,
    pub delays_nack: bool,
    pub delays_close: bool,
    pub full: bool,
    pub publishing: Result<(), PublishError>,
    pub journal: Result<(), DeliveryLimitRisk>,
    pub notes: LookNotes,
}

impl Facts {
    pub fn has_priorities(&self) -> bool {
        matches!(self.queue, QueueFacts::Classic(Some(ClassicFacts { has_priorities: true, .. })))
    }

    /// The nodes that host the queue or a replica of it.
    pub fn list_nodes(&self) -> Vec<&str> {
        let Some(details) = &self.details else { return Vec::new() };
        let members = details.members.as_array().into_iter().flatten();
        members.filter_map(|member| member.as_str()).chain(details.node.as_deref()).collect()
    }

    /// Whether a link between nodes may lie between qx's channel and the queue.
    pub fn is_remote(&self, session: &Session) -> bool {
        self.list_nodes().iter().any(|node| session.node.as_deref() != Some(node))
    }
}

/// What only quorum queues need asked.
struct QuorumAnswers {
    policies: Option<[Vec<Policy>; 2]>,
    publishing: Result<(), PublishError>,
    nack_is_free: bool,
}

/// Also gives a channel that has taken nothing yet.
pub async fn gather(
    session: &Session,
    request: &Request,
) -> Result<(Facts, Channel, Inbox), PeekError> {
    let queue = &request.queue;
    let details = async { session.management.as_ref().ok()?.queue(queue).await.ok() };
    let early =
        OptionFuture::from(session.is_likely_quorum(queue).then(|| ask_about_quorum(session)));
    let statistics = async { session.api().ok()?.fetch_queue_statistics(queue).await.ok()? };
    let node_memory = session.peek_state.memory.fetch_nodes(session);
    let (counted, details, early, statistics, node_memory) =
        tokio::join!(count(session, queue), details, early, statistics, node_memory);
    let (mut census, channel, inbox) = counted?;

    let mut policies = None;
    let server = &session.amqp.server;
    let kind = match &details {
        Some(details) => details.kind.clone(),
        None if server.product.contains("RabbitMQ") => kind_by_trial(session, queue).await?,
        // On another product the probe's consumer could take a message or delete the queue.
        None => QueueKind::Classic,
    };
    let facts = match kind {
        QueueKind::Other(kind) => return Err(PeekError::Unsupported(kind)),
        QueueKind::Stream => QueueFacts::Stream,
        QueueKind::Classic => QueueFacts::Classic(details.as_ref().map(|details| {
            ClassicFacts {
                auto_delete: details.auto_delete,
                has_priorities: details.arguments.integer("x-max-priority").is_some(),
                single_active: details.arguments.is_on(SINGLE_ACTIVE),
                has_delivery_limit: details.arguments.integer("x-delivery-limit").is_some()
                    || details
                        .effective_policy_definition
                        .as_ref()
                        .is_some_and(|policy| policy.integer("delivery-limit").is_some()),
            }
        })),
        QueueKind::Quorum => {
            if request.mode == Mode::Exclusive && census.is_some_and(|census| census.consumers > 0)
            {
                // A consumer that has just left is still counted for a moment.
                tokio::time::sleep(Duration::from_millis(100)).await;
                census = Some(channel.census(queue).await?);
            }
            let answers = match early {
                Some(answers) => answers,
                None => ask_about_quorum(session).await,
            };
            policies = answers.policies.clone();
            QueueFacts::Quorum(
                quorum_facts(session, queue, details.as_ref(), answers, census).await,
            )
        }
    };
    let is_recognized_broker = server.is_recognized();
    Ok((
        Facts {
            census,
            queue: facts,
            is_recognized_broker,
            details,
            policies,
            statistics,
            node_memory,
        },
        channel,
        inbox,
    ))
}

async fn count(
    session: &Session,
    queue: &QueueName,
) -> Result<(Option<Census>, Channel, Inbox), AmqpError> {
    let census = session.census(queue).await?;
    session.channel().await.map(|(channel, inbox)| (census, channel, inbox))
}

/// Only a stream accepts an offset; the others refuse it by their type's name, before consuming.
async fn kind_by_trial(session: &Session, queue: &QueueName) -> Result<QueueKind, AmqpError> {
    let (channel, mut inbox) = session.channel().await?;
    match channel.consume(queue, 0, 1, Subscription::Stream(StreamOffset::Next)).await {
        Ok(()) => {
            channel.round_trip().await?;
            let ignores_offset = matches!(
                inbox.next_waiting(),
                Some(Arrival::Delivery(delivery)) if delivery.message.stream_offset().is_none()
            );
            channel.close().await?;
            Ok(if ignores_offset { QueueKind::Classic } else { QueueKind::Stream })
        }
        Err(AmqpError::Rejected(Rejection { code: Rejection::PRECONDITION_FAILED, text })) => {
            let kind = text.rsplit_once(" of queue type ").map_or("unknown", |(_, kind)| kind);
            Ok(kind.to_owned().into())
        }
        Err(error) => Err(error),
    }
}

async fn ask_about_quorum(session: &Session) -> QuorumAnswers {
    let management = session.management.as_ref().ok();
    let policies = async { management?.policies().await.ok() };
    let publishing = async { session.publisher().await?.try_out("").await };
    let nack_is_free = async {
        let management = management.filter(|_| {
            session.version() >= Some(FREE_NACKS_FROM) && session.amqp.server.is_recognized()
        })?;
        management.feature_is_enabled(FREE_NACKS_FLAG).await.ok()
    };
    let (policies, publishing, nack_is_free) = tokio::join!(policies, publishing, nack_is_free);
    QuorumAnswers { policies, publishing, nack_is_free: nack_is_free == Some(true) }
}

async fn quorum_facts(
    session: &Session,
    queue: &QueueName,
    details: Option<&QueueDetails>,
    answers: QuorumAnswers,
    census: Option<Census>,
) -> QuorumFacts {
    let version = session.version();
    let settings =
        details.map(|details| Settings::of(queue.as_str(), details, answers.policies.as_ref()));
    let ready = census.map_or(0, |census| census.ready);
    let lowest = |key| settings.as_ref()?.lowest(key);
    let full_by_bytes = async {
        let max = lowest("max-length-bytes")?;
        let (_, bytes) = session.management.as_ref().ok()?.ready_size(queue).await?;
        Some(bytes + bytes.checked_div(ready)? > max)
    };
    QuorumFacts {
        version,
        limit: settings
            .as_ref()
            .map_or(Limit::Unknown, |settings| settings.delivery_limit(version)),
        single_active: details.is_some_and(|details| details.arguments.is_on(SINGLE_ACTIVE)),
        is_replicated: details
            .and_then(|details| details.members.as_array())
            .is_some_and(|members| members.len() > 1),
        nack_is_free: answers.nack_is_free,
        delays_nack: settings.as_ref().is_some_and(|settings| settings.may_delay("returned")),
        delays_close: settings.as_ref().is_some_and(|settings| settings.may_delay("failed")),
        full: lowest("max-length").is_some_and(|max| ready >= max)
            || full_by_bytes.await == Some(true),
        publishing: answers.publishing,
        journal: session
            .local
            .store
            .journal()
            .check_writable()
            .map_err(|error| DeliveryLimitRisk::NoJournal(error.to_string())),
        notes: session.local.store.look_notes(session.identify(queue)),
    }
}
