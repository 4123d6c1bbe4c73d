//! OffsetCommit and TxnOffsetCommit: which offsets are stored, and as what records.

use super::Coordinator;
use super::load::replay;
use super::operation::CommitOffsets;
use super::record::{OffsetKey, OffsetValue, Record};
use super::sweep::delete_offset;
use crate::metadata::Topic;
use crate::wire::messages::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use crate::wire::{ErrorCode, Str, Uuid};

/// From this version a missing group is reported as such, not as a wrong generation.
const NAMES_MISSING_GROUP: i16 = 9;
/// From this version offsets are committed and fetched by topic id.
pub(super) const USES_TOPIC_IDS: i16 = 10;

impl Coordinator {
    /// Returns a code for each partition, in the request's order.
    pub(super) fn commit(&mut self, commit: &CommitOffsets) -> Vec<ErrorCode> {
        let admitted = self.admit_commit(commit);
        let (mut codes, mut accepted) = (Vec::new(), Vec::new());
        for requested in &commit.request.topics {
            let topic = self.find_topic(requested, commit.version);
            for partition in &requested.partitions {
                let offset = topic.and_then(|topic| {
                    topic.partition(partition.partition_index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
                    admitted?;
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

    fn admit_commit(&mut self, commit: &CommitOffsets) -> Result<(), ErrorCode> {
        let CommitOffsets { request, version, producer } = commit;
        // The partition has not seen that marker yet, so only here can a late commit be kept from
        // opening a transaction that nobody would end. This code has the client try again.
        if producer.is_some_and(|producer| self.cx.outbox.is_marking(producer.id)) {
            return Err(ErrorCode::CoordinatorLoadInProgress);
        }
        match self.with_classic(&request.group_id, |group, cx| group.admit_commit(cx, commit)) {
            Some(verdict) => verdict,
            None if request.generation_id_or_member_epoch < 0 => Ok(()),
            None if self.groups.contains_key(&request.group_id) => Err(ErrorCode::UnknownMemberId),
            None if *version >= NAMES_MISSING_GROUP => Err(ErrorCode::GroupIdNotFound),
            None => Err(ErrorCode::IllegalGeneration),
        }
    }

    fn find_topic(&self, requested: &OffsetCommitRequestTopic, version: i16) -> Result<&Topic, ErrorCode> {
        let topic = if version >= USES_TOPIC_IDS {
            self.cx.image.topic_by_id(requested.topic_id).ok_or(ErrorCode::UnknownTopicId)?
        } else {
            self.cx.image.topic(&requested.name).ok_or(ErrorCode::UnknownTopicOrPartition)?
        };
        Ok(topic)
    }

    fn offset_record(
        &self,
        CommitOffsets { request, .. }: &CommitOffsets,
        topic: &Topic,
        partition: &OffsetCommitRequestPartition,
    ) -> Result<(OffsetKey, OffsetValue), ErrorCode> {
        let metadata = partition.committed_metadata.clone().unwrap_or_default();
        // Despite the setting's name, Kafka counts UTF-16 units.
        if metadata.encode_utf16().count() > self.cx.config.offset_metadata_max_bytes {
            return Err(ErrorCode::OffsetMetadataTooLarge);
        }
        let now_ms = self.cx.now.unix_ms;
        let value = OffsetValue {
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
        let (group, topic) = (request.group_id.clone(), topic.name.clone());
        Ok((OffsetKey { group, topic, partition: partition.partition_index }, value))
    }

    fn store(
        &mut self,
        commit: &CommitOffsets,
        mut offsets: Vec<(OffsetKey, OffsetValue)>,
    ) -> Result<(), ErrorCode> {
        let group_id = &commit.request.group_id;
        // In this order, a large first commit only ever appends to the group's sorted lists.
        offsets.sort_by(|(a, _), (b, _)| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        for topic in offsets.chunk_by(|(a, _), (b, _)| a.topic == b.topic) {
            let (key, value) = &topic[0];
            self.delete_predecessor(group_id, &key.topic, value.topic_id);
            self.sweeper.watch(value.topic_id);
        }
        let records: Vec<_> =
            offsets.into_iter().map(|(key, value)| Record::Offset(key, Some(value))).collect();
        self.cx.outbox.try_record_for(commit.producer, &records).inspect_err(|error| {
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
    fn delete_predecessor(&mut self, group_id: &Str, name: &Str, id: Uuid) {
        let Some(group) = self.groups.get(group_id) else { return };
        let topic = group.offsets.topic(name).filter(|topic| topic.id != id);
        let committed = topic.into_iter().flat_map(|topic| &topic.partitions).map(|offset| offset.partition);
        // Every commit passes here, so all that is pending under one name is for one topic.
        let mut pending = group.pending.of_topic(name).peekable();
        let is_stale = pending.peek().is_some_and(|(_, value)| value.topic_id != id);
        let pending = pending.take_while(|_| is_stale).map(|(partition, _)| partition);
        let partitions: Vec<_> = committed.rev().chain(pending).collect();
        for partition in partitions {
            let key = OffsetKey { group: group_id.clone(), topic: name.clone(), partition };
            delete_offset(&mut self.groups, &mut self.cx, key);
        }
    }
}
