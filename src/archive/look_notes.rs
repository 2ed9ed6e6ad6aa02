//! What qx's last look at a quorum queue left behind, which the broker can't be asked.

use std::hash::Hasher;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::Store;

const FOLDER: &str = "looks";

/// Hints only: others use the queue too, and a look is safe without them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LookNotes {
    /// How many messages were given back.
    pub depth: u64,
    /// The highest delivery count among them.
    pub highest_count: u64,
    /// How many were left on their last delivery, because they could not be renewed.
    pub stranded: u64,
    /// Whether the peek ended without its own requeue: the broker aborted it, or qx was killed.
    pub was_aborted: bool,
}

impl Store {
    /// `queue` is the cluster, the vhost and the queue's name.
    pub fn look_notes(&self, queue: [&str; 3]) -> LookNotes {
        let file = self.folder(FOLDER).and_then(|folder| fs::read(folder.join(file_name(queue))));
        file.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub fn save_look_notes(&self, queue: [&str; 3], notes: LookNotes) -> io::Result<()> {
        let path = self.create_folder(FOLDER)?.join(file_name(queue));
        if notes == LookNotes::default() {
            fs::remove_file(path)
        } else {
            fs::write(path, serde_json::to_vec(&notes)?)
        }
    }
}

/// A hash, since a queue's name can be anything.
fn file_name(queue: [&str; 3]) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(queue.join("\0").as_bytes());
    format!("{:016x}.json", hasher.finish())
}
