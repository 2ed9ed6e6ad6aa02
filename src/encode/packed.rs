//! MessagePack, CBOR and BSON as trees that an edit can be merged into.

use std::marker::PhantomData;

use bson::Bson;
use ciborium_ll::Header;
use serde::de::DeserializeOwned;

use super::fields;
use super::trees::{Child, Tree, parse};

/// A value still in its bytes: decoding would lose widths, CBOR's `undefined`, and strings that aren't UTF-8.
pub struct Packed<V>(pub Vec<u8>, PhantomData<V>);

/// The start of a map or an array.
pub struct Opening {
    /// The bytes of CBOR's tags before it.
    tags: usize,
    is_map: bool,
    /// `None` if a break ends it.
    len: Option<usize>,
}

/// A decoded value of a format whose containers are a head and then their children.
pub trait Packable: DeserializeOwned {
    fn read(bytes: &mut &[u8]) -> Option<Self>;
    fn write(&self, out: &mut Vec<u8>);
    fn read_opening(bytes: &mut &[u8]) -> Option<Opening>;
    fn write_opening(out: &mut Vec<u8>, is_map: bool, len: usize);
    fn retyped(&self, json: &str) -> Option<Self>;
}

impl<V: Packable> Packed<V> {
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.into(), PhantomData)
    }

    fn of(value: V) -> Self {
        let mut packed = Self::new(&[]);
        value.write(&mut packed.0);
        packed
    }

    fn split_off(bytes: &mut &[u8]) -> Option<Self> {
        let all = *bytes;
        V::read(bytes).map(|_| Self::new(&all[..all.len() - bytes.len()]))
    }
}

impl<V: Packable> Tree for Packed<V> {
    fn of_json(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json).map(Self::of)
    }

    fn take_children(&mut self) -> Option<Vec<Child<Self>>> {
        const BREAK: &[u8] = &[0xff];
        let (mut rest, mut children) = (&self.0[..], Vec::new());
        let Opening { is_map, len, .. } = V::read_opening(&mut rest)?;
        while len.map_or(rest != BREAK, |len| children.len() < len) {
            let key = if is_map { Some(Self::split_off(&mut rest)?) } else { None };
            children.push((key, Self::split_off(&mut rest)?));
        }
        Some(children)
    }

    fn put_children(&mut self, children: Vec<Child<Self>>) {
        let Some(Opening { tags, is_map, .. }) = V::read_opening(&mut &self.0[..]) else { return };
        self.0.truncate(tags);
        V::write_opening(&mut self.0, is_map, children.len());
        let parts = children.into_iter().flat_map(|(key, value)| key.into_iter().chain([value]));
        parts.for_each(|part| self.0.extend(part.0));
    }

    fn retyped(&self, json: &str) -> Option<Self> {
        V::read(&mut &self.0[..])?.retyped(json).map(Self::of)
    }
}

impl Packable for rmpv::Value {
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        rmpv::decode::read_value(bytes).ok()
    }

    fn write(&self, out: &mut Vec<u8>) {
        _ = rmpv::encode::write_value(out, self);
    }

    fn read_opening(bytes: &mut &[u8]) -> Option<Opening> {
        let is_map = rmp::decode::read_map_len(&mut &bytes[..]).is_ok();
        let len = if is_map {
            rmp::decode::read_map_len(bytes)
        } else {
            rmp::decode::read_array_len(bytes)
        };
        Some(Opening { tags: 0, is_map, len: Some(len.ok()? as usize) })
    }

    fn write_opening(out: &mut Vec<u8>, is_map: bool, len: usize) {
        let write = if is_map { rmp::encode::write_map_len } else { rmp::encode::write_array_len };
        _ = write(out, len as u32);
    }

    fn retyped(&self, json: &str) -> Option<Self> {
        match self {
            Self::F32(_) => json.parse().ok().map(Self::F32),
            Self::F64(_) => json.parse().ok().map(Self::F64),
            _ => fields::binary(json).map(Self::Binary),
        }
    }
}

impl Packable for ciborium::Value {
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        ciborium::from_reader(bytes).ok()
    }

    fn write(&self, out: &mut Vec<u8>) {
        _ = ciborium::into_writer(self, out);
    }

    fn read_opening(bytes: &mut &[u8]) -> Option<Opening> {
        let mut decoder = ciborium_ll::Decoder::from(bytes);
        loop {
            let tags = decoder.offset();
            match decoder.pull().ok()? {
                Header::Tag(_) => {}
                Header::Map(len) => return Some(Opening { tags, is_map: true, len }),
                Header::Array(len) => return Some(Opening { tags, is_map: false, len }),
                _ => return None,
            }
        }
    }

    fn write_opening(out: &mut Vec<u8>, is_map: bool, len: usize) {
        let header = if is_map { Header::Map } else { Header::Array };
        _ = ciborium_ll::Encoder::from(out).push(header(Some(len)));
    }

    fn retyped(&self, json: &str) -> Option<Self> {
        match self {
            Self::Float(_) => json.parse().ok().map(Self::Float),
            Self::Tag(tag, inner) if json != "null" => {
                let plain = || Self::read(&mut &parse::<Packed<Self>>(json).ok()?.0[..]);
                Some(Self::Tag(*tag, inner.retyped(json).or_else(plain)?.into()))
            }
            _ => fields::binary(json).map(Self::Bytes),
        }
    }
}

impl Tree for Bson {
    fn of_json(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    fn take_children(&mut self) -> Option<Vec<Child<Self>>> {
        match self {
            Self::Document(document) => Some(
                std::mem::take(document)
                    .into_iter()
                    .map(|(key, value)| (Some(key.into()), value))
                    .collect(),
            ),
            Self::Array(array) => Some(array.drain(..).map(|item| (None, item)).collect()),
            _ => None,
        }
    }

    fn put_children(&mut self, children: Vec<Child<Self>>) {
        let children = children.into_iter();
        match self {
            Self::Document(document) => document.extend(
                children.filter_map(|(key, value)| Some((key?.as_str()?.to_owned(), value))),
            ),
            _ => *self = Self::Array(children.map(|(_, item)| item).collect()),
        }
    }

    fn retyped(&self, json: &str) -> Option<Self> {
        match self {
            Self::Double(_) => json.parse().ok().map(Self::Double),
            Self::Int64(_) => json.parse().ok().map(Self::Int64),
            Self::Binary(old) => fields::binary(json)
                .map(|bytes| Self::Binary(bson::Binary { subtype: old.subtype, bytes })),
            _ => None,
        }
    }
}
