//! A minimal client of the stream protocol, for entries that AMQP cannot write.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::Broker;
use crate::wire::long;

pub struct StreamClient {
    socket: TcpStream,
    stream: String,
    publishing_id: u64,
}

fn encode_string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// An AMQP 1.0 data section with the body `{"n":number}`.
fn encode_entry(number: u64) -> Vec<u8> {
    let body = format!(r#"{{"n":{number}}}"#);
    long(&[b"\0\x53\x75\xa0", &[body.len() as u8][..], body.as_bytes()].concat())
}

/// A Zstandard frame of one raw block; `data` must be shorter than 256 bytes.
fn encode_zstd(data: &[u8]) -> Vec<u8> {
    let block_header = ((data.len() as u32) << 3 | 1).to_le_bytes();
    [b"\x28\xb5\x2f\xfd\x20", &[data.len() as u8][..], &block_header[..3], data].concat()
}

impl Broker {
    /// Runs `test` on a node of its own that serves the stream protocol.
    pub fn with_stream_protocol(&self, test: impl FnOnce(&Broker)) {
        let conf = "stream.listeners.tcp.1 = 127.0.0.1:{tls}";
        self.with_plugins("rabbitmq_management,rabbitmq_stream", conf, test);
    }
}

impl StreamClient {
    /// `broker` is one from [`Broker::with_stream_protocol`].
    pub fn connect(broker: &Broker, vhost: &str, stream: &str) -> Self {
        let socket = crate::eventually("the stream listener is up", || {
            TcpStream::connect(("127.0.0.1", broker.port + 2)).ok()
        });
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let mut client = Self { socket, stream: stream.into(), publishing_id: 0 };
        client.send_request(0x11, &[&[0; 4]]);
        client.send_request(0x12, &[]);
        client.send_request(0x13, &[&encode_string("PLAIN"), &long(b"\0guest\0guest")]);
        client.receive_frame(0x14);
        client.send_frame(0x14, &[&(1u32 << 20).to_be_bytes(), &[0; 4]]);
        client.send_request(0x15, &[&encode_string(vhost)]);
        client.send_request(0x01, &[&[0], &encode_string(""), &encode_string(stream)]);
        client
    }

    pub fn publish_message(&mut self, number: u64) {
        self.publish_entry(&encode_entry(number));
    }

    pub fn publish_compressed_batch(&mut self, message_count: u16) {
        const ZSTD_BATCH: u8 = 0xc0;
        let entries: Vec<_> = (0..message_count.into()).flat_map(encode_entry).collect();
        let header = [
            &[ZSTD_BATCH][..],
            &message_count.to_be_bytes(),
            &(entries.len() as u32).to_be_bytes(),
        ];
        self.publish_entry(&[header.concat(), long(&encode_zstd(&entries))].concat());
    }

    /// Writes a tracking entry, and returns once it is stored.
    pub fn store_offset(&mut self, offset: u64) {
        let (reference, stream) = (encode_string("consumer"), encode_string(&self.stream));
        self.send_frame(0x0a, &[&reference, &stream, &offset.to_be_bytes()]);
        crate::eventually("the offset is stored", || {
            self.send_frame(0x0b, &[&[0; 4], &reference, &stream]);
            let response = self.receive_frame(0x800b);
            (response[4..6] == [0, 1] && response.ends_with(&offset.to_be_bytes())).then_some(())
        });
    }

    /// Waits for the confirm, so that each entry is a chunk of its own.
    fn publish_entry(&mut self, entry: &[u8]) {
        self.publishing_id += 1;
        self.send_frame(
            0x02,
            &[&[0], &1u32.to_be_bytes(), &self.publishing_id.to_be_bytes(), entry],
        );
        self.receive_frame(0x03);
    }

    fn send_request(&mut self, key: u16, fields: &[&[u8]]) {
        self.send_frame(key, &[&[0; 4], &fields.concat()]);
        assert_eq!(self.receive_frame(0x8000 | key)[4..6], [0, 1], "request {key:#x} failed");
    }

    fn send_frame(&mut self, key: u16, fields: &[&[u8]]) {
        let frame = long(&[&key.to_be_bytes()[..], &[0, 1], &fields.concat()].concat());
        self.socket.write_all(&frame).unwrap();
    }

    /// Skips frames up to one with `key`, and returns its fields.
    fn receive_frame(&mut self, key: u16) -> Vec<u8> {
        loop {
            let mut size = [0; 4];
            self.socket.read_exact(&mut size).unwrap();
            let mut frame = vec![0; u32::from_be_bytes(size) as usize];
            self.socket.read_exact(&mut frame).unwrap();
            if frame[..2] == key.to_be_bytes() {
                return frame.split_off(4);
            }
        }
    }
}
