//! A scrolling table that lays out only its visible rows.

use std::ops::Range;

use ratatui::layout::Rect;
use regex::bytes::Regex;

use super::canvas::{Canvas, Target, skip, take_line};
use crate::display;
use crate::tui::actions::{Motion, Pane};
use crate::tui::theme::Ink;

#[derive(Clone, Debug, Default)]
pub struct Cursor {
    pub row: usize,
    top: usize,
    height: usize,
}

impl Cursor {
    pub fn go(&mut self, motion: Motion, len: usize) {
        let page = self.height.saturating_sub(1).max(1);
        let row = match motion {
            Motion::Up => self.row.saturating_sub(1),
            Motion::Down => self.row + 1,
            Motion::PageUp => self.row.saturating_sub(page),
            Motion::PageDown => self.row + page,
            Motion::First => 0,
            Motion::Last => len,
        };
        self.row = row.min(len.saturating_sub(1));
    }

    /// The rows that are on screen, or could be after a key, nearest first.
    pub fn nearby(&self, len: usize, screens: usize) -> impl Iterator<Item = usize> + use<> {
        let (row, reach) = (self.row, self.height.max(50) * screens);
        (0..reach)
            .flat_map(move |distance| [Some(row + distance), row.checked_sub(distance + 1)])
            .flatten()
            .filter(move |&row| row < len)
    }

    /// Scrolls as little as it takes to show the cursor among `height` rows.
    pub fn visible(&mut self, height: usize, len: usize) -> Range<usize> {
        self.height = height;
        self.row = self.row.min(len.saturating_sub(1));
        self.top = self
            .top
            .min(self.row)
            .max((self.row + 1).saturating_sub(height))
            .min(len.saturating_sub(height));
        self.top..(self.top + height).min(len)
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub title: String,
    pub width: Width,
    /// When space runs out, the lowest goes first.
    pub priority: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    /// As wide as its content, aligned right.
    Number,
    /// As wide as its content, up to this. Hidden while it has none.
    Text(u16),
    /// At least this, and what the others leave.
    Rest(u16),
}

impl Column {
    pub fn new(title: impl Into<String>, width: Width, priority: u8) -> Self {
        Self { title: title.into(), width, priority }
    }
}

pub type Cell = (String, Ink);

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub cursor: Cursor,
    /// The widest content seen in each column, so that scrolling doesn't make them jitter.
    widest: Vec<u16>,
}

pub struct Rows<'a> {
    pub pane: Pane,
    pub focused: bool,
    pub columns: &'a [Column],
    pub len: usize,
    pub cells: &'a dyn Fn(usize) -> Vec<Cell>,
    pub is_marked: &'a dyn Fn(usize) -> bool,
    pub highlight: Option<&'a Regex>,
}

impl<'a> Rows<'a> {
    pub fn new(
        pane: Pane,
        focused: bool,
        columns: &'a [Column],
        len: usize,
        cells: &'a dyn Fn(usize) -> Vec<Cell>,
    ) -> Self {
        Self { pane, focused, columns, len, cells, is_marked: &|_| false, highlight: None }
    }
}

impl Table {
    /// For when the columns have changed.
    pub fn forget_widths(&mut self) {
        self.widest.clear();
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_, '_>, mut area: Rect, rows: &Rows<'_>) {
        let mut heading = take_line(&mut area);
        let visible = self.cursor.visible(area.height.into(), rows.len);
        let cells: Vec<_> = visible.clone().map(rows.cells).collect();
        self.widest.resize(rows.columns.len(), 0);
        for row in &cells {
            for (widest, (text, _)) in self.widest.iter_mut().zip(row) {
                *widest = (*widest).max(display::width(&display::line_within(text, 200)) as u16);
            }
        }
        let (widths, gap) = self.fit(rows.columns, area.width.saturating_sub(2));

        skip(&mut heading, 1);
        for (index, (column, &width)) in rows.columns.iter().zip(&widths).enumerate() {
            let cell =
                put_cell(canvas, &mut heading, column, (width, gap), &column.title, Ink::Muted);
            canvas.clickable(cell, Target::Heading(rows.pane, index));
        }
        for (index, row) in visible.zip(&cells) {
            let whole = take_line(&mut area);
            let (mut line, selected) = (whole, index == self.cursor.row);
            let is_marked = (rows.is_marked)(index);
            canvas.put(
                &mut line,
                if is_marked {
                    "●"
                } else if selected {
                    "▸"
                } else {
                    " "
                },
                if is_marked { Ink::Warning } else { Ink::Accent },
            );
            let drawn =
                rows.columns.iter().zip(&widths).zip(row).map(|((column, &width), (text, ink))| {
                    (
                        put_cell(
                            canvas,
                            &mut line,
                            column,
                            (width, gap),
                            text,
                            if is_marked { Ink::Warning } else { *ink },
                        ),
                        column,
                        text,
                    )
                });
            let drawn: Vec<_> = drawn.collect();
            if selected {
                canvas.restyle(whole, canvas.theme.selection(rows.focused));
            }
            for (cell, _, text) in
                drawn.into_iter().filter(|(_, column, _)| column.width != Width::Number)
            {
                rows.highlight.inspect(|pattern| canvas.highlight(cell, text, pattern));
            }
            canvas.clickable(whole, Target::Row(rows.pane, index));
        }
    }

    /// Each column's width, 0 for those left out, and the gap between columns.
    fn fit(&self, columns: &[Column], available: u16) -> (Vec<u16>, u16) {
        let natural = |(column, &widest): (&Column, &u16)| {
            let content = widest.max(display::width(&column.title).min(24) as u16);
            match column.width {
                Width::Number => content,
                Width::Text(_) if widest == 0 => 0,
                Width::Text(most) => content.min(most),
                Width::Rest(least) => least,
            }
        };
        let mut widths: Vec<u16> = columns.iter().zip(&self.widest).map(natural).collect();
        let used = |widths: &[u16], gap: u16| {
            widths
                .iter()
                .filter(|&&width| width > 0)
                .map(|&width| u32::from(width + gap))
                .sum::<u32>()
                .saturating_sub(gap.into())
        };
        while used(&widths, 1) > available.into()
            && widths.iter().filter(|&&width| width > 0).count() > 1
        {
            let least_needed = (0..widths.len())
                .filter(|&index| widths[index] > 0)
                .min_by_key(|&index| columns[index].priority);
            widths[least_needed.unwrap_or(0)] = 0;
        }
        let gap = if used(&widths, 2) + 8 <= available.into() { 2 } else { 1 };
        let spare = u32::from(available).saturating_sub(used(&widths, gap)) as u16;
        let shown = |index: &usize| widths[*index] > 0;
        if let Some(rest) = (0..widths.len())
            .filter(shown)
            .find(|&index| matches!(columns[index].width, Width::Rest(_)))
        {
            widths[rest] += spare;
        }
        (widths, gap)
    }
}

fn put_cell(
    canvas: &mut Canvas<'_, '_>,
    line: &mut Rect,
    column: &Column,
    (width, gap): (u16, u16),
    text: &str,
    ink: Ink,
) -> Rect {
    let cell = Rect { width: width.min(line.width), ..*line };
    if column.width == Width::Number {
        canvas.put_right(&mut cell.clone(), text, ink);
    } else {
        canvas.put(&mut cell.clone(), text, ink);
    }
    if width > 0 {
        skip(line, width + gap);
    }
    cell
}
