//! Edits what is saved. It never sees the toolbar's values, so it can't save them by accident.

use super::Choice;
use crate::config::{Preferences, Setting};
use crate::ops::Notice;
use crate::tui::widgets::form::{Field, Form, Value};
use crate::tui::widgets::text_field::TextField;

pub struct PreferencesForm {
    pub form: Form,
    saved: Preferences,
}

impl PreferencesForm {
    pub fn new(saved: Preferences) -> Self {
        let fields = Setting::ALL.map(|setting| {
            let (label, help) = match setting {
                Setting::Exclusive => (
                    "Exclusive consumer",
                    "Lock other consumers out while reading, and refuse a queue that has one. Off is shared (non-exclusive) mode.",
                ),
                Setting::ShowTop => ("Default Show Top", "How many messages a look reads: a number, or all."),
                Setting::SnapshotMib => ("Memory budget, MiB", "A look stops when its snapshot takes this much."),
                Setting::RefreshSeconds => ("Refresh, seconds", "How often the queue list is refreshed. It never touches messages."),
                Setting::JournalMib => ("Journal, MiB", "Past this, the oldest finished operations can no longer be undone."),
                Setting::JournalDays => ("Journal, days", "How long removed messages are kept for undo."),
                Setting::Mouse => ("Mouse", "Off leaves selecting text to the terminal."),
                Setting::Ascii => ("ASCII only", "For a terminal that garbles lines and arrows."),
            };
            let value = match setting {
                Setting::Exclusive | Setting::Mouse | Setting::Ascii => Value::Checkbox(saved.get(setting) == "true"),
                _ => Value::Text(TextField::with(&saved.get(setting)).replaced_by_typing()),
            };
            Field { label, help, value }
        });
        Self { form: Form::new(fields.into()), saved }
    }

    pub fn submit(&mut self) -> Option<Choice> {
        let mut edited = self.saved;
        for (index, (setting, field)) in Setting::ALL.into_iter().zip(&self.form.fields).enumerate()
        {
            if let Err(problem) = edited.set(setting, field.text()) {
                self.form.notice = Some(Notice::error(format!("{}: {problem}.", field.label)));
                self.form.focus = index;
                return None;
            }
        }
        let changed: Vec<_> = Setting::ALL
            .into_iter()
            .filter(|&setting| edited.get(setting) != self.saved.get(setting))
            .collect();
        Some(if changed.is_empty() { Choice::Close } else { Choice::Save(edited, changed) })
    }
}
