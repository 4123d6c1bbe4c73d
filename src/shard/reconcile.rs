//! Spreads each new image to every core, which then makes what it runs match it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::hosted::{Handle, Hosted, State};
use super::placement::Placement;
use super::writes::Writes;
use super::{Ask, FIRST_CORE, Responder, Shard, Stopped};
use crate::config::Layers;
use crate::log::{LogConfig, PartitionName};
use crate::metadata::{Image, Topic};
use crate::partition::Throttles;

pub struct Install {
    image: Arc<Image>,
    placement: Arc<Placement>,
    throttles: Arc<Throttles>,
}

impl Ask for Install {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        let before = shard.image.replace(self.image.clone());
        shard.broker_epoch.set(self.image.broker(shard.config.node_id).map(|broker| broker.epoch));
        shard.placement.replace(self.placement);
        shard.throttles.replace(self.throttles);
        shard.reconcile_partitions(&before, &self.image);
        shard.reconcile_groups();
        reply.send(());
    }
}

impl Shard {
    /// Returns once every core routes by `image`. Only one core may publish.
    pub async fn publish(self: &Rc<Self>, image: Arc<Image>) -> Result<(), Stopped> {
        let placement =
            Arc::new(self.placement.borrow().next(&image, self.config.node_id, self.cores().len()));
        self.ask_all(|| Install {
            image: image.clone(),
            placement: placement.clone(),
            throttles: self.throttles(),
        })
        .await
        .map(drop)
    }

    /// The image before only tells which topics need no look.
    fn reconcile_partitions(self: &Rc<Self>, before: &Image, image: &Image) {
        let differs = |topic: &Arc<Topic>, other: &Image| {
            other.topic_by_id(topic.id).is_none_or(|it| !Arc::ptr_eq(it, topic))
        };
        let unwanted = (before.topics().filter(|topic| differs(topic, image)))
            .flat_map(|topic| topic.iter().map(|(id, _)| id))
            .filter(|&id| self.owner(id).is_none());
        let removed: Vec<_> = unwanted.filter_map(|id| self.partitions.borrow_mut().remove(&id)).collect();
        self.remove_partitions(removed);

        let scopes = [Some(self.config.node_id), None];
        let has_new_defaults =
            scopes.iter().any(|&scope| before.broker_configs(scope) != image.broker_configs(scope));
        if self.core() == FIRST_CORE {
            let rates = self.layers(image).throttled_rates();
            self.throttles().leader.set_rate(rates.leader);
            self.throttles().follower.set_rate(rates.follower);
        }
        let mut added = Vec::new();
        for topic in image.topics().filter(|topic| has_new_defaults || differs(topic, before)) {
            self.reconcile_topic(topic, image, &mut added);
        }
        self.open_partitions(added);
        self.metrics.counts.partitions.set(self.partitions.borrow().len());
    }

    fn layers<'a>(&'a self, image: &'a Image) -> Layers<'a> {
        self.config.layers(image.broker_configs(Some(self.config.node_id)), image.broker_configs(None))
    }

    fn reconcile_topic(self: &Rc<Self>, topic: &Topic, image: &Image, added: &mut Vec<Handle>) {
        let layers = self.layers(image);
        let config = std::cell::LazyCell::new(|| Rc::new(layers.topic(&topic.configs)));
        for (id, partition) in topic.iter().filter(|&(id, _)| self.owner(id) == Some(self.core())) {
            let (config, leader, leader_epoch) =
                (Rc::clone(&config), partition.leader, partition.leader_epoch);
            if let Ok(handle) = self.hosted(id) {
                let mut hosted = handle.borrow_mut();
                if let State::Online(replica) = &mut hosted.state {
                    replica.log.reconfigure(LogConfig::of(&config, self.runtime.random()));
                }
                let has_new_leader = (hosted.leader, hosted.leader_epoch) != (leader, leader_epoch);
                (hosted.config, hosted.leader, hosted.leader_epoch) = (config, leader, leader_epoch);
                drop(hosted);
                if has_new_leader {
                    self.change_role(&handle);
                    self.reconcile_fetchers(&handle);
                }
                self.changed(&handle);
                continue;
            }
            let handle = Rc::new(RefCell::new(Hosted {
                id,
                name: PartitionName { topic: topic.name.clone(), index: id.index },
                config,
                leader,
                leader_epoch,
                dir: None,
                moving: None,
                state: State::Opening,
                writes: Writes::until_opened(),
                watches: Default::default(),
                sync_due: None,
                last_sync: None,
            }));
            self.partitions.borrow_mut().insert(id, handle.clone());
            added.push(handle);
        }
    }
}
