//! Whose quotas a request is counted against.

use std::sync::Arc;

use crate::api::{ClientContext, RequestContext};
use crate::quota::{Bucket, MutationQuota, Quota};
use crate::session::SessionOwner;
use crate::shard::Entitlement;
use crate::wire::Str;
use crate::wire::messages::fetch::FetchRequest;

impl ClientContext {
    /// `None` if the client has no such quota.
    pub fn bucket(&self, quota: Quota, client_id: &Str) -> Option<Arc<Bucket>> {
        let shard = &self.shard;
        if !shard.quotas.is_enforced() {
            return None;
        }
        let (account, principal) = (&mut self.quota_account.borrow_mut(), self.principal.borrow());
        shard.quotas.of_client(account, quota, (principal.name(), client_id), shard.runtime.now())
    }
}

impl RequestContext {
    /// The caller has done what only nodes do, and has the right to.
    pub(in crate::api) fn mark_as_peer(&self) {
        self.is_peer.set(true);
    }

    /// For a fetch that has been allowed. Its sessions are counted by what it cannot invent, as it can a client id.
    pub(in crate::api) fn entitlement(&self, request: &mut FetchRequest) -> Entitlement {
        let holder = SessionOwner { principal: self.principal.borrow().clone(), address: self.peer.ip() };
        Entitlement { holder, quota: self.fetch_quota(request) }
    }

    /// The bucket that a consumer's fetch is paid from, to which its size is cut. Followers have none.
    fn fetch_quota(&self, request: &mut FetchRequest) -> Option<Arc<Bucket>> {
        if request.follower().is_some() {
            self.mark_as_peer();
            return None;
        }
        let bucket = self.bucket(Quota::FetchedBytes, &self.client_id)?;
        request.max_bytes = request.max_bytes.min(bucket.offer(self.shard.runtime.now()) as i32);
        Some(bucket)
    }

    /// What the request may do to topics. A client that `knows_refusal` can be told to try again later.
    pub(in crate::api) fn allowance(&self, is_strict: bool) -> MutationQuota {
        let bucket = self.bucket(Quota::Mutations, &self.client_id).filter(|_| !self.is_peer.get());
        bucket.map_or_else(MutationQuota::default, |it| {
            MutationQuota::new(it, is_strict, self.shard.runtime.now())
        })
    }
}
