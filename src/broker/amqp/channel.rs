use std::sync::{Arc, Mutex, OnceLock};

use lapin::ExchangeKind;
use lapin::options::{
    BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions, QueueDeleteOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use serde_json::Value;
use tokio::sync::mpsc;

use super::connection::explain;
use super::link::{Link, Route};
use super::{AmqpError, Arrival, Rejection, frame};
use crate::broker::management::Definition;
use crate::broker::{QueueKind, QueueName};
use crate::message::Message;
use crate::message::wire::put_short_string;

/// Calls that are polled together go out together, in order, and cost one round trip.
pub struct Channel {
    inner: lapin::Channel,
    status: Status,
    frame_max: usize,
    /// lapin cancels a consumer that is dropped.
    consumers: Mutex<Vec<lapin::Consumer>>,
}

/// What arrives on a channel, in order. All that came before a reply is here when the call returns.
pub struct Inbox {
    arrivals: mpsc::UnboundedReceiver<Arrival>,
    status: Status,
}

#[derive(Clone)]
struct Status {
    link: Arc<Link>,
    rejection: Arc<OnceLock<Rejection>>,
}

/// A queue's live counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Census {
    pub ready: u64,
    pub consumers: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subscription {
    Queue {
        exclusive: bool,
    },
    Stream(StreamOffset),
    /// The pseudo-queue for direct reply-to, which takes no acks.
    Replies,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamOffset {
    First,
    LastChunk,
    Next,
    At(u64),
    Since { unix_seconds: u64 },
}

impl Status {
    fn rejection(&self) -> Option<AmqpError> {
        self.rejection.get().cloned().map(AmqpError::Rejected)
    }
}

impl Channel {
    pub(super) fn new(inner: lapin::Channel, link: Arc<Link>, frame_max: usize) -> (Self, Inbox) {
        let (sender, arrivals) = mpsc::unbounded_channel();
        let status = Status { link, rejection: Arc::default() };
        status
            .link
            .route(inner.id(), Route { arrivals: sender, rejection: status.rejection.clone() });
        let inbox = Inbox { arrivals, status: status.clone() };
        (Self { inner, status, frame_max, consumers: Mutex::default() }, inbox)
    }

    pub fn is_open(&self) -> bool {
        self.status.rejection.get().is_none() && self.status.link.failure().is_none()
    }

    /// A passive declare. A quorum queue that is too busy to count answers with zeros.
    pub async fn census(&self, queue: &QueueName) -> Result<Census, AmqpError> {
        let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
        let declare =
            self.inner.queue_declare(queue.as_str().into(), passive, FieldTable::default());
        let counts = self.call(declare).await?;
        Ok(Census {
            ready: counts.message_count().into(),
            consumers: counts.consumer_count().into(),
        })
    }

    /// Applies to consumers started afterwards. 0 is no limit, or 2,000 on a quorum queue.
    pub async fn set_prefetch(&self, count: u16) -> Result<(), AmqpError> {
        self.call(self.inner.basic_qos(count, Default::default())).await
    }

    /// Returns once the broker's channel has dealt with everything sent before.
    pub async fn round_trip(&self) -> Result<(), AmqpError> {
        self.set_prefetch(1).await
    }

    /// `number` must be new on this channel: reusing a consumer tag can crash a 3.x channel.
    pub async fn consume(
        &self,
        queue: &QueueName,
        number: u32,
        prefetch: u16,
        subscription: Subscription,
    ) -> Result<(), AmqpError> {
        let mut options = BasicConsumeOptions::default();
        let mut arguments = FieldTable::default();
        match subscription {
            Subscription::Queue { exclusive } => {
                options.exclusive = exclusive;
                // Yields to the application's consumers, and doesn't pull from a federation upstream.
                arguments.insert("x-priority".into(), AMQPValue::LongInt(-1));
            }
            Subscription::Replies => options.no_ack = true,
            Subscription::Stream(offset) => {
                arguments.insert("x-stream-offset".into(), offset.encode());
            }
        }
        let consume =
            self.inner.basic_consume(queue.as_str().into(), tag(number), options, arguments);
        let (limited, consumer) =
            tokio::join!(biased; self.set_prefetch(prefetch), self.call(consume));
        if let Ok(mut consumers) = self.consumers.lock() {
            consumers.push(consumer?);
        }
        limited
    }

    pub async fn cancel(&self, number: u32) -> Result<(), AmqpError> {
        self.call(self.inner.basic_cancel(tag(number), Default::default())).await
    }

    pub async fn check_exchange(&self, name: &str) -> Result<(), AmqpError> {
        let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
        self.call(self.inner.exchange_declare(
            short(name)?,
            ExchangeKind::Direct,
            passive,
            FieldTable::default(),
        ))
        .await
    }

    /// Declares a fanout exchange that leads only to `queue`, and goes with its last binding.
    pub async fn declare_funnel(
        &self,
        name: &str,
        queue: &QueueName,
        key: &str,
    ) -> Result<(), AmqpError> {
        let options = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
        self.call(self.inner.exchange_declare(
            short(name)?,
            ExchangeKind::Fanout,
            options,
            FieldTable::default(),
        ))
        .await?;
        self.bind(queue, name, key, &Definition::default()).await
    }

    pub async fn declare_durable(
        &self,
        queue: &QueueName,
        kind: &QueueKind,
    ) -> Result<(), AmqpError> {
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.as_str().into()));
        self.call(self.inner.queue_declare(queue.as_str().into(), options, arguments))
            .await
            .map(drop)
    }

    /// It goes when this connection does.
    pub async fn declare_private(
        &self,
        queue: &QueueName,
        arguments: &Definition,
    ) -> Result<(), AmqpError> {
        let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
        self.call(self.inner.queue_declare(
            queue.as_str().into(),
            options,
            field_table(&arguments.0),
        ))
        .await
        .map(drop)
    }

    pub async fn bind(
        &self,
        queue: &QueueName,
        exchange: &str,
        key: &str,
        arguments: &Definition,
    ) -> Result<(), AmqpError> {
        self.call(self.inner.queue_bind(
            queue.as_str().into(),
            short(exchange)?,
            short(key)?,
            Default::default(),
            field_table(&arguments.0),
        ))
        .await
    }

    pub async fn unbind(
        &self,
        queue: &QueueName,
        exchange: &str,
        key: &str,
        arguments: &Definition,
    ) -> Result<(), AmqpError> {
        self.call(self.inner.queue_unbind(
            queue.as_str().into(),
            short(exchange)?,
            short(key)?,
            field_table(&arguments.0),
        ))
        .await
    }

    /// Only a classic queue can be deleted on a condition.
    pub async fn delete_queue(&self, queue: &QueueName, if_empty: bool) -> Result<(), AmqpError> {
        let options = QueueDeleteOptions { if_empty, ..Default::default() };
        self.call(self.inner.queue_delete(queue.as_str().into(), options)).await.map(drop)
    }

    /// Returns how many were ready.
    pub async fn purge(&self, queue: &QueueName) -> Result<u64, AmqpError> {
        self.call(self.inner.queue_purge(queue.as_str().into(), Default::default()))
            .await
            .map(Into::into)
    }

    /// Each get is answered in the inbox, by a delivery or by [`Arrival::Empty`].
    pub fn get(&self, queue: &QueueName, count: u64) {
        let mut get = Vec::new();
        frame::put_method(&mut get, self.inner.id(), frame::GET, |out| {
            out.extend_from_slice(&[0, 0]);
            put_short_string(out, queue.as_str().as_bytes());
            out.push(0);
        });
        self.send(get.repeat(count as usize));
    }

    /// Deletes these messages from their queue.
    pub fn ack(&self, tags: impl IntoIterator<Item = u64>) {
        let mut frames = Vec::new();
        for tag in tags {
            frame::put_method(&mut frames, self.inner.id(), frame::ACK, |out| {
                out.extend_from_slice(&tag.to_be_bytes());
                out.push(0);
            });
        }
        self.send(frames);
    }

    pub fn ack_through(&self, tag: u64) {
        const MULTIPLE: u8 = 0b01;
        self.settle(frame::ACK, tag, MULTIPLE);
    }

    pub fn requeue_all(&self) {
        self.requeue_through(0);
    }

    pub fn requeue_through(&self, tag: u64) {
        const MULTIPLE_AND_REQUEUE: u8 = 0b11;
        self.settle(frame::NACK, tag, MULTIPLE_AND_REQUEUE);
    }

    pub fn can_publish(&self, message: &Message) -> bool {
        frame::header_fits(message, self.frame_max)
    }

    /// Publishes each, as mandatory, to its own exchange and routing key. Ask [`Self::can_publish`] first.
    pub fn publish<'a>(&self, messages: impl IntoIterator<Item = &'a Message, IntoIter: Clone>) {
        let messages = messages.into_iter();
        let mut frames =
            Vec::with_capacity(messages.clone().map(Message::footprint).sum::<u64>() as usize);
        for message in messages {
            frame::put_publish(&mut frames, self.inner.id(), message, self.frame_max);
        }
        self.send(frames);
    }

    pub async fn start_confirms(&self) -> Result<(), AmqpError> {
        self.call(self.inner.confirm_select(Default::default())).await
    }

    pub async fn start_transactions(&self) -> Result<(), AmqpError> {
        self.call(self.inner.tx_select()).await
    }

    pub async fn commit(&self) -> Result<(), AmqpError> {
        self.call(self.inner.tx_commit()).await
    }

    pub async fn roll_back(&self) -> Result<(), AmqpError> {
        self.call(self.inner.tx_rollback()).await
    }

    /// Gives back whatever the channel holds.
    pub async fn close(&self) -> Result<(), AmqpError> {
        self.call(self.inner.close(200, "OK".into())).await
    }

    fn settle(&self, method: frame::Method, tag: u64, flags: u8) {
        let mut frames = Vec::new();
        frame::put_method(&mut frames, self.inner.id(), method, |out| {
            out.extend_from_slice(&tag.to_be_bytes());
            out.push(flags);
        });
        self.send(frames);
    }

    /// A frame on a closed channel would close the connection, or reach its number's next owner.
    fn send(&self, frames: Vec<u8>) {
        if self.is_open() && self.inner.status().connected() {
            self.status.link.send(frames);
        }
    }

    async fn call<T>(&self, call: impl Future<Output = lapin::Result<T>>) -> Result<T, AmqpError> {
        let answer = self.status.link.wait_for(call).await?;
        answer.map_err(|error| {
            self.status.rejection().unwrap_or_else(|| explain(&self.status.link, &error))
        })
    }
}

