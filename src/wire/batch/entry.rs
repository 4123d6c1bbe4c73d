//! A record of any size. One that is too long to hold is read a piece at a time, as it is decompressed.

use super::record::{MAX_PLACE_SIZE, read_place};
use super::window::Window;
use super::{BatchError, BatchHeader, Record, TimedOffset, varint};

pub enum RecordEntry<'r, 'a> {
    Whole(Record<'r>),
    Long(LongRecord<'r, 'a>),
}

/// A record whose key, value and headers are still to be decompressed. They are skipped unless the caller reads them.
pub struct LongRecord<'r, 'a> {
    place: TimedOffset,
    pub(super) window: &'r mut Window<'a>,
}

/// A valid record's offset, timestamp and sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outline {
    pub offset: i64,
    pub timestamp: i64,
    pub key_size: Option<usize>,
    pub value_size: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordField {
    Key,
    Value,
    HeaderKey,
    HeaderValue,
}

/// Each field comes as its size, which is `None` for null, and then its bytes in any number of pieces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece<'p> {
    Size(RecordField, Option<usize>),
    Bytes(RecordField, &'p [u8]),
}

impl RecordEntry<'_, '_> {
    #[inline(always)]
    pub fn place(&self) -> TimedOffset {
        match self {
            Self::Whole(record) => TimedOffset { offset: record.offset, timestamp: record.timestamp },
            Self::Long(record) => record.place,
        }
    }

    /// Checks the whole record.
    #[inline(always)]
    pub fn outline(self) -> Result<Outline, BatchError> {
        match self {
            Self::Whole(Record { offset, timestamp, key, value, .. }) => Ok(Outline {
                offset,
                timestamp,
                key_size: key.map(<[u8]>::len),
                value_size: value.map(<[u8]>::len),
            }),
            Self::Long(record) => record.read(|_| {}),
        }
    }

    /// Checks the whole record, and passes its key, value and headers to `visit`.
    pub fn read(self, mut visit: impl FnMut(Piece<'_>)) -> Result<Outline, BatchError> {
        let record = match self {
            Self::Whole(record) => record,
            Self::Long(record) => return record.read(visit),
        };
        let mut show = |field, bytes: Option<&[u8]>| {
            visit(Piece::Size(field, bytes.map(<[u8]>::len)));
            visit(Piece::Bytes(field, bytes.unwrap_or_default()));
        };
        show(RecordField::Key, record.key);
        show(RecordField::Value, record.value);
        for header in record.headers() {
            show(RecordField::HeaderKey, Some(header.key));
            show(RecordField::HeaderValue, header.value);
        }
        Self::Whole(record).outline()
    }
}

impl<'r, 'a> LongRecord<'r, 'a> {
    #[cold]
    pub(super) fn begin(window: &'r mut Window<'a>, batch: &BatchHeader) -> Result<Self, BatchError> {
        Ok(Self { place: window.parse(MAX_PLACE_SIZE, |bytes| read_place(bytes, batch))?, window })
    }

    #[cold]
    fn read(mut self, mut visit: impl FnMut(Piece<'_>)) -> Result<Outline, BatchError> {
        let key_size = self.read_field(RecordField::Key, &mut visit)?;
        let value_size = self.read_field(RecordField::Value, &mut visit)?;
        for _ in 0..self.window.parse(varint::MAX_I32_SIZE, varint::read_length)? {
            self.read_field(RecordField::HeaderKey, &mut visit)?.ok_or(BatchError::Record)?;
            self.read_field(RecordField::HeaderValue, &mut visit)?;
        }
        if self.window.left() > 0 {
            return Err(BatchError::Record);
        }
        Ok(Outline { offset: self.place.offset, timestamp: self.place.timestamp, key_size, value_size })
    }

    fn read_field(
        &mut self,
        field: RecordField,
        visit: &mut impl FnMut(Piece<'_>),
    ) -> Result<Option<usize>, BatchError> {
        let size = usize::try_from(self.window.parse(varint::MAX_I32_SIZE, varint::read_i32)?).ok();
        visit(Piece::Size(field, size));
        let mut left = size.unwrap_or(0);
        while left > 0 {
            let piece = self.window.piece(left)?;
            left -= piece.len();
            visit(Piece::Bytes(field, piece));
        }
        Ok(size)
    }
}
