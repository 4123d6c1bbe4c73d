//! Keeps this core's followers fetching from their leaders. Kafka's `ReplicaFetcherManager`.
//!
//! Each follower is on one [`ReplicaFetcher`], and in that fetcher's session unless it is paused. It pauses while
//! its disk works and after an error, so that the fetcher's other partitions never wait for it.

mod replica_fetcher;
mod responses;
mod writing;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use self::replica_fetcher::{FetcherId, ReplicaFetcher};
use super::cluster::Cluster;
use super::core::Core;
use super::log_dirs::LogManager;
use super::replicas::{HostedPartition, LogState, PartitionRef, ReplicaManager};
use crate::metadata::{Image, NO_LEADER, PartitionId};
use crate::partition::{FetchPosition, FetchState, FollowerAction, LogTruncation};
use crate::wire::ErrorCode;

/// The first pause after a setback, which mostly means that the leader's image is a moment behind.
const FIRST_BACKOFF: Duration = Duration::from_millis(2);

pub struct ReplicaFetcherManager {
    core: Rc<Core>,
    cluster: Rc<Cluster>,
    replicas: Rc<ReplicaManager>,
    log_dirs: Rc<LogManager>,
    followers: RefCell<FxHashMap<PartitionId, FollowerPartition>>,
    fetchers: RefCell<BTreeMap<FetcherId, Rc<ReplicaFetcher>>>,
    pauses: Cell<u64>,
    /// The bytes that wait to be written, by the number of their directory.
    unwritten: RefCell<BTreeMap<usize, usize>>,
}

/// A replica that follows one leader in one epoch.
struct FollowerPartition {
    partition: PartitionRef,
    leader_epoch: i32,
    fetcher: Rc<ReplicaFetcher>,
    fetch_state: FetchState,
    /// The number of the pause that it is in. Only the task that began that ends it.
    pause: Option<u64>,
    /// How many setbacks it has had at `last_offset`.
    errors: u32,
    last_offset: i64,
    /// How many more rests it takes, as its last records were dropped for lack of room.
    delays_for_space: u32,
}

/// What is next for a follower that is not paused.
enum NextAction {
    Action(FollowerAction, FetchPosition),
    Delay(Duration),
    /// Its log is being opened, or its broker is fenced.
    Nothing,
}

