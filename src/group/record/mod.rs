//! The records of `__consumer_offsets`, in Kafka's layout.
//!
//! A key starts with its type and a value with its version. A record with no value deletes its key.

pub mod consumer;

use bytes::Bytes;

use self::consumer::Change;
use crate::wire::{DecodeError, Decoder, Encoder, Message, Str, Uuid, structs};

const OLD_OFFSET_KEY: i16 = 0;
const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;
/// Of offsets, and of classic groups.
const NEWEST_VALUE: i16 = 4;

structs! {
    pub struct OffsetKey {
        group: Str,
        topic: Str,
        partition: i32,
    }

    pub struct GroupKey {
        group: Str,
    }
}

structs! {
    flexible from 4;

    pub struct OffsetValue {
        offset: i64,
        leader_epoch: i32 [3..] = -1,
        metadata: Str,
        commit_timestamp: i64,
        expire_timestamp: i64 [1] = -1,
        topic_id: Uuid [4.., tag 0],
    }

    pub struct GroupValue {
        protocol_type: Str,
        generation: i32,
        protocol: Option<Str>,
        leader: Option<Str>,
        current_state_timestamp: i64 [2..] = -1,
        members: Vec<MemberValue>,
    }

    pub struct MemberValue {
        member_id: Str,
        group_instance_id: Option<Str> [3..],
        client_id: Str,
        client_host: Str,
        rebalance_timeout: i32 [1..] = -1,
        session_timeout: i32,
        subscription: Bytes,
        assignment: Bytes,
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Record {
    Offset(OffsetKey, Option<OffsetValue>),
    Group(GroupKey, Option<GroupValue>),
    Consumer(Str, Change),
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

impl Record {
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, RecordError> {
        let (kind, mut key) = open(key)?;
        match kind {
            OLD_OFFSET_KEY | OFFSET_KEY => {
                Ok(Self::Offset(OffsetKey::decode(&mut key, 0)?, decode_value(value, NEWEST_VALUE)?))
            }
            GROUP_KEY => Ok(Self::Group(GroupKey::decode(&mut key, 0)?, decode_value(value, NEWEST_VALUE)?)),
            _ => Change::decode(kind, &mut key, value).map(|(group, change)| Self::Consumer(group, change)),
        }
    }

    /// Appends the key and then the value, in the versions that Kafka writes. Returns where the key ends.
    pub(super) fn encode(&self, encoder: &mut Encoder) -> usize {
        match self {
            Self::Offset(key, value) => {
                // Only version 1 has room for an expiry time.
                let expires = value.as_ref().is_some_and(|value| value.expire_timestamp != -1);
                encode_pair(encoder, (OFFSET_KEY, key), (if expires { 1 } else { 4 }, value.as_ref()))
            }
            Self::Group(key, value) => encode_pair(encoder, (GROUP_KEY, key), (3, value.as_ref())),
            Self::Consumer(group, change) => change.encode(group, encoder),
        }
    }
}

/// The leading type or version, and a decoder for the rest.
fn open(bytes: &[u8]) -> Result<(i16, Decoder), DecodeError> {
    let mut decoder = Decoder::new(Bytes::copy_from_slice(bytes));
    Ok((i16::from_be_bytes(decoder.array()?), decoder))
}

fn decode_value<T: Message>(value: Option<&[u8]>, newest: i16) -> Result<Option<T>, RecordError> {
    let Some((version, mut decoder)) = value.map(open).transpose()? else { return Ok(None) };
    if !(0..=newest).contains(&version) {
        return Err(RecordError::UnknownVersion(version));
    }
    Ok(Some(T::decode(&mut decoder, version)?))
}

fn encode_pair(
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
