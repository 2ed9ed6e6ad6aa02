//! Carries the progress in a `take_back` entry over to the entry that is being undone, after a crash
//! or a failure.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;

use crate::archive::journal::{Items, Journal, Ledger, Place, Step};

#[derive(Default)]
pub(super) struct RecoveredTakeBack {
    /// To be applied to the ledger of the entry that is being undone.
    pub steps: Vec<Step>,
    /// The items whose copies were found.
    pub found_items: HashSet<u64>,
}

/// Has no steps unless `ledger` has a pending take-back.
pub(super) fn recover_take_back(
    journal: &Journal,
    ledger: &Ledger,
) -> io::Result<RecoveredTakeBack> {
    let Some(pending) = &ledger.pending_take_back else { return Ok(RecoveredTakeBack::default()) };
    let (mut in_doubt, mut restored, mut taken_back) =
        (Items::default(), Items::default(), Items::default());
    let mut found_items = HashSet::new();
    // Without that entry the copies that it removed count as consumed, and their originals were
    // confirmed first, so nothing is lost.
    if let Ok(saved_copies) = journal.open(&pending.entry) {
        let progress = journal.open(&pending.entry)?.into_ledger()?;
        let requested: HashSet<_> = ledger.list_valid_items(&pending.items).collect();
        let mut items_by_fingerprint = HashMap::<_, VecDeque<_>>::new();
        for copy in ledger.list_copies(&pending.queue) {
            if requested.contains(&copy.item) {
                items_by_fingerprint.entry(copy.fingerprint).or_default().push_back(copy.item);
            }
        }
        for (index, copy) in (0..).zip(saved_copies) {
            let mut fingerprints = copy
                .iter()
                .flat_map(|copy| [copy.compute_republish_fingerprint(), copy.fingerprint()]);
            let item = fingerprints
                .find_map(|fingerprint| items_by_fingerprint.get_mut(&fingerprint)?.pop_front());
            let Some(item) = item else { continue };
            found_items.insert(item);
            match progress.place(index) {
                Place::Source => {}
                Place::Removed => {
                    restored.push(item);
                    taken_back.push(item);
                }
                // The ack follows the publisher confirm for the original.
                Place::InDoubt if progress.is_ack_in_doubt(index) => restored.push(item),
                Place::InDoubt => in_doubt.push(item),
            }
        }
    }
    let steps = vec![
        Step::Restoring(in_doubt),
        Step::Restored { done: restored, left: Items::default() },
        Step::TakenBack { queue: pending.queue.clone(), items: taken_back },
    ];
    Ok(RecoveredTakeBack { steps, found_items })
}
