//! Every change to messages: survey what is selected, plan, and once that is confirmed, run.
//! `docs/changes.md` has the rules.

mod arrival_guard;
mod claim;
mod comebacks;
mod load;
mod marks;
mod missing_queue;
mod picker;
mod plan;
mod report;
mod run;
mod settle;
mod ship;
mod single_read;
mod staging;
mod survey;
mod take_back;

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

pub(super) use load::Parcel;
pub(super) use marks::Marks;
pub(super) use plan::unknown_limits;
pub use plan::{Description, Plan};
pub use report::Report;
pub(super) use report::count_reason;
pub(super) use run::drain;
pub(super) use settle::Log;
pub(super) use ship::Shipper;
pub use single_read::plan_and_run;
pub(super) use staging::QUEUE_PREFIX as STAGING_QUEUE_PREFIX;
pub use survey::Survey;
pub(super) use take_back::{CopyPositions, OriginalLoader, take_back_copies};

use super::Local;
use super::peek::{PeekError, Refusal, Request};
use super::send::Target;
use super::{Level, Notice, Risk};
use crate::archive::journal::Operation;
use crate::broker::QueueName;
use crate::config::Endpoint;
use crate::message::Message;
use crate::query::Jq;

/// What the user asks for.
#[derive(Clone)]
pub struct Intent {
    pub verb: Verb,
    /// How to read the source. For messages from no queue, only `accepted_risks` counts.
    pub request: Request,
    /// Where the destination is, if not in the source's vhost.
    pub elsewhere: Option<Endpoint>,
    /// Messages a second.
    pub rate: Option<f64>,
    /// Whether a queue that it is aimed at is created, if there is none.
    pub may_create: bool,
}

#[derive(Clone)]
pub enum Verb {
    Copy(Target),
    Move(Target),
    Delete,
    /// `for_good` leaves it to the broker, with nothing saved.
    Purge {
        for_good: bool,
    },
    /// Those with no known origin go to `fallback`, if there is one.
    Replay {
        fallback: Option<QueueName>,
    },
    Edit {
        edits: Edits,
        to_origin: bool,
    },
    Import(Target),
    Publish {
        target: Target,
        times: u64,
    },
}

#[derive(Clone)]
pub enum Edits {
    By(Jq),
    /// By the position of the original.
    Made(HashMap<u64, Message>),
}

/// Why nothing was changed.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("changes are off in read-only mode")]
    ReadOnly,
    /// It would lose messages.
    #[error("{0}")]
    Harmful(String),
    /// It might, and the user may accept that.
    #[error("{0}")]
    Risky(Risk),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Destination(super::send::Refusal),
    #[error(transparent)]
    Peek(#[from] PeekError),
    /// At a queue other than the one that was named.
    #[error("at '{0}', {1}")]
    At(QueueName, PeekError),
    #[error(transparent)]
    Management(#[from] crate::broker::management::ManagementError),
    #[error("the journal can't be used: {0}")]
    Journal(#[from] io::Error),
}

/// For another thread to show.
#[derive(Default)]
pub struct Progress {
    settled: AtomicU64,
    total: AtomicU64,
    /// For a change that runs without confirmation: its plan, and whether that is final.
    plan: Mutex<Option<Description>>,
    is_plan_final: AtomicBool,
}

impl Progress {
    pub fn get(&self) -> (u64, u64) {
        (self.settled.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed))
    }

    pub fn set_plan(&self, description: Description) {
        *self.plan.lock().unwrap_or_else(PoisonError::into_inner) = Some(description);
    }

    /// No message that arrives from now on is part of the change.
    pub fn finalize_plan(&self) {
        self.is_plan_final.store(true, Ordering::Relaxed);
    }

    /// Returns the plan once, when it is final.
    pub fn take_final_plan(&self) -> Option<Description> {
        if !self.is_plan_final.load(Ordering::Relaxed) {
            return None;
        }
        self.plan.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub(super) fn start(&self, total: u64) {
        self.settled.store(0, Ordering::Relaxed);
        self.total.store(total, Ordering::Relaxed);
    }

    pub(super) fn advance(&self, count: usize) {
        self.settled.fetch_add(count as u64, Ordering::Relaxed);
    }
}

impl Local {
    pub fn allow_changes(&self) -> Result<(), ChangeError> {
        if self.read_only { Err(ChangeError::ReadOnly) } else { Ok(()) }
    }
}

impl ChangeError {
    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }

    /// With what was done on the way to it, such as by a look, which no report will say.
    pub fn after(self, side_effects: &[Notice]) -> Self {
        if side_effects.iter().all(|notice| notice.level == Level::Info) {
            return self;
        }
        let said: Vec<_> = side_effects.iter().map(|notice| &*notice.text).collect();
        let text = format!("{self}. But on the way: {}", said.join(" ").trim_end_matches('.'));
        match self {
            Self::Risky(risk) | Self::Peek(PeekError::Refused(Refusal::Unsafe(risk))) => {
                Self::Risky(Risk { text, ..risk })
            }
            Self::Harmful(_) | Self::Peek(PeekError::Refused(_)) => Self::Harmful(text),
            _ => Self::Failed(text),
        }
    }
}

impl Verb {
    pub fn operation(&self) -> Operation {
        match self {
            Self::Copy(_) => Operation::Copy,
            Self::Move(_) => Operation::Move,
            Self::Delete => Operation::Delete,
            Self::Purge { .. } => Operation::Purge,
            Self::Replay { .. } => Operation::Replay,
            Self::Edit { .. } => Operation::Edit,
            Self::Import(_) => Operation::Import,
            Self::Publish { .. } => Operation::Publish,
        }
    }

    /// Whether it can be planned without seeing the messages.
    pub fn is_blind(&self) -> bool {
        matches!(self, Self::Move(_) | Self::Delete | Self::Purge { .. })
    }

    pub fn aim(&mut self, at: Target) {
        if let Self::Copy(target)
        | Self::Move(target)
        | Self::Import(target)
        | Self::Publish { target, .. } = self
        {
            *target = at;
        }
    }

    fn target(&self) -> Option<&Target> {
        match self {
            Self::Copy(target)
            | Self::Move(target)
            | Self::Import(target)
            | Self::Publish { target, .. } => Some(target),
            _ => None,
        }
    }

    fn sends_to_origin(&self) -> bool {
        matches!(self, Self::Replay { .. } | Self::Edit { to_origin: true, .. })
    }
}

/// How a message is named in a plan or a report.
pub fn describe(message: &Message) -> String {
    let id = message
        .properties()
        .message_id
        .map(|id| format!("{} ", crate::display::line_within(id, 40)));
    id.unwrap_or_default()
        + &crate::decode::preview(
            crate::decode::Lens::default().inspect(0, message).body().bytes(),
            64,
        )
}

/// Messages a second.
pub fn parse_rate(text: &str) -> Result<f64, String> {
    let rate =
        text.trim().trim_end_matches("/s").parse().ok().filter(|rate| (0.001..=1e9).contains(rate));
    rate.ok_or_else(|| "expected a number of messages a second, from 0.001 up".into())
}
