//! Reaching the cluster's other nodes.

mod addresses;
mod asking;
mod dialling;
mod routing;

use std::cell::{OnceCell, RefCell};

pub(super) use self::addresses::Address;
pub use self::asking::ForController;
pub(super) use self::dialling::dial_each_way;
pub(super) use self::routing::Line;
pub use self::routing::{AskError, Route};

use super::Shard;
use crate::client::Connection;
use crate::wire::Str;

/// What one core knows of its peers.
#[derive(Default)]
pub(super) struct Peers {
    /// Known on the first core, from the disks or the settings, before there is an image.
    cluster_id: OnceCell<Str>,
    /// Connections to controllers that no request is using.
    idle: RefCell<Vec<Connection>>,
}

impl Shard {
    /// `None` on an empty node that has yet to learn it.
    pub fn cluster_id(&self) -> Option<Str> {
        let replicated = || Some(self.image().cluster_id().clone()).filter(|id| !id.is_empty());
        self.peers.cluster_id.get().cloned().or_else(replicated)
    }

    /// From here on, this core talks only to nodes of this cluster.
    pub fn belong_to(&self, cluster_id: Str) {
        self.peers.cluster_id.get_or_init(|| cluster_id);
    }
}
