//! Coordinators on a test core, for their own tests and for those of later services.

use std::rc::Rc;

use super::{Coordinated, Coordinators, GroupRequest, ListCommits, TransactionRequest, WriteMarkers};
use crate::coordinator::group::CommitOffsets;
use crate::shard::lookups::{FindOffsets, LogLookups};
use crate::shard::replicas::testing::TestReplicas;
use crate::wire::ErrorCode;
use crate::wire::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};

pub const GROUP: &str = "readers";

/// No coordinator runs until [`Coordinators::apply_image`] is called.
pub fn start_coordinators(test: &TestReplicas) -> (Rc<LogLookups>, Rc<Coordinators>) {
    let mailbox = &test.mailbox;
    let lookups = LogLookups::new(&test.core, &test.replicas, mailbox.clone());
    let coordinators =
        Coordinators::new(&test.core, &test.cluster, &test.replicas, &lookups, mailbox.clone());
    mailbox.route::<FindOffsets>(&lookups);
    mailbox.route::<GroupRequest>(&coordinators.groups);
    mailbox.route::<TransactionRequest>(&coordinators.transactions);
    mailbox.route::<WriteMarkers>(&coordinators);
    mailbox.route::<ListCommits>(&coordinators);
    (lookups, coordinators)
}

/// Commits [`GROUP`]'s offset in topic `t`. The request is sent at the call.
pub fn commit(
    coordinators: &Coordinators,
    offset: i64,
) -> impl Future<Output = Coordinated<Vec<ErrorCode>>> + use<> {
    let partitions = vec![OffsetCommitRequestPartition { committed_offset: offset, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions, ..Default::default() }];
    let request = OffsetCommitRequest { group_id: GROUP.into(), topics, ..Default::default() };
    let asked = coordinators.ask_group(GROUP, CommitOffsets { request, version: 9, producer: None });
    async { asked.await.unwrap() }
}
