//! Watches an exchange's traffic through a bounded queue that goes with qx's connection.

mod passage;
mod plan;
mod wiring;

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use passage::Passage;
use plan::{Setup, plan};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::routing::{Topology, topic_matches};
use super::transfer::ChangeError;
use super::{AcceptedRisks, Notice, Risk, RiskKind, Session, settings};
use crate::broker::amqp::{AmqpError, Arrival, Channel, Connection, Inbox, Subscription};
use crate::broker::management::{Definition, Management, Policy, Record};
use crate::broker::{QueueKind, QueueName};
use crate::display::counted;
use crate::query::Placed;
use wiring::{Wire, Wiring};

pub const QUEUE_PREFIX: &str = "qx.tap.";
const MOST_MESSAGES: u64 = 10_000;
const MOST_BYTES: u64 = 64 << 20;
const PREFETCH: u16 = 500;
const UPKEEP: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq)]
pub struct Watched {
    pub exchange: String,
    /// A topic pattern, whatever the exchange's type.
    pub key: String,
}

pub struct Tap<'a> {
    session: &'a Session,
    watched: Watched,
    connection: Connection,
    channel: Channel,
    inbox: Inbox,
    queue: QueueName,
    setup: Setup,
}

#[derive(Default)]
struct Counts {
    received: AtomicU64,
    bytes: AtomicU64,
    dropped: AtomicU64,
}

impl<'a> Tap<'a> {
    pub async fn open(
        session: &'a Session,
        watched: Watched,
        accepted_risks: &AcceptedRisks,
    ) -> Result<Self, ChangeError> {
        let accepts_hidden_returns = accepted_risks.covers(RiskKind::Tap, &watched.exchange);
        let (setup, risk) = plan(session, &watched, accepts_hidden_returns).await?;
        if let Some(risk) = risk {
            session.local.allow_changes().map_err(|_| {
                ChangeError::Harmful(format!("{risk}, which read-only mode doesn't allow"))
            })?;
            let risk = Risk::new(RiskKind::Tap, format!("{}: {risk}", watched.exchange), risk);
            if !accepted_risks.contains(&risk) {
                return Err(ChangeError::Risky(risk));
            }
        }
        let queue: QueueName = format!("{QUEUE_PREFIX}{}", super::unique_name())
            .parse()
            .map_err(ChangeError::failed)?;
        let mut arguments = json!({"x-queue-type": "classic", "x-overflow": "drop-head", "x-max-length": MOST_MESSAGES, "x-max-length-bytes": MOST_BYTES});
        // Its drops must not fill the application's dead-letter queue.
        if settings::of_queue(
            queue.as_str(),
            &QueueKind::Classic,
            "dead-letter-exchange",
            &setup.policies,
        )
        .is_some()
        {
            arguments["x-dead-letter-exchange"] = "".into();
            arguments["x-dead-letter-routing-key"] = "amq.qx-nowhere".into();
        }
        let connection =
            Connection::open(&session.endpoint, "qx tap").await.map_err(ChangeError::failed)?;
        let start = async {
            let (channel, inbox) = connection.channel().await?;
            channel
                .declare_private(
                    &queue,
                    &Definition(arguments.as_object().cloned().unwrap_or_default()),
                )
                .await?;
            futures_util::future::try_join_all(
                setup
                    .wires
                    .iter()
                    .map(|wire| channel.bind(&queue, &wire.exchange, &wire.key, &wire.arguments)),
            )
            .await?;
            channel.consume(&queue, 1, PREFETCH, Subscription::Queue { exclusive: true }).await?;
            Ok::<_, AmqpError>((channel, inbox))
        };
        let (channel, inbox) = start.await.map_err(ChangeError::failed)?;
        Ok(Self { session, watched, connection, channel, inbox, queue, setup })
    }

    pub fn notice(&self) -> Notice {
        self.setup.notice.clone().unwrap_or_else(|| Notice::info(format!("Tapping {}: it shows the messages that reach a queue, and changes nothing for them.", self.watched.exchange)))
    }

