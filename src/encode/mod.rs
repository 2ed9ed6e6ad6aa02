//! Makes messages: from JSON, from an edit, or from a dead letter. No I/O.

mod body;
pub mod compose;
pub mod edit;
pub mod fields;
mod packed;
pub mod properties;
pub mod replay;
#[cfg(test)]
mod tests;
mod trees;

use crate::decode::json::{Token, Tokens, string_value};

/// Whether two JSON texts say the same, digit for digit, however they are spaced and escaped.
fn is_same(a: &str, b: &str) -> bool {
    let meaning = |(token, text)| {
        if token == Token::String {
            (true, string_value(text).unwrap_or(text.into()))
        } else {
            // jq drops the sign of a zero that it never touched.
            (false, if text == "-0" { "0" } else { text }.into())
        }
    };
    a == b || Tokens(a).map(meaning).eq(Tokens(b).map(meaning))
}

/// What `write` writes.
fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).unwrap_or_default()
}
