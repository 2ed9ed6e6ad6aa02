use std::borrow::Cow;
use std::cmp::Ordering;

use crate::decode::json::{string_value, write_string};

/// What an expression gave for one message, as JSON text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub String);

impl Value {
    pub fn null() -> Self {
        Self("null".into())
    }

    pub fn of_text(text: Option<impl AsRef<str>>) -> Self {
        text.map_or_else(Self::null, |text| {
            let mut json = Vec::new();
            write_string(&mut json, text.as_ref());
            Self(String::from_utf8(json).unwrap_or_default())
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        crate::decode::json::write_escaping_unsafe(out, &self.0);
    }

    pub fn is_null(&self) -> bool {
        self.0 == "null"
    }

    /// A string without its quotes, and nothing for null.
    pub fn text(&self) -> Cow<'_, str> {
        if self.is_null() {
            "".into()
        } else {
            string_value(&self.0).unwrap_or(self.0.as_str().into())
        }
    }

    pub fn sort_key(&self) -> SortKey {
        let text = self.text();
        // XML and regex captures give their numbers as strings.
        match text.parse::<f64>() {
            _ if self.is_null() => SortKey::Missing,
            Ok(number) if number.is_finite() => SortKey::Number(number, text.parse().unwrap_or(0)),
            _ => SortKey::Text(text.into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum SortKey {
    /// With its exact value if it is whole: long ids differ past a float's digits.
    Number(f64, i128),
    Text(String),
    Missing,
}

impl SortKey {
    /// Missing values come last, whichever the direction.
    pub fn order(&self, other: &Self, descending: bool) -> Ordering {
        let order = self.partial_cmp(other).unwrap_or(Ordering::Equal);
        if descending && *self != Self::Missing && *other != Self::Missing {
            order.reverse()
        } else {
            order
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_as_numbers_and_missing_comes_last() {
        let sorted = |descending| {
            let mut values =
                ["null", "\"b\"", "\"10\"", "9.5", "9007199254740993", "9007199254740992"];
            values.sort_by(|a, b| {
                Value(a.to_string()).sort_key().order(&Value(b.to_string()).sort_key(), descending)
            });
            values.join(" ")
        };
        assert_eq!(sorted(false), r#"9.5 "10" 9007199254740992 9007199254740993 "b" null"#);
        assert_eq!(sorted(true), r#""b" 9007199254740993 9007199254740992 "10" 9.5 null"#);
    }
}
