//! The ACL requirements that the `apis!` table can state. They are checked before the handler runs.

use super::{Deniable, Operation, Resource};
use crate::api::RequestContext;
use crate::wire::{Request, messages};

pub trait AclRequirement<R: Request> {
    /// The request, or the response that denies the whole of it.
    fn authorize(self, context: &RequestContext, request: R) -> Result<R, R::Response>;
}

/// Anybody may ask.
pub struct Nothing;

/// The ACLs needed depend on the request's items, so the handler checks them.
pub struct PerItem;

pub struct OnCluster(pub Operation);

/// An operation on the group that the request names. The handler checks any topics.
pub struct OnGroup(pub Operation);

pub struct OnTransactionalId(pub Operation);

impl<R: Request> AclRequirement<R> for Nothing {
    fn authorize(self, _: &RequestContext, request: R) -> Result<R, R::Response> {
        Ok(request)
    }
}

impl<R: Request> AclRequirement<R> for PerItem {
    fn authorize(self, _: &RequestContext, request: R) -> Result<R, R::Response> {
        Ok(request)
    }
}

impl<R: Deniable> AclRequirement<R> for OnCluster {
    fn authorize(self, context: &RequestContext, request: R) -> Result<R, R::Response> {
        request.unless(context.authorize(self.0, Resource::Cluster))
    }
}

/// Implements a requirement for the requests that name their resource in `$field`.
macro_rules! named_by {
    ($need:ident: $resource:ident($field:ident) in $($module:ident::$request:ident),*) => {$(
        impl AclRequirement<messages::$module::$request> for $need {
            fn authorize(
                self,
                context: &RequestContext,
                request: messages::$module::$request,
            ) -> Result<messages::$module::$request, <messages::$module::$request as Request>::Response> {
                let verdict = context.authorize(self.0, Resource::$resource(&request.$field));
                request.unless(verdict)
            }
        }
    )*};
}

named_by! {
    OnGroup: Group(group_id) in
    add_offsets_to_txn::AddOffsetsToTxnRequest,
    consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
    heartbeat::HeartbeatRequest,
    join_group::JoinGroupRequest,
    leave_group::LeaveGroupRequest,
    offset_commit::OffsetCommitRequest,
    offset_delete::OffsetDeleteRequest,
    sync_group::SyncGroupRequest,
    txn_offset_commit::TxnOffsetCommitRequest
}

named_by! {
    OnTransactionalId: TransactionalId(transactional_id) in
    add_offsets_to_txn::AddOffsetsToTxnRequest,
    end_txn::EndTxnRequest,
    txn_offset_commit::TxnOffsetCommitRequest
}

/// Both, in this order.
impl<R: Request, A: AclRequirement<R>, B: AclRequirement<R>> AclRequirement<R> for (A, B) {
    fn authorize(self, context: &RequestContext, request: R) -> Result<R, R::Response> {
        self.1.authorize(context, self.0.authorize(context, request)?)
    }
}
