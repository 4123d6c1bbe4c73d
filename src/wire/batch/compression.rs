//! Kafka's four codecs, each framed as the Java client frames it.

use std::fmt;
use std::io::{self, BufRead, Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use super::BatchError;
use crate::config::{CompressionType, TopicConfig};

/// The most that one batch's records may decompress to.
pub const MAX_DECOMPRESSED: usize = 256 << 20;
/// How much is compressed or decompressed at a time.
pub const BLOCK_SIZE: usize = 32 << 10;

/// Java's snappy framing: a magic string, then two big-endian version numbers.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_SIZE: usize = 8;
/// Snappy's densest element copies 64 bytes and takes 3.
const SNAPPY_MAX_RATIO: usize = 22;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: u8) -> Option<Self> {
        Self::ALL.get(usize::from(id)).copied()
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["none", "gzip", "snappy", "lz4", "zstd"][*self as usize])
    }
}

/// How to compress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Codec {
    pub compression: Compression,
    /// For gzip and zstd. `None` is the codec's default.
    pub level: Option<i32>,
}

impl Codec {
    /// The codec that `topic` stores, unless it keeps the producer's.
    pub fn of_topic(topic: &TopicConfig) -> Option<Self> {
        let levels = topic.compression_levels;
        let (compression, level) = match topic.compression_type {
            CompressionType::Producer => return None,
            CompressionType::Uncompressed => (Compression::None, None),
            CompressionType::Gzip => (Compression::Gzip, levels.gzip.map(u32::cast_signed)),
            CompressionType::Snappy => (Compression::Snappy, None),
            CompressionType::Lz4 => (Compression::Lz4, None),
            CompressionType::Zstd => (Compression::Zstd, Some(levels.zstd)),
        };
        Some(Self { compression, level })
    }
}

impl From<Compression> for Codec {
    fn from(compression: Compression) -> Self {
        Self { compression, level: None }
    }
}

/// Decompresses a batch's body a block at a time, up to [`MAX_DECOMPRESSED`].
pub struct Decompressor<'a> {
    compression: Compression,
    /// `None` if the stream could not be opened.
    stream: Option<Stream<'a>>,
    allowance: usize,
}

enum Stream<'a> {
    Reader(Box<dyn Read + 'a>),
    Lz4(Box<FrameDecoder<&'a [u8]>>),
    /// One block with no framing, as librdkafka writes it.
    RawSnappy(&'a [u8]),
    Xerial(&'a [u8]),
}

impl<'a> Decompressor<'a> {
    pub fn new(compression: Compression, body: &'a [u8]) -> Self {
        let stream = match compression {
            Compression::None => Some(Stream::Reader(Box::new(body))),
            Compression::Gzip => Some(Stream::Reader(Box::new(MultiGzDecoder::new(body)))),
            Compression::Snappy if is_xerial(body) => Some(Stream::Xerial(body)),
            Compression::Snappy => Some(Stream::RawSnappy(body)),
            Compression::Lz4 => is_javas_lz4(body).then(|| Stream::Lz4(Box::new(FrameDecoder::new(body)))),
            Compression::Zstd => {
                zstd::Decoder::with_buffer(body).ok().map(|zstd| Stream::Reader(Box::new(zstd)))
            }
        };
        Self { compression, stream, allowance: MAX_DECOMPRESSED }
    }

    /// Appends the next block to `out`, or returns false at the end.
    pub fn append_block(&mut self, out: &mut Vec<u8>) -> Result<bool, BatchError> {
        let invalid = BatchError::Decompression(self.compression);
        let before = out.len();
        let more = match self.stream.as_mut().ok_or(invalid)? {
            Stream::Reader(reader) => {
                reader.take(BLOCK_SIZE as u64).read_to_end(out).map_err(|_| invalid)? > 0
            }
            Stream::Lz4(frame) => append_lz4(frame, out).map_err(|_| invalid)?,
            Stream::RawSnappy([]) | Stream::Xerial([]) => false,
            Stream::RawSnappy(block) => {
                append_snappy(std::mem::take(block), self.allowance, out).map(|()| true)?
            }
            Stream::Xerial(rest) if is_xerial(rest) => rest.split_off(..XERIAL_HEADER.len()).is_some(),
            Stream::Xerial(rest) => {
                append_snappy(split_xerial_block(rest).ok_or(invalid)?, self.allowance, out).map(|()| true)?
            }
        };
        self.allowance = self.allowance.checked_sub(out.len() - before).ok_or(BatchError::Expansion)?;
        Ok(more)
    }
}

/// Java's consumer reads only the standard frame, with independent blocks, so no other is let in.
fn is_javas_lz4(body: &[u8]) -> bool {
    const INDEPENDENT_BLOCKS: u8 = 0x20;
    matches!(body, [0x04, 0x22, 0x4d, 0x18, flags, ..] if flags & INDEPENDENT_BLOCKS != 0)
}

fn append_lz4(frame: &mut FrameDecoder<&[u8]>, out: &mut Vec<u8>) -> io::Result<bool> {
    let block = frame.fill_buf()?;
    out.extend_from_slice(block);
    let len = block.len();
    frame.consume(len);
    Ok(len > 0)
}

fn is_xerial(bytes: &[u8]) -> bool {
    bytes.len() >= XERIAL_HEADER.len() && bytes.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_SIZE])
}

fn split_xerial_block<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    bytes.split_off(..u32::from_be_bytes(*length) as usize)
}

