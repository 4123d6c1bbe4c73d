//! Reads an lz4 frame in place. Kafka's counterpart is `Lz4BlockInputStream`.
//!
//! A library's frame decoder allocates and clears two buffers of the frame's block size, which for a small batch
//! costs many times more than decompressing it.

use twox_hash::XxHash32;

use super::buffer::Buffer;
use super::{BatchError, Compression};

const INVALID: BatchError = BatchError::Decompression(Compression::Lz4);
const MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];

/// Version 1 with independent blocks, which is all that Java's consumers read.
const REQUIRED_FLAGS: u8 = 0x60;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
/// In a block's length.
const UNCOMPRESSED: u32 = 1 << 31;
/// Each further byte of a match's length adds this much to it.
const MAX_RATIO: usize = 255;

pub struct Lz4Frame<'a> {
    rest: &'a [u8],
    max_block: usize,
    has_block_checksums: bool,
    /// How much of the declared size has yet to come.
    content_left: Option<u64>,
    content_hash: Option<XxHash32>,
}

impl<'a> Lz4Frame<'a> {
    pub fn open(body: &'a [u8]) -> Result<Self, BatchError> {
        let descriptor = body.strip_prefix(&MAGIC).ok_or(INVALID)?;
        let mut rest = descriptor;
        let [flags, block_size] = take(&mut rest)?;
        let is_known = flags & !(BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM) == REQUIRED_FLAGS
            && matches!(block_size, 0x40 | 0x50 | 0x60 | 0x70);
        let content_left =
            if flags & CONTENT_SIZE == 0 { None } else { Some(u64::from_le_bytes(take(&mut rest)?)) };
        let checksum = XxHash32::oneshot(0, &descriptor[..descriptor.len() - rest.len()]);
        if !is_known || take(&mut rest)? != [(checksum >> 8) as u8] {
            return Err(INVALID);
        }
        Ok(Self {
            rest,
            max_block: 1 << (8 + 2 * (block_size >> 4)),
            has_block_checksums: flags & BLOCK_CHECKSUMS != 0,
            content_left,
            content_hash: (flags & CONTENT_CHECKSUM != 0).then(|| XxHash32::with_seed(0)),
        })
    }

    /// Appends the next block to `out`, or returns false at the end mark. As in Java, what follows that is ignored.
    pub fn append_block(&mut self, out: &mut Buffer) -> Result<bool, BatchError> {
        let length = u32::from_le_bytes(take(&mut self.rest)?);
        let stored_len = (length & !UNCOMPRESSED) as usize;
        if stored_len == 0 {
            return self.check_content().map(|()| false);
        }
        let block =
            self.rest.split_off(..stored_len).filter(|_| stored_len <= self.max_block).ok_or(INVALID)?;
        if self.has_block_checksums {
            self.expect_checksum(XxHash32::oneshot(0, block))?;
        }
        let len = if length & UNCOMPRESSED == 0 {
            out.append(self.max_block.min(stored_len * MAX_RATIO), |room| {
                lz4::block::decompress_to_buffer(block, Some(room.len() as i32), room).map_err(|_| INVALID)
            })?
        } else {
            out.extend(block).map(|()| stored_len)?
        };
        if let Some(left) = &mut self.content_left {
            *left = left.checked_sub(len as u64).ok_or(INVALID)?;
        }
        if let Some(hash) = &mut self.content_hash {
            std::hash::Hasher::write(hash, &out[out.len() - len..]);
        }
        Ok(true)
    }

    fn check_content(&mut self) -> Result<(), BatchError> {
        if self.content_left.is_some_and(|left| left > 0) {
            return Err(INVALID);
        }
        self.content_hash.take().map_or(Ok(()), |hash| self.expect_checksum(hash.finish_32()))
    }

    fn expect_checksum(&mut self, checksum: u32) -> Result<(), BatchError> {
        if take(&mut self.rest)? == checksum.to_le_bytes() { Ok(()) } else { Err(INVALID) }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], BatchError> {
    let (first, rest) = bytes.split_first_chunk().ok_or(INVALID)?;
    *bytes = rest;
    Ok(*first)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use lz4::liblz4::BlockChecksum::{BlockChecksumEnabled, NoBlockChecksum};
    use lz4::{BlockMode, BlockSize, ContentChecksum, EncoderBuilder};

    use super::*;

    fn frame(content: &[u8], builder: &EncoderBuilder) -> Vec<u8> {
        let mut encoder = builder.build(Vec::new()).unwrap();
        encoder.write_all(content).unwrap();
        encoder.finish().0
    }

    fn read(frame: &[u8]) -> Result<Vec<u8>, BatchError> {
        let mut out = Buffer::take();
        let mut frame = Lz4Frame::open(frame)?;
        while frame.append_block(&mut out)? {}
        Ok(out.to_vec())
    }

    #[test]
    fn every_option_of_the_reference_encoder_is_read() {
        let mut content = vec![0; 400_000];
        fastrand::Rng::with_seed(1).fill(&mut content[..150_000]);
        for size in [BlockSize::Max64KB, BlockSize::Max256KB, BlockSize::Max1MB, BlockSize::Max4MB] {
            for options in 0..8 {
                let mut builder = EncoderBuilder::new();
                builder.block_mode(BlockMode::Independent).block_size(size.clone());
                builder.block_checksum(if options & 1 == 0 { NoBlockChecksum } else { BlockChecksumEnabled });
                builder.content_size(if options & 2 == 0 { 0 } else { content.len() as u64 });
                if options & 4 == 0 {
                    builder.checksum(ContentChecksum::NoChecksum);
                }
                assert!(read(&frame(&content, &builder)) == Ok(content.clone()), "{size:?} {options}");
            }
        }
    }

    #[test]
    fn no_cut_and_no_flipped_bit_gets_past_the_checksums() {
        let content = b"one two one two one two one two three".repeat(3);
        let mut builder = EncoderBuilder::new();
        builder.block_mode(BlockMode::Independent).content_size(content.len() as u64);
        let whole = frame(&content, builder.block_checksum(BlockChecksumEnabled));
        for position in 0..whole.len() {
            assert_eq!(read(&whole[..position]), Err(INVALID), "cut at {position}");
            let mut flipped = whole.clone();
            flipped[position] ^= 1;
            assert_eq!(read(&flipped), Err(INVALID), "flipped at {position}");
        }
    }

    #[test]
    fn linked_blocks_are_refused_since_java_cannot_read_them() {
        let linked = frame(&[7; 200_000], EncoderBuilder::new().block_mode(BlockMode::Linked));
        assert_eq!(read(&linked), Err(INVALID));
    }
}
