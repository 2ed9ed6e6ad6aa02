//! Connecting, switching vhost, and keeping the queue list fresh.

use std::time::Instant;

use super::App;
use crate::broker::management::QueueSummary;
use crate::config::{Change, Endpoint, Profile};
use crate::ops::{Access, Level, Notice};
use crate::tui::actions::{Action, Pane, Section};
use crate::tui::dialogs::connect::ConnectForm;
use crate::tui::dialogs::picker::{Item, Picker, Typed};
use crate::tui::dialogs::{Choice, Dialog};
use crate::tui::event::{BrokerInfo, Effect, TerminalEffect, Ticket};
use crate::tui::screens::queues::QueueList;

const VHOST_PICKER: &str = "Vhost";

pub struct Connection {
    /// What qx is connected to or, until it first is, trying.
    pub endpoint: Endpoint,
    pub broker: Option<BrokerInfo>,
    /// Oldest first. The worker changes to any that succeeds, unless a later one has.
    attempts: Vec<Attempt>,
    /// Whether it has been lost since.
    pub is_down: bool,
    /// What the status lines last said of its loss or return.
    notice: Option<Notice>,
    listing: Option<Ticket>,
    listed_at: Instant,
}

struct Attempt {
    ticket: Ticket,
    endpoint: Endpoint,
    is_from_form: bool,
    /// The notices that its success outdates. Those that came since answer the user's later keys.
    outdates: Vec<Notice>,
}

impl Connection {
    pub fn is_connecting(&self) -> bool {
        !self.attempts.is_empty()
    }

    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            broker: None,
            attempts: Vec::new(),
            is_down: false,
            notice: None,
            listing: None,
            listed_at: Instant::now(),
        }
    }
}

impl App {
    pub(super) fn connect(&mut self, endpoint: Endpoint) {
        let ticket = self.tickets.issue();
        self.connection.attempts.push(Attempt {
            ticket,
            endpoint: endpoint.clone(),
            is_from_form: matches!(self.dialog, Some(Dialog::Connect(_))),
            outdates: self.notices.clone(),
        });
        self.effects.push(match Access::may_ask(&endpoint) {
            true => Effect::Terminal(TerminalEffect::Unlock(ticket, endpoint.into())),
            false => Effect::Connect(ticket, endpoint),
        });
    }

    pub(super) fn on_unlocked(&mut self, ticket: Ticket, outcome: Result<(), String>) {
        match (outcome, self.connection.attempts.iter().find(|attempt| attempt.ticket == ticket)) {
            (Err(problem), _) => self.on_connected(ticket, Err(problem)),
            (Ok(()), Some(attempt)) => {
                self.effects.push(Effect::Connect(ticket, attempt.endpoint.clone()))
            }
            (Ok(()), None) => {}
        }
    }

    pub(super) fn pick_profile(&mut self) {
        let current = Profile {
            vhost: self.connection.endpoint.vhost.clone(),
            ..(*self.connection.endpoint.profile).clone()
        };
        if self.config.profiles.is_empty() {
            return self.choose(Choice::EditConnection(current.into()));
        }
        let item = |profile: &Profile| {
            let aside = if profile.name == current.name {
                "current".into()
            } else {
                profile.endpoint().map(|endpoint| endpoint.address()).unwrap_or_default()
            };
            Item::new(&profile.name, aside, Choice::Profile(profile.clone().into()))
        };
        let forms =
            [("another broker…", Profile::default()), ("change this connection…", current.clone())]
                .map(|(label, profile)| {
                    Item::new(label, "", Choice::EditConnection(profile.into()))
                });
        self.pick(Picker::new(
            "Connect",
            "",
            self.config.profiles.iter().map(item).chain(forms).collect(),
            Typed::Never,
        ));
    }

    pub(super) fn use_profile(&mut self, profile: &Profile) {
        match profile.endpoint() {
            Ok(endpoint) => self.connect(endpoint),
            Err(error) => {
                self.dialog =
                    Some(Dialog::Connect(ConnectForm::new(profile, Some(Notice::failure(error)))))
            }
        }
    }

    /// The snapshot stays, and nothing that the loss cut short is repeated.
    pub(super) fn on_disconnected(&mut self, why: &str, retry_seconds: Option<u64>) {
        self.connection.is_down = true;
        let next = retry_seconds
            .map_or(format!("{} connects", self.keys.of(Action::Connect)), |seconds| {
                format!("Trying again in {seconds} s")
            });
        self.say_of_connection(Notice::error(format!(
            "Disconnected: {why}. {next}; what is on screen is from before."
        )));
    }

    /// What a look or a change said of being cut short stays.
    fn say_of_connection(&mut self, notice: Notice) {
        let outdated = self.connection.notice.replace(notice.clone());
        self.notices.retain(|said| said.level > Level::Info && Some(said) != outdated.as_ref());
        self.notices.push(notice);
    }

    pub(super) fn on_reconnected(&mut self, broker: BrokerInfo) {
        if self.connection.is_down {
            self.say_of_connection(Notice::warning(format!(
                "Reconnected to {}. No look or change was repeated.",
                broker.node
            )));
        }
        self.queues.problem.clone_from(&broker.management_problem);
        (self.connection.is_down, self.connection.broker) = (false, Some(broker));
        self.refresh();
    }

