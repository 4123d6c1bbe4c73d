//! Reads Kafka's four codecs a block at a time, in bounded memory.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;

use super::buffer::Buffer;
use super::compression::{BLOCK_SIZE, XERIAL_HEADER};
use super::effort::{LargeBufferPermit, SMALL_BUFFER, admit_heavy_work, charge, leave_core};
use super::lz4_frame::Lz4Frame;
use super::zstd_frames::ZstdFrames;
use super::{BatchError, Compression};

/// The most that one batch's records may decompress to.
pub const MAX_DECOMPRESSED: usize = 256 << 20;
/// A batch is heavy once it has decompressed to this much, plus `LIGHT_RATIO` times its size.
const LIGHT_BYTES: usize = 2 << 20;
const LIGHT_RATIO: usize = 32;

const XERIAL_MAGIC_SIZE: usize = 8;
/// Snappy's densest element copies 64 bytes and takes 3.
const SNAPPY_MAX_RATIO: usize = 22;
const MAX_SNAPPY_BLOCK_ON_CORE: usize = 1 << 20;

/// Decompresses a batch's body, up to [`MAX_DECOMPRESSED`].
pub struct Decompressor<'a> {
    compression: Compression,
    stream: Result<CodecStream<'a>, BatchError>,
    produced: usize,
    light_until: usize,
    /// After the stream, so that its memory is freed first.
    permit: Option<LargeBufferPermit>,
}

enum CodecStream<'a> {
    Gzip(Box<MultiGzDecoder<&'a [u8]>>),
    Lz4(Lz4Frame<'a>),
    Zstd(ZstdFrames<'a>),
    /// One block with no framing, as librdkafka writes it.
    RawSnappy(&'a [u8]),
    Xerial(&'a [u8]),
    Ended,
}

impl<'a> Decompressor<'a> {
    pub fn new(compression: Compression, body: &'a [u8]) -> Self {
        let stream = match compression {
            Compression::None => Err(BatchError::Decompression(compression)),
            Compression::Gzip => Ok(CodecStream::Gzip(Box::new(MultiGzDecoder::new(body)))),
            Compression::Snappy if is_xerial(body) => Ok(CodecStream::Xerial(body)),
            Compression::Snappy => Ok(CodecStream::RawSnappy(body)),
            Compression::Lz4 => Lz4Frame::open(body).map(CodecStream::Lz4),
            Compression::Zstd => ZstdFrames::open(body).map(CodecStream::Zstd),
        };
        let light_until = LIGHT_BYTES + LIGHT_RATIO * body.len();
        Self { compression, stream, produced: 0, light_until, permit: None }
    }

    /// Appends the next block to `out`, or returns false at the end.
    pub fn append_block(&mut self, out: &mut Buffer) -> Result<bool, BatchError> {
        // Nothing tells how much work a block took before it failed, so that ends a core's budget.
        self.decode_block(out).or_else(|error| leave_core().and(Err(error)))
    }

    fn decode_block(&mut self, out: &mut Buffer) -> Result<bool, BatchError> {
        if self.produced > self.light_until {
            admit_heavy_work()?;
        }
        let invalid = BatchError::Decompression(self.compression);
        let before = out.len();
        let allowance = MAX_DECOMPRESSED.saturating_sub(self.produced);
        let permit = &mut self.permit;
        let mut snappy = |block, out| append_snappy(block, allowance, permit, out).map(|()| true);
        let more = match self.stream.as_mut().map_err(|error| *error)? {
            CodecStream::Gzip(gzip) => {
                out.append(2 * BLOCK_SIZE, |room| gzip.read(room).map_err(|_| invalid))? > 0
            }
            CodecStream::Lz4(frame) => frame.append_block(out)?,
            CodecStream::Zstd(frames) => frames.append_block(permit, out)?,
            CodecStream::RawSnappy([]) | CodecStream::Xerial([]) | CodecStream::Ended => false,
            CodecStream::RawSnappy(block) => snappy(std::mem::take(block), &mut *out)?,
            CodecStream::Xerial(rest) if is_xerial(rest) => rest.split_off(..XERIAL_HEADER.len()).is_some(),
            CodecStream::Xerial(rest) => snappy(split_xerial_block(rest).ok_or(invalid)?, &mut *out)?,
        };
        if !more {
            self.stream = Ok(CodecStream::Ended);
        }
        self.produced += out.len() - before;
        charge(self.compression, out.len() - before)?;
        if self.produced > MAX_DECOMPRESSED { Err(BatchError::Expansion) } else { Ok(more) }
    }
}

fn is_xerial(bytes: &[u8]) -> bool {
    bytes.len() >= XERIAL_HEADER.len() && bytes.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_SIZE])
}

fn split_xerial_block<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    bytes.split_off(..u32::from_be_bytes(*length) as usize)
}

/// A block may copy from anywhere in itself, so it is decompressed whole.
fn append_snappy(
    block: &[u8],
    allowance: usize,
    permit: &mut Option<LargeBufferPermit>,
    out: &mut Buffer,
) -> Result<(), BatchError> {
    let invalid = BatchError::Decompression(Compression::Snappy);
    let claimed = snap::raw::decompress_len(block).map_err(|_| invalid)?;
    if claimed > block.len() * SNAPPY_MAX_RATIO {
        return Err(invalid);
    }
    if claimed > allowance {
        return Err(BatchError::Expansion);
    }
    if claimed > SMALL_BUFFER {
        *permit = Some(LargeBufferPermit::take()?);
    }
    if claimed > MAX_SNAPPY_BLOCK_ON_CORE {
        leave_core()?;
    }
    out.append(claimed, |room| snap::raw::Decoder::new().decompress(block, room).map_err(|_| invalid))
        .map(drop)
}