fn append_snappy(block: &[u8], allowance: usize, out: &mut Vec<u8>) -> Result<(), BatchError> {
    let invalid = BatchError::Decompression(Compression::Snappy);
    let claimed = snap::raw::decompress_len(block).map_err(|_| invalid)?;
    if claimed > block.len() * SNAPPY_MAX_RATIO {
        return Err(invalid);
    }
    if claimed > allowance {
        return Err(BatchError::Expansion);
    }
    let start = out.len();
    out.resize(start + claimed, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop).map_err(|_| invalid)
}

/// Compresses into memory.
pub enum Compressor {
    Gzip(GzEncoder<Vec<u8>>),
    Snappy(Box<snap::raw::Encoder>, Vec<u8>),
    Lz4(Box<FrameEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

const INFALLIBLE: &str = "compressing into memory does not fail";

impl Compressor {
    /// `None` if `codec` leaves bytes as they are.
    pub fn new(codec: Codec) -> Option<Self> {
        Some(match codec.compression {
            Compression::None => return None,
            Compression::Gzip => {
                let level = codec.level.and_then(|level| u32::try_from(level.min(9)).ok());
                Self::Gzip(GzEncoder::new(
                    Vec::new(),
                    level.map(flate2::Compression::new).unwrap_or_default(),
                ))
            }
            Compression::Snappy => Self::Snappy(Box::new(snap::raw::Encoder::new()), XERIAL_HEADER.to_vec()),
            Compression::Lz4 => {
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                Self::Lz4(Box::new(FrameEncoder::with_frame_info(frame, Vec::new())))
            }
            Compression::Zstd => {
                let level = codec.level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL);
                Self::Zstd(zstd::Encoder::new(Vec::new(), level).expect(INFALLIBLE))
            }
        })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        match self {
            Self::Gzip(gzip) => gzip.write_all(bytes),
            Self::Snappy(snappy, out) => {
                bytes.chunks(BLOCK_SIZE).try_for_each(|block| write_xerial_block(snappy, block, out))
            }
            Self::Lz4(lz4) => lz4.write_all(bytes),
            Self::Zstd(zstd) => zstd.write_all(bytes),
        }
        .expect(INFALLIBLE);
    }

    /// The output so far. The codec may be holding more back.
    pub fn output_len(&self) -> usize {
        match self {
            Self::Gzip(gzip) => gzip.get_ref().len(),
            Self::Snappy(_, out) => out.len(),
            Self::Lz4(lz4) => lz4.get_ref().len(),
            Self::Zstd(zstd) => zstd.get_ref().len(),
        }
    }

    pub fn finish(self) -> Vec<u8> {
        match self {
            Self::Gzip(gzip) => gzip.finish().expect(INFALLIBLE),
            Self::Snappy(_, out) => out,
            Self::Lz4(lz4) => lz4.finish().expect(INFALLIBLE),
            Self::Zstd(zstd) => zstd.finish().expect(INFALLIBLE),
        }
    }
}

fn write_xerial_block(snappy: &mut snap::raw::Encoder, block: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len() + size_of::<u32>();
    out.resize(start + snap::raw::max_compress_len(block.len()), 0);
    let len = snappy.compress(block, &mut out[start..])?;
    out[start - size_of::<u32>()..start].copy_from_slice(&(len as u32).to_be_bytes());
    out.truncate(start + len);
    Ok(())
}
