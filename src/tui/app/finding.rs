//! Filtering, sorting, grouping and searching.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};

use super::App;
use crate::ops::Notice;
use crate::query::{Arrangement, Filter, GroupBy, Halt, Sort};
use crate::tui::actions::{Action, Finding, Pane};
use crate::tui::dialogs::choices::{column_picker, group_picker, search_prompt, sort_picker};
use crate::tui::dialogs::prompt::Prompt;
use crate::tui::dialogs::{Choice, Dialog};
use crate::tui::event::{Effect, Ticket};
use crate::tui::page::Tab;
use crate::tui::screens::messages::{MessageList, Summarised};
use crate::tui::screens::snapshot::Source;
use crate::tui::widgets::form::Field;

impl App {
    pub(super) fn find(&mut self, action: Finding) {
        let Some(list) = &mut self.list else {
            return self.dialog =
                (action == Finding::Search).then(|| Dialog::Prompt(search_prompt("*", "")));
        };
        match action {
            Finding::Search => {
                let glob = if let Source::Search(glob) = &list.snapshot.source {
                    glob.as_str()
                } else {
                    "*"
                };
                self.dialog =
                    Some(Dialog::Prompt(search_prompt(glob, self.filter_bar.field.value())));
            }
            Finding::Group if list.group_by().is_some() => self.pick(group_picker()),
            Finding::Group => self.group(),
            Finding::Sort => {
                let picker = sort_picker(list);
                self.pick(picker);
            }
            Finding::Columns => {
                let picker = column_picker(&list.view().columns);
                self.pick(picker);
            }
            Finding::SaveView => {
                let name = list.snapshot.source.name();
                let name = self.config.view_for(name).map_or(name, |(glob, _)| glob.as_str());
                let field = Field::new(
                    "For queues",
                    "A name, or a glob such as *.dlq. Saving a view that has no columns, filter or sort removes it.",
                    name,
                );
                let decide = |texts: &[&str]| {
                    if texts[0].is_empty() {
                        Err("name a queue".into())
                    } else {
                        Ok(Choice::SaveView(texts[0].into()))
                    }
                };
                self.dialog = Some(Dialog::Prompt(Prompt::new(
                    "Save this view",
                    "save",
                    vec![field],
                    decide,
                )));
            }
            Finding::Related => self.show_related(),
            Finding::ReplyTo => self.open_reply_queue(),
        }
    }

