//! Where each of an operation's messages is, as far as its journal knows.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::format::{Copies, Items, PendingTakeBack, Step};
use crate::message::Fingerprint;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Place {
    #[default]
    Source,
    /// The broker was told something, and its answer is not on record.
    InDoubt,
    Removed,
}

#[derive(Clone, Copy, Debug)]
pub struct SentCopy {
    pub item: u64,
    /// Where it should have landed in its queue, from 1.
    pub position: u64,
    pub fingerprint: Fingerprint,
    /// The item's `send_count` when this copy was sent.
    send_number: u32,
}

#[derive(Clone, Copy, Default)]
struct ItemState {
    place: Place,
    /// A staged item is sent twice: to the staging queue, and from there to the destination.
    send_count: u32,
    /// Its removal from the source was confirmed before its latest send.
    is_forwarded: bool,
    is_consumed: bool,
    is_republished: bool,
}

#[derive(Default)]
struct QueueCopies {
    sent: Vec<SentCopy>,
    /// For each item that was taken back, the length of `sent` at that time.
    taken_back: HashMap<u64, usize>,
}

#[derive(Default)]
pub struct Ledger {
    /// Set if an undo was interrupted while it replaced copies with originals.
    pub pending_take_back: Option<PendingTakeBack>,
    items: Vec<ItemState>,
    copies: BTreeMap<String, QueueCopies>,
    /// Item and send number.
    refused_sends: HashSet<(u64, u32)>,
    depth: u64,
    /// For those in doubt, how many at the head of the queue could be their twins.
    hidden_behind: HashMap<u64, u64>,
    max_item_count: u64,
}

impl Ledger {
    /// Items from `max_item_count` up are ignored, so that a corrupt step cannot exhaust memory.
    pub(super) fn new(max_item_count: u64) -> Self {
        Self { max_item_count, ..Self::default() }
    }

    pub fn apply(&mut self, step: Step) {
        match step {
            Step::Sending { items, copies } => {
                self.update_items(&items, |state| {
                    state.is_forwarded |= state.place == Place::Removed;
                    state.send_count = state.send_count.wrapping_add(1);
                    state.place = Place::InDoubt;
                });
                copies.into_iter().for_each(|copies| self.add_copies(copies));
            }
            Step::Settled { done, left } => {
                self.update_items(&done, |state| state.place = Place::Removed);
                self.update_items(&left, |state| {
                    state.place = if state.is_forwarded { Place::Removed } else { Place::Source };
                });
                for item in self.list_valid_items(&left) {
                    self.refused_sends.insert((item, self.get_state(item).send_count));
                }
            }
            Step::Removing(items) => self.hide(&items, u64::MAX),
            Step::Depth(depth) => self.depth = depth,
            Step::Restoring(items) => {
                self.update_items(&items, |state| {
                    state.place = Place::InDoubt;
                    state.is_forwarded = false;
                    state.is_republished = true;
                });
                self.hide(&items, self.depth);
            }
            Step::Restored { done, left } => {
                self.update_items(&done, |state| state.place = Place::Source);
                self.update_items(&left, |state| {
                    state.place = Place::Removed;
                    state.is_republished = false;
                });
            }
            Step::TakingBack(pending) => self.pending_take_back = Some(pending),
            Step::TakenBack { queue, items } => {
                self.pending_take_back = None;
                let items = self.list_valid_items(&items);
                let copies = self.copies.entry(queue).or_default();
                let sent_count = copies.sent.len();
                copies.taken_back.extend(items.map(|item| (item, sent_count)));
            }
            Step::Consumed(items) => self.update_items(&items, |state| state.is_consumed = true),
        }
    }