    /// Until `cancel`, or until `sink` is closed. While that is full, the tap's queue drops its oldest.
    pub async fn run(
        mut self,
        sink: mpsc::Sender<Vec<Placed>>,
        tell: impl Fn(Notice),
        cancel: &CancellationToken,
    ) -> Result<(), ChangeError> {
        let (counts, Setup { wires, mirrors, policies, .. }) = (Counts::default(), &mut self.setup);
        let mut passage = Passage::new(
            self.session.api().ok().filter(|_| *mirrors),
            &self.watched.exchange,
            policies,
        );
        let pass_on = async {
            let mut position = 0;
            loop {
                let first = self.inbox.next().await?;
                let (mut rows, mut last_tag) = (Vec::new(), 0);
                for arrival in
                    [first].into_iter().chain(std::iter::from_fn(|| self.inbox.next_waiting()))
                {
                    let Arrival::Delivery(delivery) = arrival else {
                        return Err(AmqpError::Cancelled);
                    };
                    counts.received.fetch_add(1, Relaxed);
                    counts.bytes.fetch_add(delivery.message.body().len() as u64, Relaxed);
                    last_tag = delivery.tag;
                    let message = delivery.message;
                    if topic_matches(self.watched.key.as_bytes(), message.routing_key())
                        && passage.went_through(&message).await
                    {
                        position += 1;
                        rows.push(Placed { position, message });
                    }
                }
                if !rows.is_empty() && sink.send(rows).await.is_err() {
                    return Ok(());
                }
                self.channel.ack_through(last_tag);
            }
        };
        let follow = async {
            while let (Ok(api), true) = (self.session.api(), *mirrors) {
                sleep(UPKEEP).await;
                let (channel, _inbox) = self.connection.channel().await?;
                follow(api, &channel, &self.queue, &self.watched, policies, wires, &tell).await;
            }
            std::future::pending::<Result<(), AmqpError>>().await
        };
        let outcome = tokio::select! {
            outcome = pass_on => outcome,
            outcome = follow => outcome,
            outcome = watch_for_drops(self.session, &self.channel, &self.queue, &counts, &tell) => outcome,
            () = sink.closed() => Ok(()),
            () = cancel.cancelled() => Ok(()),
        };
        self.connection.close().await;
        outcome.map_err(ChangeError::failed)
    }
}

/// Adds and removes wires as the bindings that they copy come and go.
async fn follow(
    api: &Management,
    channel: &Channel,
    queue: &QueueName,
    watched: &Watched,
    policies: &[Policy],
    wires: &mut HashSet<Wire>,
    tell: impl Fn(Notice),
) {
    let mut topology = Topology::default();
    if topology.learn(api, &watched.exchange, policies).await.is_err() {
        return;
    }
    let wanted = Wiring::mirror(&topology, &watched.exchange, &watched.key).wires;
    for wire in wires.difference(&wanted).cloned().collect::<Vec<_>>() {
        if channel.unbind(queue, &wire.exchange, &wire.key, &wire.arguments).await.is_ok()
            && wires.remove(&wire)
        {
            tell(Notice::warning(format!(
                "The binding of '{}' with key '{}' has gone. For up to a second its messages reached only the tap, and were not returned.",
                wire.exchange, wire.key
            )));
        }
    }
    for wire in wanted {
        if !wires.contains(&wire)
            && channel.bind(queue, &wire.exchange, &wire.key, &wire.arguments).await.is_ok()
        {
            wires.insert(wire);
        }
    }
}

/// The broker doesn't say what it drops. A full queue shows that it does, and its statistics how many.
async fn watch_for_drops(
    session: &Session,
    channel: &Channel,
    queue: &QueueName,
    counts: &Counts,
    tell: impl Fn(Notice),
) -> Result<(), AmqpError> {
    let mut was_full = false;
    for round in 0u64.. {
        sleep(UPKEEP).await;
        let published = async {
            session
                .api()
                .ok()
                .filter(|_| round % 4 == 0)?
                .get::<Record>(
                    &["queues", &session.endpoint.vhost, queue.as_str()],
                    "columns=message_stats.publish",
                )
                .await
                .ok()?
                .count("message_stats.publish")
        }
        .await;
        let (ready, received) = (channel.census(queue).await?.ready, counts.received.load(Relaxed));
        let is_full = ready >= MOST_MESSAGES
            || (ready + 1) * counts.bytes.load(Relaxed).checked_div(received).unwrap_or(0)
                > MOST_BYTES;
        if is_full && !std::mem::replace(&mut was_full, true) {
            tell(Notice::warning(
                "The tap can't keep up, and is dropping its oldest copies. Publishers and queues are not affected.",
            ));
        }
        // While it is behind, some may be waiting in its inbox, uncounted.
        let unseen = ready + if ready > 0 { PREFETCH.into() } else { 0 };
        let dropped = published.unwrap_or(0).saturating_sub(received + unseen);
        if dropped > counts.dropped.fetch_max(dropped, Relaxed) {
            tell(Notice::warning(format!(
                "The tap has dropped at least {}.",
                counted(dropped, "message")
            )));
        }
    }
    Ok(())
}
