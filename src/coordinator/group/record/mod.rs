//! The records of `__consumer_offsets`, in Kafka's layout.
//!
//! A key starts with its type and a value with its version. A record with no value deletes its key.

pub mod consumer;

use bytes::Bytes;

use self::consumer::ConsumerRecord;
use crate::coordinator::{self, RecordError, decode_key, decode_value, encode_pair};
use crate::wire::{Encoder, Message, Str, Uuid, structs};

const OLD_OFFSET_KEY: i16 = 0;
const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;
/// The newest version of both an offset's value and a classic group's.
const NEWEST_VALUE: i16 = 4;

structs! {
    pub struct OffsetCommitKey {
        group: Str,
        topic: Str,
        partition: i32,
    }

    pub struct GroupMetadataKey {
        group: Str,
    }
}

structs! {
    flexible from 4;

    pub struct OffsetCommitValue {
        offset: i64,
        leader_epoch: i32 [3..] = -1,
        metadata: Str,
        commit_timestamp: i64,
        expire_timestamp: i64 [1] = -1,
        topic_id: Uuid [4.., tag 0],
    }

    pub struct GroupMetadataValue {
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
    Offset(OffsetCommitKey, Option<OffsetCommitValue>),
    Group(GroupMetadataKey, Option<GroupMetadataValue>),
    Consumer(Str, ConsumerRecord),
}

impl Record {
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, RecordError> {
        let (kind, mut key) = decode_key(key)?;
        match kind {
            OLD_OFFSET_KEY | OFFSET_KEY => {
                Ok(Self::Offset(OffsetCommitKey::decode(&mut key, 0)?, decode_value(value, NEWEST_VALUE)?))
            }
            GROUP_KEY => {
                Ok(Self::Group(GroupMetadataKey::decode(&mut key, 0)?, decode_value(value, NEWEST_VALUE)?))
            }
            _ => ConsumerRecord::decode(kind, &mut key, value)
                .map(|(group, change)| Self::Consumer(group, change)),
        }
    }
}

impl coordinator::Record for Record {
    fn encode(&self, encoder: &mut Encoder) -> usize {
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
