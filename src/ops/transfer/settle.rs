//! Removes the originals of stored copies, once the journal is synced, while the next copies are sent.

use tokio::sync::{SemaphorePermit, mpsc};

use super::ChangeError;
use crate::archive::journal::{Items, Step, Writer};
use crate::ops::peek::Remover;

#[derive(Clone)]
pub struct Log {
    pub writer: Writer,
    /// Whether it is putting the entry's messages back, rather than carrying the entry out.
    pub restores: bool,
}

/// A window whose copies have been answered for, and whose originals are still held.
pub(super) struct Answered<'a> {
    pub stored: Vec<Stored>,
    /// The items that were refused.
    pub left: Vec<u64>,
    /// Its share of what may be unsettled.
    pub _room: SemaphorePermit<'a>,
}

/// As in a [`super::Parcel`].
pub(super) struct Stored {
    pub item: u64,
    pub held_at: u64,
    pub seen_at: Option<u64>,
}

pub(super) struct Settler<'a> {
    log: Log,
    source: Option<&'a Remover<'a>>,
    /// In the order in which they were settled.
    pub done_items: Vec<u64>,
    pub uncertain: u64,
    /// Where those that were removed had been seen, if they had been.
    pub removed_positions: Vec<u64>,
}

impl Log {
    pub(super) fn note(&mut self, step: Step) -> Result<(), String> {
        self.writer.note(step).map_err(unwritten)
    }
}

impl<'a> Settler<'a> {
    pub fn new(log: Log, source: Option<&'a Remover<'a>>) -> Self {
        Self { log, source, done_items: Vec::new(), uncertain: 0, removed_positions: Vec::new() }
    }

    /// Until `windows` ends. It goes on after a failure, since the copies have been sent.
    pub async fn run(
        &mut self,
        mut windows: mpsc::UnboundedReceiver<Answered<'_>>,
        fail: impl Fn(String),
    ) {
        while let Some(first) = windows.recv().await {
            if let Some(source) = self.source {
                source.until_prompt().await;
            }
            let waiting = std::iter::from_fn(|| windows.try_recv().ok());
            let answered: Vec<_> = std::iter::once(first).chain(waiting).collect();
            self.settle(&answered).await.unwrap_or_else(&fail);
        }
    }

    async fn settle(&mut self, answered: &[Answered<'_>]) -> Result<(), String> {
        let mut stored: Vec<_> = answered.iter().flat_map(|window| &window.stored).collect();
        let removed = self.remove(&stored).await;
        if removed.is_err() {
            self.uncertain += std::mem::take(&mut stored).len() as u64;
        }
        self.done_items.extend(stored.iter().map(|stored| stored.item));
        self.removed_positions.extend(stored.iter().filter_map(|stored| stored.seen_at));
        let (done, left) =
            (items(&stored), answered.iter().flat_map(|window| &window.left).copied().collect());
        let step = if self.log.restores {
            Step::Restored { done, left }
        } else {
            Step::Settled { done, left }
        };
        removed.and(self.log.note(step))
    }

    async fn remove(&mut self, stored: &[&Stored]) -> Result<(), String> {
        let Some(source) = self.source.filter(|_| !stored.is_empty()) else { return Ok(()) };
        source.failure().map_or(Ok(()), Err)?;
        // Noted before the sync, so that not even a power cut leaves an ack that is not on record.
        self.log.note(Step::Removing(items(stored)))?;
        let synced = self.log.writer.sync().await.map_err(unwritten);
        if let Some(why) = synced.err().or_else(|| source.failure()) {
            // No ack was sent, so they are as they were before.
            _ = self.log.note(Step::Sending { items: items(stored), copies: Vec::new() });
            return Err(why);
        }
        source.remove(stored.iter().map(|stored| stored.held_at).collect()).await
    }
}

fn items(stored: &[&Stored]) -> Items {
    stored.iter().map(|stored| stored.item).collect()
}

fn unwritten(error: std::io::Error) -> String {
    ChangeError::Journal(error).to_string()
}
