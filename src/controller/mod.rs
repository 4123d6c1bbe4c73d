//! Decides what the cluster's metadata becomes.
//!
//! A [`Command`] is decided against the image that the whole log leads to, committed or not, and
//! becomes one entry. Everybody else sees only the image that replaying committed entries builds.

mod alter_partition;
mod changes;
mod configs;
mod create_partitions;
mod create_topics;
mod decision;
mod delete_topics;
mod elect_leaders;
mod election;
mod heartbeat;
mod offline_replicas;
mod placement;
mod policy;
mod producer_ids;
mod reassignments;
mod registration;
mod sessions;
mod spread;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use configs::{AlterConfigs, ConfigChange, Edit, Resource};
pub use create_partitions::CreatePartitions;
pub use create_topics::{CreateTopics, check_topic_name};
pub use decision::{Command, Refusal};
pub use delete_topics::DeleteTopics;
pub use elect_leaders::{ElectMissingLeaders, RestorePreferredLeaders};
pub use heartbeat::FenceBroker;
pub use registration::registration;
pub use sessions::{Duty, Link, Sessions};

use crate::config::BrokerConfig;
use crate::metadata::records::{self, ClusterRecord};
use crate::metadata::{Image, Record, RecordError};
use crate::quorum::{History, Index, Payload, Quorum, Round, Voter, Write};
use crate::wire::{ErrorCode, Str};
use decision::{Decision, Memory};

pub struct Controller {
    config: Arc<BrokerConfig>,
    quorum: Quorum,
    committed: Image,
    /// `committed`, and the entries that are still on their way.
    decided: Image,
    memory: Memory,
}

/// The metadata log holds something that this program cannot act on.
#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    #[error("the metadata log cannot be replayed: {0}")]
    Replay(#[from] RecordError),
    #[error("the metadata quorum cannot start: {0}")]
    Quorum(#[from] raft::Error),
}

/// The log of a new cluster.
pub fn genesis(cluster_id: Str, founder: Voter) -> History {
    History::founded_by(founder, Payload(records::encode([Record::Cluster(ClusterRecord { cluster_id })])))
}

impl Controller {
    /// Rebuilds from the log. It takes time in proportion to the metadata's size.
    pub fn new(config: Arc<BrokerConfig>, history: History, seed: u64) -> Result<Self, ControllerError> {
        let mut committed = Image::default();
        history.committed().try_for_each(|records| committed.replay_encoded(records.0.clone()))?;
        let (quorum, decided) = resume(history, &committed)?;
        Ok(Self { config, quorum, committed, decided, memory: Memory::new(seed) })
    }

    pub fn image(&self) -> &Image {
        &self.committed
    }

    pub fn commit_index(&self) -> Index {
        self.quorum.history().commit_index()
    }

    /// The reply may be given once the index is committed. Even a refusal rests on earlier entries.
    pub fn execute<C: Command>(&mut self, command: C) -> Result<(C::Reply, Index), Refusal> {
        let not_active = || Refusal::new(ErrorCode::NotController, "This node is not the active controller.");
        if !self.quorum.is_leader() {
            return Err(not_active());
        }
        let dry_run = command.is_dry_run();
        let index = self.quorum.last_index() + 1;
        let mut decision = Decision::new(&self.config, self.decided.clone(), index, &mut self.memory);
        let reply = command.decide(&mut decision)?;
        let (image, records) = decision.finish()?;
        if !dry_run && !records.is_empty() {
            self.quorum.propose(records::encode(records)).map_err(|_| not_active())?;
            self.decided = image;
        }
        Ok((reply, self.quorum.last_index()))
    }

    /// The quorum's next turn, and what must be durable before it is finished.
    pub fn next_round(&mut self) -> Option<(Round, Option<Write>)> {
        let round = self.quorum.next_round()?;
        let write = self.quorum.write_for(&round);
        Some((round, write))
    }

    pub fn finish_round(&mut self, round: Round) -> Result<(), ControllerError> {
        let mut entries = self.quorum.finish(round).into_iter();
        Ok(entries.try_for_each(|entry| self.committed.replay_encoded(entry.records.0))?)
    }

    /// Forgets all that is not durable, as a restart would. Raft has no other way to take an entry back.
    pub fn abandon_round(&mut self, _: Round) -> Result<(), ControllerError> {
        (self.quorum, self.decided) = resume(self.quorum.history().clone(), &self.committed)?;
        Ok(())
    }

    /// Puts a snapshot in place of the committed entries, and returns the history that is left to store.
    pub fn compact(&mut self) -> &History {
        self.quorum.compact(Payload(records::encode(self.committed.snapshot())));
        self.quorum.history()
    }
}

/// Starts the quorum, and works out where the whole of its log leads.
fn resume(history: History, committed: &Image) -> Result<(Quorum, Image), ControllerError> {
    let mut decided = committed.clone();
    history.uncommitted().try_for_each(|records| decided.replay_encoded(records.0.clone()))?;
    Ok((Quorum::new(history)?, decided))
}
