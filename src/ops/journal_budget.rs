//! How much a change can save before the journal evicts an entry that the user may still need.

use super::{AcceptedRisks, Risk, RiskKind};
use crate::archive::Journal;
use crate::archive::journal::RecentEntries;
use crate::display;

/// Saving more than `bytes` takes consent to `risk`.
#[derive(Clone, Debug)]
pub struct JournalThreshold {
    pub bytes: u64,
    pub risk: Risk,
}

/// Lowest first.
fn list_thresholds(journal: &Journal) -> Vec<JournalThreshold> {
    let limit = journal.size_limit();
    let mut thresholds = Vec::new();
    if let Some((bytes, id)) = journal.find_first_recent_eviction() {
        let text = format!(
            "saving these messages takes the journal past its limit of {} (journal_mib), which evicts {id}, an entry less than a day old that could then not be undone",
            display::size(limit)
        );
        thresholds
            .push(JournalThreshold { bytes, risk: Risk::new(RiskKind::JournalEviction, "", text) });
    }
    let text = format!(
        "these messages take more than the journal's limit of {}, so saving them evicts the older operations, and the next change evicts them",
        display::size(limit)
    );
    thresholds
        .push(JournalThreshold { bytes: limit, risk: Risk::new(RiskKind::JournalSize, "", text) });
    thresholds
}

/// Evicts entries less than a day old only if that risk was accepted.
pub fn evict_entries(journal: &Journal, accepted: &AcceptedRisks) {
    let has_consent = accepted.covers(RiskKind::JournalEviction, "");
    journal.evict_with(if has_consent { RecentEntries::Evict } else { RecentEntries::Keep });
}

/// The risks of adding `bytes` to the journal.
pub fn assess_size(journal: &Journal, bytes: u64) -> Vec<Risk> {
    let exceeded = list_thresholds(journal).into_iter().filter(|threshold| bytes > threshold.bytes);
    exceeded.map(|threshold| threshold.risk).collect()
}

/// The lowest threshold without consent, for a change whose size is not known in advance.
pub fn find_threshold(journal: &Journal, accepted: &AcceptedRisks) -> Option<JournalThreshold> {
    list_thresholds(journal).into_iter().find(|threshold| !accepted.contains(&threshold.risk))
}
