//! The controller: decides every change to the cluster's metadata. Kafka's counterpart is `QuorumController`
//! (KIP-631).
//!
//! A [`Command`] is decided against the image of the whole log, including uncommitted entries, and its
//! records become one entry. The rest of the node sees only the image of the committed entries.

mod acls;
mod alter_partition;
mod changes;
mod client_quotas;
mod configs;
mod create_partitions;
mod create_topics;
mod decision;
mod delete_topics;
mod elect_leaders;
mod election;
mod heartbeat;
mod internal_topics;
mod liveness;
mod log_ends;
mod offline_replicas;
mod placement;
mod policy;
mod producer_ids;
mod reassignments;
mod recovery;
mod registration;
mod room;
mod scram;
mod sessions;
mod spread;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use configs::{AlterConfigOp, AlterConfigs, ConfigChange, ConfigResource};
pub use create_partitions::CreatePartitions;
pub use create_topics::{CreateTopics, MAX_TOPIC_NAME, check_topic_name};
pub use decision::{ApiError, Command};
pub use delete_topics::DeleteTopics;
pub use elect_leaders::{ElectMissingLeaders, RestorePreferredLeaders};
pub use heartbeat::FenceBroker;
pub use internal_topics::GrowInternalTopics;
pub use liveness::Liveness;
pub use recovery::recover;
pub use registration::registration;
pub use sessions::{BrokerHeartbeatManager, HeartbeatSource, SessionAction};

use crate::config::BrokerConfig;
use crate::metadata::records::{self, ClusterRecord, MetadataVersionRecord};
use crate::metadata::{Image, METADATA_VERSIONS, Record, RecordError};
use crate::metrics::QuorumGauges;
use crate::quorum::{Entry, Index, Member, MetadataLog, ProposalDropped, Quorum, Snapshot};
use crate::security::sasl::ScramCredential;
use crate::wire::Str;
use decision::{Decision, Memory};

pub struct Controller {
    /// After any call that changes the quorum, call [`Self::replay`] to bring the image up to date.
    pub quorum: Quorum,
    config: Arc<BrokerConfig>,
    committed: Image,
    /// `committed` plus the uncommitted entries, with the term in which they were decided.
    decided: Option<(u64, Image)>,
    memory: Memory,
}

/// What must commit before a reply is sent: the log up to `index`, as this node had it as leader in `term`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IndexAndTerm {
    pub index: Index,
    pub term: u64,
}

/// The metadata log holds something that this program cannot act on.
#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    #[error("the metadata log cannot be replayed: {0}")]
    Replay(#[from] RecordError),
    #[error("the metadata quorum cannot start: {0}")]
    Quorum(#[from] raft::Error),
}

/// The first snapshot of a new cluster. Kafka's counterpart is `BootstrapMetadata`.
pub fn bootstrap_snapshot(
    cluster_id: Str,
    voters: Vec<Member>,
    users: &[ScramCredential],
    nonce: u64,
) -> Snapshot {
    let version = Record::MetadataVersion(MetadataVersionRecord { level: *METADATA_VERSIONS.end() });
    let cluster = Record::Cluster(ClusterRecord { cluster_id });
    let users = users.iter().cloned().map(Record::ScramCredential);
    Snapshot::first(voters, records::encode([cluster, version].into_iter().chain(users)), nonce)
}

/// The image that `entries` lead to, from `snapshot` if there is one, or else from `image`.
pub fn replay(image: &Image, snapshot: Option<&Snapshot>, entries: &[Entry]) -> Result<Image, RecordError> {
    let mut image = if snapshot.is_some() { Image::default() } else { image.clone() };
    let snapshot = snapshot.map(|snapshot| (snapshot.index, &snapshot.image));
    for (index, records) in snapshot.into_iter().chain(entries.iter().map(|it| (it.index, &it.records))) {
        image.replay_encoded(records.clone())?;
        image.set_index(index);
    }
    Ok(image)
}

impl Controller {
    /// Rebuilds the image from the log, which takes time in proportion to the metadata's size.
    pub fn new(
        config: Arc<BrokerConfig>,
        history: MetadataLog,
        me: Member,
        seed: u64,
    ) -> Result<Self, ControllerError> {
        let (quorum, memory) = (Quorum::new(history, me)?, Memory::new(seed));
        let mut controller = Self { quorum, config, committed: Image::default(), decided: None, memory };
        controller.replay()?;
        Ok(controller)
    }

    pub fn image(&self) -> &Image {
        &self.committed
    }

    /// Brings the image up to what is committed.
    pub fn replay(&mut self) -> Result<(), ControllerError> {
        let history = self.quorum.log();
        if history.commit_index() > self.committed.index() && !self.quorum.is_retired() {
            let (snapshot, entries) = history.since(self.committed.index());
            self.committed = replay(&self.committed, snapshot, entries)?;
        }
        let reign = self.quorum.leader_term();
        self.decided.take_if(|(term, _)| Some(*term) != reign);
        Ok(())
    }

    /// Decides a command and proposes its records. The reply may be sent once [`Self::has_committed`] is true
    /// of the position returned with it. That holds for an error in the reply too, since it may depend on
    /// uncommitted entries.
    pub fn execute<C: Command>(&mut self, command: C) -> Result<(C::Reply, IndexAndTerm), ApiError> {
        let term = self.quorum.leader_term().ok_or_else(ApiError::not_controller)?;
        let (_, decided) = self.decided.get_or_insert_with(|| (term, self.committed.clone()));
        let (dry_run, index) = (command.is_dry_run(), self.quorum.next_index());
        let mut decision = Decision::new(&self.config, decided.clone(), index, &mut self.memory);
        let reply = command.decide(&mut decision)?;
        let (image, records) = decision.finish()?;
        if !dry_run && !records.is_empty() {
            self.quorum
                .propose(records::encode(records))
                .map_err(|ProposalDropped| ApiError::not_controller())?;
            *decided = image;
        }
        Ok((reply, IndexAndTerm { index: self.quorum.proposed_index(), term }))
    }

    pub fn quorum_state(&self) -> QuorumGauges {
        let (quorum, id) = (&self.quorum, |member: Option<&Member>| member.map_or(-1, |it| it.node_id));
        let state = match quorum.leader() {
            _ if quorum.leader_term().is_some() => "leader",
            _ if !quorum.is_voter() => "observer",
            Some(_) => "follower",
            None => "unattached",
        };
        QuorumGauges {
            state,
            leader: id(quorum.leader()),
            vote: id(quorum.vote()),
            term: quorum.term(),
            committed: quorum.log().commit_index(),
            end: quorum.log().end().0,
            unclean_elections: self.memory.unclean_elections,
        }
    }

    pub fn has_committed(&self, IndexAndTerm { index, term }: IndexAndTerm) -> bool {
        index <= self.committed.index() && self.quorum.has_committed(index, term)
    }

    /// Reports that the pending write is durable. If the write has a snapshot that the caller has already
    /// replayed, `image` is the result.
    pub fn finish_write(&mut self, image: Option<Image>) -> Result<(), raft::Error> {
        if let Some(image) = image {
            self.committed = image;
        }
        self.quorum.finish_write()
    }

    /// Takes back every decision that is not durable.
    pub fn abandon_write(&mut self) -> Result<(), raft::Error> {
        self.decided = None;
        self.quorum.abandon_write()
    }
}
