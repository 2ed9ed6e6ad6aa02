use std::io::{self, Read, Write};

use crate::message::wire::Cursor;

/// Four times the largest body that RabbitMQ 4 takes by default.
pub const MAX_EXPANDED: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    Gzip,
    Zlib,
    Deflate,
    Zstd,
    Brotli,
    Bzip2,
    Xz,
    Lz4,
    Snappy,
    /// An archive's first file, as Spring AMQP sends it.
    Zip,
}

#[derive(Debug, thiserror::Error)]
pub enum ExpandError {
    #[error("expands past {} MiB", MAX_EXPANDED >> 20)]
    TooLarge,
    #[error("is damaged ({0})")]
    Damaged(#[from] io::Error),
}

const LZ4_FRAME: &[u8] = b"\x04\x22\x4d\x18";
const SNAPPY_FRAME: &[u8] = b"\xff\x06\0\0sNaPpY";

impl Compression {
    pub const ALL: [Self; 10] = [
        Self::Gzip,
        Self::Zlib,
        Self::Deflate,
        Self::Zstd,
        Self::Brotli,
        Self::Bzip2,
        Self::Xz,
        Self::Lz4,
        Self::Snappy,
        Self::Zip,
    ];
    /// Those that can start with any bytes, so that only trying them tells. Strictest first.
    pub(super) const UNMARKED: [Self; 5] =
        [Self::Zlib, Self::Snappy, Self::Lz4, Self::Deflate, Self::Brotli];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Deflate => "deflate",
            Self::Zstd => "zstd",
            Self::Brotli => "brotli",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Lz4 => "lz4",
            Self::Snappy => "snappy",
            Self::Zip => "zip",
        }
    }

    pub(super) fn of_label(lowercase: &str) -> Option<Self> {
        match lowercase.trim_start_matches("application/").trim_start_matches("x-") {
            "br" => Some(Self::Brotli),
            "bz2" => Some(Self::Bzip2),
            "lzma" => Some(Self::Xz),
            "zstandard" => Some(Self::Zstd),
            "deflate-raw" => Some(Self::Deflate),
            "snappy-framed" => Some(Self::Snappy),
            name => Self::ALL.into_iter().find(|known| known.name() == name),
        }
    }

    pub fn of_magic(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x78, 0x01 | 0x9c | 0xda, ..] => Some(Self::Zlib),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ if bytes.starts_with(LZ4_FRAME) => Some(Self::Lz4),
            _ if bytes.starts_with(SNAPPY_FRAME) => Some(Self::Snappy),
            _ => None,
        }
    }

    /// Framed or not as `like` is, where a format has both forms.
    pub fn compress(self, bytes: &[u8], like: Option<&[u8]>) -> io::Result<Vec<u8>> {
        let is_framed = like.is_some_and(|like| Self::of_magic(like).is_some());
        let level = flate2::Compression::default();
        let mut encoder: Box<dyn Read> = match self {
            Self::Gzip => Box::new(flate2::bufread::GzEncoder::new(bytes, level)),
            Self::Zlib => Box::new(flate2::bufread::ZlibEncoder::new(bytes, level)),
            Self::Deflate => Box::new(flate2::bufread::DeflateEncoder::new(bytes, level)),
            // Some readers need the size in the frame, which only this call writes.
            Self::Zstd => return zstd::bulk::compress(bytes, 0),
            Self::Brotli => Box::new(brotli::CompressorReader::new(bytes, 4096, 6, 22)),
            Self::Bzip2 => Box::new(bzip2::bufread::BzEncoder::new(bytes, Default::default())),
            Self::Xz => Box::new(liblzma::bufread::XzEncoder::new(bytes, 1)),
            Self::Lz4 if is_framed => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                encoder.write_all(bytes)?;
                return Ok(encoder.finish()?);
            }
            Self::Lz4 => {
                return Ok([
                    &(bytes.len() as u32).to_le_bytes()[..],
                    &lz4_flex::block::compress(bytes),
                ]
                .concat());
            }
            Self::Snappy if is_framed => Box::new(snap::read::FrameEncoder::new(bytes)),
            Self::Snappy => return Ok(snap::raw::Encoder::new().compress_vec(bytes)?),
            Self::Zip => {
                return Err(io::Error::other("qx reads zip archives, but doesn't write them"));
            }
        };
        let mut compressed = Vec::new();
        encoder.read_to_end(&mut compressed).map(|_| compressed)
    }

    pub fn expand(self, bytes: &[u8]) -> Result<Vec<u8>, ExpandError> {
        match self {
            Self::Gzip => limited(flate2::bufread::MultiGzDecoder::new(bytes)),
            Self::Zlib => limited(flate2::bufread::ZlibDecoder::new(bytes)),
            Self::Deflate => {
                let mut decoder = flate2::bufread::DeflateDecoder::new(bytes);
                let expanded = limited(&mut decoder)?;
                // With no magic and no checksum, ending where the body ends is the only evidence.
                if decoder.get_ref().is_empty() {
                    Ok(expanded)
                } else {
                    Err(damaged("bytes follow its end"))
                }
            }
            Self::Zstd => limited(zstd::Decoder::with_buffer(bytes)?),
            Self::Brotli => limited(brotli::Decompressor::new(bytes, bytes.len() + 1)),
            Self::Bzip2 => limited(bzip2::bufread::MultiBzDecoder::new(bytes)),
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_auto_decoder(
                    2 * MAX_EXPANDED as u64,
                    liblzma::stream::CONCATENATED,
                );
                limited(liblzma::bufread::XzDecoder::new_stream(bytes, stream.map_err(damaged)?))
            }
            Self::Lz4 if bytes.starts_with(LZ4_FRAME) => {
                limited(lz4_flex::frame::FrameDecoder::new(bytes))
            }
            Self::Lz4 => {
                let (size, block) = lz4_flex::block::uncompressed_size(bytes).map_err(damaged)?;
                let expanded = declared(size, bytes, 255, || {
                    lz4_flex::block::decompress(block, size).map_err(damaged)
                })?;
                if expanded.len() == size {
                    Ok(expanded)
                } else {
                    Err(damaged("it is shorter than it says"))
                }
            }
            Self::Snappy if bytes.starts_with(SNAPPY_FRAME) => {
                limited(snap::read::FrameDecoder::new(bytes))
            }
            Self::Snappy => {
                let size = snap::raw::decompress_len(bytes).map_err(damaged)?;
                declared(size, bytes, 22, || {
                    snap::raw::Decoder::new().decompress_vec(bytes).map_err(damaged)
                })
            }
            Self::Zip => limited(flate2::bufread::DeflateDecoder::new(
                first_zip_entry(bytes).ok_or(damaged("it has no deflated file"))?,
            )),
        }
    }
}

