//! The records whose keys and values the broker itself lays out.

use std::path::Path;

use super::output::{Fields, Value, fields};
use crate::group::record::{self as offsets, GroupValue, MemberValue, OffsetValue};
use crate::metadata::OFFSETS_TOPIC;
use crate::metadata::records::{self as metadata, Setting};
use crate::quorum::{self, Payload, Stored};
use crate::wire::batch::{BatchHeader, Record};

/// What a segment's records hold, going by the name of its directory.
#[derive(Debug, Clone, Copy)]
pub enum Contents {
    Opaque,
    Offsets,
    Metadata,
}

impl Contents {
    pub fn of_segment(path: &Path) -> Self {
        let path = path.canonicalize().unwrap_or_default();
        let directory = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        match directory.rsplit_once('-') {
            Some((OFFSETS_TOPIC, _)) => Self::Offsets,
            _ if directory == quorum::DIRECTORY => Self::Metadata,
            _ => Self::Opaque,
        }
    }

    /// `None` for a record of no known layout, which includes many that only Kafka writes.
    pub fn decode(self, batch: &BatchHeader, record: &Record<'_>) -> Option<Fields> {
        let key = record.key?;
        let (kind, fields) = match self {
            _ if batch.is_control() => match key {
                [0, 0, 0, 0] => ("abort", Fields::new()),
                [0, 0, 0, 1] => ("commit", Fields::new()),
                _ => return None,
            },
            Self::Opaque => return None,
            Self::Offsets => offsets_record(offsets::Record::decode(key, record.value).ok()?),
            Self::Metadata => raft_record(Stored::decode(key, record.value?).ok()?)?,
        };
        Some(typed(kind, fields))
    }
}

fn typed(kind: &str, mut fields: Fields) -> Fields {
    fields.insert(0, ("type", kind.into()));
    fields
}

fn offsets_record(record: offsets::Record) -> (&'static str, Fields) {
    let (kind, key, value): (_, Fields, _) = match record {
        offsets::Record::Offset(key, value) => {
            ("offset_commit", fields! { key => group, topic, partition }, value.map(offset_commit))
        }
        offsets::Record::Group(key, value) => ("group_metadata", fields! { key => group }, value.map(group)),
    };
    (kind, fields! { key: key, value: value })
}

fn offset_commit(value: OffsetValue) -> Fields {
    fields! { value => offset, leader_epoch, metadata, commit_timestamp, expire_timestamp, topic_id }
}

fn group(value: GroupValue) -> Fields {
    let members = Value::objects(value.members, member);
    with(
        fields! { value => protocol_type, generation, protocol, leader, current_state_timestamp },
        "members",
        members,
    )
}

fn member(member: MemberValue) -> Fields {
    let mut line = fields! { member => member_id, group_instance_id, client_id, client_host, rebalance_timeout, session_timeout };
    line.push(("subscription", Value::Binary(member.subscription.into())));
    line.push(("assignment", Value::Binary(member.assignment.into())));
    line
}

fn raft_record(stored: Stored) -> Option<(&'static str, Fields)> {
    Some(match stored {
        Stored::Snapshot(snapshot) => {
            let voters = Value::objects(snapshot.voters, |voter| fields! { voter => raft_id, node_id });
            let head = with(fields! { snapshot => raft_id, index, term }, "voters", voters);
            ("snapshot", with(head, "records", metadata_records(snapshot.image)?))
        }
        Stored::State(state) => ("state", fields! { state => term, vote, commit }),
        Stored::Entry(entry) => {
            ("entry", with(fields! { entry => index, term }, "records", metadata_records(entry.records)?))
        }
        Stored::Seal(seal) => ("seal", fields! { seal => position }),
    })
}

fn metadata_records(Payload(bytes): Payload) -> Option<Value> {
    let records = metadata::decode(bytes).collect::<Result<Vec<_>, _>>().ok()?;
    Some(Value::objects(records, metadata_record))
}

fn metadata_record(record: metadata::Record) -> Fields {
    use metadata::Record::*;
    let settings = |list: Vec<Setting>| Value::objects(list, |setting| fields! { setting => name, value });
    match record {
        Cluster(cluster) => typed("cluster", fields! { cluster => cluster_id }),
        Broker(broker) => {
            let endpoints =
                Value::objects(broker.endpoints, |endpoint| fields! { endpoint => listener, host, port });
            typed("broker", with(fields! { broker => id, epoch, rack }, "endpoints", endpoints))
        }
        Topic(topic) => typed("topic", fields! { topic => name, topic_id }),
        Partitions(change) => {
            let states = Value::objects(
                change.partitions,
                |state| fields! { state => index, leader, leader_epoch, replicas, isr },
            );
            typed("partitions", fields! { topic_id: change.topic_id, partitions: states })
        }
        RemoveTopic(topic) => typed("remove_topic", fields! { topic => topic_id }),
        TopicConfigs(change) => {
            typed("topic_configs", fields! { topic_id: change.topic_id, configs: settings(change.configs) })
        }
        BrokerConfigs(change) => {
            typed("broker_configs", fields! { broker: change.broker, configs: settings(change.configs) })
        }
        ProducerIds(block) => typed("producer_ids", fields! { block => next_producer_id }),
    }
}

fn with(mut fields: Fields, name: &'static str, value: Value) -> Fields {
    fields.push((name, value));
    fields
}