    pub fn list_valid_items<'a>(&self, items: &'a Items) -> impl Iterator<Item = u64> + use<'a> {
        let max_item_count = self.max_item_count;
        items.iter().take_while(move |&item| item < max_item_count)
    }

    fn update_items(&mut self, items: &Items, update: impl Fn(&mut ItemState)) {
        for item in self.list_valid_items(items) {
            self.items.resize(self.items.len().max(item as usize + 1), ItemState::default());
            update(&mut self.items[item as usize]);
            self.hidden_behind.remove(&item);
        }
    }

    fn add_copies(&mut self, copies: Copies) {
        let fingerprints = copies.fingerprints.as_bytes().chunks(32);
        let fingerprints = fingerprints.map_while(|hex| str::from_utf8(hex).ok()?.parse().ok());
        let positions = copies.after.saturating_add(1)..=u64::MAX;
        let sent: Vec<_> = (copies.items.iter().zip(positions).zip(fingerprints))
            .map(|((item, position), fingerprint)| {
                let send_number = self.get_state(item).send_count;
                SentCopy { item, position, fingerprint, send_number }
            })
            .collect();
        self.copies.entry(copies.queue).or_default().sent.extend(sent);
    }

    fn hide(&mut self, items: &Items, behind: u64) {
        let items = self.list_valid_items(items);
        self.hidden_behind.extend(items.map(|item| (item, behind)));
    }

    fn get_state(&self, item: u64) -> ItemState {
        self.items.get(item as usize).copied().unwrap_or_default()
    }

    /// Whether finding its like at that position proves that the queue has this one, which is in doubt.
    /// It never does once the ack may have been sent.
    pub fn is_proved_at(&self, item: u64, position: u64) -> bool {
        self.hidden_behind.get(&item).is_none_or(|&behind| position > behind)
    }

    /// Whether no position can prove that the queue has `item`, as after an unanswered ack.
    pub fn is_ack_in_doubt(&self, item: u64) -> bool {
        !self.is_proved_at(item, u64::MAX)
    }

    pub fn place(&self, item: u64) -> Place {
        self.get_state(item).place
    }

    /// Whether the original is known to have left its source, even if a later send is in doubt.
    pub fn is_forwarded(&self, item: u64) -> bool {
        self.get_state(item).is_forwarded
    }

    /// Whether an earlier undo found that the copies of `item` were consumed.
    pub fn is_consumed(&self, item: u64) -> bool {
        self.get_state(item).is_consumed
    }

    /// Whether an undo has published the original of `item`.
    pub fn is_republished(&self, item: u64) -> bool {
        self.get_state(item).is_republished
    }

    /// Whether any step refers to an item.
    pub fn has_steps(&self) -> bool {
        !self.items.is_empty()
    }

    pub fn count(&self, place: Place) -> u64 {
        self.items.iter().filter(|state| state.place == place).count() as u64
    }

    /// The items that are removed or in doubt, in order.
    pub fn list_unrestored_items(&self) -> impl Iterator<Item = u64> {
        (0..)
            .zip(&self.items)
            .filter(|(_, state)| state.place != Place::Source)
            .map(|(item, _)| item)
    }

    /// How many are back in their source while their copy may still be out there.
    pub fn doubled(&self) -> u64 {
        self.copies()
            .flat_map(|(_, copies)| copies)
            .filter(|copy| self.place(copy.item) == Place::Source)
            .count() as u64
    }

    /// Returns the number of staged copies that are not acked although the destination has confirmed the item.
    pub fn count_forwarded_copies(&self) -> u64 {
        let is_forwarded = |copy: &SentCopy| {
            let state = self.get_state(copy.item);
            state.place == Place::Removed
                && copy.send_number < state.send_count
                && !self.refused_sends.contains(&(copy.item, state.send_count))
        };
        self.copies().flat_map(|(_, copies)| copies).filter(is_forwarded).count() as u64
    }

    /// Every queue that a copy was sent to, even if none remains there.
    pub fn list_destinations(&self) -> impl Iterator<Item = &str> {
        self.copies.keys().map(String::as_str)
    }

    /// The copies that may still be in `queue`, in the order they were sent.
    pub fn list_copies(&self, queue: &str) -> Vec<SentCopy> {
        let Some(copies) = self.copies.get(queue) else { return Vec::new() };
        let is_outstanding = |(index, copy): &(usize, &SentCopy)| {
            copies.taken_back.get(&copy.item).is_none_or(|sent_count| index >= sent_count)
                && !self.refused_sends.contains(&(copy.item, copy.send_number))
        };
        copies.sent.iter().enumerate().filter(is_outstanding).map(|(_, copy)| *copy).collect()
    }

    /// Those that may be out there, by queue.
    pub fn copies(&self) -> impl Iterator<Item = (&str, Vec<SentCopy>)> {
        self.list_destinations()
            .map(|queue| (queue, self.list_copies(queue)))
            .filter(|(_, copies)| !copies.is_empty())
    }
}

#[cfg(test)]
#[test]
fn a_refused_release_keeps_the_copy_in_the_staging_queue() {
    let items = Items::from_iter([0]);
    let create_sending = |queue: &str| {
        let fingerprints = Fingerprint::from(7).to_string();
        let copies = Copies { queue: queue.into(), after: 0, items: items.clone(), fingerprints };
        Step::Sending { items: items.clone(), copies: vec![copies] }
    };
    let mut ledger = Ledger::new(1);
    ledger.apply(create_sending("qx.staging.1"));
    ledger.apply(Step::Settled { done: items.clone(), left: Items::default() });
    ledger.apply(create_sending("destination"));
    ledger.apply(Step::Settled { done: Items::default(), left: items.clone() });
    assert_eq!(ledger.place(0), Place::Removed);
    assert_eq!(ledger.copies().map(|(queue, _)| queue).collect::<Vec<_>>(), ["qx.staging.1"]);
    assert_eq!(ledger.count_forwarded_copies(), 0);
    ledger.apply(create_sending("destination"));
    ledger.apply(Step::Settled { done: items.clone(), left: Items::default() });
    assert_eq!(ledger.count_forwarded_copies(), 1);
    ledger.apply(Step::TakenBack { queue: "qx.staging.1".into(), items: items.clone() });
    assert_eq!(ledger.count_forwarded_copies(), 0);
}
