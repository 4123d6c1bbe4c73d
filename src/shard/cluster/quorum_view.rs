//! What every core knows of the metadata quorum: who is active, and how far the image has come.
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

/// The best that this node knows. It can be out of date, so the active controller may turn out not to be.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Controllers {
    pub active: Option<BrokerId>,
    pub term: u64,
    /// Empty until this node has heard from the quorum.
    pub voters: Vec<Member>,
    /// Where this node reaches the active one, unless that is itself.
    pub(super) active_address: Option<ControllerAddress>,
    /// Its id alone would not tell this node from another that was given the same one.
    pub(super) is_active_here: bool,
}

impl Controllers {
    pub fn voter(&self, id: BrokerId) -> Option<&Member> {
        self.voters.iter().find(|voter| voter.node_id == id)
    }
}

pub struct QuorumView {
    core: Rc<Core>,
    controllers: RefCell<Arc<Controllers>>,
    /// Every core's image has reached it.
    index: Cell<Index>,
    waiting: RefCell<slab::Slab<Option<Waker>>>,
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
}

/// Sent once every core has installed the image at `index`.
pub struct AnnounceQuorum {
    pub(super) index: Index,
    pub(super) controllers: Arc<Controllers>,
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
    async fn until(&self, is_met: impl Fn() -> bool) {
        let waiting = Waiting { view: self, key: self.waiting.borrow_mut().insert(None) };
        poll_fn(|cx| {
            if is_met() {
                return Poll::Ready(());
            }
            self.waiting.borrow_mut()[waiting.key] = Some(cx.waker().clone());
            Poll::Pending
        })
        .await
    }
}

/// A place among those who wait, which a wait that is given up leaves too.
struct Waiting<'a> {
    view: &'a QuorumView,
    key: usize,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.view.waiting.borrow_mut().remove(self.key);
    }
}

impl QuorumView {
    pub fn controllers(&self) -> Arc<Controllers> {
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
        while let Some(index) =
            Some(self.core.image()).filter(|image| !is_met(image)).map(|image| image.index())
        {
            self.await_index(index + 1).await;
        }
    }

    pub fn is_sole_voter(&self) -> bool {
        self.is_active_controller() && self.controllers().voters.len() <= 1
    }

    pub async fn await_active_controller(&self) {
        while let Some(known) = Some(self.controllers()).filter(|known| known.active.is_none()) {
            self.await_controller_change(&known).await;
        }
    }

    /// Resolves when [`Self::controllers`] differs from `known`.
    pub async fn await_controller_change(&self, known: &Controllers) {
        self.until(|| **self.controllers.borrow() != *known).await;
    }
}
