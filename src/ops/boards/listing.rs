//! Rows of anything, with the one way to find and sort them.

use std::cmp::Ordering;

use serde_json::Value;

use super::Place;
use crate::broker::management::Record;
use crate::display;
use crate::ops::Level;
use crate::ops::admin::Alteration;
use crate::query::fuzzy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Text,
    Flag,
    /// A list or a table.
    Json,
    Count,
    /// A count that only some rows have.
    OwnCount,
    Bytes,
    Seconds,
    /// From 0 to 1.
    Share,
    Rate,
    ByteRate,
}

#[derive(Debug)]
pub struct Column {
    /// As JSON and CSV name it.
    pub key: &'static str,
    pub heading: &'static str,
    /// Where a record has it.
    pub(super) path: &'static str,
    pub unit: Unit,
    /// When space runs out, the lowest goes first. 0 is only for details, JSON and CSV, and
    /// comes after the others.
    pub priority: u8,
}

#[derive(Clone, Debug)]
pub struct Row {
    /// Tells it from the others, from one refresh to the next.
    pub id: String,
    /// One for each column. Null is unknown.
    pub cells: Vec<Value>,
    pub level: Level,
    pub link: Option<Place>,
    /// What deletes or closes it.
    pub removal: Option<Alteration>,
    /// More than fits on a line.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub columns: &'static [Column],
    pub rows: Vec<Row>,
}

/// Text ascends and numbers descend, which puts the interesting rows first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    pub column: usize,
    pub reversed: bool,
}

pub(super) const fn column(
    key: &'static str,
    heading: &'static str,
    path: &'static str,
    unit: Unit,
    priority: u8,
) -> Column {
    Column { key, heading, path, unit, priority }
}

impl Unit {
    pub fn is_number(self) -> bool {
        !matches!(self, Self::Text | Self::Flag | Self::Json)
    }

    pub fn show(self, value: &Value) -> String {
        let (whole, real) = (value.as_u64().unwrap_or_default(), value.as_f64());
        match (self, value) {
            (Self::OwnCount, Value::Null) => String::new(),
            (_, Value::Null) => display::count_or_unknown(None),
            (Self::Count | Self::OwnCount, _) => {
                value.as_u64().map_or_else(|| value.to_string(), display::count)
            }
            (Self::Bytes, _) => display::size(whole),
            (Self::Seconds, _) => display::span(whole),
            (Self::Share, _) => {
                display::percent((real.unwrap_or_default().min(1e3) * 1e4) as u64, 10_000)
            }
            (Self::Rate, _) => display::rate(real),
            (Self::ByteRate, _) => display::size(real.unwrap_or_default() as u64) + "/s",
            (_, Value::Bool(flag)) => if *flag { "yes" } else { "no" }.into(),
            (_, Value::Array(items)) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
            (_, Value::Object(map)) => map
                .iter()
                .map(|(key, value)| format!("{key}={}", plain(value)))
                .collect::<Vec<_>>()
                .join(", "),
            _ => plain(value),
        }
    }
}

pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl Column {
    pub(super) fn read(&self, record: &Record) -> Value {
        match record.at(self.path) {
            value if self.unit.is_number() && !value.is_number() => Value::Null,
            value => value.clone(),
        }
    }
}

impl Row {
    pub(super) fn of(columns: &[Column], record: &Record) -> Self {
        Self::new(columns.iter().map(|column| column.read(record)).collect())
    }

    pub(super) fn new(cells: Vec<Value>) -> Self {
        let id = cells.first().map(plain).unwrap_or_default();
        Self { id, cells, level: Level::Info, link: None, removal: None, notes: Vec::new() }
    }

    pub(super) fn alarming(self, is_so: bool) -> Self {
        Self { level: if is_so { Level::Error } else { self.level }, ..self }
    }
}

impl Listing {
    pub(super) fn of(
        columns: &'static [Column],
        records: &[Record],
        finish: impl Fn(Row, &Record) -> Row,
    ) -> Self {
        Self {
            columns,
            rows: records.iter().map(|record| finish(Row::of(columns, record), record)).collect(),
        }
    }

