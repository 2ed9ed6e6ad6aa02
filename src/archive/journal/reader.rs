use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::corruption::count_lost_messages;
use super::format::{FirstLine, Heading, Line, Outcome, VERSION};
use super::{Entry, Ledger, State};
use crate::archive::at;
use crate::message::Message;

/// Yields a journal file's messages, in the order they were saved. A message on a corrupt line
/// yields one `InvalidData` error, so that the index of each result is its item number.
pub struct Reader {
    pub heading: Heading,
    /// The numbers, from 1, of the corrupt lines read so far.
    pub corrupt_lines: Vec<u64>,
    pub(super) lines: BufReader<File>,
    pub(super) path: PathBuf,
    /// The byte offset of `line`.
    pub(super) line_offset: u64,
    line: Vec<u8>,
    line_number: u64,
    next_item: u64,
    /// The items from `next_item` up to this one were on corrupt lines.
    next_readable_item: u64,
    has_failed: bool,
}

impl Reader {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let open = || {
            let mut lines = BufReader::with_capacity(64 << 10, File::open(path)?);
            let mut line = Vec::new();
            lines.read_until(b'\n', &mut line)?;
            let first: serde_json::Value = serde_json::from_slice(&line)?;
            if first["qx_journal"].as_u64() > Some(VERSION.into()) {
                return Err(io::Error::other("written by a newer qx; upgrade to read it"));
            }
            let FirstLine { heading, .. } = serde_json::from_value(first)?;
            Ok(Self {
                heading,
                corrupt_lines: Vec::new(),
                lines,
                path: path.into(),
                line_offset: 0,
                line,
                line_number: 1,
                next_item: 0,
                next_readable_item: 0,
                has_failed: false,
            })
        };
        open().map_err(at(path))
    }

    pub(super) fn into_entry(mut self) -> io::Result<Entry> {
        let (id, heading) = (super::id_of(&self.path), self.heading.clone());
        let running = self.lines.get_ref().try_lock_shared().is_err();
        let (saved, state) = match self.outcome().map_err(at(&self.path))? {
            _ if running => (None, State::Running),
            Some(outcome) => (Some(outcome.saved), State::Ended(outcome)),
            None => (None, State::Interrupted),
        };
        let bytes = self.lines.get_ref().metadata()?.len();
        let saved = saved.map_or_else(|| self.count_messages(), Ok)?;
        Ok(Entry { id, heading, saved, bytes, state })
    }

    fn count_messages(&mut self) -> io::Result<u64> {
        self.try_fold(0, |count, message| match message {
            Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error),
            _ => Ok(count + 1),
        })
    }

    /// Reads only the file's end, and leaves the position as it was.
    fn outcome(&mut self) -> io::Result<Option<Outcome>> {
        const LONGEST_OUTCOME: u64 = 16 << 10;
        let position = self.lines.stream_position()?;
        let len = self.lines.get_ref().metadata()?.len();
        self.lines.seek(SeekFrom::Start(len.saturating_sub(LONGEST_OUTCOME)))?;
        let mut end = Vec::new();
        self.lines.by_ref().take(LONGEST_OUTCOME).read_to_end(&mut end)?;
        self.lines.seek(SeekFrom::Start(position))?;
        let last = end.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        Ok(match serde_json::from_slice(last) {
            Ok(Line::Outcome(outcome)) => Some(outcome),
            _ => None,
        })
    }

    /// Skips corrupt lines, which iterating reports in `corrupt_lines`.
    pub fn into_ledger(mut self) -> io::Result<Ledger> {
        let mut ledger = Ledger::new(self.lines.get_ref().metadata()?.len());
        while self.next_line().map_err(at(&self.path))? {
            if self.line.starts_with(br#"{"step""#)
                && let Ok(Line::Step(step)) = serde_json::from_slice(&self.line)
            {
                ledger.apply(step);
            }
        }
        Ok(ledger)
    }

    fn next_line(&mut self) -> io::Result<bool> {
        self.line_offset += self.line.len() as u64;
        self.line_number += 1;
        self.line.clear();
        self.lines.read_until(b'\n', &mut self.line)?;
        // A crash can leave half a line. The broker was never told of what is in it.
        Ok(self.line.ends_with(b"\n"))
    }

    fn next_message(&mut self) -> io::Result<Option<Message>> {
        while self.next_item >= self.next_readable_item {
            if !self.next_line()? {
                return Ok(None);
            }
            match serde_json::from_slice(&self.line) {
                Ok(Line::Step(_) | Line::Outcome(_)) => continue,
                Ok(Line::Message(saved)) => match saved.message() {
                    Ok(message) => {
                        self.next_item += 1;
                        return Ok(Some(message));
                    }
                    Err(_) => self.next_readable_item = self.next_item + 1,
                },
                Err(_) => self.skip_corrupt_lines()?,
            }
            self.corrupt_lines.push(self.line_number);
        }
        self.next_item += 1;
        let text = format!("message {} is on a corrupt line", self.next_item);
        Err(io::Error::new(io::ErrorKind::InvalidData, text))
    }

    /// Advances to the last line of a run of corrupt lines.
    fn skip_corrupt_lines(&mut self) -> io::Result<()> {
        let run = count_lost_messages(&self.path, self.line_offset, self.next_item)?;
        self.next_readable_item = self.next_item + run.message_count;
        for _ in 1..run.line_count {
            self.corrupt_lines.push(self.line_number);
            self.next_line()?;
        }
        Ok(())
    }
}

impl Iterator for Reader {
    type Item = io::Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let message = self.next_message().map_err(at(&self.path));
        self.has_failed =
            message.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::InvalidData);
        message.transpose()
    }
}
