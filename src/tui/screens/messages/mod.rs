//! The message list: a snapshot, seen through a filter, an order and perhaps groups.

mod draw;
mod summaries;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use summaries::{Summarised, SummaryJob};

use super::snapshot::Snapshot;
use crate::decode::Recipe;
use crate::query::{
    Arrangement, Batch, Criteria, Filter, Group, GroupBy, Halt, Selection, Value, View,
};
use crate::tui::actions::Motion;
use crate::tui::event::{Effect, Ticket};
use crate::tui::widgets::table::Table;
use summaries::Summaries;

pub struct MessageList {
    pub snapshot: Snapshot,
    view: View,
    group_by: Option<GroupBy>,
    /// The key of the group whose messages are shown.
    open_group: Option<Value>,
    pub marks: BTreeSet<u32>,
    /// What a tap has seen since it was paused, each with how many it was found among.
    paused: Option<Vec<(Batch, u64)>>,
    /// Where the last mark was set, for a range.
    last_marked_row: usize,
    /// `None` shows every message as it came.
    arranged: Option<Arc<Arrangement>>,
    /// The last arrangement asked for, and how many messages it covers.
    asked: Option<(Criteria, u32)>,
    awaited: Option<Ticket>,
    summaries: Summaries,
    table: Table,
    group_table: Table,
}

impl MessageList {
    pub fn new(snapshot: Snapshot, view: View, group_by: Option<GroupBy>) -> Self {
        Self {
            snapshot,
            view,
            group_by,
            open_group: None,
            marks: BTreeSet::new(),
            paused: None,
            last_marked_row: 0,
            arranged: None,
            asked: None,
            awaited: None,
            summaries: Summaries::default(),
            table: Table::default(),
            group_table: Table::default(),
        }
    }

    pub fn replace(&mut self, snapshot: Snapshot, view: View) {
        // Kept, so that a job that is still running for the old snapshot is known for what it is.
        let mut summaries = std::mem::take(&mut self.summaries);
        summaries.forget();
        *self = Self { summaries, ..Self::new(snapshot, view, None) };
    }

    /// The same way of looking, at a new snapshot.
    pub fn refill(&mut self, snapshot: Snapshot) {
        let (view, grouping) =
            (std::mem::take(&mut self.view), (self.group_by.take(), self.open_group.take()));
        self.replace(snapshot, view);
        (self.group_by, self.open_group) = grouping;
    }

    pub fn add(&mut self, batch: Batch, read: u64) {
        if let Some(waiting) = &mut self.paused {
            return waiting.push((batch, read));
        }
        let follows = self.follows_the_end();
        Arc::make_mut(&mut self.snapshot.messages).push(batch);
        self.snapshot.read += read;
        if follows {
            self.go(Motion::Last);
        }
    }

    /// In a tap, a cursor on the last row stays on the last row.
    fn follows_the_end(&self) -> bool {
        self.snapshot.is_live()
            && self.group_by.is_none()
            && self.table.cursor.row + 1 >= self.row_count()
    }

    pub fn toggle_pause(&mut self) {
        match self.paused.is_some() {
            true => self.resume(),
            false => self.paused = self.snapshot.is_live().then(Vec::new),
        }
    }

