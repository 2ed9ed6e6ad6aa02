//! The export format: a line of JSON for each message, complete in itself. `docs/files.md` has it.

use std::io::Write;

use base64::Engine;

use crate::decode::document;
use crate::decode::json::{self, members, string_value, write_list, write_string, write_text};
use crate::encode::fields::{self, Dialect};
use crate::encode::properties;
use crate::message::wire::{BASE64, put_quoted_base64};
use crate::message::{Field, FieldArray, Message, Properties, Table, TableBuilder};

pub const VERSION_KEY: &str = "qx_export";
const VERSION: u32 = 1;
/// A level of headers takes two of JSON.
const DEEPEST: usize = json::MAX_DEPTH / 2 - 5;

pub fn write_line(out: &mut Vec<u8>, queue: &str, message: &Message) {
    _ = write!(out, r#"{{"{VERSION_KEY}":{VERSION},"queue":"#);
    write_string(out, queue);
    for (name, text) in [("exchange", message.exchange()), ("routing_key", message.routing_key())] {
        _ = write!(out, r#","{name}":"#);
        write_text(out, text);
    }
    _ = write!(out, r#","redelivered":{},"#, message.redelivered);
    let properties = message.properties();
    if is_spelled_exactly(message, &properties) {
        out.extend_from_slice(br#""properties":"#);
        document::write_properties(out, &properties);
        if let Some(headers) = properties.headers {
            out.extend_from_slice(br#","headers":"#);
            write_table(out, headers);
        }
    } else {
        out.extend_from_slice(br#""raw_properties":"#);
        put_quoted_base64(out, message.encoded_properties());
    }
    out.extend_from_slice(br#","body":"#);
    write_text(out, message.body());
    out.extend_from_slice(b"}\n");
}

/// Whether the readable form would give back these very bytes.
fn is_spelled_exactly(message: &Message, properties: &Properties<'_>) -> bool {
    let is_publishable = properties.expiration.is_none_or(|text| {
        !text.is_empty() && text.len() < 12 && text.iter().all(u8::is_ascii_digit)
    });
    let headers = properties.headers.unwrap_or_default();
    is_publishable
        && respelled(headers, 0).is_some_and(|built| built.table() == headers)
        && properties.encode() == message.encoded_properties()
}

fn respelled(table: Table<'_>, depth: usize) -> Option<TableBuilder> {
    let mut built = TableBuilder::default();
    for entry in table.entries() {
        str::from_utf8(entry.key).ok().filter(|_| has_spelling(entry.value, depth))?;
        built.push(entry.key, entry.value);
    }
    Some(built)
}

fn has_spelling(field: Field<'_>, depth: usize) -> bool {
    let is_exact = |array: FieldArray<'_>| {
        let mut written = Vec::new();
        array.items().all(|item| has_spelling(item, depth + 1)) && {
            array.items().for_each(|item| item.write(&mut written));
            written == array.0
        }
    };
    match field {
        Field::Table(table) => {
            depth < DEEPEST
                && respelled(table, depth + 1).is_some_and(|built| built.table() == table)
        }
        Field::Array(array) => depth < DEEPEST && is_exact(array),
        Field::F32(number) => !number.is_nan(),
        Field::F64(number) => !number.is_nan(),
        field => !matches!(field, Field::Unreadable(_)),
    }
}

fn write_table(out: &mut Vec<u8>, table: Table<'_>) {
    write_list(out, b"{}", table.entries(), |out, entry| {
        write_text(out, entry.key);
        out.push(b':');
        write_field(out, entry.value);
    });
}

fn write_field(out: &mut Vec<u8>, field: Field<'_>) {
    match field {
        Field::Array(array) => write_list(out, b"[]", array.items(), write_field),
        Field::String(_) if field.as_text().is_some() => document::write_field(out, field, 0),
        Field::Bool(_) | Field::Null => document::write_field(out, field, 0),
        _ => {
            _ = write!(out, r#"{{"{}":"#, field.type_name());
            match field {
                Field::Table(table) => write_table(out, table),
                // As a number, a trip through jq would cost it its trailing zeros.
                Field::Decimal(number) => write_string(out, &number.to_string()),
                _ => document::write_field(out, field, 0),
            }
            out.push(b'}');
        }
    }
}

/// The queue that it was in, and the message. `line` must be valid JSON.
pub fn read_line(line: &str) -> Result<(String, Message), String> {
    const NAMES: [&str; 9] = [
        VERSION_KEY,
        "queue",
        "exchange",
        "routing_key",
        "redelivered",
        "properties",
        "headers",
        "raw_properties",
        "body",
    ];
    let (mut values, mut unknown) = ([None; 9], None);
    for (name, value) in members(line) {
        match NAMES.iter().position(|known| Some(*known) == name.as_deref()) {
            Some(index) => values[index] = Some(value),
            None => unknown = name,
        }
    }
    let [
        version,
        queue,
        exchange,
        key,
        redelivered,
        plain_properties,
        headers,
        raw_properties,
        body,
    ] = values;
    if version.and_then(|version| version.parse().ok()) != Some(VERSION) {
        return Err(format!("its {VERSION_KEY} is not {VERSION}; if a newer qx wrote it, upgrade"));
    }
    if let Some(name) = unknown {
        return Err(format!("it has an unknown field, {name}"));
    }
    let bytes = |name: &str, json: &str| {
        fields::bytes(json)
            .ok_or_else(|| format!(r#"its {name} is neither a string nor {{"base64": ...}}"#))
    };
    let properties = match raw_properties {
        Some(raw) => string_value(raw)
            .and_then(|raw| BASE64.decode(&*raw).ok())
            .ok_or("its raw_properties is not base64")?,
        None => {
            let headers = headers
                .map(|json| fields::table(json, Table::default(), Dialect::Typed))
                .transpose()?;
            properties::encode(
                plain_properties.unwrap_or("null"),
                headers.as_ref().map(TableBuilder::table),
                Dialect::Typed,
            )?
        }
    };
    let [exchange, key] = [("exchange", exchange), ("routing_key", key)]
        .map(|(name, json)| bytes(name, json.unwrap_or(r#""""#)));
    let mut message = Message::new(
        &exchange?,
        &key?,
        &properties,
        &bytes("body", body.ok_or("it has no body")?)?,
    )
    .map_err(|error| error.to_string())?;
    message.redelivered = redelivered == Some("true");
    Ok((queue.and_then(string_value).unwrap_or_default().into(), message))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::message::Decimal;

    fn round_trip(message: &Message) -> (String, Message) {
        let mut line = Vec::new();
        write_line(&mut line, "q", message);
        let line = String::from_utf8(line).unwrap();
        json::Json::check(&line).unwrap();
        let (_, read) = read_line(&line).unwrap();
        (line, read)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_type_is_readable_and_exact(n: i64, float in prop::num::f64::NORMAL | prop::num::f64::INFINITE, bytes: Vec<u8>, key in ".{0,9}") {
            let (mut inner, mut items) = (TableBuilder::default(), Vec::new());
            for value in [
                Field::Bool(n > 0), Field::I8(n as i8), Field::U8(n as u8), Field::I16(n as i16), Field::U16(n as u16), Field::I32(n as i32),
                Field::U32(n as u32), Field::I64(n), Field::F32(float as f32), Field::F64(float), Field::Timestamp(n as u64), Field::Null,
                Field::Decimal(Decimal { scale: n as u8, digits: n as i32 }), Field::String(&bytes), Field::Bytes(&bytes),
            ] {
                inner.push(key.as_bytes(), value);
                value.write(&mut items);
            }
            let mut headers = TableBuilder::default();
            headers.push(b"base64", Field::Table(inner.table())).push(b"x-death", Field::Array(FieldArray(&items)));
            let properties = Properties { headers: Some(headers.table()), correlation_id: Some(&bytes), timestamp: Some(n as u64), ..Properties::default() };
            let message = Message::new(&bytes, &bytes, &properties.encode(), &bytes).unwrap();
            let (line, read) = round_trip(&message);
            prop_assert!(!line.contains("raw_properties"));
            prop_assert_eq!(read, message);
        }

        #[test]
        fn any_properties_at_all_are_exact(flags: [u8; 2], rest in prop::collection::vec(prop::sample::select(b"\0\0\0\x01\x02\x03\xfftLfFAV".to_vec()), 0..40)) {
            for properties in [[&flags[..], &rest].concat(), Properties { headers: Some(Table(&rest)), ..Properties::default() }.encode()] {
                let message = Message::new(b"", b"", &properties, b"").unwrap();
                prop_assert_eq!(round_trip(&message).1, message);
            }
        }
    }
}
