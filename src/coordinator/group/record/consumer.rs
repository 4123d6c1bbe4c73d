//! The records of groups on the consumer protocol, in Kafka's layout (KIP-848). Kafka's schemas have the same
//! names with the prefix `ConsumerGroup`.

use std::sync::Arc;

use bytes::Bytes;

use super::GroupKey;
use crate::coordinator::{RecordError, decode_value, encode_pair};
use crate::wire::{DecodeError, Decoder, Encoder, Field, Format, Message, Str, Uuid, structs};

const EPOCH_KEY: i16 = 3;
const PROFILE_KEY: i16 = 5;
const TARGET_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const HOLDING_KEY: i16 = 8;
const MATCHES_KEY: i16 = 16;

/// One part of a group, replaced or deleted. The `Str` is a member's id, or a regular expression.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Epoch(Option<EpochValue>),
    Profile(Str, Option<Arc<Profile>>),
    TargetEpoch(Option<TargetEpochValue>),
    Target(Str, Option<TargetValue>),
    Holding(Str, Option<HoldingValue>),
    Matches(Str, Option<MatchesValue>),
}

structs! {
    struct PartKey {
        group: Str,
        name: Str,
    }
}

structs! {
    flexible from 0;

    pub struct EpochValue {
        epoch: i32,
        /// Changes with the subscribed topics, and with their numbers of partitions.
        metadata_hash: i64 [0.., tag 0],
    }

    /// What a member has said about itself.
    pub struct Profile {
        instance_id: Option<Str>,
        rack_id: Option<Str>,
        client_id: Str,
        client_host: Str,
        /// Sorted, and each once.
        topics: Vec<Str>,
        pattern: Option<Str>,
        rebalance_timeout_ms: i32 = -1,
        assignor: Option<Str>,
        /// Only for a member on the classic protocol.
        classic: Option<Box<ClassicProfile>> [0.., tag 0],
    }

    pub struct ClassicProfile {
        session_timeout_ms: i32,
        protocols: Vec<ClassicProtocol>,
    }

    pub struct ClassicProtocol {
        name: Str,
        metadata: Bytes,
    }

    pub struct TargetEpochValue {
        epoch: i32,
        timestamp: i64 [0.., tag 0],
    }

    /// One member's target assignment.
    pub struct TargetValue {
        topics: Vec<TopicValue>,
    }

    /// One member's current assignment.
    pub struct HoldingValue {
        epoch: i32,
        previous_epoch: i32,
        state: i8,
        assigned: Vec<TopicValue>,
        revoking: Vec<TopicValue>,
    }

    pub struct TopicValue {
        topic_id: Uuid,
        partitions: Vec<i32>,
        /// In a current assignment, the epoch at which each partition was assigned.
        epochs: Option<Vec<i32>> [0.., tag 0],
    }

    /// The topics that a regular expression matches.
    pub struct MatchesValue {
        topics: Vec<Str>,
        version: i64,
        timestamp: i64,
    }
}

/// In a tagged field, Kafka marks a null struct with 0 where elsewhere it uses -1.
impl Field for Box<ClassicProfile> {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        ClassicProfile::read(decoder, format).map(Box::new)
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        ClassicProfile::write(self, encoder, format);
    }

    fn read_nullable(decoder: &mut Decoder, format: Format) -> Result<Option<Self>, DecodeError> {
        let present = i8::read(decoder, format)? > 0;
        present.then(|| <Self as Field>::read(decoder, format)).transpose()
    }
}

impl Change {
    /// Returns the group's id too.
    pub(super) fn decode(
        kind: i16,
        key: &mut Decoder,
        value: Option<&[u8]>,
    ) -> Result<(Str, Self), RecordError> {
        let PartKey { group, name } = match kind {
            EPOCH_KEY | TARGET_EPOCH_KEY => {
                PartKey { group: GroupKey::decode(key, 0)?.group, name: Str::default() }
            }
            PROFILE_KEY | TARGET_KEY | HOLDING_KEY | MATCHES_KEY => PartKey::decode(key, 0)?,
            _ => return Err(RecordError::UnknownType(kind)),
        };
        let change = match kind {
            EPOCH_KEY => Self::Epoch(decode_value(value, 0)?),
            PROFILE_KEY => Self::Profile(name, decode_value(value, 0)?.map(Arc::new)),
            TARGET_EPOCH_KEY => Self::TargetEpoch(decode_value(value, 0)?),
            TARGET_KEY => Self::Target(name, decode_value(value, 0)?),
            HOLDING_KEY => Self::Holding(name, decode_value(value, 0)?),
            _ => Self::Matches(name, decode_value(value, 0)?),
        };
        Ok((group, change))
    }

    pub(super) fn encode(&self, group: &Str, encoder: &mut Encoder) -> usize {
        let whole = || GroupKey { group: group.clone() };
        let part = |name: &Str| PartKey { group: group.clone(), name: name.clone() };
        match self {
            Self::Epoch(value) => encode_pair(encoder, (EPOCH_KEY, &whole()), (0, value.as_ref())),
            Self::Profile(id, value) => encode_pair(encoder, (PROFILE_KEY, &part(id)), (0, value.as_deref())),
            Self::TargetEpoch(value) => {
                encode_pair(encoder, (TARGET_EPOCH_KEY, &whole()), (0, value.as_ref()))
            }
            Self::Target(id, value) => encode_pair(encoder, (TARGET_KEY, &part(id)), (0, value.as_ref())),
            Self::Holding(id, value) => encode_pair(encoder, (HOLDING_KEY, &part(id)), (0, value.as_ref())),
            Self::Matches(pattern, value) => {
                encode_pair(encoder, (MATCHES_KEY, &part(pattern)), (0, value.as_ref()))
            }
        }
    }

    pub fn is_tombstone(&self) -> bool {
        match self {
            Self::Epoch(value) => value.is_none(),
            Self::Profile(_, value) => value.is_none(),
            Self::TargetEpoch(value) => value.is_none(),
            Self::Target(_, value) => value.is_none(),
            Self::Holding(_, value) => value.is_none(),
            Self::Matches(_, value) => value.is_none(),
        }
    }
}
