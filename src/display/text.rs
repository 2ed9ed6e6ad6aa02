//! Broker text is data: it reaches a terminal with its control characters spelled out.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Whether a terminal might act on `c`, or reorder text around it, instead of showing it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Appends `c`, spelled out if it is unsafe.
pub fn escape_into(out: &mut String, c: char) {
    match c {
        _ if !is_unsafe(c) => out.push(c),
        '\t' | '\n' | '\r' => out.extend(c.escape_default()),
        _ if c.is_ascii() => _ = write!(out, "\\x{:02x}", c as u32),
        _ => out.extend(c.escape_unicode()),
    }
}

/// Any bytes as one safe line of text.
pub fn line<T: AsRef<[u8]> + ?Sized>(bytes: &T) -> Cow<'_, str> {
    let bytes = bytes.as_ref();
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(is_unsafe)
    {
        return text.into();
    }
    let mut out = String::with_capacity(bytes.len() + 8);
    for chunk in bytes.utf8_chunks() {
        chunk.valid().chars().for_each(|c| escape_into(&mut out, c));
        for byte in chunk.invalid() {
            _ = write!(out, "\\x{byte:02x}");
        }
    }
    out.into()
}

/// A safe line of at most `columns` cells, at a cost that doesn't grow with `bytes`.
pub fn line_within<T: AsRef<[u8]> + ?Sized>(bytes: &T, columns: usize) -> String {
    const BYTES_PER_CELL: usize = 16;
    let bytes = bytes.as_ref();
    let start = &bytes[..bytes.len().min((columns + 1) * BYTES_PER_CELL)];
    fit(&line(start), columns).into_owned()
}

/// The cells that safe `text` takes, counted by grapheme as it is drawn.
pub fn width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.graphemes(true).map(UnicodeWidthStr::width).sum()
    }
}

/// Cuts safe `text` to `columns` cells, marking the cut.
pub fn fit(text: &str, columns: usize) -> Cow<'_, str> {
    let (mut used, mut cut) = (0, 0);
    for (start, grapheme) in text.grapheme_indices(true) {
        used += grapheme.width();
        if used > columns {
            return if columns == 0 { "".into() } else { format!("{}…", &text[..cut]).into() };
        }
        if used < columns {
            cut = start + grapheme.len();
        }
    }
    text.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn controls_and_stray_bytes_are_spelled_out() {
        assert_eq!(line(b"a\tb\r\n\x1b[2J\xff"), r"a\tb\r\n\x1b[2J\xff");
        assert_eq!(line("\u{9b}\u{202e}é"), r"\u{9b}\u{202e}é");
    }

    #[test]
    fn wide_characters_are_cut_whole() {
        assert_eq!(fit("注文注文", 8), "注文注文");
        assert_eq!(fit("注文注文", 6), "注文…");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_show_safely_within_their_cells(text: String, bytes: Vec<u8>, columns in 0usize..40) {
            let shown = line_within(&[text.as_bytes(), &bytes].concat(), columns);
            prop_assert!(!shown.contains(is_unsafe));
            prop_assert!(width(&shown) <= columns);
        }
    }
}
