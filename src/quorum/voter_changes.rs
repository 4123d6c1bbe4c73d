//! Adds and removes voters. Each entry changes at most one voter, and is proposed only after the previous
//! change has been applied.
//!
//! A new member joins as a learner. When it has caught up, the leader removes any voter with the same node id
//! (that node's lost log), and then promotes it. A new leader can carry on from any step.
//!
//! Kafka's counterparts are `AddVoterHandler` and `RemoveVoterHandler` (KIP-853).

use raft::eraftpb::{ConfChange, ConfChangeType};

use super::{Entry, Member, Members, Quorum, RaftId};
use crate::wire::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum VoterChangeError {
    #[error("This node does not lead the quorum.")]
    NotLeader,
    #[error("Another change of voters is under way.")]
    Busy,
    #[error("No controller with this id and directory id follows the quorum; start it first.")]
    NotObserved,
    #[error("A voter has this id already, with the directory id {0}.")]
    Duplicate(Uuid),
    #[error("No voter has this id and directory id.")]
    NotFound,
    #[error("The last voter cannot be removed.")]
    LastVoter,
    #[error("Too few of the other voters are running to make a majority without this one.")]
    NoMajority,
}

impl Quorum {
    pub fn is_voter(&self) -> bool {
        self.members.has_voter(self.me.raft_id)
    }

    /// The members, each as it has last described itself.
    pub fn members(&self) -> Members {
        let latest =
            |list: &[Member]| list.iter().filter_map(|member| self.member(member.raft_id)).cloned().collect();
        Members { voters: latest(&self.members.voters), learners: latest(&self.members.learners) }
    }

    /// A member, or a peer that has written to this node as one.
    pub fn member(&self, id: RaftId) -> Option<&Member> {
        if id == self.me.raft_id { Some(&self.me) } else { self.peers.get(&id).or(self.members.get(id)) }
    }

    /// Adds an observer as a learner. It is promoted to voter when it has caught up.
    pub fn add_voter(&mut self, node_id: i32, directory_id: Uuid) -> Result<(), VoterChangeError> {
        self.check_changeable()?;
        let members = self.members();
        if let Some(voter) = members.voters.iter().find(|voter| voter.node_id == node_id) {
            return Err(VoterChangeError::Duplicate(voter.directory_id));
        }
        if members.learners.iter().any(|learner| learner.is(node_id, directory_id)) {
            return Ok(());
        }
        let newcomer =
            self.leader_state.candidate(node_id, directory_id).ok_or(VoterChangeError::NotObserved)?;
        self.add_learner(newcomer.clone())
    }

    /// Proposes to remove a voter, or a learner that never became one.
    pub fn remove_voter(&mut self, node_id: i32, directory_id: Uuid) -> Result<(), VoterChangeError> {
        self.check_changeable()?;
        let members = self.members();
        let leaver = members
            .iter()
            .find(|member| member.is(node_id, directory_id))
            .ok_or(VoterChangeError::NotFound)?;
        let rest = members.clone().without(leaver.raft_id);
        let present = rest.voters.iter().filter(|voter| self.is_reachable(voter.raft_id)).count();
        match rest.voters.len() {
            0 => Err(VoterChangeError::LastVoter),
            voters if present <= voters / 2 => Err(VoterChangeError::NoMajority),
            _ => self.change_to(rest),
        }
    }

    /// Adds a controller as a learner if it asks to vote, or if it has a member's node id and a new log. That
    /// member must be unreachable, or two nodes with one id would replace each other forever.
    pub(super) fn maybe_add_learner(&mut self, candidate: &Member, wants_to_vote: bool) {
        if self.members.get(candidate.raft_id).is_some() {
            return self.note_peer(candidate);
        }
        let same_node_id = || self.members.iter().filter(|member| member.node_id == candidate.node_id);
        let may_join = (wants_to_vote || same_node_id().next().is_some())
            && same_node_id().all(|member| self.is_unreachable(member.raft_id));
        if may_join {
            // On failure, the candidate's next fetch tries again.
            let _ = self.add_learner(candidate.clone());
        }
    }

    /// Proposes the next change that is due, if any.
    pub(super) fn maybe_change_members(&mut self) {
        if self.is_alone() || self.check_changeable().is_err() {
            return;
        }
        let members = self.members();
        let has_caught_up = |learner: &&Member| {
            self.is_reachable(learner.raft_id) && self.matched(learner.raft_id) >= self.durable.commit_index()
        };
        let next = members
            .learners
            .iter()
            .filter(has_caught_up)
            .find_map(|learner| self.promotion(&members, learner));
        // With no learner to promote, record any new addresses of members.
        let next = next.unwrap_or(members);
        if next != self.members {
            // On failure, the next tick tries again.
            let _ = self.change_to(next);
        }
    }

    /// Applies a committed change of members to Raft.
    pub(super) fn apply_members(&mut self, members: Members) {
        let voters = members.voters.iter().map(|voter| (voter, ConfChangeType::AddNode));
        let learners = members.learners.iter().map(|learner| (learner, ConfChangeType::AddLearnerNode));
        let leavers = self.members.iter().filter(|member| members.get(member.raft_id).is_none());
        let changes =
            voters.chain(learners).chain(leavers.map(|member| (member, ConfChangeType::RemoveNode)));
        for (member, change_type) in changes {
            let change = ConfChange { change_type, node_id: member.raft_id, ..Default::default() };
            // Raft refuses none of these, since they come one at a time and the voters come first.
            let _ = self.node.apply_conf_change(&change);
        }
        let was_voter = self.is_voter();
        self.members = members;
        if was_voter && !self.is_voter() {
            self.resign();
        }
    }

    /// The members after the next step in promoting `learner`.
    fn promotion(&self, members: &Members, learner: &Member) -> Option<Members> {
        match members.voters.iter().find(|voter| voter.node_id == learner.node_id) {
            Some(old) => self.is_unreachable(old.raft_id).then(|| members.clone().without(old.raft_id)),
            None => {
                let mut members = members.clone().without(learner.raft_id);
                members.voters.push(learner.clone());
                members.voters.sort_by_key(|voter| voter.node_id);
                Some(members)
            }
        }
    }

    fn add_learner(&mut self, newcomer: Member) -> Result<(), VoterChangeError> {
        let mut members = self.members();
        members.learners.retain(|learner| learner.node_id != newcomer.node_id);
        members.learners.push(newcomer);
        self.change_to(members)
    }

    fn change_to(&mut self, members: Members) -> Result<(), VoterChangeError> {
        self.check_changeable()?;
        if !members.are_valid() {
            return Err(VoterChangeError::NotObserved);
        }
        debug_assert!(
            members.voters_not_in(&self.members) + self.members.voters_not_in(&members) <= 1,
            "one entry changes more than one voter"
        );
        self.append(&Entry { members: Some(members), ..Entry::default() }).map_err(|_| VoterChangeError::Busy)
    }

    fn check_changeable(&self) -> Result<(), VoterChangeError> {
        self.leader_term().ok_or(VoterChangeError::NotLeader)?;
        if self.node.raft.has_pending_conf() { Err(VoterChangeError::Busy) } else { Ok(()) }
    }
}
