//! A queue of messages that never makes its writer wait: what doesn't fit
//! in memory goes to a private temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use super::scan::Run;
use crate::message::Message;
use crate::message::wire::{Cursor, put_long_string};
use crate::query::Placed;

const IN_MEMORY: u64 = 24 << 20;
/// Waking the reader for less costs more than it saves.
const CHUNK: u64 = 256 << 10;

const BEHIND: u64 = 4 << 20;
const FEW: usize = 16;

enum Chunk {
    Memory { messages: Vec<Placed>, reservation: Reservation },
    Disk { offset: u64, len: usize },
}

/// One memory budget and one temporary file, for any number of spools.
#[derive(Clone, Default)]
pub struct Pool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    bytes_in_memory: AtomicU64,
    file: Mutex<Option<File>>,
}

/// A part of a pool's memory budget, which is released on drop.
struct Reservation {
    shared: Arc<Shared>,
    bytes: u64,
}

pub struct Writer {
    chunks: mpsc::Sender<Chunk>,
    shared: Arc<Shared>,
    /// The unread bytes of this spool that are in memory.
    backlog_bytes: Arc<AtomicU64>,
    filling: Vec<Placed>,
    filling_bytes: u64,
}

pub struct Reader {
    chunks: mpsc::Receiver<Chunk>,
    shared: Arc<Shared>,
    backlog_bytes: Arc<AtomicU64>,
}

/// Opens a spool with a pool of its own.
pub fn open() -> (Writer, Reader) {
    Pool::default().open_spool()
}

impl Pool {
    pub fn open_spool(&self) -> (Writer, Reader) {
        let (sender, receiver) = mpsc::channel();
        let backlog_bytes = Arc::<AtomicU64>::default();
        let writer = Writer {
            chunks: sender,
            shared: self.0.clone(),
            backlog_bytes: backlog_bytes.clone(),
            filling: Vec::new(),
            filling_bytes: 0,
        };
        (writer, Reader { chunks: receiver, shared: self.0.clone(), backlog_bytes })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shared.bytes_in_memory.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Shared {
    fn file(&self) -> MutexGuard<'_, Option<File>> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Writer {
    pub fn push(&mut self, messages: Vec<Placed>) -> io::Result<()> {
        self.filling_bytes += messages.iter().map(|row| row.message.footprint()).sum::<u64>();
        self.filling.extend(messages);
        if self.filling_bytes >= CHUNK { self.flush() } else { Ok(()) }
    }

    pub fn has_reader(&self) -> bool {
        Arc::strong_count(&self.backlog_bytes) > 1
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let (messages, bytes) =
            (std::mem::take(&mut self.filling), std::mem::take(&mut self.filling_bytes));
        let chunk = if bytes == 0 || self.shared.bytes_in_memory.load(Ordering::Relaxed) < IN_MEMORY
        {
            self.shared.bytes_in_memory.fetch_add(bytes, Ordering::Relaxed);
            self.backlog_bytes.fetch_add(bytes, Ordering::Relaxed);
            Chunk::Memory {
                messages,
                reservation: Reservation { shared: self.shared.clone(), bytes },
            }
        } else {
            self.spill(&messages).map_err(|error| {
                let folder = std::env::temp_dir();
                io::Error::other(format!(
                    "can't buffer messages in {} (TMPDIR): {error}",
                    folder.display()
                ))
            })?
        };
        // If the reader has gone, it has said why.
        _ = self.chunks.send(chunk);
        Ok(())
    }

    fn spill(&self, messages: &[Placed]) -> io::Result<Chunk> {
        let mut encoded =
            Vec::with_capacity(messages.iter().map(|row| row.message.footprint() as usize).sum());
        for Placed { position, message } in messages {
            encoded.extend(position.to_be_bytes());
            encoded.push(message.redelivered.into());
            for part in [
                message.exchange(),
                message.routing_key(),
                message.encoded_properties(),
                message.body(),
            ] {
                put_long_string(&mut encoded, part);
            }
        }
        let file = match &mut *self.shared.file() {
            Some(file) => append(file, &encoded),
            none => append(none.insert(tempfile::tempfile()?), &encoded),
        };
        Ok(Chunk::Disk { offset: file?, len: encoded.len() })
    }
}

fn append(file: &mut File, bytes: &[u8]) -> io::Result<u64> {
    let offset = file.seek(SeekFrom::End(0))?;
    file.write_all(bytes).map(|()| offset)
}

impl Reader {
    pub fn rows(self) -> impl Iterator<Item = io::Result<Placed>> + Send {
        self.flat_map(|run| {
            let (rows, error) =
                run.map_or_else(|error| (Vec::new(), Some(error)), |run| (run.rows, None));
            rows.into_iter().map(Ok).chain(error.map(Err))
        })
    }

    fn open(&self, chunk: Chunk) -> io::Result<Run> {
        match chunk {
            Chunk::Disk { offset, len } => {
                self.load(offset, len).map(|rows| Run { rows, is_behind: true })
            }
            Chunk::Memory { messages, reservation } => {
                let bytes = reservation.bytes;
                let waiting = self.backlog_bytes.fetch_sub(bytes, Ordering::Relaxed) - bytes;
                Ok(Run { rows: messages, is_behind: waiting > BEHIND })
            }
        }
    }

    fn load(&self, offset: u64, len: usize) -> io::Result<Vec<Placed>> {
        let mut encoded = vec![0; len];
        if let Some(file) = &mut *self.shared.file() {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut encoded)?;
        }
        let mut cursor = Cursor(&encoded);
        let next = || {
            let (position, redelivered) = (cursor.u64()?, cursor.u8()? != 0);
            let mut part = || cursor.long_string();
            let mut message = Message::new(part()?, part()?, part()?, part()?).ok()?;
            message.redelivered = redelivered;
            Some(Placed { position, message })
        };
        Ok(std::iter::from_fn(next).collect())
    }
}

/// Blocks until the next messages are there, and ends when the writer is dropped.
impl Iterator for Reader {
    type Item = io::Result<Run>;

