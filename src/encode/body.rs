//! Puts an edited body back in the format, charset and compression that it came in.

use std::borrow::Cow;

use base64::Engine;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::packed::Packed;
use super::trees::{merge, merge_json};
use crate::decode::json::Json;
use crate::decode::{Content, Format, Inspected, xml};
use crate::message::wire::BASE64;

/// The body as a person edits it, or why it can't be edited.
pub fn editable(message: &Inspected<'_>) -> Result<String, String> {
    check_editable(message).map(|()| match &message.body().content {
        Content::Json(json) => json.pretty(),
        Content::Xml(text, _) | Content::Text(text) => text.to_string(),
        Content::Binary(bytes) => BASE64.encode(bytes),
    })
}

pub fn check_editable(message: &Inspected<'_>) -> Result<(), String> {
    let body = message.body();
    match (&body.content, body.format) {
        (_, Format::Pickle | Format::Java | Format::Php) => Err(format!(
            "qx can't write {}, since that takes the program's own classes",
            body.format.name()
        )),
        (_, Format::Protobuf) if message.protobuf_type().is_none() || body.problem.is_some() => {
            Err("without a schema that has all of its fields, Protobuf can't be written as it was"
                .into())
        }
        (Content::Text(_), _)
            if body.charset.is_some()
                && body.problem.as_ref().is_some_and(|_| {
                    body.bytes().windows(3).any(|bytes| bytes == "\u{fffd}".as_bytes())
                }) =>
        {
            Err("it is not valid in its own charset".into())
        }
        _ => Ok(()),
    }
}

/// `edited` is in the form that [`editable`] gives.
pub fn encode(message: &Inspected<'_>, edited: &str) -> Result<Vec<u8>, String> {
    let body = message.body();
    let mut layers = vec![Cow::from(message.message.body())];
    for (depth, compression) in body.compressions.iter().enumerate() {
        layers.push(compression.expand(&layers[depth]).map_err(|error| error.to_string())?.into());
    }
    let inner = layers.pop().unwrap_or_default();
    let as_text = |text: &str| {
        in_charset(text, body.charset.unwrap_or(UTF_8), Encoding::for_bom(&inner).is_some())
    };
    let mut encoded = match &body.content {
        Content::Binary(_) => BASE64
            .decode(edited.split_ascii_whitespace().collect::<String>())
            .map_err(|error| format!("the body is not base64: {error}"))?,
        Content::Text(_) => as_text(edited)?,
        Content::Xml(..) => xml::parse(edited)
            .map_err(|error| format!("the body is not valid XML: {error}"))
            .and_then(|_| as_text(edited))?,
        Content::Json(old) => {
            Json::check(edited).map_err(|error| format!("the body is not valid JSON: {error}"))?;
            let (old, new) = (old.as_str(), edited.trim_ascii());
            match body.format {
                Format::Json => as_text(&super::written(|out| merge_json(out, old, new)))?,
                format => structured(message, &inner, old, new).map_err(|problem| {
                    format!("the body can't be written as {}: {problem}", format.name())
                })?,
            }
        }
    };
    for (compression, like) in body.compressions.iter().zip(&layers).rev() {
        encoded = compression.compress(&encoded, Some(like)).map_err(|error| error.to_string())?;
    }
    Ok(encoded)
}

fn structured(
    message: &Inspected<'_>,
    bytes: &[u8],
    old: &str,
    new: &str,
) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut out = Vec::new();
    match message.body().format {
        Format::Msgpack => out = merge(Packed::<rmpv::Value>::new(bytes), old, new)?.0,
        Format::Cbor => out = merge(Packed::<ciborium::Value>::new(bytes), old, new)?.0,
        Format::Bson => merge(bson::Bson::from(bson::Document::from_reader(bytes)?), old, new)?
            .as_document()
            .ok_or("it must be an object")?
            .to_writer(&mut out)?,
        _ => {
            let descriptor = message.protobuf_type().ok_or("it has no schema")?;
            let edited = prost_reflect::DynamicMessage::deserialize(
                descriptor,
                &mut serde_json::Deserializer::from_str(new),
            )?;
            prost_reflect::prost::Message::encode(&edited, &mut out)?;
        }
    }
    Ok(out)
}

fn in_charset(text: &str, charset: &'static Encoding, has_bom: bool) -> Result<Vec<u8>, String> {
    let text = if has_bom { Cow::from(format!("\u{feff}{text}")) } else { text.into() };
    if charset == UTF_16LE || charset == UTF_16BE {
        return Ok(text
            .encode_utf16()
            .flat_map(if charset == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes })
            .collect());
    }
    match charset.encode(&text) {
        (bytes, _, false) => Ok(bytes.into()),
        _ => Err(format!("the body has a character that its charset, {}, lacks", charset.name())),
    }
}
