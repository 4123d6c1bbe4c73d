//! Kafka's requests about the quorum itself. Each goes to the first core, from whichever has it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::DEFAULT_TIMEOUT;
use crate::controller::ApiError;
use crate::quorum::{Members, Quorum, VoterChangeError};
use crate::runtime::TaskQueue;
use crate::shard::{Ask, Responder, Shard};
use crate::wire::messages::describe_quorum::PartitionData;
use crate::wire::{ErrorCode, Uuid};

/// A change takes a few entries, and is rare, so its progress is simply looked at this often.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(20);

impl Shard {
    /// Waits while this node is on its way to the vote of a namesake whose disk is lost, which takes a few
    /// commits. An operator who sees the node serve may then turn to the next one.
    pub async fn await_vote(&self) {
        let deadline = self.runtime.now() + 2 * self.config.quorum.fetch_timeout;
        while self.is_owed_a_vote().await && self.runtime.now() < deadline {
            self.runtime.sleep(LOOK_AGAIN_AFTER).await;
        }
    }

    async fn is_owed_a_vote(&self) -> bool {
        let id = self.config.node_id;
        let is_listed = self.controllers().voter(id).is_some();
        let is_owed = self.drive(move |driver| {
            let quorum = driver.quorum();
            let is_learner = quorum.members().learners.iter().any(|learner| learner.node_id == id);
            (is_listed || is_learner) && !quorum.is_voter() && !quorum.is_retired()
        });
        is_owed.await == Some(true)
    }
}

/// Answered with `None` unless this node leads.
pub struct DescribeQuorum;

impl Ask for DescribeQuorum {
    type Reply = Option<(PartitionData, Members)>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        if !shard.config.roles.controller {
            return reply.send(None);
        }
        shard.controller.inbox.push(|driver| {
            let (now_ms, quorum) = (driver.shard.runtime.unix_ms(), driver.quorum());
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

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let timeout = u64::try_from(self.timeout_ms).ok().filter(|&ms| ms > 0).map(Duration::from_millis);
        let (node, deadline) = (shard.clone(), shard.runtime.now() + timeout.unwrap_or(DEFAULT_TIMEOUT));
        shard
            .runtime
            .spawn(TaskQueue::Controller, async move { reply.send(self.carry_out(&node, deadline).await) });
    }
}

impl ChangeVoters {
    async fn carry_out(self, shard: &Shard, deadline: Instant) -> Result<(), ApiError> {
        let can_wait = || shard.runtime.now() + LOOK_AGAIN_AFTER < deadline;
        loop {
            match shard.drive(move |driver| self.begin(driver.quorum())).await {
                Some(Ok(())) => break,
                Some(Err(VoterChangeError::Busy)) if can_wait() => {
                    shard.runtime.sleep(LOOK_AGAIN_AFTER).await
                }
                Some(Err(error)) => return Err(refusal(error)),
                None => return Err(refusal(VoterChangeError::NotLeader)),
            }
        }
        // Another leader may finish it, and this node will see that too.
        while can_wait() {
            shard.runtime.sleep(LOOK_AGAIN_AFTER).await;
            if shard.drive(move |driver| self.is_done(driver.quorum().log().snapshot_members())).await
                == Some(true)
            {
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

fn refusal(error: VoterChangeError) -> ApiError {
    let code = match error {
        VoterChangeError::NotLeader => ErrorCode::NotLeaderOrFollower,
        VoterChangeError::Busy | VoterChangeError::NotObserved => ErrorCode::RequestTimedOut,
        VoterChangeError::Duplicate(_) => ErrorCode::DuplicateVoter,
        VoterChangeError::NotFound => ErrorCode::VoterNotFound,
        VoterChangeError::LastVoter | VoterChangeError::NoMajority => ErrorCode::InvalidRequest,
    };
    ApiError::new(code, error.to_string())
}
