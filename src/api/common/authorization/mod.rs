//! How a handler asks what its caller may do. Without an authorizer, each question is one branch.

mod denials;
pub mod requirements;

use std::cell::RefCell;

pub use self::denials::{Deniable, refusal};
pub use crate::acl::Operation::{self, *};
pub use crate::acl::Resource;

use crate::acl::{Requester, WriteCache};
use crate::api::RequestContext;
use crate::wire::{ErrorCode, Uuid};

/// What a connection keeps for these questions.
#[derive(Default)]
pub struct AuthorizationState {
    memo: RefCell<WriteCache>,
    /// Whether the request came in an envelope.
    is_forwarded: bool,
}

impl AuthorizationState {
    pub(in crate::api) fn forwarded() -> Self {
        Self { is_forwarded: true, ..Self::default() }
    }
}

impl RequestContext {
    pub fn has_authorizer(&self) -> bool {
        self.shard.config.authorizer.is_some()
    }

    /// `None` without an authorizer.
    pub fn requester(&self) -> Option<Requester> {
        let requester =
            || Requester { principal: self.principal.borrow().clone(), host: self.peer.ip().to_canonical() };
        self.has_authorizer().then(requester)
    }

    /// A denial is counted and logged.
    pub fn authorize(&self, operation: Operation, resource: Resource<'_>) -> Result<(), ErrorCode> {
        let is_allowed =
            self.requester().is_none_or(|who| self.shard.authorize(&who, self.key, operation, resource));
        if is_allowed { Ok(()) } else { Err(resource.denial()) }
    }

    /// For what is only hidden, or may yet be allowed in another way.
    pub fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let judge = |who| self.shard.with_rules(|rules| rules.allows(&who, operation, resource));
        self.requester().and_then(judge).unwrap_or(true)
    }

    /// Whether no question about the caller could end in a denial.
    pub fn may_do_anything(&self) -> bool {
        let judge = |who| self.shard.with_rules(|rules| rules.allows_everything(&who));
        self.requester().and_then(judge).unwrap_or(true)
    }

    /// Like `require`, for the question that every produce asks.
    #[inline]
    pub fn authorize_write(&self, resource: Resource<'_>) -> Result<(), ErrorCode> {
        let is_allowed = || {
            let (generation, decide) =
                (self.shard.acl_generation(), || self.authorize(Write, resource).is_ok());
            self.authorization.memo.borrow_mut().may_write(
                generation,
                &self.principal.borrow(),
                resource,
                decide,
            )
        };
        if !self.has_authorizer() || is_allowed() { Ok(()) } else { Err(resource.denial()) }
    }

    /// For a topic that is given by name, or else by `id`. An id that is unknown here cannot be allowed.
    pub fn authorize_topic(
        &self,
        operation: Operation,
        name: &str,
        id: Option<Uuid>,
    ) -> Result<(), ErrorCode> {
        let Some(id) = id.filter(|_| self.has_authorizer()) else {
            return self.authorize(operation, Resource::Topic(name));
        };
        let image = self.shard.image();
        self.authorize(
            operation,
            Resource::Topic(&image.topic_by_id(id).ok_or(ErrorCode::UnknownTopicId)?.name),
        )
    }

    /// Topics get their own error for it, as in Kafka's Fetch.
    pub fn authorize_replica(&self) -> Result<(), ErrorCode> {
        self.authorize(ClusterAction, Resource::Cluster).map_err(|_| ErrorCode::TopicAuthorizationFailed)
    }

    /// Whether another node is asking the controller for its own sake. It could ask in anybody's name.
    pub fn is_from_node(&self) -> bool {
        self.on_controller_listener
            && !self.authorization.is_forwarded
            && self.may(ClusterAction, Resource::Cluster)
    }

    /// What the caller may do with a resource, each a bit at its code.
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

/// Takes out of a request the items that `deny` has an answer for, and returns those answers.
pub fn take_denied<T, D>(items: &mut Vec<T>, mut deny: impl FnMut(&T) -> Option<D>) -> Vec<D> {
    let mut denied = Vec::new();
    items.retain(|item| deny(item).map(|answer| denied.push(answer)).is_none());
    denied
}
