//! Reads values from untrusted bytes, within a memory budget. Kafka's counterpart is `ByteBufferAccessor`.

use bytes::{Buf, Bytes};

use super::Str;

/// What a message may allocate for each of its bytes. One byte can stand for a whole struct, so
/// bounding counts by the bytes that remain is not enough.
const BUDGET_PER_BYTE: usize = 4;
/// What any message may allocate on top of that, so that lists of short names still fit.
const BUDGET_BASE: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends in the middle of a field")]
    Truncated,
    #[error("a length or count of {0} is out of range")]
    InvalidLength(i64),
    #[error("a varint is longer than 32 bits")]
    InvalidVarint,
    #[error("a field that cannot be null is null")]
    UnexpectedNull,
    #[error("the message would take too much memory for its size")]
    OverBudget,
    #[error("{0} is not one of a field's codes")]
    UnknownCode(i8),
    #[error("its lists have more entries than millrace.max.partitions.per.request")]
    TooManyItems,
    #[error("API key {0} is not served")]
    UnknownApi(i16),
}

/// A position in one message.
#[derive(Debug)]
pub struct Decoder {
    input: Bytes,
    budget: usize,
    /// How many more entries its lists may have between them.
    items: usize,
}

impl Decoder {
    pub fn new(input: Bytes) -> Self {
        Self::with_budget(input, BUDGET_PER_BYTE)
    }

    /// For a message that is known to grow more than most.
    pub fn with_budget(input: Bytes, per_byte: usize) -> Self {
        let budget = input.len().saturating_mul(per_byte).saturating_add(BUDGET_BASE);
        Self { input, budget, items: usize::MAX }
    }

    /// A list that would pass the limit is refused at its count, before any of it is read.
    pub fn limit_items(&mut self, items: usize) {
        self.items = items;
    }

    /// What it may still allocate. This falls by the size of what is decoded.
    pub fn budget(&self) -> usize {
        self.budget
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.input.len()
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let array = *self.input.first_chunk().ok_or(DecodeError::Truncated)?;
        self.input.advance(N);
        Ok(array)
    }

    /// The next `len` bytes, which share the message's buffer.
    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<Bytes, DecodeError> {
        if len > self.remaining() {
            return Err(DecodeError::Truncated);
        }
        Ok(self.input.split_to(len))
    }

    /// The next `len` bytes as text. As in Kafka, what is not UTF-8 becomes U+FFFD.
    pub(super) fn text(&mut self, len: usize) -> Result<Str, DecodeError> {
        let bytes = self.input.get(..len).ok_or(DecodeError::Truncated)?;
        let text = str::from_utf8(bytes).map_or_else(|_| Str::new(String::from_utf8_lossy(bytes)), Str::new);
        self.input.advance(len);
        if text.is_heap_allocated() {
            self.spend(text.len())?;
        }
        Ok(text)
    }

    #[inline]
    pub(super) fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0u64;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| DecodeError::InvalidVarint);
            }
        }
        Err(DecodeError::InvalidVarint)
    }

    /// Charges a list of `count` items of `item_size` bytes to the limits, before it is allocated.
    #[inline]
    pub(super) fn admit(&mut self, count: usize, item_size: usize) -> Result<(), DecodeError> {
        if count > self.remaining() {
            return Err(DecodeError::Truncated);
        }
        self.items = self.items.checked_sub(count).ok_or(DecodeError::TooManyItems)?;
        self.spend(count.saturating_mul(item_size))
    }

    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.budget = self.budget.checked_sub(bytes).ok_or(DecodeError::OverBudget)?;
        Ok(())
    }

    /// Shows `read` each tagged field in turn, and skips whatever it leaves unread.
    #[inline]
    pub fn tagged_fields(&mut self, read: &mut ReadTagged<'_>) -> Result<(), DecodeError> {
        (0..self.varint()?).try_for_each(|_| self.tagged_field(read))
    }

    fn tagged_field(&mut self, read: &mut ReadTagged<'_>) -> Result<(), DecodeError> {
        let tag = self.varint()?;
        let size = self.varint()?;
        let mut field = Decoder { input: self.bytes(size as usize)?, budget: self.budget, items: self.items };
        read(tag, &mut field)?;
        (self.budget, self.items) = (field.budget, field.items);
        Ok(())
    }
}

type ReadTagged<'a> = dyn FnMut(u32, &mut Decoder) -> Result<(), DecodeError> + 'a;
