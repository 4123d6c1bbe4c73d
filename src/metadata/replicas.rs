//! A short list of brokers.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use super::BrokerId;
use crate::wire::{DecodeError, Decoder, Encoder, Field, Format};

const INLINE: usize = 3;

/// A list of broker ids in sixteen bytes, since each partition has six lists. Up to three ids need no
/// allocation.
#[derive(Clone, PartialEq, Eq)]
pub struct Replicas(Storage);

/// Unused slots are zero, so that equal lists are stored alike.
#[derive(Clone, PartialEq, Eq)]
enum Storage {
    Inline(u8, [BrokerId; INLINE]),
    Shared(Arc<Vec<BrokerId>>),
}

impl Replicas {
    /// This list, followed by the ids in `more` that it lacks.
    pub fn with(&self, more: &[BrokerId]) -> Self {
        self.iter().chain(more.iter().filter(|id| !self.contains(id))).copied().collect()
    }

    pub fn without(&self, less: &[BrokerId]) -> Self {
        self.only(|id| !less.contains(&id))
    }

    pub fn only(&self, keep: impl Fn(BrokerId) -> bool) -> Self {
        self.iter().copied().filter(|&id| keep(id)).collect()
    }
}

impl Default for Replicas {
    fn default() -> Self {
        Self(Storage::Inline(0, [0; INLINE]))
    }
}

impl Deref for Replicas {
    type Target = [BrokerId];

    #[inline]
    fn deref(&self) -> &[BrokerId] {
        match &self.0 {
            Storage::Inline(len, ids) => &ids[..usize::from(*len)],
            Storage::Shared(ids) => ids,
        }
    }
}

impl From<&[BrokerId]> for Replicas {
    fn from(ids: &[BrokerId]) -> Self {
        if ids.len() > INLINE {
            return Self(Storage::Shared(Arc::new(ids.to_vec())));
        }
        let mut inline = [0; INLINE];
        inline[..ids.len()].copy_from_slice(ids);
        Self(Storage::Inline(ids.len() as u8, inline))
    }
}

impl<const N: usize> From<[BrokerId; N]> for Replicas {
    fn from(ids: [BrokerId; N]) -> Self {
        ids[..].into()
    }
}

impl FromIterator<BrokerId> for Replicas {
    fn from_iter<I: IntoIterator<Item = BrokerId>>(ids: I) -> Self {
        SmallVec::<[BrokerId; 8]>::from_iter(ids)[..].into()
    }
}

impl<'a> IntoIterator for &'a Replicas {
    type Item = &'a BrokerId;
    type IntoIter = std::slice::Iter<'a, BrokerId>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for Replicas {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(formatter)
    }
}

impl Field for Replicas {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Vec::<BrokerId>::read(decoder, format).map(|ids| ids[..].into())
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        self.to_vec().write(encoder, format);
    }
}
