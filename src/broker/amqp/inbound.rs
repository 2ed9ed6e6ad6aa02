//! Sorts the broker's frames into what qx handles and what lapin does. No I/O.

use std::collections::HashMap;

use bytes::Bytes;

use super::frame::{self, Frame, NotAmqp};
use super::{Rejection, ServerInfo};
use crate::message::wire::Cursor;
use crate::message::{Message, MessageBuilder, Table};

#[derive(Debug, PartialEq)]
pub struct Delivery {
    pub tag: u64,
    pub message: Message,
    /// How many were ready behind it; only a get tells.
    pub behind: Option<u64>,
}

/// What a channel receives without asking and waiting.
#[derive(Debug, PartialEq)]
pub enum Arrival {
    Delivery(Delivery),
    /// A get found nothing.
    Empty,
    /// A publish reached no queue. It will be confirmed all the same.
    Returned(Message),
    Confirm {
        tag: u64,
        multiple: bool,
        accepted: bool,
    },
    /// The broker cancelled a consumer.
    Cancelled,
}

#[derive(Debug, PartialEq)]
pub enum Event {
    Started(ServerInfo),
    Arrived(Arrival),
    /// The frame's channel was closed; channel 0 is the connection.
    Closed(Rejection),
    Blocked(Option<String>),
}

#[derive(Default)]
pub struct Sorted {
    pub event: Option<Event>,
    pub for_lapin: Option<Bytes>,
}

#[derive(Default)]
pub struct Sorter {
    /// Frames of different channels may interleave, so each assembles its own message.
    channels: HashMap<u16, Assembly, fnv::FnvBuildHasher>,
}

#[derive(Default)]
struct Assembly {
    message: MessageBuilder,
    purpose: Option<Purpose>,
    body_missing: u64,
}

#[derive(Clone, Copy)]
enum Purpose {
    Delivery { tag: u64, redelivered: bool, behind: Option<u64> },
    Return,
}

impl Sorter {
    pub fn sort(&mut self, frame: &Frame) -> Result<Sorted, NotAmqp> {
        let mut payload = Cursor(frame.payload());
        let assembly = self.channels.entry(frame.channel).or_default();
        let sorted = match frame.kind {
            frame::METHOD => assembly.method(frame, payload),
            frame::HEADER => (|| {
                payload.take(4)?;
                assembly.body_missing = payload.u64()?;
                assembly.message.properties(payload.0).ok()?;
                assembly.body(&[])
            })(),
            frame::BODY => assembly.body(payload.0),
            _ => Some(Sorted { event: None, for_lapin: Some(frame.encoded.clone()) }),
        };
        sorted.ok_or(NotAmqp)
    }
}

impl Assembly {
    fn method(&mut self, frame: &Frame, mut arguments: Cursor<'_>) -> Option<Sorted> {
        let own = |event| Some(Sorted { event: Some(event), for_lapin: None });
        let shared = |event| Some(Sorted { event, for_lapin: Some(frame.encoded.clone()) });
        let method = (arguments.u16()?, arguments.u16()?);
        match method {
            frame::DELIVER | frame::GET_OK => {
                if method == frame::DELIVER {
                    let _consumer_tag = arguments.short_string()?;
                }
                let (tag, redelivered) = (arguments.u64()?, arguments.u8()? & 1 != 0);
                self.message.route(arguments.short_string()?, arguments.short_string()?).ok()?;
                let behind = arguments.u32().map(u64::from);
                self.purpose = Some(Purpose::Delivery { tag, redelivered, behind });
                Some(Sorted::default())
            }
            frame::RETURN => {
                let _reason = (arguments.u16()?, arguments.short_string()?);
                self.message.route(arguments.short_string()?, arguments.short_string()?).ok()?;
                self.purpose = Some(Purpose::Return);
                Some(Sorted::default())
            }
            frame::GET_EMPTY => own(Event::Arrived(Arrival::Empty)),
            frame::ACK | frame::NACK => own(Event::Arrived(Arrival::Confirm {
                tag: arguments.u64()?,
                multiple: arguments.u8()? & 1 != 0,
                accepted: method == frame::ACK,
            })),
            // Told of a block, lapin would stop writing even the frames that close the connection.
            frame::CONNECTION_BLOCKED => own(Event::Blocked(Some(text(arguments.short_string()?)))),
            frame::CONNECTION_UNBLOCKED => own(Event::Blocked(None)),
            frame::CANCEL => shared(Some(Event::Arrived(Arrival::Cancelled))),
            frame::CONNECTION_START => {
                let _protocol = arguments.take(2)?;
                let properties = Table(arguments.long_string()?);
                let property = |key| properties.text(key).unwrap_or_default().to_owned();
                shared(Some(Event::Started(ServerInfo {
                    product: property("product"),
                    version: property("version"),
                    cluster_name: property("cluster_name"),
                })))
            }
            frame::CONNECTION_CLOSE | frame::CHANNEL_CLOSE => {
                let rejection =
                    Rejection { code: arguments.u16()?, text: text(arguments.short_string()?) };
                // The broker cuts long reasons mid-character, which lapin can't parse: leave it out.
                let mut without_text = Vec::new();
                frame::put_method(&mut without_text, frame.channel, method, |out| {
                    out.extend_from_slice(&rejection.code.to_be_bytes());
                    out.push(0);
                    out.extend_from_slice(arguments.0);
                });
                Some(Sorted {
                    event: Some(Event::Closed(rejection)),
                    for_lapin: Some(without_text.into()),
                })
            }
            _ => shared(None),
        }
    }