    pub fn resume(&mut self) {
        self.paused.take().into_iter().flatten().for_each(|(batch, read)| self.add(batch, read));
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn change_view(&mut self, change: impl FnOnce(&mut View)) {
        let before = self.view.clone();
        change(&mut self.view);
        if self.view.columns != before.columns {
            self.table.forget_widths();
            self.summaries.forget();
        }
    }

    pub fn group_by(&self) -> Option<&GroupBy> {
        self.group_by.as_ref()
    }

    pub fn set_group_by(&mut self, by: Option<GroupBy>) {
        (self.group_by, self.open_group, self.group_table) = (by, None, Table::default());
    }

    pub fn decode_by(&mut self, recipe: &Recipe) {
        Arc::make_mut(&mut self.snapshot.messages).decode_by(recipe);
        (self.arranged, self.asked) = (None, None);
        self.summaries.forget();
    }

    /// What a change applies to: the marks, else the group, else what the filter shows, else one.
    pub fn chosen(&self) -> Vec<u32> {
        let mut chosen: Vec<_> = match self.marks.is_empty() {
            false => self.marks.iter().copied().collect(),
            true if self.group_by.is_some() || !self.view.filter.is_empty() => {
                self.shown().collect()
            }
            true => self.selected().into_iter().collect(),
        };
        chosen.sort_unstable();
        chosen
    }

    pub fn remove(&mut self, queue: &str, mut positions: Vec<u64>) {
        positions.sort_unstable();
        let is_removed = |index: &u32| {
            let (lens, row) = self.snapshot.messages.get(*index);
            lens.queue == queue && positions.binary_search(&row.position).is_ok()
        };
        let above =
            (0..self.table.cursor.row).filter_map(self.index_at()).filter(is_removed).count();
        self.table.cursor.row -= above;
        let rest = self.snapshot.messages.without(queue, &positions);
        self.snapshot.removed += u64::from(self.snapshot.messages.count() - rest.count());
        (self.snapshot.messages, self.arranged, self.asked, self.awaited) =
            (rest.into(), None, None, None);
        self.marks.clear();
        self.summaries.forget();
    }

    pub fn shows_errors(&self) -> bool {
        let mut nearby = self.table.cursor.nearby(self.row_count(), 1).filter_map(self.index_at());
        nearby.any(|index| {
            self.summaries
                .get(index)
                .map_or(!self.snapshot.messages.inspect(index).headers().0.is_empty(), |cells| {
                    !cells.summary.error.is_empty()
                })
        })
    }

    pub fn shows_groups(&self) -> bool {
        self.group_by.is_some() && self.open_group.is_none()
    }

    fn groups(&self) -> &[Group<u32>] {
        self.arranged
            .as_ref()
            .filter(|arranged| arranged.criteria.group_by == self.group_by)
            .map_or(&[], |arranged| &arranged.groups)
    }

    /// The group that is open, or at the cursor.
    pub fn group(&self) -> Option<&Group<u32>> {
        match &self.open_group {
            Some(key) => self.groups().iter().find(|group| group.key == *key),
            None => self.groups().get(self.group_table.cursor.row),
        }
    }

    pub fn open_group(&mut self) {
        (self.open_group, self.table.cursor.row) = (self.group().map(|group| group.key.clone()), 0);
    }

    /// Says whether one was open.
    pub fn close_group(&mut self) -> bool {
        self.open_group.take().is_some()
    }

    /// The messages shown, unless that is all of them as they came.
    fn indexes(&self) -> Option<&[u32]> {
        match (&self.group_by, &self.arranged) {
            (Some(_), _) => Some(self.group().map_or(&[], |group| &group.members)),
            (None, Some(arranged)) => Some(&arranged.rows),
            // Until the first arrangement comes, nothing is known to match.
            (None, None) => (!self.view.filter.is_empty()
                && self.view.filter != self.snapshot.kept)
                .then_some(&[]),
        }
    }

    fn row_count(&self) -> usize {
        self.indexes().map_or(self.snapshot.messages.count() as usize, <[u32]>::len)
    }

    /// The index of the message on each row.
    fn index_at(&self) -> impl Fn(usize) -> Option<u32> {
        let (indexes, count) = (self.indexes(), self.snapshot.messages.count() as usize);
        move |row| {
            indexes.map_or((row < count).then_some(row as u32), |indexes| indexes.get(row).copied())
        }
    }

    pub fn shown(&self) -> impl Iterator<Item = u32> {
        (0..).map_while(self.index_at())
    }

    /// In the list of groups, the first message of the group at the cursor.
    pub fn selected(&self) -> Option<u32> {
        self.index_at()(if self.shows_groups() {
            0
        } else {
            self.table.cursor.row.min(self.row_count().saturating_sub(1))
        })
    }

    pub fn select_row(&mut self, row: usize) {
        if self.shows_groups() {
            self.group_table.cursor.row = row
        } else {
            self.table.cursor.row = row
        }
    }

    pub fn go(&mut self, motion: Motion) {
        if self.shows_groups() {
            self.group_table.cursor.go(motion, self.groups().len())
        } else {
            self.table.cursor.go(motion, self.row_count())
        }
    }

    pub fn mark(&mut self) {
        self.toggle_marks(if self.shows_groups() {
            self.shown().collect()
        } else {
            self.selected().into_iter().collect()
        });
        self.last_marked_row = self.table.cursor.row;
        self.go(Motion::Down);
    }

    pub fn mark_range(&mut self) {
        let (from, to) = (self.last_marked_row, self.table.cursor.row);
        let range: Vec<_> = (from.min(to)..=from.max(to)).map_while(self.index_at()).collect();
        self.marks.extend(range);
    }

    pub fn mark_all(&mut self) {
        let in_groups =
            || self.groups().iter().flat_map(|group| group.members.iter().copied()).collect();
        self.toggle_marks(if self.shows_groups() { in_groups() } else { self.shown().collect() });
    }

    fn toggle_marks(&mut self, indexes: Vec<u32>) {
        if indexes.iter().all(|index| self.marks.contains(index)) {
            indexes.iter().for_each(|index| _ = self.marks.remove(index));
        } else {
            self.marks.extend(indexes);
        }
    }

    /// The filter that the rows on screen passed, which can trail the one being typed.
    pub fn applied_filter(&self) -> &Filter {
        self.arranged.as_ref().map_or(&self.view.filter, |arranged| &arranged.criteria.filter)
    }

    pub fn is_arranging(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.is_arranging() || self.summaries.is_waiting()
    }

    /// Asks for whatever the screen now lacks.
    pub fn follow(&mut self, tickets: &mut Ticket) -> impl Iterator<Item = Effect> + use<> {
        let arrange = self.ask_to_arrange(tickets);
        let wanted: Vec<_> = if self.shows_groups() {
            Vec::new()
        } else {
            self.table.cursor.nearby(self.row_count(), 2).filter_map(self.index_at()).collect()
        };
        let view = View { filter: self.applied_filter().clone(), ..self.view.clone() };
        arrange.into_iter().chain(
            self.summaries
                .ask(wanted.into_iter(), &self.snapshot.messages, &view)
                .map(Effect::Summarise),
        )
    }

    fn ask_to_arrange(&mut self, tickets: &mut Ticket) -> Option<Effect> {
        let criteria = Criteria {
            filter: self.view.filter.clone(),
            sort: self.view.sort.clone(),
            group_by: self.group_by.clone(),
        };
        if criteria.sort.is_none()
            && criteria.group_by.is_none()
            && (criteria.filter.is_empty() || criteria.filter == self.snapshot.kept)
        {
            self.asked = None;
            self.show(None);
            return self.awaited.take().map(|_| Effect::StopArranging);
        }
        let count = self.snapshot.messages.count();
        // While messages stream in, waiting for half as many again keeps the total work linear.
        let is_enough = |covered: u32| {
            covered == count
                || self.snapshot.ending.is_none()
                    && (self.awaited.is_some()
                        || count < covered + covered / 2 && !self.snapshot.is_live())
        };
        if self
            .asked
            .as_ref()
            .is_some_and(|(asked, covered)| *asked == criteria && is_enough(*covered))
        {
            return None;
        }
        self.asked = Some((criteria.clone(), count));
        Some(Effect::Arrange(
            *self.awaited.insert(tickets.issue()),
            self.snapshot.messages.clone(),
            criteria,
            self.arranged.clone(),
        ))
    }

    /// `None` for a reply that is no longer awaited.
    pub fn on_arranged(
        &mut self,
        ticket: Ticket,
        outcome: Result<Arc<Arrangement>, Halt>,
    ) -> Option<Result<Selection, Halt>> {
        self.awaited.take_if(|awaited| *awaited == ticket)?;
        let selection =
            outcome.as_ref().map(|arranged| arranged.selection.clone()).map_err(|halt| *halt);
        match outcome {
            Ok(arranged) => {
                let follows = self.follows_the_end();
                self.show(Some(arranged));
                if self.group().is_none() && self.snapshot.ending.is_some() {
                    self.close_group();
                }
                if follows {
                    self.go(Motion::Last);
                }
            }
            Err(_) => self.give_up(),
        }
        Some(selection)
    }

    /// Goes back to the last criteria that gave an answer.
    pub fn give_up(&mut self) {
        let Criteria { filter, sort, group_by } =
            self.arranged.as_ref().map(|arranged| arranged.criteria.clone()).unwrap_or_default();
        (self.view.filter, self.view.sort, self.group_by) = (filter, sort, group_by);
    }

    fn show(&mut self, arranged: Option<Arc<Arrangement>>) {
        let criteria = |arranged: &Option<Arc<Arrangement>>| {
            arranged.as_ref().map(|arranged| arranged.criteria.clone())
        };
        let is_new = criteria(&arranged) != criteria(&self.arranged);
        let selected =
            self.arranged.as_ref().and_then(|old| old.rows.get(self.table.cursor.row).copied());
        self.arranged = arranged;
        if is_new {
            self.summaries.forget();
            // Clearing a filter leaves the cursor on its message, now among its neighbours.
            self.table.cursor.row =
                selected.filter(|_| self.arranged.is_none()).unwrap_or(0) as usize;
        }
    }

    pub fn on_summarised(&mut self, done: Summarised) {
        self.summaries.receive(done);
    }
}
