//! Spreads each new image to every core, which then makes what it runs match it.

use std::cell::{LazyCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::hosted::{Handle, Hosted, State};
use super::placement::Placement;
use super::{Ask, FIRST_CORE, Responder, Shard, Stopped};
use crate::config::{Layers, TopicConfig};
use crate::log::{LogConfig, PartitionName};
use crate::metadata::{BrokerId, Configs, Image, Partition, PartitionId, Topic, TopicChange};
use crate::partition::Throttles;
use crate::quota::Buckets;

pub struct Install {
    image: Arc<Image>,
    /// Of this process's registration, if the image holds that.
    broker_epoch: Option<i64>,
    placement: Arc<Placement>,
    throttles: Arc<Throttles>,
    buckets: Arc<Buckets>,
}

impl Ask for Install {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        let before = shard.image.replace(self.image.clone());
        let was_registered = shard.membership.epoch.replace(self.broker_epoch).is_some();
        shard.throttles.replace(self.throttles);
        shard.reconcile_acls(&before);
        shard.forget_traffic_of_deleted(&before, &self.image);
        shard.quotas.install(self.image.client_quotas(), self.buckets);
        // Any other image is stale, or speaks of another broker that has this one's id.
        if self.broker_epoch.is_some() {
            shard.placement.replace(self.placement);
            let reconciled = was_registered.then_some(&*before);
            shard.reconcile_partitions(reconciled, &self.image);
            shard.resume_fetchers_if_unfenced(reconciled.unwrap_or(&Image::default()));
            shard.reconcile_coordinators();
        }
        reply.send(());
    }
}

impl Shard {
    /// Returns once every core that is not stuck routes by `image`. Only one core may publish.
    pub async fn publish(self: &Rc<Self>, image: Arc<Image>) -> Result<(), Stopped> {
        let broker_epoch = self.registration_in(&image).map(|broker| broker.epoch);
        let mut placement = self.placement.borrow().clone();
        if broker_epoch.is_some() {
            placement = Arc::new(placement.next(&image, self.config.node_id, self.cores().len()));
        }
        self.ask_running(|| Install {
            image: image.clone(),
            broker_epoch,
            placement: placement.clone(),
            throttles: self.throttles(),
            buckets: self.quotas.buckets(),
        })
        .await
        .map(drop)
    }

    /// Only what differs from the image that was last `reconciled` needs a look.
    fn reconcile_partitions(self: &Rc<Self>, reconciled: Option<&Image>, image: &Image) {
        let nothing = Image::default();
        let before = reconciled.unwrap_or(&nothing);
        let changed: Vec<_> = image.topic_changes(before).collect();
        let suspects: Vec<_> = match reconciled {
            Some(_) => {
                changed.iter().filter_map(|it| it.before).flat_map(|it| it.iter()).map(|(id, _)| id).collect()
            }
            None => self.partitions.borrow().keys().copied().collect(),
        };
        self.remove_unwanted(suspects, image);
        if self.core() == FIRST_CORE {
            let rates = self.layers(image).throttled_rates();
            self.throttles().leader.set_rate(rates.leader);
            self.throttles().moves.set_rate(rates.moves);
            self.throttles().follower.set_rate(rates.follower);
        }
        let changes = Changes {
            defaults: self.has_new_topic_defaults(before, image),
            brokers: image
                .changed_brokers(before)
                .filter(|&id| image.distribution().has_replicas_on(id))
                .collect(),
        };
        let topics = if changes.defaults || !changes.brokers.is_empty() {
            image
                .topics()
                .map(|it| TopicChange { before: before.topic_by_id(it.id), after: Some(it) })
                .collect()
        } else {
            changed
        };
        let mut added = Vec::new();
        for TopicChange { before, after } in topics {
            if let Some(topic) = after {
                self.reconcile_topic(before.map(Arc::as_ref), topic, image, &changes, &mut added);
            }
        }
        self.open_partitions(added);
        self.metrics.counts.partitions.set(self.partitions.borrow().len());
    }

    /// Most of a broker's settings, such as its throttles, are no topic's default.
    fn has_new_topic_defaults(&self, before: &Image, image: &Image) -> bool {
        let (scopes, none) = ([Some(self.config.node_id), None], Configs::new());
        let defaults = |image| self.layers(image).describe_topic(&none).map(|setting| setting.value);
        scopes.iter().any(|&scope| before.broker_configs(scope) != image.broker_configs(scope))
            && defaults(before).ne(defaults(image))
    }

    fn remove_unwanted(self: &Rc<Self>, suspects: Vec<PartitionId>, image: &Image) {
        let unwanted = suspects.into_iter().filter(|&id| self.owner(id) != Some(self.core()));
        let removed: Vec<_> = unwanted.filter_map(|id| self.partitions.borrow_mut().remove(&id)).collect();
        for handle in &removed {
            // Those who wait on one that has only moved away must not hear that it is gone.
            let id = handle.borrow().id;
            image.partition(id).into_iter().for_each(|partition| self.update(handle, partition));
        }
        self.remove_partitions(removed);
    }

    pub(super) fn layers<'a>(&'a self, image: &'a Image) -> Layers<'a> {
        self.config.layers(image.broker_configs(Some(self.config.node_id)), image.broker_configs(None))
    }

    fn reconcile_topic(
        self: &Rc<Self>,
        before: Option<&Topic>,
        topic: &Topic,
        image: &Image,
        changes: &Changes,
        added: &mut Vec<Handle>,
    ) {
        let config = LazyCell::new(|| Rc::new(self.layers(image).topic(&topic.configs)));
        let has_new_config = changes.defaults || before.is_none_or(|before| before.configs != topic.configs);
        for (id, partition) in topic.iter().filter(|&(id, _)| self.owner(id) == Some(self.core())) {
            let Ok(handle) = self.hosted(id) else {
                let name = PartitionName { topic: topic.name.clone(), index: id.index };
                let handle = Rc::new(RefCell::new(Hosted::new(id, name, config.clone(), partition)));
                self.partitions.borrow_mut().insert(id, handle.clone());
                added.push(handle);
                continue;
            };
            if has_new_config {
                self.reconfigure(&handle, config.clone());
            }
            // A follower that is level gets back in sync when it is unfenced, though it fetches nothing.
            let has_new_followers = partition.leader == self.config.node_id
                && partition.replicas.iter().any(|id| changes.brokers.contains(id));
            if has_new_config
                || has_new_followers
                || before.and_then(|it| it.partition(id.index)) != Some(partition)
            {
                self.update(&handle, partition);
            }
        }
    }

    fn reconfigure(&self, handle: &Handle, config: Rc<TopicConfig>) {
        let mut hosted = handle.borrow_mut();
        if let State::Online(replica) = &mut hosted.state {
            replica.log.reconfigure(LogConfig::of(&config, self.runtime.random()));
        }
        hosted.config = config;
    }

    fn update(self: &Rc<Self>, handle: &Handle, &Partition { leader, leader_epoch, .. }: &Partition) {
        let mut hosted = handle.borrow_mut();
        let has_new_leader = (hosted.leader, hosted.leader_epoch) != (leader, leader_epoch);
        (hosted.leader, hosted.leader_epoch) = (leader, leader_epoch);
        drop(hosted);
        self.change_role(handle);
        self.changed(handle);
        self.report_log_end_if_asked(handle);
        if has_new_leader {
            self.reconcile_fetchers(handle);
        }
    }
}

/// What has changed that may concern any topic.
struct Changes {
    defaults: bool,
    /// Only those that have replicas.
    brokers: Vec<BrokerId>,
}
