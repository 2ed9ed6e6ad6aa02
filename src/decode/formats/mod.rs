//! The formats of a body once it is decompressed. Structured ones all become JSON.

mod objects;
pub mod protobuf;
mod transcode;
pub mod xml;

use std::borrow::Cow;

use super::blocks;
use super::json::{Json, JsonError};
use super::{Body, Content, Recipe, Schema};

/// In every format's error for it.
pub const TOO_DEEP: &str = "nested deeper than";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Xml,
    Yaml,
    Text,
    Msgpack,
    Cbor,
    Bson,
    Protobuf,
    Pickle,
    Java,
    /// PHP's `serialize`, as Symfony Messenger sends it.
    Php,
    Binary,
}

impl Format {
    pub const ALL: [Self; 12] = [
        Self::Json,
        Self::Xml,
        Self::Yaml,
        Self::Text,
        Self::Msgpack,
        Self::Cbor,
        Self::Bson,
        Self::Protobuf,
        Self::Pickle,
        Self::Java,
        Self::Php,
        Self::Binary,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Xml => "xml",
            Self::Yaml => "yaml",
            Self::Text => "text",
            Self::Msgpack => "msgpack",
            Self::Cbor => "cbor",
            Self::Bson => "bson",
            Self::Protobuf => "protobuf",
            Self::Pickle => "pickle",
            Self::Java => "java",
            Self::Php => "php",
            Self::Binary => "binary",
        }
    }

    pub(super) fn is_textual(self) -> bool {
        matches!(self, Self::Json | Self::Xml | Self::Yaml | Self::Text | Self::Php)
    }

    pub(super) fn of_media_type(lowercase: &str) -> Option<Self> {
        let last_word = lowercase.rsplit(['/', '+', '-', '.']).next()?;
        match (last_word, lowercase) {
            (_, "application/x-python-serialize") => Some(Self::Pickle),
            (_, "application/x-java-serialized-object") => Some(Self::Java),
            ("proto", _) => Some(Self::Protobuf),
            ("messagepack", _) => Some(Self::Msgpack),
            ("binary" | "text" | "php", _) => None,
            _ => Self::ALL.into_iter().find(|format| format.name() == last_word),
        }
    }

    /// Those that a body starting so could be. Scalars are left out: any few bytes are one.
    pub(super) fn suggested_by(bytes: &[u8]) -> impl Iterator<Item = Self> {
        let states_its_length =
            bytes.first_chunk().is_some_and(|len| u32::from_le_bytes(*len) as usize == bytes.len());
        [
            (Self::Pickle, matches!(bytes, [0x80, 2..=5, .., b'.'])),
            (Self::Java, bytes.starts_with(b"\xac\xed\0\x05")),
            (Self::Bson, states_its_length && bytes.ends_with(&[0])),
            (Self::Msgpack, matches!(bytes, [0x80..=0x9f | 0xdc..=0xdf, ..])),
            (Self::Cbor, matches!(bytes, [0x80..=0xbf, ..] | [0xd9, 0xd9, 0xf7, ..])),
        ]
        .into_iter()
        .filter_map(|(format, fits)| fits.then_some(format))
    }

    /// For the formats that are not text.
    pub(super) fn decode(
        self,
        bytes: &[u8],
        schema: Option<&Schema>,
        type_names: [Option<&str>; 2],
    ) -> Result<Body<'static>, String> {
        let json = match self {
            Self::Msgpack => transcode::msgpack(bytes),
            Self::Cbor => transcode::cbor(bytes),
            Self::Bson => transcode::bson(bytes),
            Self::Protobuf => return protobuf::decode(bytes, schema, type_names),
            _ => return Ok(Body::new(self, Content::Text(objects::strings(bytes).into()))),
        };
        Ok(Body::new(self, Content::Json(Json::written(json?))))
    }
}

/// Whether it has none of the control characters that give a binary format away.
pub fn is_printable(bytes: &[u8]) -> bool {
    blocks::all(bytes, |block| {
        let controls = block.at_most(0x1f);
        let spacing = || block.equal(b'\n') | block.equal(b'\r') | block.equal(b'\t');
        let rare = || block.equal(0x07) | block.equal(0x0c) | block.equal(0x1b);
        controls == 0 || controls == spacing() | rare()
    })
}

pub fn is_json_document(bytes: &[u8]) -> bool {
    matches!(bytes, [b'{' | b'[', ..])
        && str::from_utf8(bytes).is_ok_and(|text| Json::check(text).is_ok())
}

/// Whether reading it takes more than showing it.
pub fn is_wrapped_text(bytes: &[u8]) -> bool {
    objects::is_php(bytes)
}

pub fn of_text<'a>(text: Cow<'a, str>, claimed: Option<Format>, recipe: &Recipe) -> Body<'a> {
    let plain = |format, text| Body::new(format, Content::Text(text));
    match (recipe.format, claimed) {
        (Some(Format::Text), _) => return plain(Format::Text, text),
        (_, Some(Format::Yaml)) => return plain(Format::Yaml, text),
        _ if text.is_empty() => return plain(Format::Text, text),
        _ if objects::is_php(text.as_bytes()) => {
            return plain(Format::Php, objects::php(&text).into());
        }
        _ => {}
    }
    let problem = if text.trim_start().starts_with('<') || recipe.format == Some(Format::Xml) {
        match xml::parse(&text) {
            Ok(root) => return Body::new(Format::Xml, Content::Xml(text, root)),
            Err(error) => (claimed.is_some() || error.contains(TOO_DEEP))
                .then(|| format!("not valid xml: {error}")),
        }
    } else {
        match Json::parse(text) {
            Ok(json) => return Body::new(Format::Json, Content::Json(json)),
            Err((text, error)) => {
                let is_fault = claimed == Some(Format::Json) || matches!(error, JsonError::TooDeep);
                return plain(Format::Text, text)
                    .despite(is_fault.then(|| format!("not valid json: {error}")));
            }
        }
    };
    plain(Format::Text, text).despite(problem)
}
