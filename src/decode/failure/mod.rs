//! Why a message failed, from the broker's `x-death` and from frameworks' own conventions.

mod conventions;
mod deaths;
mod source;
#[cfg(test)]
pub(crate) mod tests;

use jiff::Timestamp;
use serde::Serialize;

pub use conventions::{Convention, Conventions};
pub use deaths::Death;

/// What isn't known is `None`, never a guess.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Failure {
    pub error: Option<String>,
    /// Of the exception.
    pub class: Option<String>,
    /// The queue whose consumer failed.
    pub origin: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Where it was first published.
    pub exchange: Option<String>,
    pub routing_key: Option<String>,
    pub time: Option<Timestamp>,
    pub framework: String,
    pub trace: Option<String>,
    /// Oldest first.
    pub deaths: Vec<Death>,
}

impl Failure {
    /// `TimeoutException: no answer`, for lists.
    pub fn headline(&self) -> String {
        let error =
            self.error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default();
        let class = self.class.as_deref().and_then(|class| class.rsplit(['.', '\\']).next());
        match class.filter(|class| !error.contains(class)) {
            Some(class) if error.is_empty() => class.into(),
            Some(class) => format!("{class}: {error}"),
            None => error.into(),
        }
    }
}
