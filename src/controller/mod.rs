//! The controller: decides every change to the cluster's metadata. Kafka's counterpart is `QuorumController`
//! (KIP-631).
//!
//! A [`Command`] is decided against the image of the whole log, including uncommitted entries, and its
//! records become one entry. The rest of the node sees only the image of the committed entries.

mod acls;
mod alter_partition;
mod client_quotas;
mod configs;
mod create_partitions;
mod create_topics;
mod decision;
mod delete_topics;
mod elect_leaders;
mod heartbeat;
mod heartbeat_manager;
mod internal_topics;
mod limits;
mod liveness;
mod log_ends;
mod offline_replicas;
mod partition_change_builder;
mod partition_changes;
mod placement;
mod policy;
mod producer_ids;
mod reassignments;
mod recovery;
mod registration;
mod replica_placer;
mod scram;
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
pub use heartbeat_manager::{BrokerHeartbeatManager, HeartbeatSource, SessionAction};
pub use internal_topics::GrowInternalTopics;
pub use liveness::Liveness;
pub use recovery::recover;
pub use registration::registration;

use crate::config::BrokerConfig;
use crate::metadata::records::{self, ClusterRecord, MetadataVersionRecord};
use crate::metadata::{Image, METADATA_VERSIONS, Record, RecordError};
use crate::metrics::QuorumGauges;
use crate::quorum::{Entry, Index, Member, MetadataLog, ProposalDropped, Quorum, Snapshot};
use crate::security::sasl::ScramCredential;
use crate::wire::Str;
use decision::{Decision, SoftState};

pub struct Controller {
    /// After any call that changes the quorum, call [`Self::replay`] to bring the image up to date.
    pub quorum: Quorum,
    config: Arc<BrokerConfig>,
    committed: Image,
    /// `committed` plus the uncommitted entries, with the term in which they were decided.
    decided: Option<(u64, Image)>,
    soft_state: SoftState,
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
    for (index, records) in
        snapshot.into_iter().chain(entries.iter().map(|entry| (entry.index, &entry.records)))
    {
        image.replay_encoded(records.clone())?;
        image.set_index(index);
    }
    Ok(image)
}

impl Controller {
    /// Rebuilds the image from the log, which takes time in proportion to the metadata's size.
    pub fn new(
        config: Arc<BrokerConfig>,
        log: MetadataLog,
        me: Member,
        seed: u64,
    ) -> Result<Self, ControllerError> {
        let quorum = Quorum::new(log, me)?;
        let soft_state = SoftState::new(seed);
        let mut controller = Self { quorum, config, committed: Image::default(), decided: None, soft_state };
        controller.replay()?;
        Ok(controller)
    }

    pub fn image(&self) -> &Image {
        &self.committed
    }

    /// Brings the image up to what is committed.
    pub fn replay(&mut self) -> Result<(), ControllerError> {
        let log = self.quorum.log();
        if log.commit_index() > self.committed.index() && !self.quorum.is_retired() {
            let (snapshot, entries) = log.since(self.committed.index());
            self.committed = replay(&self.committed, snapshot, entries)?;
            debug_assert_eq!(
                self.committed.index(),
                log.commit_index(),
                "the image stops short of the commit index"
            );
        }
        let leader_term = self.quorum.leader_term();
        self.decided.take_if(|(term, _)| Some(*term) != leader_term);
        Ok(())
    }

    /// Decides a command and proposes its records. The reply may be sent once [`Self::has_committed`] is true
    /// of the position returned with it. That holds for an error in the reply too, since it may depend on
    /// uncommitted entries.
    pub fn execute<C: Command>(&mut self, command: C) -> Result<(C::Reply, IndexAndTerm), ApiError> {
        let term = self.quorum.leader_term().ok_or_else(ApiError::not_controller)?;
        let (_, decided) = self.decided.get_or_insert_with(|| (term, self.committed.clone()));
        let dry_run = command.is_dry_run();
        let index = self.quorum.next_index();
        debug_assert!(index > self.committed.index(), "a decision would overwrite a committed entry");
        let mut decision = Decision::new(&self.config, decided.clone(), index, &mut self.soft_state);
        let reply = command.decide(&mut decision)?;
        let (image, records) = decision.finish()?;
        if !dry_run && !records.is_empty() {
            self.quorum
                .propose(records::encode(records))
                .map_err(|ProposalDropped| ApiError::not_controller())?;
            *decided = image;
            debug_assert_eq!(
                self.quorum.proposed_index(),
                index,
                "a decision is not at the index that it was given"
            );
        }
        Ok((reply, IndexAndTerm { index: self.quorum.proposed_index(), term }))
    }

    pub fn quorum_state(&self) -> QuorumGauges {
        let quorum = &self.quorum;
        let id = |member: Option<&Member>| member.map_or(-1, |member| member.node_id);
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
            unclean_elections: self.soft_state.unclean_elections,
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
