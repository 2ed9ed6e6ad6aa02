//! The messages of one look, which have all been given back by the time anyone reads them.

use std::sync::Arc;
use std::time::Instant;

use crate::broker::{QueueKind, QueueName};
use crate::config::QueueGlob;
use crate::ops::peek::Look;
use crate::ops::search::Coverage;
use crate::ops::tap::Watched;
use crate::query::{Collection, Filter};
use crate::tui::event::Ticket;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Queue(QueueName),
    Search(QueueGlob),
    File(std::path::PathBuf),
    Tap(Watched),
}

pub struct Snapshot {
    /// Of the look that fills it.
    pub ticket: Ticket,
    pub source: Source,
    /// It has only the messages that this selects.
    pub kept: Filter,
    pub messages: Arc<Collection>,
    /// How many the look has read so far.
    pub read: u64,
    /// How many of them qx has removed since.
    pub removed: u64,
    pub ending: Option<Ending>,
}

pub struct Ending {
    pub coverage: String,
    pub at: Instant,
    pub kind: Option<QueueKind>,
    pub looks_left: Option<u64>,
    pub left_some_unread: bool,
}

impl Source {
    pub fn name(&self) -> &str {
        match self {
            Self::Queue(queue) => queue.as_str(),
            Self::Search(glob) => glob.as_str(),
            Self::Tap(watched) => &watched.exchange,
            Self::File(path) => path.to_str().unwrap_or("file"),
        }
    }
}

impl Snapshot {
    pub fn is_live(&self) -> bool {
        matches!(self.source, Source::Tap(_)) && self.ending.is_none()
    }

    pub fn new(ticket: Ticket, source: Source, kept: Filter) -> Self {
        Self { ticket, source, kept, messages: Arc::default(), read: 0, removed: 0, ending: None }
    }
}

impl Ending {
    pub fn of_look(look: &Look, at: Instant) -> Self {
        Self {
            coverage: look.coverage(),
            at,
            kind: Some(look.kind()),
            looks_left: look.looks_left,
            left_some_unread: look.left_some_unread(),
        }
    }

    pub fn of_file(read: u64, is_whole: bool, at: Instant) -> Self {
        let coverage = format!(
            "read {}{}",
            if is_whole { "all " } else { "the first " },
            crate::display::count(read)
        );
        Self { coverage, at, kind: None, looks_left: None, left_some_unread: !is_whole }
    }

    pub fn of_tap(seen: u64, at: Instant) -> Self {
        Self {
            coverage: format!("tapped {}, stopped", crate::display::count(seen)),
            ..Self::of_file(seen, true, at)
        }
    }

    pub fn of_search(coverage: &Coverage, at: Instant) -> Self {
        Self {
            coverage: coverage.summary(),
            at,
            kind: None,
            looks_left: None,
            left_some_unread: coverage.partly_read > 0,
        }
    }
}
