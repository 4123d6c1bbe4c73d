//! Whose a session is, and which of its partitions that reader has lost the right to.

use super::FetchSession;
use crate::acl::Requester;

/// What the partitions of a session were allowed for. There is none without an authorizer.
pub(super) struct SessionAuthorization {
    requester: Requester,
    is_follower: bool,
    /// Of the ACLs.
    generation: u64,
}

impl FetchSession {
    pub fn belongs_to(&self, requester: Option<&Requester>) -> bool {
        self.authorization.as_ref().map(|clearance| &clearance.requester) == requester
    }

    /// If the reader or the ACLs have changed, drops all that is known of the topics that it may not read.
    pub fn reauthorize(&mut self, requester: &Requester, generation: u64, may_read: impl Fn(&str) -> bool) {
        let is_follower = self.client.is_some_and(|reader| reader.is_follower());
        let is_current = |it: &SessionAuthorization| {
            (it.generation, it.is_follower, &it.requester) == (generation, is_follower, requester)
        };
        if self.authorization.as_deref().is_some_and(is_current) {
            return;
        }
        self.authorization =
            Some(Box::new(SessionAuthorization { requester: requester.clone(), is_follower, generation }));
        let entries = self.entries.iter_mut();
        let revoked: Vec<_> =
            entries.filter_map(|(slot, it)| it.revoke_unless(&may_read).then_some(slot)).collect();
        revoked.into_iter().for_each(|slot| self.activate(slot));
    }
}
