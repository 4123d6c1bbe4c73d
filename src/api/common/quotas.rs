//! Finds the client quotas that a request is counted against, as Kafka's `ClientQuotaManager` does.

use std::sync::Arc;

use crate::api::{ClientContext, RequestContext};
use crate::quota::{Bucket, MutationQuota, Quota};
use crate::session::SessionOwner;
use crate::shard::FetchAllowance;
use crate::wire::Str;
use crate::wire::messages::fetch::FetchRequest;

impl ClientContext {
    /// `None` if the client has no such quota.
    pub fn bucket(&self, quota: Quota, client_id: &Str) -> Option<Arc<Bucket>> {
        let shard = &self.shard;
        if !shard.core.quotas.is_enforced() {
            return None;
        }
        let account = &mut self.quota_account.borrow_mut();
        let principal = self.principal.borrow();
        shard.core.quotas.of_client(account, quota, (principal.name(), client_id), shard.core.runtime.now())
    }
}

impl RequestContext {
    /// Marks the client as another node. Call it only after authorizing a request that only nodes send.
    pub(in crate::api) fn mark_as_peer(&self) {
        self.is_peer.set(true);
    }

    /// What an authorized fetch may use. Its sessions are counted by principal and address, because a client
    /// can make up any number of client ids.
    pub(in crate::api) fn fetch_allowance(&self, request: &mut FetchRequest) -> FetchAllowance {
        let owner = SessionOwner { principal: self.principal.borrow().clone(), address: self.peer.ip() };
        FetchAllowance { owner, quota: self.fetch_quota(request) }
    }

    /// The bucket that a consumer's fetch is charged to. Also cuts the request's `max_bytes` to what the
    /// bucket allows. Followers have no bucket.
    fn fetch_quota(&self, request: &mut FetchRequest) -> Option<Arc<Bucket>> {
        if request.follower().is_some() {
            self.mark_as_peer();
            return None;
        }
        let bucket = self.bucket(Quota::FetchedBytes, &self.client_id)?;
        request.max_bytes = request.max_bytes.min(bucket.offer(self.shard.core.runtime.now()) as i32);
        Some(bucket)
    }

    /// The controller mutation quota for this request (KIP-599). With `is_strict` the client understands
    /// `THROTTLING_QUOTA_EXCEEDED`, so it can be told to retry later.
    pub(in crate::api) fn mutation_quota(&self, is_strict: bool) -> MutationQuota {
        let bucket = self.bucket(Quota::Mutations, &self.client_id).filter(|_| !self.is_peer.get());
        bucket.map_or_else(MutationQuota::default, |bucket| {
            MutationQuota::new(bucket, is_strict, self.shard.core.runtime.now())
        })
    }
}