impl ReplicaFetcherManager {
    pub fn start(
        core: &Rc<Core>,
        cluster: &Rc<Cluster>,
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
            pauses: Cell::default(),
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

    /// Follows every change of a partition's leader, epoch or state.
    fn update_follower(self: &Rc<Self>, partition: &PartitionRef) {
        let HostedPartition { id, leader, leader_epoch, .. } = *partition.borrow();
        let is_online = matches!(partition.borrow().state, LogState::Online(_));
        let has_log = is_online || matches!(partition.borrow().state, LogState::Opening);
        let follows = has_log && leader != NO_LEADER && leader != self.core.config.node_id;
        let followers = &self.followers;
        let before = followers
            .borrow()
            .get(&id)
            .map(|it| (it.partition.is(partition), it.fetcher.fetcher_id, it.leader_epoch));
        match before {
            Some((true, fetcher_id, epoch))
                if follows && (fetcher_id.leader, epoch) == (leader, leader_epoch) => {}
            // A replica that was taken away must not disturb the one that has been given back.
            Some((false, ..)) if !follows => {}
            _ if follows && is_online => {
                // Brokers with equal numbers of cores tend to place a partition alike.
                let known = before
                    .map(|(_, fetcher_id, _)| fetcher_id)
                    .filter(|fetcher_id| fetcher_id.leader == leader);
                self.start_following(
                    partition,
                    known.unwrap_or(FetcherId { leader, core: self.core.id.0 as i32 }),
                );
            }
            _ => followers
                .borrow_mut()
                .remove(&id)
                .into_iter()
                .for_each(|it| self.leave_fetcher(&it.fetcher, id)),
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

    fn start_following(self: &Rc<Self>, partition: &PartitionRef, fetcher_id: FetcherId) {
        let HostedPartition { id, leader_epoch, .. } = *partition.borrow();
        let fetch_state = FetchState::new(self.core.is_in_isr(id));
        let follower = FollowerPartition::new(
            partition.clone(),
            leader_epoch,
            self.join_fetcher(fetcher_id),
            fetch_state,
        );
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

    /// Cuts a log back to its damage, so that the rest is fetched again. Only before the first fetch of
    /// an epoch, and only if nothing counts on the replica.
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
        let Some(follower) = followers.get_mut(&id).filter(|it| it.pause.is_none()) else { return };
        let (next, partition, fetcher) =
            (self.next_for(follower), follower.partition.clone(), follower.fetcher.clone());
        drop(followers);
        match next {
            NextAction::Nothing => fetcher.want(id, None),
            NextAction::Action(FollowerAction::Fetch, wanted) => fetcher.want(id, Some(wanted)),
            NextAction::Action(FollowerAction::Sync, _) => self.pause(id, self.clone().sync(partition)),
            NextAction::Action(FollowerAction::Flush, _) => self.pause(id, self.clone().flush(partition)),
            NextAction::Delay(duration) => self.delay_for(id, duration),
        }
    }

    fn next_for(&self, follower: &mut FollowerPartition) -> NextAction {
        let hosted = follower.partition.borrow();
        let LogState::Online(replica) = &hosted.state else { return NextAction::Nothing };
        // In a later epoch it may have to truncate first, which `update_follower` is about to see to.
        if !self.is_unfenced() || follower.leader_epoch != hosted.leader_epoch {
            return NextAction::Nothing;
        }
        if follower.delays_for_space > 0 && replica.log.dir().is_full() {
            follower.delays_for_space -= 1;
            return NextAction::Delay(self.backoff(u32::MAX));
        }
        let delay =
            self.is_throttled(&hosted).then(|| self.core.throttles().follower.delay(self.core.runtime.now()));
        if let Some(delay) = delay.flatten() {
            // The limit may be lifted meanwhile.
            return NextAction::Delay(delay.min(self.backoff(u32::MAX)));
        }
        let fetch_state = &follower.fetch_state;
        let must_sync = fetch_state.lag(replica) == 0 && self.becomes_lone_replica(hosted.id);
        let flush_messages = if must_sync { Some(1) } else { hosted.config.flush_messages };
        NextAction::Action(fetch_state.next_action(replica, flush_messages), fetch_state.position(replica))
    }

    /// The other copies are deleted as soon as this one has caught up, so it must be on the disk by then.
    fn becomes_lone_replica(&self, id: PartitionId) -> bool {
        let (image, me) = (self.core.borrow_image(), self.core.config.node_id);
        self.core.config.storage.syncs_lone_replica
            && image
                .partition(id)
                .is_some_and(|it| it.replication_factor() == 1 && !it.removing.contains(&me))
    }

    /// How far a follower is behind the last high watermark that its leader told it.
    pub fn follower_lag(&self, hosted: &HostedPartition) -> i64 {
        let LogState::Online(replica) = &hosted.state else { return 0 };
        self.followers.borrow().get(&hosted.id).map_or(0, |it| it.fetch_state.lag(replica))
    }

    fn is_throttled(&self, hosted: &HostedPartition) -> bool {
        hosted.config.follower_throttled.contains(hosted.id.index, self.core.config.node_id)
            && !self.core.is_in_isr(hosted.id)
    }

    /// Takes a follower out of its session until `work` is done.
    fn pause(self: &Rc<Self>, id: PartitionId, work: impl Future<Output = Result<(), ErrorCode>> + 'static) {
        let pause = Some(self.pauses.replace(self.pauses.get() + 1));
        let mut followers = self.followers.borrow_mut();
        let Some(follower) = followers.get_mut(&id) else { return };
        follower.pause = pause;
        follower.fetcher.want(id, None);
        let this = self.clone();
        self.core.spawn(async move {
            let outcome = work.await;
            let mut followers = this.followers.borrow_mut();
            let ended = followers.get_mut(&id).and_then(|it| it.pause.take_if(|it| Some(*it) == pause));
            drop(followers);
            if ended.is_some() && outcome.is_err() { this.back_off(id) } else { this.refresh(id) }
        });
    }

    /// Unless the disk is slow, the link's next fetch waits a moment for `work`. Leaving the session and
    /// joining it again would cost each write two more round trips.
    fn pause_to_write(
        self: &Rc<Self>,
        id: PartitionId,
        work: impl Future<Output = Result<(), ErrorCode>> + 'static,
    ) {
        let (done, written) = oneshot::channel();
        if let Some(FollowerPartition { partition, fetcher, .. }) = self.followers.borrow().get(&id)
            && partition.borrow_mut().state.replica().is_ok_and(|it| !it.log.dir().is_slow())
        {
            fetcher.writes.borrow_mut().push(written);
        }
        self.pause(id, async move {
            let _until_done: oneshot::Sender<()> = done;
            work.await
        });
    }

    fn delay_for(self: &Rc<Self>, id: PartitionId, duration: Duration) {
        let runtime = self.core.runtime.clone();
        self.pause(id, async move {
            runtime.sleep(duration).await;
            Ok(())
        });
    }

    /// A new leader or epoch makes a new [`Follower`], and so ends the pause.
    fn back_off(self: &Rc<Self>, id: PartitionId) {
        let mut followers = self.followers.borrow_mut();
        let Some(FollowerPartition { errors, .. }) = followers.get_mut(&id) else { return };
        let duration = self.backoff(std::mem::replace(errors, errors.saturating_add(1)));
        drop(followers);
        self.delay_for(id, duration);
    }

    /// Doubles with each failure, up to `replica.fetch.backoff.ms`.
    fn backoff(&self, failures: u32) -> Duration {
        (FIRST_BACKOFF * (1 << failures.min(24))).min(self.core.config.fetcher.backoff.max(FIRST_BACKOFF))
    }
}

impl FollowerPartition {
    fn new(
        partition: PartitionRef,
        leader_epoch: i32,
        fetcher: Rc<ReplicaFetcher>,
        fetch_state: FetchState,
    ) -> Self {
        Self {
            partition,
            leader_epoch,
            fetcher,
            fetch_state,
            pause: None,
            errors: 0,
            last_offset: -1,
            delays_for_space: 0,
        }
    }
}
