//! Header tables, read in place so that order, duplicates and exact types survive.

use std::fmt;

use super::wire::{Cursor, put_long_string, put_short_string};

/// An encoded field table, without its length prefix.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Table<'a>(pub &'a [u8]);

/// An encoded field array, without its length prefix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FieldArray<'a>(pub &'a [u8]);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: Field<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field<'a> {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal(Decimal),
    /// Usually UTF-8, but nothing enforces it.
    String(&'a [u8]),
    Bytes(&'a [u8]),
    Timestamp(u64),
    Array(FieldArray<'a>),
    Table(Table<'a>),
    Null,
    /// A value of no known type, and all that follows it: its length can't be known.
    Unreadable(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decimal {
    pub scale: u8,
    pub digits: i32,
}

impl<'a> Table<'a> {
    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        self.encoded_entries().map(|(entry, _)| entry)
    }

    pub fn get(self, key: &str) -> Option<Field<'a>> {
        self.entries().find(|entry| entry.key == key.as_bytes()).map(|entry| entry.value)
    }

    pub fn text(self, key: &str) -> Option<&'a str> {
        self.get(key)?.as_text()
    }

    /// Each entry with the encoding of its value.
    pub(super) fn encoded_entries(self) -> impl Iterator<Item = (Entry<'a>, &'a [u8])> {
        let mut cursor = Cursor(self.0);
        std::iter::from_fn(move || {
            let key = cursor.short_string()?;
            let rest = cursor.0;
            let value = Field::read(&mut cursor);
            Some((Entry { key, value }, &rest[..rest.len() - cursor.0.len()]))
        })
    }
}

impl<'a> FieldArray<'a> {
    pub fn items(self) -> impl Iterator<Item = Field<'a>> {
        let mut cursor = Cursor(self.0);
        std::iter::from_fn(move || (!cursor.0.is_empty()).then(|| Field::read(&mut cursor)))
    }
}

impl<'a> Field<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Self {
        let rest = cursor.0;
        Self::try_read(cursor).unwrap_or_else(|| {
            cursor.0 = &[];
            Self::Unreadable(rest)
        })
    }

    fn try_read(cursor: &mut Cursor<'a>) -> Option<Self> {
        Some(match cursor.u8()? {
            b't' => Self::Bool(cursor.u8()? != 0),
            b'b' => Self::I8(i8::from_be_bytes(cursor.array()?)),
            b'B' => Self::U8(cursor.u8()?),
            b's' => Self::I16(i16::from_be_bytes(cursor.array()?)),
            b'u' => Self::U16(cursor.u16()?),
            b'I' => Self::I32(i32::from_be_bytes(cursor.array()?)),
            b'i' => Self::U32(cursor.u32()?),
            b'l' | b'L' => Self::I64(i64::from_be_bytes(cursor.array()?)),
            b'f' => Self::F32(f32::from_be_bytes(cursor.array()?)),
            b'd' => Self::F64(f64::from_be_bytes(cursor.array()?)),
            b'D' => Self::Decimal(Decimal {
                scale: cursor.u8()?,
                digits: i32::from_be_bytes(cursor.array()?),
            }),
            b'S' => Self::String(cursor.long_string()?),
            b'x' => Self::Bytes(cursor.long_string()?),
            b'T' => Self::Timestamp(cursor.u64()?),
            b'A' => Self::Array(FieldArray(cursor.long_string()?)),
            b'F' => Self::Table(Table(cursor.long_string()?)),
            b'V' => Self::Null,
            _ => return None,
        })
    }

    pub fn write(self, out: &mut Vec<u8>) {
        let mut fixed = |tag: u8, bytes: &[u8]| {
            out.push(tag);
            out.extend_from_slice(bytes);
        };
        let (tag, content) = match self {
            Self::Bool(value) => return fixed(b't', &[value.into()]),
            Self::I8(value) => return fixed(b'b', &value.to_be_bytes()),
            Self::U8(value) => return fixed(b'B', &[value]),
            Self::I16(value) => return fixed(b's', &value.to_be_bytes()),
            Self::U16(value) => return fixed(b'u', &value.to_be_bytes()),
            Self::I32(value) => return fixed(b'I', &value.to_be_bytes()),
            Self::U32(value) => return fixed(b'i', &value.to_be_bytes()),
            Self::I64(value) => return fixed(b'l', &value.to_be_bytes()),
            Self::F32(value) => return fixed(b'f', &value.to_be_bytes()),
            Self::F64(value) => return fixed(b'd', &value.to_be_bytes()),
            Self::Timestamp(value) => return fixed(b'T', &value.to_be_bytes()),
            Self::Null => return fixed(b'V', &[]),
            Self::Decimal(Decimal { scale, digits }) => {
                let [a, b, c, d] = digits.to_be_bytes();
                return fixed(b'D', &[scale, a, b, c, d]);
            }
            Self::Unreadable(rest) => return out.extend_from_slice(rest),
            Self::String(bytes) => (b'S', bytes),
            Self::Bytes(bytes) => (b'x', bytes),
            Self::Array(FieldArray(bytes)) => (b'A', bytes),
            Self::Table(Table(bytes)) => (b'F', bytes),
        };
        out.push(tag);
        put_long_string(out, content);
    }

    pub fn type_name(self) -> &'static str {
        match self {
            Self::Bool(_) => "bool",
            Self::I8(_) => "i8",
            Self::U8(_) => "u8",
            Self::I16(_) => "i16",
            Self::U16(_) => "u16",
            Self::I32(_) => "i32",
            Self::U32(_) => "u32",
            Self::I64(_) => "i64",
            Self::F32(_) => "f32",
            Self::F64(_) => "f64",
            Self::Decimal(_) => "decimal",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) => "timestamp",
            Self::Array(_) => "array",
            Self::Table(_) => "table",
            Self::Null => "null",
            Self::Unreadable(_) => "unreadable",
        }
    }

    pub fn as_integer(self) -> Option<i64> {
        Some(match self {
            Self::I8(value) => value.into(),
            Self::U8(value) => value.into(),
            Self::I16(value) => value.into(),
            Self::U16(value) => value.into(),
            Self::I32(value) => value.into(),
            Self::U32(value) => value.into(),
            Self::I64(value) => value,
            _ => return None,
        })
    }

    /// .NET clients send text as byte arrays as often as strings.
    pub fn as_text(self) -> Option<&'a str> {
        match self {
            Self::String(bytes) | Self::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let digits = format!("{:0>1$}", self.digits.unsigned_abs(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.digits < 0 { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}

impl std::str::FromStr for Decimal {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self {
            scale: fraction.len().try_into().map_err(drop)?,
            digits: format!("{whole}{fraction}").parse().map_err(drop)?,
        })
    }
}

#[derive(Default)]
pub struct TableBuilder(Vec<u8>);

impl TableBuilder {
    pub fn push(&mut self, key: &[u8], value: Field<'_>) -> &mut Self {
        put_short_string(&mut self.0, key);
        value.write(&mut self.0);
        self
    }

    /// Copies `table`'s entries byte for byte, under the key that `key_for` gives; `None` drops one.
    pub fn copy<'a>(&mut self, table: Table<'a>, key_for: impl Fn(&'a [u8]) -> Option<&'a [u8]>) {
        self.0.reserve(table.0.len());
        for (entry, encoded_value) in table.encoded_entries() {
            if let Some(key) = key_for(entry.key) {
                self.push_encoded(key, encoded_value);
            }
        }
    }

    /// `value` is a type tag and what follows it.
    pub fn push_encoded(&mut self, key: &[u8], value: &[u8]) {
        put_short_string(&mut self.0, key);
        self.0.extend_from_slice(value);
    }

    pub fn table(&self) -> Table<'_> {
        Table(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn decimals_keep_their_digits() {
        let shown = |scale, digits| Decimal { scale, digits }.to_string();
        assert_eq!(shown(2, 150), "1.50");
        assert_eq!(shown(3, -5), "-0.005");
        assert_eq!(shown(0, i32::MIN), "-2147483648");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_type_round_trips_in_order(n: i64, bytes: Vec<u8>, key in prop::collection::vec(any::<u8>(), 0..256)) {
            let values = [
                Field::Bool(n > 0), Field::I8(n as i8), Field::U8(n as u8), Field::I16(n as i16),
                Field::U16(n as u16), Field::I32(n as i32), Field::U32(n as u32), Field::I64(n),
                Field::F32(n as f32), Field::F64(n as f64), Field::Timestamp(n as u64), Field::Null,
                Field::Decimal(Decimal { scale: n as u8, digits: n as i32 }),
                Field::String(&bytes), Field::Bytes(&bytes),
                Field::Array(FieldArray(&bytes)), Field::Table(Table(&bytes)),
            ];
            let mut built = TableBuilder::default();
            for value in values {
                built.push(&key, value);
            }
            let read: Vec<_> = built.table().entries().collect();
            prop_assert_eq!(read, values.map(|value| Entry { key: &key, value }));

            let mut copied = TableBuilder::default();
            copied.copy(built.table(), Some);
            prop_assert_eq!(copied.table(), built.table());
        }

        #[test]
        fn any_bytes_read_as_a_finite_table(bytes: Vec<u8>) {
            prop_assert!(Table(&bytes).entries().count() <= bytes.len());
            prop_assert!(FieldArray(&bytes).items().count() <= bytes.len());
        }
    }
}
