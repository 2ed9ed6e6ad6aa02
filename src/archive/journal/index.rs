//! Random access to an entry's messages. Only their offsets are held in memory.

use std::io::{self, BufRead, Seek, SeekFrom};
use std::num::NonZeroU64;

use super::Reader;
use super::format::Line;
use crate::archive::at;
use crate::message::Message;

pub struct MessageIndex {
    /// The numbers, from 1, of the entry's corrupt lines.
    pub corrupt_lines: Vec<u64>,
    reader: Reader,
    /// By item. `None` for a message on a corrupt line.
    offsets: Vec<Option<NonZeroU64>>,
    /// The file offset of `reader`, if known.
    current_offset: Option<u64>,
    line: Vec<u8>,
}

impl MessageIndex {
    pub fn build(mut reader: Reader) -> io::Result<Self> {
        let mut offsets = Vec::new();
        while let Some(message) = reader.next() {
            offsets.push(match message {
                Ok(_) => NonZeroU64::new(reader.line_offset),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => None,
                Err(error) => return Err(error),
            });
        }
        let corrupt_lines = std::mem::take(&mut reader.corrupt_lines);
        Ok(Self { corrupt_lines, reader, offsets, current_offset: None, line: Vec::new() })
    }

    /// Includes the messages on corrupt lines.
    pub fn count_messages(&self) -> u64 {
        self.offsets.len() as u64
    }

    pub fn is_readable(&self, item: u64) -> bool {
        self.get_offset(item).is_some()
    }

    fn get_offset(&self, item: u64) -> Option<u64> {
        self.offsets.get(item as usize).copied().flatten().map(NonZeroU64::get)
    }

    pub fn read_message(&mut self, item: u64) -> io::Result<Message> {
        self.read_and_parse(item).map_err(at(&self.reader.path))
    }

    fn read_and_parse(&mut self, item: u64) -> io::Result<Message> {
        let create_error = || io::Error::other(format!("item {item} is not readable"));
        let offset = self.get_offset(item).ok_or_else(create_error)?;
        let lines = &mut self.reader.lines;
        match self.current_offset.take() {
            // A relative seek keeps the buffer.
            Some(current_offset) => lines.seek_relative(offset as i64 - current_offset as i64)?,
            None => _ = lines.seek(SeekFrom::Start(offset))?,
        }
        self.line.clear();
        self.current_offset = Some(offset + lines.read_until(b'\n', &mut self.line)? as u64);
        match serde_json::from_slice(&self.line)? {
            Line::Message(saved) => saved.message(),
            _ => Err(create_error()),
        }
    }
}
