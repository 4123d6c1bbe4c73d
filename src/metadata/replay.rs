//! Replays records into an image, and turns an image back into the records of a snapshot.
//!
//! Kafka's counterparts are `MetadataDelta.replay` and `MetadataImage.write`.

use std::sync::Arc;

use bytes::Bytes;

use super::image::collision_key;
use super::records::{
    self, BrokerConfigsRecord, ClusterRecord, ConfigEntry, GroupConfigsRecord, MetadataVersionRecord,
    PartitionState, PartitionsRecord, ProducerIdsRecord, TopicConfigsRecord, TopicRecord,
};
use super::{Image, METADATA_VERSIONS, Record, RecordError, Topic};
use crate::wire::Uuid;

impl Image {
    /// The only way that an image changes. A record that fails leaves the image as it was.
    pub fn replay(&mut self, record: &Record) -> Result<(), RecordError> {
        let before = self.size_of_subject(record);
        self.apply(record)?;
        self.size = self.size + self.size_of_subject(record) - before;
        debug_assert_eq!(self.topics.len(), self.topics_by_id.len(), "each topic has one name and one id");
        Ok(())
    }

    fn apply(&mut self, record: &Record) -> Result<(), RecordError> {
        match record {
            Record::Cluster(record) => self.cluster_id = record.cluster_id.clone(),
            Record::Broker(broker) => drop(self.brokers.insert(broker.id, Arc::new(broker.clone()))),
            Record::Acl(acl) => Arc::make_mut(&mut self.acls).insert(acl),
            Record::RemoveAcl(acl) => Arc::make_mut(&mut self.acls).remove(acl),
            Record::ClientQuotas(record) => self.client_quotas.replay(record),
            Record::ScramCredential(credential) => {
                self.scram
                    .insert((credential.mechanism, credential.user.clone()), Arc::new(credential.detached()));
            }
            Record::RemoveScramCredential(record) => {
                drop(self.scram.remove(&(record.mechanism, record.user.clone())))
            }
            Record::Topic(record) => self.add_topic(record)?,
            Record::Partitions(record) => self.set_partitions(record)?,
            Record::RemoveTopic(record) => self.remove_topic(record.topic_id)?,
            Record::TopicConfigs(record) => {
                let configs = Arc::new(ConfigEntry::map(&record.configs));
                self.put_topic(Topic { configs, ..self.copy_topic(record.topic_id)? });
            }
            Record::BrokerConfigs(record) => {
                self.broker_configs.insert(record.broker, Arc::new(ConfigEntry::map(&record.configs)));
            }
            Record::GroupConfigs(GroupConfigsRecord { group, configs }) => drop(match &configs[..] {
                [] => self.group_configs.remove(group),
                configs => self.group_configs.insert(group.clone(), Arc::new(ConfigEntry::map(configs))),
            }),
            Record::ProducerIds(record) => self.next_producer_id = record.next_producer_id,
            Record::RemoveBroker(record) => drop(self.brokers.remove(&record.id)),
            &Record::MetadataVersion(MetadataVersionRecord { level }) => {
                if !METADATA_VERSIONS.contains(&level) {
                    return Err(RecordError::MetadataVersion(level));
                }
                self.metadata_version = Some(level);
            }
        }
        Ok(())
    }

    /// Replays the records of one entry of the log, or of a snapshot.
    pub fn replay_encoded(&mut self, records: Bytes) -> Result<(), RecordError> {
        records::decode(records).try_for_each(|record| self.replay(&record?))
    }

