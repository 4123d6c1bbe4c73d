//! How a handler checks its client's ACLs. The counterpart of Kafka's `AuthHelper`. Without an authorizer,
//! each check costs one branch.

mod denials;
pub mod requirements;

use std::cell::RefCell;

pub use self::denials::{Deniable, refusal};
pub use crate::acl::Operation::{self, *};
pub use crate::acl::Resource;

use crate::acl::{Requester, WriteCache};
use crate::api::RequestContext;
use crate::wire::{ErrorCode, Uuid};

/// What a connection keeps for its ACL checks.
#[derive(Default)]
pub struct AuthorizationState {
    memo: RefCell<WriteCache>,
    /// Whether a broker forwarded the request in an Envelope.
    is_forwarded: bool,
}

impl AuthorizationState {
    pub(in crate::api) fn forwarded() -> Self {
        Self { is_forwarded: true, ..Self::default() }
    }
}

impl RequestContext {
    pub fn has_authorizer(&self) -> bool {
        self.shard.core.config.authorizer.is_some()
    }

    /// `None` without an authorizer.
    pub fn requester(&self) -> Option<Requester> {
        let requester =
            || Requester { principal: self.principal.borrow().clone(), host: self.peer.ip().to_canonical() };
        self.has_authorizer().then(requester)
    }

    /// Checks one operation on one resource. A denial is counted and logged.
    pub fn authorize(&self, operation: Operation, resource: Resource<'_>) -> Result<(), ErrorCode> {
        let is_allowed = self
            .requester()
            .is_none_or(|who| self.shard.access.authorize(&who, self.key, operation, resource));
        if is_allowed { Ok(()) } else { Err(resource.denial()) }
    }

    /// Like `authorize`, but a denial is neither counted nor logged. Use it to filter a listing, or when
    /// another ACL may still allow the request.
    pub fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let judge = |who| self.shard.access.with_authorizer(|rules| rules.allows(&who, operation, resource));
        self.requester().and_then(judge).unwrap_or(true)
    }

    /// Whether the client would pass every possible ACL check.
    pub fn may_do_anything(&self) -> bool {
        let judge = |who| self.shard.access.with_authorizer(|rules| rules.allows_everything(&who));
        self.requester().and_then(judge).unwrap_or(true)
    }

    /// Like `authorize` for `Write`. Every produce makes this check, so the connection caches the result.
    #[inline]
    pub fn authorize_write(&self, resource: Resource<'_>) -> Result<(), ErrorCode> {
        let is_allowed = || {
            let generation = self.shard.access.acl_generation();
            let decide = || self.authorize(Write, resource).is_ok();
            self.authorization.memo.borrow_mut().may_write(
                generation,
                &self.principal.borrow(),
                resource,
                decide,
            )
        };
        if !self.has_authorizer() || is_allowed() { Ok(()) } else { Err(resource.denial()) }
    }

    /// For a topic that is given by `id`, or else by name. An id that this node does not know is rejected,
    /// since ACLs go by name.
    pub fn authorize_topic(
        &self,
        operation: Operation,
        name: &str,
        id: Option<Uuid>,
    ) -> Result<(), ErrorCode> {
        let Some(id) = id.filter(|_| self.has_authorizer()) else {
            return self.authorize(operation, Resource::Topic(name));
        };
        let image = self.shard.core.borrow_image();
        self.authorize(
            operation,
            Resource::Topic(&image.topic_by_id(id).ok_or(ErrorCode::UnknownTopicId)?.name),
        )
    }

    /// Checks that the client may act as a follower. A denial is `TOPIC_AUTHORIZATION_FAILED`, as in Kafka's
    /// Fetch.
    pub fn authorize_replica(&self) -> Result<(), ErrorCode> {
        self.authorize(ClusterAction, Resource::Cluster).map_err(|_| ErrorCode::TopicAuthorizationFailed)
    }

    /// Whether another node sent this request to the controller on its own behalf. Such a node needs no
    /// further ACLs, since it could forward the request under any principal.
    pub fn is_from_node(&self) -> bool {
        self.on_controller_listener
            && !self.authorization.is_forwarded
            && self.may(ClusterAction, Resource::Cluster)
    }

    /// The operations that the client may perform on a resource, as a bit for each operation's code
    /// (KIP-430).
    pub fn authorized_operations(&self, resource: Resource<'_>) -> i32 {
        let allowed = resource.operations().iter().filter(|&&operation| self.may(operation, resource));
        allowed.map(|operation| 1 << operation.code()).sum()
    }

    pub fn cluster_authorized_operations(&self, is_asked: bool) -> i32 {
        match is_asked {
            true if self.may(Describe, Resource::Cluster) => self.authorized_operations(Resource::Cluster),
            true => 0,
            false => i32::MIN,
        }
    }
}

/// Removes from `items` those for which `deny` returns an error entry, and returns those entries.
pub fn take_denied<T, D>(items: &mut Vec<T>, mut deny: impl FnMut(&T) -> Option<D>) -> Vec<D> {
    let mut denied = Vec::new();
    items.retain(|item| deny(item).map(|answer| denied.push(answer)).is_none());
    denied
}
