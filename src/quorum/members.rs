//! The quorum's voters and learners. Kafka's counterpart is `VoterSet` (KIP-853).

use std::collections::BTreeSet;
use std::fmt;

use super::{Member, Members, RaftId};
use crate::config::Endpoint;
use crate::wire::{Str, Uuid};

impl Member {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint { host: self.host.to_string(), port: self.port }
    }

    /// The name and address of each listener. A node that is a quorum by itself need have none.
    pub fn listeners(&self) -> impl Iterator<Item = (&Str, Endpoint)> {
        let others = self.other_listeners.iter();
        let others =
            others.map(|other| (&other.name, Endpoint { host: other.host.to_string(), port: other.port }));
        (!self.listener.is_empty()).then(|| (&self.listener, self.endpoint())).into_iter().chain(others)
    }

    /// Whether this is the member that Kafka's tools identify by these ids.
    pub fn is(&self, node_id: i32, directory_id: Uuid) -> bool {
        (self.node_id, self.directory_id) == (node_id, directory_id)
    }
}

/// As in `controller.quorum.voters`.
impl fmt::Display for Member {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}", self.node_id, self.endpoint())
    }
}

impl Members {
    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.voters.iter().chain(&self.learners)
    }

    pub fn get(&self, id: RaftId) -> Option<&Member> {
        self.iter().find(|member| member.raft_id == id)
    }

    pub fn has_voter(&self, id: RaftId) -> bool {
        self.voters.iter().any(|voter| voter.raft_id == id)
    }

    /// How many of these voters are not voters in `other`.
    pub(super) fn voters_not_in(&self, other: &Self) -> usize {
        self.voters.iter().filter(|voter| !other.has_voter(voter.raft_id)).count()
    }

    pub(super) fn has_sole_voter(&self, id: RaftId) -> bool {
        self.voters.len() == 1 && self.has_voter(id)
    }

    /// Whether there is a voter, and all ids are valid and distinct. Raft panics otherwise.
    pub(super) fn are_valid(&self) -> bool {
        let mut seen = BTreeSet::from([raft::INVALID_ID]);
        !self.voters.is_empty() && self.iter().all(|member| seen.insert(member.raft_id))
    }

    pub(super) fn without(mut self, id: RaftId) -> Self {
        self.voters.retain(|voter| voter.raft_id != id);
        self.learners.retain(|learner| learner.raft_id != id);
        self
    }
}
