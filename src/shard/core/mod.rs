//! What every service on a core shares: the runtime, the settings, the metrics and the newest metadata image.
//!
//! [`Core`] holds no partition and runs no task of its own. Its image plays the part of Kafka's `MetadataCache`.

mod by_core;
mod codecs;
mod events;
mod messaging;
mod own_replicas;
mod placement;
mod request_time;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::by_core::ByCore;
pub use self::events::Events;
pub(super) use self::messaging::sends;
pub use self::messaging::{Answer, Ask, Handler, ReplyTo, Responder, Sends, Stopped};
pub use self::placement::{Handover, Placement};

use self::request_time::RequestTime;
use crate::config::{BrokerConfig, Layers};
use crate::metadata::{Image, PartitionId};
use crate::metrics::{Metrics, TopicTraffic};
use crate::partition::Throttles;
use crate::quota::Quotas;
use crate::runtime::{CoreId, CoreLoad, Runtime, Semaphore, TaskQueue};
use crate::security::Keyring;
use crate::wire::{Str, Uuid};

/// The core that runs the controller and accepts connections.
pub const FIRST_CORE: CoreId = CoreId(0);

pub struct Core {
    pub id: CoreId,
    pub runtime: Rc<dyn Runtime>,
    pub config: Arc<BrokerConfig>,
    pub keyring: Arc<Keyring>,
    pub metrics: Metrics,
    pub quotas: Quotas,
    pub request_time: RequestTime,
    /// For responses that describe the whole image, which no request's size accounts for.
    pub whole_image_turns: Semaphore,
    count: usize,
    metadata: RefCell<CoreMetadata>,
    /// Kafka's `BrokerTopicStats`. A topic has an entry for as long as it exists.
    traffic: RefCell<FxHashMap<Uuid, TopicTraffic>>,
}

/// An image, and what the first core has derived from it for all the cores.
#[derive(Clone)]
pub struct CoreMetadata {
    pub image: Arc<Image>,
    /// `None` unless the image holds this process's own registration.
    pub broker_epoch: Option<i64>,
    pub placement: Arc<Placement>,
    pub throttles: Arc<Throttles>,
}

impl Core {
    pub fn new(
        id: CoreId,
        count: usize,
        runtime: Rc<dyn Runtime>,
        config: Arc<BrokerConfig>,
        keyring: Arc<Keyring>,
    ) -> Rc<Self> {
        let metadata = CoreMetadata {
            image: Arc::default(),
            broker_epoch: None,
            placement: Arc::default(),
            throttles: Arc::new(Throttles::new(runtime.now())),
        };
        Rc::new(Self {
            id,
            quotas: Quotas::new(config.limits.quota_windows),
            request_time: RequestTime::new(runtime.clone()),
            runtime,
            config,
            keyring,
            metrics: Metrics::default(),
            whole_image_turns: Semaphore::new(2),
            count,
            metadata: RefCell::new(metadata),
            traffic: RefCell::default(),
        })
    }

    /// Every core of this node.
    pub fn cores(&self) -> impl ExactSizeIterator<Item = CoreId> + use<> {
        (0..self.count).map(CoreId)
    }

    /// How busy any core has just been. It costs no message.
    pub fn load(&self, core: CoreId) -> CoreLoad {
        self.runtime.load(core)
    }

    pub fn image(&self) -> Arc<Image> {
        self.metadata.borrow().image.clone()
    }

    /// Cheaper than [`Self::image`], which counts a reference atomically. Never hold it across an await.
    pub fn borrow_image(&self) -> Ref<'_, Image> {
        Ref::map(self.metadata.borrow(), |metadata| &*metadata.image)
    }

    /// `None` unless the image holds this process's own registration.
    pub fn broker_epoch(&self) -> Option<i64> {
        self.metadata.borrow().broker_epoch
    }

    pub fn placement(&self) -> Arc<Placement> {
        self.metadata.borrow().placement.clone()
    }

    /// How many replicas this broker has. It spares [`Self::placement`]'s reference count, which all the cores share.
    pub fn replica_count(&self) -> usize {
        self.metadata.borrow().placement.total()
    }

    /// The core that holds this broker's replica of a partition, if there is one.
    pub fn owner(&self, partition: PartitionId) -> Option<CoreId> {
        self.metadata.borrow().placement.owner(partition)
    }

    /// The replication throttles, which all the cores spend from.
    pub fn throttles(&self) -> Arc<Throttles> {
        self.metadata.borrow().throttles.clone()
    }

    /// The settings of this broker, with the dynamic ones in `image` on top.
    pub fn layers<'a>(&'a self, image: &'a Image) -> Layers<'a> {
        self.config.layers(image.broker_configs(Some(self.config.node_id)), image.broker_configs(None))
    }

    /// Returns what `metadata` replaces.
    pub fn install(&self, metadata: CoreMetadata) -> CoreMetadata {
        // A shallow copy, so that the reference count that requests write is this core's own.
        let image = Arc::new(Image::clone(&metadata.image));
        let before = self.metadata.replace(CoreMetadata { image, ..metadata });
        let image = self.borrow_image();
        debug_assert!(image.index() >= before.image.index(), "an image never goes back");
        for topic in image.deleted_topics(&before.image) {
            self.traffic.borrow_mut().remove(&topic.id);
        }
        before
    }

    /// For a placement of the image that this core has.
    pub fn install_placement(&self, placement: Arc<Placement>) {
        self.metadata.borrow_mut().placement = placement;
    }

    /// The topic must have come from an image, so that clients cannot invent entries.
    pub fn count_traffic(&self, topic: Uuid, count: impl FnOnce(&mut TopicTraffic)) {
        count(self.traffic.borrow_mut().entry(topic).or_default());
    }

    pub async fn traffic_by_name(&self) -> Vec<(Str, TopicTraffic)> {
        let image = self.image();
        let traffic = self.traffic.borrow().clone();
        let mut named = Vec::new();
        self.for_each(traffic, |(id, traffic)| match image.topic_by_id(id) {
            Some(topic) => named.push((topic.name.clone(), traffic)),
            // A request that outlasted its topic has counted it again.
            None => drop(self.traffic.borrow_mut().remove(&id)),
        })
        .await;
        named
    }

    /// Starts a task that a client or a follower may be waiting for.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.runtime.spawn(TaskQueue::Requests, task);
    }

    /// Starts a task that gets only a small share of a busy core.
    pub fn spawn_background(&self, task: impl Future<Output = ()> + 'static) {
        self.runtime.spawn(TaskQueue::Background, task);
    }

    /// Visits any number of items without holding up the core's other tasks.
    pub async fn for_each<T>(&self, items: impl IntoIterator<Item = T>, mut visit: impl FnMut(T)) {
        for item in items {
            visit(item);
            self.runtime.yield_if_needed().await;
        }
    }
}
