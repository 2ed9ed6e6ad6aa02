//! A message on one line of a list.

use jiff::Timestamp;

use super::Filter;
use crate::decode::{self, Inspected};
use crate::display;

/// How much of what comes before a match is shown with it.
const LEAD_BYTES: usize = 14;

/// Each text is safe to show, and empty if the message has none.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub time: Option<Timestamp>,
    pub origin: String,
    pub error: String,
    /// The body's start, or its first match.
    pub preview: String,
}

impl Summary {
    pub fn of(message: &Inspected<'_>, filter: &Filter, columns: usize) -> Self {
        let (body, failure) = (message.body(), message.failure());
        let text = body.bytes();
        let first_match = filter.pattern().and_then(|pattern| pattern.find(text));
        let skipped = first_match
            .filter(|found| found.end() > 2 * LEAD_BYTES)
            .map_or(0, |found| found.start().saturating_sub(LEAD_BYTES));
        let skipped = (0..=skipped).rfind(|&at| at == 0 || text[at] & 0xc0 != 0x80).unwrap_or(0);
        let preview = match &body.problem {
            Some(problem) if first_match.is_none() => display::line_within(
                &format!("({problem}) {}", decode::preview(text, columns)),
                columns,
            ),
            _ => format!(
                "{}{}",
                if skipped > 0 { "…" } else { "" },
                decode::preview(&text[skipped..], columns)
            ),
        };
        Self {
            time: message.time(),
            origin: failure
                .map(|failure| {
                    display::line_within(failure.origin.as_deref().unwrap_or("?"), columns)
                })
                .unwrap_or_default(),
            error: failure
                .map(|failure| display::line_within(&failure.headline(), columns))
                .unwrap_or_default(),
            preview,
        }
    }
}