    fn body(&mut self, part: &[u8]) -> Option<Sorted> {
        self.body_missing = self.body_missing.checked_sub(part.len() as u64)?;
        self.message.append_body(part);
        if self.body_missing > 0 {
            return Some(Sorted::default());
        }
        let arrival = match self.purpose.take()? {
            Purpose::Delivery { tag, redelivered, behind } => Arrival::Delivery(Delivery {
                tag,
                message: self.message.build(redelivered),
                behind,
            }),
            Purpose::Return => Arrival::Returned(self.message.build(false)),
        };
        Some(Sorted { event: Some(Event::Arrived(arrival)), for_lapin: None })
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
#[test]
fn fuzzed_frames() {
    let (mut seed, properties) = (Vec::new(), crate::fuzz::properties());
    for (method, arguments) in [
        (frame::DELIVER, &b"\x01t\0\0\0\0\0\0\0\x01\x01\x01x\x01k"[..]),
        (frame::RETURN, b"\x01\x38\x00\x01x\x01k"),
    ] {
        frame::put_method(&mut seed, 1, method, |out| out.extend(arguments));
        frame::put(&mut seed, frame::HEADER, 1, |out| {
            out.extend([&[0, 60, 0, 0], &2u64.to_be_bytes()[..], &properties].concat())
        });
        frame::put(&mut seed, frame::BODY, 1, |out| out.extend(b"{}"));
    }
    let mut methods = Vec::new();
    for method in [
        frame::CONNECTION_START,
        frame::ACK,
        frame::CONNECTION_BLOCKED,
        frame::GET_EMPTY,
        frame::CANCEL,
        frame::CHANNEL_CLOSE,
    ] {
        frame::put_method(&mut methods, 0, method, |out| {
            out.extend(b"\x00\x09\0\0\0\x03\x01vV\0\0")
        });
    }
    crate::fuzz::run("frames", &[&seed, &methods], |input| {
        let (mut buffer, mut sorter, mut events) =
            (bytes::BytesMut::from(input), Sorter::default(), String::new());
        while let Ok(Some(frame)) = Frame::split(&mut buffer) {
            let Ok(sorted) = sorter.sort(&frame) else { return events + "!" };
            if let Some(Event::Arrived(
                Arrival::Delivery(Delivery { message, .. }) | Arrival::Returned(message),
            )) = &sorted.event
            {
                _ = (message.fingerprint(), message.exchange(), message.body());
            }
            events.extend(format!("{:?}", sorted.event).chars().skip(5).take(12));
        }
        events
    });
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use proptest::prelude::*;

    use super::*;
    use crate::message::wire::put_short_string;

    fn events(stream: &[u8], piece: usize) -> Result<Vec<Event>, NotAmqp> {
        let (mut buffer, mut sorter, mut events) = (BytesMut::new(), Sorter::default(), Vec::new());
        for piece in stream.chunks(piece) {
            buffer.extend_from_slice(piece);
            while let Some(frame) = Frame::split(&mut buffer)? {
                events.extend(sorter.sort(&frame)?.event);
            }
        }
        Ok(events)
    }

    #[test]
    fn a_web_server_is_not_amqp() {
        assert_eq!(events(b"HTTP/1.1 400 Bad Request\r\n", 99), Err(NotAmqp));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_arrive_byte_exact_however_the_stream_is_cut(
            key: Vec<u8>, properties: Vec<u8>, body: Vec<u8>, piece in 1usize..200, frame_max in 9usize..80,
        ) {
            let message = Message::new(b"x", &key, &properties, &body).unwrap();
            let mut published = Vec::new();
            frame::put_publish(&mut published, 1, &message, frame_max);
            let mut content = BytesMut::from(&published[..]);
            Frame::split(&mut content).unwrap();

            let mut stream = Vec::new();
            frame::put_method(&mut stream, 1, frame::DELIVER, |out| {
                out.extend_from_slice(b"\x01c\0\0\0\0\0\0\0\x07\0\x01x");
                put_short_string(out, &key);
            });
            stream.extend_from_slice(&content);
            let expected = Event::Arrived(Arrival::Delivery(Delivery { tag: 7, message, behind: None }));
            prop_assert_eq!(events(&stream, piece), Ok(vec![expected]));
        }

        #[test]
        fn arbitrary_frames_give_at_most_one_event_each(
            frames in prop::collection::vec((1u8..4, prop::sample::select(vec![10u16, 50, 60, 71, 80]), prop::collection::vec(0u8..3, 0..24)), 0..12),
        ) {
            let mut stream = Vec::new();
            for (kind, method, rest) in &frames {
                frame::put(&mut stream, *kind, 1, |out| out.extend([&[0, 60], &method.to_be_bytes(), &rest[..]].concat()));
            }
            prop_assert!(events(&stream, 5).map_or(0, |events| events.len()) <= frames.len());
        }
    }
}
