//! Selecting, measuring and grouping messages, the same way for both faces. No I/O.

mod arrange;
mod column;
mod filter;
pub mod fuzzy;
mod group;
mod jq;
mod mask;
mod sift;
mod summary;
mod value;
mod view;

use std::ops::Range;

pub use arrange::{Arrangement, Collection, Criteria};
pub use column::{Column, Sort};
pub use filter::{Filter, Test};
pub use group::{Group, GroupBy, Groups};
pub use jq::{Halt, Jq, JqError, STACK_SIZE, path_step};
pub use sift::{Batch, Context, Placed, Selection, Sifted};
pub use summary::Summary;
pub use value::Value;
pub use view::{SavedView, View};

/// What is wrong with something that the user typed, and where.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}, at character {}", self.column() + 1)]
pub struct SyntaxError {
    pub message: String,
    pub text: String,
    /// In bytes.
    pub span: Range<usize>,
}

impl SyntaxError {
    fn new(message: impl Into<String>, text: &str, span: Range<usize>) -> Self {
        Self { message: message.into(), text: text.into(), span }
    }

    /// As part of `whole`, which ends with the text that it was found in.
    fn within(self, whole: &str) -> Self {
        let shift = whole.len().saturating_sub(self.text.len());
        Self::new(self.message, whole, self.span.start + shift..self.span.end + shift)
    }

    fn column(&self) -> usize {
        self.text.get(..self.span.start).map_or(0, |before| before.chars().count())
    }

    /// The text, and a line that points at the fault.
    pub fn pointer(&self) -> [String; 2] {
        let cells = |range| {
            crate::display::width(&crate::display::line(self.text.get(range).unwrap_or_default()))
        };
        [
            self.text.clone(),
            " ".repeat(cells(0..self.span.start)) + &"^".repeat(cells(self.span.clone()).max(1)),
        ]
    }
}
