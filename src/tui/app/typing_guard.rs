//! Tells a deliberate answer to a confirmation dialog from text typed or pasted into the wrong place.
//!
//! Text can spell any sequence of letter commands, such as `A`, `d`, `y`. A second letter command
//! in one burst of keys, or a key that the dialog does not expect, locks the answers. Only an input
//! that text cannot contain unlocks them.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};

use super::App;
use crate::tui::actions::{Action, Pane};
use crate::tui::dialogs::Dialog;
use crate::tui::keys;

/// An answer sooner than this after the dialog appeared, or after another key, continues a word.
const MIN_ANSWER_DELAY: Duration = Duration::from_millis(500);
/// A pause of this length ends a burst of keys, unless a confirmation dialog is open.
const BURST_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct TypingGuard {
    state: State,
    last_key_time: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Idle,
    /// The current burst has had one letter command.
    OneCommand,
    Locked,
    /// The next key may answer without a delay.
    Unlocked,
}

impl TypingGuard {
    pub fn is_locked(&self) -> bool {
        self.state == State::Locked
    }

    pub fn unlock(&mut self) {
        self.state = State::Unlocked;
    }
}

fn can_occur_in_text(key: KeyEvent) -> bool {
    matches!(key.code, KeyCode::Char(_) | KeyCode::Enter | KeyCode::Tab | KeyCode::Backspace)
}

impl App {
    /// `self.now` advances only once a second.
    pub(super) fn get_input_time(&self) -> Instant {
        Instant::now().max(self.now)
    }

    /// Updates the guard, and returns whether `key` may take effect.
    pub(super) fn admit_key(&mut self, key: KeyEvent) -> bool {
        let (now, name) = (self.get_input_time(), keys::name(key));
        let last_key_time = self.typing_guard.last_key_time.replace(now);
        let has_elapsed =
            |since: Option<Instant>, delay| since.is_some_and(|time| now - time >= delay);
        let state = self.typing_guard.state;
        let (next_state, is_admitted) = match &self.dialog {
            Some(Dialog::Sheet(sheet))
                if sheet.asks_for_consent() && self.changes.busy.is_none() =>
            {
                let is_scroll =
                    matches!(self.keys.action(Pane::Messages, &name), Some(Action::Move(_)));
                let has_paused = sheet.shown_at.is_some()
                    && has_elapsed(sheet.shown_at.max(last_key_time), MIN_ANSWER_DELAY);
                match (key.code, sheet.is_consent_key(&name)) {
                    (KeyCode::Right, _) if sheet.shown_at.is_some() => (State::Unlocked, false),
                    (KeyCode::Esc, _) => (State::Idle, true),
                    (_, Some(true)) if state == State::Unlocked => (State::Idle, true),
                    (_, Some(true)) if state != State::Locked && has_paused => (State::Idle, true),
                    (_, Some(true)) => (State::Locked, false),
                    (_, None) if can_occur_in_text(key) && !is_scroll => (State::Locked, true),
                    _ => (state, true),
                }
            }
            _ if state == State::Unlocked || has_elapsed(last_key_time, BURST_TIMEOUT) => {
                (self.compute_burst_state(State::Idle, key, &name), true)
            }
            _ => (self.compute_burst_state(state, key, &name), true),
        };
        self.typing_guard.state = next_state;
        is_admitted
    }

    /// Returns the state after a key that no confirmation dialog receives.
    fn compute_burst_state(&self, state: State, key: KeyEvent, name: &str) -> State {
        let is_letter_command = self.is_free_for_a_dialog()
            && key.code.as_char().is_some_and(char::is_alphabetic)
            && !matches!(self.keys.action(self.focus, name), Some(Action::Move(_)));
        match state {
            _ if !can_occur_in_text(key) => State::Idle,
            // A plan is being made, and its dialog is not shown yet.
            _ if self.changes.busy.is_some() => State::Locked,
            State::Idle if is_letter_command => State::OneCommand,
            _ if is_letter_command => State::Locked,
            // The rest of a sentence went into the field that its first letter opened.
            State::OneCommand if key.code == KeyCode::Char(' ') && self.dialog.is_some() => {
                State::Locked
            }
            State::OneCommand if key.code == KeyCode::Enter => State::Idle,
            _ => state,
        }
    }
}
