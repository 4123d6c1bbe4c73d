//! How a handler asks what its caller may do. Without an authorizer, each question is one branch.

mod denials;
pub mod needs;

use std::cell::RefCell;

pub use self::denials::{Deniable, refusal};
pub use crate::acl::Operation::{self, *};
pub use crate::acl::Resource;

use crate::acl::{Memo, Requester};
use crate::api::Call;
use crate::wire::{ErrorCode, Uuid};

/// What a connection keeps for these questions.
#[derive(Default)]
pub struct Access {
    memo: RefCell<Memo>,
    /// Whether the request came in an envelope.
    is_relayed: bool,
}

impl Access {
    pub(in crate::api) fn relayed() -> Self {
        Self { is_relayed: true, ..Self::default() }
    }
}

impl Call {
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
    pub fn require(&self, operation: Operation, resource: Resource<'_>) -> Result<(), ErrorCode> {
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
    pub fn require_write(&self, resource: Resource<'_>) -> Result<(), ErrorCode> {
        let recall = || {
            let (generation, decide) =
                (self.shard.acl_generation(), || self.require(Write, resource).is_ok());
            self.access.memo.borrow_mut().may_write(generation, &self.principal.borrow(), resource, decide)
        };
        if !self.has_authorizer() || recall() { Ok(()) } else { Err(resource.denial()) }
    }

    /// For a topic that is given by name, or else by `id`. An id that is unknown here cannot be allowed.
    pub fn require_on_topic(
        &self,
        operation: Operation,
        name: &str,
        id: Option<Uuid>,
    ) -> Result<(), ErrorCode> {
        let Some(id) = id.filter(|_| self.has_authorizer()) else {
            return self.require(operation, Resource::Topic(name));
        };
        let image = self.shard.image();
        self.require(
            operation,
            Resource::Topic(&image.topic_by_id(id).ok_or(ErrorCode::UnknownTopicId)?.name),
        )
    }

    /// Topics get their own error for it, as in Kafka's Fetch.
    pub fn require_to_be_replica(&self) -> Result<(), ErrorCode> {
        self.require(ClusterAction, Resource::Cluster).map_err(|_| ErrorCode::TopicAuthorizationFailed)
    }

    /// Whether another node is asking the controller for its own sake. It could ask in anybody's name.
    pub fn is_from_node(&self) -> bool {
        self.on_controller_listener && !self.access.is_relayed && self.may(ClusterAction, Resource::Cluster)
    }

    /// What the caller may do with a resource, each a bit at its code.
    pub fn operations_on(&self, resource: Resource<'_>) -> i32 {
        let allowed = resource.operations().iter().filter(|&&operation| self.may(operation, resource));
        allowed.map(|operation| 1 << operation.code()).sum()
    }

    pub fn cluster_operations(&self, is_asked: bool) -> i32 {
        match is_asked {
            true if self.may(Describe, Resource::Cluster) => self.operations_on(Resource::Cluster),
            true => 0,
            false => i32::MIN,
        }
    }
}

/// Takes out of a request the items that `deny` has an answer for, and returns those answers.
pub fn sift<T, D>(items: &mut Vec<T>, mut deny: impl FnMut(&T) -> Option<D>) -> Vec<D> {
    let mut denied = Vec::new();
    items.retain(|item| deny(item).map(|answer| denied.push(answer)).is_none());
    denied
}
