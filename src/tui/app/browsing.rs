//! Moving among the broker's objects, and keeping the one on show fresh.

use super::App;
use crate::broker::management::Kind;
use crate::ops::admin::{Alteration, compose};
use crate::ops::boards::{Board, List, Place, Subject};
use crate::ops::transfer::ChangeError;
use crate::ops::{Notice, doctor};
use crate::tui::actions::{Browsing, Pane, Section};
use crate::tui::dialogs::picker::{Item, Picker, Typed};
use crate::tui::dialogs::{Choice, Dialog, Step, objects};
use crate::tui::event::{Effect, Ticket};
use crate::tui::screens::board::BoardScreen;
use crate::tui::widgets::list::ObjectList;

#[derive(Default)]
pub struct Browser {
    pub section: Section,
    /// The way to the board on show, which is the last.
    pub trail: Vec<BoardScreen>,
    /// The pane that had the focus before the first of them.
    left: Option<Pane>,
    /// How many the doctor last found.
    pub problems: Option<u64>,
}

impl App {
    pub(super) fn board(&self) -> Option<&BoardScreen> {
        self.browser.trail.last().filter(|_| self.focus == Pane::Board)
    }

    /// The list that find, sort and the cursor act on.
    pub(super) fn rows(&mut self) -> &mut ObjectList {
        self.browser
            .trail
            .last_mut()
            .filter(|_| self.focus == Pane::Board)
            .map_or(&mut self.queues.list, |board| &mut board.list)
    }

    pub(super) fn is_finding_a_row(&self) -> bool {
        self.board().map_or(&self.queues.list, |board| &board.list).finding
    }

    pub(super) fn go_to(&mut self, section: Section) {
        let subject = match section {
            Section::Queues => None,
            Section::Exchanges => Some(Subject::Exchanges),
            Section::Clients => Some(Subject::Clients),
            Section::Broker => Some(Subject::Broker),
            Section::Doctor => Some(Subject::Doctor),
        };
        let left = self.browser.left.take().filter(|_| self.focus == Pane::Board);
        self.focus = left.unwrap_or(if subject.is_some() || self.is_offline() {
            self.focus
        } else {
            Pane::Queues
        });
        self.browser = Browser { section, problems: self.browser.problems, ..Browser::default() };
        self.notices.clear();
        subject.into_iter().for_each(|subject| self.show(subject.into()));
    }

    pub(super) fn show(&mut self, place: Place) {
        if self.focus != Pane::Board {
            self.browser.trail.clear();
            self.browser.left = Some(std::mem::replace(&mut self.focus, Pane::Board));
        }
        self.browser.trail.push(BoardScreen::new(place));
    }

    pub(super) fn leave_board(&mut self) {
        if self.rows().clear_search() {
        } else if self.browser.trail.len() > 1 {
            self.browser.trail.pop();
        } else {
            self.go_to(Section::Queues);
        }
    }

    /// Asks for the board on show, and no other, when it is new or due.
    pub(super) fn follow_board(&mut self) {
        let is_connected = self.connection.broker.is_some();
        let Some(board) = self
            .browser
            .trail
            .last_mut()
            .filter(|board| self.focus == Pane::Board && board.awaited.is_none())
        else {
            return;
        };
        let interval = if board.place.subject == Subject::Doctor {
            doctor::INTERVAL
        } else {
            self.config.preferences.refresh_interval()
        };
        if !is_connected {
            board.receive(Err("not connected to a broker".into()));
        } else if board
            .fetched_at
            .is_none_or(|at| self.now.saturating_duration_since(at) >= interval)
        {
            self.effects.push(Effect::Fetch(
                *board.awaited.insert(self.tickets.issue()),
                board.place.clone(),
            ));
        }
    }

    pub(super) fn on_board(
        &mut self,
        ticket: Ticket,
        outcome: Result<Board, String>,
        problems: Option<u64>,
    ) {
        if let Some(board) =
            self.browser.trail.iter_mut().find(|board| board.awaited == Some(ticket))
        {
            (board.awaited, board.fetched_at) = (None, Some(self.now));
            board.receive(outcome);
            self.browser.problems = problems.or(self.browser.problems);
        }
    }

    /// What the selected row leads to, and what the board is of.
    fn subjects(&self) -> impl Iterator<Item = &Subject> {
        let linked = self.board().and_then(|board| board.list.selected()?.link.as_ref());
        linked.into_iter().chain(self.board().map(|board| &board.place)).map(|place| &place.subject)
    }

