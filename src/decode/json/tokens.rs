//! Splits JSON text into tokens. It checks nothing, and stops where the text stops making sense.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Open,
    Close,
    Comma,
    Colon,
    String,
    Number,
    Literal,
}

pub struct Tokens<'a>(pub &'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = (Token, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.0.trim_ascii_start();
        let bytes = rest.as_bytes();
        let word = || {
            let ends_word = |b: &u8| matches!(b, b',' | b']' | b'}') || b.is_ascii_whitespace();
            bytes.iter().position(ends_word).unwrap_or(bytes.len())
        };
        let (token, len) = match bytes.first()? {
            b'{' | b'[' => (Token::Open, 1),
            b'}' | b']' => (Token::Close, 1),
            b',' => (Token::Comma, 1),
            b':' => (Token::Colon, 1),
            b'"' => (Token::String, string_len(bytes)?),
            b't' | b'f' | b'n' => (Token::Literal, word()),
            _ => (Token::Number, word()),
        };
        let (text, after) = rest.split_at_checked(len)?;
        self.0 = after;
        Some((token, text))
    }
}

impl<'a> Tokens<'a> {
    /// Takes one whole value; `None` at a closing bracket.
    pub fn value(&mut self) -> Option<&'a str> {
        let start = self.0.trim_ascii_start();
        let len = match start.as_bytes().first()? {
            b'{' | b'[' => container_len(start.as_bytes())?,
            _ => {
                return self
                    .next()
                    .filter(|(token, _)| *token != Token::Close)
                    .map(|(_, text)| text);
            }
        };
        let (value, rest) = start.split_at_checked(len)?;
        self.0 = rest;
        Some(value)
    }
}

fn container_len(json: &[u8]) -> Option<usize> {
    super::brackets::find_depth(json, |depth| depth == 0)
}

/// An object's keys and values, or an array's items with no key.
pub fn members(value: &str) -> impl Iterator<Item = (Option<Cow<'_, str>>, &str)> {
    let mut tokens = Tokens(value);
    let opener = tokens.next().map(|(_, text)| text);
    let mut has_more = matches!(opener, Some("{" | "["));
    std::iter::from_fn(move || {
        let first = has_more.then(|| tokens.value())??;
        let member = match opener {
            Some("{") => (string_value(first), tokens.next().and_then(|_colon| tokens.value())?),
            _ => (None, first),
        };
        has_more = tokens.next()?.0 == Token::Comma;
        Some(member)
    })
}

pub fn member<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    members(object).find(|(key, _)| key.as_deref() == Some(name)).map(|(_, value)| value)
}

/// What a string token says.
pub fn string_value(token: &str) -> Option<Cow<'_, str>> {
    let inside = token.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') {
        serde_json::from_str::<String>(token).ok().map(Into::into)
    } else {
        Some(inside.into())
    }
}

fn string_len(bytes: &[u8]) -> Option<usize> {
    let mut end = 1;
    loop {
        end += super::skip_in_string(bytes.get(end..)?);
        match bytes.get(end)? {
            b'"' => return Some(end + 1),
            b'\\' => end += 2,
            _ => end += 1,
        }
    }
}

/// Appends `json` with each string's escapes resolved.
pub fn write_unescaped(out: &mut Vec<u8>, json: &[u8]) {
    for (token, text) in Tokens(str::from_utf8(json).unwrap_or_default()) {
        match string_value(text).filter(|_| token == Token::String) {
            Some(value) => out.extend([b"\"", value.as_bytes(), b"\""].into_iter().flatten()),
            None => out.extend_from_slice(text.as_bytes()),
        }
    }
}
