//! Offsets that were committed inside a transaction, and wait for its marker (KIP-98). Kafka keeps them in
//! `OffsetMetadataManager`, as pending transactional offsets.

use std::collections::{BTreeMap, BTreeSet};

use super::load::Groups;
use super::record::{OffsetCommitKey, OffsetCommitValue};
use crate::wire::Str;
use crate::wire::batch::Marker;

/// One group's pending offsets, by topic and partition. Each partition's are in the order of the log.
#[derive(Debug, Default)]
pub struct PendingOffsets(BTreeMap<(Str, i32), Vec<PendingOffset>>);

#[derive(Debug)]
struct PendingOffset {
    producer_id: i64,
    /// `None` once a later record has taken effect. The order of the commits in the log decides which wins,
    /// not the order of the markers.
    value: Option<OffsetCommitValue>,
}

impl PendingOffsets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holds(&self, topic: &Str, partition: i32) -> bool {
        !self.is_empty() && self.0.contains_key(&(topic.clone(), partition))
    }

    pub fn partitions(&self) -> impl Iterator<Item = &(Str, i32)> {
        self.0.keys()
    }

    /// The offsets of one topic that a marker may yet bring into effect.
    pub fn of_topic(&self, topic: &Str) -> impl Iterator<Item = (i32, &OffsetCommitValue)> {
        let partitions = self.0.range((topic.clone(), i32::MIN)..=(topic.clone(), i32::MAX));
        partitions.flat_map(|((_, partition), pending)| {
            pending.iter().filter_map(|offset| Some((*partition, offset.value.as_ref()?)))
        })
    }

    /// Notes a non-transactional commit, which overrides every offset now pending for the partition.
    pub fn supersede(&mut self, topic: &Str, partition: i32) {
        let pending = self.0.get_mut(&(topic.clone(), partition)).into_iter().flatten();
        pending.for_each(|offset| offset.value = None);
    }

    pub fn remove(&mut self, topic: &Str, partition: i32) {
        self.0.remove(&(topic.clone(), partition));
    }

    fn add(&mut self, key: &OffsetCommitKey, producer_id: i64, value: OffsetCommitValue) {
        let pending = self.0.entry((key.topic.clone(), key.partition)).or_default();
        pending.retain(|offset| offset.producer_id != producer_id);
        pending.push(PendingOffset { producer_id, value: Some(value) });
    }

    /// Returns the offset that takes effect, if one does.
    fn complete(&mut self, key: &OffsetCommitKey, marker: Marker) -> Option<OffsetCommitValue> {
        let pending = self.0.get_mut(&(key.topic.clone(), key.partition))?;
        let at = pending.iter().position(|offset| offset.producer_id == marker.producer_id)?;
        let value = pending.remove(at).value.filter(|_| marker.commits);
        if marker.commits {
            pending[..at].iter_mut().for_each(|earlier| earlier.value = None);
        }
        if pending.is_empty() {
            self.remove(&key.topic, key.partition);
        }
        value
    }
}

/// Where each producer has offsets pending, so that its marker looks at no others.
#[derive(Debug, Default)]
pub struct OpenTransactions(BTreeMap<i64, BTreeSet<(Str, Str, i32)>>);

impl OpenTransactions {
    pub(super) fn add(
        &mut self,
        groups: &mut Groups,
        producer_id: i64,
        key: OffsetCommitKey,
        value: OffsetCommitValue,
    ) {
        groups.entry(key.group.clone()).or_default().pending.add(&key, producer_id, value);
        self.0.entry(producer_id).or_default().insert((key.group, key.topic, key.partition));
    }

    pub(super) fn end(&mut self, groups: &mut Groups, marker: Marker) {
        for (group, topic, partition) in self.0.remove(&marker.producer_id).unwrap_or_default() {
            let key = OffsetCommitKey { group, topic, partition };
            if let Some(group) = groups.get_mut(&key.group)
                && let Some(value) = group.pending.complete(&key, marker)
            {
                group.offsets.set(&key.topic, partition, value);
            }
        }
    }
}
