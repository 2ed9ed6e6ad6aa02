//! The lines of a journal file: a heading, the messages, and an outcome if the operation ended.

use std::borrow::Cow;
use std::io::{self, Write};

use base64::Engine;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::message::Message;
use crate::message::wire::{BASE64, put_quoted_base64};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    pub operation: Operation,
    pub started: Timestamp,
    /// Host and port.
    pub broker: String,
    pub vhost: String,
    /// Where the messages were taken from or, if they were not taken, sent to.
    pub queue: String,
    /// Where they went, in words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub to: String,
    /// The host and port, and the vhost, of the copies, if they are not the above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<[String; 2]>,
    /// What was removed from the broker, as a definitions file has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definitions: Option<serde_json::Value>,
    /// The cluster at `broker`. Older entries have only the address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterIdentity>,
    /// The cluster at `elsewhere`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination_cluster: Option<ClusterIdentity>,
}

/// What a login can see of a cluster's identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterIdentity {
    /// `internal_cluster_id`. Reading it requires the `policymaker` tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Unless it is configured, each node reports its own.
    pub name: String,
    /// The node of the AMQP connection. Reading it requires the `management` tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Messages near their delivery limit, saved before they were republished.
    Renew,
    /// Messages that the broker might have dropped during a look.
    Safeguard,
    Copy,
    Move,
    Delete,
    Purge,
    Edit,
    Replay,
    Import,
    Publish,
    /// A queue with its messages, an exchange, a binding, a policy or permissions.
    Remove,
    /// Any other change to the broker. It is on record, but can't be undone.
    Alter,
    /// Copies that an undo removed.
    TakeBack,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Renew => "renew",
            Self::Safeguard => "safeguard",
            Self::Copy => "copy",
            Self::Move => "move",
            Self::Delete => "delete",
            Self::Purge => "purge",
            Self::Edit => "edit",
            Self::Replay => "replay",
            Self::Import => "import",
            Self::Publish => "publish",
            Self::Remove => "remove",
            Self::Alter => "alter",
            Self::TakeBack => "take_back",
        }
    }

    /// Whether it takes its messages out of their queue, and so saves them.
    pub fn removes(self) -> bool {
        !matches!(self, Self::Copy | Self::Import | Self::Publish)
    }

    /// Whether a peek wrote the entry, as a backup of messages that it meant to requeue.
    pub fn is_peek_backup(self) -> bool {
        matches!(self, Self::Renew | Self::Safeguard)
    }

    /// Whether the user asked for it, rather than qx doing it along the way.
    pub fn is_users_own(self) -> bool {
        !matches!(self, Self::Renew | Self::Safeguard | Self::TakeBack)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub saved: u64,
    pub done: u64,
    /// These may now exist twice.
    pub uncertain: u64,
    /// The broker dropped or dead-lettered these.
    pub dropped: u64,
    pub problem: Option<String>,
    /// Written by a later run, since qx was killed.
    #[serde(default)]
    pub interrupted: bool,
    #[serde(default)]
    pub undone: bool,
}

/// Messages by their order in the operation, from 0, as `[first, after last]` runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Items(Vec<[u64; 2]>);

impl Items {
    pub fn push(&mut self, item: u64) {
        match self.0.last_mut() {
            Some([_, end]) if *end == item => *end += 1,
            _ => self.0.push([item, item + 1]),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|[first, end]| *first..*end)
    }
}

impl FromIterator<u64> for Items {
    fn from_iter<I: IntoIterator<Item = u64>>(items: I) -> Self {
        let mut runs = Self::default();
        items.into_iter().for_each(|item| runs.push(item));
        runs
    }
}

/// What is about to be done to messages, or has been.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Sending {
        items: Items,
        copies: Vec<Copies>,
    },
    /// Their acks are about to be sent.
    Removing(Items),
    Settled {
        done: Items,
        left: Items,
    },
    /// How many ready messages the queue has, before originals go back to it.
    Depth(u64),
    Restoring(Items),
    Restored {
        done: Items,
        left: Items,
    },
    /// These copies were removed again, or found to be gone.
    TakenBack {
        queue: String,
        items: Items,
    },
    /// Completed by the next `TakenBack`.
    TakingBack(PendingTakeBack),
    /// An undo did not find the copies of these items, and did not restore them.
    Consumed(Items),
}

/// An undo is replacing the copies of `items` in `queue` with their originals, and records its
/// progress in the `take_back` entry `entry`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingTakeBack {
    pub entry: String,
    pub queue: String,
    pub items: Items,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Copies {
    pub queue: String,
    /// How many the queue had before them.
    pub after: u64,
    pub items: Items,
    /// 32 hex digits for each.
    pub fingerprints: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FirstLine {
    pub qx_journal: u32,
    #[serde(flatten)]
    pub heading: Heading,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line<'a> {
    #[serde(borrow)]
    Message(Saved<'a>),
    Step(Step),
    Outcome(Outcome),
}

/// Every part in base64, since any of them can be binary.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved<'a> {
    /// Lets a reader resume the numbering after a corrupt line. Older entries lack it.
    #[serde(default)]
    pub item: Option<u64>,
    exchange: String,
    routing_key: String,
    redelivered: bool,
    #[serde(borrow)]
    properties: Cow<'a, str>,
    #[serde(borrow)]
    body: Cow<'a, str>,
}

impl Saved<'_> {
    /// By hand, since base64 needs none of the escaping that would take most of the time.
    pub fn put_line(out: &mut Vec<u8>, message: &Message, item: Option<u64>) {
        out.extend_from_slice(if message.redelivered {
            br#"{"message":{"redelivered":true"#
        } else {
            br#"{"message":{"redelivered":false"#
        });
        if let Some(item) = item {
            _ = write!(out, r#","item":{item}"#);
        }
        for (name, bytes) in [
            (r#","exchange":"#, message.exchange()),
            (r#","routing_key":"#, message.routing_key()),
            (r#","properties":"#, message.encoded_properties()),
            (r#","body":"#, message.body()),
        ] {
            out.extend_from_slice(name.as_bytes());
            put_quoted_base64(out, bytes);
        }
        out.extend_from_slice(b"}}\n");
    }

    pub fn message(&self) -> io::Result<Message> {
        let bytes = |text: &str| BASE64.decode(text).map_err(io::Error::other);
        let (exchange, key) = (bytes(&self.exchange)?, bytes(&self.routing_key)?);
        let mut message =
            Message::new(&exchange, &key, &bytes(&self.properties)?, &bytes(&self.body)?)
                .map_err(io::Error::other)?;
        message.redelivered = self.redelivered;
        Ok(message)
    }
}

pub(super) fn put_line(out: &mut Vec<u8>, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.push(b'\n');
    Ok(())
}

/// The message on a line of a journal, if it has one; `None` if the line isn't a journal's.
pub fn read_line(json: &str) -> Option<Option<Message>> {
    match serde_json::from_str(json) {
        Ok(Line::Message(saved)) => saved.message().ok().map(Some),
        Ok(_) => Some(None),
        Err(_) => serde_json::from_str::<FirstLine>(json)
            .ok()
            .filter(|first| first.qx_journal <= VERSION)
            .map(|_| None),
    }
}
