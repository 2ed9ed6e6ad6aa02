//! Lines up rows as a table, with columns sized by its first rows.

use std::io::Write;

use super::output::Cell;
use crate::display;

/// A table's columns are sized by this many first rows.
const SIZING_ROWS: usize = 1000;

const GAP: &str = "  ";

#[derive(Default)]
pub(super) struct Table {
    pub terminal_width: Option<usize>,
    waiting: Vec<Vec<String>>,
    widths: Option<Vec<usize>>,
    numeric: Vec<bool>,
}

impl Table {
    pub(super) fn new(columns: usize) -> Self {
        Self { numeric: vec![false; columns], ..Self::default() }
    }

    /// Whether it has seen enough rows to be written.
    pub(super) fn is_sized(&self) -> bool {
        self.widths.is_some() || self.waiting.len() >= SIZING_ROWS
    }

    pub(super) fn add(&mut self, cells: &[Cell<'_>]) {
        let shown = cells.iter().zip(&mut self.numeric).map(|(cell, numeric)| {
            *numeric |= matches!(cell, Cell::Count(_) | Cell::Rate(_) | Cell::Quantity(_));
            match cell {
                Cell::Text(text) => display::line(&**text).into_owned(),
                Cell::Quantity(text) => text.clone(),
                Cell::Count(count) => display::count(*count),
                Cell::Rate(rate) => display::rate(Some(*rate)),
                Cell::Value(value) => display::line(&*value.text()).into_owned(),
                Cell::Unknown => display::count_or_unknown(None),
            }
        });
        self.waiting.push(shown.collect());
    }

    pub(super) fn write(&mut self, columns: &[String], out: &mut Vec<u8>) {
        let widths = self.widths.get_or_insert_with(|| {
            // A column that has nothing to show at first takes no room.
            let heading = |(index, name): (usize, &String)| {
                let is_blank = self.waiting.iter().all(|row| row[index].is_empty());
                if is_blank { String::new() } else { name.replace('_', " ").to_uppercase() }
            };
            self.waiting.insert(0, columns.iter().enumerate().map(heading).collect());
            let widest =
                |column: usize| self.waiting.iter().map(|row| display::width(&row[column])).max();
            (0..columns.len()).map(|column| widest(column).unwrap_or(0).min(60)).collect()
        });
        for row in self.waiting.drain(..) {
            let mut line = String::new();
            for ((cell, width), &numeric) in row.iter().zip(widths.iter()).zip(&self.numeric) {
                if *width == 0 && cell.is_empty() {
                    continue;
                }
                let padding = " ".repeat(width.saturating_sub(display::width(cell)));
                line.extend(if numeric { [&padding, cell, GAP] } else { [cell, &padding, GAP] });
            }
            // Only a last column of free text is cut to the terminal; a number never is.
            let cut = self.terminal_width.filter(|_| self.numeric.last() == Some(&false));
            let before_last =
                widths.iter().rev().skip(1).map(|width| width + GAP.len()).sum::<usize>();
            _ = writeln!(
                out,
                "{}",
                display::fit(
                    line.trim_end(),
                    cut.map_or(usize::MAX, |cut| cut.max(before_last + 20))
                )
            );
        }
    }
}
