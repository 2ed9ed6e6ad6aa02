//! Writes JSON that is safe to print on a terminal.

use std::fmt;
use std::io::Write;

use crate::display::is_unsafe;
use crate::message::wire::put_quoted_base64;

pub fn write_string(out: &mut Vec<u8>, text: &str) {
    if needs_no_extra_escapes(text) {
        _ = serde_json::to_writer(out, text);
    } else {
        write_escaping_unsafe(out, &serde_json::Value::from(text).to_string());
    }
}

/// A string if it is UTF-8.
pub fn write_text(out: &mut Vec<u8>, bytes: &[u8]) {
    match str::from_utf8(bytes) {
        Ok(text) => write_string(out, text),
        Err(_) => write_bytes(out, bytes),
    }
}

pub fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(br#"{"base64":"#);
    put_quoted_base64(out, bytes);
    out.push(b'}');
}

/// JSON has no NaN or infinity, so those are strings.
pub fn write_float(out: &mut Vec<u8>, number: impl Into<f64> + fmt::Debug + Copy) {
    _ = if number.into().is_finite() {
        write!(out, "{number:?}")
    } else {
        write!(out, r#""{number:?}""#)
    };
}

pub fn write_list<T>(
    out: &mut Vec<u8>,
    brackets: &[u8; 2],
    items: impl Iterator<Item = T>,
    mut write_item: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(brackets[0]);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_item(out, item);
    }
    out.push(brackets[1]);
}

fn needs_no_extra_escapes(text: &str) -> bool {
    crate::decode::blocks::all(text.as_bytes(), |block| block.at_most(b'~') == u32::MAX)
}

/// JSON allows DEL, C1 controls and direction overrides raw in strings; a terminal would obey them.
pub fn write_escaping_unsafe(out: &mut Vec<u8>, json: &str) {
    if needs_no_extra_escapes(json) {
        return out.extend_from_slice(json.as_bytes());
    }
    let mut written = 0;
    for (at, c) in json.char_indices().filter(|&(_, c)| c >= '\x7f' && is_unsafe(c)) {
        out.extend_from_slice(&json.as_bytes()[written..at]);
        _ = write!(out, "\\u{:04x}", c as u32);
        written = at + c.len_utf8();
    }
    out.extend_from_slice(&json.as_bytes()[written..]);
}
