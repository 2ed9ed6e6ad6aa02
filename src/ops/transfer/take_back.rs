//! Removes the copies that a change made, for its undo.

use std::io;

use tokio_util::sync::CancellationToken;

use super::claim::{Claim, Rewrite};
use super::picker::Pick;
use super::{ChangeError, Marks, Shipper};
use crate::archive::journal::SentCopy;
use crate::message::Message;
use crate::ops::Session;
use crate::ops::peek::Request;

/// Returns the original of a journal item.
pub(in crate::ops) type OriginalLoader = Box<dyn FnMut(u64) -> io::Result<Message> + Send>;

/// Whether the copies are expected at the positions that the journal recorded.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::ops) enum CopyPositions {
    Unchanged,
    /// Messages may have left the queue, or a consumer is taking them.
    Shifted,
}

pub(in crate::ops) struct TakeBackResult<'a> {
    pub shipper: Shipper<'a>,
    /// The number of copies in the shipper's journal entry.
    pub saved_count: u64,
    /// The items whose copies were acked.
    pub removed_items: Vec<u64>,
    pub outcome: Result<(), ChangeError>,
}

/// Removes `copies` from `request.queue`. With `load_original`, a copy is acked only after the
/// publisher confirm for its original. Identical copies are taken in the order of `copies`.
pub(in crate::ops) async fn take_back_copies<'a>(
    session: &'a Session,
    request: &Request,
    mut shipper: Shipper<'a>,
    (copies, copy_positions): (&[SentCopy], CopyPositions),
    load_original: Option<OriginalLoader>,
    cancel: &CancellationToken,
) -> TakeBackResult<'a> {
    let (mut marks, mut items_by_position, mut position) = (Marks::default(), Vec::new(), 0u64);
    for copy in copies {
        position = position.saturating_add(1);
        if copy_positions == CopyPositions::Unchanged {
            position = position.max(copy.position);
        }
        marks.add(copy.fingerprint, position, 0);
        items_by_position.push((position, copy.item));
    }
    // A claim skips a message that is nearer to the head than its mark, and then reads the queue a
    // second time. It adds `report.done` to each position, so this offset makes every mark match in
    // the first read.
    let position_offset = if copy_positions == CopyPositions::Shifted { position } else { 0 };
    shipper.report.done += position_offset;

    let rewrite =
        match load_original {
            None => Rewrite::Nothing,
            Some(mut load_original) => {
                let items_by_position = items_by_position.clone();
                Rewrite::Replace(Box::new(move |position| {
                    let item = find_item(&items_by_position, position);
                    load_original(item.ok_or_else(|| {
                        io::Error::other(format!("no copy at position {position}"))
                    })?)
                }))
            }
        };
    let mut claim = Claim::new(shipper, Pick::Marked(marks), rewrite);
    let outcome = claim.take_all(session, request, cancel).await;
    let (mut shipper, saved_count) = (claim.shipper, claim.saved);
    shipper.report.done -= position_offset;
    let removed_positions = std::mem::take(&mut shipper.report.removed_positions).into_iter();
    let removed_items =
        removed_positions.filter_map(|position| find_item(&items_by_position, position)).collect();
    TakeBackResult { shipper, saved_count, removed_items, outcome }
}

fn find_item(items_by_position: &[(u64, u64)], position: u64) -> Option<u64> {
    let index =
        items_by_position.binary_search_by_key(&position, |(position, _)| *position).ok()?;
    Some(items_by_position[index].1)
}
