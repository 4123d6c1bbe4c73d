//! What a coordinator can be asked, and what it answers.

use super::{GroupCoordinator, HeartbeatError, ListGroups};
use crate::acl::Requester;
use crate::coordinator::{ProducerIdAndEpoch, operations};
use crate::wire::batch::Marker;
use crate::wire::messages::consumer_group_describe;
use crate::wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::wire::messages::describe_groups::DescribedGroup;
use crate::wire::messages::heartbeat::HeartbeatRequest;
use crate::wire::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use crate::wire::messages::leave_group::{MemberIdentity, MemberResponse};
use crate::wire::messages::list_groups::ListedGroup;
use crate::wire::messages::offset_commit::OffsetCommitRequest;
use crate::wire::messages::offset_delete::{OffsetDeleteRequest, OffsetDeleteResponseTopic};
use crate::wire::messages::offset_fetch::{OffsetFetchRequestGroup, OffsetFetchResponseTopics};
use crate::wire::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::wire::{ErrorCode, Str};

operations! {
    for GroupCoordinator;

    JoinGroup(JoinGroup) -> JoinGroupResponse;
    Sync(SyncGroupRequest) -> SyncGroupResponse;
    Heartbeat(HeartbeatRequest) -> ErrorCode;
    LeaveGroup(LeaveGroup) -> Vec<MemberResponse>;
    ConsumerHeartbeat(ConsumerHeartbeat) -> Result<ConsumerGroupHeartbeatResponse, HeartbeatError>;
    /// One code for each partition, in the request's order.
    Commit(CommitOffsets) -> Vec<ErrorCode>;
    /// The marker is in the log, behind every commit that came before it.
    EndTransaction(Marker) -> ();
    Fetch(FetchOffsets) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode>;
    DeleteOffsets(OffsetDeleteRequest) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode>;
    DeleteGroup(DeleteGroup) -> Result<(), ErrorCode>;
    /// `None` if there is no such group on the classic protocol.
    DescribeGroup(DescribeGroup) -> Option<DescribedGroup>;
    /// `None` if there is no such group on the consumer protocol.
    DescribeConsumerGroup(DescribeConsumerGroup) -> Option<consumer_group_describe::DescribedGroup>;
    List(ListGroups) -> Vec<ListedGroup>;
}

#[derive(Debug)]
pub struct JoinGroup {
    pub request: JoinGroupRequest,
    pub version: i16,
    pub client_id: Str,
    pub client_host: Str,
}

impl JoinGroup {
    /// From version 4 a new dynamic member first asks for a member id, so that its retries do not each add a
    /// member (KIP-394).
    pub(super) fn must_ask_for_id(&self) -> bool {
        self.version >= 4 && self.request.member_id.is_empty() && self.request.group_instance_id.is_none()
    }
}

/// A ConsumerGroupHeartbeat that has passed [`check_heartbeat`](super::check_heartbeat).
#[derive(Debug)]
pub struct ConsumerHeartbeat {
    pub request: ConsumerGroupHeartbeatRequest,
    pub client_id: Str,
    pub client_host: Str,
    /// `None` without an authorizer.
    pub requester: Option<Box<Requester>>,
}

impl ConsumerHeartbeat {
    pub(super) fn joins(&self) -> bool {
        self.request.member_epoch == 0
    }
}

#[derive(Debug)]
pub struct LeaveGroup {
    pub group_id: Str,
    pub members: Vec<MemberIdentity>,
}

#[derive(Debug)]
pub struct CommitOffsets {
    pub request: OffsetCommitRequest,
    pub version: i16,
    /// For TxnOffsetCommit, the producer whose transaction the offsets are part of.
    pub producer: Option<ProducerIdAndEpoch>,
}

#[derive(Debug)]
pub struct FetchOffsets {
    pub request: OffsetFetchRequestGroup,
    pub version: i16,
    /// Whether to refuse an offset that an open transaction may yet change.
    pub require_stable: bool,
}

#[derive(Debug)]
pub struct DeleteGroup {
    pub group_id: Str,
}

#[derive(Debug)]
pub struct DescribeGroup {
    pub group_id: Str,
}

#[derive(Debug)]
pub struct DescribeConsumerGroup {
    pub group_id: Str,
}
