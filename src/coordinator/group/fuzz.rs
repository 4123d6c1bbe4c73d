//! Fuzzes the records of `__consumer_offsets`, and a coordinator that has loaded them.

use std::sync::Arc;
use std::time::Duration;

pub use super::consumer::fuzz::{EMBEDDED, PATTERN};
use super::consumer::fuzz::{assignment, subscription};
use super::record::consumer::{
    ClassicMemberMetadata, ClassicProtocol, ConsumerRecord, CurrentMemberAssignmentValue, MemberMetadata,
    MetadataValue, RegularExpressionValue, TargetAssignmentMemberValue, TargetAssignmentMetadataValue,
    TopicValue,
};
use super::record::{
    GroupMetadataKey, GroupMetadataValue, MemberValue, OffsetCommitKey, OffsetCommitValue, Record,
};
use super::{
    BackgroundTask, ConsumerHeartbeat, DeleteGroup, DescribeConsumerGroup, DescribeGroup, FetchOffsets,
    GroupCoordinator, ListGroups,
};
use crate::coordinator::StateMachine;
use crate::coordinator::fuzz::{Loaded, NOW_MS, input_of, topic_id};
use crate::fuzz::Parser;
use crate::wire::Str;
use crate::wire::batch::fuzz::records::in_transaction;
use crate::wire::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use crate::wire::messages::offset_fetch::OffsetFetchRequestGroup;

pub const LOG: Parser = Parser { check, seeds };

const GROUP: Str = Str::new_static("g");
const MEMBER: Str = Str::new_static("m");

fn check(input: &[u8]) -> bool {
    let mut loaded = Loaded::<GroupCoordinator>::new(input, Record::decode);
    loaded.ask(ListGroups::new(&[], &[]));
    loaded.ask(DescribeGroup { group_id: GROUP });
    loaded.ask(DescribeConsumerGroup { group_id: GROUP });
    let request = OffsetFetchRequestGroup { group_id: GROUP, topics: None, ..Default::default() };
    loaded.ask(FetchOffsets { request, version: 9, require_stable: true });
    // This heartbeat upgrades a classic group, which parses its members' subscriptions and assignments.
    loaded.ask(newcomer());
    for time in [Duration::from_secs(2), Duration::from_hours(1), Duration::from_hours(365 * 24)] {
        while let Some(task) = loaded.machine.take_task() {
            if let BackgroundTask::Run(job) = task {
                loaded.machine.finish(loaded.now, job.run());
            }
        }
        loaded.wait(time);
    }
    loaded.ask(DeleteGroup { group_id: GROUP });
    loaded.is_undamaged
}

fn newcomer() -> ConsumerHeartbeat {
    let request = ConsumerGroupHeartbeatRequest {
        group_id: GROUP,
        member_id: "n".into(),
        rebalance_timeout_ms: 1000,
        subscribed_topic_names: Some(vec!["t".into()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    ConsumerHeartbeat { request, client_id: "c".into(), client_host: "h".into(), requester: None }
}

fn seeds() -> Vec<Vec<u8>> {
    let commits = input_of(&[commit(0, -1), commit(1, NOW_MS)]);
    let protocols = vec![ClassicProtocol { name: "range".into(), metadata: subscription(3) }];
    let classic = Box::new(ClassicMemberMetadata { session_timeout_ms: 9000, protocols });
    vec![
        in_transaction(&commits),
        commits,
        input_of(&[
            classic_group(),
            commit(0, -1),
            Record::Group(GroupMetadataKey { group: "gone".into() }, None),
        ]),
        input_of(&consumer_group(None)),
        input_of(&consumer_group(Some(classic))),
    ]
}

fn commit(partition: i32, expire_timestamp: i64) -> Record {
    let value =
        OffsetCommitValue { offset: 5, commit_timestamp: NOW_MS, expire_timestamp, ..Default::default() };
    Record::Offset(OffsetCommitKey { group: GROUP, topic: "t".into(), partition }, Some(value))
}

fn classic_group() -> Record {
    let member = MemberValue {
        member_id: MEMBER,
        group_instance_id: Some("i".into()),
        session_timeout: 9000,
        subscription: subscription(3),
        assignment: assignment(),
        ..Default::default()
    };
    let value = GroupMetadataValue {
        protocol_type: "consumer".into(),
        generation: 2,
        protocol: Some("range".into()),
        leader: Some(MEMBER),
        current_state_timestamp: NOW_MS,
        members: vec![member],
    };
    Record::Group(GroupMetadataKey { group: GROUP }, Some(value))
}

fn consumer_group(classic: Option<Box<ClassicMemberMetadata>>) -> [Record; 6] {
    let topics =
        |index| vec![TopicValue { topic_id: topic_id(), partitions: vec![index], epochs: Some(vec![1]) }];
    let metadata = MemberMetadata {
        topics: vec!["t".into()],
        pattern: Some("t.*".into()),
        classic,
        ..Default::default()
    };
    let current = CurrentMemberAssignmentValue {
        epoch: 2,
        previous_epoch: 1,
        state: 1,
        assigned: topics(0),
        revoking: topics(1),
    };
    let matches = RegularExpressionValue { topics: vec!["t".into()], version: 1, timestamp: NOW_MS };
    [
        ConsumerRecord::Metadata(Some(MetadataValue { epoch: 3, metadata_hash: 1 })),
        ConsumerRecord::MemberMetadata(MEMBER, Some(Arc::new(metadata))),
        ConsumerRecord::TargetAssignmentMetadata(Some(TargetAssignmentMetadataValue {
            epoch: 3,
            timestamp: NOW_MS,
        })),
        ConsumerRecord::TargetAssignmentMember(
            MEMBER,
            Some(TargetAssignmentMemberValue { topics: topics(0) }),
        ),
        ConsumerRecord::CurrentMemberAssignment(MEMBER, Some(current)),
        ConsumerRecord::RegularExpression("t.*".into(), Some(matches)),
    ]
    .map(|change| Record::Consumer(GROUP, change))
}
