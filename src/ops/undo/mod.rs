//! Reverses an operation without adding duplicates. `docs/undo.md` has the rules.

mod cluster;
mod copy_queue;
mod destination;
mod entry;
mod plan;
mod recovery;
mod run;
mod source;
mod take_back;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use cluster::is_same_address;
pub use destination::DestinationEndpoint;

use super::Notice;
use super::peek::Request;
use super::transfer::Description;
use crate::archive::journal::{Entry, MessageIndex, State};
use crate::broker::QueueName;
use crate::broker::management::Object;
use crate::config::{Mode, Top};
use crate::display::counted;
use crate::message::Message;
use crate::ops::definitions::Definitions;

#[derive(Clone)]
pub struct UndoRequest {
    /// `None` selects the last change in this cluster and vhost.
    pub id: Option<String>,
    /// Only the mode and the consents are used.
    pub request: Request,
    /// Also restore the originals whose copies were consumed.
    pub restore_consumed: bool,
    pub destination: DestinationEndpoint,
}

pub struct Undo {
    pub description: Description,
    /// Whether `restore_consumed` is off, and could restore more than this plan does.
    pub can_restore_consumed: bool,
    /// For the mode, and whether risks are accepted.
    pub(super) request: Request,
    entry: Entry,
    originals: Originals,
    restore_consumed: bool,
    destination: destination::Destination,
}

/// The entry's messages, read from its file on demand.
#[derive(Clone)]
struct Originals(Arc<Mutex<MessageIndex>>);

impl Originals {
    fn lock_index(&self) -> MutexGuard<'_, MessageIndex> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read_message(&self, item: u64) -> io::Result<Message> {
        self.lock_index().read_message(item)
    }

    fn is_readable(&self, item: u64) -> bool {
        self.lock_index().is_readable(item)
    }

    fn list_readable_items(&self) -> Vec<u64> {
        let index = self.lock_index();
        (0..index.count_messages()).filter(|&item| index.is_readable(item)).collect()
    }
}

impl Undo {
    /// The queue that the originals are restored to, if the entry has originals.
    pub fn get_source(&self) -> Option<QueueName> {
        self.entry.heading.queue.parse().ok().filter(|_| self.entry.heading.operation.removes())
    }

    /// Shared mode, because an undo neither waits for consumers to leave nor locks them out.
    fn create_request(&self, queue: &QueueName) -> Request {
        let queue = queue.clone();
        Request {
            queue,
            top: Top::All,
            mode: Mode::Shared,
            byte_budget: None,
            ..self.request.clone()
        }
    }

    fn is_undone(&self) -> bool {
        matches!(&self.entry.state, State::Ended(outcome) if outcome.undone)
    }

    fn list_removed_objects(&self) -> Vec<Object> {
        let saved = self.entry.heading.definitions.clone().filter(|_| !self.is_undone());
        saved
            .and_then(|saved| Definitions::of(saved, &self.entry.heading.vhost).ok())
            .map(|saved| saved.objects)
            .unwrap_or_default()
    }

    fn format_restore_command(&self) -> String {
        format!("`qx undo {} --restore-consumed`", self.entry.id)
    }
}

/// `None` if `line_numbers` is empty.
pub fn describe_corrupt_lines(id: &str, line_numbers: &[u64]) -> Option<Notice> {
    let first = line_numbers.first()?;
    let lines = counted(line_numbers.len() as u64, "corrupt line");
    Some(Notice::error(format!("Skipped {lines} of journal entry {id}, starting at line {first}.")))
}
