use crossterm::event::{Event, KeyEvent};
use ratatui::layout::Rect;
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::canvas::Canvas;
use crate::display;
use crate::tui::theme::Ink;

/// Far above any name, URL or expression; it keeps a stray paste from freezing the screen.
const MAX_CHARS: usize = 4096;

#[derive(Clone, Default)]
pub struct TextField {
    input: Input,
    hidden: Hidden,
    /// The first thing typed replaces a value that the field came with.
    replaces: bool,
}

#[derive(Clone, Copy, Default)]
enum Hidden {
    /// Only what is certainly the password of a URL or a connection string.
    #[default]
    CertainPassword,
    /// Also what may turn out to be a URL's password, once the text has been edited.
    Password,
    All,
}

impl TextField {
    pub fn with(value: &str) -> Self {
        Self { input: value.into(), ..Self::default() }
    }

    pub fn secret(self) -> Self {
        Self { hidden: Hidden::All, ..self }.replaced_by_typing()
    }

    pub fn hiding_passwords(self) -> Self {
        Self { hidden: Hidden::Password, ..self }
    }

    /// Its value, with a dot for each character that is hidden.
    pub fn shown(&self) -> String {
        let hidden = match self.hidden {
            Hidden::Password if !self.replaces => password_in(self.value()).unwrap_or_default(),
            Hidden::CertainPassword | Hidden::Password => 0..0,
            Hidden::All => 0..usize::MAX,
        };
        let mut ranges = display::find_passwords(self.value());
        ranges.push(hidden);
        self.value()
            .char_indices()
            .map(|(at, c)| if ranges.iter().any(|range| range.contains(&at)) { '•' } else { c })
            .collect()
    }

    pub fn replaced_by_typing(self) -> Self {
        Self { replaces: true, ..self }
    }

    pub fn value(&self) -> &str {
        self.input.value()
    }

    /// Says whether the text changed.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        let typed = key.code.as_char().is_some()
            && (key.modifiers - crossterm::event::KeyModifiers::SHIFT).is_empty();
        if std::mem::take(&mut self.replaces) && typed {
            self.input.reset();
        }
        self.input.handle_event(&Event::Key(key)).is_some_and(|changed| changed.value)
    }

    pub fn paste(&mut self, text: &str) {
        if std::mem::take(&mut self.replaces) {
            self.input.reset();
        }
        for c in text.trim_matches(['\r', '\n']).chars().take(MAX_CHARS) {
            self.input.handle(InputRequest::InsertChar(if display::is_unsafe(c) {
                ' '
            } else {
                c
            }));
        }
    }

    /// Marks the cells of these bytes, if the text is drawn from its start in `line`.
    pub fn point_at(&self, canvas: &mut Canvas<'_, '_>, line: Rect, span: std::ops::Range<usize>) {
        let cells = |range| display::width(self.value().get(range).unwrap_or_default()) as u16;
        if cells(0..self.value().len()) < line.width {
            let place =
                Rect { x: line.x + cells(0..span.start), width: cells(span).max(1), ..line };
            canvas.restyle(place.intersection(line), canvas.theme.style(Ink::Error).reversed());
        }
    }

    pub fn draw(&self, canvas: &mut Canvas<'_, '_>, mut line: Rect, focused: bool) {
        let mut before: Vec<_> = self.shown().chars().collect();
        let after: String =
            before.split_off(if focused { self.input.cursor() } else { 0 }).into_iter().collect();
        let mut room = usize::from(line.width.saturating_sub(1));
        let fits = |c: &&char| {
            room.checked_sub(display::width(&c.to_string())).map(|left| room = left).is_some()
        };
        let visible = before.iter().rev().take_while(fits).count();
        let written = canvas.put(
            &mut line,
            &String::from_iter(&before[before.len() - visible..]),
            Ink::Plain,
        );
        if focused && self.replaces {
            canvas.restyle(written, canvas.theme.selection(true));
        }
        if focused && !line.is_empty() {
            canvas.frame.set_cursor_position(line.as_position());
        }
        canvas.put(&mut line, &after, Ink::Plain);
    }
}

/// Until its `@` has been typed, only a scheme shows that it is one, and only a `/` that it is a port.
pub fn password_in(url: &str) -> Option<std::ops::Range<usize>> {
    let after_scheme = url.split_once("://").map(|(_, rest)| rest);
    let (_, rest) = after_scheme.unwrap_or(url).split_once(':')?;
    let is_port = rest.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let len = rest.rfind('@').or((after_scheme.is_some() && !is_port).then_some(rest.len()))?;
    let start = url.len() - rest.len();
    Some(start..start + len)
}

#[cfg(test)]
#[test]
fn a_password_is_hidden_while_it_is_typed() {
    for (typed, shown) in [
        ("amqp://me:sé", "amqp://me:••"),
        ("amqp://me:123", "amqp://me:•••"),
        ("amqp://me:a@b@host:5672/v", "amqp://me:•••@host:5672/v"),
        ("me:pw@host", "me:••@host"),
        ("amqp:/me:pw@host", "amqp:••••••@host"),
        ("amqp://host:5672/v", "amqp://host:5672/v"),
        ("host=x;Password=p;w", "host=x;Password=•••"),
        ("jobs:high", "jobs:high"),
    ] {
        assert_eq!(TextField::with(typed).hiding_passwords().shown(), shown);
    }
}
