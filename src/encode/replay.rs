//! A dead letter as it was before it failed.

use crate::decode::Inspected;
use crate::message::{Field, Message, Properties, TableBuilder};

pub const REPLAYS: &str = "x-qx-replays";
/// Kept, they can make the broker drop the message later as a dead-letter cycle.
const DEATH_HEADERS: [&str; 3] = ["x-death", "x-first-death-", "x-last-death-"];

pub fn revived(dead: &Inspected<'_>) -> Result<Message, String> {
    let convention = dead.lens.conventions.convention_of(dead);
    let [wrapped_body, wrapped_properties] =
        convention.map_or(Ok([None, None]), |convention| convention.unwrap(dead))?;
    let unwrapped =
        wrapped_properties.map(|json| super::properties::of_foreign(&json, None)).transpose()?;
    let properties = unwrapped.as_deref().map_or(dead.properties, Properties::parse);

    let cleared = convention
        .into_iter()
        .flat_map(|convention| convention.clear.iter().map(String::as_str))
        .chain(DEATH_HEADERS)
        .chain([REPLAYS]);
    let (old, mut headers) = (properties.headers.unwrap_or_default(), TableBuilder::default());
    headers.copy(old, |key| {
        (!cleared.clone().any(|start| key.starts_with(start.as_bytes()))).then_some(key)
    });
    let replays = old.get(REPLAYS).and_then(Field::as_integer).unwrap_or(0).saturating_add(1);
    headers.push(REPLAYS.as_bytes(), Field::I64(replays));

    let key =
        dead.failure().and_then(|failure| failure.routing_key.as_ref().or(failure.origin.as_ref()));
    let key = key.map_or(dead.message.routing_key(), String::as_bytes);
    let body = wrapped_body.as_deref().map_or(dead.message.body(), str::as_bytes);
    Message::new(
        b"",
        key,
        &Properties { headers: Some(headers.table()), ..properties }.encode(),
        body,
    )
    .map_err(|error| error.to_string())
}
