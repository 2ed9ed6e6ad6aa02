//! The pane that shows one message.

use std::sync::Arc;

use ratatui::layout::Rect;
use regex::bytes::Regex;

use super::messages::MessageList;
use crate::display;
use crate::query::{Collection, Filter, Test};
use crate::tui::actions::Pane;
use crate::tui::event::{Effect, Ticket};
use crate::tui::page::{Page, Tab, Viewer};
use crate::tui::theme::Ink;
use crate::tui::widgets::canvas::{Canvas, Target, skip, take_line};
use crate::tui::widgets::text_field::TextField;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Message(u32, Tab),
    Diff([u32; 2]),
}

#[derive(Default)]
pub struct Detail {
    pub tab: Tab,
    pub viewer: Viewer,
    /// Shown instead of the selected message.
    pub diff: Option<[u32; 2]>,
    pub find: TextField,
    pub is_finding: bool,
    sought: Filter,
    /// With the look that it is from, and the message's position.
    shown: Option<(Ticket, Subject, u64)>,
    /// One at a time, so that holding a key down over large messages queues no work.
    building: Option<(Ticket, Subject, u64)>,
    is_outdated: bool,
}

impl Subject {
    pub fn page(self, messages: &Arc<Collection>) -> Page {
        match self {
            Self::Message(index, tab) => Page::of(&messages.inspect(index), tab),
            Self::Diff(pair) => Page::diff(pair.map(|index| messages.inspect(index))),
        }
    }
}

impl Detail {
    pub fn turn_tab(&mut self, steps: isize) {
        let current = Tab::ALL.iter().position(|tab| *tab == self.tab).unwrap_or(0) as isize;
        (self.tab, self.diff) =
            (Tab::ALL[(current + steps).rem_euclid(Tab::ALL.len() as isize) as usize], None);
    }

    pub fn is_busy(&self) -> bool {
        self.building.is_some()
    }

    pub fn outdate(&mut self) {
        self.is_outdated = true;
    }

    /// Asks for the selected message's page, if that is not the one on show.
    pub fn follow(&mut self, list: Option<&MessageList>) -> Option<Effect> {
        let Some((snapshot, index)) =
            list.and_then(|list| Some((&list.snapshot, list.selected()?)))
        else {
            self.shown.take().inspect(|_| self.viewer.show(Page::default()));
            return None;
        };
        let subject = self.diff.map_or(Subject::Message(index, self.tab), Subject::Diff);
        let wanted = Some((snapshot.ticket, subject, snapshot.messages.get(index).1.position));
        ((self.shown != wanted || self.is_outdated) && self.building.is_none()).then(|| {
            (self.building, self.is_outdated) = (wanted, false);
            Effect::BuildPage(snapshot.messages.clone(), subject)
        })
    }

    /// Opens on the first match, if there is something to find.
    pub fn receive(&mut self, page: Page, filter: Option<&Filter>) {
        self.shown = self.building.take();
        self.viewer.show(page);
        self.find_next(filter, 0);
    }

    pub fn seek_typed(&mut self) -> bool {
        self.sought = Filter(
            Test::text(self.find.value())
                .into_iter()
                .filter(|_| !self.find.value().is_empty())
                .collect(),
        );
        self.find_next(None, 0) || self.sought.is_empty()
    }

    /// Says whether there was something to stop finding.
    pub fn stop_finding(&mut self) -> bool {
        (self.find, self.is_finding) = (TextField::default(), false);
        !std::mem::take(&mut self.sought).is_empty()
    }

    /// Of its own search, or else of the list's `filter`.
    pub fn find_next(&mut self, filter: Option<&Filter>, direction: isize) -> bool {
        pattern(&self.sought, filter).is_some_and(|pattern| self.viewer.find(pattern, direction))
    }

    pub fn draw(
        &mut self,
        canvas: &mut Canvas<'_, '_>,
        area: Rect,
        focused: bool,
        filter: &Filter,
    ) {
        let (mut inside, mut top, mut bottom) =
            canvas.panel(area, focused, Target::Pane(Pane::Detail));
        for tab in Tab::ALL {
            let current = tab == self.tab && self.diff.is_none();
            let title = canvas.put(
                &mut top,
                &format!(" {} ", tab.title()),
                if current { Ink::Accent } else { Ink::Muted },
            );
            if current {
                canvas.restyle(title, canvas.theme.style(Ink::Accent).reversed());
            }
            canvas.clickable(title, Target::Tab(tab));
        }
        let Some((_, subject, position)) = self.shown else { return };
        let label = match subject {
            Subject::Message(..) => {
                format!("#{} {}", display::count(position), self.viewer.page.label)
            }
            Subject::Diff(_) => self.viewer.page.label.clone(),
        };
        canvas.put_right(&mut top, &format!(" {} ", label.trim_end()), Ink::Plain);
        if let Some(problem) = &self.viewer.page.problem {
            let mut line = take_line(&mut inside);
            skip(&mut line, 1);
            canvas.put(&mut line, &format!("Can't decode: {problem}."), Ink::Error);
        }
        self.viewer.draw(canvas, inside, focused, pattern(&self.sought, Some(filter)));
        let mut rows = inside;
        (0..inside.height.into())
            .for_each(|row| canvas.clickable(take_line(&mut rows), Target::Row(Pane::Detail, row)));
        if let Some(position) = self.viewer.position() {
            canvas.put_right(&mut bottom, &format!(" {position} "), Ink::Muted);
        }
        if self.is_finding || !self.sought.is_empty() {
            canvas.put(&mut bottom, " Find: ", Ink::Accent);
            canvas.put(
                &mut bottom.clone(),
                &" ".repeat(display::width(self.find.value()) + 1),
                Ink::Plain,
            );
            self.find.draw(canvas, bottom, self.is_finding);
        } else if let Some(path) = self.viewer.path().filter(|_| focused) {
            canvas.put(&mut bottom, &format!(" {path} "), Ink::Muted);
        }
    }
}

fn pattern<'a>(sought: &'a Filter, filter: Option<&'a Filter>) -> Option<&'a Regex> {
    sought.pattern().or_else(|| filter?.pattern())
}