    /// The records that build this image from an empty one.
    pub fn snapshot(&self) -> impl Iterator<Item = Record> {
        let cluster = [
            Record::Cluster(ClusterRecord { cluster_id: self.cluster_id.clone() }),
            Record::ProducerIds(ProducerIdsRecord { next_producer_id: self.next_producer_id }),
        ];
        let version =
            self.metadata_version.map(|level| Record::MetadataVersion(MetadataVersionRecord { level }));
        let users = self.scram_credentials().cloned().map(Record::ScramCredential);
        let brokers = self.brokers().cloned().map(Record::Broker).chain(users);
        let acls = self.acls.iter().map(Record::Acl);
        let configs = self.broker_configs.iter().map(|(&broker, configs)| {
            Record::BrokerConfigs(BrokerConfigsRecord { broker, configs: ConfigEntry::list(configs) })
        });
        let configs = configs.chain(self.client_quotas.records().map(Record::ClientQuotas));
        let groups = self.group_configs.iter().map(|(group, configs)| {
            Record::GroupConfigs(GroupConfigsRecord {
                group: group.clone(),
                configs: ConfigEntry::list(configs),
            })
        });
        let topics = self.topics().flat_map(|topic| topic_records(topic));
        cluster
            .into_iter()
            .chain(version)
            .chain(brokers)
            .chain(acls)
            .chain(configs)
            .chain(groups)
            .chain(topics)
    }

    fn add_topic(&mut self, TopicRecord { name, topic_id }: &TopicRecord) -> Result<(), RecordError> {
        if self.topics.contains_key(name) || self.topics_by_id.contains_key(topic_id) {
            return Err(RecordError::DuplicateTopic(name.clone()));
        }
        self.put_topic(Topic { name: name.clone(), id: *topic_id, ..Topic::default() });
        if let Some(key) = collision_key(name) {
            self.names_by_collision_key.insert(key, name.clone());
        }
        Ok(())
    }

    fn set_partitions(&mut self, record: &PartitionsRecord) -> Result<(), RecordError> {
        let mut topic = self.copy_topic(record.topic_id)?;
        let mut distribution = self.distribution.clone();
        for PartitionState { index, partition } in record.partitions.iter().cloned() {
            match usize::try_from(index) {
                Ok(index) if index < topic.partitions.len() => {
                    distribution.replace(&topic.partitions[index], &partition);
                    topic.partitions[index] = partition;
                }
                Ok(index) if index == topic.partitions.len() => {
                    distribution.add(&partition);
                    topic.partitions.push(partition);
                }
                _ => return Err(RecordError::PartitionGap { topic: topic.name, index }),
            }
        }
        topic.partitions.shrink_to_fit();
        self.distribution = distribution;
        self.put_topic(topic);
        Ok(())
    }

    fn remove_topic(&mut self, id: Uuid) -> Result<(), RecordError> {
        let topic = self.topics_by_id.remove(&id).ok_or(RecordError::UnknownTopic(id))?;
        self.topics.remove(&topic.name);
        topic.partitions.iter().for_each(|partition| self.distribution.remove(partition));
        if let Some(key) = collision_key(&topic.name) {
            self.names_by_collision_key.remove(&key);
        }
        Ok(())
    }

    fn copy_topic(&self, id: Uuid) -> Result<Topic, RecordError> {
        self.topic_by_id(id).map(|topic| Topic::clone(topic)).ok_or(RecordError::UnknownTopic(id))
    }

    fn put_topic(&mut self, topic: Topic) {
        let topic = Arc::new(topic);
        self.topics.insert(topic.name.clone(), topic.clone());
        self.topics_by_id.insert(topic.id, topic);
    }
}

fn topic_records(topic: &Topic) -> impl Iterator<Item = Record> + use<> {
    let topic_id = topic.id;
    let configs = TopicConfigsRecord { topic_id, configs: ConfigEntry::list(&topic.configs) };
    let partitions = topic.iter().map(|(id, partition)| PartitionState::new(id.index, partition)).collect();
    [
        Some(Record::Topic(TopicRecord { name: topic.name.clone(), topic_id })),
        (!configs.configs.is_empty()).then_some(Record::TopicConfigs(configs)),
        Some(Record::Partitions(PartitionsRecord { topic_id, partitions })),
    ]
    .into_iter()
    .flatten()
}
