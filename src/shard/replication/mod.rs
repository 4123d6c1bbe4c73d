//! Keeps this core's followers fetching from their leaders.
//!
//! Each follower is on one [`Link`], and in that link's session unless it is paused. It pauses while its
//! disk works and after a setback, so that the link's other partitions never wait for it.

mod answers;
mod link;
mod writing;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use self::link::{Address, Link};
use super::Shard;
use super::hosted::{Handle, Hosted, State};
use crate::metadata::{Image, NO_LEADER, PartitionId};
use crate::partition::{FetchPosition, FetchState, FollowerAction, LogTruncation};
use crate::wire::ErrorCode;

/// The first pause after a setback, which mostly means that the leader's image is a moment behind.
const FIRST_BACKOFF: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Replication {
    followers: RefCell<FxHashMap<PartitionId, Follower>>,
    links: RefCell<BTreeMap<Address, Rc<Link>>>,
    pauses: Cell<u64>,
    /// The bytes that wait to be written, by the number of their directory.
    unwritten: RefCell<BTreeMap<usize, usize>>,
}

/// A replica that follows one leader in one epoch.
struct Follower {
    handle: Handle,
    leader_epoch: i32,
    link: Rc<Link>,
    following: FetchState,
    /// The number of the pause that it is in. Only the task that began that ends it.
    pause: Option<u64>,
    /// How many setbacks it has had at `last_offset`.
    setbacks: u32,
    last_offset: i64,
    /// How many more rests it takes, as its last records were dropped for lack of room.
    rests_for_room: u32,
}

/// What is next for a follower that is not paused.
enum Next {
    Duty(FollowerAction, FetchPosition),
    Rest(Duration),
    /// Its log is being opened, or its broker is fenced.
    Nothing,
}

impl Shard {
    /// Follows every change of a partition's leader, epoch or state.
    pub(super) fn reconcile_fetchers(self: &Rc<Self>, handle: &Handle) {
        let Hosted { id, leader, leader_epoch, .. } = *handle.borrow();
        let is_online = matches!(handle.borrow().state, State::Online(_));
        let has_log = is_online || matches!(handle.borrow().state, State::Opening);
        let follows = has_log && leader != NO_LEADER && leader != self.config.node_id;
        let followers = &self.replication.followers;
        let before = followers
            .borrow()
            .get(&id)
            .map(|it| (Rc::ptr_eq(&it.handle, handle), it.link.address, it.leader_epoch));
        match before {
            Some((true, address, epoch)) if follows && (address.leader, epoch) == (leader, leader_epoch) => {}
            // A replica that was taken away must not disturb the one that has been given back.
            Some((false, ..)) if !follows => {}
            _ if follows && is_online => {
                // Brokers with equal numbers of cores tend to place a partition alike.
                let known = before.map(|(_, address, _)| address).filter(|address| address.leader == leader);
                self.start_following(handle, known.unwrap_or(Address { leader, core: self.core().0 as i32 }));
            }
            _ => followers.borrow_mut().remove(&id).into_iter().for_each(|it| self.leave_link(&it.link, id)),
        }
        self.refresh(id);
    }

    /// Leaders send a fenced broker nothing, so its followers do not ask.
    pub(super) fn resume_fetchers_if_unfenced(self: &Rc<Self>, before: &Image) {
        if self.is_unfenced() && !before.is_usable(self.config.node_id) {
            let ids: Vec<_> = self.replication.followers.borrow().keys().copied().collect();
            ids.into_iter().for_each(|id| self.refresh(id));
        }
    }

    fn is_unfenced(&self) -> bool {
        self.image.borrow().is_usable(self.config.node_id)
    }

    fn start_following(self: &Rc<Self>, handle: &Handle, address: Address) {
        let Hosted { id, leader_epoch, .. } = *handle.borrow();
        let following = FetchState::new(self.is_in_sync(id));
        let follower = Follower::new(handle.clone(), leader_epoch, self.join_link(address), following);
        if let Some(before) = self.replication.followers.borrow_mut().insert(id, follower) {
            self.leave_link(&before.link, id);
        }
        #[cfg(test)]
        if crate::runtime::sim::Sabotage::TruncateToHighWatermark.is_active()
            && let State::Online(replica) = &handle.borrow().state
            && replica.offsets().high_watermark < replica.log.end_offset().0
        {
            let plan = LogTruncation::To(replica.offsets().high_watermark).into();
            return self.pause(id, self.clone().carry_out(handle.clone(), replica.fetch_position(), plan));
        }
        self.mend(handle);
    }

    /// Cuts a log back to its damage, so that the rest is fetched again. Only before the first fetch of
    /// an epoch, and only if nothing counts on the replica.
    fn mend(self: &Rc<Self>, handle: &Handle) {
        let Hosted { id, state: State::Online(ref replica), .. } = *handle.borrow() else { return };
        let Some(offset) = replica.log.first_corrupt_offset().filter(|_| !self.could_be_elected(id)) else {
            return;
        };
        let plan = LogTruncation::To(offset).into();
        self.pause(id, self.clone().carry_out(handle.clone(), replica.fetch_position(), plan));
    }

