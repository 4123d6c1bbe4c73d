//! One group's committed offsets, at 32 bytes each, and when they expire (KIP-211). Kafka keeps them in
//! `OffsetMetadataManager`.

use std::collections::BTreeSet;

use super::record::OffsetCommitValue;
use crate::metadata::Image;
use crate::wire::{Str, Uuid};

/// Sorted vectors: offsets are overwritten far more often than added, and a tree's smallest node
/// would dwarf the typical topic.
#[derive(Debug, Default)]
pub struct Offsets {
    topics: Vec<TopicOffsets>,
}

#[derive(Debug)]
pub struct TopicOffsets {
    pub name: Str,
    /// Zero if the records had no topic id. Those with an expiry time have no field for it.
    pub id: Uuid,
    pub partitions: Vec<OffsetAndMetadata>,
}

#[derive(Debug)]
pub struct OffsetAndMetadata {
    pub partition: i32,
    pub leader_epoch: i32,
    pub offset: i64,
    committed_ms: i64,
    extras: Option<Box<OffsetExtras>>,
}

/// Fields that most commits leave empty, boxed to keep an offset small.
#[derive(Debug)]
struct OffsetExtras {
    metadata: Str,
    expires_ms: Option<i64>,
}

/// Which of a group's offsets may expire, and when their retention time starts.
#[derive(Debug)]
pub enum OffsetExpirationCondition {
    Keep,
    /// Offsets of these topics are kept. The others' retention starts at their commit.
    KeepSubscribed(BTreeSet<Str>),
    SinceCommit,
    /// Retention starts when the group became empty, or at the commit if that came later.
    SinceEmptied(i64),
}

impl OffsetExpirationCondition {
    pub fn has_expired(
        &self,
        topic: &str,
        offset: &OffsetAndMetadata,
        retention_ms: i64,
        now_ms: i64,
    ) -> bool {
        let since = match self {
            Self::Keep => return false,
            Self::KeepSubscribed(topics) if topics.contains(topic) => return false,
            Self::KeepSubscribed(_) | Self::SinceCommit => offset.committed_ms,
            Self::SinceEmptied(emptied_ms) => offset.committed_ms.max(*emptied_ms),
        };
        let chosen_by_client = offset.extras.as_ref().and_then(|extras| extras.expires_ms);
        now_ms >= chosen_by_client.unwrap_or(since.saturating_add(retention_ms))
    }
}

impl OffsetAndMetadata {
    fn new(partition: i32, value: OffsetCommitValue) -> Self {
        let OffsetCommitValue { offset, leader_epoch, metadata, commit_timestamp, expire_timestamp, .. } =
            value;
        let expires_ms = Some(expire_timestamp).filter(|&time| time != -1);
        let has_extras = !metadata.is_empty() || expires_ms.is_some();
        let extras = has_extras.then(|| Box::new(OffsetExtras { metadata, expires_ms }));
        Self { partition, leader_epoch, offset, committed_ms: commit_timestamp, extras }
    }

    pub fn metadata(&self) -> Str {
        self.extras.as_ref().map(|extras| extras.metadata.clone()).unwrap_or_default()
    }
}

impl TopicOffsets {
    pub fn get(&self, partition: i32) -> Option<&OffsetAndMetadata> {
        self.partitions.get(self.position(partition).ok()?)
    }

    /// False once the topic has been deleted, even if another now has its name.
    pub fn exists_in(&self, image: &Image) -> bool {
        image.topic_by_id(self.id).is_some()
    }

    fn position(&self, partition: i32) -> Result<usize, usize> {
        self.partitions.binary_search_by_key(&partition, |offset| offset.partition)
    }
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn topics(&self) -> &[TopicOffsets] {
        &self.topics
    }

    pub fn topic(&self, name: &str) -> Option<&TopicOffsets> {
        self.topics.get(self.position(name).ok()?)
    }

    pub fn set(&mut self, name: &Str, partition: i32, value: OffsetCommitValue) {
        let at = self.position(name).unwrap_or_else(|at| {
            let topic = TopicOffsets { name: name.clone(), id: Uuid::ZERO, partitions: Vec::new() };
            insert_growing_slowly(&mut self.topics, at, topic);
            at
        });
        let topic = &mut self.topics[at];
        if value.topic_id != Uuid::ZERO {
            topic.id = value.topic_id;
        }
        let offset = OffsetAndMetadata::new(partition, value);
        match topic.position(partition) {
            Ok(at) => topic.partitions[at] = offset,
            Err(at) => insert_growing_slowly(&mut topic.partitions, at, offset),
        }
    }

    pub fn remove(&mut self, name: &str, partition: i32) {
        let Ok(at) = self.position(name) else { return };
        let topic = &mut self.topics[at];
        if let Ok(at) = topic.position(partition) {
            topic.partitions.remove(at);
        }
        if topic.partitions.is_empty() {
            self.topics.remove(at);
        }
    }

    /// Gives offsets that have no topic id the id of the topic that now has their topic name.
    pub fn adopt_topic_ids(&mut self, image: &Image) {
        for topic in self.topics.iter_mut().filter(|topic| topic.id == Uuid::ZERO) {
            topic.id = image.topic(&topic.name).map_or(Uuid::ZERO, |current| current.id);
        }
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.topics.binary_search_by(|topic| topic.name.as_str().cmp(name))
    }
}

/// Grows by a quarter, where `Vec` would start at four items and then double.
fn insert_growing_slowly<T>(items: &mut Vec<T>, at: usize, item: T) {
    if items.len() == items.capacity() {
        items.reserve_exact(items.len() / 4 + 1);
    }
    items.insert(at, item);
}

const _: () = assert!(size_of::<OffsetAndMetadata>() <= 32);
