use std::time::Instant;

use jiff::ZonedDateTime;
use ratatui::layout::{Margin, Rect};

use super::MessageList;
use super::summaries::Cells;
use crate::display;
use crate::tui::actions::{Action, Pane};
use crate::tui::screens::snapshot::Source;
use crate::tui::theme::Ink;
use crate::tui::widgets::canvas::{Canvas, Target};
use crate::tui::widgets::table::{Column, Rows, Width};

/// Each with its name for sorting.
const BEFORE_OWN: [(&str, &str); 6] = [
    ("#", "position"),
    ("Queue", "queue"),
    ("Time", "time"),
    ("Routing key", "routing_key"),
    ("From", "origin"),
    ("Error", "error"),
];
const AFTER_OWN: [(&str, &str); 2] = [("Body", "body"), ("Size", "size")];

impl MessageList {
    /// Each column's heading, and its name for sorting.
    pub fn headings(&self) -> impl Iterator<Item = (&str, &str)> {
        let own =
            self.view.columns.iter().map(|column| (column.name.as_str(), column.name.as_str()));
        BEFORE_OWN.into_iter().chain(own).chain(AFTER_OWN)
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_, '_>, area: Rect, focused: bool, now: Instant) {
        let (inside, top, bottom) = canvas.panel(area, focused, Target::Pane(Pane::Messages));
        self.draw_top(canvas, top, focused, now);
        self.draw_bottom(canvas, bottom);
        match self.why_empty() {
            Some(text) => {
                canvas.put_wrapped(&mut inside.inner(Margin::new(2, 1)), text, Ink::Muted)
            }
            None if self.shows_groups() => self.draw_groups(canvas, inside, focused),
            None => self.draw_messages(canvas, inside, focused),
        }
    }

