use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::at;

/// A file that only its owner can read, and that appears whole or not at all.
pub struct NewFile {
    draft: NamedTempFile,
    path: PathBuf,
    overwrite: bool,
}

impl NewFile {
    pub fn create(path: &Path, overwrite: bool) -> io::Result<Self> {
        let create = || {
            match path.metadata() {
                Ok(existing) if !existing.is_file() => {
                    return Err(io::Error::other("it is not a regular file"));
                }
                Ok(_) if !overwrite => {
                    return Err(io::Error::new(io::ErrorKind::AlreadyExists, "it exists already"));
                }
                _ => {}
            }
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            // The error would name the draft, which means nothing to the user.
            let draft = NamedTempFile::new_in(path.parent().unwrap_or(&path))
                .map_err(|error| io::Error::from(error.kind()))?;
            Ok(Self { draft, path, overwrite })
        };
        create().map_err(at(path))
    }

    pub fn finish(self) -> io::Result<()> {
        self.draft.as_file().sync_data().map_err(at(&self.path))?;
        let placed = if self.overwrite {
            self.draft.persist(&self.path)
        } else {
            self.draft.persist_noclobber(&self.path)
        };
        placed.map(drop).map_err(|error| at(&self.path)(error.error))
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.as_file().write(bytes).map_err(at(&self.path))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
