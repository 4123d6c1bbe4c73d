//! A partition that this core owns, from the image that gives it to the one that takes it away.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use super::Shard;
use super::commits::Commits;
use super::storage::Move;
use super::watches::Watches;
use super::writes::Writes;
use crate::config::TopicConfig;
use crate::log::PartitionName;
use crate::metadata::{BrokerId, Partition, PartitionId};
use crate::partition::{Replica, VolatileState};
use crate::runtime::Work;
use crate::wire::ErrorCode;

/// Tasks keep this across their awaits, and borrow it only between them.
pub(super) type Handle = Rc<RefCell<Hosted>>;

pub(super) struct Hosted {
    pub id: PartitionId,
    pub name: PartitionName,
    pub config: Rc<TopicConfig>,
    /// As the image has them. The replica's role may be a step behind.
    pub leader: BrokerId,
    pub leader_epoch: i32,
    /// The number of its log directory, once it has one.
    pub dir: Option<usize>,
    pub moving: Option<Move>,
    pub state: State,
    /// Held between the closing of a log that moves and its opening in the new directory.
    pub memory: Option<Box<VolatileState>>,
    pub writes: Writes,
    pub commits: Commits,
    pub is_patrolled: bool,
    pub watches: Watches,
    /// When `flush.ms` next calls for a sync, if a timer is set for it.
    pub sync_due: Option<Instant>,
    /// Resolves when the syncs that have been started are over.
    pub last_sync: Option<oneshot::Receiver<()>>,
}

impl Hosted {
    /// One whose log has yet to be opened.
    pub fn new(id: PartitionId, name: PartitionName, config: Rc<TopicConfig>, partition: &Partition) -> Self {
        Self {
            id,
            name,
            config,
            leader: partition.leader,
            leader_epoch: partition.leader_epoch,
            dir: None,
            moving: None,
            state: State::Opening,
            memory: None,
            writes: Writes::until_opened(),
            commits: Commits::default(),
            is_patrolled: false,
            watches: Watches::default(),
            sync_due: None,
            last_sync: None,
        }
    }

    /// The directories that its writes wait for: its own, and in the last step of a move the next.
    pub fn dirs_in_use(&self) -> impl Iterator<Item = usize> + use<> {
        let next = self.moving.as_ref().filter(|_| matches!(self.state, State::Opening));
        self.dir.into_iter().chain(next.map(|it| it.target))
    }
}

pub(super) enum State {
    /// Its log is being made or recovered. Requests wait for it, in order.
    Opening,
    Online(Box<Replica>),
    /// Its directory has failed, or its log cannot be read.
    Offline,
    /// The broker is stopping.
    Closed,
    Removed,
}

impl State {
    /// The replica, or what clients are told in its absence.
    pub fn replica(&mut self) -> Result<&mut Replica, ErrorCode> {
        match self {
            Self::Online(replica) => Ok(replica),
            Self::Opening | Self::Closed => Err(ErrorCode::NotLeaderOrFollower),
            Self::Offline => Err(ErrorCode::KafkaStorageError),
            Self::Removed => Err(ErrorCode::UnknownTopicOrPartition),
        }
    }

    /// The replica, if it leads.
    pub fn leader(&mut self) -> Result<&mut Replica, ErrorCode> {
        Some(self.replica()?).filter(|replica| replica.is_leader()).ok_or(ErrorCode::NotLeaderOrFollower)
    }
}

/// The helper threads of the disk that holds `replica`.
pub(super) fn disk_of(replica: &Replica) -> Work {
    Work::Disk(replica.log.dir().number())
}

impl Shard {
    pub(super) fn hosted(&self, id: PartitionId) -> Result<Handle, ErrorCode> {
        self.partitions.borrow().get(&id).cloned().ok_or_else(|| match self.image.borrow().partition(id) {
            Some(_) => ErrorCode::NotLeaderOrFollower,
            None => ErrorCode::UnknownTopicOrPartition,
        })
    }

    /// Moves a partition to `state`, and lets those who wait on it know. Returns the state before.
    pub(super) fn transition(self: &Rc<Self>, handle: &Handle, state: State) -> State {
        let before = std::mem::replace(&mut handle.borrow_mut().state, state);
        if let State::Opening = before {
            self.assume_role(handle);
            self.resume_writes(handle);
        } else {
            self.change_role(handle);
        }
        self.changed(handle);
        self.reconcile_fetchers(handle);
        self.report_log_end_if_asked(handle);
        before
    }

    /// Follows anything that may have moved a replica's offsets: answers producers, and tells readers.
    pub(super) fn changed(self: &Rc<Self>, handle: &Handle) {
        if let Ok(replica) = handle.borrow_mut().state.replica() {
            replica.maybe_increment_high_watermark();
        }
        // Watchers hear first, so that a producer which has its answer can read its record.
        self.report([handle]);
        self.settle(handle);
    }

    /// The part of `changed` that comes after the readers have been told.
    pub(super) fn settle(self: &Rc<Self>, handle: &Handle) {
        self.answer_commits(&mut handle.borrow_mut());
        self.start_owed_sync(handle, &mut handle.borrow_mut());
        self.supervise(handle);
    }
}
