//! The controller's task: decide, make durable, publish, and only then reply.
//!
//! It waits for nothing but its next job or tick. The disk, each peer and the other cores are waited for
//! by tasks of their own, so none of them can hold up a heartbeat.

use std::rc::Rc;

use futures_lite::future::yield_now;
use tracing::{error, info};

use super::Controllers;
use super::inbox::Parked;
use super::links::Links;
use super::metronome::Metronome;
use super::persisting::Persister;
use crate::controller::{ApiError, Command, Controller, IndexAndTerm};
use crate::quorum::{Member, MetadataLogFile, Origin, Quorum};
use crate::shard::Shard;
use crate::wire::ErrorCode;

/// Replies gather only while nothing commits. Beyond this many, commands are turned away.
const MAX_PARKED: usize = 100_000;

pub(super) struct Driver {
    pub shard: Rc<Shard>,
    pub controller: Controller,
    pub persister: Persister,
    pub parked: Vec<Parked>,
    /// Whether it has led or followed as a member since it started. If so, it will not ask to join again.
    pub has_served: bool,
    /// Whether it started with an empty log, and yet with partitions.
    pub has_partitions: bool,
    links: Links,
    metronome: Metronome,
    announced: Option<Controllers>,
    announced_voters: Vec<Member>,
}

impl Driver {
    pub fn new(
        shard: Rc<Shard>,
        controller: Controller,
        store: MetadataLogFile,
        has_partitions: bool,
    ) -> Self {
        Self {
            shard,
            announced_voters: controller.quorum.members().voters,
            controller,
            persister: Persister::new(store),
            parked: Vec::new(),
            has_served: false,
            has_partitions,
            links: Links::default(),
            metronome: Metronome::default(),
            announced: None,
        }
    }

    pub async fn run(mut self) {
        let shard = self.shard.clone();
        let (runtime, inbox) = (&*shard.runtime, &shard.controller.inbox);
        loop {
            self.act();
            let jobs = match self.metronome.next_tick(&self.controller.quorum, &shard) {
                Some(due) => runtime.before(due, inbox.take()).await.unwrap_or_default(),
                None => inbox.take().await,
            };
            for job in jobs {
                job(&mut self);
                self.replay();
                yield_now().await;
            }
            if self.metronome.take_tick(runtime.now()) {
                self.quorum().tick();
                self.replay();
            }
        }
    }

    pub fn quorum(&mut self) -> &mut Quorum {
        &mut self.controller.quorum
    }

    pub fn execute<C: Command>(&mut self, command: C) -> Result<(C::Reply, IndexAndTerm), ApiError> {
        if self.parked.len() >= MAX_PARKED {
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

    /// Stands down if `theirs` shows that the quorum has been recovered without this node.
    pub fn heed(&mut self, theirs: Origin) {
        if theirs.recoveries > self.quorum().log().origin().recoveries && !self.quorum().log().is_empty() {
            let log = self.shard.config.metadata_log_dir.join(crate::quorum::DIRECTORY);
            self.retire(format!(
                "the quorum was recovered without it; stop it, remove {log:?}, and start it"
            ));
        }
    }

    /// Passes on the replies whose entries are committed, and fails those that this node cannot vouch for.
    pub fn settle(&mut self) {
        let (controller, feed) = (&self.controller, &self.shard.controller.feed);
        feed.offer_image(controller.image(), controller.quorum.log().origin());
        for parked in self.parked.extract_if(.., |parked| controller.has_committed(parked.receipt)) {
            if let Some(since) = parked.since {
                self.shard.metrics.quorum.borrow_mut().record_commit(self.shard.runtime.now() - since);
            }
            feed.once_published(move || (parked.settle)(Ok(())));
        }
        let reign = controller.quorum.leader_term();
        for parked in self.parked.extract_if(.., |parked| reign != Some(parked.receipt.term)) {
            let message = "The controller was deposed, and the change may or may not take effect.";
            (parked.settle)(Err(ApiError::new(ErrorCode::RequestTimedOut, message)));
        }
    }

    fn replay(&mut self) {
        if let Err(error) = self.controller.replay() {
            self.retire(error);
        }
    }

    /// Carries out what the quorum has decided.
    fn act(&mut self) {
        self.links.send(&mut self.controller.quorum, &self.shard);
        self.persist();
        self.settle();
        self.announce();
        self.shard.metrics.quorum.borrow_mut().set_gauges(self.controller.quorum_state());
    }

    fn announce(&mut self) {
        let (quorum, feed) = (&self.controller.quorum, &self.shard.controller.feed);
        let (leader, is_active_here) = (quorum.leader(), quorum.leader_term().is_some());
        self.has_served |= leader.is_some();
        feed.set_adrift(leader.is_none());

        let mut voters = quorum.members().voters;
        if voters != self.announced_voters {
            info!("the voters are {}", voters.iter().map(Member::to_string).collect::<Vec<_>>().join(","));
            self.announced_voters.clone_from(&voters);
        }
        // A member that is behind may not know its leader for a voter yet.
        let active = leader.filter(|leader| is_active_here || leader.raft_id != quorum.me().raft_id);
        if let Some(active) = active.filter(|&active| !voters.contains(active)) {
            voters.retain(|voter| voter.node_id != active.node_id);
            voters.push(active.clone());
        }
        let controllers = Controllers {
            active: active.map(|active| active.node_id),
            term: quorum.term(),
            voters,
            active_address: active
                .filter(|_| !is_active_here)
                .and_then(|active| self.links.address_of(active, &self.shard.config)),
            is_active_here,
        };
        if self.announced.as_ref() != Some(&controllers) {
            feed.offer_controllers(self.announced.insert(controllers).clone());
        }
    }
}
