//! Orders to remove a look's messages. They can be given at any time, and wait until the look can
//! carry them out.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use super::hold::Hold;
use crate::broker::amqp::AmqpError;
use crate::ops::Session;

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_millis(250);
const LOST: &str = "the connection to the source was lost";

pub(super) struct Order {
    pub positions: Vec<u64>,
    pub reply: oneshot::Sender<Result<(), AmqpError>>,
}

#[derive(Default)]
struct Status {
    /// Whether an order would be answered without waiting for the reading to end.
    is_prompt: watch::Sender<bool>,
    /// Why the messages went back before the orders had ended.
    failure: OnceLock<String>,
}

/// The end that gives them.
pub struct Remover<'a> {
    source: &'a Session,
    orders: mpsc::UnboundedSender<Order>,
    status: Arc<Status>,
}

/// The look's end.
pub struct Orders {
    /// How many messages they can be for, if that is known before the read.
    pub(super) most: Option<u64>,
    /// If they will be for every message in turn, how many the look needs to hold at a time.
    pub(super) flow: Option<u64>,
    /// Whether every message that the peek takes is expected to be acked.
    pub removes_all: bool,
    /// Whether the change's own copies can arrive in the queue.
    pub expects_arrivals: bool,
    pub(super) postponed: Option<Order>,
    orders: mpsc::UnboundedReceiver<Order>,
    status: Arc<Status>,
}

impl Remover<'_> {
    pub async fn until_prompt(&self) {
        _ = self.status.is_prompt.subscribe().wait_for(|is_prompt| *is_prompt).await;
    }

    /// Why the messages are no longer held.
    pub fn failure(&self) -> Option<String> {
        self.status.failure.get().cloned().or_else(|| (!self.source.is_open()).then(|| LOST.into()))
    }

    /// As [`Hold::remove`].
    pub async fn remove(&self, positions: Vec<u64>) -> Result<(), String> {
        let (reply, answer) = oneshot::channel();
        _ = self.orders.send(Order { positions, reply });
        let removed = answer.await.map_err(|_| self.failure().unwrap_or(LOST.into()))?;
        removed.map_err(|error| error.to_string())
    }
}

impl Orders {
    pub fn open(source: &Session, most: u64, flow: Option<u64>) -> (Remover<'_>, Self) {
        let (remover, orders) = Self::open_for_unknown_count(source);
        (remover, Self { most: Some(most), flow, ..orders })
    }

    pub fn open_for_unknown_count(source: &Session) -> (Remover<'_>, Self) {
        let ((sender, orders), status) = (mpsc::unbounded_channel(), Arc::<Status>::default());
        (
            Remover { source, orders: sender, status: status.clone() },
            Self {
                most: None,
                flow: None,
                removes_all: false,
                expects_arrivals: true,
                postponed: None,
                orders,
                status,
            },
        )
    }

    pub(super) fn set_prompt(&self, is_prompt: bool) {
        self.status.is_prompt.send_replace(is_prompt);
    }

    /// `None` once the remover is dropped. Safe to race against other futures.
    pub(super) async fn next(&mut self) -> Option<Order> {
        match self.postponed.take() {
            None => self.orders.recv().await,
            postponed => postponed,
        }
    }

    pub(super) async fn carry_out(&mut self, hold: &mut Hold<'_>, may_count: bool) {
        self.set_prompt(true);
        loop {
            match timeout(KEEP_ALIVE_INTERVAL, self.next()).await {
                Ok(Some(Order { positions, reply })) => {
                    _ = reply.send(hold.remove(&positions).await)
                }
                Ok(None) => return,
                Err(_) if may_count => hold.keep_queue_alive().await,
                Err(_) => {}
            }
        }
    }

    /// For when the look is over.
    pub fn refuse(self, why: Option<String>) {
        _ = self.status.failure.set(why.unwrap_or(LOST.into()));
        self.set_prompt(true);
    }
}