    /// By its key or heading, descending or ascending as [`Order`] has it, and the other way after a `-`.
    pub fn order_named(&self, name: &str) -> Option<Order> {
        let bare = name.trim_start_matches('-');
        let is_it = |column: &Column| {
            column.key.eq_ignore_ascii_case(bare) || column.heading.eq_ignore_ascii_case(bare)
        };
        self.columns.iter().position(is_it).map(|column| Order { column, reversed: bare != name })
    }

    /// The rows to show, by index. `find` is fuzzy on the first column, and exact on other text.
    pub fn arrange(&self, find: &str, order: Option<Order>) -> Vec<usize> {
        let names = self.rows.iter().map(|row| row.cells[0].as_str().unwrap_or_default());
        self.extend_and_sort(fuzzy::rank(find, names.enumerate()), find, order)
    }

    /// As [`Self::arrange`], but `find` must be a substring. In the first column it ignores case
    /// unless it has a capital.
    pub fn arrange_by_substring(&self, find: &str, order: Option<Order>) -> Vec<usize> {
        let is_case_sensitive = find.contains(char::is_uppercase);
        let is_match = |&index: &usize| {
            let name = self.rows[index].cells[0].as_str().unwrap_or_default();
            if is_case_sensitive { name.contains(find) } else { name.to_lowercase().contains(find) }
        };
        self.extend_and_sort((0..self.rows.len()).filter(is_match).collect(), find, order)
    }

    /// Adds to `shown` the rows that have `find` in another text column, and sorts by `order`.
    fn extend_and_sort(
        &self,
        mut shown: Vec<usize>,
        find: &str,
        order: Option<Order>,
    ) -> Vec<usize> {
        if shown.len() < self.rows.len() {
            let (mut is_shown, sought) = (vec![false; self.rows.len()], find.to_lowercase());
            shown.iter().for_each(|&index| is_shown[index] = true);
            let has_it = |row: &Row| {
                row.cells[1..]
                    .iter()
                    .filter_map(Value::as_str)
                    .any(|text| text.to_lowercase().contains(&sought))
            };
            shown.extend(
                (0..self.rows.len()).filter(|&index| !is_shown[index] && has_it(&self.rows[index])),
            );
        }
        if let Some(Order { column, reversed }) = order {
            let cell = |index: usize| &self.rows[index].cells[column];
            shown.sort_by(|&a, &b| {
                let order = compare(cell(a), cell(b));
                cell(a).is_null().cmp(&cell(b).is_null()).then(if reversed {
                    order.reverse()
                } else {
                    order
                })
            });
        }
        shown
    }
}

fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Number(_), _) | (_, Value::Number(_)) => {
            b.as_f64().unwrap_or(f64::MIN).total_cmp(&a.as_f64().unwrap_or(f64::MIN))
        }
        (Value::String(a), Value::String(b)) => a.cmp(b),
        _ => plain(a).cmp(&plain(b)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_sorts_last_either_way_and_find_reaches_other_text() {
        const COLUMNS: &[Column] = &[
            column("name", "Name", "name", Unit::Text, 1),
            column("user", "User", "user", Unit::Text, 1),
            column("ready", "Ready", "ready", Unit::Count, 1),
        ];
        let records = [
            json!({"name": "a", "ready": ""}),
            json!({"name": "billing", "ready": 1}),
            json!({"name": "c", "user": "Bill", "ready": 2}),
        ];
        let listing = Listing::of(COLUMNS, &records.map(Record), |row, _| row);
        assert_eq!(listing.arrange("", listing.order_named("ready")), [2, 1, 0]);
        assert_eq!(listing.arrange("", listing.order_named("-READY")), [1, 2, 0]);
        assert_eq!(listing.arrange("bill", None), [1, 2]);
        assert_eq!(listing.arrange("blg", None), [1]);
    }
}
