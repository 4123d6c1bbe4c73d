//! The records whose keys and values the broker itself lays out.

use std::path::Path;

use super::output::{Fields, Value, fields};
use crate::coordinator::group::record::{
    self as offsets, GroupMetadataValue, MemberValue, OffsetCommitValue,
};
use crate::coordinator::transaction::record as transactions;
use crate::metadata::records::{self as metadata, ConfigEntry, PartitionState};
use crate::metadata::{Acl, Broker, ClientQuotasRecord, OFFSETS_TOPIC, ReplicaEnd, TRANSACTIONS_TOPIC};
use crate::quorum::{self, Entry, Member, Members, Snapshot, StoredRecord};
use crate::quota::entities;
use crate::wire::batch::{BatchHeader, Record};

/// What a segment's records hold, going by the name of its directory.
#[derive(Debug, Clone, Copy)]
pub enum Contents {
    Opaque,
    Offsets,
    Transactions,
    Metadata,
}

impl Contents {
    pub fn of_segment(path: &Path) -> Self {
        let path = path.canonicalize().unwrap_or_default();
        let directory = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        match directory.rsplit_once('-') {
            Some((OFFSETS_TOPIC, _)) => Self::Offsets,
            Some((TRANSACTIONS_TOPIC, _)) => Self::Transactions,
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
            Self::Transactions => transaction_record(transactions::Record::decode(key, record.value).ok()?),
            Self::Metadata => raft_record(StoredRecord::decode(key, record.value?).ok()?)?,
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
        offsets::Record::Consumer(group, change) => super::consumer::record(group, change),
    };
    (kind, fields! { key: key, value: value })
}

fn transaction_record(transactions::Record(key, value): transactions::Record) -> (&'static str, Fields) {
    let value = value.map(|value| {
        let mut line = fields! { state: value.state_name() };
        line.extend(fields! { value => producer_id, producer_epoch, timeout_ms, start_timestamp, last_update_timestamp });
        let topics = Value::objects(value.partitions.unwrap_or_default(), |listed| fields! { listed => topic, partition_ids });
        with(line, "partitions", topics)
    });
    ("transaction", fields! { key: fields! { key => transactional_id }, value: value })
}

fn offset_commit(value: OffsetCommitValue) -> Fields {
    fields! { value => offset, leader_epoch, metadata, commit_timestamp, expire_timestamp, topic_id }
}

fn group(value: GroupMetadataValue) -> Fields {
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

fn raft_record(stored: StoredRecord) -> Option<(&'static str, Fields)> {
    Some(match stored {
        StoredRecord::Head(head) => {
            let Snapshot { origin, members, index, term, image } = head.snapshot;
            let line = fields! { raft_id: head.raft_id, index: index, term: term, origin: origin.nonce };
            ("snapshot", with(with_members(line, members), "records", metadata_records(image)?))
        }
        StoredRecord::State(state) => ("state", fields! { state => term, vote, commit }),
        StoredRecord::Entry(Entry { index, term, members: Some(members), .. }) => {
            ("entry", with_members(fields! { index: index, term: term }, members))
        }
        StoredRecord::Entry(entry) => {
            ("entry", with(fields! { entry => index, term }, "records", metadata_records(entry.records)?))
        }
        StoredRecord::Seal(seal) => ("seal", fields! { seal => position }),
    })
}

fn with_members(line: Fields, members: Members) -> Fields {
    let list = |list: Vec<Member>| {
        Value::objects(list, |voter| fields! { voter => raft_id, node_id, directory_id, host, port })
    };
    with(with(line, "voters", list(members.voters)), "learners", list(members.learners))
}

fn metadata_records(bytes: bytes::Bytes) -> Option<Value> {
    let records = metadata::decode(bytes).collect::<Result<Vec<_>, _>>().ok()?;
    Some(Value::objects(records, metadata_record))
}

fn metadata_record(record: metadata::Record) -> Fields {
    use metadata::Record::*;
    let settings =
        |list: Vec<ConfigEntry>| Value::objects(list, |setting| fields! { setting => name, value });
    match record {
        Cluster(cluster) => typed("cluster", fields! { cluster => cluster_id }),
        MetadataVersion(version) => typed("metadata_version", fields! { version => level }),
        Broker(registered) => typed("broker", broker(registered)),
        RemoveBroker(broker) => typed("remove_broker", fields! { broker => id }),
        Acl(added) => typed("acl", acl(added)),
        RemoveAcl(removed) => typed("remove_acl", acl(removed)),
        // The salt and the keys stay out: they are enough to guess passwords offline.
        ScramCredential(it) => typed(
            "scram_credential",
            fields! { user: it.user, mechanism: i16::from(it.mechanism), iterations: it.iterations },
        ),
        RemoveScramCredential(it) => {
            typed("remove_scram_credential", fields! { user: it.user, mechanism: i16::from(it.mechanism) })
        }
        Topic(topic) => typed("topic", fields! { topic => name, topic_id }),
        Partitions(change) => {
            let states = Value::objects(change.partitions, partition);
            typed("partitions", fields! { topic_id: change.topic_id, partitions: states })
        }
        ClientQuotas(change) => typed("client_quotas", client_quotas(change)),
        RemoveTopic(topic) => typed("remove_topic", fields! { topic => topic_id }),
        TopicConfigs(change) => {
            typed("topic_configs", fields! { topic_id: change.topic_id, configs: settings(change.configs) })
        }
        BrokerConfigs(change) => {
            typed("broker_configs", fields! { broker: change.broker, configs: settings(change.configs) })
        }
        GroupConfigs(change) => {
            typed("group_configs", fields! { group: change.group, configs: settings(change.configs) })
        }
        ProducerIds(block) => typed("producer_ids", fields! { block => next_producer_id }),
    }
}

fn acl(Acl { resource_type, pattern_type, resource_name, entry }: Acl) -> Fields {
    fields! {
        resource_type: resource_type.name(),
        pattern_type: pattern_type.name(),
        resource_name: resource_name,
        principal: entry.principal,
        host: entry.host,
        operation: entry.operation.name(),
        permission: entry.permission.name(),
    }
}

fn broker(broker: Broker) -> Fields {
    let mut line =
        fields! { broker => id, epoch, rack, incarnation, disks, has_lost_disks, reports_log_ends };
    line.extend(
        fields! { broker => is_fenced, is_stopping, stop_index, max_metadata_version, min_insync_replicas },
    );
    with(
        line,
        "endpoints",
        Value::objects(broker.endpoints, |endpoint| fields! { endpoint => listener, host, port }),
    )
}

fn client_quotas(ClientQuotasRecord { entity, quotas }: ClientQuotasRecord) -> Fields {
    let entity =
        Value::objects(entities::parts(&entity), |part| fields! { part => entity_type, entity_name });
    let quotas = Value::objects(quotas, |quota| fields! { key: quota.key, value: quota.value.0.to_string() });
    fields! { entity: entity, quotas: quotas }
}

fn partition(PartitionState { index, partition }: PartitionState) -> Fields {
    let mut line = fields! { index: index };
    line.extend(fields! { partition => leader, leader_epoch, partition_epoch, replicas, isr, eligible });
    line.extend(fields! { partition => last_leader, adding, removing, offline, is_recovering, awaited_disk });
    let log_end = |it: ReplicaEnd| {
        let mut fields = fields! { it => broker, is_absent };
        fields.extend(it.end.into_iter().flat_map(|end| fields! { end => last_epoch, offset, is_damaged }));
        fields
    };
    with(line, "log_ends", Value::objects(partition.log_ends, log_end))
}

fn with(mut fields: Fields, name: &'static str, value: Value) -> Fields {
    fields.push((name, value));
    fields
}
