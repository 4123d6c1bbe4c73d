//! Tracks the size of an image's snapshot. Replaying a record adjusts the total by measuring only what the
//! record touches.

use super::records::{
    self, BrokerConfigsRecord, ConfigEntry, GroupConfigsRecord, PartitionState, RemoveScramCredentialRecord,
    TopicRecord,
};
use super::{ClientQuotasRecord, Configs, Image, Partition, Record, Topic};
use crate::security::sasl::ScramCredential;
use crate::wire::{Encoder, Message};

/// The most that a record about a topic takes besides its list: the envelope, the topic id, and two lengths.
const TOPIC_RECORD_BYTES: usize = 32;
/// A partition's index, and the end of the struct around it.
const PARTITION_STATE_BYTES: usize = 5;

impl Image {
    /// The size of the image's snapshot, to within a few bytes for each topic.
    pub fn size(&self) -> usize {
        self.size
    }

    /// How many bytes `record` would add to [`Self::size`].
    pub fn growth(&self, record: &Record) -> usize {
        let after = match record {
            Record::TopicConfigs(record) => topic_configs_size(&ConfigEntry::map(&record.configs)),
            Record::Partitions(record) => PartitionState::size_of(&record.partitions),
            Record::Topic(record) => empty_topic_size(record.clone()),
            record => record_size(record.clone()),
        };
        after.saturating_sub(self.size_of_subject(record))
    }

    /// The current size of whatever `record` sets or removes.
    pub(super) fn size_of_subject(&self, record: &Record) -> usize {
        let size = match record {
            Record::Cluster(_) | Record::ProducerIds(_) | Record::MetadataVersion(_) => None,
            Record::Broker(super::Broker { id, .. })
            | Record::RemoveBroker(records::RemoveBrokerRecord { id }) => {
                self.broker(*id).map(|broker| record_size(Record::Broker(broker.clone())))
            }
            Record::Acl(acl) | Record::RemoveAcl(acl) => {
                self.acls.contains(acl).then(|| record_size(Record::Acl(acl.clone())))
            }
            Record::ScramCredential(ScramCredential { user, mechanism, .. })
            | Record::RemoveScramCredential(RemoveScramCredentialRecord { user, mechanism }) => {
                let credential = self.scram.get(&(*mechanism, user.clone()));
                credential.map(|credential| {
                    record_size(Record::ScramCredential(ScramCredential::clone(credential)))
                })
            }
            Record::ClientQuotas(ClientQuotasRecord { entity, .. }) => {
                let record = ClientQuotasRecord {
                    entity: entity.clone(),
                    quotas: self.client_quotas.of(entity).into(),
                };
                (!record.quotas.is_empty()).then(|| record_size(Record::ClientQuotas(record)))
            }
            &Record::BrokerConfigs(BrokerConfigsRecord { broker, .. }) => {
                let configs = self.broker_configs.get(&broker).map(|configs| ConfigEntry::list(configs));
                configs.map(|configs| {
                    record_size(Record::BrokerConfigs(BrokerConfigsRecord { broker, configs }))
                })
            }
            Record::GroupConfigs(GroupConfigsRecord { group, .. }) => {
                self.group_configs.get(group).map(|configs| {
                    let group = group.clone();
                    let configs = ConfigEntry::list(configs);
                    record_size(Record::GroupConfigs(GroupConfigsRecord { group, configs }))
                })
            }
            Record::Topic(TopicRecord { topic_id, .. })
            | Record::RemoveTopic(records::RemoveTopicRecord { topic_id }) => {
                self.topic_by_id(*topic_id).map(|topic| topic_size(topic))
            }
            Record::TopicConfigs(record) => {
                self.topic_by_id(record.topic_id).map(|topic| topic_configs_size(&topic.configs))
            }
            Record::Partitions(record) => self.topic_by_id(record.topic_id).map(|topic| {
                let mut indexes: Vec<_> = record.partitions.iter().map(|state| state.index).collect();
                indexes.sort_unstable();
                indexes.dedup();
                partitions_size(indexes.into_iter().filter_map(|index| topic.partition(index)))
            }),
        };
        size.unwrap_or(0)
    }
}

impl PartitionState {
    /// How many bytes `states` add to [`Image::size`].
    pub fn size_of(states: &[Self]) -> usize {
        partitions_size(states.iter().map(|state| &state.partition))
    }
}

fn record_size(record: Record) -> usize {
    records::encode([record]).len()
}

fn empty_topic_size(record: TopicRecord) -> usize {
    record_size(Record::Topic(record)) + TOPIC_RECORD_BYTES
}

fn topic_size(topic: &Topic) -> usize {
    empty_topic_size(TopicRecord { name: topic.name.clone(), topic_id: topic.id })
        + topic_configs_size(&topic.configs)
        + partitions_size(topic.iter().map(|(_, partition)| partition))
}

fn topic_configs_size(configs: &Configs) -> usize {
    // Two lengths of up to three bytes, and the end of the struct.
    let settings = configs.iter().map(|(name, value)| name.len() + value.len() + 7);
    if configs.is_empty() { 0 } else { TOPIC_RECORD_BYTES + settings.sum::<usize>() }
}

fn partitions_size<'a>(partitions: impl Iterator<Item = &'a Partition>) -> usize {
    let mut encoder = Encoder::default();
    let size = |partition: &Partition| {
        encoder.clear();
        partition.encode(&mut encoder, 0);
        encoder.len() + PARTITION_STATE_BYTES
    };
    partitions.map(size).sum()
}