    pub(super) fn on_connected(&mut self, ticket: Ticket, outcome: Result<BrokerInfo, String>) {
        let attempts = &mut self.connection.attempts;
        let Some(at) = attempts.iter().position(|attempt| attempt.ticket == ticket) else { return };
        let Attempt { endpoint, mut outdates, is_from_form, .. } = attempts.remove(at);
        let is_latest = at == attempts.len();
        let broker = match outcome {
            Ok(broker) => broker,
            Err(problem) if is_latest => return self.on_connect_failed(&endpoint, problem),
            Err(_) => return,
        };
        let attempts = attempts.split_off(at);
        if let Some(Dialog::Connect(form)) = self
            .dialog
            .take_if(|dialog| is_from_form && is_latest && matches!(dialog, Dialog::Connect(_)))
        {
            form.to_save(&self.config.profiles)
                .into_iter()
                .for_each(|profile| self.save(Change::Profile(profile.into())));
        }
        outdates.extend(self.connection.notice.take());
        let mut notices = std::mem::take(&mut self.notices);
        notices.retain(|notice| !outdates.contains(notice));
        // At the start there is nothing to leave, and keys pressed meanwhile keep their effect.
        if self.connection.broker.is_some() || self.looking.is_of_a_file() {
            self.leave_broker();
        }
        self.notices = notices;
        self.queues.problem.clone_from(&broker.management_problem);
        self.connection =
            Connection { broker: Some(broker), attempts, ..Connection::new(endpoint) };
        self.refresh();
        if let Some(queue) = self.options.queue.take() {
            self.read(queue);
        }
    }

    fn leave_broker(&mut self) {
        self.waiting_dialogs.clear();
        self.dialog
            .take_if(|dialog| !matches!(dialog, Dialog::Preferences(_) | Dialog::Connect(_)));
        self.queues = QueueList::default();
        self.go_to(Section::Queues);
        self.browser.problems = None;
        if !self.looking.is_of_a_file() {
            (self.list, self.focus, self.zoomed) = (None, Pane::Queues, false);
            self.looking = Default::default();
        }
    }

    fn on_connect_failed(&mut self, endpoint: &Endpoint, problem: String) {
        let notice = Some(Notice::failure(&problem));
        match &mut self.dialog {
            Some(Dialog::Connect(dialog)) => dialog.form.notice = notice,
            _ => self.offer(Dialog::Connect(ConnectForm::new(
                &Profile { vhost: endpoint.vhost.clone(), ..(*endpoint.profile).clone() },
                notice,
            ))),
        }
        if self.connection.broker.is_none() {
            self.queues.problem = Some(problem);
        }
    }

    /// Only a list that is on screen is polled.
    pub(super) fn refresh_if_due(&mut self) {
        if self.shows_queues
            && self.now.saturating_duration_since(self.connection.listed_at)
                >= self.config.preferences.refresh_interval()
        {
            self.refresh();
        }
    }

    pub(super) fn refresh(&mut self) {
        if let Some(board) = self.browser.trail.last_mut().filter(|_| self.focus == Pane::Board) {
            return board.fetched_at = None;
        }
        let can_list = self
            .connection
            .broker
            .as_ref()
            .is_some_and(|broker| broker.management_problem.is_none());
        if can_list && !self.connection.is_down && self.connection.listing.is_none() {
            let ticket = *self.connection.listing.insert(self.tickets.issue());
            self.effects.push(Effect::ListQueues(ticket));
        }
    }

    pub(super) fn on_first_queues(&mut self, ticket: Ticket, queues: Vec<QueueSummary>) {
        if self.connection.listing == Some(ticket) && !self.queues.loaded {
            self.queues.replace(queues);
            self.queues.is_partial = true;
        }
    }

    pub(super) fn on_queues(&mut self, ticket: Ticket, queues: Result<Vec<QueueSummary>, String>) {
        if self.connection.listing.take_if(|asked| *asked == ticket).is_none() {
            return;
        }
        self.connection.listed_at = self.now;
        let is_first = !self.queues.loaded | std::mem::take(&mut self.queues.is_partial);
        self.queues.problem = queues.map(|queues| self.queues.replace(queues)).err();
        if let Some(queue) = self.looking.last_queue().filter(|_| is_first) {
            self.queues.list.select(queue.as_str());
        }
    }

    pub(super) fn pick_vhost(&mut self) {
        let typed = Typed::Last(|name| Ok(Choice::Vhost(name.into())));
        self.dialog = Some(Dialog::Picker(Picker::new(VHOST_PICKER, "", Vec::new(), typed)));
        self.on_vhosts(vec![self.connection.endpoint.vhost.clone()]);
        self.effects.push(Effect::ListVhosts);
    }

    pub(super) fn on_vhosts(&mut self, names: Vec<String>) {
        let Some(Dialog::Picker(picker)) = &mut self.dialog else { return };
        if picker.title == VHOST_PICKER {
            let aside =
                |name: &str| if name == self.connection.endpoint.vhost { "current" } else { "" };
            picker.set_items(
                names
                    .iter()
                    .map(|name| Item::new(name, aside(name), Choice::Vhost(name.clone())))
                    .collect(),
            );
        }
    }

    pub(super) fn switch_vhost(&mut self, name: &str) {
        match self.connection.endpoint.clone().with_vhost(name) {
            Ok(endpoint) => self.connect(endpoint),
            Err(error) => self.say(Notice::failure(error)),
        }
    }
}
