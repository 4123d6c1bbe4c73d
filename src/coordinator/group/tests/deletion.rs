//! Deleting groups and offsets on request.

use super::fixture::*;
use crate::coordinator::group::DeleteGroup;
use crate::wire::messages::offset_delete::*;

impl GroupFixture {
    pub fn delete(&mut self) {
        self.send("delete", DeleteGroup { group_id: "g".into() });
    }

    pub fn delete_offsets(&mut self, partitions: &[(&str, i32)]) {
        let topics = partitions.iter().map(|&(name, partition_index)| OffsetDeleteRequestTopic {
            name: name.into(),
            partitions: vec![OffsetDeleteRequestPartition { partition_index }],
        });
        self.send("delete", OffsetDeleteRequest { group_id: "g".into(), topics: topics.collect() });
    }
}

#[test]
fn only_a_group_without_members_can_be_deleted_and_it_stays_deleted() {
    let mut s = GroupFixture::stable(&["a"]);
    s.commit("a", &[("t", 0, 1), ("u", 1, 2)]);
    s.delete();
    s.leave(&["a"]);
    s.delete();
    s.delete();
    s.hear(&["a: ok ok", "delete: NonEmptyGroup", "a: ok", "delete: ok", "delete: GroupIdNotFound"]);
    s.restart();
    s.fetch_all();
    s.describe();
    s.hear(&["fetch: ", "describe: no group"]);
}

#[test]
fn offsets_can_be_deleted_unless_a_member_reads_their_topic() {
    let mut s = GroupFixture::stable(&["a"]);
    s.commit("a", &[("t", 0, 1), ("u", 0, 2), ("u", 1, 3)]);
    s.skip_answers();
    s.delete_offsets(&[("t", 0), ("u", 0), ("u", 2), ("u", 9), ("v", 0)]);
    s.hear(&["delete: GroupSubscribedToTopic ok ok UnknownTopicOrPartition UnknownTopicOrPartition"]);
    s.leave(&["a"]);
    s.delete_offsets(&[("t", 0)]);
    s.restart();
    s.fetch_all();
    s.hear(&["a: ok", "delete: ok", "fetch: u1=3"]);
}

#[test]
fn offsets_of_a_missing_group_or_of_members_that_are_not_consumers_cannot_be_deleted() {
    let mut s = GroupFixture::new(&[]);
    s.delete_offsets(&[("t", 0)]);
    s.join_with("a", |join| join.request.protocol_type = "connect".into());
    s.delete_offsets(&[("t", 0)]);
    s.hear(&["delete: GroupIdNotFound", "delete: NonEmptyGroup"]);
}
