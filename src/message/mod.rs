//! Messages exactly as the broker sent them. No I/O.

mod field;
pub mod fingerprint;
mod properties;
pub mod wire;

use std::sync::Arc;

pub use field::{Decimal, Entry, Field, FieldArray, Table, TableBuilder};
pub use fingerprint::Fingerprint;
pub use properties::{Properties, Property};

/// One message, byte for byte. Cloning it is cheap.
///
/// Names and properties stay as bytes, because producers put anything in them, and share one
/// allocation with the body, because a snapshot can hold millions.
#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    bytes: Arc<[u8]>,
    properties_len: u32,
    exchange_len: u8,
    routing_key_len: u8,
    pub redelivered: bool,
}

/// A message that has everything but (all of) its body.
#[derive(Default)]
pub struct MessageBuilder {
    bytes: Vec<u8>,
    properties_len: u32,
    exchange_len: u8,
    routing_key_len: u8,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("its {0} is longer than AMQP allows")]
pub struct TooLong(pub &'static str);

impl MessageBuilder {
    /// Starts over, keeping the buffer.
    pub fn route(&mut self, exchange: &[u8], routing_key: &[u8]) -> Result<(), TooLong> {
        self.exchange_len = exchange.len().try_into().map_err(|_| TooLong("exchange"))?;
        self.routing_key_len = routing_key.len().try_into().map_err(|_| TooLong("routing key"))?;
        self.properties_len = 0;
        self.bytes.clear();
        self.bytes.extend_from_slice(exchange);
        self.bytes.extend_from_slice(routing_key);
        Ok(())
    }

    /// `encoded` is a content header from its property flags on. Call once, after `route`.
    pub fn properties(&mut self, encoded: &[u8]) -> Result<(), TooLong> {
        self.properties_len = encoded.len().try_into().map_err(|_| TooLong("header"))?;
        self.bytes.extend_from_slice(encoded);
        Ok(())
    }

    pub fn append_body(&mut self, part: &[u8]) {
        self.bytes.extend_from_slice(part);
    }

    pub fn build(&self, redelivered: bool) -> Message {
        Message {
            bytes: Arc::from(self.bytes.as_slice()),
            properties_len: self.properties_len,
            exchange_len: self.exchange_len,
            routing_key_len: self.routing_key_len,
            redelivered,
        }
    }
}

impl Message {
    pub fn new(
        exchange: &[u8],
        routing_key: &[u8],
        encoded_properties: &[u8],
        body: &[u8],
    ) -> Result<Self, TooLong> {
        let mut builder = MessageBuilder::default();
        builder
            .bytes
            .reserve(exchange.len() + routing_key.len() + encoded_properties.len() + body.len());
        builder.route(exchange, routing_key)?;
        builder.properties(encoded_properties)?;
        builder.append_body(body);
        Ok(builder.build(false))
    }

    pub fn exchange(&self) -> &[u8] {
        &self.bytes[..self.exchange_len.into()]
    }

    pub fn routing_key(&self) -> &[u8] {
        &self.bytes[self.exchange_len.into()..self.properties_start()]
    }

    pub fn encoded_properties(&self) -> &[u8] {
        &self.bytes[self.properties_start()..self.body_start()]
    }

    pub fn body(&self) -> &[u8] {
        &self.bytes[self.body_start()..]
    }

    pub fn properties(&self) -> Properties<'_> {
        Properties::parse(self.encoded_properties())
    }

    pub fn headers(&self) -> Table<'_> {
        self.properties().headers.unwrap_or_default()
    }

    /// Its place in the stream that it was read from.
    pub fn stream_offset(&self) -> Option<u64> {
        self.headers().get("x-stream-offset")?.as_integer()?.try_into().ok()
    }

    /// The memory that keeping this message takes.
    pub fn footprint(&self) -> u64 {
        const ALLOCATION_OVERHEAD: usize = 32;
        (self.bytes.len() + size_of::<Self>() + ALLOCATION_OVERHEAD) as u64
    }

    fn properties_start(&self) -> usize {
        usize::from(self.exchange_len) + usize::from(self.routing_key_len)
    }

    fn body_start(&self) -> usize {
        self.properties_start() + self.properties_len as usize
    }
}

impl std::fmt::Debug for Message {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let key = self.routing_key().escape_ascii();
        write!(f, "Message({key}, {} bytes)", self.body().len())
    }
}
