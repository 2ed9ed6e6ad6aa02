//! Any list of the broker's objects: find, sort, and a cursor that a refresh doesn't move.

use ratatui::layout::Rect;
use serde_json::Value;

use super::canvas::Canvas;
use super::table::{Column, Rows, Table, Width};
use super::text_field::TextField;
use crate::display::count;
use crate::ops::Level;
use crate::ops::boards::{Listing, Order, Row};
use crate::tui::actions::{Motion, Pane};
use crate::tui::theme::Ink;

#[derive(Default)]
pub struct ObjectList {
    pub listing: Listing,
    /// Indexes of its rows, found and sorted.
    shown: Vec<usize>,
    table: Table,
    order: Option<Order>,
    pub find: TextField,
    pub finding: bool,
}

impl ObjectList {
    pub fn selected(&self) -> Option<&Row> {
        self.shown.get(self.table.cursor.row).map(|&index| &self.listing.rows[index])
    }

    /// The cursor stays on its row, so that a refresh can't change what a key acts on.
    pub fn replace(&mut self, listing: Listing) {
        let selected = self.selected().map(|row| row.id.clone());
        if listing.columns.len() != self.listing.columns.len() {
            self.order.take_if(|order| order.column >= listing.columns.len());
            self.table.forget_widths();
        }
        self.listing = listing;
        self.shown = self.listing.arrange(self.find.value(), self.order);
        selected.inspect(|id| self.select(id));
    }

    pub fn select(&mut self, id: &str) {
        if let Some(row) = self.shown.iter().position(|&index| self.listing.rows[index].id == id) {
            self.table.cursor.row = row;
        }
    }

    pub fn select_row(&mut self, row: usize) {
        self.table.cursor.row = row;
    }

    pub fn go(&mut self, motion: Motion) {
        self.table.cursor.go(motion, self.shown.len());
    }

    /// Choosing the same column again reverses the order.
    pub fn sort(&mut self, column: usize) {
        let reversed =
            self.order.map_or(column == 0, |order| order.column == column && !order.reversed);
        self.order = (column < self.listing.columns.len() && (column > 0 || reversed))
            .then_some(Order { column, reversed });
        self.search();
    }

    pub fn start_search(&mut self) {
        self.find = std::mem::take(&mut self.find).replaced_by_typing();
        self.finding = true;
    }

    pub fn search(&mut self) {
        self.shown = self.listing.arrange(self.find.value(), self.order);
        self.table.cursor.row = 0;
    }

    /// Says whether there was one.
    pub fn clear_search(&mut self) -> bool {
        let (had_one, selected) =
            (!self.find.value().is_empty(), self.selected().map(|row| row.id.clone()));
        (self.find, self.finding) = (TextField::default(), false);
        self.search();
        selected.inspect(|id| self.select(id));
        had_one
    }

    /// `12`, or `3 of 12`.
    pub fn size(&self) -> String {
        let [shown, all] = [self.shown.len(), self.listing.rows.len()].map(|len| count(len as u64));
        if shown == all { all } else { format!("{shown} of {all}") }
    }

    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_, '_>, area: Rect, pane: Pane, focused: bool) {
        let listed = self.listing.columns.iter().take_while(|column| column.priority > 0).count();
        let is_prose = |column: &crate::ops::boards::Column| {
            matches!(column.key, "evidence" | "value" | "path" | "definition")
        };
        let widest = self.listing.columns[..listed].iter().position(is_prose).unwrap_or(0);
        let columns = self.listing.columns[..listed].iter().enumerate().map(|(index, column)| {
            let order = self.order.filter(|order| order.column == index);
            let arrow = order.map_or("", |order| {
                if column.unit.is_number() != order.reversed { "↓" } else { "↑" }
            });
            let width = match column.unit {
                _ if index == widest => Width::Rest(20),
                unit if unit.is_number() => Width::Number,
                _ => Width::Text((area.width / 3).max(22)),
            };
            Column::new(
                format!("{}{arrow}", column.heading),
                width,
                column.priority.max(if order.is_some() { 9 } else { 0 }),
            )
        });
        let cells = |at: usize| {
            let row = &self.listing.rows[self.shown[at]];
            let cell =
                |(index, (column, value)): (usize, (&crate::ops::boards::Column, &Value))| {
                    (column.unit.show(value), ink(row.level, index, column.key, value))
                };
            self.listing.columns[..listed].iter().zip(&row.cells).enumerate().map(cell).collect()
        };
        self.table.draw(
            canvas,
            area,
            &Rows::new(pane, focused, &columns.collect::<Vec<_>>(), self.shown.len(), &cells),
        );
    }
}

fn ink(level: Level, index: usize, key: &str, value: &Value) -> Ink {
    let is_ordinary = matches!(
        value.as_str(),
        Some("running" | "idle" | "live" | "classic" | "plain" | "manual" | "info")
    );
    match key {
        "state" | "severity" if level > Level::Info => level.into(),
        _ if index == 0 => {
            if level == Level::Error && key != "object" {
                Ink::Error
            } else {
                Ink::Plain
            }
        }
        _ if is_ordinary || value.is_null() || *value == false || value.as_f64() == Some(0.0) => {
            Ink::Muted
        }
        "type" | "kind" | "via" | "routing_key" | "mode" | "ack_mode" | "pattern" => Ink::Key,
        _ => Ink::Plain,
    }
}
