//! The kinds of group, and the dispatch of each request to the group's protocol. Kafka's counterpart is the
//! `Group` interface.

use std::collections::BTreeSet;
use std::time::Instant;

use super::classic::{ClassicGroup, join_error, sync_error};
use super::consumer::{ConsumerGroup, HeartbeatError};
use super::offsets::OffsetExpirationCondition;
use super::operation::{Answer, ConsumerHeartbeat, JoinGroup};
use super::record::{GroupMetadataKey, Record};
use super::{GroupContext, Protocol};
use crate::coordinator::RequestId;
use crate::metadata::Image;
use crate::wire::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatResponse;
use crate::wire::messages::heartbeat::HeartbeatRequest;
use crate::wire::messages::leave_group::MemberIdentity;
use crate::wire::messages::sync_group::SyncGroupRequest;
use crate::wire::{ErrorCode, Str};

/// The most protocols that a JoinGroup may offer. Clients offer a handful, and each costs some work at every
/// step of a rebalance.
const MAX_PROTOCOLS: usize = 1024;

#[derive(Debug, Default)]
pub enum GroupKind {
    /// Kafka's simple group. Nobody has joined: its clients assign their own partitions and only store
    /// offsets.
    #[default]
    Simple,
    Classic(Box<ClassicGroup>),
    Consumer(Box<ConsumerGroup>),
}

impl GroupKind {
    pub fn join(&mut self, cx: &mut GroupContext, request_id: RequestId, join: &JoinGroup) {
        let id = &join.request.group_id;
        let member_id = &join.request.member_id;
        if join.request.protocols.len() > MAX_PROTOCOLS {
            return cx
                .output
                .answer(request_id, join_error(member_id.clone(), ErrorCode::InconsistentGroupProtocol));
        }
        if member_id.is_empty() && !matches!(self, Self::Classic(_)) && !self.has_members() {
            *self = Self::Classic(Box::new(match self {
                Self::Consumer(group) => group.to_empty_classic(cx),
                _ => ClassicGroup::new(id.clone(), cx.now.unix_ms),
            }));
        }
        let outcome = match self {
            Self::Classic(group) => return group.join(cx, request_id, join),
            Self::Consumer(group) if group.has_members() => group.classic_join(cx, join),
            _ => Err(ErrorCode::UnknownMemberId),
        };
        cx.output.answer(
            request_id,
            outcome.map_or_else(|error| join_error(member_id.clone(), error), Answer::JoinGroup),
        );
    }

    pub fn sync(&mut self, cx: &mut GroupContext, request_id: RequestId, request: &SyncGroupRequest) {
        let outcome = match self {
            Self::Simple => Err(ErrorCode::UnknownMemberId),
            Self::Classic(group) => return group.sync(cx, request_id, request),
            Self::Consumer(group) => group.classic_sync(cx, request),
        };
        cx.output.answer(request_id, outcome.map_or_else(sync_error, Answer::Sync));
    }

    pub fn heartbeat(&mut self, cx: &mut GroupContext, request: &HeartbeatRequest) -> Result<(), ErrorCode> {
        match self {
            Self::Simple => Err(ErrorCode::UnknownMemberId),
            Self::Classic(group) => group.heartbeat(cx, request),
            Self::Consumer(group) => group.classic_heartbeat(cx, request),
        }
    }

    /// Returns an error code for each leaving member.
    pub fn leave(&mut self, cx: &mut GroupContext, leaving: &[MemberIdentity]) -> Vec<ErrorCode> {
        match self {
            Self::Simple => vec![ErrorCode::UnknownMemberId; leaving.len()],
            Self::Classic(group) => group.leave(cx, leaving),
            Self::Consumer(group) => leaving
                .iter()
                .map(|who| group.classic_leave(cx, who).err().unwrap_or(ErrorCode::None))
                .collect(),
        }
    }

    pub fn consumer_heartbeat(
        &mut self,
        cx: &mut GroupContext,
        heartbeat: &ConsumerHeartbeat,
    ) -> Result<ConsumerGroupHeartbeatResponse, HeartbeatError> {
        let classic = match self {
            Self::Consumer(group) => return group.heartbeat(cx, heartbeat),
            _ if !heartbeat.joins() => {
                return Err(HeartbeatError::new(
                    ErrorCode::GroupIdNotFound,
                    "There is no such consumer group.",
                ));
            }
            Self::Simple => None,
            Self::Classic(group) => Some(&mut **group),
        };
        *self = Self::Consumer(Box::new(ConsumerGroup::create(cx, &heartbeat.request, classic)?));
        self.consumer_heartbeat(cx, heartbeat)
    }

    /// Starts the timers of a group that was just loaded.
    pub fn resume(&mut self, cx: &mut GroupContext) {
        match self {
            Self::Simple => {}
            Self::Classic(group) => group.resume(cx),
            Self::Consumer(group) => group.resume(cx),
        }
    }

    pub fn tick(&mut self, cx: &mut GroupContext) {
        match self {
            Self::Simple => {}
            Self::Classic(group) => group.tick(cx),
            Self::Consumer(group) => group.tick(cx),
        }
    }

    /// Runs after every step: reports a completed rebalance, and downgrades the group if that is due.
    pub fn after_step(&mut self, cx: &mut GroupContext) {
        if let Self::Classic(group) = self {
            group.debug_assert_invariants();
        }
        if let Self::Consumer(group) = self {
            group.report_if_stable(cx);
            if let Some(classic) = group.downgrade(cx) {
                *self = Self::Classic(Box::new(classic));
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Simple => None,
            Self::Classic(group) => group.deadline(),
            Self::Consumer(group) => group.deadline(),
        }
    }

    /// The group's protocol, and Kafka's name for its state.
    pub fn protocol_and_state(&self) -> (Protocol, &'static str) {
        match self {
            Self::Simple => (Protocol::Classic, "Empty"),
            Self::Classic(group) => (Protocol::Classic, group.state_name()),
            Self::Consumer(group) => (Protocol::Consumer, group.state_name()),
        }
    }

    pub fn has_members(&self) -> bool {
        match self {
            Self::Simple => false,
            Self::Classic(group) => group.has_members(),
            Self::Consumer(group) => group.has_members(),
        }
    }

    /// Whether the group has no member and expects none.
    pub fn is_vacant(&self) -> bool {
        if let Self::Classic(group) = self { group.is_vacant() } else { !self.has_members() }
    }

    /// The topics that members read, or `None` if that could be any. It fails if they are not consumers.
    pub fn topics_in_use(&self, image: &Image) -> Result<Option<BTreeSet<Str>>, ErrorCode> {
        match self {
            _ if !self.has_members() => Ok(Some(BTreeSet::new())),
            Self::Classic(group) if group.has_consumer_protocol_type() => Ok(group.subscribed_topics()),
            Self::Consumer(group) => Ok(group.topics_in_use(image)),
            _ => Err(ErrorCode::NonEmptyGroup),
        }
    }

    pub fn expiration_condition(&self, image: &Image) -> OffsetExpirationCondition {
        match self {
            Self::Simple => OffsetExpirationCondition::SinceCommit,
            Self::Classic(group) => group.expiration_condition(),
            Self::Consumer(group) => group.expiration_condition(image),
        }
    }

    pub fn tombstones(&self, id: &Str) -> Vec<Record> {
        match self {
            Self::Consumer(group) => group.tombstones(),
            _ => vec![Record::Group(GroupMetadataKey { group: id.clone() }, None)],
        }
    }
}
