//! The records of groups on the consumer protocol.

use super::output::{Fields, Value, fields};
use crate::coordinator::group::record::consumer::{
    ClassicMemberMetadata, ConsumerRecord, CurrentMemberAssignmentValue, MemberMetadata, TopicValue,
};
use crate::wire::Str;

/// The record's type, key and value.
pub fn record(group: Str, change: ConsumerRecord) -> (&'static str, Fields, Option<Fields>) {
    let whole = fields! { group: group.clone() };
    let member = |id: Str| fields! { group: group.clone(), member_id: id };
    match change {
        ConsumerRecord::Metadata(value) => {
            ("consumer_group", whole, value.map(|v| fields! { v => epoch, metadata_hash }))
        }
        ConsumerRecord::MemberMetadata(id, value) => {
            ("consumer_member", member(id), value.as_deref().cloned().map(member_metadata))
        }
        ConsumerRecord::TargetAssignmentMetadata(value) => {
            ("consumer_target", whole, value.map(|v| fields! { v => epoch, timestamp }))
        }
        ConsumerRecord::TargetAssignmentMember(id, value) => {
            ("consumer_member_target", member(id), value.map(|v| fields! { topics: topics(v.topics) }))
        }
        ConsumerRecord::CurrentMemberAssignment(id, value) => {
            ("consumer_member_assignment", member(id), value.map(current_assignment))
        }
        ConsumerRecord::RegularExpression(pattern, value) => (
            "consumer_pattern",
            fields! { group: group, pattern: pattern },
            value.map(|v| fields! { topics: names(v.topics), timestamp: v.timestamp }),
        ),
    }
}

fn member_metadata(member_metadata: MemberMetadata) -> Fields {
    let mut line: Fields = fields! { member_metadata => instance_id, rack_id, client_id, client_host, pattern, rebalance_timeout_ms, assignor };
    line.push(("topics", names(member_metadata.topics)));
    line.push(("classic", member_metadata.classic.map(|boxed| classic(*boxed)).into()));
    line
}

fn classic(classic: ClassicMemberMetadata) -> Fields {
    let protocols = Value::objects(classic.protocols, |protocol| {
        fields! { name: protocol.name, metadata: Value::Binary(protocol.metadata.into()) }
    });
    fields! { session_timeout_ms: classic.session_timeout_ms, protocols: protocols }
}

fn current_assignment(current_assignment: CurrentMemberAssignmentValue) -> Fields {
    fields! {
        epoch: current_assignment.epoch,
        previous_epoch: current_assignment.previous_epoch,
        state: i16::from(current_assignment.state),
        assigned: topics(current_assignment.assigned),
        revoking: topics(current_assignment.revoking),
    }
}

fn topics(topics: Vec<TopicValue>) -> Value {
    Value::objects(topics, |topic| fields! { topic => topic_id, partitions, epochs })
}

fn names(names: Vec<Str>) -> Value {
    Value::List(names.into_iter().map(Value::from).collect())
}
