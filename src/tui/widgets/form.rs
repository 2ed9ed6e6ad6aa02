//! Labelled fields, one a line, with a line of help for the focused one.

use crossterm::event::{KeyCode, KeyEvent};

use super::canvas::{Canvas, Target, skip, take_line, wrap};
use super::completion::{Completion, Names};
use super::text_field::TextField;
use crate::display;
use crate::ops::Notice;
use crate::tui::theme::Ink;

const WIDTH: u16 = 66;
const NAME_LINES: usize = 3;

pub struct Form {
    pub fields: Vec<Field>,
    pub focus: usize,
    pub notice: Option<Notice>,
    pub completion: Option<Completion>,
}

pub struct Field {
    pub label: &'static str,
    pub help: &'static str,
    pub value: Value,
}

pub enum Value {
    Text(TextField),
    Checkbox(bool),
}

impl Field {
    pub fn new(label: &'static str, help: &'static str, text: &str) -> Self {
        Self { label, help, value: Value::Text(TextField::with(text).replaced_by_typing()) }
    }

    pub fn text(&self) -> &str {
        match &self.value {
            Value::Text(field) => field.value(),
            Value::Checkbox(true) => "true",
            Value::Checkbox(false) => "false",
        }
    }
}

impl Form {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { fields, focus: 0, notice: None, completion: None }
    }

    /// What it needs asked for, to complete what is being typed.
    pub fn follow(&mut self) -> Option<Names> {
        let completion = self.completion.as_mut().filter(|own| own.field == self.focus)?;
        completion.follow(self.fields[self.focus].text())
    }

    fn focused_completion(&self) -> Option<&Completion> {
        self.completion.as_ref().filter(|completion| completion.field == self.focus)
    }

    /// Tab leaves a blank field blank, where there is another to go to.
    fn completed(&self) -> Option<String> {
        let typed = self.fields[self.focus].text();
        self.focused_completion()?
            .extend(typed)
            .filter(|_| !typed.is_empty() || self.fields.len() == 1)
    }

    pub fn key(&mut self, key: KeyEvent) {
        let (count, completed) = (self.fields.len(), self.completed());
        match (key.code, &mut self.fields[self.focus].value) {
            (KeyCode::Tab, Value::Text(field)) if let Some(completed) = completed => {
                *field = TextField::with(&completed)
            }
            (KeyCode::Down | KeyCode::Tab, _) => self.focus = (self.focus + 1) % count,
            (KeyCode::Up | KeyCode::BackTab, _) => self.focus = (self.focus + count - 1) % count,
            (KeyCode::Char(' '), Value::Checkbox(checked)) => *checked = !*checked,
            (_, Value::Checkbox(_)) => {}
            (_, Value::Text(field)) => _ = field.key(key),
        }
    }

    pub fn paste(&mut self, text: &str) {
        if let Value::Text(field) = &mut self.fields[self.focus].value {
            field.paste(text);
        }
    }

    pub fn click(&mut self, row: usize) {
        let Some(field) = self.fields.get_mut(row) else { return };
        self.focus = row;
        if let Value::Checkbox(checked) = &mut field.value {
            *checked = !*checked;
        }
    }

    pub fn draw(&self, canvas: &mut Canvas<'_, '_>, title: &str, submit: &str) {
        let width = canvas.dialog_width(WIDTH);
        let notice_height =
            self.notice.as_ref().map_or(0, |notice| wrap(&notice.text, width).len() + 1);
        let names_height = if self.completion.is_some() { NAME_LINES + 1 } else { 0 };
        let height = (self.fields.len() + notice_height + names_height + 4) as u16;
        let next = (self.fields.len() > 1).then_some("next");
        let tab = self.completed().map(|_| "complete").or(next).map(|label| ("Tab", label));
        let mut hints: Vec<_> =
            [("Enter", submit)].into_iter().chain(tab).chain([("Esc", "cancel")]).collect();
        if matches!(self.fields[self.focus].value, Value::Checkbox(_)) {
            hints.insert(0, ("Space", "toggle"));
        }
        let mut area = canvas.dialog(title, (width, height), &hints);
        take_line(&mut area);
        if let Some(notice) = &self.notice {
            canvas.put_wrapped(&mut area, &notice.text, notice.level.into());
            take_line(&mut area);
        }
        let label_width = self.fields.iter().map(|field| field.label.len()).max().unwrap_or(0);
        for (index, field) in self.fields.iter().enumerate() {
            let (mut line, focused) = (take_line(&mut area), index == self.focus);
            canvas.clickable(line, Target::DialogRow(index));
            let (marker, ink) = if focused { ("▸", Ink::Accent) } else { (" ", Ink::Plain) };
            canvas.put(&mut line, marker, ink);
            skip(&mut line, 1);
            match &field.value {
                Value::Checkbox(checked) => {
                    canvas.put(
                        &mut line,
                        &format!("[{}] {}", if *checked { 'x' } else { ' ' }, field.label),
                        ink,
                    );
                }
                Value::Text(text) => {
                    canvas.put(&mut line, &format!("{:label_width$}  ", field.label), ink);
                    text.draw(canvas, line, focused);
                }
            }
        }
        take_line(&mut area);
        canvas.put_wrapped(&mut area, self.fields[self.focus].help, Ink::Muted);
        if let Some(completion) = self.focused_completion() {
            take_line(&mut area);
            let mut names = completion.matches(self.fields[self.focus].text()).peekable();
            let mut line = area;
            for _ in 0..NAME_LINES {
                line = take_line(&mut area);
                let whole = line.width;
                while let Some(name) = names.next_if(|name| {
                    line.width == whole && whole > 0 || display::width(name) + 2 < line.width.into()
                }) {
                    canvas.put(&mut line, name, Ink::Plain);
                    skip(&mut line, 2);
                }
            }
            canvas.put(&mut line, names.next().map_or("", |_| "…"), Ink::Muted);
        }
    }
}
