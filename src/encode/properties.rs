//! Message properties from JSON.

use std::collections::HashMap;

use jiff::Timestamp;

use super::fields::{self, Dialect};
use crate::decode::json::{member, members, string_value};
use crate::message::{Properties, Table};

/// `content_type`, `ContentType` and `content-type` are one name.
pub fn plain_name(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// A number as it is, or a time in RFC 3339 or as Go prints it.
pub(super) fn seconds(json: &str) -> Option<u64> {
    let Some(text) = string_value(json) else { return json.parse().ok() };
    let as_go_prints = || Timestamp::strptime("%F %T%.f %z", text.rsplit_once(' ')?.0).ok();
    text.parse().ok().or_else(|| {
        text.parse::<Timestamp>().ok().or_else(as_go_prints)?.as_second().try_into().ok()
    })
}

/// Other tools write every property, set or not, among fields of their own.
pub fn encode(json: &str, headers: Option<Table<'_>>, dialect: Dialect) -> Result<Vec<u8>, String> {
    if !json.starts_with('{') && !matches!(json, "null" | "[]") {
        return Err("the properties must be a JSON object".into());
    }
    let is_unset = |name: &str, value: &str| {
        let looks_unset = || {
            matches!(value, r#""""# | "0")
                || value.starts_with("\"0001-01-01")
                || member(json, &format!("{name}Present")) == Some("false")
        };
        value == "null" || dialect == Dialect::Foreign && looks_unset()
    };
    let set = members(json).filter_map(|(name, value)| {
        name.filter(|name| !is_unset(name, value)).map(|name| (plain_name(&name), (name, value)))
    });
    let mut given: HashMap<_, _> = set.collect();
    let mut take = |name: &str| given.remove(&plain_name(name)).map(|(_, value)| value);
    let mut texts = Vec::new();
    for name in [
        "content_type",
        "content_encoding",
        "correlation_id",
        "reply_to",
        "expiration",
        "message_id",
        "type",
        "user_id",
        "app_id",
        "cluster_id",
    ] {
        let text = |json: &str| {
            fields::bytes(json)
                .or_else(|| json.parse::<u64>().ok().map(|_| json.into()))
                .filter(|text| text.len() <= 255)
        };
        texts.push(
            take(name)
                .map(|json| {
                    text(json).ok_or_else(|| format!("{name} must be text of at most 255 bytes"))
                })
                .transpose()?,
        );
    }
    let mut octet = |name: &str| {
        take(name)
            .map(|json| {
                json.trim_matches('"')
                    .parse()
                    .map_err(|_| format!("{name} must be a number from 0 to 255"))
            })
            .transpose()
    };
    let (delivery_mode, priority) = (octet("delivery_mode")?, octet("priority")?);
    let timestamp = take("timestamp")
        .map(|json| {
            seconds(json)
                .ok_or("timestamp must be a whole number, or a time such as 2027-01-02T14:30:00Z")
        })
        .transpose()?;
    let [
        content_type,
        content_encoding,
        correlation_id,
        reply_to,
        expiration,
        message_id,
        kind,
        user_id,
        app_id,
        cluster_id,
    ] = std::array::from_fn(|index| texts[index].as_deref());
    // The broker would close the channel.
    if expiration.is_some_and(|text| {
        !str::from_utf8(text)
            .is_ok_and(|text| text.parse::<u64>().is_ok_and(|ms| ms <= 315_360_000_000))
    }) {
        return Err(
            "expiration must be a whole number of milliseconds, of at most ten years".into()
        );
    }
    if let Some((name, _)) = given.values().next().filter(|_| dialect != Dialect::Foreign) {
        return Err(format!(
            "there is no property named {}",
            crate::display::line_within(&**name, 60)
        ));
    }
    Ok(Properties {
        content_type,
        content_encoding,
        headers,
        delivery_mode,
        priority,
        correlation_id,
        reply_to,
        expiration,
        message_id,
        timestamp,
        kind,
        user_id,
        app_id,
        cluster_id,
    }
    .encode())
}

/// From another tool's object, which may have the headers among the properties.
pub fn of_foreign(json: &str, headers: Option<&str>) -> Result<Vec<u8>, String> {
    let headers = headers
        .or_else(|| member(json, "headers"))
        .or_else(|| member(json, "Headers"))
        .filter(|headers| *headers != "null");
    let headers =
        headers.map(|json| fields::table(json, Table::default(), Dialect::Foreign)).transpose()?;
    encode(json, headers.as_ref().map(|built| built.table()), Dialect::Foreign)
}
