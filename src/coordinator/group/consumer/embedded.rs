//! What classic consumers put inside JoinGroup and SyncGroup: their subscriptions and assignments.
//!
//! Kafka's counterpart is `ConsumerProtocol`.

use bytes::Bytes;

use super::describe::named;
use super::member::ConsumerMember;
use crate::metadata::Image;
use crate::wire::messages::consumer_group_heartbeat::TopicPartitions;
use crate::wire::{Decoder, Encoder, Message, Str, structs};

pub const PROTOCOL_TYPE: Str = Str::new_static("consumer");

/// Later versions only add fields at the end.
const NEWEST: i16 = 3;

structs! {
    pub struct ConsumerProtocolSubscription {
        topics: Vec<Str>,
        user_data: Option<Bytes>,
        owned: Vec<NamedPartitions> [1..],
        generation: i32 [2..] = -1,
        rack_id: Option<Str> [3..],
    }

    pub struct ConsumerProtocolAssignment {
        topics: Vec<NamedPartitions>,
        user_data: Option<Bytes>,
    }

    pub struct NamedPartitions {
        topic: Str,
        partitions: Vec<i32>,
    }
}

pub fn read<T: Message>(bytes: &Bytes) -> Option<T> {
    let version = version_of(bytes)?;
    T::decode(&mut Decoder::new(bytes.slice(size_of::<i16>()..)), version).ok()
}

/// The partitions in a classic assignment, by topic. Empty if the assignment cannot be parsed.
pub fn assigned_partitions(assignment: &Bytes) -> impl Iterator<Item = (Str, Vec<i32>)> + use<> {
    read::<ConsumerProtocolAssignment>(assignment)
        .into_iter()
        .flat_map(|assignment| assignment.topics)
        .map(|named| (named.topic, named.partitions))
}

/// The member's assignment, in the version that it subscribed in.
pub fn encode_assignment(image: &Image, member: &ConsumerMember) -> Bytes {
    let subscription = member.metadata.classic.iter().flat_map(|classic| &classic.protocols).next();
    let version = subscription.and_then(|protocol| version_of(&protocol.metadata)).unwrap_or(0);
    let topics = named(image, member.current.assigned.keys()).topic_partitions.into_iter();
    let topics =
        topics.map(|topic| NamedPartitions { topic: topic.topic_name, partitions: topic.partitions });
    let mut encoder = Encoder::default();
    encoder.put(&version.to_be_bytes());
    ConsumerProtocolAssignment { topics: topics.collect(), user_data: None }.encode(&mut encoder, version);
    encoder.into_bytes()
}

/// Leaves out topics that do not exist.
pub fn with_ids(image: &Image, topics: Vec<NamedPartitions>) -> Vec<TopicPartitions> {
    let topics = topics.into_iter().filter_map(|NamedPartitions { topic, partitions }| {
        Some(TopicPartitions { topic_id: image.topic(&topic)?.id, partitions })
    });
    topics.collect()
}

fn version_of(bytes: &[u8]) -> Option<i16> {
    Some(i16::from_be_bytes(*bytes.first_chunk()?).min(NEWEST)).filter(|version| *version >= 0)
}