    fn why_empty(&self) -> Option<&'static str> {
        Some(match &self.snapshot.ending {
            _ if self.row_count() > 0 => return None,
            _ if self.is_arranging() => "Working…",
            None => "None so far…",
            Some(ending) if self.snapshot.read == 0 && ending.kind.is_some() => {
                "No messages were ready. Any that consumers hold, unacked, can't be seen."
            }
            Some(ending) if ending.left_some_unread => {
                "None among those that were read. The queue has more."
            }
            Some(_) => "None.",
        })
    }

    fn draw_messages(&mut self, canvas: &mut Canvas<'_, '_>, area: Rect, focused: bool) {
        let mut table = std::mem::take(&mut self.table);
        let columns = self.headings().enumerate().map(|(at, (heading, name))| {
            let (width, priority) = match name {
                _ if (BEFORE_OWN.len()..BEFORE_OWN.len() + self.view.columns.len())
                    .contains(&at) =>
                {
                    (Width::Text(28), 8)
                }
                "position" => (Width::Number, 9),
                "queue" => (Width::Text(24), 8),
                "body" => (Width::Rest(20), 7),
                "error" => (Width::Text(area.width / 3), 6),
                "origin" => (Width::Text(18), 5),
                "time" => (Width::Text(10), 4),
                "size" => (Width::Number, 3),
                _ => (Width::Text(24), 2),
            };
            match self.view.sort.as_ref().filter(|sort| sort.column.name == name) {
                Some(sort) => Column::new(
                    format!("{heading}{}", if sort.descending { "↓" } else { "↑" }),
                    width,
                    8,
                ),
                None => Column::new(heading, width, priority),
            }
        });
        let (columns, today, unknown) =
            (columns.collect::<Vec<_>>(), ZonedDateTime::now(), Cells::default());
        let index_at = self.index_at();
        let cells = |row: usize| {
            let index = index_at(row).unwrap_or(0);
            let ((lens, placed), Cells { summary, values }) =
                (self.snapshot.messages.get(index), self.summaries.get(index).unwrap_or(&unknown));
            let before = [
                (display::count(placed.position), Ink::Muted),
                (
                    if matches!(self.snapshot.source, Source::Search(_)) {
                        lens.queue.clone()
                    } else {
                        String::new()
                    },
                    Ink::Key,
                ),
                (
                    summary.time.map(|time| display::short_time(time, &today)).unwrap_or_default(),
                    Ink::Muted,
                ),
                (display::line(placed.message.routing_key()).into(), Ink::Key),
                (summary.origin.clone(), Ink::Key),
                (summary.error.clone(), Ink::Removed),
            ];
            let own = (0..self.view.columns.len())
                .map(|at| (values.get(at).cloned().unwrap_or_default(), Ink::String));
            let after = [
                (summary.preview.clone(), Ink::Plain),
                (display::size(placed.message.body().len() as u64), Ink::Muted),
            ];
            before.into_iter().chain(own).chain(after).collect()
        };
        let is_marked = |row| index_at(row).is_some_and(|index| self.marks.contains(&index));
        let rows = Rows::new(Pane::Messages, focused, &columns, self.row_count(), &cells);
        table.draw(
            canvas,
            area,
            &Rows { is_marked: &is_marked, highlight: self.applied_filter().pattern(), ..rows },
        );
        drop(index_at);
        self.table = table;
    }

    fn draw_groups(&mut self, canvas: &mut Canvas<'_, '_>, area: Rect, focused: bool) {
        let mut table = std::mem::take(&mut self.group_table);
        let columns = [
            Column::new("Count", Width::Number, 9),
            Column::new("Share", Width::Number, 7),
            Column::new(
                format!("By {}", self.group_by.as_ref().map_or("", |by| by.name())),
                Width::Rest(40),
                8,
            ),
            Column::new("First", Width::Text(10), 1),
            Column::new("Last", Width::Text(10), 2),
        ];
        let (groups, today) = (self.groups(), ZonedDateTime::now());
        let total = self.arranged.as_ref().map_or(0, |arranged| arranged.selection.matched);
        let cells = |row: usize| {
            let (group, time) = (&groups[row], |time: Option<_>| {
                (time.map(|time| display::short_time(time, &today)).unwrap_or_default(), Ink::Muted)
            });
            let label = (
                display::line_within(&*group.label(), area.width.into()),
                if group.key.is_null() { Ink::Muted } else { Ink::Plain },
            );
            vec![
                (display::count(group.count), Ink::Strong),
                (display::percent(group.count, total), Ink::Number),
                label,
                time(group.first_seen),
                time(group.last_seen),
            ]
        };
        let is_marked =
            |row: usize| groups[row].members.iter().all(|member| self.marks.contains(member));
        table.draw(
            canvas,
            area,
            &Rows {
                is_marked: &is_marked,
                ..Rows::new(Pane::Messages, focused, &columns, groups.len(), &cells)
            },
        );
        self.group_table = table;
    }

    fn draw_top(&self, canvas: &mut Canvas<'_, '_>, mut line: Rect, focused: bool, now: Instant) {
        let snapshot = &self.snapshot;
        let matches = || {
            let matched =
                self.arranged.as_ref().map_or(self.row_count(), |arranged| arranged.rows.len())
                    as u64;
            format!("{} match", display::count(matched))
        };
        let found = match self.applied_filter() {
            _ if self.is_arranging() && self.arranged.is_none() => "working… ".into(),
            filter if !filter.narrows(&snapshot.kept) => format!(
                "{} of the {} kept, ",
                display::count(self.row_count() as u64),
                display::count(snapshot.messages.count().into())
            ),
            filter if filter.is_empty() => String::new(),
            _ => matches() + ", ",
        };
        let coverage = match &snapshot.ending {
            None if snapshot.is_live() => format!(
                "{} {}",
                if self.paused.is_some() { "PAUSED at" } else { "● live," },
                display::count(snapshot.read)
            ),
            None => format!("reading… {}", display::count(snapshot.read)),
            Some(ending) => format!(
                "{}, {}",
                ending.coverage,
                display::ago(now.saturating_duration_since(ending.at))
            ),
        };
        canvas.put_right(&mut line, &format!(" {found}{coverage} "), Ink::Plain);
        canvas.put(
            &mut line,
            &format!(" {} ", snapshot.source.name()),
            if focused { Ink::Accent } else { Ink::Strong },
        );
        if let Some(kind) = snapshot.ending.as_ref().and_then(|ending| ending.kind.as_ref()) {
            canvas.put(&mut line, &format!("{} ", kind.as_str()), Ink::Muted);
        }
    }

    fn draw_bottom(&self, canvas: &mut Canvas<'_, '_>, mut line: Rect) {
        let ending = self.snapshot.ending.as_ref();
        if let Some(left) = ending.and_then(|ending| ending.looks_left) {
            let text = format!(" {} left without renewal ", display::counted(left, "peek"));
            canvas.put_right(&mut line, &text, if left == 0 { Ink::Warning } else { Ink::Plain });
        }
        if self.snapshot.removed > 0 {
            canvas.put_right(
                &mut line,
                &format!(" {} removed since ", display::count(self.snapshot.removed)),
                Ink::Plain,
            );
        }
        if !self.marks.is_empty() {
            canvas.put(
                &mut line,
                &format!(" {} marked ", display::count(self.marks.len() as u64)),
                Ink::Warning,
            );
        }
        let is_summary =
            !self.view.filter.is_empty() || self.group_by.is_some() || self.view.sort.is_some();
        if ending.is_some_and(|ending| {
            is_summary && ending.left_some_unread || !self.view.filter.narrows(&self.snapshot.kept)
        }) {
            canvas.put(&mut line, " Only part of the queue:", Ink::Warning);
            canvas.put_hint(
                &mut line,
                canvas.keys.of(Action::ScanAll),
                "scans it all",
                Target::Action(Action::ScanAll),
            );
        }
        if let Some(group) = self.group().filter(|_| self.open_group.is_some()) {
            canvas.put(
                &mut line,
                &format!(" {} of: {} ", display::count(group.count), group.label()),
                Ink::Plain,
            );
        }
    }
}
