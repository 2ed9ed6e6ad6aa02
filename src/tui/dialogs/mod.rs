//! What appears over the panes, and takes every key until it closes.

pub mod change;
pub mod choices;
pub mod connect;
pub mod objects;
pub mod picker;
pub mod preferences;
pub mod prompt;
pub mod sheet;

use std::path::PathBuf;

use crossterm::event::{KeyCode, KeyEvent};

use super::actions::Action;
use super::event::Reading;
use super::keymap::Keymap;
use super::widgets::canvas::Canvas;
use super::widgets::form::Form;
use crate::broker::QueueName;
use crate::config::{Endpoint, Mode, Preferences, Profile, Setting, Top};
use crate::decode::Recipe;
use crate::message::Message;
use crate::ops::Risk;
use crate::ops::admin::Alteration;
use crate::ops::boards::Place;
use crate::ops::boards::queues::Folding;
use crate::ops::peek::{Request, StreamStart};
use crate::ops::search::Search;
use crate::ops::send::Target;
use crate::ops::tap::Watched;
use crate::query::{Column, GroupBy};

pub enum Dialog {
    Picker(picker::Picker),
    Sheet(sheet::Sheet),
    Preferences(preferences::PreferencesForm),
    Connect(Box<connect::ConnectForm>),
    Prompt(prompt::Prompt),
}

/// What the user decided in a dialog.
#[derive(Clone, Debug)]
pub enum Choice {
    Close,
    Action(Action),
    Top(Top),
    StreamStart(StreamStart),
    SortRows(usize),
    Fold(Option<Folding>),
    Show(Place),
    Tap(Watched),
    Vhost(String),
    Open(QueueName),
    Look(Reading),
    SortMessages(String),
    GroupBy(GroupBy),
    AddColumn(Column),
    RemoveColumn(String),
    SaveView(String),
    Search(Search),
    Decode(Recipe),
    SaveBody(PathBuf),
    Change(Step),
    Save(Preferences, Vec<Setting>),
    Connect(Box<Endpoint>),
    Profile(Box<Profile>),
    EditConnection(Box<Profile>),
}

/// An answer on the way to a change.
#[derive(Clone, Debug)]
pub enum Step {
    Aim(Target, Option<Box<Endpoint>>),
    /// At the queue there that is named like the messages' own.
    AimAtNamesake(Box<Endpoint>),
    AimElsewhere,
    AskRate,
    Alter(Alteration),
    AskReason,
    Rate(f64),
    EditBy(String),
    SendEdited {
        to_origin: bool,
    },
    Compose(Composed),
    Import(PathBuf),
    Export(PathBuf),
    Undo(String),
    /// Plans the undo again, including the originals whose copies were consumed.
    RestoreConsumed,
    /// Plans it again with one more consent.
    Retry(Consent),
    Confirm,
}

/// What the user allows in answer to one refusal.
#[derive(Clone, Debug)]
pub enum Consent {
    SharedMode,
    Renewal,
    Risk(Risk),
}

impl Consent {
    pub fn apply_to(&self, request: &mut Request) {
        match self {
            Self::SharedMode => request.mode = Mode::Shared,
            Self::Renewal => request.may_renew = true,
            Self::Risk(risk) => request.accepted_risks.accept(risk),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Composed {
    pub target: Target,
    pub message: Message,
    pub times: u64,
    pub awaits_reply: bool,
}

impl Dialog {
    pub fn key(&mut self, key: KeyEvent, keymap: Keymap) -> Option<Choice> {
        match (self, key.code) {
            (_, KeyCode::Esc) => Some(Choice::Close),
            (Self::Picker(picker), _) => picker.key(key),
            (Self::Sheet(sheet), _) => sheet.key(key, keymap),
            (Self::Preferences(dialog), KeyCode::Enter) => dialog.submit(),
            (Self::Connect(dialog), KeyCode::Enter) => dialog.submit(),
            (Self::Prompt(dialog), KeyCode::Enter) => dialog.submit(),
            (dialog, _) => {
                dialog.form()?.key(key);
                None
            }
        }
    }

    pub fn form(&mut self) -> Option<&mut Form> {
        match self {
            Self::Preferences(dialog) => Some(&mut dialog.form),
            Self::Connect(dialog) => Some(&mut dialog.form),
            Self::Prompt(dialog) => Some(&mut dialog.form),
            Self::Picker(_) | Self::Sheet(_) => None,
        }
    }

    pub fn paste(&mut self, text: &str) {
        match self {
            Self::Picker(picker) => picker.paste(text),
            dialog => dialog.form().into_iter().for_each(|form| form.paste(text)),
        }
    }

    pub fn click(&mut self, row: usize) -> Option<Choice> {
        if let Self::Picker(picker) = self {
            return picker.choose(row);
        }
        self.form()?.click(row);
        None
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_, '_>) {
        match self {
            Self::Picker(picker) => picker.draw(canvas),
            Self::Sheet(sheet) => sheet.draw(canvas),
            Self::Preferences(dialog) => dialog.form.draw(canvas, "Preferences", "save"),
            Self::Connect(dialog) => dialog.form.draw(canvas, "Connect", "connect"),
            Self::Prompt(dialog) => dialog.form.draw(canvas, &dialog.title, dialog.verb),
        }
    }
}
