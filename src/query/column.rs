//! Values measured off each message: for columns, and to sort and group by.

use std::cell::RefCell;

use regex::bytes::Regex;

use super::value::SortKey;
use super::{Context, Halt, Jq, JqError, SyntaxError, Value, filter};
use crate::decode::Inspected;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// `NAME=EXPR`, or just the name of a built-in one.
    pub definition: String,
    measure: Measure,
}

#[derive(Clone)]
enum Measure {
    BuiltIn(fn(&Inspected<'_>) -> Value),
    Jq(Jq),
    Capture(Regex),
}

type BuiltIn = (&'static str, fn(&Inspected<'_>) -> Value);

const BUILT_IN: [BuiltIn; 9] = [
    ("position", |message| Value(message.position.to_string())),
    ("queue", |message| Value::of_text(Some(&message.lens.queue))),
    ("time", |message| Value::of_text(message.time().map(|time| format!("{time:.3}")))),
    ("routing_key", |message| {
        Value::of_text(Some(crate::display::line(message.message.routing_key())))
    }),
    ("origin", |message| {
        Value::of_text(message.failure().and_then(|failure| failure.origin.as_ref()))
    }),
    ("error", |message| Value::of_text(message.failure().map(|failure| failure.headline()))),
    ("type", |message| Value::of_text(message.message_type())),
    ("body", |message| Value::of_text(Some(crate::decode::preview(message.body().bytes(), 100)))),
    ("size", |message| Value(message.message.body().len().to_string())),
];

impl Column {
    /// `NAME=JQ`, or `NAME=~REGEX` for the regex's first group. Without a name, jq names itself.
    pub fn parse(definition: &str) -> Result<Self, SyntaxError> {
        let is_name = |name: &str| {
            !name.trim().is_empty()
                && !name.starts_with(['.', '~'])
                && !name.contains(['(', '"', '|'])
        };
        let (name, expression) = match definition.split_once('=') {
            Some((name, expression)) if is_name(name) && !expression.starts_with('=') => {
                (name.trim(), expression.trim_start())
            }
            _ => (
                definition
                    .rsplit(['.', '"'])
                    .find(|part| part.contains(char::is_alphabetic))
                    .unwrap_or("value"),
                definition,
            ),
        };
        let between_slashes = expression.strip_prefix('/').and_then(|rest| rest.strip_suffix('/'));
        let measure = match expression.strip_prefix('~').or(between_slashes) {
            Some(pattern) => filter::regex(pattern, false).map(Measure::Capture),
            None => match BUILT_IN.iter().find(|(own, _)| *own == expression) {
                Some((_, read)) => Ok(Measure::BuiltIn(*read)),
                None => Jq::compile(expression).map(Measure::Jq),
            },
        };
        let measure = measure.map_err(|error| error.within(definition))?;
        Ok(Self { name: name.into(), definition: format!("{name}={expression}"), measure })
    }

    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.into_iter().map(|(name, _)| name)
    }

    pub fn built_in(name: &str) -> Option<Self> {
        let (name, measure) =
            BUILT_IN.into_iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(Self {
            name: name.into(),
            definition: name.into(),
            measure: Measure::BuiltIn(measure),
        })
    }

    /// Null where the expression fails.
    pub fn value(&self, message: &Inspected<'_>, context: &mut Context<'_>) -> Result<Value, Halt> {
        match &self.measure {
            Measure::BuiltIn(measure) => Ok(measure(message)),
            Measure::Capture(regex) => {
                let found = RefCell::new(None);
                message.any_text(&mut context.scratch, |text| {
                    let capture = regex.captures(text).and_then(|groups| {
                        groups.iter().skip(1).flatten().next().or(groups.get(0))
                    });
                    found.replace(
                        capture.map(|capture| {
                            String::from_utf8_lossy(capture.as_bytes()).into_owned()
                        }),
                    );
                    capture.is_some()
                });
                Ok(Value::of_text(found.take()))
            }
            Measure::Jq(jq) => jq.value(message, context).or_else(|error| match error {
                JqError::Halted(halt) => Err(halt),
                JqError::Failed(why) => {
                    context.failure.get_or_insert(why);
                    Ok(Value::null())
                }
            }),
        }
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.definition == other.definition
    }
}

impl std::fmt::Debug for Column {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.definition.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sort {
    pub column: Column,
    pub descending: bool,
}

impl Sort {
    /// One of `columns`' names, a built-in column's, or jq; after a `-`, descending.
    pub fn parse(typed: &str, columns: &[Column]) -> Result<Self, SyntaxError> {
        let name = typed.strip_prefix('-').unwrap_or(typed);
        let column = match columns
            .iter()
            .find(|column| column.name == name)
            .cloned()
            .or_else(|| Column::built_in(name))
        {
            Some(column) => column,
            None if name.contains('.') => {
                Column::parse(name).map_err(|error| error.within(typed))?
            }
            None => {
                let names: Vec<_> = columns
                    .iter()
                    .map(|column| column.name.as_str())
                    .chain(BUILT_IN.map(|(name, _)| name))
                    .collect();
                return Err(SyntaxError::new(
                    format!("expected jq or one of {}", names.join(", ")),
                    typed,
                    0..typed.len(),
                ));
            }
        };
        Ok(Self { column, descending: name != typed })
    }

    /// As [`Self::parse`] reads it, given the same `columns`.
    pub fn typed(&self, columns: &[Column]) -> String {
        let column = if columns.contains(&self.column) {
            &self.column.name
        } else {
            &self.column.definition
        };
        format!("{}{column}", if self.descending { "-" } else { "" })
    }

    /// Stable, so that equal rows stay in the queue's order.
    pub fn apply<T>(&self, rows: Vec<(Value, T)>) -> impl Iterator<Item = T> + use<T> {
        let mut keyed: Vec<(SortKey, T)> =
            rows.into_iter().map(|(value, row)| (value.sort_key(), row)).collect();
        keyed.sort_by(|(a, _), (b, _)| a.order(b, self.descending));
        keyed.into_iter().map(|(_, row)| row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::Lens;
    use crate::message::Message;

    #[test]
    fn columns_come_from_jq_xml_or_a_capture() {
        let message = Message::new(
            b"",
            b"",
            b"\0\0",
            br#"<order id="7"><item>a</item><item>b</item></order>"#,
        )
        .unwrap();
        for (definition, name, value) in [
            (r#"id=.body.order["@id"]"#, "id", r#""7""#),
            (".body.order.item", "item", r#"["a","b"]"#),
            (".size == 50", "size == 50", "true"),
            ("first item = ~<item>(\\w)", "first item", r#""a""#),
            ("n=/\\d/", "n", r#""7""#),
            ("none=~zzz", "none", "null"),
        ] {
            let column = Column::parse(definition).unwrap();
            let measured = column.value(
                &Lens::default().inspect(1, &message),
                &mut Context::new(&Default::default()),
            );
            assert_eq!((column.name.as_str(), measured.unwrap().0.as_str()), (name, value));
        }
    }
}
