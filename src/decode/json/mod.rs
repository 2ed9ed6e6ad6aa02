//! JSON handled as text, so that digits, key order and duplicate keys stay as they were sent.

mod brackets;
mod escapes;
mod tokens;
mod write;

use std::borrow::Cow;

use serde::de::IgnoredAny;

pub use escapes::skip_in_string;
pub use tokens::{Token, Tokens, member, members, string_value, write_unescaped};
pub use write::{
    write_bytes, write_escaping_unsafe, write_float, write_list, write_string, write_text,
};

/// Deeper documents are refused: most other readers couldn't take them either.
pub const MAX_DEPTH: usize = 100;

/// Text that is known to be one JSON value, of a depth that is safe to recurse into.
#[derive(Clone, Debug, PartialEq)]
pub struct Json<'a>(Cow<'a, str>);

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    #[error("{} {MAX_DEPTH} levels", super::formats::TOO_DEEP)]
    TooDeep,
}

impl<'a> Json<'a> {
    /// Gives the text back if it isn't JSON.
    pub fn parse(text: Cow<'a, str>) -> Result<Self, (Cow<'a, str>, JsonError)> {
        match Self::check(&text) {
            Ok(()) => Ok(Self(text)),
            Err(error) => Err((text, error)),
        }
    }

    pub fn check(text: &str) -> Result<(), JsonError> {
        serde_json::from_str::<IgnoredAny>(text)?;
        if is_too_deep(text.as_bytes()) { Err(JsonError::TooDeep) } else { Ok(()) }
    }

    /// For what this crate's own writers made.
    pub fn written(bytes: Vec<u8>) -> Self {
        Self(String::from_utf8(bytes).unwrap_or_else(|_| "null".into()).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn tokens(&self) -> Tokens<'_> {
        Tokens(&self.0)
    }

    /// Appends the value on one line.
    pub fn write_line(&self, out: &mut Vec<u8>) {
        if memchr::memchr3(b'\n', b'\r', b'\t', self.0.as_bytes()).is_none() {
            write_escaping_unsafe(out, self.0.trim_ascii());
        } else {
            self.tokens().for_each(|(_, text)| write_escaping_unsafe(out, text));
        }
    }

    /// Indented, with every token as it is.
    pub fn pretty(&self) -> String {
        let (mut out, mut depth, mut tokens) = (Vec::new(), 0, self.tokens().peekable());
        while let Some((token, text)) = tokens.next() {
            write_escaping_unsafe(&mut out, text);
            let closes = matches!(tokens.peek(), Some((Token::Close, _)));
            out.extend((token == Token::Colon).then_some(b' '));
            if (token == Token::Open) != closes || token == Token::Comma {
                depth = depth + usize::from(token == Token::Open) - usize::from(closes);
                out.extend(std::iter::once(b'\n').chain(std::iter::repeat_n(b' ', 2 * depth)));
            }
        }
        String::from_utf8(out).unwrap_or_default()
    }

    /// With each string value that holds a JSON object or array replaced by that.
    pub fn with_nested_opened(&self) -> Json<'static> {
        let mut out = String::new();
        open_nested(&mut out, &self.0, 0);
        Json(out.into())
    }
}

fn open_nested(out: &mut String, json: &str, mut depth: usize) {
    let mut tokens = Tokens(json).peekable();
    while let Some((token, text)) = tokens.next() {
        depth = depth + usize::from(token == Token::Open) - usize::from(token == Token::Close);
        let is_value = token == Token::String && !matches!(tokens.peek(), Some((Token::Colon, _)));
        let inside = (is_value && depth < MAX_DEPTH).then(|| string_value(text)).flatten();
        match inside.filter(|inside| {
            inside.trim_start().starts_with(['{', '[', '"']) && Json::check(inside).is_ok()
        }) {
            Some(nested) => open_nested(out, &nested, depth + 1),
            None => out.push_str(text),
        }
    }
}

fn is_too_deep(json: &[u8]) -> bool {
    json.len() > 2 * MAX_DEPTH
        && brackets::find_depth(json, |depth| depth > MAX_DEPTH as isize).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::display::is_unsafe;

    fn one_line(text: &str) -> String {
        let mut out = Vec::new();
        Json::parse(text.into()).unwrap().write_line(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn digits_order_and_duplicates_survive() {
        let sent =
            "{\r\n \"z\": 1.50,\n\t\"a\": [12345678901234567890123, 1E400], \"z\": \"a \\\" b\"}\n";
        assert_eq!(
            one_line(sent),
            r#"{"z":1.50,"a":[12345678901234567890123,1E400],"z":"a \" b"}"#
        );
    }

    #[test]
    fn depth_is_limited() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Json::check(&nested(MAX_DEPTH)).is_ok());
        assert!(matches!(Json::check(&nested(500_000)), Err(JsonError::TooDeep)));
        assert!(Json::check(&format!(r#"["\"{}"]"#, "[{".repeat(500))).is_ok());
    }

    #[test]
    fn json_inside_strings_opens_at_any_level() {
        let sent = r#"{"[1]":"{\"a\":\"[2]\"}","b":"[not json","c":"5"}"#;
        let opened = Json::parse(sent.into()).unwrap().with_nested_opened();
        assert_eq!(opened.as_str(), r#"{"[1]":{"a":[2]},"b":"[not json","c":"5"}"#);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn brackets_in_strings_count_for_nothing(parts in prop::collection::vec((0..12isize, r#"[\]\[{}"\\aé]{0,40}"#), 1..9)) {
            let json = parts.iter().fold("0".to_owned(), |inner, (depth, text)| format!("{}[{},{inner}]{}", "[".repeat(*depth as usize), json!(text), "]".repeat(*depth as usize)));
            let deepest: isize = parts.iter().map(|(depth, _)| depth + 1).sum();
            let find = |sought: isize| brackets::find_depth(format!("{json}]").as_bytes(), |depth| depth == sought);
            prop_assert!(find(deepest).is_some() && find(deepest + 1).is_none());
            prop_assert_eq!(find(0), Some(json.len()));
        }

        #[test]
        fn one_line_means_the_same_and_is_safe(key in "(?s).*", text in "(?s).*", number: i64) {
            let value = json!({ key: [text, number, null, { "": true }] });
            let line = one_line(&serde_json::to_string_pretty(&value).unwrap());
            prop_assert!(!line.contains(is_unsafe));
            prop_assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
        }

        #[test]
        fn strings_round_trip_safely(text in "(?s).*") {
            let mut out = Vec::new();
            write_string(&mut out, &text);
            prop_assert!(!str::from_utf8(&out).unwrap().contains(is_unsafe));
            prop_assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
        }
    }
}
