//! What each action and each choice does.

use super::App;
use crate::config::Change;
use crate::ops::Notice;
use crate::tui::actions::{Action, Motion, Pane};
use crate::tui::dialogs::choices::{palette, queue_picker, stream_start_picker, top_picker};
use crate::tui::dialogs::connect::ConnectForm;
use crate::tui::dialogs::picker::Picker;
use crate::tui::dialogs::preferences::PreferencesForm;
use crate::tui::dialogs::sheet::Sheet;
use crate::tui::dialogs::{Choice, Dialog};
use crate::tui::event::{Effect, TerminalEffect};
use crate::tui::screens::messages::MessageList;

impl App {
    pub(super) fn perform(&mut self, action: Action) {
        match action {
            Action::Move(motion) => self.go(self.focus, motion),
            Action::Read => self.read_selected(),
            Action::ReadAgain if self.focus == Pane::Board => self.refresh(),
            Action::ReadAgain => self.read_again(),
            Action::FindRow => self.rows().start_search(),
            Action::Section(section) => self.go_to(section),
            Action::Browse(action) => self.browse(action),
            Action::PauseTap => self.with_list(MessageList::toggle_pause),
            Action::Inspect => match &mut self.list {
                Some(list) if list.shows_groups() => list.open_group(),
                _ => self.focus = Pane::Detail,
            },
            Action::Find(action) => self.find(action),
            Action::Message(action) => self.inspect(action),
            Action::Change(action) => self.begin_change(action),
            Action::Filter => self.filter_bar.start_editing(),
            Action::ScanAll => self.scan_all(),
            Action::Mark => self.with_list(MessageList::mark),
            Action::MarkRange => self.with_list(MessageList::mark_range),
            Action::MarkAll => self.with_list(MessageList::mark_all),
            Action::NextTab => self.detail.turn_tab(1),
            Action::PreviousTab => self.detail.turn_tab(-1),
            Action::NextMessage => self.go(Pane::Messages, Motion::Down),
            Action::PreviousMessage => self.go(Pane::Messages, Motion::Up),
            Action::ScrollLeft => self.detail.viewer.scroll_sideways(-1),
            Action::ScrollRight => self.detail.viewer.scroll_sideways(1),
            Action::Wrap => self.detail.viewer.toggle_wrap(),
            Action::Zoom => self.zoomed = !self.zoomed,
            Action::AboutLook => self.explain_look(),
            Action::FlipMode => {
                self.options.mode = Some(self.mode().flipped());
                self.say_changed(format!("{} mode", self.mode()));
            }
            Action::NextPane => self.turn_pane(1),
            Action::PreviousPane => self.turn_pane(2),
            Action::Back => self.back(),
            Action::SwitchVhost => self.pick_vhost(),
            Action::SortRows => self.pick_sort(),
            Action::ShowTop => self.pick(top_picker().starting_at(&self.top().to_string())),
            Action::StreamStart => self.pick(stream_start_picker()),
            Action::OpenByName => self.pick(queue_picker(self.queues.names())),
            Action::Palette => self.pick(palette(self.keys, self.focus)),
            Action::Help => self.dialog = Some(Dialog::Sheet(Sheet::help(self.keys, self.focus))),
            Action::Connect => self.pick_profile(),
            // A process that is stopped can't give messages back.
            Action::Suspend if self.looking.running => {
                self.say(Notice::info("Not while a queue is being read."))
            }
            Action::Suspend => self.effects.push(Effect::Terminal(TerminalEffect::Suspend)),
            Action::Preferences => {
                self.dialog =
                    Some(Dialog::Preferences(PreferencesForm::new(self.config.preferences)))
            }
            Action::Quit => self.exit_code = Some(0),
        }
    }

