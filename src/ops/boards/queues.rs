//! The queue list, whole or folded into groups.

use std::collections::BTreeMap;
use std::str::FromStr;

use regex::Regex;
use serde_json::{Value, json};

use super::listing::Unit::*;
use super::listing::column;
use super::{Column, Listing, Row};
use crate::broker::management::QueueSummary;

#[rustfmt::skip]
const COLUMNS: &[Column] = &[
    column("name", "Name", "", Text, 10),
    column("type", "Type", "", Text, 6),
    column("state", "State", "", Text, 3),
    column("ready", "Ready", "", Count, 9),
    column("unacked", "Unack", "", Count, 8),
    column("total", "Total", "", Count, 2),
    column("consumers", "Cons", "", Count, 7),
    column("publish_rate", "In/s", "", Rate, 5),
    column("deliver_rate", "Out/s", "", Rate, 4),
    column("ack_rate", "Ack/s", "", Rate, 1),
    column("queues", "Queues", "", Count, 7),
];

/// What names have in common: the pattern's first group, or else all that it matches.
#[derive(Clone, Debug)]
pub struct Folding(Regex);

impl FromStr for Folding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pattern = if text == "prefix" { r"^.[^._:/-]*" } else { text };
        Regex::new(pattern).map(Self).map_err(|error| {
            error.to_string().lines().last().unwrap_or_default().replace("error: ", "")
        })
    }
}

impl Folding {
    /// Such as `orders*`.
    pub fn group_of(&self, name: &str) -> Option<String> {
        let found = self.0.captures(name).and_then(|groups| groups.get(1).or(groups.get(0)))?;
        let star = |is_more| if is_more { "*" } else { "" };
        Some(
            [
                star(found.start() > 0),
                found.as_str(),
                star(found.end() < name.len() || found.start() == 0),
            ]
            .concat(),
        )
    }
}

fn row(queue: &QueueSummary) -> Row {
    let kind = queue.kind.as_ref().map(|kind| kind.as_str());
    let cells = [
        json!(queue.name),
        json!(kind),
        json!(queue.state),
        json!(queue.ready),
        json!(queue.unacked),
        json!(queue.total),
        json!(queue.consumers),
        json!(queue.publish_rate),
        json!(queue.deliver_rate),
        json!(queue.ack_rate),
    ];
    Row::new(cells.into()).alarming(!matches!(
        queue.state.as_deref(),
        None | Some("running" | "idle" | "live" | "flow")
    ))
}

pub fn listing<'a>(queues: impl IntoIterator<Item = &'a QueueSummary>) -> Listing {
    Listing { columns: &COLUMNS[..COLUMNS.len() - 1], rows: queues.into_iter().map(row).collect() }
}

/// A queue that would be alone in its group stays as it is.
pub fn folded(queues: &[QueueSummary], folding: &Folding) -> Listing {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    queues.iter().for_each(|queue| {
        groups.entry(folding.group_of(&queue.name).ok_or(&queue.name)).or_default().push(row(queue))
    });
    let mut rows: Vec<_> = groups
        .into_iter()
        .filter_map(|(name, members)| {
            let count = members.len();
            let mut row = members.into_iter().reduce(add)?;
            row.cells.push(count.into());
            if let (Ok(name), 2..) = (name, count) {
                // No queue's name has a line break.
                (row.id, row.cells[0]) = (format!("\n{name}"), name.into());
            }
            Some(row)
        })
        .collect();
    rows.sort_by(|a, b| a.cells[0].as_str().cmp(&b.cells[0].as_str()));
    Listing { columns: COLUMNS, rows }
}

/// The group that a row of [`folded`] stands for, if it is one.
pub fn group(row: &Row) -> Option<&str> {
    row.id.strip_prefix('\n')
}

fn add(mut sum: Row, more: Row) -> Row {
    for ((own, other), column) in sum.cells.iter_mut().zip(more.cells).zip(COLUMNS) {
        *own = match column.unit {
            Count => own.as_u64().zip(other.as_u64()).map(|(own, other)| own + other).into(),
            // The broker has no rate for a queue that has had no traffic.
            Rate => own
                .as_f64()
                .into_iter()
                .chain(other.as_f64())
                .reduce(|own, other| own + other)
                .into(),
            _ if *own == other => other,
            _ => Value::from("mixed"),
        };
    }
    Row { level: sum.level.max(more.level), ..sum }
}

#[cfg(test)]
#[test]
fn groups_add_up_and_an_unknown_count_stays_unknown() {
    let queues = [
        ("a.1", Some(1)),
        ("a.2.dlq", Some(2)),
        ("b.dlq", Some(4)),
        ("c-1", None),
        ("c-2", Some(8)),
    ]
    .map(|(name, ready)| QueueSummary { name: name.into(), ready, ..QueueSummary::default() });
    let fold = |by: &str| {
        folded(&queues, &by.parse().unwrap())
            .rows
            .iter()
            .map(|row| json!([row.cells[0], row.cells[3]]))
            .collect::<Value>()
    };
    assert_eq!(fold("prefix"), json!([["a*", 3], ["b.dlq", 4], ["c*", null]]));
    assert_eq!(fold(r"\.dlq$"), json!([["*.dlq", 6], ["a.1", 1], ["c-1", null], ["c-2", 8]]));
}
