//! What a message's bytes mean. No I/O, and nothing in a message is ever executed.

mod blocks;
mod body;
mod compression;
pub mod document;
pub mod failure;
mod formats;
pub mod json;
mod labels;
mod lens;
mod recipe;
mod searchable;
#[cfg(test)]
mod tests;

pub use body::{Body, Content};
pub use compression::{Compression, MAX_EXPANDED};
pub use formats::protobuf::Schema;
pub use formats::{Format, xml};
pub use lens::{Inspected, Lens};
pub use recipe::Recipe;

/// The start of a text on one safe line, at a cost that doesn't grow with the text.
pub fn preview(text: &[u8], columns: usize) -> String {
    let start = &text[..text.len().min(columns * 16 + 64)];
    let words: Vec<_> =
        start.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
    crate::display::line_within(&words.join(&b' '), columns)
}
