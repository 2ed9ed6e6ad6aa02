//! Protobuf, by name where there is a schema, and by field number where there is none.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{
    DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage, SerializeOptions, Value,
};

use super::{Format, is_printable};
use crate::decode::json::{
    Json, JsonError, MAX_DEPTH, write_bytes, write_float, write_list, write_string,
};
use crate::decode::{Body, Content};

#[derive(Debug)]
pub struct Schema {
    pool: DescriptorPool,
    /// For messages that don't name their own type.
    default: Option<MessageDescriptor>,
}

impl Schema {
    pub fn new(pool: DescriptorPool, default: Option<&str>) -> Result<Self, String> {
        let mut schema = Self { pool, default: None };
        if let Some(name) = default {
            schema.default = Some(
                schema
                    .find(name)
                    .ok_or_else(|| format!("the schema has no message named {name}"))?,
            );
        }
        Ok(schema)
    }

    pub(in crate::decode) fn type_for(
        &self,
        names: [Option<&str>; 2],
    ) -> Option<MessageDescriptor> {
        names.into_iter().flatten().find_map(|name| self.find(name)).or(self.default.clone())
    }

    /// By full name, type URL, or a short name that only one message has.
    fn find(&self, name: &str) -> Option<MessageDescriptor> {
        let name = name.rsplit('/').next()?.trim_start_matches('.');
        self.pool.get_message_by_name(name).or_else(|| {
            let mut named = self.pool.all_messages().filter(|message| message.name() == name);
            named.next().filter(|_| named.next().is_none())
        })
    }
}

pub fn decode(
    bytes: &[u8],
    schema: Option<&Schema>,
    type_names: [Option<&str>; 2],
) -> Result<Body<'static>, String> {
    let body = |json| Body::new(Format::Protobuf, Content::Json(Json::written(json)));
    let descriptor = schema.and_then(|schema| schema.type_for(type_names));
    let problem = match descriptor.map(|descriptor| by_name(bytes, descriptor)) {
        Some(Ok((json, problem))) => return Ok(body(json).despite(problem)),
        Some(Err(problem)) => Some(problem),
        None => None,
    };
    let mut json = Vec::new();
    write_fields(&mut json, fields(bytes).ok_or("its fields don't add up")?, 0)
        .map_err(|error| error.to_string())?;
    Ok(body(json).despite(problem))
}

fn by_name(
    bytes: &[u8],
    descriptor: MessageDescriptor,
) -> Result<(Vec<u8>, Option<String>), String> {
    let name = descriptor.full_name().to_owned();
    let misfit = |error: &dyn std::fmt::Display| format!("not a {name}: {error}");
    let message = DynamicMessage::decode(descriptor, bytes).map_err(|error| misfit(&error))?;
    let mut unknown = None;
    find_unknown_field(&message, 0, &mut unknown).map_err(|error| misfit(&error))?;
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false)
        .skip_default_fields(false);
    let mut json = Vec::new();
    message
        .serialize_with_options(&mut serde_json::Serializer::new(&mut json), &options)
        .map_err(|error| misfit(&error))?;
    Ok((json, unknown))
}

/// JSON leaves out a field that the schema lacks, at whatever depth.
fn find_unknown_field(
    message: &DynamicMessage,
    depth: usize,
    first: &mut Option<String>,
) -> Result<(), JsonError> {
    // The decoder's own limit starts again in each `Any`.
    if depth >= MAX_DEPTH {
        return Err(JsonError::TooDeep);
    }
    if let (None, Some(field)) = (&first, message.unknown_fields().next()) {
        let (number, descriptor) = (field.number(), message.descriptor());
        *first =
            Some(format!("field {number} is not in {}, and is not shown", descriptor.full_name()));
    }
    let values = message.fields().map(|(_, value)| value);
    values
        .chain(message.extensions().map(|(_, value)| value))
        .flat_map(|value| {
            let listed = value.as_list().into_iter().flatten();
            listed.chain(value.as_map().into_iter().flat_map(HashMap::values)).chain([value])
        })
        .filter_map(Value::as_message)
        .chain(&unpacked(message))
        .try_for_each(|nested| find_unknown_field(nested, depth + 1, first))
}

