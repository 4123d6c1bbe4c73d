//! DeleteGroups (KIP-229) and OffsetDelete (KIP-496). Both also delete the pending offsets of open
//! transactions.

use super::GroupCoordinator;
use super::cleanup::{delete_group, delete_offset};
use super::record::OffsetCommitKey;
use crate::wire::messages::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use crate::wire::{ErrorCode, Str};

impl GroupCoordinator {
    pub(super) fn delete(&mut self, id: &Str) -> Result<(), ErrorCode> {
        let group = self.groups.get(id).ok_or(ErrorCode::GroupIdNotFound)?;
        if group.kind.has_members() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        // In reverse, because removing from the end of a sorted list is cheap.
        let committed = group.offsets.topics().iter().rev().flat_map(|topic| {
            topic.partitions.iter().rev().map(|offset| (topic.name.clone(), offset.partition))
        });
        let to_delete: Vec<_> = committed.chain(group.pending.partitions().cloned()).collect();
        to_delete.into_iter().for_each(|(topic, partition)| self.delete_if_stored(id, &topic, partition));
        tracing::info!(group = ?id, "deleting a group, as a client asks");
        delete_group(&mut self.groups, &mut self.cx, id);
        Ok(())
    }

    pub(super) fn delete_offsets(
        &mut self,
        OffsetDeleteRequest { group_id, topics }: OffsetDeleteRequest,
    ) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
        let group = self.groups.get(&group_id).ok_or(ErrorCode::GroupIdNotFound)?;
        let in_use = group.kind.topics_in_use(&self.cx.image)?;
        let mut delete = |topic: &Str, partition| {
            self.cx.image.partition_id(topic, partition).ok_or(ErrorCode::UnknownTopicOrPartition)?;
            if in_use.as_ref().is_none_or(|topics| topics.contains(topic)) {
                return Err(ErrorCode::GroupSubscribedToTopic);
            }
            self.delete_if_stored(&group_id, topic, partition);
            Ok(())
        };
        let responses = topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| OffsetDeleteResponsePartition {
                partition_index: asked.partition_index,
                error_code: delete(&topic.name, asked.partition_index).err().unwrap_or(ErrorCode::None),
            });
            OffsetDeleteResponseTopic { partitions: partitions.collect(), name: topic.name }
        });
        Ok(responses.collect())
    }

    fn delete_if_stored(&mut self, id: &Str, topic: &Str, partition: i32) {
        let Some(group) = self.groups.get(id) else { return };
        let committed = group.offsets.topic(topic).and_then(|topic| topic.get(partition));
        if committed.is_some() || group.pending.holds(topic, partition) {
            let key = OffsetCommitKey { group: id.clone(), topic: topic.clone(), partition };
            delete_offset(&mut self.groups, &mut self.cx, key);
        }
    }
}
