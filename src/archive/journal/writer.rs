use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::format::{FirstLine, Heading, Line, Outcome, Saved, Step, VERSION, put_line};
use super::{EXTENSION, OPEN_MARK, Reader};
use crate::archive::at;
use crate::message::Message;

/// Holds a lock on its file, which tells other processes that the operation is still running.
/// Its clones add to the same entry.
#[derive(Clone)]
pub struct Writer {
    file: Arc<File>,
    path: PathBuf,
    len: Arc<AtomicU64>,
    /// `None` for a reopened entry.
    message_count: Option<Arc<AtomicU64>>,
    /// Whether its folder has been synced since it was put there.
    is_listed: Arc<AtomicBool>,
}

impl Writer {
    pub(super) fn create(folder: &Path, heading: Heading) -> io::Result<Self> {
        let (file, path) = tempfile::Builder::new()
            .prefix(&super::id_prefix(heading.started))
            .rand_bytes(4)
            .suffix(&format!(".{EXTENSION}"))
            .tempfile_in(folder)?
            .keep()?;
        file.lock().map_err(at(&path))?;
        let mut writer = Self { message_count: Some(Arc::default()), ..Self::of(file, path, 0) };
        let mut line = Vec::new();
        put_line(&mut line, &FirstLine { qx_journal: VERSION, heading })?;
        writer.write(&line).inspect_err(|_| _ = std::fs::remove_file(&writer.path))?;
        writer.marked_open()
    }

    /// `None` while another process has it.
    pub(super) fn reopen(path: &Path) -> io::Result<Option<Self>> {
        let mut file = File::options().read(true).write(true).open(path).map_err(at(path))?;
        if file.try_lock().is_err() {
            return Ok(None);
        }
        // What follows the last line end is half a line that a crash left.
        let (mut len, mut block) = (file.metadata()?.len(), vec![0; 64 << 10]);
        while len > 0 {
            let block = &mut block[..len.min(64 << 10) as usize];
            len = file.seek(SeekFrom::Start(len - block.len() as u64))?;
            file.read_exact(block)?;
            if let Some(end) = memchr::memrchr(b'\n', block) {
                len += end as u64 + 1;
                break;
            }
        }
        file.set_len(len).and_then(|()| file.seek(SeekFrom::Start(len)))?;
        Self::of(file, path.into(), len).marked_open().map(Some)
    }

    fn of(file: File, path: PathBuf, len: u64) -> Self {
        Self {
            file: file.into(),
            path,
            len: Arc::new(len.into()),
            message_count: None,
            is_listed: Arc::default(),
        }
    }

    fn marked_open(self) -> io::Result<Self> {
        File::create(self.path.with_extension(OPEN_MARK)).map_err(at(&self.path)).map(|_| self)
    }

    pub fn size(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub fn note(&mut self, step: Step) -> io::Result<()> {
        self.put(&Line::Step(step))
    }

    fn put(&mut self, line: &Line<'_>) -> io::Result<()> {
        let mut written = Vec::new();
        put_line(&mut written, line)?;
        self.write(&written)
    }

    /// For an operation that did nothing.
    pub fn discard(self) {
        _ = std::fs::remove_file(&self.path)
            .and_then(|()| std::fs::remove_file(self.path.with_extension(OPEN_MARK)));
    }

    pub fn id(&self) -> String {
        super::id_of(&self.path)
    }

    /// Saves all of them or none. They then survive `kill -9`, and after [`Self::sync`] a power cut.
    pub fn append<'a>(
        &mut self,
        messages: impl IntoIterator<Item = &'a Message, IntoIter: Clone>,
    ) -> io::Result<()> {
        let messages = messages.into_iter();
        let most = messages.clone().map(|message| super::size_of(message.footprint(), 1));
        let mut lines = Vec::with_capacity(most.sum::<u64>() as usize);
        let mut next_item = self.message_count.as_ref().map(|count| count.load(Relaxed));
        for message in messages {
            Saved::put_line(&mut lines, message, next_item);
            next_item = next_item.map(|item| item + 1);
        }
        self.write(&lines)?;
        if let (Some(message_count), Some(next_item)) = (&self.message_count, next_item) {
            message_count.store(next_item, Relaxed);
        }
        Ok(())
    }

    pub async fn sync(&self) -> io::Result<()> {
        let Self { file, path, is_listed, .. } = self.clone();
        let sync = move || {
            file.sync_data()?;
            if cfg!(unix) && !is_listed.load(Relaxed) {
                File::open(path.parent().unwrap_or(&path))?.sync_all()?;
                is_listed.store(true, Relaxed);
            }
            Ok(())
        };
        tokio::task::spawn_blocking(sync).await?.map_err(at(&self.path))
    }

    pub fn read_back(&self) -> io::Result<Reader> {
        Reader::open(&self.path)
    }

    pub fn finish(mut self, outcome: Outcome) -> io::Result<()> {
        self.put(&Line::Outcome(outcome))?;
        std::fs::remove_file(self.path.with_extension(OPEN_MARK))
    }

    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        if let Err(error) = self.file.write_all(lines) {
            _ = self
                .file
                .set_len(self.size())
                .and_then(|()| self.file.seek(SeekFrom::Start(self.size())));
            return Err(at(&self.path)(error));
        }
        self.len.fetch_add(lines.len() as u64, Relaxed);
        Ok(())
    }
}