/// What an `Any` holds.
fn unpacked(message: &DynamicMessage) -> Option<DynamicMessage> {
    let any = Some(message.descriptor()).filter(|own| own.full_name() == "google.protobuf.Any")?;
    let (url, bytes) = (message.get_field_by_number(1)?, message.get_field_by_number(2)?);
    let descriptor = any.parent_pool().get_message_by_name(url.as_str()?.rsplit('/').next()?)?;
    DynamicMessage::decode(descriptor, bytes.as_bytes()?.clone()).ok()
}

enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    Sized(&'a [u8]),
}

type Fields<'a> = BTreeMap<u64, Vec<Wire<'a>>>;

fn fields(mut bytes: &[u8]) -> Option<Fields<'_>> {
    const HIGHEST_FIELD: u64 = (1 << 29) - 1;
    let mut fields = Fields::new();
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes)
            .ok()
            .filter(|key| (1..=HIGHEST_FIELD).contains(&(key >> 3)))?;
        let value = match key & 7 {
            0 => Wire::Varint(decode_varint(&mut bytes).ok()?),
            1 => Wire::Fixed64(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)),
            5 => Wire::Fixed32(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?)),
            2 => {
                let len = decode_varint(&mut bytes).ok()?.try_into().ok()?;
                Wire::Sized(bytes.split_off(..len)?)
            }
            _ => return None,
        };
        fields.entry(key >> 3).or_default().push(value);
    }
    Some(fields)
}

fn write_fields(out: &mut Vec<u8>, fields: Fields<'_>, depth: usize) -> Result<(), JsonError> {
    // A repeated field is an array of objects: two levels of JSON for one of Protobuf.
    if depth >= MAX_DEPTH {
        return Err(JsonError::TooDeep);
    }
    let mut result = Ok(());
    write_list(out, b"{}", fields.into_iter(), |out, (number, values)| {
        _ = write!(out, r#""{number}":"#);
        let mut write = |out: &mut Vec<u8>, value: &Wire<'_>| {
            _ = write_value(out, value, depth).map_err(|error| result = Err(error))
        };
        match values.as_slice() {
            [only] => write(out, only),
            _ => write_list(out, b"[]", values.iter(), write),
        }
    });
    result
}

/// The wire doesn't give types, so each value is shown as what it most likely is.
fn write_value(out: &mut Vec<u8>, value: &Wire<'_>, depth: usize) -> Result<(), JsonError> {
    let is_everyday = |number: f64| (1e-6..1e15).contains(&number.abs());
    match *value {
        Wire::Varint(number) => _ = write!(out, "{}", number.cast_signed()),
        Wire::Fixed64(bits) if is_everyday(f64::from_bits(bits)) => {
            write_float(out, f64::from_bits(bits))
        }
        Wire::Fixed32(bits) if is_everyday(f32::from_bits(bits).into()) => {
            write_float(out, f32::from_bits(bits))
        }
        Wire::Fixed64(number) => _ = write!(out, "{number}"),
        Wire::Fixed32(number) => _ = write!(out, "{number}"),
        Wire::Sized(bytes) => {
            let text = str::from_utf8(bytes).ok().filter(|_| is_printable(bytes));
            // A message whose first field is a string starts with a line feed, and few strings do.
            match (
                text,
                text.is_none_or(|text| text.starts_with('\n')).then(|| fields(bytes)).flatten(),
            ) {
                (_, Some(nested)) => write_fields(out, nested, depth + 1)?,
                (Some(text), None) => write_string(out, text),
                (None, None) => write_bytes(out, bytes),
            }
        }
    }
    Ok(())
}
