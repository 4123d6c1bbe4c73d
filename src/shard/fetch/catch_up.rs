//! Makes a fetch see every append whose producer has been answered.
//!
//! Replies bypass the lanes. So a client can get a produce's answer, and fetch, before this core has handled the
//! message in which the owner reported that append.

use std::rc::Rc;

use super::FetchManager;
use crate::runtime::CoreId;
use crate::shard::core::{Ask, Handler, ReplyTo};

/// The router's part in catching up.
pub trait DrainsLanes {
    /// Handles every message that is in this core's lanes now. Returns the cores that have sent more than their
    /// lanes hold.
    fn drain(&self) -> Vec<CoreId>;
}

/// Goes to a core and comes back by its lane, and so behind all that the core has sent before.
pub struct Echo {
    back_to: Option<CoreId>,
}

impl Ask for Echo {
    type Reply = ();
}

impl Handler<Echo> for FetchManager {
    fn handle(self: &Rc<Self>, message: Echo, reply: ReplyTo<Echo>) {
        match message.back_to {
            Some(asker) => self.sender.send(asker, Echo { back_to: None }, reply),
            None => reply.send(()),
        }
    }
}

impl FetchManager {
    /// Handles every message that has been sent to this core so far.
    pub async fn catch_up(&self) {
        for core in self.sender.drain() {
            let echo = self.sender.ask(core, Echo { back_to: Some(self.core.id) });
            self.health.unless(|| self.health.is_stuck(core), echo).await;
        }
    }
}
