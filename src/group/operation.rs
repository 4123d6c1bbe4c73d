//! What a coordinator can be asked, and what it answers.

use super::ListGroups;
use crate::wire::batch::Marker;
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

/// The caller's name for one request. Each ticket is answered exactly once, now or later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub usize);

/// Ties a request to the type of its answer.
pub trait Operation: Into<Command> {
    type Output;

    /// `None` for the answer to another kind of request.
    fn output(answer: Answer) -> Option<Self::Output>;
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident($request:ty) -> $output:ty;)*) => {
        #[derive(Debug)]
        pub enum Command {
            $($name($request),)*
        }

        #[derive(Debug)]
        pub enum Answer {
            $($(#[$doc])* $name($output),)*
        }

        $(
            impl From<$request> for Command {
                fn from(request: $request) -> Self {
                    Self::$name(request)
                }
            }

            impl Operation for $request {
                type Output = $output;

                fn output(answer: Answer) -> Option<$output> {
                    if let Answer::$name(output) = answer { Some(output) } else { None }
                }
            }
        )*
    };
}

operations! {
    Join(Join) -> JoinGroupResponse;
    Sync(SyncGroupRequest) -> SyncGroupResponse;
    Heartbeat(HeartbeatRequest) -> ErrorCode;
    Leave(Leave) -> Vec<MemberResponse>;
    /// One code for each partition, in the request's order.
    Commit(CommitOffsets) -> Vec<ErrorCode>;
    /// The marker is in the log, behind every commit that came before it.
    EndTransaction(Marker) -> ();
    Fetch(FetchOffsets) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode>;
    DeleteOffsets(OffsetDeleteRequest) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode>;
    Delete(Delete) -> Result<(), ErrorCode>;
    /// `None` if there is no such group.
    Describe(Describe) -> Option<DescribedGroup>;
    List(ListGroups) -> Vec<ListedGroup>;
}

#[derive(Debug)]
pub struct Join {
    pub request: JoinGroupRequest,
    pub version: i16,
    pub client_id: Str,
    pub client_host: Str,
}

#[derive(Debug)]
pub struct Leave {
    pub group_id: Str,
    pub members: Vec<MemberIdentity>,
}

#[derive(Debug)]
pub struct CommitOffsets {
    pub request: OffsetCommitRequest,
    pub version: i16,
    /// Whose transaction the offsets are part of.
    pub producer: Option<Producer>,
}

impl CommitOffsets {
    /// Older producers do not say which member they commit for, and are taken on trust.
    pub(super) fn is_anonymous_transaction(&self) -> bool {
        let request = &self.request;
        self.producer.is_some()
            && request.generation_id_or_member_epoch < 0
            && request.member_id.is_empty()
            && request.group_instance_id.is_none()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

#[derive(Debug)]
pub struct FetchOffsets {
    pub request: OffsetFetchRequestGroup,
    pub version: i16,
    /// Whether to refuse an offset that an open transaction may yet change.
    pub require_stable: bool,
}

#[derive(Debug)]
pub struct Delete {
    pub group_id: Str,
}

#[derive(Debug)]
pub struct Describe {
    pub group_id: Str,
}
