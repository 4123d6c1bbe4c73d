//! Changes of membership. Each entry adds or removes at most one voter, and waits for the one before.
//!
//! A newcomer is a learner first. When it has caught up, the leader removes any voter with its node id,
//! which is the disk that it replaces, and then promotes it. A new leader carries on from any point.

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
            |list: &[Member]| list.iter().filter_map(|it| self.member(it.raft_id)).cloned().collect();
        Members { voters: latest(&self.members.voters), learners: latest(&self.members.learners) }
    }

    /// A member, or a peer that has written to this node as one.
    pub fn member(&self, id: RaftId) -> Option<&Member> {
        if id == self.me.raft_id { Some(&self.me) } else { self.peers.get(&id).or(self.members.get(id)) }
    }

    /// Sets an observer on its way to being a voter.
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
            self.attendance.candidate(node_id, directory_id).ok_or(VoterChangeError::NotObserved)?;
        self.admit(newcomer.clone())
    }

    /// Proposes to remove a voter, or a learner that never became one.
    pub fn remove_voter(&mut self, node_id: i32, directory_id: Uuid) -> Result<(), VoterChangeError> {
        self.check_changeable()?;
        let members = self.members();
        let leaver =
            members.iter().find(|it| it.is(node_id, directory_id)).ok_or(VoterChangeError::NotFound)?;
        let rest = members.clone().without(leaver.raft_id);
        let present = rest.voters.iter().filter(|voter| self.is_present(voter.raft_id)).count();
        match rest.voters.len() {
            0 => Err(VoterChangeError::LastVoter),
            voters if present <= voters / 2 => Err(VoterChangeError::NoMajority),
            _ => self.change_to(rest),
        }
    }

    /// Admits a controller that asks to vote, or that has the node id of a member and another disk.
    /// That member must have fallen silent, or two nodes with one id would displace each other for ever.
    pub(super) fn consider(&mut self, candidate: &Member, wants_to_vote: bool) {
        if self.members.get(candidate.raft_id).is_some() {
            return self.note_peer(candidate);
        }
        let namesakes = || self.members.iter().filter(|member| member.node_id == candidate.node_id);
        let is_welcome = (wants_to_vote || namesakes().next().is_some())
            && namesakes().all(|member| self.is_absent(member.raft_id));
        if is_welcome {
            // If not now, then when it next fetches.
            let _ = self.admit(candidate.clone());
        }
    }

    /// Proposes the next change that is due, if any.
    pub(super) fn tend_members(&mut self) {
        if self.is_alone() || self.check_changeable().is_err() {
            return;
        }
        let members = self.members();
        let has_caught_up = |learner: &&Member| {
            self.is_present(learner.raft_id) && self.matched(learner.raft_id) >= self.durable.commit_index()
        };
        let next = members.learners.iter().filter(has_caught_up).find_map(|it| self.promotion(&members, it));
        // Failing that, the log is told of members that have moved.
        let next = next.unwrap_or(members);
        if next != self.members {
            // If not now, then at the next tick.
            let _ = self.change_to(next);
        }
    }

    /// Has Raft count by a membership that is committed.
    pub(super) fn adopt_members(&mut self, members: Members) {
        let voters = members.voters.iter().map(|voter| (voter, ConfChangeType::AddNode));
        let learners = members.learners.iter().map(|learner| (learner, ConfChangeType::AddLearnerNode));
        let leavers = self.members.iter().filter(|member| members.get(member.raft_id).is_none());
        let changes = voters.chain(learners).chain(leavers.map(|it| (it, ConfChangeType::RemoveNode)));
        for (member, change_type) in changes {
            let change = ConfChange { change_type, node_id: member.raft_id, ..Default::default() };
            // One at a time, with the voters first, none can be refused.
            let _ = self.node.apply_conf_change(&change);
        }
        let was_voter = self.is_voter();
        self.members = members;
        if was_voter && !self.is_voter() {
            self.abdicate();
        }
    }

    /// The next step on a learner's way to voting.
    fn promotion(&self, members: &Members, learner: &Member) -> Option<Members> {
        match members.voters.iter().find(|voter| voter.node_id == learner.node_id) {
            Some(old) => self.is_absent(old.raft_id).then(|| members.clone().without(old.raft_id)),
            None => {
                let mut members = members.clone().without(learner.raft_id);
                members.voters.push(learner.clone());
                members.voters.sort_by_key(|voter| voter.node_id);
                Some(members)
            }
        }
    }

    fn admit(&mut self, newcomer: Member) -> Result<(), VoterChangeError> {
        let mut members = self.members();
        members.learners.retain(|learner| learner.node_id != newcomer.node_id);
        members.learners.push(newcomer);
        self.change_to(members)
    }

    fn change_to(&mut self, members: Members) -> Result<(), VoterChangeError> {
        self.check_changeable()?;
        if !members.are_sound() {
            return Err(VoterChangeError::NotObserved);
        }
        self.append(&Entry { members: Some(members), ..Entry::default() }).map_err(|_| VoterChangeError::Busy)
    }

    fn check_changeable(&self) -> Result<(), VoterChangeError> {
        self.leader_term().ok_or(VoterChangeError::NotLeader)?;
        if self.node.raft.has_pending_conf() { Err(VoterChangeError::Busy) } else { Ok(()) }
    }
}
