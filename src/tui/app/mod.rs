//! The TUI's state. `update` changes it and says what should happen next; it does no I/O.

mod browsing;
mod changing;
mod chrome;
mod commands;
mod connection;
mod finding;
mod input;
mod inspecting;
mod looking;
mod proposing;
#[cfg(test)]
mod tests;
mod typing_guard;
mod view;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Instant;

use super::Appearance;
use super::actions::Pane;
use super::dialogs::Dialog;
use super::event::{Effect, Event, Ticket};
use super::keymap::Keymap;
use super::screens::detail::Detail;
use super::screens::filter_bar::FilterBar;
use super::screens::messages::MessageList;
use super::screens::queues::QueueList;
use super::theme::Theme;
use super::widgets::canvas::Targets;
use super::widgets::form::Form;
use crate::config::{Change, Config, Mode, Setting, Top};
use crate::ops::{LookOptions, Notice, Setup};
use browsing::Browser;
use changing::Changes;
use connection::Connection;
use looking::Looking;
use typing_guard::TypingGuard;

pub struct App {
    pub exit_code: Option<u8>,
    /// As it is in the file.
    config: Config,
    /// The command line's and the toolbar's choices, which outrank the preferences for this run.
    options: LookOptions,
    saving: Option<Change>,
    config_path: String,
    /// By the flag, whichever profile is in use.
    is_always_read_only: bool,
    connection: Connection,
    looking: Looking,
    changes: Changes,
    queues: QueueList,
    browser: Browser,
    list: Option<MessageList>,
    filter_bar: FilterBar,
    detail: Detail,
    dialog: Option<Dialog>,
    /// Those that replies brought, which wait so that no key meant for something else answers them.
    waiting_dialogs: VecDeque<Dialog>,
    typing_guard: TypingGuard,
    focus: Pane,
    zoomed: bool,
    /// Whether the last frame had the queue list.
    shows_queues: bool,
    /// What the status lines say.
    notices: Vec<Notice>,
    /// Those of the notices that are about the last filter, sort or grouping.
    query_troubles: Vec<Notice>,
    theme: Theme,
    keys: Keymap,
    needs_ascii: bool,
    targets: Targets,
    now: Instant,
    tickets: Ticket,
    effects: Vec<Effect>,
}

impl App {
    pub fn new(
        setup: Setup,
        options: LookOptions,
        Appearance { theme, keys, needs_ascii }: Appearance,
        filter_history: Vec<String>,
    ) -> Self {
        Self {
            exit_code: None,
            config: setup.config,
            options,
            saving: None,
            config_path: setup.config_file.path().display().to_string(),
            is_always_read_only: setup.local.read_only,
            connection: Connection::new(setup.endpoint),
            looking: Looking::default(),
            changes: Changes::default(),
            queues: QueueList::default(),
            browser: Browser::default(),
            list: None,
            filter_bar: FilterBar::with_history(filter_history),
            detail: Detail::default(),
            dialog: None,
            waiting_dialogs: VecDeque::new(),
            typing_guard: TypingGuard::default(),
            focus: Pane::Queues,
            zoomed: false,
            shows_queues: true,
            notices: Vec::new(),
            query_troubles: Vec::new(),
            theme,
            keys,
            needs_ascii,
            targets: Targets::default(),
            now: Instant::now(),
            tickets: Ticket::default(),
            effects: Vec::new(),
        }
    }

    pub fn start(&mut self) -> Vec<Effect> {
        match self.options.file.take() {
            Some(path) => self.open_file(path),
            None => self.connect(self.connection.endpoint.clone()),
        }
        self.redact_notices();
        std::mem::take(&mut self.effects)
    }

