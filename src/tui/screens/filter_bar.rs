//! Where a filter is typed.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use crate::query::{Filter, SyntaxError};
use crate::tui::widgets::canvas::Canvas;
use crate::tui::widgets::text_field::TextField;

#[derive(Default)]
pub struct FilterBar {
    pub field: TextField,
    pub is_editing: bool,
    pub error: Option<SyntaxError>,
    /// Oldest first.
    history: Vec<String>,
    /// How far back in the history the field is.
    recalled: usize,
}

impl FilterBar {
    pub fn with_history(history: Vec<String>) -> Self {
        Self { history, ..Self::default() }
    }

    pub fn show(&mut self, filter: &Filter) {
        (self.field, self.is_editing, self.error) = (TextField::with(&filter.typed()), false, None);
    }

    pub fn start_editing(&mut self) {
        (self.field, self.is_editing, self.recalled) =
            (TextField::with(self.field.value()).replaced_by_typing(), true, 0);
    }

    /// Says whether the text changed.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        self.recalled = match key.code {
            KeyCode::Up => (self.recalled + 1).min(self.history.len()),
            KeyCode::Down if self.recalled > 0 => self.recalled - 1,
            _ => return self.field.key(key),
        };
        self.field = TextField::with(
            self.history.get(self.history.len() - self.recalled).map_or("", String::as_str),
        );
        true
    }

    /// The filter, unless the text has an error.
    pub fn parse(&mut self) -> Option<Filter> {
        let parsed = Filter::parse(self.field.value());
        self.error = parsed.as_ref().err().cloned();
        parsed.ok()
    }

    /// Returns what went into the history.
    pub fn finish(&mut self) -> Option<String> {
        self.is_editing = false;
        let typed = Some(self.field.value().to_owned()).filter(|typed| !typed.is_empty())?;
        self.history.retain(|earlier| *earlier != typed);
        self.history.push(typed.clone());
        Some(typed)
    }

    pub fn draw(&self, canvas: &mut Canvas<'_, '_>, line: Rect) {
        self.field.draw(canvas, line, self.is_editing);
        if let Some(error) = &self.error {
            self.field.point_at(canvas, line, error.span.clone());
        }
    }
}
