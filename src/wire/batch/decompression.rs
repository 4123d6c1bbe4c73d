//! Reads Kafka's four codecs a block at a time, in bounded memory.

use std::io::{self, BufRead, Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use lz4_flex::frame::FrameDecoder;
use zstd::zstd_safe::{find_frame_compressed_size, get_frame_content_size};

use super::compression::{BLOCK_SIZE, XERIAL_HEADER};
use super::effort::{LargeBufferPermit, admit_heavy_work};
use super::{BatchError, Compression};

/// The most that one batch's records may decompress to.
pub const MAX_DECOMPRESSED: usize = 256 << 20;
/// A zstd window or a snappy block above this is large. gzip's window is 32 KiB, and lz4's blocks 4 MiB at most.
const SMALL_BUFFER: usize = 8 << 20;
/// What zstd's decoders take by default, and so what consumers can read.
const MAX_ZSTD_WINDOW: usize = 128 << 20;
/// A batch is heavy once it has decompressed to this much, plus `LIGHT_RATIO` times its size.
const LIGHT_BYTES: usize = 2 << 20;
const LIGHT_RATIO: usize = 32;

const XERIAL_MAGIC_SIZE: usize = 8;
/// Snappy's densest element copies 64 bytes and takes 3.
const SNAPPY_MAX_RATIO: usize = 22;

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
    Reader(Box<dyn Read + 'a>),
    Lz4(Box<FrameDecoder<&'a [u8]>>),
    /// One block with no framing, as librdkafka writes it.
    RawSnappy(&'a [u8]),
    Xerial(&'a [u8]),
    Ended,
}

impl<'a> Decompressor<'a> {
    pub fn new(compression: Compression, body: &'a [u8]) -> Self {
        let mut permit = None;
        let stream = match compression {
            Compression::None => Ok(CodecStream::Reader(Box::new(body))),
            Compression::Gzip => Ok(CodecStream::Reader(Box::new(MultiGzDecoder::new(body)))),
            Compression::Snappy if is_xerial(body) => Ok(CodecStream::Xerial(body)),
            Compression::Snappy => Ok(CodecStream::RawSnappy(body)),
            Compression::Lz4 if is_javas_lz4(body) => Ok(CodecStream::Lz4(Box::new(FrameDecoder::new(body)))),
            Compression::Lz4 => Err(BatchError::Decompression(compression)),
            Compression::Zstd => open_zstd(body, &mut permit).map(CodecStream::Reader),
        };
        Self { compression, stream, produced: 0, light_until: LIGHT_BYTES + LIGHT_RATIO * body.len(), permit }
    }

    /// Appends the next block to `out`, or returns false at the end.
    pub fn append_block(&mut self, out: &mut Vec<u8>) -> Result<bool, BatchError> {
        if self.produced > self.light_until {
            admit_heavy_work()?;
        }
        let invalid = BatchError::Decompression(self.compression);
        let before = out.len();
        let allowance = MAX_DECOMPRESSED.saturating_sub(self.produced);
        let mut snappy = |block, out| append_snappy(block, allowance, &mut self.permit, out).map(|()| true);
        let more = match self.stream.as_mut().map_err(|error| *error)? {
            CodecStream::Reader(reader) => {
                reader.take(BLOCK_SIZE as u64).read_to_end(out).map_err(|_| invalid)? > 0
            }
            CodecStream::Lz4(frame) => append_lz4(frame, out).map_err(|_| invalid)?,
            CodecStream::RawSnappy([]) | CodecStream::Xerial([]) | CodecStream::Ended => false,
            CodecStream::RawSnappy(block) => snappy(std::mem::take(block), &mut *out)?,
            CodecStream::Xerial(rest) if is_xerial(rest) => rest.split_off(..XERIAL_HEADER.len()).is_some(),
            CodecStream::Xerial(rest) => snappy(split_xerial_block(rest).ok_or(invalid)?, &mut *out)?,
        };
        // Asked again, lz4's decoder would go on past the end mark, where Java's consumers stop.
        if !more {
            self.stream = Ok(CodecStream::Ended);
        }
        self.produced += out.len() - before;
        if self.produced > MAX_DECOMPRESSED { Err(BatchError::Expansion) } else { Ok(more) }
    }
}

fn open_zstd<'a>(
    body: &'a [u8],
    permit: &mut Option<LargeBufferPermit>,
) -> Result<Box<dyn Read + 'a>, BatchError> {
    let invalid = |_| BatchError::Decompression(Compression::Zstd);
    let mut max_window = SMALL_BUFFER;
    let widest = zstd_windows(body).max().unwrap_or(0);
    if widest > SMALL_BUFFER as u64 && widest <= MAX_ZSTD_WINDOW as u64 {
        // The highest levels declare such a window however little they write. One call needs no window.
        let mut whole = Vec::with_capacity(SMALL_BUFFER);
        if zstd::bulk::Decompressor::new().map_err(invalid)?.decompress_to_buffer(body, &mut whole).is_ok() {
            return Ok(Box::new(Cursor::new(whole)));
        }
        drop(whole);
        (*permit, max_window) = (Some(LargeBufferPermit::take()?), MAX_ZSTD_WINDOW);
    }
    let mut decoder = zstd::Decoder::with_buffer(body).map_err(invalid)?;
    decoder.window_log_max(max_window.ilog2()).map_err(invalid)?;
    Ok(Box::new(decoder))
}

/// The window that each whole frame declares (RFC 8878, section 3.1.1.1).
fn zstd_windows(mut body: &[u8]) -> impl Iterator<Item = u64> {
    const SINGLE_SEGMENT: u8 = 0x20;
    std::iter::from_fn(move || {
        let frame = body.split_off(..find_frame_compressed_size(body).ok()?)?;
        Some(match *frame {
            [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] if flags & SINGLE_SEGMENT == 0 => {
                (8 + u64::from(window & 7)) << (7 + (window >> 3))
            }
            _ => get_frame_content_size(frame).ok().flatten().unwrap_or(0),
        })
    })
}

/// Java's consumer reads only the standard frame, with independent blocks, so no other is let in.
fn is_javas_lz4(body: &[u8]) -> bool {
    const INDEPENDENT_BLOCKS: u8 = 0x20;
    matches!(body, [0x04, 0x22, 0x4d, 0x18, flags, ..] if flags & INDEPENDENT_BLOCKS != 0)
}

fn append_lz4(frame: &mut FrameDecoder<&[u8]>, out: &mut Vec<u8>) -> io::Result<bool> {
    let block = frame.fill_buf()?;
    let len = block.len().min(2 * BLOCK_SIZE);
    out.extend_from_slice(&block[..len]);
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

/// A block may copy from anywhere in itself, so it is decompressed whole.
fn append_snappy(
    block: &[u8],
    allowance: usize,
    permit: &mut Option<LargeBufferPermit>,
    out: &mut Vec<u8>,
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
    if claimed > 2 * BLOCK_SIZE {
        out.try_reserve_exact(claimed).map_err(|_| BatchError::Memory(claimed))?;
    }
    let start = out.len();
    out.resize(start + claimed, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop).map_err(|_| invalid)
}
