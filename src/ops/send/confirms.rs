//! Matches a channel's confirms and returns to the messages that were published on it. No I/O.

use std::collections::{HashMap, VecDeque};

use super::{Receipt, Refusal};
use crate::message::{Fingerprint, Message};

/// What a `basic.return` of a message would mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReturnMeaning {
    Unroutable,
    /// A delayed-message exchange stores the message, routes it to no queue yet, and so returns it.
    Delayed,
    /// The message has `x-delay`, and the exchange's type is not known.
    Unknown,
}

/// The published messages whose receipts have not been taken yet, oldest first.
#[derive(Default)]
pub(super) struct Confirms {
    sent: VecDeque<Sent>,
    /// How many the channel published before these.
    taken: u64,
    /// How many at the front have been confirmed.
    confirmed: usize,
    /// Places in `sent`, of its first `indexed`. Only a return needs them.
    by_content: HashMap<Fingerprint, Vec<(usize, Fingerprint)>>,
    indexed: usize,
}

struct Sent {
    message: Message,
    return_meaning: ReturnMeaning,
    is_unbounded: bool,
    is_returned: bool,
    /// Whether the broker took it, once it has said.
    accepted: Option<bool>,
    /// A return may have been this one's.
    is_doubted: bool,
}

impl Confirms {
    /// `is_unbounded` says that the message's queue has no length limit, and so rejects nothing.
    pub fn expect(&mut self, message: Message, return_meaning: ReturnMeaning, is_unbounded: bool) {
        self.sent.push_back(Sent {
            message,
            return_meaning,
            is_unbounded,
            is_returned: false,
            accepted: None,
            is_doubted: false,
        });
    }

    pub fn has_answered(&self, count: usize) -> bool {
        self.confirmed >= count
    }

    pub fn confirm(&mut self, tag: u64, multiple: bool, accepted: bool) {
        let Some(last) = tag.checked_sub(self.taken + 1).map(|last| last as usize) else { return };
        let first = if multiple { self.confirmed } else { last };
        if first <= last && last < self.sent.len() {
            self.sent
                .range_mut(first..=last)
                .for_each(|sent| _ = sent.accepted.get_or_insert(accepted));
        }
        let following = self.sent.range(self.confirmed..);
        self.confirmed += following.take_while(|sent| sent.accepted.is_some()).count();
    }

    /// A return doesn't say which publish it was, but comes before that one's confirm.
    pub fn note_return(&mut self, returned: &Message) {
        let mut open = self.places_of(returned);
        if open.is_empty() {
            open.extend(0..self.sent.len());
        }
        open.retain(|&at| self.sent[at].accepted.is_none() && !self.sent[at].is_returned);
        let Some(&first) = open.first() else { return };
        if open.iter().all(|&at| self.sent[at].message == self.sent[first].message) {
            self.sent[first].is_returned = true;
        } else {
            open.into_iter().for_each(|at| self.sent[at].is_doubted = true);
        }
    }

    /// The receipts of the first `count`. `None` for one that the broker has not answered for.
    pub fn take(&mut self, count: usize) -> Vec<Option<Receipt>> {
        // A returned message is always acked. If this one wasn't, the return was a twin's.
        for at in 0..count {
            if self.sent[at].is_returned && self.sent[at].accepted != Some(true) {
                let twins = self.places_of(&self.sent[at].message.clone());
                twins.into_iter().for_each(|twin| self.sent[twin].is_doubted = true);
            }
        }
        self.by_content.clear();
        (self.taken, self.indexed) = (self.taken + count as u64, 0);
        self.confirmed = self.confirmed.saturating_sub(count);
        self.sent.drain(..count).map(Sent::receipt).collect()
    }

    fn places_of(&mut self, like: &Message) -> Vec<usize> {
        for at in std::mem::replace(&mut self.indexed, self.sent.len())..self.sent.len() {
            let key = self.sent[at].message.compute_republish_fingerprint().clear_timestamp();
            self.by_content.entry(key).or_default().push((at, self.sent[at].message.fingerprint()));
        }
        // A returned message has passed the broker's interceptors.
        let key = like.compute_republish_fingerprint().clear_timestamp();
        let similar = self.by_content.get(&key).map_or(&[][..], Vec::as_slice);
        let fingerprint = like.fingerprint();
        let has_exact_match = similar.iter().any(|(_, sent)| *sent == fingerprint);
        let matches = similar.iter().filter(|(_, sent)| !has_exact_match || *sent == fingerprint);
        matches.map(|(index, _)| *index).collect()
    }
}