    pub fn update(&mut self, event: Event) -> Vec<Effect> {
        match event {
            Event::Key(key) => self.on_key(key),
            Event::Mouse(mouse) => self.on_mouse(mouse),
            Event::Paste(text) => self.on_paste(&text),
            Event::Redraw => {}
            Event::Tick(now) => {
                self.now = now;
                self.refresh_if_due();
            }
            Event::Exit(code) => self.exit_code = Some(code),
            Event::Connected(ticket, outcome) => self.on_connected(ticket, outcome),
            Event::Unlocked(ticket, outcome) => self.on_unlocked(ticket, outcome),
            Event::Disconnected(why, retry) => self.on_disconnected(&why, retry),
            Event::Reconnected(broker) => self.on_reconnected(broker),
            Event::Queues(ticket, queues) => self.on_queues(ticket, queues),
            Event::FirstQueues(ticket, queues) => self.on_first_queues(ticket, queues),
            Event::Board(ticket, outcome, problems) => {
                self.on_board(ticket, outcome.map(|board| *board), problems)
            }
            Event::Tapping(ticket, notice) => self.on_tapping(ticket, notice),
            Event::Vhosts(names) => self.on_vhosts(names),
            Event::Names(of, names) => {
                let form = self.dialog.as_mut().and_then(Dialog::form);
                if let Some(completion) = form.and_then(|form| form.completion.as_mut()) {
                    completion.receive(&of, names);
                }
            }
            Event::FileOrigin(path, queue) => self.on_file_origin(&path, queue),
            Event::Messages(ticket, batch, read) => self.on_messages(ticket, batch, read),
            Event::LookEnded(ticket, outcome) => {
                self.on_look_ended(ticket, outcome.map(|look| *look))
            }
            Event::Consumers(ticket, consumers) => self.on_consumers(ticket, consumers),
            Event::Arranged(ticket, outcome) => self.on_arranged(ticket, outcome),
            Event::Summarised(done) => self.on_summarised(done),
            Event::Page(page) => {
                self.detail.receive(page, self.list.as_ref().map(MessageList::applied_filter))
            }
            Event::Extracted(what, text) => self.copy(&what, text),
            Event::Saved(outcome) => self.on_saved(outcome),
            Event::Edited(outcome) => self.on_edited(outcome),
            Event::Planned(outcome) => self.on_planned(outcome),
            Event::Changed(operation, outcome) => self.on_changed(operation, outcome),
            Event::Replied(outcome) => self.on_replied(outcome),
            Event::History(entries, now) => self.on_history(&entries, &now),
            Event::Done(notice) => {
                self.changes.busy.take_if(|(_, progress)| progress.is_none());
                self.say(notice);
            }
        }
        if self.is_free_for_a_dialog() {
            self.dialog = self.waiting_dialogs.pop_front();
        }
        let form = self.dialog.as_mut().and_then(Dialog::form);
        self.effects.extend(form.and_then(Form::follow).map(Effect::ListNames));
        self.redact_notices();
        self.follow_board();
        if let Some(list) = &mut self.list {
            self.effects.extend(list.follow(&mut self.tickets));
        }
        self.effects.extend(self.detail.follow(self.list.as_ref()));
        std::mem::take(&mut self.effects)
    }

    /// Whether a reply that changes the screen is due from another thread, with no network between.
    pub fn is_busy(&self) -> bool {
        self.detail.is_busy() || self.list.as_ref().is_some_and(MessageList::is_busy)
    }

    pub fn show_notices(&mut self, title: &str, notices: &[Notice]) {
        if !notices.is_empty() {
            self.dialog =
                Some(Dialog::Sheet(super::dialogs::sheet::Sheet::of_notices(title, notices)));
        }
    }

    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    pub fn wants_mouse(&self) -> bool {
        self.config.preferences.mouse
    }

    fn is_read_only(&self) -> bool {
        self.is_always_read_only || self.connection.endpoint.profile.read_only
    }

    /// Whether it shows a file, and has no broker.
    fn is_offline(&self) -> bool {
        self.looking.is_of_a_file() && self.connection.broker.is_none()
    }

    fn save(&mut self, change: Change) {
        if self.saving.is_none() {
            self.effects.push(Effect::Save(self.saving.insert(change).clone()));
        }
    }

    fn top(&self) -> Top {
        self.options.top.unwrap_or(self.config.preferences.show_top)
    }

    fn mode(&self) -> Mode {
        self.options.mode.unwrap_or(self.config.preferences.mode)
    }

    /// For a dialog that no key has just asked for.
    fn offer(&mut self, dialog: Dialog) {
        self.waiting_dialogs.push_back(dialog);
    }

    /// A notice may quote a URL that was typed in place of a name.
    fn redact_notices(&mut self) {
        let form = self.dialog.as_mut().and_then(Dialog::form);
        for notice in self.notices.iter_mut().chain(form.and_then(|form| form.notice.as_mut())) {
            if let Cow::Owned(text) = crate::display::without_typed_passwords(&notice.text) {
                notice.text = text;
            }
        }
    }

    fn say(&mut self, notice: Notice) {
        self.notices = vec![notice];
    }

    fn on_saved(&mut self, outcome: Result<Box<Config>, String>) {
        let Some(change) = self.saving.take() else { return };
        match (outcome, self.dialog.as_mut().and_then(Dialog::form)) {
            (Err(problem), Some(form)) => {
                form.notice = Some(Notice::error(format!("Not saved: {problem}")))
            }
            (Err(problem), None) => self.say(Notice::error(format!("Not saved: {problem}"))),
            (Ok(config), _) => {
                self.dialog.take_if(|dialog| matches!(dialog, Dialog::Preferences(_)));
                self.config = *config;
                if let Change::Preferences(_, changed) = change {
                    self.options.mode.take_if(|_| changed.contains(&Setting::Exclusive));
                    self.options.top.take_if(|_| changed.contains(&Setting::ShowTop));
                }
                self.say(Notice::info(format!("Saved to {}.", self.config_path)));
            }
        }
    }
}
