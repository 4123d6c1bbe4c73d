//! OffsetCommit and TxnOffsetCommit: which offsets are stored, and as what records.
//!
//! Kafka's counterpart is `OffsetMetadataManager`. KIP-447 added the check of the member to TxnOffsetCommit.

use super::cleanup::delete_offset;
use super::load::replay;
use super::operation::CommitOffsets;
use super::record::{OffsetCommitKey, OffsetCommitValue, Record};
use super::{GroupCoordinator, GroupKind};
use crate::coordinator::TooLarge;
use crate::metadata::{Image, PartitionId, Topic};
use crate::wire::messages::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use crate::wire::{ErrorCode, Str, Uuid};

/// From this version a missing group or a stale epoch is reported as such, not as a wrong generation.
const KNOWS_MEMBER_EPOCHS: i16 = 9;
/// From this version offsets are committed and fetched by topic id.
pub(super) const USES_TOPIC_IDS: i16 = 10;
/// A lower bound on the size of an offset's record.
const LEAST_RECORD_BYTES: usize = 32;

impl CommitOffsets {
    /// Whether this is a transactional commit that names no member. Older producers send these, and they are
    /// accepted unchecked.
    pub(super) fn is_anonymous_transaction(&self) -> bool {
        let request = &self.request;
        self.producer.is_some()
            && request.generation_id_or_member_epoch < 0
            && request.member_id.is_empty()
            && request.group_instance_id.is_none()
    }

    pub(super) fn knows_member_epochs(&self) -> bool {
        self.version >= KNOWS_MEMBER_EPOCHS
    }

    /// The partitions in the request that exist.
    pub(super) fn partitions(&self, image: &Image) -> impl Iterator<Item = PartitionId> {
        let topics = self.request.topics.iter();
        let found =
            topics.filter_map(|requested| Some((self.find_topic(image, requested).ok()?.id, requested)));
        let ids = found.flat_map(|(topic, requested)| {
            requested
                .partitions
                .iter()
                .map(move |partition| PartitionId { topic, index: partition.partition_index })
        });
        ids.filter(|&id| image.partition(id).is_some())
    }

    fn find_topic<'a>(
        &self,
        image: &'a Image,
        requested: &OffsetCommitRequestTopic,
    ) -> Result<&'a Topic, ErrorCode> {
        let topic = if self.version >= USES_TOPIC_IDS {
            image.topic_by_id(requested.topic_id).ok_or(ErrorCode::UnknownTopicId)?
        } else {
            image.topic(&requested.name).ok_or(ErrorCode::UnknownTopicOrPartition)?
        };
        Ok(topic)
    }
}