    pub(super) fn queue_at_hand(&self) -> Option<String> {
        match self.focus {
            Pane::Board => self.subjects().find_map(|subject| {
                if let Subject::Queue(name) = subject { Some(name.clone()) } else { None }
            }),
            _ => self.queues.selected().map(|queue| queue.name.clone()),
        }
    }

    pub(super) fn exchange_at_hand(&self) -> Option<&str> {
        self.subjects().find_map(|subject| {
            if let Subject::Exchange(name) = subject { Some(name.as_str()) } else { None }
        })
    }

    pub(super) fn creatable(&self) -> Option<Kind> {
        Some(match self.board().map(|board| board.place.list) {
            None => Kind::Queue,
            Some(List::Exchanges) => Kind::Exchange,
            Some(List::Bindings | List::Tree) => Kind::Binding,
            Some(List::Vhosts) => Kind::Vhost,
            Some(List::Users) => Kind::User,
            Some(List::Permissions) => Kind::Permission,
            Some(List::Policies) => Kind::Policy,
            Some(_) => return None,
        })
    }

    pub(super) fn removal(&self) -> Option<Alteration> {
        match self.board() {
            Some(board) => board.list.selected()?.removal.clone(),
            None => Some(Alteration::Remove(compose::named(Kind::Queue, &self.queue_at_hand()?))),
        }
    }

    pub(super) fn browse(&mut self, action: Browsing) {
        let exchange = self.exchange_at_hand().unwrap_or_default().to_owned();
        match (action, self.queue_at_hand()) {
            (Browsing::Create | Browsing::Remove, _) if self.is_read_only() => {
                self.say(Notice::failure(ChangeError::ReadOnly))
            }
            (Browsing::Open, _) => self
                .rows()
                .selected()
                .and_then(|row| row.link.clone())
                .into_iter()
                .for_each(|place| self.show(place)),
            (Browsing::ShowQueue, Some(queue)) => self.show(Subject::Queue(queue).into()),
            (Browsing::Holders, Some(queue)) => self.show(Subject::Queue(queue).at(List::Holders)),
            (Browsing::ReadQueue, Some(queue)) => {
                queue.parse().into_iter().for_each(|queue| self.choose(Choice::Open(queue)))
            }
            (Browsing::ShowQueue, None) => _ = self.queues.open_group(),
            (Browsing::Holders | Browsing::ReadQueue, None) => {
                self.say(Notice::info("Select a queue first."))
            }
            (Browsing::Turn(steps), _) => {
                self.browser.trail.last_mut().into_iter().for_each(|board| board.turn(steps))
            }
            (Browsing::Fold, _) => self.pick(folding_picker()),
            (Browsing::Route, _) => {
                self.dialog = Some(Dialog::Prompt(objects::route_prompt(&exchange)))
            }
            (Browsing::Tap, _) => {
                self.dialog = Some(Dialog::Prompt(objects::tap_prompt(&exchange)))
            }
            (Browsing::Create, _) => {
                self.dialog = self.creatable().map(|kind| {
                    Dialog::Prompt(objects::creation_prompt(
                        kind,
                        self.board().map(|board| &board.place.subject),
                    ))
                })
            }
            (Browsing::Remove, _) => self
                .removal()
                .into_iter()
                .for_each(|removal| self.continue_change(Step::Alter(removal))),
        }
    }

    pub(super) fn pick_sort(&mut self) {
        let columns = self
            .rows()
            .listing
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| column.priority > 0);
        let items = columns.map(|(index, column)| {
            Item::new(column.key.replace('_', " "), column.heading, Choice::SortRows(index))
        });
        self.pick(Picker::new(
            "Sort by",
            "The same choice again reverses the order.",
            items.collect(),
            Typed::Never,
        ));
    }
}

fn folding_picker() -> Picker {
    let parse = |text: &str| text.parse().map(|folding| Choice::Fold(Some(folding)));
    let by_prefix =
        parse("prefix").map(|choice| Item::new("prefix", "up to the first . - _ : or /", choice));
    let items = by_prefix.into_iter().chain([Item::new("none", "", Choice::Fold(None))]);
    Picker::new(
        "Fold queues by",
        "Choose, or type a regex such as \\.dlq$.",
        items.collect(),
        Typed::Last(parse),
    )
}
