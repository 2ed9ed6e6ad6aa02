//! Draws text safely, and remembers what a click on it means.

use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use crate::display;
use crate::tui::actions::{Action, Pane};
use crate::tui::keymap::Keymap;
use crate::tui::page::Tab;
use crate::tui::theme::{Ink, Theme};

/// What can be clicked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Action(Action),
    Pane(Pane),
    Row(Pane, usize),
    Heading(Pane, usize),
    Tab(Tab),
    /// One of a board's lists.
    List(usize),
    Dialog,
    DialogRow(usize),
    /// A hint in a dialog, which stands for its key.
    DialogKey(&'static str),
}

#[derive(Default)]
pub struct Targets(Vec<(Rect, Target)>);

impl Targets {
    /// Topmost first.
    pub fn at(&self, position: Position) -> impl Iterator<Item = Target> {
        self.0
            .iter()
            .rev()
            .filter(move |(area, _)| area.contains(position))
            .map(|(_, target)| *target)
    }
}

pub struct Canvas<'a, 'f> {
    pub frame: &'a mut Frame<'f>,
    pub theme: Theme,
    pub keys: Keymap,
    pub targets: Targets,
}

impl Canvas<'_, '_> {
    /// Writes at the start of `line`, which it shortens. Everything on screen goes through here,
    /// so no text reaches the terminal as a control sequence. Returns the cells written.
    pub fn put(&mut self, line: &mut Rect, text: &str, ink: Ink) -> Rect {
        self.put_styled(line, text, self.theme.style(ink))
    }

    pub fn put_styled(&mut self, line: &mut Rect, text: &str, style: Style) -> Rect {
        let visible = line.intersection(self.frame.area());
        if visible.is_empty() {
            return Rect { width: 0, ..*line };
        }
        let text = display::line_within(text, visible.width.into());
        let style = Style::reset().patch(style);
        let (end, _) =
            self.frame.buffer_mut().set_stringn(line.x, line.y, text, visible.width.into(), style);
        let written = Rect { width: end - line.x, height: 1, ..*line };
        skip(line, written.width);
        written
    }

    /// Writes at the end of `line`, which it shortens, if the text fits whole.
    pub fn put_right(&mut self, line: &mut Rect, text: &str, ink: Ink) -> Rect {
        let Some(rest) = usize::from(line.width).checked_sub(display::width(&display::line(text)))
        else {
            return Rect::ZERO;
        };
        let mut end = *line;
        line.width = rest as u16;
        skip(&mut end, line.width);
        self.put(&mut end, text, ink)
    }

    /// A key and what it does, if both fit.
    pub fn put_hint(&mut self, line: &mut Rect, key: &str, label: &str, target: Target) {
        if !key.is_empty() && display::width(key) + display::width(label) + 3 <= line.width.into() {
            self.put(line, " ", Ink::Plain);
            let key = self.put(line, key, Ink::Accent);
            let label = self.put(line, &format!(" {label} "), Ink::Plain);
            self.clickable(key.union(label), target);
        }
    }

    /// Wraps `text` into the top of `area`, which it shortens.
    pub fn put_wrapped(&mut self, area: &mut Rect, text: &str, ink: Ink) {
        for line in wrap(text, area.width) {
            self.put(&mut take_line(area), &line, ink);
        }
    }

    /// Marks the matches in `text`, which was written at the start of `cell`.
    pub fn highlight(&mut self, cell: Rect, text: &str, pattern: &regex::bytes::Regex) {
        let text = display::line_within(text, cell.width.into());
        for found in pattern.find_iter(text.as_bytes()) {
            if let (Some(before), Some(found)) =
                (text.get(..found.start()), text.get(found.range()))
            {
                let area = Rect {
                    x: cell.x + display::width(before) as u16,
                    width: display::width(found) as u16,
                    ..cell
                };
                self.restyle(area.intersection(cell), self.theme.style(Ink::Match));
            }
        }
    }

    pub fn restyle(&mut self, area: Rect, style: Style) {
        self.frame.buffer_mut().set_style(area, style);
    }

    pub fn clickable(&mut self, area: Rect, target: Target) {
        self.targets.0.push((area, target));
    }

    /// Draws a border. Returns the inside, and the stretches of the top and bottom that can take text.
    pub fn panel(&mut self, area: Rect, focused: bool, target: Target) -> (Rect, Rect, Rect) {
        let area = area.intersection(self.frame.area());
        let style = self.theme.style(if focused { Ink::Key } else { Ink::Muted });
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(style);
        let inside = block.inner(area);
        Clear.render(area, self.frame.buffer_mut());
        block.render(area, self.frame.buffer_mut());
        self.clickable(area, target);
        let top = Rect { y: area.y, height: area.height.min(1), ..inside };
        (inside, top, Rect { y: area.bottom().saturating_sub(1), ..top })
    }

    /// Draws a dialog's frame in the middle of the screen, and returns its inside.
    pub fn dialog(
        &mut self,
        title: &str,
        (width, height): (u16, u16),
        hints: &[(&'static str, &str)],
    ) -> Rect {
        let screen = self.frame.area();
        let (width, height) = (
            width.saturating_add(4).min(screen.width),
            height.saturating_add(2).min(screen.height),
        );
        let area =
            Rect::new((screen.width - width) / 2, (screen.height - height) * 2 / 5, width, height);
        self.restyle(screen, self.theme.style(Ink::Muted));
        let (mut inside, mut top, mut bottom) = self.panel(area, true, Target::Dialog);
        self.put(&mut top, &format!(" {title} "), Ink::Accent);
        for (key, label) in hints {
            self.put_hint(&mut bottom, key, label, Target::DialogKey(key));
        }
        skip(&mut inside, 1);
        inside.width = inside.width.saturating_sub(1);
        inside
    }

    /// The width of a dialog's inside, if it asks for `wanted`.
    pub fn dialog_width(&self, wanted: u16) -> u16 {
        wanted.min(self.frame.area().width.saturating_sub(4))
    }
}

pub fn skip(line: &mut Rect, cells: u16) {
    let cells = cells.min(line.width);
    line.x += cells;
    line.width -= cells;
}

/// Takes the top line off `area`; it is empty if `area` was.
pub fn take_line(area: &mut Rect) -> Rect {
    let line = Rect { height: area.height.min(1), ..*area };
    area.y += line.height;
    area.height -= line.height;
    line
}

pub fn wrap(text: &str, width: u16) -> Vec<String> {
    let options = textwrap::Options::new(usize::from(width).max(1))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&display::line(text), options).into_iter().map(Into::into).collect()
}