fn short(name: &str) -> Result<lapin::types::ShortString, AmqpError> {
    let too_long = |_| {
        AmqpError::Rejected(Rejection {
            code: Rejection::NOT_FOUND,
            text: "no name is longer than 255 bytes".into(),
        })
    };
    lapin::types::ShortString::try_new(name).map_err(too_long)
}

fn field_table(map: &serde_json::Map<String, Value>) -> FieldTable {
    let mut table = FieldTable::default();
    map.iter()
        .filter_map(|(key, value)| Some((short(key).ok()?, field(value))))
        .for_each(|(key, value)| _ = table.insert(key, value));
    table
}

fn field(value: &Value) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Number(number) => number
            .as_i64()
            .map_or(AMQPValue::Double(number.as_f64().unwrap_or_default()), AMQPValue::LongLongInt),
        Value::String(text) => AMQPValue::LongString(text.as_str().into()),
        Value::Array(items) => {
            AMQPValue::FieldArray(items.iter().map(field).collect::<Vec<_>>().into())
        }
        Value::Object(map) => AMQPValue::FieldTable(field_table(map)),
    }
}

/// Zero-padded, because a 3.x quorum queue takes messages back in the order of their consumers' tags.
fn tag(number: u32) -> lapin::types::ShortString {
    format!("qx-{number:06}").into()
}

impl StreamOffset {
    fn encode(self) -> AMQPValue {
        match self {
            Self::First => AMQPValue::LongString("first".into()),
            Self::LastChunk => AMQPValue::LongString("last".into()),
            Self::Next => AMQPValue::LongString("next".into()),
            Self::At(offset) => AMQPValue::LongLongInt(offset.try_into().unwrap_or(i64::MAX)),
            Self::Since { unix_seconds } => AMQPValue::Timestamp(unix_seconds),
        }
    }
}

impl Inbox {
    /// Safe to race against other futures. Fails once the channel is closed and the inbox empty.
    pub async fn next(&mut self) -> Result<Arrival, AmqpError> {
        let arrival = self.status.link.wait_for(self.arrivals.recv()).await?;
        let failure = || self.status.rejection().or(self.status.link.failure());
        arrival.ok_or_else(|| failure().unwrap_or(AmqpError::Silent))
    }

    pub fn next_waiting(&mut self) -> Option<Arrival> {
        self.arrivals.try_recv().ok()
    }
}
