//! The record batches in a fetch response.

use std::sync::Arc;

use bytes::Bytes;

use super::field::{Width, write_length};
use super::{DecodeError, Decoder, Encoder, Field, Format};
use crate::runtime::FileRegion;

/// Batches in memory, or still in their segment. There is no null, which some clients cannot read.
#[derive(Debug, Clone)]
pub enum Records {
    Bytes(Bytes),
    File(FileRegion),
}

impl Records {
    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File(region) => region.len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::Bytes(Bytes::new())
    }
}

impl PartialEq for Records {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::File(a), Self::File(b)) => {
                Arc::ptr_eq(&a.file, &b.file) && (a.position, a.len) == (b.position, b.len)
            }
            _ => false,
        }
    }
}

impl Eq for Records {}

impl Field for Records {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Ok(Self::Bytes(Bytes::read_nullable(decoder, format)?.unwrap_or_default()))
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        write_length(Some(self.len()), encoder, format, Width::Long);
        match self {
            Self::Bytes(bytes) => encoder.put(bytes),
            Self::File(region) => encoder.put_region(region),
        }
    }
}
