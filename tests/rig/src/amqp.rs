//! The least of an AMQP client: blocking, with one channel.

use std::io::{BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::wire::{Draft, Value, long, short, table};

type Method = (u16, u16);
const DELIVER: Method = (60, 60);
const FRAME_MAX: usize = 128 << 10;

pub struct Client {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
    payload: Vec<u8>,
    published: u64,
    consumers: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Received {
    pub tag: u64,
    pub exchange: Vec<u8>,
    pub key: Vec<u8>,
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

impl Received {
    /// The flags, the properties before the headers, the headers, and those after them.
    fn parts(&self) -> (u16, &[u8], &[u8], &[u8]) {
        let mut rest = &self.properties[..];
        let flags = number(take(&mut rest, 2)) as u16;
        (0..(flags >> 14).count_ones()).for_each(|_| _ = take_short(&mut rest));
        let before = &self.properties[2..self.properties.len() - rest.len()];
        let len = if flags & 0x2000 == 0 { 0 } else { number(take(&mut rest, 4)) };
        (flags, before, take(&mut rest, len as usize), rest)
    }

    /// With the headers in order and without the broker's counters, since brokers change both.
    pub fn sorted_properties(&self) -> Vec<Vec<u8>> {
        let (flags, before, mut headers, after) = self.parts();
        let mut parts = Vec::new();
        while !headers.is_empty() {
            let whole = headers;
            let key = take_short(&mut headers);
            let len = match take(&mut headers, 1)[0] {
                b'V' => 0,
                b't' | b'b' | b'B' => 1,
                b's' | b'u' => 2,
                b'I' | b'i' | b'f' => 4,
                b'D' => 5,
                b'l' | b'd' | b'T' => 8,
                _ => number(take(&mut headers, 4)),
            };
            take(&mut headers, len as usize);
            parts.extend(
                (key != b"x-delivery-count" && key != b"x-acquired-count")
                    .then(|| whole[..whole.len() - headers.len()].to_vec()),
            );
        }
        parts.sort();
        parts.extend([(flags & !0x2000).to_be_bytes().into(), before.into(), after.into()]);
        parts
    }

    /// The `x-delivery-count` header, which the broker writes as a 64-bit integer.
    pub fn get_delivery_count(&self) -> u64 {
        const KEY: &[u8] = b"\x10x-delivery-countl";
        let index = self.properties.windows(KEY.len()).position(|window| window == KEY);
        index.map_or(0, |index| number(&self.properties[index + KEY.len()..][..8]))
    }

    pub fn reply_to(&self) -> Vec<u8> {
        let (flags, _, _, mut rest) = self.parts();
        take(&mut rest, (flags & 0x1800).count_ones() as usize);
        if flags & 0x0400 != 0 {
            take_short(&mut rest);
        }
        take_short(&mut rest).into()
    }
}

fn arguments(entries: &[(&str, Value)]) -> Vec<u8> {
    table(entries).encode().split_off(1)
}

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    bytes.split_off(..len).unwrap()
}

fn take_short<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take(bytes, 1)[0];
    take(bytes, len.into())
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

impl Client {
    /// Logs in as guest; `name` is the connection's name.
    pub fn connect(port: u16, vhost: &str, name: &str) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let input = BufReader::with_capacity(1 << 20, socket.try_clone().unwrap());
        let mut client = Self {
            input,
            output: BufWriter::new(socket),
            payload: Vec::new(),
            published: 0,
            consumers: 0,
        };
        client.output.write_all(b"AMQP\0\0\x09\x01").unwrap();
        client.expect(&[(10, 10)]);
        let identity = arguments(&[("connection_name", name.into())]);
        client.send(
            (10, 11),
            &[&identity, &short("PLAIN"), &long(b"\0guest\0guest"), &short("en_US")],
        );
        client.expect(&[(10, 30)]);
        client.send((10, 31), &[&[0, 1], &(FRAME_MAX as u32).to_be_bytes(), &[0, 0]]);
        client.call((10, 40), &[&short(vhost), &[0, 0]]);
        client.call((20, 10), &[&[0]]);
        client
    }

    pub fn declare(&mut self, queue: &str, settings: &[(&str, Value)]) {
        self.call((50, 10), &[&[0, 0], &short(queue), &[0b0010], &arguments(settings)]);
    }

    pub fn declare_auto_delete(&mut self, queue: &str) {
        self.call((50, 10), &[&[0, 0], &short(queue), &[0b1010], &arguments(&[])]);
    }

    pub fn declare_transient(&mut self, queue: &str) {
        self.call((50, 10), &[&[0, 0], &short(queue), &[0], &arguments(&[])]);
    }

    pub fn declare_exclusive(&mut self, queue: &str) {
        self.call((50, 10), &[&[0, 0], &short(queue), &[0b0100], &arguments(&[])]);
    }

    pub fn declare_exchange(&mut self, exchange: &str, kind: &str) {
        self.declare_exchange_with(exchange, kind, &[]);
    }

    pub fn declare_exchange_with(
        &mut self,
        exchange: &str,
        kind: &str,
        settings: &[(&str, Value)],
    ) {
        self.call(
            (40, 10),
            &[&[0, 0], &short(exchange), &short(kind), &[0b0010], &arguments(settings)],
        );
    }

    pub fn bind(&mut self, queue: &str, exchange: &str, key: &str) {
        self.bind_with(false, [queue, exchange, key], &[]);
    }

    pub fn bind_with(
        &mut self,
        to_exchange: bool,
        [to, from, key]: [&str; 3],
        settings: &[(&str, Value)],
    ) {
        self.call(
            if to_exchange { (40, 30) } else { (50, 20) },
            &[&[0, 0], &short(to), &short(from), &short(key), &[0], &arguments(settings)],
        );
    }

    /// Publishes it as mandatory, and says whether it came back.
    pub fn is_returned(&mut self, draft: &Draft) -> bool {
        self.start_confirms();
        self.put(draft, true);
        let is_returned = self.expect(&[(60, 50), (60, 80)]) == (60, 50);
        if is_returned {
            self.expect(&[(60, 80)]);
        }
        is_returned
    }

    fn start_confirms(&mut self) {
        if self.published == 0 {
            self.call((85, 10), &[&[0]]);
        }
    }

    fn put(&mut self, draft: &Draft, is_mandatory: bool) {
        self.send(
            (60, 40),
            &[&[0, 0], &short(&draft.exchange), &short(&draft.key), &[is_mandatory.into()]],
        );
        self.frame(
            2,
            1,
            &[
                &[0, 60, 0, 0],
                &(draft.body.len() as u64).to_be_bytes(),
                &draft.encoded_properties(),
            ],
        );
        draft.body.chunks(FRAME_MAX - 8).for_each(|part| self.frame(3, 1, &[part]));
        self.published += 1;
    }

    /// Waits until the broker closes the connection, and gives its reason.
    pub fn reason_for_closing(mut self) -> String {
        self.expect(&[(10, 50)]);
        String::from_utf8_lossy(take_short(&mut &self.payload[6..])).into()
    }

    /// Publishes with no confirm, as into an alarm.
    pub fn publish_blindly(&mut self, draft: &Draft) {
        self.put(draft, false);
        self.output.flush().unwrap();
    }

    pub fn consume_without_acks(&mut self, queue: &str) {
        self.call((60, 20), &[&[0, 0], &short(queue), &short("auto"), &[0b0010], &arguments(&[])]);
    }

    /// Ready messages and consumers.
    pub fn counts(&mut self, queue: &str) -> (u64, u64) {
        self.call((50, 10), &[&[0, 0], &short(queue), &[0b0001], &arguments(&[])]);
        let counts = &self.payload[self.payload.len() - 8..];
        (number(&counts[..4]), number(&counts[4..]))
    }

    /// Returns once the broker has confirmed them all.
    pub fn publish(&mut self, drafts: impl IntoIterator<Item = Draft>) {
        self.start_confirms();
        let mut unconfirmed = std::collections::BTreeSet::new();
        let mut drafts = drafts.into_iter().peekable();
        while drafts.peek().is_some() {
            for draft in drafts.by_ref().take(5000) {
                self.put(&draft, false);
                unconfirmed.insert(self.published);
            }
            while !unconfirmed.is_empty() {
                assert_eq!(self.expect(&[(60, 80), (60, 120)]), (60, 80), "a publish was nacked");
                let tag = number(&self.payload[4..12]);
                match self.payload[12] & 1 {
                    0 => _ = unconfirmed.remove(&tag),
                    _ => unconfirmed = unconfirmed.split_off(&(tag + 1)),
                }
            }
        }
    }

    /// Starts a consumer, tagged `app-N`, that holds what it gets until told otherwise.
    pub fn consume(&mut self, queue: &str, prefetch: u16, exclusive: bool) {
        self.consumers += 1;
        self.send((60, 10), &[&[0; 4], &prefetch.to_be_bytes(), &[0]]);
        let tag = short(format!("app-{}", self.consumers));
        self.call(
            (60, 20),
            &[&[0, 0], &short(queue), &tag, &[u8::from(exclusive) << 2], &arguments(&[])],
        );
    }

    pub fn cancel(&mut self) {
        self.call((60, 30), &[&short(format!("app-{}", self.consumers)), &[0]]);
    }

    pub fn receive(&mut self) -> Received {
        self.expect(&[DELIVER]);
        let mut fields = &self.payload[4..];
        take_short(&mut fields);
        self.content(fields.to_vec())
    }

    /// Waits for deliveries without looking at them.
    pub fn skip(&mut self, count: u64) {
        (0..count).for_each(|_| _ = self.expect(&[DELIVER]));
    }

    pub fn get(&mut self, queue: &str, and_delete: bool) -> Option<Received> {
        self.send((60, 70), &[&[0, 0], &short(queue), &[u8::from(and_delete)]]);
        (self.expect(&[(60, 71), (60, 72)]) == (60, 71))
            .then(|| self.content(self.payload[4..].to_vec()))
    }

    /// Empties the queue.
    pub fn drain(&mut self, queue: &str) -> Vec<Received> {
        std::iter::from_fn(|| self.get(queue, true)).collect()
    }

    pub fn ack(&mut self, tag: u64) {
        self.send((60, 80), &[&tag.to_be_bytes(), &[0]]);
        self.output.flush().unwrap();
    }

    pub fn ack_through(&mut self, tag: u64) {
        self.send((60, 80), &[&tag.to_be_bytes(), &[1]]);
        self.output.flush().unwrap();
    }

    pub fn requeue(&mut self, tag: u64) {
        self.send((60, 90), &[&tag.to_be_bytes(), &[1]]);
        self.output.flush().unwrap();
    }

    /// Nacks all that is held: back to its queue, or to its dead-letter exchange.
    pub fn nack_all(&mut self, requeue: bool) {
        self.send((60, 120), &[&[0; 8], &[1 | u8::from(requeue) << 1]]);
        self.output.flush().unwrap();
    }

    pub fn close(mut self) {
        self.call((10, 50), &[&200u16.to_be_bytes(), &[0; 5]]);
    }

    fn content(&mut self, method_fields: Vec<u8>) -> Received {
        let mut fields = &method_fields[..];
        let tag = number(&take(&mut fields, 9)[..8]);
        let (exchange, key) = (take_short(&mut fields).into(), take_short(&mut fields).into());
        self.read_frame();
        let (size, properties) = (number(&self.payload[4..12]), self.payload[12..].into());
        let mut body = Vec::new();
        while (body.len() as u64) < size {
            self.read_frame();
            body.extend_from_slice(&self.payload);
        }
        Received { tag, exchange, key, properties, body }
    }

    fn call(&mut self, method: Method, fields: &[&[u8]]) {
        self.send(method, fields);
        self.expect(&[(method.0, method.1 + 1)]);
    }

    fn send(&mut self, (class, method): Method, fields: &[&[u8]]) {
        self.frame(
            1,
            u16::from(class != 10),
            &[&class.to_be_bytes(), &method.to_be_bytes(), &fields.concat()],
        );
    }

    fn frame(&mut self, kind: u8, channel: u16, payload: &[&[u8]]) {
        let frame =
            [&[kind][..], &channel.to_be_bytes(), &long(&payload.concat()), &[0xce]].concat();
        self.output.write_all(&frame).unwrap();
    }

    /// Skips frames up to one of these methods.
    fn expect(&mut self, wanted: &[Method]) -> Method {
        self.output.flush().unwrap();
        loop {
            if self.read_frame() == 1 {
                let method =
                    (number(&self.payload[..2]) as u16, number(&self.payload[2..4]) as u16);
                if wanted.contains(&method) {
                    return method;
                }
                assert!(
                    !matches!(method, (10, 50) | (20, 40)),
                    "the broker refused: {}",
                    self.payload.escape_ascii()
                );
            }
        }
    }

    fn read_frame(&mut self) -> u8 {
        let mut prefix = [0; 7];
        self.input.read_exact(&mut prefix).unwrap();
        self.payload.resize(number(&prefix[3..]) as usize + 1, 0);
        self.input.read_exact(&mut self.payload).unwrap();
        self.payload.pop();
        prefix[0]
    }
}
