//! The files that other tools save. None of them keeps header types.

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine;

use crate::archive::at;
use crate::decode::json::{Json, member, string_value};
use crate::encode::properties::of_foreign;
use crate::message::Message;
use crate::message::wire::BASE64;

const DUMP_QUEUE_SIDECAR: &str = "-headers+properties.json";

fn text(json: &str, name: &str) -> String {
    member(json, name).and_then(string_value).unwrap_or_default().into()
}

fn build(
    json: &str,
    [exchange, key]: [&str; 2],
    properties: &[u8],
    body: &[u8],
) -> Result<Message, String> {
    Message::new(text(json, exchange).as_bytes(), text(json, key).as_bytes(), properties, body)
        .map_err(|error| error.to_string())
}

/// `beside` is the body, if it is in a file of its own.
pub fn rabtap(json: &str, beside: Option<Vec<u8>>) -> Result<Message, String> {
    let body = beside.map_or_else(
        || BASE64.decode(text(json, "Body")).map_err(|_| "its Body is not base64"),
        Ok,
    )?;
    build(json, ["Exchange", "RoutingKey"], &of_foreign(json, None)?, &body)
}

/// From the management API's `get`, or rabbitmqadmin's.
pub fn management(json: &str) -> Result<Message, String> {
    let body = match text(json, "payload_encoding").as_str() {
        "base64" => BASE64
            .decode(text(json, "payload").replace(['\r', '\n'], ""))
            .map_err(|_| "its payload is not base64")?,
        _ => member(json, "payload")
            .and_then(string_value)
            .ok_or("its payload is not a string")?
            .into_owned()
            .into(),
    };
    match member(json, "payload_bytes").and_then(|size| size.parse::<usize>().ok()) {
        Some(size) if size > body.len() => Err(format!(
            "its payload was cut off at {} of {size} bytes; get it again without `truncate`",
            body.len()
        )),
        _ => build(
            json,
            ["exchange", "routing_key"],
            &of_foreign(member(json, "properties").unwrap_or("null"), None)?,
            &body,
        ),
    }
}

/// The files of a rabtap or rabbitmq-dump-queue folder that each stand for a message, in order.
pub fn list_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let number = |name: &str| {
        name.strip_prefix("msg-")
            .or_else(|| name.strip_prefix("rabtap-")?.strip_suffix(".json"))?
            .parse::<u128>()
            .ok()
    };
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        files.extend(
            entry.file_name().to_str().and_then(number).map(|number| (number, entry.path())),
        );
    }
    files.sort_unstable();
    if files.is_empty() {
        return Err(io::Error::other("the folder has no rabtap-*.json or msg-* files"));
    }
    Ok(files.into_iter().map(|(_, path)| path).collect())
}

pub fn is_one_of_a_folder(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("rabtap-") && path.with_extension("dat").exists()
        || name.strip_prefix("msg-").is_some_and(|number| number.parse::<u64>().is_ok())
}

pub fn read_file(path: &Path) -> io::Result<Message> {
    let if_there =
        |path: &Path| path.exists().then(|| fs::read(path).map_err(at(path))).transpose();
    let checked = |bytes: Vec<u8>| {
        let json = encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned();
        Json::check(&json).map(|()| json).map_err(|error| format!("it is not valid JSON: {error}"))
    };
    let bytes = fs::read(path).map_err(at(path))?;
    let message = if path.extension().is_some() {
        let beside = if_there(&path.with_extension("dat"))?;
        checked(bytes).and_then(|json| rabtap(&json, beside))
    } else {
        let mut sidecar = path.as_os_str().to_owned();
        sidecar.push(DUMP_QUEUE_SIDECAR);
        checked(if_there(sidecar.as_ref())?.unwrap_or(b"{}".into())).and_then(|json| {
            let properties = member(&json, "properties").unwrap_or("null");
            build(
                properties,
                ["exchange", "routing_key"],
                &of_foreign(properties, member(&json, "headers"))?,
                &bytes,
            )
        })
    };
    message.map_err(|problem| at(path)(io::Error::new(io::ErrorKind::InvalidData, problem)))
}
