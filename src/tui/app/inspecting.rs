//! What can be done with the message on show.

use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};

use super::App;
use crate::decode::{Compression, Format, Recipe};
use crate::display;
use crate::ops::Notice;
use crate::query::{Collection, Column};
use crate::tui::actions::{Action, Inspecting, Pane};
use crate::tui::dialogs::picker::{Item, Picker, Typed};
use crate::tui::dialogs::prompt::{self, Prompt};
use crate::tui::dialogs::{Choice, Dialog};
use crate::tui::event::{Effect, Extract, TerminalEffect};
use crate::tui::page::Tab;
use crate::tui::screens::messages::MessageList;

/// Terminals and tmux drop a longer OSC 52 without a word.
const CLIPBOARD_BYTES: usize = 700 << 10;

impl App {
    pub(super) fn selected(&self) -> Option<(Arc<Collection>, u32)> {
        let list = self.list.as_ref()?;
        Some((list.snapshot.messages.clone(), list.selected()?))
    }

    pub(super) fn inspect(&mut self, action: Inspecting) {
        let Some((messages, index)) = self.selected() else { return };
        match (action, self.detail.viewer.path()) {
            (Inspecting::Fold, _) => self.detail.viewer.fold(false),
            (Inspecting::FoldAll, _) => self.detail.viewer.fold(true),
            (Inspecting::Find, _) => {
                self.detail.stop_finding();
                self.detail.is_finding = true;
            }
            (Inspecting::FindNext(direction), _) => {
                let is_found = self
                    .detail
                    .find_next(self.list.as_ref().map(MessageList::applied_filter), direction);
                self.say_unless_found(is_found);
            }
            (Inspecting::CopyValue, Some(path)) => {
                self.effects.push(Effect::Extract(messages, index, Extract::Value(path)))
            }
            (Inspecting::CopyBody | Inspecting::CopyValue, _) => {
                self.effects.push(Effect::Extract(messages, index, Extract::Body))
            }
            (Inspecting::CopyPath, Some(path)) => self.copy(&format!("the path {path}"), path),
            (Inspecting::AddColumn, Some(path)) => match Column::parse(&path) {
                Ok(column) => self.choose(Choice::AddColumn(column)),
                Err(error) => self.say(Notice::failure(error)),
            },
            (Inspecting::CopyPath | Inspecting::AddColumn, None) => {
                self.say(Notice::info("There is no field at the cursor."))
            }
            (Inspecting::Pager, _) => self
                .effects
                .push(Effect::Terminal(TerminalEffect::Page(self.detail.viewer.page.plain_text()))),
            (Inspecting::Save, _) => {
                let (lens, row) = messages.get(index);
                let name = prompt::file_stem(&format!("{}-{}.body", lens.queue, row.position));
                let help = "The body as it is decoded; from the Hex tab, as it was sent.";
                let prompt =
                    Prompt::for_a_file("Save the body", "save", help, &name, Choice::SaveBody);
                self.dialog = Some(Dialog::Prompt(prompt));
            }
            (Inspecting::Diff, _) => self.diff(index),
            (Inspecting::Decode, _) => {
                self.pick(decode_picker().starting_at(&self.options.recipe.to_string()))
            }
            (Inspecting::NestedJson, _) => {
                self.options.recipe.nested_json ^= true;
                self.decode_by(self.options.recipe.clone());
            }
        }
    }

    pub(super) fn on_detail_find_key(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Esc => _ = self.detail.stop_finding(),
            KeyCode::Enter | KeyCode::Tab => self.detail.is_finding = false,
            _ if self.detail.find.key(key) => {
                let is_found = self.detail.seek_typed();
                self.say_unless_found(is_found);
            }
            _ => {}
        }
    }

    fn say_unless_found(&mut self, is_found: bool) {
        self.notices =
            (!is_found).then(|| Notice::warning("Not found on this tab.")).into_iter().collect();
    }

    pub(super) fn copy(&mut self, what: &str, text: String) {
        let size = display::size(text.len() as u64);
        if text.len() > CLIPBOARD_BYTES {
            return self.say(Notice::warning(format!(
                "{size} is too much for a terminal's clipboard; {} saves the body to a file.",
                self.keys.of(Action::Message(Inspecting::Save))
            )));
        }
        self.say(Notice::info(format!("Sent {what} ({size}) to the terminal's clipboard.")));
        self.effects.push(Effect::Terminal(TerminalEffect::Copy(text)));
    }

    pub(super) fn save_body(&mut self, path: PathBuf) {
        let what = Extract::BodyToFile { path, as_sent: self.detail.tab == Tab::Hex };
        self.effects.extend(
            self.selected().map(|(messages, index)| Effect::Extract(messages, index, what)),
        );
    }

    fn diff(&mut self, selected: u32) {
        let marks: Vec<_> =
            self.list.iter().flat_map(|list| list.marks.iter().copied().take(3)).collect();
        match marks[..] {
            [first, second] => {
                (self.detail.diff, self.focus) = (Some([first, second]), Pane::Detail)
            }
            [marked] if marked != selected => {
                (self.detail.diff, self.focus) = (Some([marked, selected]), Pane::Detail)
            }
            _ => self.say(Notice::info(format!(
                "Mark two messages with {} to compare them.",
                self.keys.of(Action::Mark)
            ))),
        }
    }

    pub(super) fn decode_by(&mut self, recipe: Recipe) {
        let recipe = Recipe { nested_json: self.options.recipe.nested_json, ..recipe };
        self.with_list(|list| list.decode_by(&recipe));
        self.detail.outdate();
        self.say(Notice::info(format!(
            "Decoding this queue's bodies as {recipe}{}.",
            if recipe.nested_json { ", with JSON in strings opened" } else { "" }
        )));
        self.options.recipe = recipe;
    }
}

fn decode_picker() -> Picker {
    let parse = |text: &str| text.parse().map(Choice::Decode);
    let names = ["auto"]
        .into_iter()
        .chain(Format::ALL.map(Format::name))
        .chain(Compression::ALL.map(Compression::name));
    let items = names.filter_map(|name| Some(Item::new(name, "", parse(name).ok()?)));
    Picker::new(
        "Decode bodies as",
        "Choose, or type a chain such as zstd > msgpack, or a charset.",
        items.collect(),
        Typed::Last(parse),
    )
}
