//! MessagePack, CBOR and BSON to JSON text, straight from their deserialisers with no tree between.

use std::fmt;
use std::io::Write;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, VariantAccess, Visitor};

use crate::decode::json::{JsonError, MAX_DEPTH, write_bytes, write_float, write_string};

struct Transcoded(Vec<u8>);

impl<'de> Deserialize<'de> for Transcoded {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut out = Vec::new();
        Writer { out: &mut out, depth: 0 }.deserialize(input)?;
        Ok(Self(out))
    }
}

pub fn msgpack(mut bytes: &[u8]) -> Result<Vec<u8>, String> {
    let json = rmp_serde::from_read(&mut bytes).map_err(|error| error.to_string())?;
    whole(json, bytes)
}

pub fn cbor(mut bytes: &[u8]) -> Result<Vec<u8>, String> {
    let json = ciborium::from_reader(&mut bytes).map_err(|error| match error {
        ciborium::de::Error::Semantic(_, message) => message,
        ciborium::de::Error::Syntax(offset) => format!("bad byte at offset {offset}"),
        ciborium::de::Error::RecursionLimitExceeded => JsonError::TooDeep.to_string(),
        ciborium::de::Error::Io(_) => "it ends too soon".into(),
    })?;
    whole(json, bytes)
}

pub fn bson(bytes: &[u8]) -> Result<Vec<u8>, String> {
    bson::deserialize_from_slice(bytes)
        .map(|Transcoded(json)| json)
        .map_err(|error| error.to_string())
}

fn whole(Transcoded(json): Transcoded, rest: &[u8]) -> Result<Vec<u8>, String> {
    if rest.is_empty() { Ok(json) } else { Err(format!("{} bytes follow its end", rest.len())) }
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    depth: usize,
}

impl Writer<'_> {
    fn inner<E: de::Error>(&mut self) -> Result<Writer<'_>, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(JsonError::TooDeep));
        }
        Ok(Writer { out: self.out, depth: self.depth + 1 })
    }

    fn plain<E>(self, value: impl fmt::Display) -> Result<(), E> {
        _ = write!(self.out, "{value}");
        Ok(())
    }

    fn close<E>(self, bracket: u8) -> Result<(), E> {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_i128<E>(self, value: i128) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_u128<E>(self, value: u128) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_f32<E>(self, value: f32) -> Result<(), E> {
        write_float(self.out, value);
        Ok(())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        write_float(self.out, value);
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        write_string(self.out, text);
        Ok(())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<(), E> {
        write_bytes(self.out, bytes);
        Ok(())
    }

    fn visit_none<E>(self) -> Result<(), E> {
        self.plain("null")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.plain("null")
    }

    /// A MessagePack extension, as its type and its bytes.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }

    /// A CBOR tag, of which only the value is kept.
    fn visit_enum<A: de::EnumAccess<'de>>(mut self, tagged: A) -> Result<(), A::Error> {
        struct Untag<'a>(Writer<'a>);
        impl<'de> Visitor<'de> for Untag<'_> {
            type Value = ();

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a tag and a value")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, mut parts: A) -> Result<(), A::Error> {
                parts.next_element::<u64>()?;
                parts
                    .next_element_seed(self.0)?
                    .ok_or_else(|| de::Error::custom("a tag has no value"))
            }
        }
        tagged.variant::<String>()?.1.tuple_variant(2, Untag(self.inner()?))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.out.push(b'[');
        while items.next_element_seed(self.inner()?)?.is_some() {
            self.out.push(b',');
        }
        self.close(b']')
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        self.out.push(b'{');
        loop {
            let start = self.out.len();
            if entries.next_key_seed(self.inner()?)?.is_none() {
                return self.close(b'}');
            }
            // JSON's keys are strings. Quotes are left out, not escaped: keys within keys would
            // double the escapes at each level.
            if self.out.get(start) != Some(&b'"') {
                let key =
                    String::from_utf8_lossy(&self.out.split_off(start)).replace(['"', '\\'], "");
                write_string(self.out, &key);
            }
            self.out.push(b':');
            entries.next_value_seed(self.inner()?)?;
            self.out.push(b',');
        }
    }
}
