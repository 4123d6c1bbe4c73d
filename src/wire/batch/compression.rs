//! Kafka's four codecs, each framed as the Java client frames it.

use std::fmt;
use std::io::{self, Write};

use flate2::write::GzEncoder;
use lz4::liblz4::BlockChecksum;
use lz4::{BlockMode, BlockSize, ContentChecksum};
use zstd::zstd_safe::CParameter;

use crate::config::{CompressionType, TopicConfig};

/// How much is compressed or decompressed at a time.
pub const BLOCK_SIZE: usize = 32 << 10;

/// Java's snappy framing: a magic string, then two big-endian version numbers.
pub const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

/// From this level on, zstd's own tables would grow from 10 MiB to 800, of which a batch uses little.
const LARGE_ZSTD_LEVEL: i32 = 9;
const ZSTD_TABLES: [CParameter; 3] =
    [CParameter::WindowLog(21), CParameter::ChainLog(20), CParameter::HashLog(20)];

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

/// Compresses into memory.
pub enum Compressor {
    Gzip(GzEncoder<Vec<u8>>),
    Snappy(Box<snap::raw::Encoder>, Vec<u8>),
    Lz4(lz4::Encoder<Vec<u8>>),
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
                let mut frame = lz4::EncoderBuilder::new();
                frame.block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
                frame.block_checksum(BlockChecksum::NoBlockChecksum).checksum(ContentChecksum::NoChecksum);
                Self::Lz4(frame.build(Vec::new()).expect(INFALLIBLE))
            }
            Compression::Zstd => {
                let level = codec.level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL);
                let mut encoder = zstd::Encoder::new(Vec::new(), level).expect(INFALLIBLE);
                for size in ZSTD_TABLES.into_iter().filter(|_| level >= LARGE_ZSTD_LEVEL) {
                    encoder.set_parameter(size).expect(INFALLIBLE);
                }
                Self::Zstd(encoder)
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
            Self::Lz4(lz4) => lz4.writer().len(),
            Self::Zstd(zstd) => zstd.get_ref().len(),
        }
    }

    pub fn finish(self) -> Vec<u8> {
        match self {
            Self::Gzip(gzip) => gzip.finish().expect(INFALLIBLE),
            Self::Snappy(_, out) => out,
            Self::Lz4(lz4) => {
                let (out, ended) = lz4.finish();
                ended.map(|()| out).expect(INFALLIBLE)
            }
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
