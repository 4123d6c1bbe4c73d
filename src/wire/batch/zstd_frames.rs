//! Reads zstd frames. Each thread keeps its decoder, since making one costs more than a small batch does.

use std::cell::Cell;

use zstd::zstd_safe::{
    DCtx, DParameter, InBuffer, OutBuffer, ResetDirective, find_frame_compressed_size, get_frame_content_size,
};

use super::buffer::Buffer;
use super::effort::{LargeBufferPermit, SMALL_BUFFER, leave_core};
use super::{BatchError, Compression};

const INVALID: BatchError = BatchError::Decompression(Compression::Zstd);
/// What zstd's decoders take by default, and so what consumers can read.
const MAX_WINDOW: usize = 128 << 20;
const MAX_BLOCK: usize = 128 << 10;
/// Room for the 2 MiB window of the default level.
const MAX_KEPT: usize = 3 << 20;

thread_local! {
    static SPARE: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

pub struct ZstdFrames<'a> {
    /// `None` only while this is dropped.
    decoder: Option<DCtx<'static>>,
    input: InBuffer<'a>,
    is_in_frame: bool,
    /// Whether a frame declares a large window, and nothing has been read yet.
    needs_large_window: bool,
}

impl<'a> ZstdFrames<'a> {
    pub fn open(body: &'a [u8]) -> Result<Self, BatchError> {
        let mut decoder = SPARE.take().or_else(DCtx::try_create).ok_or(INVALID)?;
        decoder.reset(ResetDirective::SessionOnly).map_err(|_| INVALID)?;
        limit_window(&mut decoder, SMALL_BUFFER)?;
        let widest = windows(body).max().unwrap_or(0);
        Ok(Self {
            decoder: Some(decoder),
            input: InBuffer::around(body),
            is_in_frame: false,
            needs_large_window: widest > SMALL_BUFFER as u64 && widest <= MAX_WINDOW as u64,
        })
    }

    /// Appends the next block to `out`, or returns false at the end.
    pub fn append_block(
        &mut self,
        permit: &mut Option<LargeBufferPermit>,
        out: &mut Buffer,
    ) -> Result<bool, BatchError> {
        let Self { decoder: Some(decoder), input, .. } = self else { return Ok(false) };
        if std::mem::take(&mut self.needs_large_window) {
            // The highest levels declare such a window however little they write. One call needs no window.
            leave_core()?;
            let mut whole = Vec::with_capacity(SMALL_BUFFER);
            if decoder.decompress(&mut whole, input.src).is_ok() {
                input.set_pos(input.src.len());
                return out.extend(&whole).map(|()| true);
            }
            drop(whole);
            *permit = Some(LargeBufferPermit::take()?);
            decoder.reset(ResetDirective::SessionOnly).map_err(|_| INVALID)?;
            limit_window(decoder, MAX_WINDOW)?;
        }
        let has_input = input.pos() < input.src.len();
        if !has_input && !self.is_in_frame {
            return Ok(false);
        }
        let written = out.append(MAX_BLOCK, |room| {
            let mut output = OutBuffer::around(room);
            self.is_in_frame = decoder.decompress_stream(&mut output, input).map_err(|_| INVALID)? > 0;
            Ok(output.pos())
        })?;
        let is_cut_short = self.is_in_frame && !has_input && written == 0;
        if is_cut_short { Err(INVALID) } else { Ok(true) }
    }
}

impl Drop for ZstdFrames<'_> {
    fn drop(&mut self) {
        SPARE.set(self.decoder.take().filter(|decoder| decoder.sizeof() <= MAX_KEPT));
    }
}

fn limit_window(decoder: &mut DCtx<'_>, bytes: usize) -> Result<(), BatchError> {
    decoder.set_parameter(DParameter::WindowLogMax(bytes.ilog2())).map(drop).map_err(|_| INVALID)
}

/// The window that each whole frame declares (RFC 8878, section 3.1.1.1).
fn windows(mut body: &[u8]) -> impl Iterator<Item = u64> {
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
