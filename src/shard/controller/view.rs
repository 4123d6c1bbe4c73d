//! What every core knows of the quorum: who is active, and how far the image has come.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_lite::future::poll_fn;

use crate::metadata::BrokerId;
use crate::quorum::{Index, Member};
use crate::shard::peers::Address;
use crate::shard::{Ask, Responder, Shard};

/// The best that this node knows. It can be out of date, so the active controller may turn out not to be.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Controllers {
    pub active: Option<BrokerId>,
    pub term: u64,
    /// Empty until this node has heard from the quorum.
    pub voters: Vec<Member>,
    /// Where this node reaches the active one, unless that is itself.
    pub(in crate::shard) active_address: Option<Address>,
    /// Its id alone would not tell this node from another that was given the same one.
    pub(super) is_active_here: bool,
}

impl Controllers {
    pub fn voter(&self, id: BrokerId) -> Option<&Member> {
        self.voters.iter().find(|voter| voter.node_id == id)
    }
}

#[derive(Default)]
pub(super) struct View {
    controllers: RefCell<Arc<Controllers>>,
    /// Every core's image has reached it.
    index: Cell<Index>,
    waiting: RefCell<slab::Slab<Option<Waker>>>,
}

/// Sent once every core has installed the image at `index`.
pub struct Announce {
    pub(super) index: Index,
    pub(super) controllers: Arc<Controllers>,
}

impl Ask for Announce {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        let view = &shard.controller.view;
        view.index.set(self.index);
        view.controllers.replace(self.controllers);
        view.waiting.borrow_mut().iter_mut().filter_map(|(_, waker)| waker.take()).for_each(Waker::wake);
        reply.send(());
    }
}

impl View {
    async fn until(&self, is_met: impl Fn() -> bool) {
        let seat = Seat { view: self, key: self.waiting.borrow_mut().insert(None) };
        poll_fn(|cx| {
            if is_met() {
                return Poll::Ready(());
            }
            self.waiting.borrow_mut()[seat.key] = Some(cx.waker().clone());
            Poll::Pending
        })
        .await
    }
}

/// A place among those who wait, which a wait that is given up leaves too.
struct Seat<'a> {
    view: &'a View,
    key: usize,
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.view.waiting.borrow_mut().remove(self.key);
    }
}

impl Shard {
    pub fn controllers(&self) -> Arc<Controllers> {
        self.controller.view.controllers.borrow().clone()
    }

    /// By the time that this is true, the image holds all that earlier controllers committed.
    pub fn is_active_controller(&self) -> bool {
        self.controller.view.controllers.borrow().is_active_here
    }

    /// Resolves when the image of every core has reached `index`.
    pub async fn await_index(&self, index: Index) {
        let view = &self.controller.view;
        view.until(|| view.index.get() >= index).await;
    }

    /// Resolves when [`Self::controllers`] differs from `known`.
    pub async fn await_controller_change(&self, known: &Controllers) {
        let view = &self.controller.view;
        view.until(|| **view.controllers.borrow() != *known).await;
    }
}
