//! Connections to the cluster's other nodes: brokers by id, and whichever controller is active.
//!
//! Kafka's `NetworkClient`, with the routing of its `NodeToControllerChannelManager`.

mod dialling;
mod routing;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use tracing::warn;

pub use self::dialling::dial_any_listener;
pub use self::routing::{ControllerCallError, ControllerConnection, ControllerRoute};

use super::quorum_view::QuorumView;
use crate::acl::DenialLog;
use crate::client::{ClientError, Connection};
use crate::config::Endpoint;
use crate::shard::core::Core;
use crate::wire::Str;

pub struct Peers {
    core: Rc<Core>,
    quorum: Rc<QuorumView>,
    /// Known on the first core, from the disks or the settings, before there is an image.
    cluster_id: OnceCell<Str>,
    /// Connections to controllers that no request is using.
    idle: RefCell<Vec<Connection>>,
    /// Limits the warnings about other nodes that refuse this one.
    denials: RefCell<DenialLog>,
}

impl Peers {
    pub(super) fn new(core: &Rc<Core>, quorum: &Rc<QuorumView>) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            quorum: quorum.clone(),
            cluster_id: OnceCell::default(),
            idle: RefCell::default(),
            denials: RefCell::default(),
        })
    }

    /// `None` on an empty node that has yet to learn it.
    pub fn cluster_id(&self) -> Option<Str> {
        let replicated = || Some(self.core.image().cluster_id().clone()).filter(|id| !id.is_empty());
        self.cluster_id.get().cloned().or_else(replicated)
    }

    /// Warns if another node has refused to authenticate or authorize this one, whatever the connection was for.
    fn log_denial(&self, endpoint: &Endpoint, error: &ClientError) {
        if let ClientError::Denied(_)
        | ClientError::MechanismRefused { .. }
        | ClientError::AuthenticationFailed(_) = error
            && self.denials.borrow_mut().admit(error.to_string(), self.core.runtime.now()).is_some()
        {
            warn!("cannot work with the node at {endpoint}: {error}");
        }
    }

    /// From here on, this core talks only to nodes of this cluster.
    pub fn set_cluster_id(&self, cluster_id: Str) {
        self.cluster_id.get_or_init(|| cluster_id);
    }
}
