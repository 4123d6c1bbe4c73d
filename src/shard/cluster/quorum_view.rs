//! What every core knows of the metadata quorum: which controller is active, and which image all the cores have.
//!
//! Kafka's `ControllerNodeProvider`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_lite::future::poll_fn;

use super::addresses::ControllerAddress;
use crate::metadata::{BrokerId, Image};
use crate::quorum::{Index, Member};
use crate::shard::core::{Ask, Core, Handler, ReplyTo};

/// The controllers as this node last knew them. The one that it takes for active may have been replaced.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KnownControllers {
    pub active: Option<BrokerId>,
    pub term: u64,
    /// Empty until this node has heard from the quorum.
    pub voters: Vec<Member>,
    /// Where this node reaches the active one, unless that is itself.
    pub(super) active_address: Option<ControllerAddress>,
    /// Comparing `active` with `node.id` would not do: a node that was given the same id may be the active one.
    pub(super) is_active_here: bool,
}

impl KnownControllers {
    pub fn voter(&self, id: BrokerId) -> Option<&Member> {
        self.voters.iter().find(|voter| voter.node_id == id)
    }
}

pub struct QuorumView {
    core: Rc<Core>,
    controllers: RefCell<Arc<KnownControllers>>,
    /// The index in the metadata log that every core's image has reached.
    index: Cell<Index>,
    waiting: RefCell<slab::Slab<Option<Waker>>>,
}

/// Sent once every core has installed the image at `index`.
pub struct AnnounceQuorum {
    pub(super) index: Index,
    pub(super) controllers: Arc<KnownControllers>,
}

impl Ask for AnnounceQuorum {
    type Reply = ();
}

impl Handler<AnnounceQuorum> for QuorumView {
    fn handle(self: &Rc<Self>, message: AnnounceQuorum, reply: ReplyTo<AnnounceQuorum>) {
        debug_assert!(message.index >= self.index.get(), "the index never goes back");
        self.index.set(message.index);
        self.controllers.replace(message.controllers);
        self.waiting.borrow_mut().iter_mut().filter_map(|(_, waker)| waker.take()).for_each(Waker::wake);
        reply.send(());
    }
}

impl QuorumView {
    pub(super) fn new(core: &Rc<Core>) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            controllers: RefCell::default(),
            index: Cell::default(),
            waiting: RefCell::default(),
        })
    }

    pub fn controllers(&self) -> Arc<KnownControllers> {
        self.controllers.borrow().clone()
    }

    /// By the time that this is true, the image holds all that earlier controllers committed.
    pub fn is_active_controller(&self) -> bool {
        self.controllers.borrow().is_active_here
    }

    /// Resolves when the image of every core has reached `index`.
    pub async fn await_index(&self, index: Index) {
        self.until(|| self.index.get() >= index).await;
    }

    /// Resolves when this core's image passes the test.
    pub async fn await_image(&self, is_met: impl Fn(&Image) -> bool) {
        loop {
            let image = self.core.image();
            if is_met(&image) {
                return;
            }
            let next = image.index() + 1;
            // A long wait must not keep an old image alive.
            drop(image);
            self.await_index(next).await;
        }
    }

    /// Whether this node is the active controller, and the whole quorum.
    pub fn is_sole_voter(&self) -> bool {
        self.is_active_controller() && self.controllers().voters.len() <= 1
    }

    pub async fn await_active_controller(&self) {
        self.until(|| self.controllers.borrow().active.is_some()).await;
    }

    /// Resolves when [`Self::controllers`] differs from `known`.
    pub async fn await_controller_change(&self, known: &KnownControllers) {
        self.until(|| **self.controllers.borrow() != *known).await;
    }

    /// Has requests for the controller go to this node's sender, where a test can answer them.
    #[cfg(test)]
    pub fn assume_active_controller(&self) {
        let active = Some(self.core.config.node_id);
        self.controllers.replace(Arc::new(KnownControllers {
            active,
            is_active_here: true,
            ..Default::default()
        }));
    }

    /// Checks `is_met` again after each [`AnnounceQuorum`].
    async fn until(&self, is_met: impl Fn() -> bool) {
        let slot = WakerSlot { view: self, key: self.waiting.borrow_mut().insert(None) };
        poll_fn(|cx| {
            if is_met() {
                return Poll::Ready(());
            }
            self.waiting.borrow_mut()[slot.key] = Some(cx.waker().clone());
            Poll::Pending
        })
        .await
    }
}

/// An entry in `QuorumView::waiting`, which is removed even if the wait is cancelled.
struct WakerSlot<'a> {
    view: &'a QuorumView,
    key: usize,
}

impl Drop for WakerSlot<'_> {
    fn drop(&mut self) {
        self.view.waiting.borrow_mut().remove(self.key);
    }
}
