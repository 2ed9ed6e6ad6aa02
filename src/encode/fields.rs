//! Header values from JSON.

use std::collections::HashMap;

use base64::Engine;

use super::{is_same, written};
use crate::decode::document;
use crate::decode::json::{member, members, string_value};
use crate::message::wire::BASE64;
use crate::message::{Decimal, Field, FieldArray, Table, TableBuilder};

/// How a JSON text spells the types that JSON lacks.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// As the message document does: it doesn't, but for `{"base64": ...}`.
    Document,
    /// As an export does: `{"u8": 1}`, `{"table": {...}}`.
    Typed,
    /// As other tools do.
    Foreign,
}

/// A string's text, or the bytes of `{"base64": ...}`.
pub fn bytes(json: &str) -> Option<Vec<u8>> {
    match string_value(json) {
        Some(text) => Some(text.into_owned().into()),
        None => binary(json),
    }
}

pub(super) fn binary(json: &str) -> Option<Vec<u8>> {
    BASE64.decode(&*string_value(only_member(json).filter(|(key, _)| key == "base64")?.1)?).ok()
}

fn only_member(json: &str) -> Option<(std::borrow::Cow<'_, str>, &str)> {
    let mut all = members(json);
    all.next().filter(|_| all.next().is_none()).and_then(|(key, value)| Some((key?, value)))
}

/// Values keep the types that they have in `like`, where they still fit them.
pub fn table(json: &str, like: Table<'_>, dialect: Dialect) -> Result<TableBuilder, String> {
    if !json.starts_with('{') && !is_same(json, "null") && !is_same(json, "[]") {
        return Err("the headers must be a JSON object".into());
    }
    let mut olds = HashMap::<_, std::collections::VecDeque<_>>::new();
    like.entries().for_each(|entry| {
        olds.entry(document::header_name(entry.key)).or_default().push_back(entry)
    });
    let mut built = TableBuilder::default();
    for (name, json) in members(json) {
        let name = name.unwrap_or_default();
        let old = olds.get_mut(&*name).and_then(|olds| olds.pop_front());
        let key = old.map_or(name.as_bytes(), |old| old.key);
        let mut encoded = Vec::new();
        let outcome = match &*name {
            _ if key.len() > 255 => Err("its name is longer than 255 bytes".into()),
            "x-death" if old.is_none() && dialect != Dialect::Typed => {
                deaths(&mut encoded, json, dialect)
            }
            _ => value(&mut encoded, json, old.map(|old| old.value), dialect),
        };
        outcome.map_err(|problem| {
            format!("header {}: {problem}", crate::display::line_within(&*name, 60))
        })?;
        built.push_encoded(key, &encoded);
    }
    Ok(built)
}

/// With `time` as anything but a timestamp, some brokers crash the channel that consumes it.
fn deaths(out: &mut Vec<u8>, json: &str, dialect: Dialect) -> Result<(), String> {
    let mut types = TableBuilder::default();
    types.push(b"time", Field::Timestamp(0)).push(b"count", Field::I64(0));
    let mut items = Vec::new();
    members(json).try_for_each(|(_, death)| {
        value(&mut items, death, Some(Field::Table(types.table())), dialect)
    })?;
    if json.starts_with('[') {
        Field::Array(FieldArray(&items)).write(out)
    } else {
        value(out, json, None, dialect)?
    }
    Ok(())
}

