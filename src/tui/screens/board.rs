//! Any of the broker's objects: its facts, its charts, and one of its lists.

use std::time::Instant;

use ratatui::layout::{Constraint, Layout, Margin, Rect};

use crate::display;
use crate::ops::boards::{Board, List, Place};
use crate::tui::actions::Pane;
use crate::tui::event::Ticket;
use crate::tui::theme::Ink;
use crate::tui::widgets::canvas::{Canvas, Target, skip, take_line, wrap};
use crate::tui::widgets::chart;
use crate::tui::widgets::list::ObjectList;

/// Facts of a lower priority are only among the details.
const HEADLINE_PRIORITY: u8 = 5;

pub struct BoardScreen {
    pub place: Place,
    pub list: ObjectList,
    board: Board,
    /// Why the list is empty or stale.
    problem: Option<String>,
    is_loaded: bool,
    pub awaited: Option<Ticket>,
    /// `None` if it is due.
    pub fetched_at: Option<Instant>,
}

impl BoardScreen {
    pub fn new(place: Place) -> Self {
        Self {
            place,
            list: ObjectList::default(),
            board: Board::default(),
            problem: None,
            is_loaded: false,
            awaited: None,
            fetched_at: None,
        }
    }

    pub fn show(&mut self, list: List) {
        *self = Self {
            board: std::mem::take(&mut self.board),
            ..Self::new(self.place.subject.clone().at(list))
        };
    }

    pub fn turn(&mut self, steps: isize) {
        let lists = self.place.subject.lists();
        let current = lists.iter().position(|list| *list == self.place.list).unwrap_or(0) as isize;
        self.show(lists[(current + steps).rem_euclid(lists.len() as isize) as usize]);
    }

    pub fn receive(&mut self, outcome: Result<Board, String>) {
        let listing = outcome.and_then(|board| {
            self.board = board;
            self.board.lists.pop().map_or(Ok(Default::default()), |(_, listing)| listing)
        });
        (self.problem, self.is_loaded) =
            (listing.map(|listing| self.list.replace(listing)).err(), true);
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_, '_>, mut area: Rect) {
        if !self.board.facts.is_empty() && area.height >= 12 {
            let lines = self.fact_lines(area.width.saturating_sub(4));
            let chart_height = if self.board.charts.is_empty() || self.place.list == List::Details {
                0
            } else {
                (area.height / 4).min(10) + 1
            };
            let [head, rest] = Layout::vertical([
                Constraint::Length(lines.len() as u16 + chart_height + 2),
                Constraint::Fill(1),
            ])
            .areas(area);
            self.draw_head(canvas, head, &lines);
            area = rest;
        }
        let (mut inside, mut top, mut bottom) = canvas.panel(area, true, Target::Pane(Pane::Board));
        for (index, list) in self.place.subject.lists().iter().enumerate() {
            let style = if *list == self.place.list {
                canvas.theme.style(Ink::Accent).reversed()
            } else {
                canvas.theme.style(Ink::Muted)
            };
            let title = canvas.put_styled(&mut top, &format!(" {} ", list.title()), style);
            canvas.clickable(title, Target::List(index));
        }
        if let crate::ops::boards::Subject::Route(_) = self.place.subject {
            canvas.put(&mut top, &format!(" {} ", self.place.subject.title()), Ink::Strong);
        }
        if self.is_loaded {
            canvas.put_right(&mut bottom, &format!(" {} ", self.list.size()), Ink::Plain);
        }
        self.draw_notes(canvas, &mut inside);
        if self.list.is_empty() {
            let why = match (&self.problem, self.is_loaded) {
                (Some(problem), _) => crate::ops::Notice::failure(problem).text,
                (None, false) => "Loading…".into(),
                (None, true) if self.list.listing.rows.is_empty() => {
                    self.place.list.why_empty().into()
                }
                (None, true) => "None matches.".into(),
            };
            return canvas.put_wrapped(&mut inside.inner(Margin::new(2, 1)), &why, Ink::Muted);
        }
        self.problem.iter().for_each(|problem| {
            _ = canvas.put(&mut bottom, &format!(" not refreshing: {problem} "), Ink::Warning)
        });
        self.list.draw(canvas, inside, Pane::Board, true);
    }

    /// As many labels and values as fit on each.
    fn fact_lines(&self, width: u16) -> Vec<Vec<(&'static str, String)>> {
        let (mut lines, mut used) = (Vec::<Vec<_>>::new(), usize::MAX);
        let facts = self
            .board
            .facts
            .iter()
            .filter(|(column, _)| column.priority >= HEADLINE_PRIORITY)
            .map(|(column, value)| (column.heading, column.unit.show(value)));
        for (label, value) in facts.filter(|(_, value)| !value.is_empty()) {
            let needed = label.len() + display::width(&display::line(&value)) + 1;
            match lines.last_mut().filter(|_| used.saturating_add(needed) <= width.into()) {
                Some(line) => line.push((label, value)),
                None => (used, ()) = (0, lines.push(vec![(label, value)])),
            }
            used += needed + 2;
        }
        lines.truncate(3);
        lines
    }

    fn draw_head(&self, canvas: &mut Canvas<'_, '_>, area: Rect, lines: &[Vec<(&str, String)>]) {
        let (inside, mut top, _) = canvas.panel(area, false, Target::Pane(Pane::Board));
        let mut inside = inside.inner(Margin::new(1, 0));
        canvas.put(&mut top, &format!(" {} ", self.place.subject.title()), Ink::Strong);
        for facts in lines {
            let mut line = take_line(&mut inside);
            for (label, value) in facts {
                canvas.put(&mut line, &format!("{label} "), Ink::Muted);
                canvas.put(
                    &mut line,
                    value,
                    if *label == "Alarms" { Ink::Error } else { Ink::Strong },
                );
                skip(&mut line, 2);
            }
        }
        let areas = Layout::horizontal(vec![Constraint::Fill(1); self.board.charts.len()])
            .spacing(2)
            .split(inside);
        self.board
            .charts
            .iter()
            .zip(areas.iter())
            .filter(|(_, area)| !area.is_empty())
            .for_each(|(chart, area)| chart::draw(canvas, *area, chart));
    }

    /// What there is to say of the selected row, and what is missing, at the foot of `area`.
    fn draw_notes(&self, canvas: &mut Canvas<'_, '_>, area: &mut Rect) {
        let width = area.width.saturating_sub(2);
        let notes =
            self.list.selected().into_iter().flat_map(|row| &row.notes).filter(|note| {
                self.place.list != List::Details || note.len() > usize::from(width / 2)
            });
        let notes = notes
            .map(|note| (note, if note.starts_with("Next: ") { Ink::Key } else { Ink::Plain }));
        let texts = notes.chain(self.board.gaps.iter().map(|gap| (gap, Ink::Muted)));
        let lines: Vec<_> = texts
            .flat_map(|(text, ink)| wrap(text, width).into_iter().map(move |line| (line, ink)))
            .take(usize::from(area.height / 2).saturating_sub(1))
            .collect();
        if lines.is_empty() {
            return;
        }
        area.height -= lines.len() as u16 + 1;
        let mut foot =
            Rect { x: area.x + 1, y: area.bottom(), width, height: lines.len() as u16 + 1 };
        canvas.put(&mut take_line(&mut foot), &"─".repeat(width.into()), Ink::Muted);
        lines.iter().for_each(|(line, ink)| _ = canvas.put(&mut take_line(&mut foot), line, *ink));
    }
}
