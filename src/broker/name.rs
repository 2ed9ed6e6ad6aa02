use std::fmt;
use std::str::FromStr;

/// A name that AMQP can carry. Never empty, which would mean "the last queue declared".
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QueueName(String);

impl QueueName {
    /// For a request whose queue is filled in later.
    pub fn placeholder() -> Self {
        Self("?".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for QueueName {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.len() {
            0 => Err("a queue's name can't be empty"),
            256.. => Err("a queue's name can't be longer than 255 bytes"),
            // The broker would strip them, and reach a queue other than the one qx asked about.
            _ if name.contains(['\r', '\n']) => Err("a queue's name can't have a line break"),
            _ => Ok(Self(name.into())),
        }
    }
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(from = "String")]
pub enum QueueKind {
    Classic,
    Quorum,
    Stream,
    /// A plugin's type.
    Other(String),
}

impl QueueKind {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
            Self::Other(name) => name,
        }
    }
}

impl From<String> for QueueKind {
    fn from(name: String) -> Self {
        match name.as_str() {
            "classic" | "rabbit_classic_queue" => Self::Classic,
            "quorum" | "rabbit_quorum_queue" => Self::Quorum,
            "stream" | "rabbit_stream_queue" => Self::Stream,
            _ => Self::Other(name),
        }
    }
}

/// The client's end of a connection's name.
pub fn client_address(connection: &str) -> &str {
    connection.split(" -> ").next().unwrap_or(connection)
}

/// What the management API calls it.
pub fn exchange_name(exchange: &str) -> &str {
    if exchange.is_empty() { "amq.default" } else { exchange }
}