    pub(super) fn choose(&mut self, choice: Choice) {
        // A form stays until its outcome is known, so that a failure loses nothing typed.
        if !matches!(choice, Choice::Save(..) | Choice::Connect(_)) {
            self.dialog = None;
        }
        match choice {
            Choice::Close => {}
            Choice::Action(action) => self.perform(action),
            Choice::Top(top) => {
                self.options.top = Some(top);
                self.say_changed(format!("Show Top {top}"));
            }
            Choice::StreamStart(start) => {
                self.options.stream_start = start;
                self.say_changed(format!("Streams from {start}"));
            }
            Choice::SortRows(column) => self.rows().sort(column),
            Choice::Fold(folding) => self.queues.fold(folding),
            Choice::Show(place) => self.show(place),
            Choice::Tap(watched) => {
                self.detail.tab = Default::default();
                self.tap(watched);
            }
            Choice::Vhost(name) => self.switch_vhost(&name),
            Choice::Open(queue) => {
                self.queues.list.select(queue.as_str());
                self.read(queue);
            }
            Choice::Look(reading) => self.look(reading),
            Choice::SortMessages(name) => self.sort_messages(&name),
            Choice::GroupBy(by) => self.with_list(|list| list.set_group_by(Some(by))),
            Choice::AddColumn(column) => {
                self.with_list(|list| list.change_view(|view| view.add_column(column)))
            }
            Choice::RemoveColumn(name) => self.with_list(|list| {
                list.change_view(|view| view.columns.retain(|column| column.name != name))
            }),
            Choice::SaveView(name) => self.save(Change::View(
                name,
                self.list.as_ref().map(|list| list.view().saved()).unwrap_or_default(),
            )),
            Choice::Search(search) => self.search(search),
            Choice::Decode(recipe) => self.decode_by(recipe),
            Choice::Change(step) => self.continue_change(step),
            Choice::SaveBody(path) => self.save_body(path),
            Choice::Connect(endpoint) => self.connect(*endpoint),
            Choice::Profile(profile) => self.use_profile(&profile),
            Choice::EditConnection(profile) => {
                self.dialog = Some(Dialog::Connect(ConnectForm::new(&profile, None)))
            }
            Choice::Save(preferences, changed) => {
                self.save(Change::Preferences(preferences, changed))
            }
        }
    }

    pub(super) fn with_list(&mut self, change: impl FnOnce(&mut MessageList)) {
        self.list.as_mut().map(change);
    }

    pub(super) fn go(&mut self, pane: Pane, motion: Motion) {
        match pane {
            Pane::Queues => self.queues.list.go(motion),
            Pane::Board => self.rows().go(motion),
            Pane::Messages => {
                self.detail.diff = None;
                self.with_list(|list| list.go(motion));
            }
            Pane::Detail => self.detail.viewer.go(motion),
        }
    }

    pub(super) fn pick(&mut self, picker: Picker) {
        self.dialog = Some(Dialog::Picker(picker));
    }

    /// The toolbar never starts a look by itself: a look is an act.
    fn say_changed(&mut self, what: String) {
        let next = self
            .list
            .as_ref()
            .map(|_| format!(" Press {} to read again.", self.keys.of(Action::ReadAgain)));
        self.say(Notice::info(format!("{what}, for this run only.{}", next.unwrap_or_default())));
    }

    fn read_selected(&mut self) {
        if self.queues.open_group() {
            return;
        }
        match self.queues.selected().map_or(self.queues.list.find.value(), |queue| &queue.name) {
            "" => self.perform(Action::OpenByName),
            name => match name.parse() {
                Ok(queue) => self.read(queue),
                Err(problem) => self.say(Notice::failure(problem)),
            },
        }
    }

    fn turn_pane(&mut self, steps: usize) {
        const PANES: [Pane; 3] = [Pane::Queues, Pane::Messages, Pane::Detail];
        if self.is_offline() {
            self.focus = if self.focus == Pane::Messages { Pane::Detail } else { Pane::Messages };
        } else if self.list.is_some() {
            let current = PANES.iter().position(|pane| *pane == self.focus).unwrap_or(0);
            self.focus = PANES[(current + steps) % PANES.len()];
        }
    }

    fn back(&mut self) {
        match self.focus {
            _ if self.looking.running => {
                self.effects.extend([Effect::CancelLook, Effect::StopTap]);
                self.say(Notice::info("Stopping, and giving the messages back…"));
            }
            Pane::Queues => self.queues.widen(),
            Pane::Board => self.leave_board(),
            _ if self.list.as_ref().is_some_and(MessageList::is_arranging) => self.stop_arranging(),
            _ if self.detail.stop_finding() => {}
            _ if self.detail.diff.take().is_some() => self.focus = Pane::Messages,
            _ if self.zoomed => self.zoomed = false,
            Pane::Detail => self.focus = Pane::Messages,
            Pane::Messages => self.widen(),
        }
    }
}
