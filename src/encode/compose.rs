//! A new message from what a person types.

use super::fields::{self, Dialect};
use super::{properties, written};
use crate::decode::json::{Json, write_list, write_string};
use crate::message::{Message, Properties, Table, TableBuilder};

/// Everything of a message but its body.
pub struct Envelope(Vec<u8>);

/// `NAME=TEXT`, or `NAME:=JSON` for a number, a flag, a list or a table.
fn object(pairs: &[String]) -> Result<String, String> {
    let member = |pair: &String| match pair
        .split_once('=')
        .map(|(name, value)| (name.strip_suffix(':'), name, value))
    {
        None => Err(format!("'{pair}' should be NAME=VALUE")),
        Some((Some(name), _, json)) => Json::check(json)
            .map(|()| (name.to_owned(), json.trim().to_owned()))
            .map_err(|error| format!("{name} is not JSON: {error}")),
        Some((None, name, text)) => Ok((name.into(), written(|out| write_string(out, text)))),
    };
    let members = pairs.iter().map(member).collect::<Result<Vec<_>, _>>()?;
    Ok(written(|out| {
        write_list(out, b"{}", members.into_iter(), |out, (name, json)| {
            write_string(out, name.trim());
            out.push(b':');
            out.extend_from_slice(json.as_bytes());
        });
    }))
}

pub fn headers(pairs: &[String]) -> Result<TableBuilder, String> {
    fields::table(&object(pairs)?, Table::default(), Dialect::Document)
}

impl Envelope {
    /// Persistent, unless the properties say otherwise.
    pub fn new(header_pairs: &[String], property_pairs: &[String]) -> Result<Self, String> {
        let headers = headers(header_pairs)?;
        let properties = object(&[&["delivery_mode=2".into()], property_pairs].concat())?;
        properties::encode(
            &properties,
            Some(headers.table()).filter(|_| !header_pairs.is_empty()),
            Dialect::Document,
        )
        .map(Self)
    }

    /// A JSON object or array is labelled as such, since many consumers go by the label.
    pub fn around(&self, key: &str, body: &[u8]) -> Result<Message, String> {
        let is_json = matches!(body, [b'{' | b'[', ..])
            && str::from_utf8(body).is_ok_and(|text| Json::check(text).is_ok());
        let mut properties = Properties::parse(&self.0);
        properties.content_type =
            properties.content_type.or(is_json.then_some(b"application/json"));
        Message::new(b"", key.as_bytes(), &properties.encode(), body)
            .map_err(|error| error.to_string())
    }
}
