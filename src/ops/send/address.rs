//! Makes a copy of a message that reaches one queue, and no other, as unchanged as AMQP allows.

use std::collections::{HashMap, HashSet};

use futures_util::{StreamExt, stream};

use crate::broker::amqp::Rejection;
use crate::message::fingerprint::{COUNTERS, KEPT_CC, KEPT_ROUTING_KEY, KEPT_USER_ID};
use crate::message::{Field, FieldArray, Message, Properties, TableBuilder, TooLong};
use crate::ops::{Notice, Session};

/// What had to differ between a message and its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Cc,
    UserId,
    RoutingKey,
    /// The key was only the name of the queue that the message was in.
    Readdressed,
}

impl Change {
    pub fn notice(&self) -> Notice {
        Notice::warning(format!("As AMQP forces: {}.", self.describe()))
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Cc => "the CC header is kept as x-qx-cc",
            Self::UserId => "another user's user_id is kept in the header x-qx-user-id",
            Self::RoutingKey => {
                "a routing key that names another queue is kept in the header x-qx-routing-key"
            }
            Self::Readdressed => {
                "a routing key that is the source queue's name becomes the destination's"
            }
        }
    }
}

/// How a copy finds its way.
#[derive(Clone, Copy)]
pub enum Way<'a> {
    /// Keeps its key, and is routed by an exchange.
    Through(&'a str),
    /// Keeps its key and its `CC`, through an exchange that leads to one queue whatever they are.
    Funnel(&'a str),
    /// Keeps its key, and finds the queue by a `BCC` header, which the broker removes.
    Blind(&'a str),
    /// Takes this key.
    Rekeyed { exchange: &'a str, key: &'a str, keeps_old: bool },
}

/// Knows which routing keys would, on the default exchange, reach a queue of that name.
pub struct QueueNames<'a> {
    session: &'a Session,
    /// Every queue's name, if the management API gave them.
    all_queues: Option<HashSet<String>>,
    asked: HashMap<Vec<u8>, bool>,
}

impl<'a> QueueNames<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, all_queues: None, asked: HashMap::new() }
    }

    pub async fn learn(&mut self, keys: HashSet<&[u8]>) {
        const ASKED_AT_ONCE: usize = 16;
        if let (false, None, Ok(management)) =
            (keys.is_empty(), &self.all_queues, &self.session.management)
        {
            self.all_queues = management.queue_names().await.ok().map(HashSet::from_iter);
        }
        if self.all_queues.is_none() {
            let this = &*self;
            let new: Vec<_> = keys
                .into_iter()
                .filter(|key| !this.asked.contains_key(*key))
                .map(Vec::from)
                .collect();
            let answers = stream::iter(new).map(|key| async move {
                let is_queue = this.ask(&key).await;
                (key, is_queue)
            });
            let answers: Vec<_> = answers.buffer_unordered(ASKED_AT_ONCE).collect().await;
            self.asked.extend(answers);
        }
    }

    /// Call [`Self::learn`] with it first.
    pub fn is_taken(&self, key: &[u8]) -> bool {
        key.starts_with(b"amq.rabbitmq.reply-to")
            || match &self.all_queues {
                Some(all) => str::from_utf8(key).is_ok_and(|name| all.contains(name)),
                None => self.asked.get(key) != Some(&false),
            }
    }

    /// In doubt, says that it is.
    async fn ask(&self, key: &[u8]) -> bool {
        let Ok(name) = str::from_utf8(key) else { return false };
        // Asked about a long name that isn't ASCII, 4.2 overflows its answer and closes the connection.
        if !name.is_ascii() && name.len() + self.session.endpoint.vhost.len() > 200 {
            return true;
        }
        let Ok(name) = name.parse() else { return false };
        let Ok((channel, _inbox)) = self.session.amqp.channel().await else { return true };
        channel.census(&name).await.err().and_then(|error| error.code())
            != Some(Rejection::NOT_FOUND)
    }
}

pub fn copy(
    message: &Message,
    way: Way<'_>,
    login: &str,
    mut changed: impl FnMut(Change),
) -> Result<Message, TooLong> {
    let mut properties = message.properties();
    let original = properties.headers.unwrap_or_default();
    let (mut headers, renames_cc) = (TableBuilder::default(), !matches!(way, Way::Funnel(_)));
    headers.copy(original, |key| match key {
        b"CC" if renames_cc => Some(KEPT_CC),
        b"BCC" => None,
        _ => (!COUNTERS.contains(&key)).then_some(key),
    });
    if renames_cc && original.get("CC").is_some() {
        changed(Change::Cc);
    }
    if let Some(user) = properties.user_id.take_if(|user| *user != login.as_bytes()) {
        headers.push(KEPT_USER_ID, Field::String(user));
        changed(Change::UserId);
    }
    let own_key = message.routing_key();
    let (exchange, key) = match way {
        Way::Through(exchange) | Way::Funnel(exchange) => (exchange, own_key),
        Way::Blind(queue) => {
            let mut names = Vec::new();
            Field::String(queue.as_bytes()).write(&mut names);
            headers.push(b"BCC", Field::Array(FieldArray(&names)));
            ("", own_key)
        }
        Way::Rekeyed { exchange, key, keeps_old } => {
            if keeps_old && original.entries().all(|entry| entry.key != KEPT_ROUTING_KEY) {
                headers.push(KEPT_ROUTING_KEY, Field::String(own_key));
            }
            (exchange, key.as_bytes())
        }
    };
    let has_headers = !headers.table().0.is_empty() || properties.headers.is_some();
    let properties = Properties { headers: has_headers.then_some(headers.table()), ..properties };
    Message::new(exchange.as_bytes(), key, &properties.encode(), message.body())
}
