//! Text to read, and perhaps keys that answer it: help, explanations and questions.

use std::time::Instant;

use crossterm::event::KeyEvent;

use super::{Choice, Step};
use crate::display::without_typed_passwords;
use crate::ops::Notice;
use crate::tui::actions::{Action, Context, Motion, Pane};
use crate::tui::keymap::Keymap;
use crate::tui::keys;
use crate::tui::theme::Ink;
use crate::tui::widgets::canvas::{Canvas, take_line, wrap};

const WIDTH: u16 = 74;
const LOCK_NOTICE: &str = "Locked against stray typing: press the Right arrow, then answer.";

#[derive(Default)]
pub struct Paragraph {
    /// In a column to the left of the text.
    pub lead: String,
    pub text: String,
    pub ink: Ink,
    /// Cut, rather than wrapped.
    pub is_one_line: bool,
}

impl Paragraph {
    pub fn new(text: impl Into<String>, ink: Ink) -> Self {
        Self { lead: String::new(), text: text.into(), ink, is_one_line: false }
    }
}

pub struct Sheet {
    title: String,
    pub paragraphs: Vec<Paragraph>,
    answers: Vec<(&'static str, &'static str, Choice)>,
    scrolled: usize,
    height: usize,
    /// When it was first drawn.
    pub shown_at: Option<Instant>,
    /// Whether to show that its answers are locked.
    pub is_locked: bool,
}

impl Sheet {
    pub fn new(title: impl Into<String>, paragraphs: Vec<Paragraph>) -> Self {
        Self {
            title: without_typed_passwords(&title.into()).into(),
            paragraphs,
            answers: Vec::new(),
            scrolled: 0,
            height: 0,
            shown_at: None,
            is_locked: false,
        }
    }

    pub fn answer(mut self, key: &'static str, label: &'static str, choice: Choice) -> Self {
        self.answers.push((key, label, choice));
        self
    }

    /// Whether one of its answers confirms a change, or accepts a risk, renewal or shared mode.
    pub fn asks_for_consent(&self) -> bool {
        self.answers.iter().any(|(key, ..)| self.is_consent_key(key) == Some(true))
    }

    /// Returns `None` if `key_name` is none of its answers.
    pub fn is_consent_key(&self, key_name: &str) -> Option<bool> {
        let (.., choice) = self.answers.iter().find(|(key, ..)| *key == key_name)?;
        Some(!matches!(choice, Choice::Change(Step::AskRate | Step::AskReason)))
    }

    pub fn of_notices(title: impl Into<String>, notices: &[Notice]) -> Self {
        let spaced = notices.iter().flat_map(|notice| {
            [Paragraph::default(), Paragraph::new(&notice.text, notice.level.into())]
        });
        Self::new(title, spaced.skip(1).collect())
    }

    pub fn help(keys: Keymap, pane: Pane) -> Self {
        let mut paragraphs = Vec::new();
        for context in Context::ALL.into_iter().filter(|context| context.covers(pane)) {
            paragraphs.push(Paragraph::new(context.title(), Ink::Strong));
            paragraphs.extend(keys.0.iter().filter(|binding| binding.context == context).map(
                |binding| Paragraph {
                    lead: format!("{:20}", format!(" {}", binding.keys)),
                    ..Paragraph::new(binding.description, Ink::Plain)
                },
            ));
            paragraphs.push(Paragraph::default());
        }
        let promise = "qx reads a queue, gives its messages back at once, and shows you a snapshot. \
                       Only a key starts a look: moving around never touches the broker's messages.";
        paragraphs.push(Paragraph::new(promise, Ink::Muted));
        Self::new("Keys", paragraphs)
    }

    pub fn key(&mut self, key: KeyEvent, keymap: Keymap) -> Option<Choice> {
        let name = keys::name(key);
        if let Some((.., choice)) = self.answers.iter().find(|(key, ..)| *key == name) {
            return Some(choice.clone());
        }
        let page = self.height.saturating_sub(1).max(1);
        self.scrolled = match keymap.action(Pane::Messages, &name)? {
            Action::Move(Motion::Up) => self.scrolled.saturating_sub(1),
            Action::Move(Motion::Down) => self.scrolled.saturating_add(1),
            Action::Move(Motion::PageUp) => self.scrolled.saturating_sub(page),
            Action::Move(Motion::PageDown) => self.scrolled.saturating_add(page),
            Action::Move(Motion::First) => 0,
            Action::Move(Motion::Last) => usize::MAX,
            Action::Quit | Action::Help | Action::AboutLook => return Some(Choice::Close),
            Action::Inspect if self.answers.is_empty() => return Some(Choice::Close),
            _ => self.scrolled,
        };
        None
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_, '_>) {
        let width = canvas.dialog_width(WIDTH);
        let mut lines = Vec::new();
        let lock_notice = self.is_locked.then(|| Paragraph::new(LOCK_NOTICE, Ink::Accent));
        for paragraph in self.paragraphs.iter().chain(&lock_notice) {
            let wrapped = if paragraph.is_one_line {
                vec![paragraph.text.clone()]
            } else {
                wrap(
                    &without_typed_passwords(&paragraph.text),
                    width.saturating_sub(paragraph.lead.len() as u16),
                )
            };
            lines.extend(
                wrapped.into_iter().enumerate().map(|(index, text)| (paragraph, index == 0, text)),
            );
        }
        let mut hints: Vec<_> = self.answers.iter().map(|(key, label, _)| (*key, *label)).collect();
        if self.is_locked {
            hints.insert(0, ("Right", "unlock"));
        }
        hints.push(("Esc", if self.answers.is_empty() { "close" } else { "cancel" }));
        if lines.len() + 2 > canvas.frame.area().height.into() {
            hints.push(("Down", "more"));
        }
        let mut area = canvas.dialog(&self.title, (width, lines.len().min(500) as u16), &hints);
        self.height = area.height.into();
        self.scrolled = self.scrolled.min(lines.len().saturating_sub(self.height));
        for (paragraph, is_first, text) in lines.iter().skip(self.scrolled).take(self.height) {
            let mut line = take_line(&mut area);
            let lead =
                if *is_first { paragraph.lead.clone() } else { " ".repeat(paragraph.lead.len()) };
            canvas.put(&mut line, &lead, Ink::Key);
            canvas.put(&mut line, text, paragraph.ink);
        }
    }
}
