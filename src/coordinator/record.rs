//! A coordinator's records: a key starts with its type, and a value with its version.
//!
//! Kafka's counterpart is `CoordinatorRecordSerde`.

use bytes::Bytes;

use crate::wire::{DecodeError, Decoder, Encoder, Message};

pub trait Record {
    /// Appends the key and then the value, in the versions that Kafka writes. Returns where the key ends.
    fn encode(&self, encoder: &mut Encoder) -> usize;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("the record is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("the record's key has the unknown type {0}")]
    UnknownType(i16),
    #[error("the record's value has the unknown version {0}")]
    UnknownVersion(i16),
}

/// The leading type or version, and a decoder for the rest.
pub fn decode_key(bytes: &[u8]) -> Result<(i16, Decoder), DecodeError> {
    let mut decoder = Decoder::new(Bytes::copy_from_slice(bytes));
    Ok((i16::from_be_bytes(decoder.array()?), decoder))
}

pub fn decode_value<T: Message>(value: Option<&[u8]>, newest: i16) -> Result<Option<T>, RecordError> {
    let Some((version, mut decoder)) = value.map(decode_key).transpose()? else { return Ok(None) };
    if !(0..=newest).contains(&version) {
        return Err(RecordError::UnknownVersion(version));
    }
    Ok(Some(T::decode(&mut decoder, version)?))
}

pub fn encode_pair(
    encoder: &mut Encoder,
    (kind, key): (i16, &impl Message),
    (version, value): (i16, Option<&impl Message>),
) -> usize {
    encoder.put(&kind.to_be_bytes());
    key.encode(encoder, 0);
    let key_end = encoder.len();
    if let Some(value) = value {
        encoder.put(&version.to_be_bytes());
        value.encode(encoder, version);
    }
    key_end
}
