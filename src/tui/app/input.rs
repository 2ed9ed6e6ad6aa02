//! Routes keys, clicks and pastes to whatever has the user's attention.

use crossterm::event::{KeyCode, KeyEvent, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::App;
use crate::tui::actions::{Action, Browsing, Motion, Pane};
use crate::tui::dialogs::Choice;
use crate::tui::event::Effect;
use crate::tui::keys;
use crate::tui::widgets::canvas::Target;

const WHEEL_ROWS: isize = 3;

impl App {
    pub(super) fn on_key(&mut self, key: KeyEvent) {
        let name = keys::name(key);
        #[cfg(debug_assertions)]
        assert!(name != "F24", "the key that tests press to see what a panic does");
        if name == "Ctrl-C" {
            return self.perform(Action::Quit);
        } else if !self.admit_key(key) {
            return;
        }
        if self.changes.busy.is_some() {
            self.effects.extend((key.code == KeyCode::Esc).then_some(Effect::CancelLook));
        } else if let Some(dialog) = &mut self.dialog {
            dialog.key(key, self.keys).into_iter().for_each(|choice| self.choose(choice));
        } else if self.is_finding_a_row() {
            self.on_find_key(key);
        } else if self.filter_bar.is_editing {
            self.on_filter_key(key);
        } else if self.detail.is_finding {
            self.on_detail_find_key(key);
        } else if let Some(action) = self.keys.action(self.focus, &name) {
            self.perform(action);
        }
    }

    pub(super) fn is_free_for_a_dialog(&self) -> bool {
        let is_typing =
            self.is_finding_a_row() || self.filter_bar.is_editing || self.detail.is_finding;
        self.dialog.is_none() && self.changes.busy.is_none() && !is_typing
    }

    fn on_find_key(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Esc => _ = self.rows().clear_search(),
            KeyCode::Tab => self.rows().finding = false,
            KeyCode::Enter => {
                self.rows().finding = false;
                self.perform(if self.focus == Pane::Board {
                    Action::Browse(Browsing::Open)
                } else {
                    Action::Read
                });
            }
            KeyCode::Up => self.rows().go(Motion::Up),
            KeyCode::Down => self.rows().go(Motion::Down),
            _ if self.rows().find.key(key) => self.rows().search(),
            _ => {}
        }
    }

    pub(super) fn on_paste(&mut self, text: &str) {
        if let Some(dialog) = &mut self.dialog {
            dialog.paste(text);
        } else if self.is_finding_a_row() {
            self.rows().find.paste(text);
            self.rows().search();
        } else if self.filter_bar.is_editing {
            self.filter_bar.field.paste(text);
            self.apply_typed_filter();
        } else if self.detail.is_finding {
            self.detail.find.paste(text);
            self.detail.seek_typed();
        }
    }

    pub(super) fn on_mouse(&mut self, mouse: MouseEvent) {
        let targets: Vec<_> = self.targets.at(Position::new(mouse.column, mouse.row)).collect();
        match mouse.kind {
            _ if self.changes.busy.is_some() => {}
            MouseEventKind::Down(MouseButton::Left) if self.dialog.is_some() => {
                self.click_dialog(targets.first().copied())
            }
            MouseEventKind::Down(MouseButton::Left) => {
                targets.first().into_iter().for_each(|target| self.click(*target))
            }
            MouseEventKind::ScrollUp => self.wheel(&targets, -WHEEL_ROWS),
            MouseEventKind::ScrollDown => self.wheel(&targets, WHEEL_ROWS),
            _ => {}
        }
    }

    fn click_dialog(&mut self, target: Option<Target>) {
        match target {
            Some(Target::DialogKey(name)) => {
                self.typing_guard.unlock();
                self.on_key(keys::event(name));
            }
            Some(Target::DialogRow(row)) => {
                self.dialog
                    .as_mut()
                    .and_then(|dialog| dialog.click(row))
                    .into_iter()
                    .for_each(|choice| self.choose(choice));
            }
            Some(Target::Dialog) => {}
            _ => self.choose(Choice::Close),
        }
    }

    /// A click selects. It starts a look only on a hint that says so.
    fn click(&mut self, target: Target) {
        self.rows().finding = false;
        (self.filter_bar.is_editing, self.detail.is_finding) = (false, false);
        match target {
            // The last frame's targets may be of a screen that has since gone.
            Target::Pane(pane) | Target::Row(pane, _) | Target::Heading(pane, _)
                if (pane == Pane::Board) != (self.focus == Pane::Board) => {}
            Target::Action(action) => self.perform(action),
            Target::Tab(tab) => (self.detail.tab, self.detail.diff) = (tab, None),
            Target::Heading(Pane::Messages, column) => self.sort_by_heading(column),
            Target::Heading(Pane::Queues | Pane::Board, column) => self.rows().sort(column),
            Target::List(index) => self.browser.trail.last_mut().into_iter().for_each(|board| {
                board
                    .place
                    .subject
                    .lists()
                    .get(index)
                    .into_iter()
                    .for_each(|list| board.show(*list));
            }),
            Target::Pane(pane) | Target::Heading(pane, _) => self.focus = pane,
            Target::Row(pane, row) => {
                self.focus = pane;
                match pane {
                    Pane::Queues | Pane::Board => self.rows().select_row(row),
                    Pane::Messages => {
                        self.detail.diff = None;
                        self.with_list(|list| list.select_row(row));
                    }
                    Pane::Detail => self.detail.viewer.click(row),
                }
            }
            Target::Dialog | Target::DialogRow(_) | Target::DialogKey(_) => {}
        }
    }

    fn wheel(&mut self, targets: &[Target], rows: isize) {
        let (motion, key) =
            if rows < 0 { (Motion::Up, KeyCode::Up) } else { (Motion::Down, KeyCode::Down) };
        match targets.last() {
            _ if self.dialog.is_some() => self.on_key(key.into()),
            Some(Target::Pane(Pane::Detail)) => self.detail.viewer.scroll(rows),
            Some(&Target::Pane(pane)) => (0..rows.abs()).for_each(|_| self.go(pane, motion)),
            _ => {}
        }
    }
}
