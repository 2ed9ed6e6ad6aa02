//! A message as text for a person or jq to change, and the message that the change makes.

use super::fields::{self, Dialect};
use super::{body, is_same, properties, written};
use crate::decode::json::{Json, member, members, string_value};
use crate::decode::{Content, Inspected, document};
use crate::message::Message;

const HEAD: [&str; 3] = ["routing_key", "properties", "headers"];
const BODY_RULE: &str = "--- body";

/// The routing key, properties and headers as JSON, a rule, and the body.
pub fn text(message: &Inspected<'_>) -> String {
    let head = Json::written(
        written(|out| document::write_some(out, message, |name| HEAD.contains(&name))).into(),
    )
    .pretty();
    match body::editable(message) {
        Ok(text) if matches!(message.body().content, Content::Binary(_)) => {
            format!("{head}\n{BODY_RULE}: base64 ---\n{text}\n")
        }
        Ok(text) => format!("{head}\n{BODY_RULE}: {} ---\n{text}\n", message.body().chain()),
        Err(why) => format!("{head}\n{BODY_RULE}: stays as it is, because {why} ---\n"),
    }
}

/// `None` if nothing changed. Lines that start with `#` may come before the JSON.
pub fn from_text(message: &Inspected<'_>, edited: &str) -> Result<Option<Message>, String> {
    let (head, rest) = edited
        .split_once(&format!("\n{BODY_RULE}"))
        .ok_or(format!("the line that starts with '{BODY_RULE}' is missing"))?;
    let mut text = rest.split_once('\n').map_or("", |(_, text)| text).to_owned();
    let before = body::editable(message);
    // An editor that saved the whole file with CRLF has not been asked to change the body's lines.
    if head.contains('\r') {
        text = text.replace("\r\n", "\n");
        if before.as_ref().is_ok_and(|before| before.contains("\r\n")) {
            text = text.strip_suffix('\n').unwrap_or(&text).replace('\n', "\r\n") + "\n";
        }
    }
    let text = text.strip_suffix('\n').unwrap_or(&text);
    let new_body = match before {
        Ok(before) => (before != text).then_some(text),
        Err(_) if text.trim().is_empty() => None,
        Err(why) => return Err(format!("the body can't be changed: {why}")),
    };
    // Blanked rather than removed, so that an error's line number is the editor's.
    let head: String = head
        .lines()
        .flat_map(|line| [if line.starts_with('#') { "" } else { line }, "\n"])
        .collect();
    Json::check(&head)
        .map_err(|error| format!("the part above the body is not valid JSON: {error}"))?;
    if let Some((Some(name), _)) =
        members(&head).find(|(name, _)| !HEAD.contains(&name.as_deref().unwrap_or_default()))
    {
        return Err(format!("'{name}' is not one of {}", HEAD.join(", ")));
    }
    apply(message, head.trim(), new_body)
}

/// From what jq made of the message's document. `None` if nothing changed.
pub fn from_document(message: &Inspected<'_>, edited: &str) -> Result<Option<Message>, String> {
    let (Some(json), Some(_)) = (member(edited, "body"), member(edited, "routing_key")) else {
        return Err("the expression must give the whole document, as `.body.total = 5` does".into());
    };
    if is_same(json, &written(|out| document::write_body(out, message))) {
        return apply(message, edited, None);
    }
    body::check_editable(message).map_err(|why| format!("the body can't be changed: {why}"))?;
    let text = match (&message.body().content, string_value(json)) {
        (Content::Json(_), _) | (Content::Text(_), None) => json.into(),
        (_, Some(text)) => text,
        (Content::Xml(..), None) => return Err("XML can't be written as it was from its JSON form; set .body to the new text, or use the editor".into()),
        (Content::Binary(_), None) => return Err("a binary body must be given in base64".into()),
    };
    apply(message, edited, Some(&text))
}

fn apply(
    message: &Inspected<'_>,
    head: &str,
    new_body: Option<&str>,
) -> Result<Option<Message>, String> {
    let original = message.message;
    let key =
        member(head, "routing_key").and_then(fields::bytes).ok_or("routing_key must be text")?;
    let headers = fields::table(
        member(head, "headers").unwrap_or("null"),
        message.headers(),
        Dialect::Document,
    )?;
    let headers = Some(headers.table())
        .filter(|table| !table.0.is_empty() || message.properties.headers.is_some());
    let properties = properties::encode(
        member(head, "properties").unwrap_or("null"),
        headers,
        Dialect::Document,
    )?;
    let body = new_body.map(|text| body::encode(message, text)).transpose()?;
    let edited = Message::new(
        original.exchange(),
        &key,
        &properties,
        body.as_deref().unwrap_or(original.body()),
    )
    .map_err(|error| error.to_string())?;
    Ok((edited.fingerprint() != original.fingerprint()).then_some(edited))
}
