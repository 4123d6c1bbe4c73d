//! The records of groups on the consumer protocol, in Kafka's layout (KIP-848). Kafka's schemas have the same
//! names with the prefix `ConsumerGroup`.

use std::sync::Arc;

use bytes::Bytes;

use super::GroupMetadataKey;
use crate::coordinator::{RecordError, decode_value, encode_pair};
use crate::wire::{DecodeError, Decoder, Encoder, Field, Format, Message, Str, Uuid, structs};

const METADATA_KEY: i16 = 3;
const MEMBER_METADATA_KEY: i16 = 5;
const TARGET_METADATA_KEY: i16 = 6;
const TARGET_MEMBER_KEY: i16 = 7;
const CURRENT_ASSIGNMENT_KEY: i16 = 8;
const REGULAR_EXPRESSION_KEY: i16 = 16;

/// One part of a group, replaced or deleted. The `Str` is a member's id, or a regular expression.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ConsumerRecord {
    Metadata(Option<MetadataValue>),
    MemberMetadata(Str, Option<Arc<MemberMetadata>>),
    TargetAssignmentMetadata(Option<TargetAssignmentMetadataValue>),
    TargetAssignmentMember(Str, Option<TargetAssignmentMemberValue>),
    CurrentMemberAssignment(Str, Option<CurrentMemberAssignmentValue>),
    RegularExpression(Str, Option<RegularExpressionValue>),
}

structs! {
    struct PartKey {
        group: Str,
        name: Str,
    }
}

structs! {
    flexible from 0;

    pub struct MetadataValue {
        epoch: i32,
        /// Changes with the subscribed topics, and with their numbers of partitions.
        metadata_hash: i64 [0.., tag 0],
    }

    /// What a member has said about itself.
    pub struct MemberMetadata {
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
        classic: Option<Box<ClassicMemberMetadata>> [0.., tag 0],
    }

    pub struct ClassicMemberMetadata {
        session_timeout_ms: i32,
        protocols: Vec<ClassicProtocol>,
    }

    pub struct ClassicProtocol {
        name: Str,
        metadata: Bytes,
    }

    pub struct TargetAssignmentMetadataValue {
        epoch: i32,
        timestamp: i64 [0.., tag 0],
    }

    /// One member's target assignment.
    pub struct TargetAssignmentMemberValue {
        topics: Vec<TopicValue>,
    }

    /// One member's current assignment.
    pub struct CurrentMemberAssignmentValue {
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
    pub struct RegularExpressionValue {
        topics: Vec<Str>,
        version: i64,
        timestamp: i64,
    }
}

/// In a tagged field, Kafka marks a null struct with 0 where elsewhere it uses -1.
impl Field for Box<ClassicMemberMetadata> {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        ClassicMemberMetadata::read(decoder, format).map(Box::new)
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        ClassicMemberMetadata::write(self, encoder, format);
    }

    fn read_nullable(decoder: &mut Decoder, format: Format) -> Result<Option<Self>, DecodeError> {
        let present = i8::read(decoder, format)? > 0;
        present.then(|| <Self as Field>::read(decoder, format)).transpose()
    }
}

impl ConsumerRecord {
    /// Returns the group's id too.
    pub(super) fn decode(
        kind: i16,
        key: &mut Decoder,
        value: Option<&[u8]>,
    ) -> Result<(Str, Self), RecordError> {
        let PartKey { group, name } = match kind {
            METADATA_KEY | TARGET_METADATA_KEY => {
                PartKey { group: GroupMetadataKey::decode(key, 0)?.group, name: Str::default() }
            }
            MEMBER_METADATA_KEY | TARGET_MEMBER_KEY | CURRENT_ASSIGNMENT_KEY | REGULAR_EXPRESSION_KEY => {
                PartKey::decode(key, 0)?
            }
            _ => return Err(RecordError::UnknownType(kind)),
        };
        let change = match kind {
            METADATA_KEY => Self::Metadata(decode_value(value, 0)?),
            MEMBER_METADATA_KEY => Self::MemberMetadata(name, decode_value(value, 0)?.map(Arc::new)),
            TARGET_METADATA_KEY => Self::TargetAssignmentMetadata(decode_value(value, 0)?),
            TARGET_MEMBER_KEY => Self::TargetAssignmentMember(name, decode_value(value, 0)?),
            CURRENT_ASSIGNMENT_KEY => Self::CurrentMemberAssignment(name, decode_value(value, 0)?),
            _ => Self::RegularExpression(name, decode_value(value, 0)?),
        };
        Ok((group, change))
    }

    pub(super) fn encode(&self, group: &Str, encoder: &mut Encoder) -> usize {
        let whole = || GroupMetadataKey { group: group.clone() };
        let part = |name: &Str| PartKey { group: group.clone(), name: name.clone() };
        match self {
            Self::Metadata(value) => encode_pair(encoder, (METADATA_KEY, &whole()), (0, value.as_ref())),
            Self::MemberMetadata(id, value) => {
                encode_pair(encoder, (MEMBER_METADATA_KEY, &part(id)), (0, value.as_deref()))
            }
            Self::TargetAssignmentMetadata(value) => {
                encode_pair(encoder, (TARGET_METADATA_KEY, &whole()), (0, value.as_ref()))
            }
            Self::TargetAssignmentMember(id, value) => {
                encode_pair(encoder, (TARGET_MEMBER_KEY, &part(id)), (0, value.as_ref()))
            }
            Self::CurrentMemberAssignment(id, value) => {
                encode_pair(encoder, (CURRENT_ASSIGNMENT_KEY, &part(id)), (0, value.as_ref()))
            }
            Self::RegularExpression(pattern, value) => {
                encode_pair(encoder, (REGULAR_EXPRESSION_KEY, &part(pattern)), (0, value.as_ref()))
            }
        }
    }

    pub fn is_tombstone(&self) -> bool {
        match self {
            Self::Metadata(value) => value.is_none(),
            Self::MemberMetadata(_, value) => value.is_none(),
            Self::TargetAssignmentMetadata(value) => value.is_none(),
            Self::TargetAssignmentMember(_, value) => value.is_none(),
            Self::CurrentMemberAssignment(_, value) => value.is_none(),
            Self::RegularExpression(_, value) => value.is_none(),
        }
    }
}
