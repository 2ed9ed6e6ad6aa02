//! Scrolls through a page. Only the lines on screen are ever wrapped, so size costs nothing.

use std::cell::RefCell;
use std::collections::HashMap;

use ratatui::layout::Rect;
use regex::bytes::Regex;

use super::Page;
use super::folds::Folds;
use super::rows::{Row, lay_out};
use crate::display;
use crate::tui::actions::Motion;
use crate::tui::theme::Ink;
use crate::tui::widgets::canvas::{Canvas, skip, take_line};

const SIDEWAYS_STEP: isize = 16;

/// A row on screen: a line of the page, and which of its wrapped rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
struct Spot {
    line: usize,
    row: usize,
}

#[derive(Default)]
pub struct Viewer {
    pub page: Page,
    unwrapped: bool,
    folds: Folds,
    /// How many rows each line takes, for those that were laid out at this width.
    heights: RefCell<HashMap<usize, usize>>,
    top: Spot,
    cursor: Spot,
    scrolled_right: usize,
    width: usize,
    height: usize,
}

impl Viewer {
    pub fn show(&mut self, page: Page) {
        *self = Self {
            page,
            unwrapped: self.unwrapped,
            width: self.width,
            height: self.height,
            ..Self::default()
        };
    }

    pub fn toggle_wrap(&mut self) {
        self.unwrapped = !self.unwrapped;
        self.scrolled_right = 0;
        self.heights.get_mut().clear();
    }

    pub fn fold(&mut self, everything: bool) {
        match self.page.structure() {
            Some(text) if everything => self.folds.toggle_all(text),
            Some(text) => self.folds.toggle(text, self.cursor.line),
            None => {}
        }
        self.heights.get_mut().clear();
    }

    /// The jq path of the value at the cursor.
    pub fn path(&self) -> Option<String> {
        Some(self.page.structure()?.path(self.cursor.line)).filter(|path| !path.is_empty())
    }

    /// Moves to the next match (1), the previous (-1) or the first from here (0), round the ends.
    /// Says whether there is one.
    pub fn find(&mut self, pattern: &Regex, direction: isize) -> bool {
        let (from, forwards) = (self.cursor.line + usize::from(direction > 0), direction >= 0);
        let found = self.page.find(pattern, from, forwards).or_else(|| {
            self.page.find(pattern, if forwards { 0 } else { self.page.len() }, forwards)
        });
        let Some(line) = found else { return false };
        self.folds.reveal(line);
        self.heights.get_mut().clear();
        let row = self
            .rows(line, Some(pattern))
            .iter()
            .position(|(_, spans)| spans.iter().any(|(_, ink)| *ink == Ink::Match));
        self.cursor = Spot { line, row: row.unwrap_or(0) };
        true
    }

    pub fn scroll_sideways(&mut self, direction: isize) {
        if self.unwrapped {
            self.scrolled_right =
                self.scrolled_right.saturating_add_signed(direction * SIDEWAYS_STEP);
        }
    }

    pub fn go(&mut self, motion: Motion) {
        let page = self.height.saturating_sub(1).max(1) as isize;
        match motion {
            Motion::Up => self.cursor = self.step(self.cursor, -1),
            Motion::Down => self.cursor = self.step(self.cursor, 1),
            Motion::PageUp => self.scroll(-page),
            Motion::PageDown => self.scroll(page),
            Motion::First => self.cursor = Spot::default(),
            Motion::Last => self.cursor = self.end(),
        }
    }

    /// Moves the page under the cursor.
    pub fn scroll(&mut self, rows: isize) {
        self.top = self.step(self.top, rows);
        self.cursor = self.step(self.cursor, rows);
    }

    pub fn click(&mut self, row_on_screen: usize) {
        self.cursor = self.step(self.top, row_on_screen as isize);
    }

    /// `line 3 of 120`, if there is more than fits.
    pub fn position(&self) -> Option<String> {
        let fits = self.top == Spot::default()
            && self.step(self.top, self.height as isize - 1) >= self.end();
        let [line, lines] =
            [self.cursor.line + 1, self.page.len()].map(|number| display::count(number as u64));
        (!fits).then(|| format!("line {line} of {lines}"))
    }

    pub fn draw(
        &mut self,
        canvas: &mut Canvas<'_, '_>,
        mut area: Rect,
        focused: bool,
        highlight: Option<&Regex>,
    ) {
        if self.width != usize::from(area.width.saturating_sub(1)) {
            self.heights.get_mut().clear();
        }
        (self.width, self.height) = (area.width.saturating_sub(1).into(), area.height.into());
        let screenful = 1 - self.height.max(1) as isize;
        self.cursor = self.step(self.cursor, 0);
        self.top = self.step(self.top, 0);
        for (limit, is_upper) in [
            (self.step(self.cursor, screenful), false),
            (self.cursor, true),
            (self.step(self.end(), screenful), true),
        ] {
            if (self.top > limit) == is_upper {
                self.top = limit;
            }
        }

        let lines =
            std::iter::successors(Some(self.top.line), |&line| Some(self.folds.end_of(line) + 1));
        let rows = lines.take_while(|&line| line < self.page.len()).flat_map(|line| {
            self.rows(line, highlight)
                .into_iter()
                .enumerate()
                .map(move |(row, text)| (Spot { line, row }, text))
        });
        for (spot, (indent, spans)) in rows.skip(self.top.row).take(self.height) {
            let mut line = take_line(&mut area);
            canvas.put(
                &mut line,
                if focused && spot == self.cursor { "▸" } else { " " },
                Ink::Accent,
            );
            skip(&mut line, indent as u16);
            for (text, ink) in spans {
                canvas.put(&mut line, &text, ink);
            }
        }
    }

    fn end(&self) -> Spot {
        self.step(Spot { line: self.page.len().saturating_sub(1), row: usize::MAX }, 0)
    }

    /// `rows` further on, or as far as the page goes.
    fn step(&self, from: Spot, rows: isize) -> Spot {
        let last_row = |line| {
            *self.heights.borrow_mut().entry(line).or_insert_with(|| self.rows(line, None).len())
                - 1
        };
        let mut line = self.folds.shown_for(from.line);
        let mut row = from.row.min(last_row(line)) as isize + rows;
        while row < 0 && line > 0 {
            line = self.folds.shown_for(line - 1);
            row += last_row(line) as isize + 1;
        }
        while row > last_row(line) as isize && self.folds.end_of(line) + 1 < self.page.len() {
            row -= last_row(line) as isize + 1;
            line = self.folds.end_of(line) + 1;
        }
        Spot { line, row: (row.max(0) as usize).min(last_row(line)) }
    }

    fn rows(&self, index: usize, highlight: Option<&Regex>) -> Vec<Row> {
        let (mut line, hidden) = (self.page.line(index), self.folds.end_of(index) - index);
        if hidden > 0 {
            line.spans.push((
                format!(" … {}", display::counted(hidden as u64, "line")).into(),
                Ink::Muted,
            ));
        }
        lay_out(&line, self.width, self.unwrapped.then_some(self.scrolled_right), highlight)
    }
}
