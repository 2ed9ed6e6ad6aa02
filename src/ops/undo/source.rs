//! Reads the source queue to find the originals that must not be restored, because it has them.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::run::UndoRun;
use crate::archive::journal::{Items, Place, Step};
use crate::broker::QueueName;
use crate::display::counted;
use crate::encode::replay::REPLAYS;
use crate::message::{Field, Message};
use crate::ops::Notice;
use crate::ops::peek::{self, Request};
use crate::ops::transfer::ChangeError;
use crate::query::Placed;

impl UndoRun<'_> {
    async fn scan_source(
        &mut self,
        request: &Request,
        mut visit: impl FnMut(Placed) + Send,
    ) -> Result<(), ChangeError> {
        let queue = &request.queue;
        let census = self.session.census(queue).await;
        if census.is_ok_and(|census| {
            census.is_some_and(|census| census.ready == 0 && census.consumers == 0)
        }) {
            return Ok(());
        }
        let mut visit_batch = |rows: Vec<Placed>| {
            rows.into_iter().for_each(&mut visit);
            ControlFlow::Continue(())
        };
        let result = peek::peek(self.session, request, &mut visit_batch, self.cancel).await;
        let result = result.map_err(|error| ChangeError::At(queue.clone(), error))?;
        self.report.more.extend(result.side_effects());
        if result.left_some_unread() {
            return Err(ChangeError::Failed(format!(
                "could not read all of '{queue}', to see which messages it still has"
            )));
        }
        Ok(())
    }

    /// For a peek's entry: records as removed the messages that are to be restored, unless the peek
    /// has recorded them.
    pub(super) async fn select_backup_items(
        &mut self,
        source: &QueueName,
    ) -> Result<(), ChangeError> {
        let originals = &self.undo.originals;
        let mut items = originals.list_readable_items();
        if self.undo.restore_consumed {
            items.retain(|&item| !self.ledger.is_republished(item));
        } else if self.ledger.has_steps() || self.undo.is_undone() {
            return Ok(());
        } else {
            let mut missing = HashMap::<_, Vec<_>>::new();
            for item in items {
                missing.entry(originals.read_message(item)?.fingerprint()).or_default().push(item);
            }
            // A message that a consumer holds would count as missing, so the user's mode applies.
            let request = Request {
                mode: self.undo.request.mode,
                locks_queue: false,
                ..self.undo.create_request(source)
            };
            self.scan_source(&request, |row| {
                missing.get_mut(&row.message.fingerprint()).and_then(Vec::pop);
            })
            .await?;
            items = missing.into_values().flatten().collect();
            items.sort_unstable();
            if items.is_empty() {
                self.report
                    .more
                    .push(Notice::info(format!("{source} has all of the saved messages.")));
            }
        }
        self.record_step(Step::Settled {
            done: items.into_iter().collect(),
            left: Items::default(),
        })
    }

    /// Records as restored the items in doubt that `source` provably has. If it has a message that
    /// could be an identical other, the item stays in doubt and is restored.
    pub(super) async fn resolve_items_in_doubt(
        &mut self,
        source: &QueueName,
    ) -> Result<(), ChangeError> {
        let (ledger, originals) = (&self.ledger, &self.undo.originals);
        let (unprovable, provable): (Vec<_>, Vec<_>) = ledger
            .list_unrestored_items()
            .filter(|&item| ledger.place(item) == Place::InDoubt && !ledger.is_forwarded(item))
            .filter(|&item| originals.is_readable(item))
            .partition(|&item| ledger.is_ack_in_doubt(item));
        if !unprovable.is_empty() {
            let census = self.session.census(source).await.ok().flatten();
            if census.is_none_or(|census| census.ready + census.consumers > 0) {
                self.unverified_items.extend(unprovable);
            }
        }
        if provable.is_empty() {
            return Ok(());
        }
        let mut sought = HashMap::<_, Vec<_>>::new();
        for &item in &provable {
            sought.entry(originals.read_message(item)?.fingerprint()).or_default().push(item);
        }
        // Identical messages within the entry cannot be told apart even by position.
        let mut ambiguous = HashSet::new();
        for item in originals.list_readable_items() {
            let fingerprint = originals.read_message(item)?.fingerprint();
            if sought.get(&fingerprint).is_some_and(|items| items[..] != [item]) {
                ambiguous.insert(fingerprint);
            }
        }
        let mut last_positions = HashMap::new();
        let request = self.undo.create_request(source);
        let scanned = self.scan_source(&request, |row| {
            let fingerprint = row.message.fingerprint();
            if sought.contains_key(&fingerprint) {
                last_positions.insert(fingerprint, row.position);
            }
        });
        if let Err(error) = scanned.await {
            // A peek's message in doubt has no copy, and the queue may have dropped it.
            if self.undo.restore_consumed || self.undo.entry.heading.operation.is_peek_backup() {
                self.unverified_items.extend(provable);
            } else {
                self.defer_unchecked_items(provable, source, error);
            }
            return Ok(());
        }
        let mut found = Vec::new();
        for (fingerprint, position) in last_positions {
            for item in sought.remove(&fingerprint).unwrap_or_default() {
                if !ambiguous.contains(&fingerprint) && self.ledger.is_proved_at(item, position) {
                    found.push(item);
                } else {
                    self.unverified_items.push(item);
                }
            }
        }
        found.sort_unstable();
        self.record_step(Step::Restored {
            done: found.into_iter().collect(),
            left: Items::default(),
        })
    }

    /// Returns those of `items` whose copies failed or expired, and are back in `source`.
    pub(super) async fn find_returned_items(
        &mut self,
        source: &QueueName,
        items: &[u64],
    ) -> Result<HashSet<u64>, ChangeError> {
        let mut sought = HashMap::<_, Vec<_>>::new();
        for &item in items {
            let original = self.undo.originals.read_message(item)?;
            sought
                .entry(hash_content(&original))
                .or_default()
                .push((item, get_replay_count(&original)));
        }
        let destinations: HashSet<_> = self.ledger.list_destinations().map(String::from).collect();
        let (started, mut returned) = (self.undo.entry.heading.started, HashSet::new());
        let request = self.undo.create_request(source);
        self.scan_source(&request, |Placed { message, .. }| {
            let Some(candidates) = sought.get_mut(&hash_content(&message)) else { return };
            let candidate = candidates.pop_if(|(_, replay_count)| {
                get_replay_count(&message) > *replay_count
                    || has_died_since(&message, &destinations, started)
            });
            returned.extend(candidate.map(|(item, _)| item));
        })
        .await?;
        Ok(returned)
    }

    /// Leaves `items` for a later undo, because restoring them unchecked could duplicate them.
    pub(super) fn defer_unchecked_items(
        &mut self,
        items: Vec<u64>,
        source: &QueueName,
        error: ChangeError,
    ) {
        self.report.more.push(Notice::info(format!(
            "{} may already be in {source}; {} restores them without checking.",
            counted(items.len() as u64, "message"),
            self.undo.format_restore_command()
        )));
        self.deferred_items.extend(items);
        self.first_error.get_or_insert(error);
    }
}

/// Covers only the parts of a message that dead-lettering does not change.
fn hash_content(message: &Message) -> u128 {
    xxh3_128_with_seed(message.body(), xxh3_64(message.properties().message_id.unwrap_or_default()))
}

fn get_replay_count(message: &Message) -> i64 {
    message.headers().get(REPLAYS).and_then(Field::as_integer).unwrap_or(0)
}

fn has_died_since(message: &Message, queues: &HashSet<String>, since: Timestamp) -> bool {
    let Some(Field::Array(deaths)) = message.headers().get("x-death") else { return false };
    deaths.items().any(|death| {
        let Field::Table(death) = death else { return false };
        death.text("queue").is_some_and(|queue| queues.contains(queue))
            && matches!(death.get("time"), Some(Field::Timestamp(time)) if time as i64 >= since.as_second())
    })
}
