//! Tells messages apart by their content, so that one can be found again wherever it is now.

use std::fmt;
use std::iter::{once, once_with};
use std::ops::RangeInclusive;
use std::str::FromStr;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use super::{Field, Message, Properties};

/// The headers that the broker sets on each delivery.
pub const COUNTERS: [&[u8]; 4] =
    [b"x-delivery-count", b"x-acquired-count", b"x-stream-offset", SENT_TIME.as_bytes()];
/// Set by the outgoing timestamp interceptor.
const SENT_TIME: &str = "x-opt-rabbitmq-sent-time";
/// Set, with the `timestamp` property, by the incoming timestamp interceptor.
const RECEIVED_TIME: &str = "timestamp_in_ms";
/// Added or overwritten on publish, by interceptors and by a delayed-message exchange.
const REWRITTEN_ON_PUBLISH: [&[u8]; 3] = [RECEIVED_TIME.as_bytes(), b"x-routed-by", b"x-delay"];
/// The bits of a republish fingerprint that depend on the `timestamp` property.
const TIMESTAMP_MASK: u64 = u32::MAX as u64;
/// Sent on as `CC`, it would make a copy for each of its keys.
pub const KEPT_CC: &[u8] = b"x-qx-cc";
/// The broker refuses a `user_id` that is not the login's.
pub const KEPT_USER_ID: &[u8] = b"x-qx-user-id";
pub const KEPT_ROUTING_KEY: &[u8] = b"x-qx-routing-key";

/// The same for a message and for its renewed copy, and whatever the order of the headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u64; 2]);

impl Message {
    /// Identifies the message from one delivery to the next. Journal entries store these values.
    pub fn fingerprint(&self) -> Fingerprint {
        self.hash_content(self.properties(), |name| COUNTERS.contains(&name))
    }

    /// The value to record for a message that is to be found after a publish, which interceptors
    /// may change. Look it up with [`Self::list_fingerprint_ranges`].
    pub fn compute_republish_fingerprint(&self) -> Fingerprint {
        let properties = self.properties();
        let is_ignored =
            |name: &[u8]| COUNTERS.contains(&name) || REWRITTEN_ON_PUBLISH.contains(&name);
        let Fingerprint([high, low]) =
            self.hash_content(Properties { timestamp: None, ..properties }, is_ignored);
        let timestamp_bits =
            properties.timestamp.map_or(0, |time| xxh3_64(&time.to_be_bytes()) | 1);
        // Inverted, so that it never equals the plain fingerprint of a similar message.
        Fingerprint([!high, low & !TIMESTAMP_MASK | timestamp_bits & TIMESTAMP_MASK])
    }

    /// The fingerprints of either kind that this delivery may be recorded under, most exact first.
    pub fn list_fingerprint_ranges(&self) -> impl Iterator<Item = RangeInclusive<Fingerprint>> {
        let to_range = |fingerprint| fingerprint..=fingerprint;
        let republished = move || {
            let exact = self.compute_republish_fingerprint();
            let first @ Fingerprint([high, low]) = exact.clear_timestamp();
            let any_timestamp = first..=Fingerprint([high, low | TIMESTAMP_MASK]);
            // Older journal entries hashed this header, which the copy then kept.
            let with_sent_time = self.headers().get(SENT_TIME).map(|_| {
                let is_ignored =
                    |name: &[u8]| COUNTERS.contains(&name) && name != SENT_TIME.as_bytes();
                to_range(self.hash_content(self.properties(), is_ignored))
            });
            [
                Some(to_range(exact)),
                with_sent_time,
                self.has_broker_timestamp().then_some(any_timestamp),
            ]
        };
        once(to_range(self.fingerprint())).chain(once_with(republished).flatten().flatten())
    }

    /// Whether this delivery is the message that `recorded`, of either kind, was computed from.
    pub fn matches_fingerprint(&self, recorded: Fingerprint) -> bool {
        self.list_fingerprint_ranges().any(|range| range.contains(&recorded))
    }

    /// Whether the `timestamp` property is the time at which the interceptor saw the message.
    fn has_broker_timestamp(&self) -> bool {
        let received_ms = self.headers().get(RECEIVED_TIME).and_then(|value| value.as_integer());
        received_ms.is_some_and(|ms| u64::try_from(ms / 1000).ok() == self.properties().timestamp)
    }

