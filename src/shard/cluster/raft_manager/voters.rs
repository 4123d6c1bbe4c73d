//! `DescribeQuorum` (KIP-595), and `AddRaftVoter` and `RemoveRaftVoter` (KIP-853). Whichever core receives one
//! sends it to the first. Kafka's `AddVoterHandler` and `RemoveVoterHandler`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{DEFAULT_COMMAND_TIMEOUT, RaftManager};
use crate::controller::ApiError;
use crate::quorum::{Members, Quorum, VoterChangeError};
use crate::runtime::TaskQueue;
use crate::shard::core::{Ask, Handler, ReplyTo};
use crate::wire::messages::describe_quorum::PartitionData;
use crate::wire::{ErrorCode, Uuid};

/// A change takes a few entries, and is rare, so its progress is simply polled.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl RaftManager {
    /// Waits while this node replaces the voter that had its id and has lost its disk, which takes a few commits. So
    /// an operator who sees the node serve can safely go on to replace the next.
    pub async fn await_voter_replacement(&self) {
        let deadline = self.core.runtime.now() + 2 * self.core.config.quorum.fetch_timeout;
        while self.is_becoming_voter().await && self.core.runtime.now() < deadline {
            self.core.runtime.sleep(POLL_INTERVAL).await;
        }
    }

    async fn is_becoming_voter(&self) -> bool {
        let id = self.core.config.node_id;
        let is_listed = self.quorum.controllers().voter(id).is_some();
        let is_pending = self.with_driver(move |driver| {
            let quorum = driver.quorum();
            let is_learner = quorum.members().learners.iter().any(|learner| learner.node_id == id);
            (is_listed || is_learner) && !quorum.is_voter() && !quorum.is_retired()
        });
        is_pending.await == Some(true)
    }
}

/// Answered with `None` unless this node leads.
pub struct DescribeQuorum;

impl Ask for DescribeQuorum {
    type Reply = Option<(PartitionData, Members)>;
}

impl Handler<DescribeQuorum> for RaftManager {
    fn handle(self: &Rc<Self>, _: DescribeQuorum, reply: ReplyTo<DescribeQuorum>) {
        if !self.core.config.roles.controller {
            return reply.send(None);
        }
        self.inbox.push(|driver| {
            let now_ms = driver.raft.core.runtime.unix_ms();
            let quorum = driver.quorum();
            reply.send(quorum.describe(now_ms).map(|state| (state, quorum.members())));
        });
    }
}

/// Answered when the change is committed.
#[derive(Clone, Copy)]
pub struct ChangeVoters {
    pub change: VoterChange,
    pub node_id: i32,
    pub directory_id: Uuid,
    /// Zero or less means the default.
    pub timeout_ms: i32,
}

#[derive(Clone, Copy)]
pub enum VoterChange {
    Add,
    Remove,
}

impl Ask for ChangeVoters {
    type Reply = Result<(), ApiError>;
}

impl Handler<ChangeVoters> for RaftManager {
    fn handle(self: &Rc<Self>, message: ChangeVoters, reply: ReplyTo<ChangeVoters>) {
        let timeout = u64::try_from(message.timeout_ms).ok().filter(|&ms| ms > 0).map(Duration::from_millis);
        let deadline = self.core.runtime.now() + timeout.unwrap_or(DEFAULT_COMMAND_TIMEOUT);
        let raft = self.clone();
        self.core
            .runtime
            .spawn(TaskQueue::Controller, async move { reply.send(message.execute(&raft, deadline).await) });
    }
}

impl ChangeVoters {
    async fn execute(self, raft: &RaftManager, deadline: Instant) -> Result<(), ApiError> {
        let can_wait = || raft.core.runtime.now() + POLL_INTERVAL < deadline;
        loop {
            match raft.with_driver(move |driver| self.begin(driver.quorum())).await {
                Some(Ok(())) => break,
                Some(Err(VoterChangeError::Busy)) if can_wait() => {
                    raft.core.runtime.sleep(POLL_INTERVAL).await
                }
                Some(Err(error)) => return Err(to_api_error(error)),
                None => return Err(to_api_error(VoterChangeError::NotLeader)),
            }
        }
        // Another leader may finish it, and this node will see that too.
        while can_wait() {
            raft.core.runtime.sleep(POLL_INTERVAL).await;
            let is_done =
                raft.with_driver(move |driver| self.is_done(driver.quorum().log().snapshot_members()));
            if is_done.await == Some(true) {
                return Ok(());
            }
        }
        Err(ApiError::new(ErrorCode::RequestTimedOut, "The change has begun, and is not done yet."))
    }

    fn begin(self, quorum: &mut Quorum) -> Result<(), VoterChangeError> {
        match self.change {
            VoterChange::Add => quorum.add_voter(self.node_id, self.directory_id),
            VoterChange::Remove => quorum.remove_voter(self.node_id, self.directory_id),
        }
    }

    fn is_done(self, members: &Members) -> bool {
        match self.change {
            VoterChange::Add => members.voters.iter().any(|voter| voter.is(self.node_id, self.directory_id)),
            VoterChange::Remove => !members.iter().any(|member| member.is(self.node_id, self.directory_id)),
        }
    }
}

fn to_api_error(error: VoterChangeError) -> ApiError {
    let code = match error {
        VoterChangeError::NotLeader => ErrorCode::NotLeaderOrFollower,
        VoterChangeError::Busy | VoterChangeError::NotObserved => ErrorCode::RequestTimedOut,
        VoterChangeError::Duplicate(_) => ErrorCode::DuplicateVoter,
        VoterChangeError::NotFound => ErrorCode::VoterNotFound,
        VoterChangeError::LastVoter | VoterChangeError::NoMajority => ErrorCode::InvalidRequest,
    };
    ApiError::new(code, error.to_string())
}