fn damaged(cause: impl ToString) -> ExpandError {
    io::Error::other(cause.to_string()).into()
}

fn limited(decoder: impl Read) -> Result<Vec<u8>, ExpandError> {
    let mut expanded = Vec::new();
    decoder.take(MAX_EXPANDED as u64 + 1).read_to_end(&mut expanded)?;
    if expanded.len() > MAX_EXPANDED { Err(ExpandError::TooLarge) } else { Ok(expanded) }
}

/// For formats that state their size up front, which is allocated before anything is checked.
fn declared(
    size: usize,
    bytes: &[u8],
    best_ratio: usize,
    expand: impl FnOnce() -> Result<Vec<u8>, ExpandError>,
) -> Result<Vec<u8>, ExpandError> {
    match size {
        _ if size > bytes.len() * best_ratio => Err(damaged("it states an impossible size")),
        ..=MAX_EXPANDED => expand(),
        _ => Err(ExpandError::TooLarge),
    }
}

fn first_zip_entry(archive: &[u8]) -> Option<&[u8]> {
    let mut cursor = Cursor(archive.strip_prefix(b"PK\x03\x04")?);
    let is_deflated = cursor.take(22)?[4..6] == [8, 0];
    let [name_len, extra_len] = [cursor.array()?, cursor.array()?].map(u16::from_le_bytes);
    cursor.take(usize::from(name_len) + usize::from(extra_len))?;
    is_deflated.then_some(cursor.0)
}