    /// Brings a follower's place in its session up to date, or pauses it for what has to come first.
    pub(super) fn refresh(self: &Rc<Self>, id: PartitionId) {
        let mut followers = self.replication.followers.borrow_mut();
        let Some(follower) = followers.get_mut(&id).filter(|it| it.pause.is_none()) else { return };
        let (next, handle, link) = (self.next_for(follower), follower.handle.clone(), follower.link.clone());
        drop(followers);
        match next {
            Next::Nothing => link.want(id, None),
            Next::Duty(FollowerAction::Fetch, wanted) => link.want(id, Some(wanted)),
            Next::Duty(FollowerAction::Sync, _) => self.pause(id, self.clone().sync_copies(handle)),
            Next::Duty(FollowerAction::Flush, _) => self.pause(id, self.clone().flush_copies(handle)),
            Next::Rest(duration) => self.rest(id, duration),
        }
    }

    fn next_for(&self, follower: &mut Follower) -> Next {
        let hosted = follower.handle.borrow();
        let State::Online(replica) = &hosted.state else { return Next::Nothing };
        if !self.is_unfenced() {
            return Next::Nothing;
        }
        if follower.rests_for_room > 0 && replica.log.dir().is_full() {
            follower.rests_for_room -= 1;
            return Next::Rest(self.backoff(u32::MAX));
        }
        let delay = self.is_throttled(&hosted).then(|| self.throttles().follower.delay(self.runtime.now()));
        if let Some(delay) = delay.flatten() {
            // The limit may be lifted meanwhile.
            return Next::Rest(delay.min(self.backoff(u32::MAX)));
        }
        let following = &follower.following;
        let must_sync = following.lag(replica) == 0 && self.becomes_lone_replica(hosted.id);
        let flush_messages = if must_sync { Some(1) } else { hosted.config.flush_messages };
        Next::Duty(following.next_action(replica, flush_messages), following.position(replica))
    }

    /// The other copies are deleted as soon as this one has caught up, so it must be on the disk by then.
    fn becomes_lone_replica(&self, id: PartitionId) -> bool {
        let (image, me) = (self.image.borrow(), self.config.node_id);
        self.config.storage.syncs_lone_replica
            && image
                .partition(id)
                .is_some_and(|it| it.replication_factor() == 1 && !it.removing.contains(&me))
    }

    /// How far a follower is behind the last high watermark that its leader told it.
    pub(super) fn follower_lag(&self, hosted: &Hosted) -> i64 {
        let State::Online(replica) = &hosted.state else { return 0 };
        self.replication.followers.borrow().get(&hosted.id).map_or(0, |it| it.following.lag(replica))
    }

    fn is_throttled(&self, hosted: &Hosted) -> bool {
        hosted.config.follower_throttled.contains(hosted.id.index, self.config.node_id)
            && !self.is_in_sync(hosted.id)
    }

    pub(super) fn is_in_sync(&self, id: PartitionId) -> bool {
        self.image.borrow().partition(id).is_some_and(|it| it.isr.contains(&self.config.node_id))
    }

    /// Takes a follower out of its session until `work` is done.
    fn pause(self: &Rc<Self>, id: PartitionId, work: impl Future<Output = Result<(), ErrorCode>> + 'static) {
        let pause = Some(self.replication.pauses.replace(self.replication.pauses.get() + 1));
        let mut followers = self.replication.followers.borrow_mut();
        let Some(follower) = followers.get_mut(&id) else { return };
        follower.pause = pause;
        follower.link.want(id, None);
        let shard = self.clone();
        self.spawn(async move {
            let outcome = work.await;
            let mut followers = shard.replication.followers.borrow_mut();
            let ended = followers.get_mut(&id).and_then(|it| it.pause.take_if(|it| Some(*it) == pause));
            drop(followers);
            if ended.is_some() && outcome.is_err() { shard.set_back(id) } else { shard.refresh(id) }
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
        if let Some(Follower { handle, link, .. }) = self.replication.followers.borrow().get(&id)
            && handle.borrow_mut().state.replica().is_ok_and(|it| !it.log.dir().is_slow())
        {
            link.writes.borrow_mut().push(written);
        }
        self.pause(id, async move {
            let _until_done: oneshot::Sender<()> = done;
            work.await
        });
    }

    fn rest(self: &Rc<Self>, id: PartitionId, duration: Duration) {
        let runtime = self.runtime.clone();
        self.pause(id, async move {
            runtime.sleep(duration).await;
            Ok(())
        });
    }

    /// A new leader or epoch makes a new [`Follower`], and so ends the pause.
    fn set_back(self: &Rc<Self>, id: PartitionId) {
        let mut followers = self.replication.followers.borrow_mut();
        let Some(Follower { setbacks, .. }) = followers.get_mut(&id) else { return };
        let duration = self.backoff(std::mem::replace(setbacks, setbacks.saturating_add(1)));
        drop(followers);
        self.rest(id, duration);
    }

    /// Doubles with each failure, up to `replica.fetch.backoff.ms`.
    fn backoff(&self, failures: u32) -> Duration {
        (FIRST_BACKOFF * (1 << failures.min(24))).min(self.config.fetcher.backoff.max(FIRST_BACKOFF))
    }
}

impl Follower {
    fn new(handle: Handle, leader_epoch: i32, link: Rc<Link>, following: FetchState) -> Self {
        Self {
            handle,
            leader_epoch,
            link,
            following,
            pause: None,
            setbacks: 0,
            last_offset: -1,
            rests_for_room: 0,
        }
    }
}
