//! The frames that qx reads and writes itself.

use bytes::{Bytes, BytesMut};

use crate::message::Message;
use crate::message::wire::{Cursor, put_short_string};

pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
pub const HEARTBEAT: u8 = 8;
const END: u8 = 0xce;
const PREFIX: usize = 7;
const OVERHEAD: usize = PREFIX + 1;
/// Class, weight and body size, which come before a content header's properties.
const HEADER_PREFIX: usize = 12;
/// The broker sends headers past `frame_max`, so this is only a bound on nonsense.
const MAX_PAYLOAD: usize = 64 << 20;

/// A class id and a method id.
pub type Method = (u16, u16);
pub const CONNECTION_START: Method = (10, 10);
pub const CONNECTION_OPEN: Method = (10, 40);
pub const CONNECTION_CLOSE: Method = (10, 50);
pub const CONNECTION_BLOCKED: Method = (10, 60);
pub const CONNECTION_UNBLOCKED: Method = (10, 61);
pub const CHANNEL_CLOSE: Method = (20, 40);
pub const CANCEL: Method = (60, 30);
pub const PUBLISH: Method = (60, 40);
pub const RETURN: Method = (60, 50);
pub const DELIVER: Method = (60, 60);
pub const GET: Method = (60, 70);
pub const GET_OK: Method = (60, 71);
pub const GET_EMPTY: Method = (60, 72);
pub const ACK: Method = (60, 80);
pub const NACK: Method = (60, 120);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the other side sent something that is not AMQP")]
pub struct NotAmqp;

pub struct Frame {
    pub kind: u8,
    pub channel: u16,
    pub encoded: Bytes,
}

impl Frame {
    /// Takes one frame off the front of `buffer`, if all of it is there.
    pub fn split(buffer: &mut BytesMut) -> Result<Option<Self>, NotAmqp> {
        let mut cursor = Cursor(buffer);
        let (Some(kind), Some(channel), Some(len)) = (cursor.u8(), cursor.u16(), cursor.u32())
        else {
            return Ok(None);
        };
        let len = len as usize;
        if !matches!(kind, METHOD | HEADER | BODY | HEARTBEAT) || len > MAX_PAYLOAD {
            return Err(NotAmqp);
        }
        match cursor.0.get(len) {
            None => Ok(None),
            Some(&END) => {
                Ok(Some(Self { kind, channel, encoded: buffer.split_to(len + OVERHEAD).freeze() }))
            }
            Some(_) => Err(NotAmqp),
        }
    }

    pub fn method(&self) -> Option<Method> {
        let mut payload = Cursor(self.payload());
        (self.kind == METHOD).then(|| payload.u16().zip(payload.u16()))?
    }

    pub fn payload(&self) -> &[u8] {
        &self.encoded[PREFIX..self.encoded.len() - 1]
    }
}

pub fn put(out: &mut Vec<u8>, kind: u8, channel: u16, payload: impl FnOnce(&mut Vec<u8>)) {
    out.push(kind);
    out.extend_from_slice(&channel.to_be_bytes());
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    payload(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_be_bytes());
    out.push(END);
}

pub fn put_method(
    out: &mut Vec<u8>,
    channel: u16,
    method: Method,
    arguments: impl FnOnce(&mut Vec<u8>),
) {
    put(out, METHOD, channel, |out| {
        out.extend_from_slice(&method.0.to_be_bytes());
        out.extend_from_slice(&method.1.to_be_bytes());
        arguments(out);
    });
}

/// Whether the properties fit in one frame; the broker closes the connection if they don't.
pub fn header_fits(message: &Message, frame_max: usize) -> bool {
    message.encoded_properties().len() + HEADER_PREFIX + OVERHEAD <= frame_max
}

/// A mandatory publish to the message's own exchange and routing key.
pub fn put_publish(out: &mut Vec<u8>, channel: u16, message: &Message, frame_max: usize) {
    const MANDATORY: u8 = 1;
    put_method(out, channel, PUBLISH, |out| {
        out.extend_from_slice(&[0, 0]);
        put_short_string(out, message.exchange());
        put_short_string(out, message.routing_key());
        out.push(MANDATORY);
    });
    put(out, HEADER, channel, |out| {
        out.extend_from_slice(&PUBLISH.0.to_be_bytes());
        out.extend_from_slice(&[0, 0]);
        out.extend_from_slice(&(message.body().len() as u64).to_be_bytes());
        out.extend_from_slice(message.encoded_properties());
    });
    for part in message.body().chunks(frame_max - OVERHEAD) {
        put(out, BODY, channel, |out| out.extend_from_slice(part));
    }
}
