//! The queue list.

use ratatui::layout::{Margin, Rect};

use crate::broker::management::QueueSummary;
use crate::ops::boards::queues::{self, Folding};
use crate::tui::actions::{Action, Pane};
use crate::tui::theme::Ink;
use crate::tui::widgets::canvas::{Canvas, Target, take_line};
use crate::tui::widgets::list::ObjectList;

#[derive(Default)]
pub struct QueueList {
    all: Vec<QueueSummary>,
    pub list: ObjectList,
    folding: Option<Folding>,
    open_group: Option<String>,
    /// Why the list is empty or stale.
    pub problem: Option<String>,
    pub loaded: bool,
    /// Whether it has only the first of a large broker's queues.
    pub is_partial: bool,
}

impl QueueList {
    pub fn selected(&self) -> Option<&QueueSummary> {
        let id = &self.list.selected()?.id;
        self.all.iter().find(|queue| queue.name == *id)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|queue| queue.name.as_str())
    }

    pub fn replace(&mut self, queues: Vec<QueueSummary>) {
        (self.all, self.loaded) = (queues, true);
        self.arrange();
    }

    /// Lists a queue that was opened by name. A look's count is fresher than the statistics'.
    pub fn include(&mut self, queue: QueueSummary) {
        let name = queue.name.clone();
        match self.all.iter_mut().find(|listed| listed.name == name) {
            Some(listed) if self.problem.is_some() => *listed = queue,
            Some(listed) => {
                listed.ready = queue.ready.or(listed.ready);
                listed.total =
                    listed.unacked.zip(listed.ready).map(|(unacked, ready)| unacked + ready);
                return self.arrange();
            }
            None => self.all.push(queue),
        }
        self.arrange();
        self.list.select(&name);
    }

    pub fn fold(&mut self, folding: Option<Folding>) {
        (self.folding, self.open_group) = (folding, None);
        self.arrange();
    }

    /// Says whether the cursor was on one.
    pub fn open_group(&mut self) -> bool {
        let Some(group) = self.list.selected().and_then(queues::group) else { return false };
        self.open_group = Some(group.into());
        self.list.clear_search();
        self.arrange();
        self.list.select_row(0);
        true
    }

    /// What Esc undoes, one step at a time.
    pub fn widen(&mut self) {
        if !self.list.clear_search() {
            let group = self.open_group.take();
            self.fold(self.folding.clone().filter(|_| group.is_some()));
            group.inspect(|group| self.list.select(&format!("\n{group}")));
        }
    }

    fn arrange(&mut self) {
        self.list.replace(match (&self.folding, &self.open_group) {
            (Some(folding), None) => queues::folded(&self.all, folding),
            (Some(folding), group) => queues::listing(
                self.all.iter().filter(|queue| folding.group_of(&queue.name) == *group),
            ),
            (None, _) => queues::listing(&self.all),
        });
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_, '_>, area: Rect, focused: bool) {
        let (inside, mut top, mut bottom) = canvas.panel(area, focused, Target::Pane(Pane::Queues));
        let title = self.open_group.as_deref().unwrap_or(if self.folding.is_some() {
            "Groups"
        } else {
            "Queues"
        });
        canvas.put(
            &mut top,
            &format!(" {title} "),
            if focused { Ink::Accent } else { Ink::Strong },
        );
        if self.loaded {
            canvas.put(
                &mut top,
                &format!("{}{} ", self.list.size(), if self.is_partial { " so far…" } else { "" }),
                Ink::Plain,
            );
        }
        let mut margin = inside.inner(Margin::new(2, 1));
        if self.all.is_empty() {
            return self.draw_empty(canvas, margin);
        }
        if self.problem.is_some() {
            canvas.put(&mut bottom, " not refreshing ", Ink::Warning);
        }
        self.list.draw(canvas, inside, Pane::Queues, focused);
        if self.list.is_empty() {
            canvas.put_wrapped(
                &mut margin,
                "No queue matches. Enter opens one of exactly this name.",
                Ink::Muted,
            );
        }
    }

    fn draw_empty(&self, canvas: &mut Canvas<'_, '_>, mut area: Rect) {
        match &self.problem {
            Some(problem) => {
                canvas.put_wrapped(&mut area, &format!("No queue list: {problem}."), Ink::Plain);
                take_line(&mut area);
                for (action, label) in [
                    (Action::OpenByName, "opens a queue by name"),
                    (Action::Connect, "changes the connection"),
                ] {
                    canvas.put_hint(
                        &mut take_line(&mut area),
                        canvas.keys.of(action),
                        label,
                        Target::Action(action),
                    );
                }
            }
            None if self.loaded => {
                canvas.put_wrapped(&mut area, "This vhost has no queues.", Ink::Muted)
            }
            None => canvas.put_wrapped(&mut area, "Loading…", Ink::Muted),
        }
    }
}
