//! The JSON document that stands for a message, in `-o json` and for jq.

use std::borrow::Cow;
use std::io::Write;

use super::json::{
    MAX_DEPTH, member, members, write_bytes, write_escaping_unsafe, write_float, write_list,
    write_string, write_text,
};
use super::{Content, Inspected};
use crate::display;
use crate::message::wire::put_quoted_base64;
use crate::message::{Field, Properties, Property, Table};

type WriteField = fn(&mut Vec<u8>, &Inspected<'_>);

const FIELDS: [(&str, WriteField); 11] = [
    ("position", |out, message| _ = write!(out, "{}", message.position)),
    ("queue", |out, message| write_string(out, &message.lens.queue)),
    ("exchange", |out, message| write_text(out, message.message.exchange())),
    ("routing_key", |out, message| write_text(out, message.message.routing_key())),
    ("redelivered", |out, message| _ = write!(out, "{}", message.message.redelivered)),
    ("size", |out, message| _ = write!(out, "{}", message.message.body().len())),
    ("properties", |out, message| write_properties(out, &message.properties)),
    ("headers", |out, message| write_headers(out, message.headers())),
    ("body", write_body),
    ("format", |out, message| write_string(out, &message.body().chain())),
    ("failure", |out, message| match message.failure() {
        Some(failure) => {
            write_escaping_unsafe(out, &serde_json::to_string(failure).unwrap_or_default())
        }
        None => out.extend_from_slice(b"null"),
    }),
];
/// Present only if there was one.
const PROBLEM: &str = "decode_error";

pub fn field_names<'a>() -> impl Iterator<Item = &'a str> {
    FIELDS.into_iter().map(|(name, _)| name)
}

/// Appends the document on one line, without a line end.
pub fn write(out: &mut Vec<u8>, message: &Inspected<'_>) {
    write_some(out, message, |_| true);
}

/// Only the fields that `wanted` names, and decodes no more than those need.
pub fn write_some(out: &mut Vec<u8>, message: &Inspected<'_>, wanted: impl Fn(&str) -> bool) {
    write_part(out, message, None, wanted);
}

/// If the body is an object, with only its `body_members`.
pub fn write_part(
    out: &mut Vec<u8>,
    message: &Inspected<'_>,
    body_members: Option<&[String]>,
    wanted: impl Fn(&str) -> bool,
) {
    let write_problem: WriteField =
        |out, message| write_string(out, message.problem_so_far().unwrap_or_default());
    let problem =
        (wanted(PROBLEM) && message.body().problem.is_some()).then_some((PROBLEM, write_problem));
    let fields = FIELDS.into_iter().filter(|(name, _)| wanted(name)).chain(problem);
    write_list(out, b"{}", fields, |out, (name, write)| {
        write_key(out, name);
        match body_members
            .filter(|_| name == "body")
            .and_then(|names| Some((names, object_body(message)?)))
        {
            Some((names, body)) => write_object(
                out,
                members(body).filter_map(|(name, value)| {
                    Some((name.filter(|name| names.iter().any(|own| own == name))?, value))
                }),
            ),
            None => write(out, message),
        }
    });
}

/// Puts back what [`write_part`] left out of a document, which may have been changed since.
pub fn with_rest_of_body(
    part: &str,
    message: &Inspected<'_>,
    body_members: &[String],
) -> Option<String> {
    let (old, new) = (object_body(message)?, member(part, "body")?);
    let listed = |object| members(object).map(|(name, value)| Some((name?, value))).collect();
    let (kept, mut changed): (Vec<_>, Vec<_>) = Option::zip(listed(old), listed(new))?;
    let mut whole: Vec<_> = kept
        .into_iter()
        .filter_map(|(name, value)| match body_members.iter().any(|own| *own == name) {
            true => Some(changed.remove(changed.iter().position(|(own, _)| *own == name)?)),
            false => Some((name, value)),
        })
        .collect();
    whole.append(&mut changed);
    let (before, rest) = part.split_at(new.as_ptr().addr() - part.as_ptr().addr());
    let mut out = Vec::with_capacity(part.len() + old.len());
    out.extend_from_slice(before.as_bytes());
    write_object(&mut out, whole.into_iter());
    out.extend_from_slice(&rest.as_bytes()[new.len()..]);
    String::from_utf8(out).ok()
}

pub fn object_body<'a>(message: &'a Inspected<'_>) -> Option<&'a str> {
    let Content::Json(json) = &message.body().content else { return None };
    Some(json.as_str()).filter(|json| json.starts_with('{'))
}

fn write_object<'a>(out: &mut Vec<u8>, members: impl Iterator<Item = (Cow<'a, str>, &'a str)>) {
    write_list(out, b"{}", members, |out, (name, value)| {
        write_string(out, &name);
        out.push(b':');
        out.extend_from_slice(value.as_bytes());
    });
}

