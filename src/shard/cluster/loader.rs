//! Publishes the newest metadata image, and what is known of the controllers, from the first core to every core.
//!
//! Kafka's `MetadataLoader` (KIP-631). Images come from Raft, or from observing the quorum while Raft has no
//! leader. Both give only committed records, so the image with the higher index wins.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tracing::info;

use super::quorum_view::{AnnounceQuorum, KnownControllers};
use crate::metadata::{BrokerId, Image};
use crate::quorum::Origin;
use crate::quota::Buckets;
use crate::runtime::Signal;
use crate::shard::core::{Ask, Core, CoreMetadata, FIRST_CORE, Stopped, sends};
use crate::shard::health::Health;
use crate::wire::Uuid;

sends!(LoaderSender: InstallImage, AnnounceQuorum);

/// Answered once the core routes by the image.
pub struct InstallImage {
    pub metadata: CoreMetadata,
    pub buckets: Arc<Buckets>,
}

impl Ask for InstallImage {
    type Reply = ();
}

pub struct MetadataLoader {
    core: Rc<Core>,
    health: Rc<Health>,
    sender: Rc<dyn LoaderSender>,
    pub registration: OwnRegistration,
    image: RefCell<Arc<Image>>,
    origin: Cell<Origin>,
    controllers: RefCell<Arc<KnownControllers>>,
    on_published: RefCell<Vec<Box<dyn FnOnce()>>>,
    changed: Signal,
}

/// Tells this process's broker registration from any other. Without one, the broker acts on no partition.
#[derive(Default)]
pub struct OwnRegistration {
    incarnation: Cell<Option<Uuid>>,
    borrowed_epoch: Cell<Option<i64>>,
}

impl OwnRegistration {
    pub fn set_incarnation(&self, incarnation: Option<Uuid>) {
        self.incarnation.set(incarnation);
    }

    /// The broker epoch of an earlier process, which a sole voter serves under while its disk has no room to
    /// record a new registration.
    pub fn borrowed_epoch(&self) -> Option<i64> {
        self.borrowed_epoch.get()
    }

    /// Returns whether this is the first epoch to be borrowed.
    pub fn borrow_epoch(&self, epoch: i64) -> bool {
        self.borrowed_epoch.replace(Some(epoch)).is_none()
    }

    /// `None` unless `image` holds this process's registration.
    fn epoch_in(&self, image: &Image, id: BrokerId) -> Option<i64> {
        let incarnation = self.incarnation.get()?;
        let broker = image.broker(id)?;
        (broker.incarnation == incarnation || Some(broker.epoch) == self.borrowed_epoch.get())
            .then_some(broker.epoch)
    }
}

impl MetadataLoader {
    pub fn new(core: &Rc<Core>, health: &Rc<Health>, sender: Rc<dyn LoaderSender>) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            health: health.clone(),
            sender,
            registration: OwnRegistration::default(),
            image: RefCell::default(),
            origin: Cell::default(),
            controllers: RefCell::default(),
            on_published: RefCell::default(),
            changed: Signal::default(),
        })
    }

    /// The newest that has been offered, which the cores may not have yet.
    pub fn image(&self) -> (Arc<Image>, Origin) {
        (self.image.borrow().clone(), self.origin.get())
    }

    pub fn controllers(&self) -> Arc<KnownControllers> {
        self.controllers.borrow().clone()
    }

    /// An image that is no newer than the last, or that is of another metadata log, is ignored.
    pub fn offer_image(&self, image: &Image, origin: Origin) {
        if image.index() > self.image.borrow().index() && origin.agrees_with(self.origin.get()) {
            self.image.replace(Arc::new(image.clone()));
            self.origin.set(origin);
            self.changed.raise();
        }
    }

    pub fn offer_controllers(&self, controllers: KnownControllers) {
        let before = self.controllers();
        if controllers == *before {
            return;
        }
        if let Some(node) = controllers.active.filter(|_| controllers.active != before.active)
            && (controllers.voters.len() > 1 || !controllers.is_active_here)
        {
            info!(node, term = controllers.term, "found the active controller");
        }
        self.controllers.replace(Arc::new(controllers));
        self.changed.raise();
    }

    /// Runs `reply` when every core has the image that has been offered.
    pub fn once_published(&self, reply: impl FnOnce() + 'static) {
        self.on_published.borrow_mut().push(Box::new(reply));
        self.changed.raise();
    }

    /// Of the images that are offered while one is being published, only the newest follows it.
    pub async fn run(self: Rc<Self>) {
        let mut published_index = 0;
        let mut published_controllers = Arc::default();
        loop {
            self.changed.wait().await;
            let (image, _) = self.image();
            let controllers = self.controllers();
            let replies = self.on_published.take();
            let index = image.index();
            debug_assert!(index >= published_index, "an offered image never goes back");
            if index > published_index && self.publish(image).await == Err(Stopped) {
                return;
            }
            if index != published_index || controllers != published_controllers {
                for core in self.core.cores() {
                    self.sender.tell(core, AnnounceQuorum { index, controllers: controllers.clone() });
                }
                published_index = index;
                published_controllers = controllers;
            }
            replies.into_iter().for_each(|reply| reply());
        }
    }

    /// Returns once every core that is not stuck routes by `image`.
    pub async fn publish(&self, image: Arc<Image>) -> Result<(), Stopped> {
        let core = &self.core;
        debug_assert_eq!(core.id, FIRST_CORE, "one core places the partitions for all");
        let broker_epoch = self.registration.epoch_in(&image, core.config.node_id);
        let mut placement = core.placement();
        if broker_epoch.is_some() {
            placement = Arc::new(placement.next(&image, core.config.node_id, core.cores().len()));
        }
        let metadata = CoreMetadata { image, broker_epoch, placement, throttles: core.throttles() };
        let install = || InstallImage { metadata: metadata.clone(), buckets: core.quotas.buckets() };
        self.health.ask_running(&*self.sender, install).await.map(drop)
    }
}
