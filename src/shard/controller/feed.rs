//! The newest image and the newest word on the quorum, on their way from the first core to every core.
//!
//! They come from Raft, or from observing the quorum while Raft has no leader. Both give only what is
//! committed, so whichever is further on is right.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tracing::info;

use super::{Announce, Controllers};
use crate::metadata::Image;
use crate::quorum::Origin;
use crate::runtime::Signal;
use crate::shard::{Shard, Stopped};

#[derive(Default)]
pub(super) struct Feed {
    image: RefCell<Arc<Image>>,
    origin: Cell<Origin>,
    controllers: RefCell<Arc<Controllers>>,
    replies: RefCell<Vec<Box<dyn FnOnce()>>>,
    changed: Signal,
    /// Whether Raft has no leader for this node to follow.
    is_adrift: Cell<bool>,
    drift_changed: Signal,
}

impl Feed {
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
        self.replies.borrow_mut().push(Box::new(reply));
        self.changed.raise();
    }

    pub fn set_adrift(&self, is_adrift: bool) {
        if self.is_adrift.replace(is_adrift) != is_adrift {
            self.drift_changed.raise();
        }
    }

    /// For one task only.
    pub async fn until_adrift_is(&self, wanted: bool) {
        while self.is_adrift.get() != wanted {
            self.drift_changed.wait().await;
        }
    }
}

impl Shard {
    /// Images that come while one is being published are skipped, all but the newest.
    pub(super) async fn publish_feed(self: Rc<Self>) {
        let feed = &self.controller.feed;
        let mut published = (0, Arc::default());
        loop {
            feed.changed.wait().await;
            let ((image, _), controllers, replies) = (feed.image(), feed.controllers(), feed.replies.take());
            let index = image.index();
            if index > published.0 && self.publish(image).await == Err(Stopped) {
                return;
            }
            if (index, &controllers) != (published.0, &published.1) {
                self.cores()
                    .for_each(|core| self.tell(core, Announce { index, controllers: controllers.clone() }));
                published = (index, controllers);
            }
            replies.into_iter().for_each(|reply| reply());
        }
    }
}