impl GroupCoordinator {
    /// Returns a code for each partition, in the request's order.
    pub(super) fn commit(&mut self, commit: &CommitOffsets) -> Vec<ErrorCode> {
        let count = commit.request.topics.iter().map(|topic| topic.partitions.len()).sum();
        if count > self.cx.output.max_batch_bytes / LEAST_RECORD_BYTES {
            return vec![TooLarge.into(); count];
        }
        let validated = self.validate_offset_commit(commit);
        let mut codes = Vec::new();
        let mut accepted = Vec::new();
        for requested in &commit.request.topics {
            let topic = commit.find_topic(&self.cx.image, requested);
            for partition in &requested.partitions {
                let offset = topic.and_then(|topic| {
                    topic.partition(partition.partition_index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
                    validated?;
                    self.offset_record(commit, topic, partition)
                });
                codes.push(offset.map_or_else(
                    |code| code,
                    |offset| {
                        accepted.push(offset);
                        ErrorCode::None
                    },
                ));
            }
        }
        if let Err(error) = self.store(commit, accepted) {
            codes.iter_mut().filter(|code| **code == ErrorCode::None).for_each(|code| *code = error);
        }
        codes
    }

    fn validate_offset_commit(&mut self, commit: &CommitOffsets) -> Result<(), ErrorCode> {
        let CommitOffsets { request, producer, .. } = commit;
        // The partition has not seen the queued marker yet, so only the coordinator can keep a late commit
        // from opening a transaction that nobody would end. The error code makes the client retry.
        if producer.is_some_and(|producer| self.cx.output.has_pending_marker(producer.id)) {
            return Err(ErrorCode::CoordinatorLoadInProgress);
        }
        let is_simple_consumer = request.generation_id_or_member_epoch < 0;
        let outcome = self.with_group(&request.group_id, |kind, cx| match kind {
            GroupKind::Simple if is_simple_consumer => Ok(()),
            GroupKind::Simple => Err(ErrorCode::UnknownMemberId),
            GroupKind::Classic(group) => group.validate_offset_commit(cx, commit),
            GroupKind::Consumer(group) => group.validate_offset_commit(&cx.image, commit),
        });
        match outcome {
            Some(outcome) => outcome,
            None if is_simple_consumer => Ok(()),
            None if commit.knows_member_epochs() => Err(ErrorCode::GroupIdNotFound),
            None => Err(ErrorCode::IllegalGeneration),
        }
    }

    fn offset_record(
        &self,
        CommitOffsets { request, .. }: &CommitOffsets,
        topic: &Topic,
        partition: &OffsetCommitRequestPartition,
    ) -> Result<(OffsetCommitKey, OffsetCommitValue), ErrorCode> {
        let metadata = partition.committed_metadata.clone().unwrap_or_default();
        // Despite the setting's name, Kafka counts UTF-16 units.
        if metadata.encode_utf16().count() > self.cx.config.offset_metadata_max_bytes {
            return Err(ErrorCode::OffsetMetadataTooLarge);
        }
        let now_ms = self.cx.now.unix_ms;
        let value = OffsetCommitValue {
            offset: partition.committed_offset,
            leader_epoch: partition.committed_leader_epoch,
            metadata,
            commit_timestamp: if partition.commit_timestamp == -1 {
                now_ms
            } else {
                partition.commit_timestamp
            },
            expire_timestamp: match request.retention_time_ms {
                -1 => -1,
                retention_ms => now_ms.saturating_add(retention_ms),
            },
            topic_id: topic.id,
        };
        let group = request.group_id.clone();
        let topic = topic.name.clone();
        Ok((OffsetCommitKey { group, topic, partition: partition.partition_index }, value))
    }

    fn store(
        &mut self,
        commit: &CommitOffsets,
        mut offsets: Vec<(OffsetCommitKey, OffsetCommitValue)>,
    ) -> Result<(), ErrorCode> {
        let group_id = &commit.request.group_id;
        // In this order, a large first commit only ever appends to the group's sorted lists.
        offsets.sort_by(|(a, _), (b, _)| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        for topic in offsets.chunk_by(|(a, _), (b, _)| a.topic == b.topic) {
            let (key, value) = &topic[0];
            self.delete_stale_topic_offsets(group_id, &key.topic, value.topic_id);
            self.cleaner.watch(value.topic_id);
        }
        let records: Vec<_> =
            offsets.into_iter().map(|(key, value)| Record::Offset(key, Some(value))).collect();
        self.cx.output.try_record_for(commit.producer, &records).inspect_err(|error| {
            tracing::warn!(group = ?group_id, "cannot store a commit of {} offsets: {error}", records.len());
        })?;
        for record in records {
            match (commit.producer, record) {
                (Some(producer), Record::Offset(key, Some(value))) => {
                    self.transactions.add(&mut self.groups, producer.id, key, value);
                }
                (_, record) => replay(&mut self.groups, record),
            }
        }
        Ok(())
    }

    /// Deletes what the group still holds for an earlier topic of this name.
    fn delete_stale_topic_offsets(&mut self, group_id: &Str, name: &Str, id: Uuid) {
        let Some(group) = self.groups.get(group_id) else { return };
        let topic = group.offsets.topic(name).filter(|topic| topic.id != id);
        let committed = topic.into_iter().flat_map(|topic| &topic.partitions).map(|offset| offset.partition);
        // This runs for every commit, so the pending offsets under one topic name all have the same topic id.
        let mut pending = group.pending.of_topic(name).peekable();
        let is_stale = pending.peek().is_some_and(|(_, value)| value.topic_id != id);
        let pending = pending.take_while(|_| is_stale).map(|(partition, _)| partition);
        let partitions: Vec<_> = committed.rev().chain(pending).collect();
        for partition in partitions {
            let key = OffsetCommitKey { group: group_id.clone(), topic: name.clone(), partition };
            delete_offset(&mut self.groups, &mut self.cx, key);
        }
    }
}