pub fn write_body(out: &mut Vec<u8>, message: &Inspected<'_>) {
    match &message.body().content {
        Content::Json(json) => json.write_line(out),
        Content::Xml(_, root) => root.write_json(out),
        Content::Text(text) => write_string(out, text),
        Content::Binary(bytes) => put_quoted_base64(out, bytes),
    }
}

/// For names that need no escaping.
fn write_key(out: &mut Vec<u8>, name: &str) {
    out.push(b'"');
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
}

pub fn write_properties(out: &mut Vec<u8>, properties: &Properties<'_>) {
    let plain = properties.present().filter(|(_, value)| !matches!(value, Property::Headers(_)));
    write_list(out, b"{}", plain, |out, (name, value)| {
        write_key(out, name);
        match value {
            Property::Text(text) => write_text(out, text),
            Property::Octet(number) => _ = write!(out, "{number}"),
            Property::Timestamp(number) => _ = write!(out, "{number}"),
            Property::Headers(_) => {}
        }
    });
}

pub fn write_headers(out: &mut Vec<u8>, headers: Table<'_>) {
    write_field(out, Field::Table(headers), 0);
}

pub fn header_name(key: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(key).map_or_else(|_| display::line(key), Into::into)
}

pub fn write_field(out: &mut Vec<u8>, field: Field<'_>, depth: usize) {
    match field {
        Field::Table(table) if depth < MAX_DEPTH => {
            write_list(out, b"{}", table.entries(), |out, entry| {
                write_string(out, &header_name(entry.key));
                out.push(b':');
                write_field(out, entry.value, depth + 1);
            });
        }
        Field::Array(array) if depth < MAX_DEPTH => {
            write_list(out, b"[]", array.items(), |out, item| write_field(out, item, depth + 1));
        }
        Field::Table(Table(bytes)) | Field::Bytes(bytes) | Field::Unreadable(bytes) => {
            write_bytes(out, bytes);
        }
        Field::Array(array) => write_bytes(out, array.0),
        Field::String(bytes) => write_text(out, bytes),
        Field::F32(number) => write_float(out, number),
        Field::F64(number) => write_float(out, number),
        Field::Bool(value) => _ = write!(out, "{value}"),
        Field::Decimal(number) => _ = write!(out, "{number}"),
        Field::Timestamp(number) => _ = write!(out, "{number}"),
        other => match other.as_integer() {
            Some(number) => _ = write!(out, "{number}"),
            None => out.extend_from_slice(b"null"),
        },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::decode::Lens;
    use crate::message::{Message, TableBuilder};

    fn document(properties: &[u8], body: &[u8]) -> serde_json::Value {
        let mut out = Vec::new();
        let message = Message::new(b"", b"\xff", properties, body).unwrap();
        write(&mut out, &Lens::default().inspect(1, &message));
        assert!(!out.contains(&b'\n'));
        serde_json::from_slice(&out).unwrap()
    }

    fn with_headers(headers: Table<'_>) -> Vec<u8> {
        Properties { headers: Some(headers), ..Properties::default() }.encode()
    }

    #[test]
    fn headers_nested_past_the_limit_become_bytes() {
        let mut table = TableBuilder::default();
        for _ in 0..5000 {
            let mut outer = TableBuilder::default();
            outer.push(b"k", Field::Table(table.table()));
            table = outer;
        }
        let headers = &document(&with_headers(table.table()), b"")["headers"];
        assert!(headers.pointer(&("/k".repeat(MAX_DEPTH) + "/base64")).is_some());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_message_is_valid_json(
            headers in prop::collection::vec(prop::sample::select(b"\0\0\0\x01\x02\xff\x7ftbBsuIilfdDSxTAFV".to_vec()), 0..80),
            body: Vec<u8>,
        ) {
            prop_assert_eq!(&document(&with_headers(Table(&headers)), &body)["size"], body.len());
            prop_assert_eq!(&document(&headers, &body)["routing_key"]["base64"], "/w==");
        }
    }
}
