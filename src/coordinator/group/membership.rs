//! The kinds of group, and the dispatch of each request to the group's protocol. Kafka's counterpart is the
//! `Group` interface.

use std::collections::BTreeSet;
use std::time::Instant;

use super::classic::{ClassicGroup, refuse_join, refuse_sync};
use super::consumer::{ConsumerGroup, HeartbeatError};
use super::offsets::Retention;
use super::operation::{Answer, ConsumerHeartbeat, JoinGroup};
use super::record::{GroupKey, Record};
use super::{Context, Protocol};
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
pub enum Membership {
    /// Kafka's simple group. Nobody has joined: its clients assign their own partitions and only store
    /// offsets.
    #[default]
    Standalone,
    Classic(Box<ClassicGroup>),
    Consumer(Box<ConsumerGroup>),
}

impl Membership {
    pub fn join(&mut self, cx: &mut Context, ticket: RequestId, join: &JoinGroup) {
        let (id, member_id) = (&join.request.group_id, &join.request.member_id);
        if join.request.protocols.len() > MAX_PROTOCOLS {
            return cx
                .output
                .answer(ticket, refuse_join(member_id.clone(), ErrorCode::InconsistentGroupProtocol));
        }
        if member_id.is_empty() && !matches!(self, Self::Classic(_)) && !self.has_members() {
            *self = Self::Classic(Box::new(match self {
                Self::Consumer(group) => group.vacate(cx),
                _ => ClassicGroup::new(id.clone(), cx.now.unix_ms),
            }));
        }
        let outcome = match self {
            Self::Classic(group) => return group.join(cx, ticket, join),
            Self::Consumer(group) if group.has_members() => group.classic_join(cx, join),
            _ => Err(ErrorCode::UnknownMemberId),
        };
        cx.output.answer(
            ticket,
            outcome.map_or_else(|error| refuse_join(member_id.clone(), error), Answer::JoinGroup),
        );
    }

    pub fn sync(&mut self, cx: &mut Context, ticket: RequestId, request: &SyncGroupRequest) {
        let outcome = match self {
            Self::Standalone => Err(ErrorCode::UnknownMemberId),
            Self::Classic(group) => return group.sync(cx, ticket, request),
            Self::Consumer(group) => group.classic_sync(cx, request),
        };
        cx.output.answer(ticket, outcome.map_or_else(refuse_sync, Answer::Sync));
    }

    pub fn heartbeat(&mut self, cx: &mut Context, request: &HeartbeatRequest) -> Result<(), ErrorCode> {
        match self {
            Self::Standalone => Err(ErrorCode::UnknownMemberId),
            Self::Classic(group) => group.heartbeat(cx, request),
            Self::Consumer(group) => group.classic_heartbeat(cx, request),
        }
    }

    /// Returns an error code for each leaving member.
    pub fn leave(&mut self, cx: &mut Context, leaving: &[MemberIdentity]) -> Vec<ErrorCode> {
        match self {
            Self::Standalone => vec![ErrorCode::UnknownMemberId; leaving.len()],
            Self::Classic(group) => group.leave(cx, leaving),
            Self::Consumer(group) => leaving
                .iter()
                .map(|who| group.classic_leave(cx, who).err().unwrap_or(ErrorCode::None))
                .collect(),
        }
    }

    pub fn consumer_heartbeat(
        &mut self,
        cx: &mut Context,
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
            Self::Standalone => None,
            Self::Classic(group) => Some(&mut **group),
        };
        *self = Self::Consumer(Box::new(ConsumerGroup::found(cx, &heartbeat.request, classic)?));
        self.consumer_heartbeat(cx, heartbeat)
    }

    /// Starts the timers of a group that was just loaded.
    pub fn resume(&mut self, cx: &mut Context) {
        match self {
            Self::Standalone => {}
            Self::Classic(group) => group.resume(cx),
            Self::Consumer(group) => group.resume(cx),
        }
    }

    pub fn tick(&mut self, cx: &mut Context) {
        match self {
            Self::Standalone => {}
            Self::Classic(group) => group.tick(cx),
            Self::Consumer(group) => group.tick(cx),
        }
    }

    /// Runs after every step: reports a completed rebalance, and downgrades the group if that is due.
    pub fn conclude(&mut self, cx: &mut Context) {
        if let Self::Consumer(group) = self {
            group.note_progress(cx);
            if let Some(classic) = group.downgrade(cx) {
                *self = Self::Classic(Box::new(classic));
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Standalone => None,
            Self::Classic(group) => group.deadline(),
            Self::Consumer(group) => group.deadline(),
        }
    }

    /// The group's protocol, and Kafka's name for its state.
    pub fn protocol_and_state(&self) -> (Protocol, &'static str) {
        match self {
            Self::Standalone => (Protocol::Classic, "Empty"),
            Self::Classic(group) => (Protocol::Classic, group.state()),
            Self::Consumer(group) => (Protocol::Consumer, group.state()),
        }
    }

    pub fn has_members(&self) -> bool {
        match self {
            Self::Standalone => false,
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
            Self::Classic(group) if group.is_of_consumers() => Ok(group.subscribed_topics()),
            Self::Consumer(group) => Ok(group.topics_in_use(image)),
            _ => Err(ErrorCode::NonEmptyGroup),
        }
    }

    pub fn retention(&self, image: &Image) -> Retention {
        match self {
            Self::Standalone => Retention::SinceCommit,
            Self::Classic(group) => group.retention(),
            Self::Consumer(group) => group.retention(image),
        }
    }

    pub fn tombstones(&self, id: &Str) -> Vec<Record> {
        match self {
            Self::Consumer(group) => group.tombstones(),
            _ => vec![Record::Group(GroupKey { group: id.clone() }, None)],
        }
    }
}
