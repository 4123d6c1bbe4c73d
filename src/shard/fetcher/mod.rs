//! Keeps this core's followers fetching from their leaders. Kafka's `ReplicaFetcherManager`.
//!
//! Each follower is on one [`ReplicaFetcher`], and in that fetcher's session unless it is paused. It pauses while
//! its disk works and after an error, so that the fetcher's other partitions never wait for it.

mod appends;
mod pauses;
mod replica_fetcher;
mod responses;
#[cfg(test)]
mod tests;
mod transit;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::FxHashMap;

pub use self::transit::CarriedFollower;

use self::replica_fetcher::ReplicaFetcher;
use super::cluster::ClusterServices;
use super::core::Core;
use super::log_dirs::LogManager;
use super::replicas::{HostedPartition, LogState, PartitionRef, ReplicaManager};
use crate::metadata::{BrokerId, Image, NO_LEADER, Partition, PartitionId};
use crate::partition::{FetchPosition, FetchState, FollowerAction, LogTruncation};

pub struct ReplicaFetcherManager {
    core: Rc<Core>,
    cluster: Rc<ClusterServices>,
    replicas: Rc<ReplicaManager>,
    log_dirs: Rc<LogManager>,
    followers: RefCell<FxHashMap<PartitionId, FollowerPartition>>,
    fetchers: RefCell<BTreeMap<BrokerId, Rc<ReplicaFetcher>>>,
    next_pause_id: Cell<u64>,
    /// The bytes that wait to be written, by the number of their directory.
    unwritten: RefCell<BTreeMap<usize, usize>>,
}

/// A replica that follows one leader in one epoch.
struct FollowerPartition {
    partition: PartitionRef,
    leader_epoch: i32,
    fetcher: Rc<ReplicaFetcher>,
    fetch_state: FetchState,
    /// The id of the pause that it is in. Only the task that began a pause ends it.
    pause: Option<u64>,
    /// How many errors it has had at `last_offset`.
    errors: u32,
    last_offset: i64,
    /// How many more times it is delayed, because its last records were dropped for lack of disk space.
    delays_for_space: u32,
}

/// What is next for a follower that is not paused.
enum FollowerStep {
    Act(FollowerAction, FetchPosition),
    Delay(Duration),
    /// Its log is being opened, or its broker is fenced.
    Wait,
}

impl ReplicaFetcherManager {
    pub fn start(
        core: &Rc<Core>,
        cluster: &Rc<ClusterServices>,
        replicas: &Rc<ReplicaManager>,
        log_dirs: &Rc<LogManager>,
    ) -> Rc<Self> {
        let manager = Rc::new(Self {
            core: core.clone(),
            cluster: cluster.clone(),
            replicas: replicas.clone(),
            log_dirs: log_dirs.clone(),
            followers: RefCell::default(),
            fetchers: RefCell::default(),
            next_pause_id: Cell::default(),
            unwritten: RefCell::default(),
        });
        core.spawn(manager.clone().handle_role_changes());
        manager
    }

    async fn handle_role_changes(self: Rc<Self>) {
        loop {
            self.update_follower(&self.replicas.role_changes.next().await);
            self.core.runtime.yield_if_needed().await;
        }
    }

    /// Starts, moves or stops a partition's follower, to match its leader, leader epoch and state.
    fn update_follower(self: &Rc<Self>, partition: &PartitionRef) {
        let HostedPartition { id, leader, leader_epoch, .. } = *partition.borrow();
        let is_online = matches!(partition.borrow().state, LogState::Online(_));
        let has_log = is_online || partition.is_opening();
        let follows = has_log && leader != NO_LEADER && leader != self.core.config.node_id;

        let followers = self.followers.borrow();
        let current = followers.get(&id);
        let is_unchanged = current.is_some_and(|current| {
            if current.partition.is(partition) {
                follows && current.fetcher.leader == leader && current.leader_epoch == leader_epoch
            } else {
                // A replica that was reassigned away must not disturb the one that has been assigned back.
                !follows
            }
        });
        drop(followers);

        if is_unchanged {
            // Only its position may have moved.
        } else if follows && is_online && !partition.borrow().is_leaving() {
            self.start_following(partition);
        } else if let Some(stopped) = self.followers.borrow_mut().remove(&id) {
            self.leave_fetcher(&stopped.fetcher, id);
        }
        self.refresh(id);
    }

    /// Leaders send a fenced broker nothing, so its followers do not ask.
    pub fn resume_if_unfenced(self: &Rc<Self>, before: &Image) {
        if self.is_unfenced() && !before.is_usable(self.core.config.node_id) {
            let ids: Vec<_> = self.followers.borrow().keys().copied().collect();
            ids.into_iter().for_each(|id| self.refresh(id));
        }
    }

    fn is_unfenced(&self) -> bool {
        self.core.borrow_image().is_usable(self.core.config.node_id)
    }

