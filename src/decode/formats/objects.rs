//! Languages' own object serialisations. Loading one runs code, so qx only picks out the text.

use crate::message::wire::BASE64;
use base64::Engine;

const SHORTEST_STRING: usize = 3;

/// The runs of readable text, one a line.
pub fn strings(bytes: &[u8]) -> String {
    let runs = bytes
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().split(|c: char| c.is_control() && c != '\n' && c != '\t'));
    runs.map(str::trim).filter(|run| run.len() >= SHORTEST_STRING).collect::<Vec<_>>().join("\n")
}

/// Symfony escapes the serialised object with backslashes, and wraps it in base64 if it isn't UTF-8.
pub fn is_php(bytes: &[u8]) -> bool {
    const BASE64_START: &[u8] = b"TzozNjpcIlN5bWZvbnlcXENvbXBvbmVudFxcTWVzc2VuZ2Vy";
    bytes.starts_with(br#"O:36:\"Symfony"#) || bytes.starts_with(BASE64_START)
}

pub fn php(text: &str) -> String {
    let unwrapped = BASE64.decode(text);
    let text = unwrapped.as_deref().map_or(text.into(), String::from_utf8_lossy);
    let mut chars = text.chars();
    // `\0` marks private properties' names; a space reads better.
    let unescaped = || match chars.next()? {
        '\\' => chars.next().map(|escaped| if escaped == '0' { ' ' } else { escaped }),
        plain => Some(plain),
    };
    std::iter::from_fn(unescaped).collect()
}
