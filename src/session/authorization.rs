//! Who owns a fetch session, and which of its partitions that client is no longer authorized to read.

use super::FetchSession;
use crate::acl::Requester;

/// The requester and ACLs under which a session's partitions were authorized. There is none without an
/// authorizer.
#[derive(Clone)]
pub(super) struct SessionAuthorization {
    requester: Requester,
    is_follower: bool,
    /// The generation of the ACLs.
    generation: u64,
}

impl FetchSession {
    pub fn belongs_to(&self, requester: Option<&Requester>) -> bool {
        self.authorization.as_ref().map(|authorization| &authorization.requester) == requester
    }

    /// If the client or the ACLs have changed, drops the read results of the topics that the client may no
    /// longer read.
    pub fn reauthorize(&mut self, requester: &Requester, generation: u64, may_read: impl Fn(&str) -> bool) {
        let is_follower = self.client.is_some_and(|reader| reader.is_follower());
        let is_current = |authorization: &SessionAuthorization| {
            (authorization.generation, authorization.is_follower, &authorization.requester)
                == (generation, is_follower, requester)
        };
        if self.authorization.as_deref().is_some_and(is_current) {
            return;
        }
        self.authorization =
            Some(Box::new(SessionAuthorization { requester: requester.clone(), is_follower, generation }));
        let entries = self.entries.iter_mut();
        let revoked: Vec<_> =
            entries.filter_map(|(slot, entry)| entry.revoke_unless(&may_read).then_some(slot)).collect();
        revoked.into_iter().for_each(|slot| self.activate(slot));
    }
}
