//! The cluster's metadata at one point in the metadata log. Kafka's counterpart is `MetadataImage`.

use std::sync::Arc;

use imbl::OrdMap;

use super::{
    Acls, Broker, BrokerId, ClientQuotas, Configs, Endpoint, METADATA_VERSIONS, Partition, PartitionId,
    ReplicaDistribution, Topic,
};
use crate::security::sasl::ScramCredential;
use crate::wire::{Str, Uuid};

/// Cloning an image costs the same at any size, and the clone shares whatever it does not change:
/// a topic or a set of configs that is the same `Arc` in two images is unchanged between them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Image {
    pub(super) index: u64,
    pub(super) cluster_id: Str,
    pub(super) metadata_version: Option<i16>,
    pub(super) brokers: OrdMap<BrokerId, Arc<Broker>>,
    pub(super) acls: Arc<Acls>,
    pub(super) topics: OrdMap<Str, Arc<Topic>>,
    pub(super) topics_by_id: OrdMap<Uuid, Arc<Topic>>,
    pub(super) names_by_collision_key: OrdMap<Str, Str>,
    pub(super) distribution: ReplicaDistribution,
    pub(super) client_quotas: ClientQuotas,
    /// By mechanism and user.
    pub(super) scram: OrdMap<(i8, Str), Arc<ScramCredential>>,
    /// `None` holds the defaults for every broker.
    pub(super) broker_configs: OrdMap<Option<BrokerId>, Arc<Configs>>,
    /// Only for groups that have configs. Configs can be set before their group exists, and outlast it.
    pub(super) group_configs: OrdMap<Str, Arc<Configs>>,
    pub(super) next_producer_id: i64,
    pub(super) size: usize,
}

impl Image {
    /// The index of the last entry of the metadata log that the image includes.
    pub fn index(&self) -> u64 {
        self.index
    }

    pub fn set_index(&mut self, index: u64) {
        self.index = index;
    }

    pub fn cluster_id(&self) -> &Str {
        &self.cluster_id
    }

    /// The lowest supported level, until a record raises it.
    pub fn metadata_version(&self) -> i16 {
        self.metadata_version.unwrap_or(*METADATA_VERSIONS.start())
    }

    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(&id).map(Arc::as_ref)
    }

    /// Whether a broker is registered, and may lead partitions and be in ISRs.
    pub fn is_usable(&self, id: BrokerId) -> bool {
        self.broker(id).is_some_and(Broker::is_usable)
    }

    /// In order of id, including fenced brokers.
    pub fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values().map(Arc::as_ref)
    }

    /// The brokers that have this listener, each with its endpoint.
    pub fn brokers_on(&self, listener: &str) -> impl Iterator<Item = (&Broker, &Endpoint)> {
        self.brokers().filter_map(move |broker| Some((broker, broker.endpoint(listener)?)))
    }

    /// Returns the same `Arc` for as long as no ACL changes.
    pub fn acls(&self) -> &Arc<Acls> {
        &self.acls
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        note_visit();
        self.topics.get(name)
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<&Arc<Topic>> {
        note_visit();
        self.topics_by_id.get(&id)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.values().inspect(|_| note_visit())
    }

    pub fn distribution(&self) -> &ReplicaDistribution {
        &self.distribution
    }

    /// In order of name, from `first` on.
    pub fn topics_from(&self, first: &Str) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.range(first.clone()..).map(|(_, topic)| topic)
    }

    /// The topic whose name is `name` if '.' and '_' are not told apart, as in Kafka's metrics.
    pub fn colliding_topic(&self, name: &str) -> Option<&Str> {
        self.names_by_collision_key.get(&collision_key(name)?)
    }

    /// The id of the partition that a client names, if there is one.
    pub fn partition_id(&self, topic: &str, index: i32) -> Option<PartitionId> {
        let topic = self.topic(topic)?;
        topic.partition(index).map(|_| PartitionId { topic: topic.id, index })
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// The dynamic configs of one broker or, for `None`, the cluster's defaults for them all.
    pub fn broker_configs(&self, broker: Option<BrokerId>) -> &Configs {
        static EMPTY: Configs = Configs::new();
        self.broker_configs.get(&broker).map_or(&EMPTY, Arc::as_ref)
    }

    pub fn client_quotas(&self) -> &ClientQuotas {
        &self.client_quotas
    }

    pub fn group_configs(&self, group: &str) -> &Configs {
        static EMPTY: Configs = Configs::new();
        self.group_configs.get(group).map_or(&EMPTY, Arc::as_ref)
    }

    pub fn groups_with_configs(&self) -> impl Iterator<Item = &Str> {
        self.group_configs.keys()
    }

    /// The lowest producer id that no broker has been given.
    pub fn next_producer_id(&self) -> i64 {
        self.next_producer_id
    }
}

/// Topic names that differ only in `.` and `_` collide, and share a key. A name with neither has none.
pub(super) fn collision_key(name: &str) -> Option<Str> {
    name.contains(['.', '_']).then(|| name.replace('.', "_").into())
}

#[cfg(test)]
thread_local! {
    static VISITS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// How often this thread has looked at a topic, which is how tests measure work.
#[cfg(test)]
pub fn visits() -> usize {
    VISITS.get()
}

pub(super) fn note_visit() {
    #[cfg(test)]
    VISITS.set(VISITS.get() + 1);
}
