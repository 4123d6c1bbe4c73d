//! Moves a connection to another core, without its client noticing. `shard/connections/` decides when, and where to.
//!
//! The connection starts no more requests, and leaves once those that are running have been answered. So the order
//! of its produces holds. What it has read meanwhile goes along, and its fetch session follows with its next fetch.

use std::time::Instant;

use bytes::BytesMut;

use super::{LoopExit, ServerConnection};
use crate::api::PortableContext;
use crate::runtime::{Accepted, CoreId};

/// Where a connection goes when it leaves this core.
#[derive(Debug, Clone, Copy)]
pub struct CoreMove {
    pub core: CoreId,
    pub is_follower: bool,
}

/// What a connection takes to its next core, besides its socket.
pub struct MovedState {
    context: PortableContext,
    unprocessed: BytesMut,
    muted_until: Option<Instant>,
    has_inherited_throttle: bool,
}

impl ServerConnection {
    /// Whether the connection is to move, in which case it now takes no more requests.
    pub(super) fn begins_move(&mut self) -> bool {
        // A large request's memory belongs to this core's pool. After a cancelled request the client has gone.
        if self.pipeline.is_delayed() || self.reader.is_in_large_frame() || self.drops_replies {
            return false;
        }
        let client = &self.client;
        let next = match client.joined_core.take() {
            Some(core) => Some(CoreMove { core, is_follower: true }),
            None if client.on_controller_listener => None,
            None => (client.shard.connections.next_core(&mut client.affinity.borrow_mut(), self.last_active))
                .map(|core| CoreMove { core, is_follower: client.is_follower }),
        };
        self.exit = next.map(LoopExit::Moved);
        next.is_some()
    }

    pub(super) fn depart(self) -> Accepted {
        debug_assert!(
            self.pipeline.is_empty() && self.replies.is_empty(),
            "a connection moves with no request or reply left behind"
        );
        self.client.shard.core.metrics.counts.connections_moved.increment();
        let state = MovedState {
            context: self.client.pack(),
            unprocessed: self.reader.unprocessed().into(),
            muted_until: self.muted_until,
            has_inherited_throttle: self.has_inherited_throttle,
        };
        self.socket.release(self.client.peer).attach(Box::new(state))
    }

    pub(super) fn arrive(&mut self, state: MovedState) {
        self.client.unpack(state.context);
        self.reader.resume(state.unprocessed);
        self.muted_until = state.muted_until;
        self.has_inherited_throttle = state.has_inherited_throttle;
    }
}