    pub(super) fn on_filter_key(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Esc => self.set_filter(Filter::default()),
            KeyCode::Enter | KeyCode::Tab if self.filter_bar.error.is_some() => {}
            KeyCode::Enter | KeyCode::Tab => {
                self.effects.extend(self.filter_bar.finish().map(Effect::RememberFilter))
            }
            _ if self.filter_bar.key(key) => self.apply_typed_filter(),
            _ => {}
        }
    }

    pub(super) fn apply_typed_filter(&mut self) {
        if let Some(filter) = self.filter_bar.parse() {
            self.with_list(|list| list.change_view(|view| view.filter = filter));
        }
        self.notices = self.filter_bar.error.iter().map(Notice::failure).collect();
    }

    fn set_filter(&mut self, filter: Filter) {
        self.filter_bar.show(&filter);
        self.with_list(|list| list.change_view(|view| view.filter = filter));
        self.notices.clear();
    }

    pub(super) fn on_arranged(&mut self, ticket: Ticket, outcome: Result<Arc<Arrangement>, Halt>) {
        match self.list.as_mut().and_then(|list| list.on_arranged(ticket, outcome)) {
            Some(Ok(selection)) => {
                let troubles: Vec<_> = selection.troubles().map(Notice::warning).collect();
                let outdated = std::mem::replace(&mut self.query_troubles, troubles.clone());
                self.notices.retain(|notice| !outdated.contains(notice));
                self.notices.extend(troubles);
            }
            Some(Err(halt)) => self.on_given_up(Notice::failure(halt)),
            None => {}
        }
    }

    pub(super) fn stop_arranging(&mut self) {
        self.with_list(MessageList::give_up);
        self.on_given_up(Notice::info("Cancelled."));
    }

    fn on_given_up(&mut self, why: Notice) {
        if let Some(list) = self.list.as_ref().filter(|_| !self.filter_bar.is_editing) {
            self.filter_bar.show(&list.view().filter);
        }
        self.say(why);
    }

    pub(super) fn on_summarised(&mut self, done: Summarised) {
        if let Some((name, halt)) = &done.halt {
            self.with_list(|list| {
                list.change_view(|view| view.columns.retain(|column| column.name != *name))
            });
            self.say(Notice::error(format!("The column {name} was removed: {halt}.")));
        }
        self.with_list(|list| list.on_summarised(done));
    }

    /// What Esc undoes in the message list, one step at a time.
    pub(super) fn widen(&mut self) {
        let Some(list) = &mut self.list else { return };
        if !list.marks.is_empty() {
            list.marks.clear();
        } else if list.close_group() {
        } else if list.group_by().is_some() {
            list.set_group_by(None);
        } else if !list.view().filter.is_empty() && list.snapshot.kept != list.view().filter {
            let kept = list.snapshot.kept.clone();
            self.set_filter(kept);
        } else if list.snapshot.is_live() {
            self.effects.push(Effect::StopTap);
        } else if !self.is_offline() {
            self.focus = Pane::Queues;
        }
    }

    /// By error if the message at hand has one, and else by what the user picks.
    fn group(&mut self) {
        self.focus = Pane::Messages;
        match &mut self.list {
            Some(list) if list.shows_errors() => {
                list.set_group_by(Some(GroupBy::Error));
                (self.detail.tab, self.detail.diff) = (Tab::Failure, None);
                self.say(Notice::info(format!(
                    "Enter shows a group's messages; {} groups by something else.",
                    self.keys.of(Action::Find(Finding::Group))
                )));
            }
            _ => self.pick(group_picker()),
        }
    }

    pub(super) fn sort_by_heading(&mut self, column: usize) {
        let name = self
            .list
            .as_ref()
            .filter(|list| !list.shows_groups())
            .and_then(|list| Some(list.headings().nth(column)?.1.to_owned()));
        name.inspect(|name| self.sort_messages(name));
    }

    /// The same column again reverses the order.
    pub(super) fn sort_messages(&mut self, name: &str) {
        let Some(list) = &mut self.list else { return };
        match Sort::parse(name, &list.view().columns) {
            Err(error) => self.say(Notice::failure(error)),
            Ok(mut sort) => list.change_view(|view| {
                sort.descending |= view.sort.as_ref() == Some(&sort);
                view.sort = (sort.descending || name != "position").then_some(sort);
            }),
        }
    }

    fn show_related(&mut self) {
        let Some((messages, index)) = self.selected() else { return };
        match Filter::related_to(&messages.inspect(index)) {
            Some(filter) => {
                self.with_list(|list| list.set_group_by(None));
                self.set_filter(filter);
                self.focus = Pane::Messages;
                self.say(Notice::info(format!("These share its correlation_id or trace id. {} looks for more in other queues.", self.keys.of(Action::Find(Finding::Search)))));
            }
            None => self.say(Notice::info("This message has no correlation_id and no trace id.")),
        }
    }

    fn open_reply_queue(&mut self) {
        let Some((messages, index)) = self.selected() else { return };
        match messages.inspect(index).properties.reply_to.map(String::from_utf8_lossy) {
            None => self.say(Notice::info("This message has no reply_to.")),
            Some(name) if name.starts_with("amq.rabbitmq.reply-to") => self.say(Notice::info(
                "Its reply goes straight to the caller's connection, through no queue.",
            )),
            Some(name) => match name.parse() {
                Ok(queue) => self.choose(Choice::Open(queue)),
                Err(problem) => self.say(Notice::failure(problem)),
            },
        }
    }
}
