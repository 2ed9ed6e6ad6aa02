//! The text that `--grep` and `--regex` look through.

use encoding_rs::Encoding;
use std::io::Write;

use super::json::{self, MAX_DEPTH};
use super::labels::Labels;
use super::{Compression, Content, Inspected, formats, xml};
use crate::message::{Field, Property};

impl Inspected<'_> {
    /// Whether `matches` accepts the decoded body, or the names, properties and headers.
    /// `scratch` only saves allocations.
    pub fn any_text(&self, scratch: &mut Vec<u8>, matches: impl Fn(&[u8]) -> bool) -> bool {
        scratch.clear();
        let body = if self.is_plain_text() { self.message.body() } else { self.body().bytes() };
        if matches(body) {
            return true;
        }
        self.write_envelope(scratch);
        if matches(scratch) {
            return true;
        }
        // What is written `\u00e9` or `&amp;` must be found as `é` and `&`.
        scratch.clear();
        match body.trim_ascii_start().first() {
            Some(b'{' | b'[' | b'"') if memchr::memchr(b'\\', body).is_some() => {
                json::write_unescaped(scratch, body)
            }
            Some(b'<') if memchr::memchr(b'&', body).is_some() => {
                if let Content::Xml(_, root) = &self.body().content {
                    write_xml_text(scratch, root);
                }
            }
            _ => return false,
        }
        matches(scratch)
    }

    /// Whether the body is its own text. Most are, and finding out is much faster than decoding.
    pub(super) fn is_plain_text(&self) -> bool {
        let (bytes, labels) = (self.message.body(), Labels::of(&self.properties));
        let is_claimed_plain = labels.compression.is_none()
            && labels.charset.is_none()
            && labels.format.is_none_or(|format| format.is_textual());
        is_claimed_plain
            && self.lens.schema.is_none()
            && self.lens.recipe == Default::default()
            && Compression::of_magic(bytes).is_none()
            && !formats::is_wrapped_text(bytes)
            && formats::is_printable(bytes)
            && Encoding::utf8_valid_up_to(bytes) == bytes.len()
    }

    /// A line for each value and each header's name. Properties' names would match every message.
    fn write_envelope(&self, out: &mut Vec<u8>) {
        put_line(out, self.message.exchange());
        put_line(out, self.message.routing_key());
        for (_, property) in self.properties.present() {
            match property {
                Property::Text(text) => put_line(out, text),
                Property::Headers(table) => write_field(out, Field::Table(table), 0),
                Property::Timestamp(time) => _ = writeln!(out, "{time}"),
                Property::Octet(_) => {}
            }
        }
    }
}

fn put_line(out: &mut Vec<u8>, text: &[u8]) {
    if !text.is_empty() {
        out.extend_from_slice(text);
        out.push(b'\n');
    }
}

fn write_field(out: &mut Vec<u8>, field: Field<'_>, depth: usize) {
    match field {
        Field::Table(_) | Field::Array(_) if depth == MAX_DEPTH => {}
        Field::Table(table) => table.entries().for_each(|entry| {
            put_line(out, entry.key);
            write_field(out, entry.value, depth + 1);
        }),
        Field::Array(array) => array.items().for_each(|item| write_field(out, item, depth + 1)),
        Field::String(text) | Field::Bytes(text) | Field::Unreadable(text) => put_line(out, text),
        Field::Null => {}
        scalar => {
            super::document::write_field(out, scalar, depth);
            out.push(b'\n');
        }
    }
}

fn write_xml_text(out: &mut Vec<u8>, element: &xml::Element) {
    let values = element.attributes.iter().map(|(_, value)| value);
    values.chain([&element.text]).for_each(|text| put_line(out, text.as_bytes()));
    element.children.iter().for_each(|child| write_xml_text(out, child));
}