    fn start_following(self: &Rc<Self>, partition: &PartitionRef) {
        let HostedPartition { id, leader, leader_epoch, .. } = *partition.borrow();
        let fetch_state = FetchState::new(self.core.is_in_isr(id));
        debug_assert_ne!(leader, self.core.config.node_id, "a broker does not follow itself");
        let follower = FollowerPartition {
            partition: partition.clone(),
            leader_epoch,
            fetcher: self.join_fetcher(leader),
            fetch_state,
            pause: None,
            errors: 0,
            last_offset: -1,
            delays_for_space: 0,
        };
        if let Some(before) = self.followers.borrow_mut().insert(id, follower) {
            self.leave_fetcher(&before.fetcher, id);
        }
        #[cfg(test)]
        if crate::runtime::sim::Sabotage::TruncateToHighWatermark.is_active()
            && let LogState::Online(replica) = &partition.borrow().state
            && replica.offsets().high_watermark < replica.log.end_offset().0
        {
            let plan = LogTruncation::To(replica.offsets().high_watermark).into();
            return self.pause(
                id,
                self.clone().truncate_and_append(partition.clone(), replica.fetch_position(), plan),
            );
        }
        self.truncate_corruption(partition);
    }

    /// Truncates a log to its first corrupt offset, so that the rest is fetched again. This happens only before
    /// an epoch's first fetch, and only if the replica could not be elected.
    fn truncate_corruption(self: &Rc<Self>, partition: &PartitionRef) {
        let HostedPartition { id, state: LogState::Online(ref replica), .. } = *partition.borrow() else {
            return;
        };
        let Some(offset) = replica.log.first_corrupt_offset().filter(|_| !self.core.could_be_elected(id))
        else {
            return;
        };
        let plan = LogTruncation::To(offset).into();
        self.pause(id, self.clone().truncate_and_append(partition.clone(), replica.fetch_position(), plan));
    }

    /// Brings a follower's place in its session up to date, or pauses it for what has to come first.
    fn refresh(self: &Rc<Self>, id: PartitionId) {
        let mut followers = self.followers.borrow_mut();
        let Some(follower) = followers.get_mut(&id).filter(|follower| follower.pause.is_none()) else {
            return;
        };
        let next = self.next_step(follower);
        let partition = follower.partition.clone();
        let fetcher = follower.fetcher.clone();
        drop(followers);
        match next {
            FollowerStep::Wait => fetcher.set_position(id, None),
            FollowerStep::Act(FollowerAction::Fetch, position) => fetcher.set_position(id, Some(position)),
            FollowerStep::Act(FollowerAction::Sync, _) => {
                self.pause_to_write(id, self.clone().sync(partition))
            }
            // It flushes on its next core.
            FollowerStep::Act(FollowerAction::Flush, _) if partition.borrow().is_leaving() => {
                fetcher.set_position(id, None)
            }
            FollowerStep::Act(FollowerAction::Flush, _) => self.pause(id, self.clone().flush(partition)),
            FollowerStep::Delay(duration) => self.delay_for(id, duration),
        }
    }

    fn next_step(&self, follower: &mut FollowerPartition) -> FollowerStep {
        let hosted = follower.partition.borrow();
        let LogState::Online(replica) = &hosted.state else { return FollowerStep::Wait };
        // In a later epoch the log may need truncating first. `update_follower` is about to handle that change.
        if !self.is_unfenced() || follower.leader_epoch != hosted.leader_epoch {
            return FollowerStep::Wait;
        }
        if follower.delays_for_space > 0 && replica.log.dir().is_full() {
            follower.delays_for_space -= 1;
            return FollowerStep::Delay(self.max_backoff());
        }
        let delay =
            self.is_throttled(&hosted).then(|| self.core.throttles().follower.delay(self.core.runtime.now()));
        if let Some(delay) = delay.flatten() {
            // The throttle may be lifted meanwhile.
            return FollowerStep::Delay(delay.min(self.max_backoff()));
        }
        let fetch_state = &follower.fetch_state;
        let must_sync = fetch_state.lag(replica) == 0 && self.becomes_lone_replica(hosted.id);
        let flush_messages = if must_sync { Some(1) } else { hosted.config.flush_messages };
        FollowerStep::Act(fetch_state.next_action(replica, flush_messages), fetch_state.position(replica))
    }

    /// The other copies are deleted as soon as this one has caught up, so it must be on the disk by then.
    fn becomes_lone_replica(&self, id: PartitionId) -> bool {
        let is_lone = |partition: &Partition| {
            partition.replication_factor() == 1 && !partition.removing.contains(&self.core.config.node_id)
        };
        self.core.config.storage.syncs_lone_replica
            && self.core.borrow_image().partition(id).is_some_and(is_lone)
    }

    /// How far a follower is behind the last high watermark that its leader told it.
    pub fn follower_lag(&self, hosted: &HostedPartition) -> i64 {
        let LogState::Online(replica) = &hosted.state else { return 0 };
        self.followers.borrow().get(&hosted.id).map_or(0, |follower| follower.fetch_state.lag(replica))
    }

    /// Whether the follower's fetches count against the replication throttle (KIP-73).
    fn is_throttled(&self, hosted: &HostedPartition) -> bool {
        hosted.config.follower_throttled.contains(hosted.id.index, self.core.config.node_id)
            && !self.core.is_in_isr(hosted.id)
    }
}
