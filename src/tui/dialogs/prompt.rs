//! A few fields, and a rule that makes a choice of them.

use std::path::PathBuf;

use super::Choice;
use crate::ops::Notice;
use crate::tui::widgets::completion::{Completion, Names};
use crate::tui::widgets::form::{Field, Form};

/// Gets the fields' texts, and says why if they are no choice.
type Decide = Box<dyn Fn(&[&str]) -> Result<Choice, String>>;

pub struct Prompt {
    pub title: String,
    /// What Enter does.
    pub verb: &'static str,
    pub form: Form,
    decide: Decide,
}

impl Prompt {
    pub fn new(
        title: impl Into<String>,
        verb: &'static str,
        fields: Vec<Field>,
        decide: impl Fn(&[&str]) -> Result<Choice, String> + 'static,
    ) -> Self {
        Self { title: title.into(), verb, form: Form::new(fields), decide: Box::new(decide) }
    }

    pub fn completing(mut self, field: usize, of: Names) -> Self {
        self.form.completion = Some(Completion::new(field, of));
        self
    }

    /// Asks for a file's name.
    pub fn for_a_file(
        title: &str,
        verb: &'static str,
        help: &'static str,
        name: &str,
        choice: impl Fn(PathBuf) -> Choice + 'static,
    ) -> Self {
        let field = Field::new("File", help, name);
        Self::new(title, verb, vec![field], move |texts| path(texts[0]).map(&choice))
            .completing(0, Names::Files(String::new()))
    }

    pub fn submit(&mut self) -> Option<Choice> {
        let texts: Vec<_> = self.form.fields.iter().map(Field::text).collect();
        let decided = (self.decide)(&texts);
        decided.map_err(|problem| self.form.notice = Some(Notice::failure(problem))).ok()
    }
}

/// There is no shell here to expand a leading `~`.
pub fn path(typed: &str) -> Result<PathBuf, String> {
    match (typed.trim(), std::env::home_dir()) {
        ("" | "-", _) => Err("name a file".into()),
        (typed, Some(home)) if typed.starts_with("~/") => Ok(home.join(&typed[2..])),
        (typed, _) => Ok(typed.into()),
    }
}

/// A queue's name can be anything, and must not become a path.
pub fn file_stem(name: &str) -> String {
    let safe = name
        .chars()
        .take(80)
        .map(|c| if c.is_alphanumeric() || matches!(c, '.' | '_') { c } else { '-' });
    String::from_iter(safe).trim_start_matches(['.', '-']).into()
}
