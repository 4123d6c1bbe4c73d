//! The records of groups on the consumer protocol.

use super::output::{Fields, Value, fields};
use crate::coordinator::group::record::consumer::{
    Change, ClassicProfile, HoldingValue, Profile, TopicValue,
};
use crate::wire::Str;

/// The record's type, key and value.
pub fn record(group: Str, change: Change) -> (&'static str, Fields, Option<Fields>) {
    let whole = fields! { group: group.clone() };
    let member = |id: Str| fields! { group: group.clone(), member_id: id };
    match change {
        Change::Epoch(value) => {
            ("consumer_group", whole, value.map(|v| fields! { v => epoch, metadata_hash }))
        }
        Change::Profile(id, value) => ("consumer_member", member(id), value.as_deref().cloned().map(profile)),
        Change::TargetEpoch(value) => {
            ("consumer_target", whole, value.map(|v| fields! { v => epoch, timestamp }))
        }
        Change::Target(id, value) => {
            ("consumer_member_target", member(id), value.map(|v| fields! { topics: topics(v.topics) }))
        }
        Change::Holding(id, value) => ("consumer_member_assignment", member(id), value.map(holding)),
        Change::Matches(pattern, value) => (
            "consumer_pattern",
            fields! { group: group, pattern: pattern },
            value.map(|v| fields! { topics: names(v.topics), timestamp: v.timestamp }),
        ),
    }
}

fn profile(profile: Profile) -> Fields {
    let mut line: Fields = fields! { profile => instance_id, rack_id, client_id, client_host, pattern, rebalance_timeout_ms, assignor };
    line.push(("topics", names(profile.topics)));
    line.push(("classic", profile.classic.map(|boxed| classic(*boxed)).into()));
    line
}

fn classic(classic: ClassicProfile) -> Fields {
    let protocols = Value::objects(classic.protocols, |protocol| {
        fields! { name: protocol.name, metadata: Value::Binary(protocol.metadata.into()) }
    });
    fields! { session_timeout_ms: classic.session_timeout_ms, protocols: protocols }
}

fn holding(holding: HoldingValue) -> Fields {
    fields! {
        epoch: holding.epoch,
        previous_epoch: holding.previous_epoch,
        state: i16::from(holding.state),
        assigned: topics(holding.assigned),
        revoking: topics(holding.revoking),
    }
}

fn topics(topics: Vec<TopicValue>) -> Value {
    Value::objects(topics, |topic| fields! { topic => topic_id, partitions, epochs })
}

fn names(names: Vec<Str>) -> Value {
    Value::List(names.into_iter().map(Value::from).collect())
}
