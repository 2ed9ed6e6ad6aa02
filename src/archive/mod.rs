//! What qx keeps on disk. `docs/files.md` describes the formats.

pub mod export;
mod export_file;
mod filter_history;
pub mod import;
pub mod journal;
mod look_notes;
mod new_file;

use std::fs::DirBuilder;
use std::io;
use std::path::{Path, PathBuf};

pub use export_file::ExportFile;
pub use journal::Journal;
pub use look_notes::LookNotes;
pub use new_file::NewFile;

/// The folder for qx's state, which need not exist yet.
#[derive(Clone, Debug)]
pub struct Store {
    root: Option<PathBuf>,
    pub retention: journal::Retention,
}

impl Store {
    pub fn at(root: Option<PathBuf>) -> Self {
        Self {
            root,
            retention: journal::Retention { bytes: u64::MAX, age: std::time::Duration::MAX },
        }
    }

    pub fn journal(&self) -> Journal {
        Journal(self.clone())
    }

    fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let root =
            self.root.as_ref().ok_or_else(|| io::Error::other("this user has no home folder"))?;
        Ok(root.join(name))
    }

    /// Message bodies are production data: only the user may read them.
    fn create_folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.folder(name)?;
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder).map_err(at(&folder))?;
        Ok(folder)
    }
}

/// Adds the path, which the system's errors leave out.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// A text file as people save it: a byte order mark names its encoding, and is left out.
pub fn as_utf8(file: impl io::Read) -> impl io::Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file)
}
