//! The broker's own record of dead-lettering.

use jiff::Timestamp;
use serde::Serialize;

use crate::display;
use crate::message::{Field, Table};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Death {
    pub queue: String,
    /// `rejected`, `expired`, `maxlen` or `delivery_limit`.
    pub reason: String,
    pub count: i64,
    /// Of the first such death.
    pub time: Option<Timestamp>,
    pub exchange: Option<String>,
    pub routing_key: Option<String>,
}

impl Death {
    /// Oldest first.
    pub(super) fn all_in(headers: Table<'_>) -> Vec<Self> {
        let Some(Field::Array(entries)) = headers.get("x-death") else { return Vec::new() };
        let mut deaths: Vec<_> = entries.items().filter_map(Self::of).collect();
        deaths.reverse();
        deaths
    }

    fn of(entry: Field<'_>) -> Option<Self> {
        let Field::Table(entry) = entry else { return None };
        let time = match entry.get("time") {
            Some(Field::Timestamp(raw)) => display::moment(raw),
            other => other.and_then(|time| display::moment(time.as_integer()?.try_into().ok()?)),
        };
        let routing_key = match entry.get("routing-keys") {
            Some(Field::Array(keys)) => keys.items().next().and_then(Field::as_text),
            _ => None,
        };
        Some(Self {
            queue: entry.text("queue")?.into(),
            reason: entry.text("reason")?.into(),
            count: entry.get("count").and_then(Field::as_integer).unwrap_or(1),
            time,
            exchange: entry.text("exchange").map(Into::into),
            routing_key: routing_key.map(Into::into),
        })
    }

    pub(super) fn is_by_consumer(&self) -> bool {
        matches!(self.reason.as_str(), "rejected" | "delivery_limit")
    }
}
