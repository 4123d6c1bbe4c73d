//! Makes this core's set of partitions match a new image. Kafka's `ReplicaManager.applyDelta`.
//!
//! Only what differs from the last image that was applied is visited (KIP-631).

use std::cell::LazyCell;
use std::rc::Rc;
use std::sync::Arc;

use super::ReplicaManager;
use super::hosted::PartitionRef;
use crate::log::{LogConfig, PartitionName};
use crate::metadata::{BrokerId, Configs, Image, PartitionId, Topic, TopicChange};

/// What has changed that may concern any topic.
struct ClusterChanges {
    has_new_defaults: bool,
    /// The brokers whose registrations have changed, if they have any replicas.
    brokers: Vec<BrokerId>,
}

impl ReplicaManager {
    /// Lets go of the partitions that this core no longer owns, and returns them for their logs to be removed.
    /// With no image `applied`, every partition is looked at.
    pub fn remove_unassigned(self: &Rc<Self>, applied: Option<&Image>) -> Vec<PartitionRef> {
        let image = self.core.image();
        let candidates: Vec<_> = match applied {
            Some(applied) => {
                let changed = image.topic_changes(applied).filter_map(|change| change.before);
                changed.flat_map(|topic| topic.iter()).map(|(id, _)| id).collect()
            }
            None => self.partitions.borrow().keys().copied().collect(),
        };
        let unowned = candidates.into_iter().filter(|&id| !self.hosts(id));
        let removed: Vec<_> = unowned.filter_map(|id| self.partitions.borrow_mut().remove(&id)).collect();
        for partition in &removed {
            if partition.borrow().arriving_from().is_some() {
                // A stand-in has no log. Whichever core has that removes it.
                partition.borrow_mut().dir = None;
            }
            // Requests that wait on a reassigned partition must get NOT_LEADER_OR_FOLLOWER, since it still exists.
            if let Some(assigned) = image.partition(partition.id()) {
                self.update(partition, assigned);
            }
        }
        removed
    }

    /// Updates the settings and roles of this core's partitions. Returns the new ones, whose logs are not open.
    pub fn apply_delta(self: &Rc<Self>, applied: &Image) -> Vec<PartitionRef> {
        let image = self.core.image();
        let changes = ClusterChanges {
            has_new_defaults: self.has_new_topic_defaults(applied, &image),
            brokers: image
                .changed_brokers(applied)
                .filter(|&id| image.distribution().has_replicas_on(id))
                .collect(),
        };
        let topics: Vec<_> = if changes.has_new_defaults || !changes.brokers.is_empty() {
            image
                .topics()
                .map(|topic| TopicChange { before: applied.topic_by_id(topic.id), after: Some(topic) })
                .collect()
        } else {
            image.topic_changes(applied).collect()
        };
        let mut added = Vec::new();
        for TopicChange { before, after } in topics {
            if let Some(topic) = after {
                self.apply_topic(before.map(Arc::as_ref), topic, &image, &changes, &mut added);
            }
        }
        self.count_partitions();
        added
    }

    /// A partition that is leaving follows the images here until it has left.
    fn hosts(&self, id: PartitionId) -> bool {
        let is_leaving =
            || self.partitions.borrow().get(&id).is_some_and(|partition| partition.borrow().is_leaving());
        self.core.owner(id).is_some_and(|owner| owner == self.core.id || is_leaving())
    }

    /// Most of a broker's settings, such as its throttles, are no topic's default.
    fn has_new_topic_defaults(&self, before: &Image, image: &Image) -> bool {
        let scopes = [Some(self.core.config.node_id), None];
        let none = Configs::new();
        let defaults = |image| self.core.layers(image).describe_topic(&none).map(|setting| setting.value);
        scopes.iter().any(|&scope| before.broker_configs(scope) != image.broker_configs(scope))
            && defaults(before).ne(defaults(image))
    }

    fn apply_topic(
        self: &Rc<Self>,
        before: Option<&Topic>,
        topic: &Topic,
        image: &Image,
        changes: &ClusterChanges,
        added: &mut Vec<PartitionRef>,
    ) {
        let config = LazyCell::new(|| Rc::new(self.core.layers(image).topic(&topic.configs)));
        let has_new_config =
            changes.has_new_defaults || before.is_none_or(|before| before.configs != topic.configs);
        for (id, assigned) in topic.iter().filter(|&(id, _)| self.hosts(id)) {
            let Ok(partition) = self.get(id) else {
                let name = PartitionName { topic: topic.name.clone(), index: id.index };
                let partition = PartitionRef::new(id, name, config.clone(), assigned);
                self.partitions.borrow_mut().insert(id, partition.clone());
                added.push(partition);
                continue;
            };
            if has_new_config {
                let _ = partition.with_replica(|replica| {
                    replica.log.reconfigure(LogConfig::of(&config, self.core.runtime.random()));
                });
                partition.borrow_mut().config = config.clone();
            }
            // A follower that is caught up rejoins the ISR when its broker is unfenced, though it fetches nothing.
            let has_new_followers = assigned.leader == self.core.config.node_id
                && assigned.replicas.iter().any(|id| changes.brokers.contains(id));
            let was_assigned = before.and_then(|before| before.partition(id.index));
            if has_new_config || has_new_followers || was_assigned != Some(assigned) {
                self.update(&partition, assigned);
            }
        }
    }
}
