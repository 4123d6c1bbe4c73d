//! Takes the newest metadata image, and the newest news of the quorum, from the first core to every core.
//!
//! Kafka's `MetadataLoader`. Images come from Raft, or from observing the quorum while Raft has no leader. Both
//! give only what is committed, so whichever is further on is right.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tracing::info;

use super::quorum_view::{AnnounceQuorum, Controllers};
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
    controllers: RefCell<Arc<Controllers>>,
    on_published: RefCell<Vec<Box<dyn FnOnce()>>>,
    changed: Signal,
}

/// Tells this process's broker registration from any other. Without one, the broker acts on no partition.
#[derive(Default)]
pub struct OwnRegistration {
    pub incarnation: Cell<Option<Uuid>>,
    /// The epoch of an earlier process, which a node with no room for a new registration serves under.
    pub borrowed_epoch: Cell<Option<i64>>,
}

impl OwnRegistration {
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

    pub fn controllers(&self) -> Arc<Controllers> {
        self.controllers.borrow().clone()
    }

    pub fn offer_image(&self, image: &Image, origin: Origin) {
        if image.index() > self.image.borrow().index() && origin.agrees_with(self.origin.get()) {
            self.image.replace(Arc::new(image.clone()));
            self.origin.set(origin);
            self.changed.raise();
        }
    }

    pub fn offer_controllers(&self, controllers: Controllers) {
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

    /// Images that come while one is being published are skipped, all but the newest.
    pub async fn run(self: Rc<Self>) {
        let mut published = (0, Arc::default());
        loop {
            self.changed.wait().await;
            let (image, _) = self.image();
            let controllers = self.controllers();
            let replies = self.on_published.take();
            let index = image.index();
            if index > published.0 && self.publish(image).await == Err(Stopped) {
                return;
            }
            if (index, &controllers) != (published.0, &published.1) {
                for core in self.core.cores() {
                    self.sender.tell(core, AnnounceQuorum { index, controllers: controllers.clone() });
                }
                published = (index, controllers);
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
