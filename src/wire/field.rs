//! How each type of field is laid out.

use bytes::Bytes;
use smallvec::SmallVec;

use super::{DecodeError, Decoder, Encoder, Str};

/// The longest string that Kafka reads, in either format.
const MAX_STRING_LEN: usize = i16::MAX as usize;

/// The layout of one version of a message.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub version: i16,
    /// Lengths are varints, and each struct ends with tagged fields.
    pub flexible: bool,
}

impl Format {
    /// For headers, and other values that have one layout and fixed-width lengths.
    pub const PLAIN: Self = Self { version: 0, flexible: false };

    #[inline]
    pub fn new(version: i16, flexible_from: i16) -> Self {
        Self { version, flexible: version >= flexible_from }
    }
}

/// A type that a declared struct can hold.
pub trait Field: Sized {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError>;
    fn write(&self, encoder: &mut Encoder, format: Format);

    /// A marker byte tells null from a value, except in types whose length can say so.
    fn read_nullable(decoder: &mut Decoder, format: Format) -> Result<Option<Self>, DecodeError> {
        let present = i8::read(decoder, format)? >= 0;
        present.then(|| Self::read(decoder, format)).transpose()
    }

    fn write_nullable(value: Option<&Self>, encoder: &mut Encoder, format: Format) {
        let Some(value) = value else { return (-1i8).write(encoder, format) };
        1i8.write(encoder, format);
        value.write(encoder, format);
    }
}

impl<T: Field> Field for Option<T> {
    #[inline]
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        T::read_nullable(decoder, format)
    }

    #[inline]
    fn write(&self, encoder: &mut Encoder, format: Format) {
        T::write_nullable(self.as_ref(), encoder, format);
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Field for $type {
            #[inline]
            fn read(decoder: &mut Decoder, _: Format) -> Result<Self, DecodeError> {
                decoder.array().map(Self::from_be_bytes)
            }

            #[inline]
            fn write(&self, encoder: &mut Encoder, _: Format) {
                encoder.put(&self.to_be_bytes());
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, u16, u32, u64);

impl Field for bool {
    #[inline]
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Ok(i8::read(decoder, format)? != 0)
    }

    #[inline]
    fn write(&self, encoder: &mut Encoder, format: Format) {
        i8::from(*self).write(encoder, format);
    }
}

impl Field for Str {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Self::read_nullable(decoder, format)?.ok_or(DecodeError::UnexpectedNull)
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        Self::write_nullable(Some(self), encoder, format);
    }

    fn read_nullable(decoder: &mut Decoder, format: Format) -> Result<Option<Self>, DecodeError> {
        let check =
            |len| if len > MAX_STRING_LEN { Err(DecodeError::InvalidLength(len as i64)) } else { Ok(len) };
        let Some(len) = read_length(decoder, format, Width::Short)? else { return Ok(None) };
        let text = decoder.text(check(len)?)?;
        // Replacing invalid UTF-8 lengthens a string, which must still be short enough to be written back whole.
        check(text.len()).map(|_| Some(text))
    }

    /// Cuts a string that no client could read, such as an error message that quotes a long name.
    fn write_nullable(value: Option<&Self>, encoder: &mut Encoder, format: Format) {
        let text = value.map(|text| &text[..text.floor_char_boundary(MAX_STRING_LEN)]);
        write_length(text.map(str::len), encoder, format, Width::Short);
        encoder.put(text.unwrap_or_default().as_bytes());
    }
}

impl Field for Bytes {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Self::read_nullable(decoder, format)?.ok_or(DecodeError::UnexpectedNull)
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        Self::write_nullable(Some(self), encoder, format);
    }

    fn read_nullable(decoder: &mut Decoder, format: Format) -> Result<Option<Self>, DecodeError> {
        read_length(decoder, format, Width::Long)?.map(|len| decoder.bytes(len)).transpose()
    }

    fn write_nullable(value: Option<&Self>, encoder: &mut Encoder, format: Format) {
        write_length(value.map(Bytes::len), encoder, format, Width::Long);
        encoder.put(value.map_or(&[], |bytes| bytes));
    }
}

impl<T: Field> Field for Vec<T> {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Self::read_nullable(decoder, format)?.ok_or(DecodeError::UnexpectedNull)
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        Self::write_nullable(Some(self), encoder, format);
    }

    fn read_nullable(decoder: &mut Decoder, format: Format) -> Result<Option<Self>, DecodeError> {
        let Some(count) = read_length(decoder, format, Width::Long)? else { return Ok(None) };
        decoder.admit(count, size_of::<T>())?;
        let mut items = Vec::with_capacity(count);
        for _ in 0..count {
            items.push(T::read(decoder, format)?);
        }
        Ok(Some(items))
    }

    fn write_nullable(value: Option<&Self>, encoder: &mut Encoder, format: Format) {
        write_length(value.map(Vec::len), encoder, format, Width::Long);
        for item in value.map_or(&[][..], Vec::as_slice) {
            item.write(encoder, format);
        }
    }
}

/// A list that is nearly always short, in a struct of which a message may have many thousands.
pub type BrokerIds = SmallVec<[i32; 4]>;

impl Field for BrokerIds {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Vec::read(decoder, format).map(|ids| Self::from_slice(&ids))
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        write_length(Some(self.len()), encoder, format, Width::Long);
        self.iter().for_each(|id| id.write(encoder, format));
    }
}

/// How wide a length is in versions that are not flexible.
#[derive(Clone, Copy)]
pub(super) enum Width {
    Short,
    Long,
}

/// As in Kafka, every negative length means null.
#[inline]
fn read_length(decoder: &mut Decoder, format: Format, width: Width) -> Result<Option<usize>, DecodeError> {
    let length = match width {
        _ if format.flexible => i64::from(decoder.varint()?) - 1,
        Width::Short => i16::read(decoder, format)?.into(),
        Width::Long => i32::read(decoder, format)?.into(),
    };
    Ok(usize::try_from(length).ok())
}

/// A length too large for 32 bits is never sent, because its frame is refused.
#[inline]
pub(super) fn write_length(length: Option<usize>, encoder: &mut Encoder, format: Format, width: Width) {
    match width {
        _ if format.flexible => encoder.put_varint(length.map_or(0, |length| length + 1)),
        Width::Short => length.map_or(-1, |length| length as i16).write(encoder, format),
        Width::Long => length.map_or(-1, |length| length as i32).write(encoder, format),
    }
}