fn value(
    out: &mut Vec<u8>,
    json: &str,
    like: Option<Field<'_>>,
    dialect: Dialect,
) -> Result<(), String> {
    if let Some(old) =
        like.filter(|old| is_same(&written(|out| document::write_field(out, *old, 0)), json))
    {
        old.write(out);
        return Ok(());
    }
    let nested = |out: &mut Vec<u8>, json, like| {
        table(json, like, dialect).map(|built| Field::Table(built.table()).write(out))
    };
    match (json.as_bytes().first(), dialect) {
        (Some(b'['), _) => {
            let olds: Vec<_> =
                if let Some(Field::Array(old)) = like { old.items().collect() } else { Vec::new() };
            let shown: Vec<_> =
                olds.iter().map(|old| written(|out| document::write_field(out, *old, 0))).collect();
            let (new, mut items) =
                (members(json).map(|(_, item)| item).collect::<Vec<_>>(), Vec::new());
            let continued = super::trees::continuations(
                &shown.iter().map(String::as_str).collect::<Vec<_>>(),
                &new,
            );
            new.iter().zip(continued).try_for_each(|(item, old)| {
                value(&mut items, item, old.map(|old| olds[old]), dialect)
            })?;
            Field::Array(FieldArray(&items)).write(out);
            Ok(())
        }
        (Some(b'{'), Dialect::Typed) => {
            match only_member(json).ok_or("expected a type and a value, as in {\"i32\": 1}")? {
                (kind, json) if kind == "table" => nested(out, json, Table::default()),
                (kind, json) => {
                    scalar(out, &kind, json).ok_or_else(|| format!("its value is not a {kind}"))
                }
            }
        }
        _ if like.is_some_and(|old| scalar(out, old.type_name(), json).is_some()) => Ok(()),
        (_, Dialect::Foreign) if foreign(out, json).is_some() => Ok(()),
        (Some(b'{'), _) if scalar(out, "bytes", json).is_some() => Ok(()),
        (Some(b'{'), _) => nested(
            out,
            json,
            if let Some(Field::Table(old)) = like { old } else { Table::default() },
        ),
        _ => {
            let fractional = json.contains(['.', 'e', 'E']).then_some("f64");
            let mut kinds = ["string", "bool", "null", "i32", "i64"].into_iter().chain(fractional);
            kinds
                .find_map(|kind| scalar(out, kind, json))
                .ok_or_else(|| "its number is too large for any header type".into())
        }
    }
}

/// `kind` is a [`Field::type_name`]. Writes nothing unless the value fits it.
fn scalar(out: &mut Vec<u8>, kind: &str, json: &str) -> Option<()> {
    let not_finite = string_value(json).filter(|text| matches!(&**text, "NaN" | "inf" | "-inf"));
    let (float, content) = (
        not_finite.as_deref().unwrap_or(json),
        matches!(kind, "string" | "bytes").then(|| bytes(json)).flatten(),
    );
    let field = match kind {
        "string" => Field::String(content.as_ref()?),
        "bytes" => Field::Bytes(content.as_ref()?),
        "bool" => Field::Bool(json.parse().ok()?),
        "null" if json == "null" => Field::Null,
        "i8" => Field::I8(json.parse().ok()?),
        "u8" => Field::U8(json.parse().ok()?),
        "i16" => Field::I16(json.parse().ok()?),
        "u16" => Field::U16(json.parse().ok()?),
        "i32" => Field::I32(json.parse().ok()?),
        "u32" => Field::U32(json.parse().ok()?),
        "i64" => Field::I64(json.parse().ok()?),
        // A number that overflows would become infinity, at which the broker closes the connection.
        "f32" => Field::F32(
            float.parse().ok().filter(|number: &f32| number.is_finite() || not_finite.is_some())?,
        ),
        "f64" => Field::F64(
            float.parse().ok().filter(|number: &f64| number.is_finite() || not_finite.is_some())?,
        ),
        "decimal" => Field::Decimal(string_value(json).as_deref().unwrap_or(json).parse().ok()?),
        "timestamp" => Field::Timestamp(super::properties::seconds(json)?),
        _ => return None,
    };
    field.write(out);
    Some(())
}

/// Go's decimals, the management API's bytes, and EasyNetQ's numbered types.
fn foreign(out: &mut Vec<u8>, json: &str) -> Option<()> {
    const EASYNETQ_TYPES: [&str; 17] = [
        "null",
        "bool",
        "u8",
        "i8",
        "i16",
        "i32",
        "u32",
        "i64",
        "f32",
        "f64",
        "decimal",
        "timestamp",
        "string",
        "base64",
        "",
        "",
        "base64",
    ];
    let decoded = |out: &mut Vec<u8>, text: &str| {
        BASE64.decode(text).ok().map(|bytes| Field::Bytes(&bytes).write(out))
    };
    if let Some(text) = string_value(json) {
        return decoded(out, text.strip_prefix("Not UTF-8, base64 is: ")?);
    }
    let inner = member(json, "Value").filter(|_| members(json).count() == 2)?;
    if let Some(scale) = member(json, "Scale") {
        Field::Decimal(Decimal { scale: scale.parse().ok()?, digits: inner.parse().ok()? })
            .write(out);
        return Some(());
    }
    match *EASYNETQ_TYPES.get(member(json, "Type")?.parse::<usize>().ok()?.checked_sub(1)?)? {
        "base64" => decoded(out, &string_value(inner)?),
        "" => value(out, inner, None, Dialect::Foreign).ok(),
        kind => scalar(out, kind, inner),
    }
}
