//! The basic class's content properties.

use super::Table;
use super::wire::{Cursor, put_long_string, put_short_string};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Properties<'a> {
    pub content_type: Option<&'a [u8]>,
    pub content_encoding: Option<&'a [u8]>,
    pub headers: Option<Table<'a>>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<&'a [u8]>,
    pub reply_to: Option<&'a [u8]>,
    pub expiration: Option<&'a [u8]>,
    pub message_id: Option<&'a [u8]>,
    pub timestamp: Option<u64>,
    pub kind: Option<&'a [u8]>,
    pub user_id: Option<&'a [u8]>,
    pub app_id: Option<&'a [u8]>,
    pub cluster_id: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Property<'a> {
    Text(&'a [u8]),
    Octet(u8),
    Timestamp(u64),
    Headers(Table<'a>),
}

/// Reads the properties whose flags are set, in order.
struct Flagged<'a> {
    flags: u16,
    cursor: Cursor<'a>,
}

impl<'a> Flagged<'a> {
    fn next<T>(&mut self, read: fn(&mut Cursor<'a>) -> Option<T>) -> Option<T> {
        let present = self.flags & 0x8000 != 0;
        self.flags <<= 1;
        present.then(|| read(&mut self.cursor)).flatten()
    }
}

impl<'a> Properties<'a> {
    /// Properties that are cut short read as absent.
    pub fn parse(encoded: &'a [u8]) -> Self {
        let mut cursor = Cursor(encoded);
        let mut flagged = Flagged { flags: cursor.u16().unwrap_or(0), cursor };
        Self {
            content_type: flagged.next(Cursor::short_string),
            content_encoding: flagged.next(Cursor::short_string),
            headers: flagged.next(Cursor::long_string).map(Table),
            delivery_mode: flagged.next(Cursor::u8),
            priority: flagged.next(Cursor::u8),
            correlation_id: flagged.next(Cursor::short_string),
            reply_to: flagged.next(Cursor::short_string),
            expiration: flagged.next(Cursor::short_string),
            message_id: flagged.next(Cursor::short_string),
            timestamp: flagged.next(Cursor::u64),
            kind: flagged.next(Cursor::short_string),
            user_id: flagged.next(Cursor::short_string),
            app_id: flagged.next(Cursor::short_string),
            cluster_id: flagged.next(Cursor::short_string),
        }
    }

    /// The properties that are set, by their snake_case names, in wire order.
    pub fn present(&self) -> impl Iterator<Item = (&'static str, Property<'a>)> + use<'a> {
        self.slots().into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    pub fn encode(&self) -> Vec<u8> {
        const USUAL_LEN: usize = 160;
        let mut out = Vec::with_capacity(USUAL_LEN + self.headers.map_or(0, |table| table.0.len()));
        out.extend([0, 0]);
        let mut flags = 0u16;
        for (index, (_, value)) in self.slots().into_iter().enumerate() {
            let Some(value) = value else { continue };
            flags |= 0x8000 >> index;
            match value {
                Property::Text(text) => put_short_string(&mut out, text),
                Property::Octet(octet) => out.push(octet),
                Property::Timestamp(time) => out.extend_from_slice(&time.to_be_bytes()),
                Property::Headers(table) => put_long_string(&mut out, table.0),
            }
        }
        out[..2].copy_from_slice(&flags.to_be_bytes());
        out
    }

    fn slots(&self) -> [(&'static str, Option<Property<'a>>); 14] {
        [
            ("content_type", self.content_type.map(Property::Text)),
            ("content_encoding", self.content_encoding.map(Property::Text)),
            ("headers", self.headers.map(Property::Headers)),
            ("delivery_mode", self.delivery_mode.map(Property::Octet)),
            ("priority", self.priority.map(Property::Octet)),
            ("correlation_id", self.correlation_id.map(Property::Text)),
            ("reply_to", self.reply_to.map(Property::Text)),
            ("expiration", self.expiration.map(Property::Text)),
            ("message_id", self.message_id.map(Property::Text)),
            ("timestamp", self.timestamp.map(Property::Timestamp)),
            ("type", self.kind.map(Property::Text)),
            ("user_id", self.user_id.map(Property::Text)),
            ("app_id", self.app_id.map(Property::Text)),
            ("cluster_id", self.cluster_id.map(Property::Text)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn flags_follow_the_specification() {
        let encoded = b"\x94\x00\x04text\x02\x02\xff\x00";
        let expected = Properties {
            content_type: Some(b"text"),
            delivery_mode: Some(2),
            correlation_id: Some(b"\xff\x00"),
            ..Properties::default()
        };
        assert_eq!(Properties::parse(encoded), expected);
        assert_eq!(expected.encode(), encoded);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_parses_round_trips(flags: [u8; 2], rest in prop::collection::vec(0u8..6, 0..200)) {
            let bytes = [&flags[..], &rest].concat();
            let parsed = Properties::parse(&bytes);
            let encoded = parsed.encode();
            prop_assert_eq!(Properties::parse(&encoded), parsed);
        }
    }
}
