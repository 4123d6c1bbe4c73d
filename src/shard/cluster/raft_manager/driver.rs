//! The controller's task: decide, make durable, publish, and only then reply.
//!
//! It waits for nothing but its next job or tick. The disk, each peer and the other cores are waited for
//! by tasks of their own, so none of them can hold up a heartbeat. It does the work of Kafka's
//! `KafkaRaftClientDriver`, and of the thread behind `QuorumController`'s event queue.

use std::rc::Rc;

use tracing::{error, info};

use super::RaftManager;
use super::channels::RaftChannels;
use super::election_ticker::ElectionTicker;
use super::inbox::DeferredReply;
use super::persister::Persister;
use crate::controller::{ApiError, Command, Controller, IndexAndTerm};
use crate::quorum::{Member, MetadataLogFile, Origin, Quorum};
use crate::shard::cluster::quorum_view::KnownControllers;
use crate::wire::ErrorCode;

/// Deferred replies pile up only while nothing commits. Beyond this many, commands are refused.
const MAX_DEFERRED: usize = 100_000;

pub(super) struct QuorumDriver {
    pub raft: Rc<RaftManager>,
    pub controller: Controller,
    pub persister: Persister,
    pub deferred: Vec<DeferredReply>,
    /// Whether it has led or followed as a member since it started. If so, it will not ask to join again.
    pub has_served: bool,
    /// Whether it started with an empty log, and yet with partitions.
    pub has_partitions: bool,
    channels: RaftChannels,
    ticker: ElectionTicker,
    /// What the loader was last told.
    announced: Option<KnownControllers>,
    /// What was last logged.
    logged_voters: Vec<Member>,
}

impl QuorumDriver {
    pub fn new(
        raft: Rc<RaftManager>,
        controller: Controller,
        file: MetadataLogFile,
        has_partitions: bool,
    ) -> Self {
        Self {
            raft,
            logged_voters: controller.quorum.members().voters,
            controller,
            persister: Persister::new(file),
            deferred: Vec::new(),
            has_served: false,
            has_partitions,
            channels: RaftChannels::default(),
            ticker: ElectionTicker::default(),
            announced: None,
        }
    }

    pub async fn run(mut self) {
        let raft = self.raft.clone();
        let runtime = &*raft.core.runtime;
        let inbox = &raft.inbox;
        loop {
            self.poll_quorum();
            let jobs = match self.ticker.next_tick(&self.controller.quorum, &raft.core) {
                Some(due) => runtime.before(due, inbox.take()).await.unwrap_or_default(),
                None => inbox.take().await,
            };
            for job in jobs {
                job(&mut self);
                self.replay();
                runtime.yield_if_needed().await;
            }
            if self.ticker.take_tick(runtime.now()) {
                self.quorum().tick();
                self.replay();
            }
        }
    }

    pub fn quorum(&mut self) -> &mut Quorum {
        &mut self.controller.quorum
    }

    pub fn execute<C: Command>(&mut self, command: C) -> Result<(C::Reply, IndexAndTerm), ApiError> {
        if self.deferred.len() >= MAX_DEFERRED {
            return Err(ApiError::not_controller());
        }
        self.controller.execute(command)
    }

    pub fn retire(&mut self, reason: impl std::fmt::Display) {
        if !self.quorum().is_retired() {
            error!("this controller takes no further part in the quorum: {reason}");
            self.quorum().retire();
        }
    }

    /// Retires if `theirs` shows that the quorum has been recovered without this node.
    pub fn retire_if_recovered(&mut self, theirs: Origin) {
        if theirs.recoveries > self.quorum().log().origin().recoveries && !self.quorum().log().is_empty() {
            let log = self.raft.core.config.metadata_log_dir.join(crate::quorum::DIRECTORY);
            self.retire(format!(
                "the quorum was recovered without it; stop it, remove {log:?}, and start it"
            ));
        }
    }

    /// Sends the replies whose records are committed, and fails those from a term in which this node no longer leads.
    pub fn complete_deferred(&mut self) {
        let controller = &self.controller;
        let RaftManager { core, loader, .. } = &*self.raft;
        loader.offer_image(controller.image(), controller.quorum.log().origin());
        for deferred in self.deferred.extract_if(.., |deferred| controller.has_committed(deferred.awaited)) {
            if let Some(deferred_at) = deferred.deferred_at {
                core.metrics.quorum.borrow_mut().record_commit(core.runtime.now() - deferred_at);
            }
            loader.once_published(move || (deferred.complete)(Ok(())));
        }
        let leader_term = controller.quorum.leader_term();
        for deferred in self.deferred.extract_if(.., |deferred| leader_term != Some(deferred.awaited.term)) {
            let message = "The controller was deposed, and the change may or may not take effect.";
            (deferred.complete)(Err(ApiError::new(ErrorCode::RequestTimedOut, message)));
        }
    }

    fn replay(&mut self) {
        if let Err(error) = self.controller.replay() {
            self.retire(error);
        }
    }

    /// Carries out what the quorum has decided.
    fn poll_quorum(&mut self) {
        self.channels.send(&mut self.controller.quorum, &self.raft);
        self.persist();
        self.complete_deferred();
        self.announce();
        self.raft.core.metrics.quorum.borrow_mut().set_gauges(self.controller.quorum_state());
    }

    /// Tells the loader who the voters and the active controller are, if that has changed.
    fn announce(&mut self) {
        let quorum = &self.controller.quorum;
        let leader = quorum.leader();
        let is_active_here = quorum.leader_term().is_some();
        self.has_served |= leader.is_some();
        self.raft.set_leaderless(leader.is_none());

        let mut voters = quorum.members().voters;
        if voters != self.logged_voters {
            info!("the voters are {}", voters.iter().map(Member::to_string).collect::<Vec<_>>().join(","));
            self.logged_voters.clone_from(&voters);
        }
        // A member that is behind may not know its leader for a voter yet.
        let active = leader.filter(|leader| is_active_here || leader.raft_id != quorum.me().raft_id);
        if let Some(active) = active.filter(|&active| !voters.contains(active)) {
            voters.retain(|voter| voter.node_id != active.node_id);
            voters.push(active.clone());
        }
        let controllers = KnownControllers {
            active: active.map(|active| active.node_id),
            term: quorum.term(),
            voters,
            active_address: active
                .filter(|_| !is_active_here)
                .and_then(|active| self.channels.address_of(active, &self.raft.core.config)),
            is_active_here,
        };
        if self.announced.as_ref() != Some(&controllers) {
            self.raft.loader.offer_controllers(self.announced.insert(controllers).clone());
        }
    }
}