    fn next(&mut self) -> Option<Self::Item> {
        let first = self.chunks.recv().ok()?;
        Some(self.open(first).and_then(|mut run| {
            // A chunk of large messages has too few to share among the cores.
            while run.is_behind
                && run.rows.len() < FEW
                && run.rows.iter().map(|row| row.message.footprint()).sum::<u64>() < 2 * BEHIND
                && let Ok(more) = self.chunks.try_recv()
            {
                run.rows.extend(self.open(more)?.rows);
            }
            Ok(run)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_spools_share_one_budget_and_one_file() {
        let create_message =
            |n: u64| Message::new(b"", b"", b"\0\0", &n.to_be_bytes().repeat(2000)).unwrap();
        let pool = Pool::default();
        let fill_spool = |position| {
            let (mut writer, reader) = pool.open_spool();
            writer.push(vec![Placed { position, message: create_message(position) }]).unwrap();
            writer.flush().unwrap();
            reader
        };
        let readers: Vec<_> = (0..4000).map(fill_spool).collect();
        assert!(pool.0.bytes_in_memory.load(Ordering::Relaxed) < IN_MEMORY + CHUNK);
        // The readers that are skipped are dropped unread.
        for (position, reader) in (0..).zip(readers).step_by(2) {
            assert!(reader.rows().map(|row| row.unwrap().message).eq([create_message(position)]));
        }
        assert_eq!(pool.0.bytes_in_memory.load(Ordering::Relaxed), 0);
    }

    #[test]
    fn what_overflows_to_disk_comes_back_in_order() {
        let message = |n: u8| Message::new(b"x", &[n], &[n, 0], &vec![n; 1 << 20]).unwrap();
        let (mut writer, reader) = open();
        (0..40).for_each(|n| {
            writer.push(vec![Placed { position: n.into(), message: message(n) }]).unwrap()
        });
        assert!(writer.shared.bytes_in_memory.load(Ordering::Relaxed) < IN_MEMORY + (2 << 20));
        drop(writer);
        let rows = reader.rows().map(Result::unwrap).map(|row| (row.position, row.message));
        assert!(rows.eq((0..40).map(|n| (n.into(), message(n)))));
    }
}
