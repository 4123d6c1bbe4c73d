//! Brings a session to the core that its client now fetches from, because the connection has moved or is a new one.
//!
//! The request goes to the session's home, and from there to the core that has it, which sends it to the asker. The
//! rules are in `session/cache/lending.rs`.

use std::rc::Rc;

use super::FetchManager;
use crate::acl::Requester;
use crate::runtime::CoreId;
use crate::session::{Lending, MovingSession, SessionKey, SessionNews};
use crate::shard::core::{Ask, Handler, ReplyTo};

/// It is answered once the session is on core `to`, or is known not to be coming.
pub struct MoveSession {
    id: i32,
    to: CoreId,
    step: MoveStep,
}

enum MoveStep {
    /// On the home. A session moves only for the requester that it belongs to.
    Find(Option<Box<Requester>>),
    PassOn,
    Receive(MovingSession),
}

impl MoveSession {
    pub(super) fn new(id: i32, to: CoreId, requester: Option<Box<Requester>>) -> Self {
        Self { id, to, step: MoveStep::Find(requester) }
    }
}

impl Ask for MoveSession {
    type Reply = ();
}

impl Handler<MoveSession> for FetchManager {
    fn handle(self: &Rc<Self>, MoveSession { id, to, step }: MoveSession, reply: ReplyTo<MoveSession>) {
        let next = match step {
            MoveStep::Find(requester)
                if !self.may_use_session(SessionKey::Cached(id), requester.as_deref()) =>
            {
                None
            }
            MoveStep::Find(_) => self.cache.borrow_mut().lend(id, to).map(|lending| match lending {
                Lending::Send(session) => (to, MoveStep::Receive(session)),
                Lending::Recall(borrower) => (borrower, MoveStep::PassOn),
            }),
            MoveStep::PassOn => {
                self.cache.borrow_mut().pass_on(id).map(|session| (to, MoveStep::Receive(session)))
            }
            MoveStep::Receive(session) => {
                self.cache.borrow_mut().receive(id, session, self.core.runtime.now());
                None
            }
        };
        self.after_cache_change();
        match next {
            Some((core, step)) => self.sender.send(core, MoveSession { id, to, step }, reply),
            None => reply.send(()),
        }
    }
}

/// Between a lent session's home and its borrower.
pub struct ReportSession {
    pub(super) from: CoreId,
    pub(super) id: i32,
    pub(super) news: SessionNews,
}

impl Ask for ReportSession {
    type Reply = ();
}

impl Handler<ReportSession> for FetchManager {
    fn handle(self: &Rc<Self>, ReportSession { from, id, news }: ReportSession, _: ReplyTo<ReportSession>) {
        self.cache.borrow_mut().on_news(from, id, news, self.core.runtime.now());
        self.after_cache_change();
    }
}