impl Sent {
    fn receipt(self) -> Option<Receipt> {
        Some(match self.accepted? {
            true if self.return_meaning == ReturnMeaning::Delayed => Receipt::Stored,
            _ if self.is_doubted => Receipt::Unknown("one like it reached no queue".into()),
            _ if self.is_returned && self.return_meaning == ReturnMeaning::Unknown => {
                Receipt::Unknown(
                    "the broker returned it, as a delayed-message exchange also does after storing a message with x-delay".into(),
                )
            }
            _ if self.is_returned => {
                Receipt::Refused(Refusal::OfMessage("the broker routed it to no queue".into()))
            }
            true => Receipt::Stored,
            false if self.is_unbounded => Receipt::QueueFailed,
false if self.message.exchange().is_empty() => {
                Receipt::Refused(Refusal::OfDestination("the queue is full, or unavailable".into()))
            }
            false => Receipt::Unknown("a queue refused it, though others may have it".into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn message(body: u8) -> Message {
        Message::new(b"", b"q", b"\0\0", &[body]).unwrap()
    }

    fn expecting(bodies: &[u8]) -> Confirms {
        let mut confirms = Confirms::default();
        bodies
            .iter()
            .for_each(|body| confirms.expect(message(*body), ReturnMeaning::Unroutable, false));
        confirms
    }

    fn stored(receipts: Vec<Option<Receipt>>) -> Vec<bool> {
        receipts.into_iter().map(|receipt| receipt == Some(Receipt::Stored)).collect()
    }

    #[test]
    fn answers_for_a_later_window_are_kept_for_it() {
        let mut confirms = expecting(&[1, 2, 3, 4, 5]);
        confirms.note_return(&message(4));
        confirms.confirm(4, false, true);
        assert!(!confirms.has_answered(2));
        confirms.confirm(3, true, true);
        assert!(confirms.has_answered(2));
        assert_eq!(stored(confirms.take(2)), [true, true]);
        assert!(!confirms.has_answered(3));
        confirms.confirm(5, true, false);
        assert_eq!(stored(confirms.take(3)), [true, false, false]);
    }

    #[test]
    fn a_nack_from_an_unbounded_queue_is_not_a_refusal() {
        let mut confirms = expecting(&[1]);
        confirms.expect(message(2), ReturnMeaning::Unroutable, true);
        confirms.confirm(2, true, false);
        assert!(matches!(
            confirms.take(2)[..],
            [Some(Receipt::Refused(_)), Some(Receipt::QueueFailed)]
        ));
    }

    #[test]
    fn a_returned_twin_is_not_taken_for_stored_when_the_other_is_refused() {
        let mut confirms = expecting(&[7, 7]);
        confirms.note_return(&message(7));
        confirms.confirm(2, false, true);
        confirms.confirm(1, false, false);
        assert_eq!(stored(confirms.take(2)), [false, false]);
    }

    #[test]
    fn a_return_from_a_delayed_message_exchange_counts_as_stored_once_acked() {
        use ReturnMeaning::{Delayed, Unknown, Unroutable};
        let mut confirms = Confirms::default();
        let cases = [(Delayed, true), (Delayed, false), (Unknown, true), (Unroutable, true)];
        for (tag, (meaning, is_acked)) in (1..).zip(cases) {
            confirms.expect(message(tag), meaning, false);
            confirms.note_return(&message(tag));
            confirms.confirm(tag.into(), false, is_acked);
        }
        let receipts: Vec<_> = confirms.take(4).into_iter().flatten().collect();
        assert!(
            matches!(
                receipts[..],
                [Receipt::Stored, Receipt::Unknown(_), Receipt::Unknown(_), Receipt::Refused(_)]
            ),
            "{receipts:?}"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// A fate of 0 is stored, 1 returned, 2 nacked, and 3 never answered. Those that are routed
        /// are answered later than any return.
        #[test]
        fn no_more_count_as_stored_than_are(sent in prop::collection::vec((0u8..3, 0u8..4), 1..12), split in 0usize..12) {
            let mut confirms = expecting(&sent.iter().map(|(body, _)| *body).collect::<Vec<_>>());
            for fate in [1, 0, 2] {
                for (tag, (body, _)) in (1..).zip(&sent).filter(|(_, (_, own))| *own == fate) {
                    if fate == 1 {
                        confirms.note_return(&message(*body));
                    }
                    confirms.confirm(tag, false, fate != 2);
                }
            }
            let split = split.min(sent.len());
            let claimed = stored([confirms.take(split), confirms.take(sent.len() - split)].concat());
            for body in 0..3 {
                let count = sent.iter().zip(&claimed).filter(|((own, _), is_stored)| *own == body && **is_stored).count();
                let really = sent.iter().filter(|own| **own == (body, 0)).count();
                prop_assert!(count <= really);
                prop_assert!(count == really || sent.contains(&(body, 1)));
            }
        }
    }
}
