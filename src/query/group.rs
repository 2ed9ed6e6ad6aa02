//! Counts messages by a key.

use std::collections::HashMap;

use jiff::Timestamp;

use super::mask::mask;
use super::{Column, Context, Halt, SyntaxError, Value};
use crate::decode::{self, Inspected};

/// An error's key is its start: what follows is most often a dump of the message.
const LONGEST_ERROR: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub enum GroupBy {
    Error,
    /// By body, leaving out those that come once.
    Duplicate,
    Column(Column),
}

impl GroupBy {
    pub fn parse(typed: &str) -> Result<Self, SyntaxError> {
        Ok(match typed.to_lowercase().as_str() {
            "error" => Self::Error,
            "duplicate" | "duplicates" => Self::Duplicate,
            _ => Self::Column(Column::built_in(typed).map_or_else(|| Column::parse(typed), Ok)?),
        })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Error => "error",
            Self::Duplicate => "duplicate",
            Self::Column(column) => &column.name,
        }
    }

    pub fn key(&self, message: &Inspected<'_>, context: &mut Context<'_>) -> Result<Value, Halt> {
        match self {
            Self::Column(column) => column.value(message, context),
            Self::Error => Ok(Value::of_text(message.failure().map(|failure| {
                let error = failure.headline();
                mask(&error[..error.floor_char_boundary(LONGEST_ERROR)]).into_owned()
            }))),
            Self::Duplicate => {
                let body = message.body();
                // Only the strings of these are shown, and two that differ can share them all.
                let is_partial =
                    matches!(body.format, decode::Format::Pickle | decode::Format::Java)
                        || body.problem.is_some();
                let hash = xxhash_rust::xxh3::xxh3_128(if is_partial {
                    message.message.body()
                } else {
                    body.bytes()
                });
                Ok(Value::of_text(Some(format!(
                    "{} [{:020x}]",
                    decode::preview(body.bytes(), 60),
                    hash >> 48
                ))))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group<M> {
    pub key: Value,
    pub count: u64,
    pub first_seen: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    pub members: Vec<M>,
}

impl<M> Group<M> {
    pub fn label(&self) -> std::borrow::Cow<'_, str> {
        if self.key.is_null() { "(none)".into() } else { self.key.text() }
    }
}

/// `M` stands for a member; `()` takes no memory.
pub struct Groups<M> {
    /// With each one's rank by first appearance.
    by_key: HashMap<Value, (usize, Group<M>)>,
}

impl<M> Default for Groups<M> {
    fn default() -> Self {
        Self { by_key: HashMap::new() }
    }
}

impl<M> Groups<M> {
    pub fn add(&mut self, key: Value, time: Option<Timestamp>, member: M) {
        let rank = self.by_key.len();
        let empty = || {
            (
                rank,
                Group {
                    key: Value(String::new()),
                    count: 0,
                    first_seen: None,
                    last_seen: None,
                    members: Vec::new(),
                },
            )
        };
        let (_, group) = self.by_key.entry(key).or_insert_with(empty);
        group.count += 1;
        group.first_seen = group.first_seen.into_iter().chain(time).min();
        group.last_seen = group.last_seen.max(time);
        group.members.push(member);
    }

    /// Largest first.
    pub fn finish(self, by: &GroupBy) -> Vec<Group<M>> {
        let least = if *by == GroupBy::Duplicate { 2 } else { 1 };
        let mut groups: Vec<_> =
            self.by_key.into_iter().filter(|(_, (_, group))| group.count >= least).collect();
        groups.sort_unstable_by_key(|(_, (rank, group))| (std::cmp::Reverse(group.count), *rank));
        groups.into_iter().map(|(key, (_, group))| Group { key, ..group }).collect()
    }
}