    fn hash_content(
        &self,
        properties: Properties<'_>,
        is_ignored: impl Fn(&[u8]) -> bool,
    ) -> Fingerprint {
        let (mut key, mut user, mut headers) = (self.routing_key(), properties.user_id, 0u128);
        for (entry, encoded) in properties.headers.unwrap_or_default().encoded_entries() {
            match (entry.key, entry.value) {
                (KEPT_ROUTING_KEY, Field::String(kept)) => key = kept,
                (KEPT_USER_ID, Field::String(kept)) => user = Some(kept),
                (name, _) if name == b"BCC" || is_ignored(name) => {}
                (name, value) => {
                    headers = headers.wrapping_add(of_header(
                        if name == KEPT_CC { b"CC" } else { name },
                        value,
                        encoded,
                    ))
                }
            }
        }
        let mut summary = Properties { headers: None, user_id: user, ..properties }.encode();
        for part in [&headers.to_be_bytes(), &xxh3_128(self.body()).to_be_bytes(), key] {
            summary.extend_from_slice(part);
        }
        xxh3_128(&summary).into()
    }
}

fn of_header(name: &[u8], value: Field<'_>, encoded: &[u8]) -> u128 {
    // The broker rewrites the few types that have two spellings.
    let canonical = match value {
        Field::Bool(_) | Field::I64(_) => {
            let mut written = Vec::new();
            value.write(&mut written);
            Some(written)
        }
        _ => None,
    };
    xxh3_128_with_seed(canonical.as_deref().unwrap_or(encoded), xxh3_128(name) as u64)
}

impl Fingerprint {
    /// Of a republish fingerprint, returns the part that no interceptor changes.
    pub fn clear_timestamp(self) -> Self {
        Self([self.0[0], self.0[1] & !TIMESTAMP_MASK])
    }
}

impl From<u128> for Fingerprint {
    fn from(hash: u128) -> Self {
        Self([(hash >> 64) as u64, hash as u64])
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

impl FromStr for Fingerprint {
    type Err = std::num::ParseIntError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(hex, 16).map(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::TableBuilder;

    fn create_message(timestamp: Option<u64>, entries: &[(&str, i64)]) -> Message {
        let mut headers = TableBuilder::default();
        for (name, value) in entries {
            headers.push(name.as_bytes(), Field::I64(*value));
        }
        let properties =
            Properties { headers: Some(headers.table()), timestamp, ..Properties::default() };
        Message::new(b"", b"q", &properties.encode(), b"body").unwrap()
    }

    fn is_found(recorded: Fingerprint, delivery: &Message) -> bool {
        delivery.matches_fingerprint(recorded)
    }

    #[test]
    fn fingerprints_of_journal_format_1_are_still_found() {
        let stamped = create_message(Some(7), &[(RECEIVED_TIME, 7000), ("x-routed-by", 1)]);
        assert_eq!(stamped.fingerprint().to_string(), "40aad902c0f3f13a06203edd5f9bf631");
        let recorded = "75544c23a2fddfe69ffccaa0eea6c3d6".parse().unwrap();
        assert!(is_found(recorded, &create_message(Some(7), &[(SENT_TIME, 1)])));
    }

    #[test]
    fn a_copy_is_found_after_interceptors_add_or_overwrite_fields() {
        let stamps = [(RECEIVED_TIME, 9001), ("x-routed-by", 2), (SENT_TIME, 9500)];
        for sent in [
            create_message(None, &[]),
            create_message(Some(7), &[]),
            create_message(Some(7), &[(RECEIVED_TIME, 7000), ("x-routed-by", 1)]),
        ] {
            let recorded = sent.compute_republish_fingerprint();
            assert!(is_found(recorded, &sent));
            assert!(is_found(recorded, &create_message(Some(9), &stamps)));
            assert!(is_found(
                recorded,
                &create_message(sent.properties().timestamp.or(Some(9)), &stamps)
            ));
        }
    }

    #[test]
    fn a_different_publisher_timestamp_is_a_different_message() {
        for headers in [&[][..], &[(RECEIVED_TIME, 9001)]] {
            let other = create_message(Some(8), headers);
            for sent in [create_message(Some(7), headers), create_message(None, headers)] {
                assert!(!is_found(sent.fingerprint(), &other));
                assert!(!is_found(sent.compute_republish_fingerprint(), &other));
            }
        }
    }
}
