//! What qx does with a broker. The safety rules live here, so that both faces get them.

mod access;
pub mod admin;
pub mod boards;
pub mod call;
pub mod definitions;
pub mod doctor;
pub mod export;
pub mod external;
pub mod history;
mod journal_budget;
mod lenses;
pub mod peek;
mod planned;
mod risk;
pub mod routing;
pub mod scan;
pub mod search;
pub mod send;
mod session;
mod settings;
mod setup;
mod shutdown;
pub mod spool;
pub mod tap;
pub mod transfer;
pub mod undo;

pub use access::Access;
pub use lenses::{Lenses, SchemaError};
pub use planned::Planned;
pub use risk::{AcceptedRisks, Risk, RiskKind};
pub use session::Session;
pub use setup::{Local, LookOptions, Setup, runtime};
pub use shutdown::Shutdown;

/// Something that the user should be told about what qx did.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub level: Level,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Info,
    Warning,
    Error,
}

impl Notice {
    pub fn info(text: impl Into<String>) -> Self {
        Self { level: Level::Info, text: text.into() }
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Self { level: Level::Warning, text: text.into() }
    }

    /// An error, whose text starts in lower case, as a sentence.
    pub fn failure(cause: impl std::fmt::Display) -> Self {
        let cause = cause.to_string();
        // A name, such as a file's, keeps its case.
        let is_word = |word: &str| word != "qx" && word.chars().all(char::is_alphabetic);
        let starts_with_a_word = cause.split([' ', ',']).next().is_some_and(is_word);
        let (first, rest) = cause.split_at(cause.ceil_char_boundary(starts_with_a_word.into()));
        let stop = if cause.ends_with(['.', '?']) { "" } else { "." };
        Self::error(format!("{}{rest}{stop}", first.to_uppercase()))
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { level: Level::Error, text: text.into() }
    }
}

/// One that no other qx has at the same time.
fn unique_name() -> String {
    format!("{:x}-{:x}", jiff::Timestamp::now().as_nanosecond(), std::process::id())
}

impl Notice {
    pub fn log(&self) {
        let text = crate::display::without_passwords(&self.text);
        tracing::info!("{:?}: {}", self.level, crate::display::line(&*text));
    }
}

#[cfg(test)]
#[test]
fn a_failure_becomes_a_sentence_and_names_keep_their_case() {
    let said =
        ["no queue", "a.jsonl: missing", "qx can't"].map(|cause| Notice::failure(cause).text);
    assert_eq!(said, ["No queue.", "a.jsonl: missing.", "qx can't."]);
}
