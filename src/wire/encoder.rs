//! A reusable buffer of outgoing frames, with file regions spliced between its bytes. Kafka's counterpart is
//! `SendBuilder`.

use bytes::Bytes;

use super::SIZE_PREFIX;
use crate::runtime::FileRegion;

/// The capacity that a cleared encoder keeps, so that one large reply does not hold memory for ever.
const RETAINED_BYTES: usize = 256 << 10;
const RETAINED_SPLICES: usize = 256;

#[derive(Debug, Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    splices: Vec<Splice>,
    /// The sum of the regions' lengths.
    spliced_len: usize,
}

/// A region that is sent just before `bytes[at]`.
#[derive(Debug)]
struct Splice {
    at: usize,
    region: FileRegion,
}

/// What one write to a socket can carry. Never empty.
#[derive(Debug, Clone, Copy)]
pub enum WriteChunk<'a> {
    Bytes(&'a [u8]),
    File(&'a FileRegion),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a message of {0} bytes does not fit in a frame")]
pub struct FrameTooLarge(pub usize);

/// Where a struct's count of tagged fields is.
#[derive(Debug, Clone, Copy)]
pub struct TaggedSection(usize);

impl Encoder {
    /// The size of everything held, file regions included.
    pub fn len(&self) -> usize {
        self.bytes.len() + self.spliced_len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that it takes, used or not.
    pub fn footprint(&self) -> usize {
        self.bytes.capacity() + self.splices.capacity() * size_of::<Splice>()
    }

    /// Everything held, in the order that it is sent.
    pub fn runs(&self) -> impl Iterator<Item = WriteChunk<'_>> {
        let mut position = 0;
        let mut splices = self.splices.iter().peekable();
        std::iter::from_fn(move || {
            if let Some(splice) = splices.next_if(|splice| splice.at == position) {
                return Some(WriteChunk::File(&splice.region));
            }
            let end = splices.peek().map_or(self.bytes.len(), |splice| splice.at);
            let bytes = &self.bytes[position..end];
            position = end;
            (!bytes.is_empty()).then_some(WriteChunk::Bytes(bytes))
        })
    }

    /// The encoding of something that has no file regions, such as a stored record.
    pub fn into_bytes(self) -> Bytes {
        debug_assert!(self.splices.is_empty(), "file regions would be lost");
        self.bytes.into()
    }

    /// Empties the buffer for reuse, and lets go of its files.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(RETAINED_BYTES);
        self.splices.clear();
        self.splices.shrink_to(RETAINED_SPLICES);
        self.spliced_len = 0;
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn put_region(&mut self, region: &FileRegion) {
        if region.len > 0 {
            self.spliced_len += region.len;
            self.splices.push(Splice { at: self.bytes.len(), region: region.clone() });
        }
    }

    #[inline]
    pub(super) fn put_varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// Appends what `write` writes, behind its size. A frame that is too large leaves no trace.
    pub(super) fn frame(&mut self, write: &dyn Fn(&mut Encoder)) -> Result<(), FrameTooLarge> {
        let start = self.bytes.len();
        let splices = self.splices.len();
        let spliced_len = self.spliced_len;
        self.put(&[0; SIZE_PREFIX]);
        let len_before = self.len();
        write(self);
        let size = self.len() - len_before;
        let Ok(prefix) = i32::try_from(size) else {
            self.bytes.truncate(start);
            self.splices.truncate(splices);
            self.spliced_len = spliced_len;
            return Err(FrameTooLarge(size));
        };
        self.bytes[start..start + SIZE_PREFIX].copy_from_slice(&prefix.to_be_bytes());
        Ok(())
    }

    /// Writes a count of no tagged fields, which [`Self::tagged_field`] raises.
    #[inline]
    pub fn begin_tagged_fields(&mut self) -> TaggedSection {
        self.bytes.push(0);
        TaggedSection(self.bytes.len() - 1)
    }

    /// Adds one of a section's at most 127 fields. It must hold no file region.
    pub fn tagged_field(&mut self, section: TaggedSection, tag: usize, write: &dyn Fn(&mut Encoder)) {
        debug_assert!(self.bytes[section.0] < 0x7f, "the count of tagged fields no longer fits one byte");
        self.bytes[section.0] += 1;
        self.put_varint(tag);
        let start = self.bytes.len();
        write(self);
        debug_assert!(
            self.splices.last().is_none_or(|splice| splice.at < start),
            "a tagged field holds a region"
        );
        // The size belongs before the value, but how wide it is was not known until now.
        let end = self.bytes.len();
        self.put_varint(end - start);
        let width = self.bytes.len() - end;
        self.bytes[start..].rotate_right(width);
    }
}
