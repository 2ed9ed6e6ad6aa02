//! Where an export goes: a new file, compressed or not, or stdout.

use std::io::{self, Write};
use std::path::Path;

use super::NewFile;

/// Compressed if its name ends in `.gz` or `.zst`.
pub enum ExportFile {
    Plain(NewFile),
    Gzip(flate2::write::GzEncoder<NewFile>),
    Zstd(zstd::Encoder<'static, NewFile>),
    Stdout,
}

impl ExportFile {
    pub fn create(path: &Path, overwrite: bool) -> io::Result<Self> {
        let file = || NewFile::create(path, overwrite);
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            _ if path == "-" => Self::Stdout,
            Some("gz") => {
                Self::Gzip(flate2::write::GzEncoder::new(file()?, flate2::Compression::new(3)))
            }
            Some("zst") => Self::Zstd(zstd::Encoder::new(file()?, 0)?),
            Some("xz" | "bz2" | "zip" | "lz4" | "br") => {
                return Err(io::Error::other("an export is compressed as .gz or .zst"));
            }
            _ => Self::Plain(file()?),
        })
    }

    pub fn write_lines(&mut self, lines: &[Vec<u8>]) -> io::Result<()> {
        /// Joining lines this long costs more than another write.
        const LONG: usize = 64 << 10;
        lines.chunk_by(|a, b| a.len().max(b.len()) < LONG).try_for_each(|run| match run {
            [line] => self.write(line),
            run => self.write(&run.concat()),
        })
    }

    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.write_all(lines),
            Self::Gzip(encoder) => encoder.write_all(lines),
            Self::Zstd(encoder) => encoder.write_all(lines),
            Self::Stdout => io::stdout().write_all(lines),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.finish(),
            Self::Gzip(encoder) => encoder.finish()?.finish(),
            Self::Zstd(encoder) => encoder.finish()?.finish(),
            Self::Stdout => io::stdout().flush(),
        }
    }
}
