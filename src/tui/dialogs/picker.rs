//! Choose from a list, narrow it by typing, or type a value that it doesn't have.

use crossterm::event::{KeyCode, KeyEvent};

use super::Choice;
use crate::display;
use crate::query::fuzzy;
use crate::tui::actions::Motion;
use crate::tui::theme::Ink;
use crate::tui::widgets::canvas::{Canvas, Target, take_line, wrap};
use crate::tui::widgets::table::Cursor;
use crate::tui::widgets::text_field::TextField;

const MOST_ROWS: usize = 14;

/// Turns typed text into a choice, or says why it is none.
type Parser = fn(&str) -> Result<Choice, String>;

#[derive(Clone)]
pub struct Item {
    pub label: String,
    /// Shown to its right, such as its key.
    pub aside: String,
    pub choice: Choice,
    /// Whether only a cursor movement or a click selects it, and typing never does.
    needs_explicit_selection: bool,
}

impl Item {
    pub fn new(label: impl Into<String>, aside: impl Into<String>, choice: Choice) -> Self {
        Self { label: label.into(), aside: aside.into(), choice, needs_explicit_selection: false }
    }

    pub fn require_explicit_selection(self) -> Self {
        Self { needs_explicit_selection: true, ..self }
    }
}

/// Where typed text goes among the items that match it.
#[derive(Clone, Copy)]
pub enum Typed {
    Never,
    /// It is a value in its own right: `10` must not pick `100`.
    First(Parser),
    /// It is most likely the start of an item.
    Last(Parser),
}

pub struct Picker {
    pub title: &'static str,
    help: &'static str,
    items: Vec<Item>,
    typed: Typed,
    query: TextField,
    shown: Vec<Item>,
    problem: Option<String>,
    cursor: Cursor,
    /// Since the query last changed.
    has_cursor_moved: bool,
}

impl Picker {
    pub fn new(title: &'static str, help: &'static str, items: Vec<Item>, typed: Typed) -> Self {
        let shown = items.clone();
        Self {
            title,
            help,
            items,
            typed,
            query: TextField::default(),
            shown,
            problem: None,
            cursor: Cursor::default(),
            has_cursor_moved: false,
        }
    }

    pub fn starting_at(mut self, label: &str) -> Self {
        let is_start = |item: &Item| item.label == label && !item.needs_explicit_selection;
        self.cursor.row = self.shown.iter().position(is_start).unwrap_or(0);
        self
    }

    pub fn hiding_passwords(self) -> Self {
        Self { query: self.query.hiding_passwords(), ..self }
    }

    /// A cursor that has been moved stays on its item, if that is still there.
    pub fn set_items(&mut self, items: Vec<Item>) {
        let selected = self.shown.get(self.cursor.row).filter(|_| self.cursor.row > 0);
        let selected = selected.map(|item| (item.label.clone(), item.needs_explicit_selection));
        self.items = items;
        self.narrow();
        let is_selected = |item: &Item| {
            selected.as_ref().is_some_and(|(label, is_explicit)| {
                *label == item.label && *is_explicit == item.needs_explicit_selection
            })
        };
        self.cursor.row = self.shown.iter().position(is_selected).unwrap_or(0);
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<Choice> {
        let untyped =
            self.query.value().is_empty() && !matches!(self.typed, Typed::Last(_) | Typed::Never);
        let motion = match key.code {
            KeyCode::Enter => return self.choose(self.get_selected_row()?),
            KeyCode::Up | KeyCode::BackTab => Motion::Up,
            KeyCode::Down | KeyCode::Tab => Motion::Down,
            KeyCode::Char('k') if untyped => Motion::Up,
            KeyCode::Char('j') if untyped => Motion::Down,
            KeyCode::PageUp => Motion::PageUp,
            KeyCode::PageDown => Motion::PageDown,
            _ => {
                if self.query.key(key) {
                    self.has_cursor_moved = false;
                    self.narrow();
                }
                return None;
            }
        };
        self.cursor.go(motion, self.shown.len());
        self.has_cursor_moved = true;
        None
    }

    fn get_selected_row(&self) -> Option<usize> {
        let item = self.shown.get(self.cursor.row)?;
        (self.has_cursor_moved || !item.needs_explicit_selection).then_some(self.cursor.row)
    }

    pub fn paste(&mut self, text: &str) {
        self.query.paste(text);
        self.has_cursor_moved = false;
        self.narrow();
    }

    pub fn choose(&self, row: usize) -> Option<Choice> {
        self.shown.get(row).map(|item| item.choice.clone())
    }

    fn narrow(&mut self) {
        let query = self.query.value();
        self.shown = fuzzy::rank(query, self.items.iter().map(|item| (item, item.label.as_str())))
            .into_iter()
            .cloned()
            .collect();
        (self.cursor.row, self.problem) = (0, None);
        if !query.is_empty() {
            self.shown.sort_by_key(|item| item.needs_explicit_selection);
        }
        let selectable_count =
            self.shown.iter().take_while(|item| !item.needs_explicit_selection).count();
        let (parse, at) = match self.typed {
            Typed::First(parse) => (parse, 0),
            Typed::Last(parse) => (parse, selectable_count),
            Typed::Never => return,
        };
        if !query.is_empty()
            && self.shown[..selectable_count].iter().all(|item| item.label != query)
        {
            match parse(query) {
                Ok(choice) => {
                    self.shown.insert(at, Item::new(self.query.shown(), "as typed", choice))
                }
                Err(problem) => self.problem = Some(problem).filter(|_| self.shown.is_empty()),
            }
        }
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_, '_>) {
        let widest = self
            .items
            .iter()
            .take(200)
            .map(|item| display::width(&item.label) + item.aside.len() + 4)
            .max();
        let width = canvas.dialog_width(widest.unwrap_or(0).clamp(48, 76) as u16);
        let help_height = if self.help.is_empty() { 0 } else { wrap(self.help, width).len() };
        let height = self.items.len().clamp(3, MOST_ROWS) + help_height + 2;
        let mut area = canvas.dialog(
            self.title,
            (width, height as u16),
            &[("Enter", "choose"), ("Esc", "cancel")],
        );
        if help_height > 0 {
            canvas.put_wrapped(&mut area, self.help, Ink::Muted);
        }
        let mut line = take_line(&mut area);
        canvas.put(&mut line, "> ", Ink::Accent);
        self.query.draw(canvas, line, true);
        if let Some(problem) = &self.problem {
            canvas.put_wrapped(&mut area, &display::without_typed_passwords(problem), Ink::Error);
        }
        for row in self.cursor.visible(area.height.into(), self.shown.len()) {
            let (whole, item, selected) =
                (take_line(&mut area), &self.shown[row], Some(row) == self.get_selected_row());
            let mut line = whole;
            canvas.put(&mut line, if selected { "▸ " } else { "  " }, Ink::Plain);
            canvas.put_right(&mut line, &format!(" {} ", item.aside), Ink::Muted);
            canvas.put(&mut line, &item.label, Ink::Plain);
            if selected {
                canvas.restyle(whole, canvas.theme.selection(true));
            }
            canvas.clickable(whole, Target::DialogRow(row));
        }
    }
}
