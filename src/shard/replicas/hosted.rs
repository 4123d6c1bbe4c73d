//! A partition that this core owns, from the image that assigns it to the one that takes it away.
//!
//! Kafka's `HostedPartition` and `Partition`.

use std::cell::{Ref, RefCell, RefMut};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::delayed_produce::DelayedProduces;
use super::pipeline::ShardWaiters;
use super::syncs::Syncs;
use super::transit::Transit;
use super::watches::Watches;
use crate::config::TopicConfig;
use crate::log::{Log, LogDir, PartitionName};
use crate::metadata::{BrokerId, Partition, PartitionId};
use crate::partition::{AppendQueue, Replica, VolatileState};
use crate::runtime::Work;
use crate::wire::ErrorCode;

/// A shared reference to a hosted partition. A task may keep it across an await, but not a borrow of it.
///
/// A partition that is leaving for another core waits until nobody has one, and its requests wait with it. So
/// whatever may take long either keeps a [`WeakPartitionRef`], or does not begin on a leaving partition.
#[derive(Clone)]
pub struct PartitionRef(Rc<RefCell<HostedPartition>>);

pub(super) struct WeakPartitionRef(Weak<RefCell<HostedPartition>>);

impl WeakPartitionRef {
    pub fn upgrade(&self) -> Option<PartitionRef> {
        self.0.upgrade().map(PartitionRef)
    }
}

pub struct HostedPartition {
    pub id: PartitionId,
    pub name: PartitionName,
    pub config: Rc<TopicConfig>,
    /// As the image has them. The replica's role may be a step behind.
    pub leader: BrokerId,
    pub leader_epoch: i32,
    /// Change it only through [`super::ReplicaManager::transition`] or a [`super::WriteGuard`].
    pub state: LogState,
    /// Set while it changes cores.
    pub transit: Option<Transit>,

    // These four are set by `log_dirs`.
    pub dir: Option<Arc<LogDir>>,
    pub moving: Option<PendingMove>,
    /// Whether a flush came due while it was leaving.
    pub has_put_off_flush: bool,
    /// Kept from the closing of a log that moves until its opening in the new directory.
    pub carried_over: Option<Box<VolatileState>>,

    pub(super) appends: AppendQueue<ShardWaiters>,
    pub(super) delayed: DelayedProduces,
    pub(super) syncs: Syncs,
    pub(super) watches: Watches,
    /// Whether the next ISR expiration will visit it.
    pub(super) is_expiration_due: bool,
}

pub enum LogState {
    /// Its log is being made, recovered, truncated or moved, or is on its way from another core. Requests
    /// wait for it, in order.
    Opening,
    Online(Box<Replica>),
    /// Its directory has failed, or its log cannot be read.
    Offline,
    /// The broker is stopping.
    Closed,
    Removed,
}

/// A move to another log directory that has been asked for (KIP-113).
pub struct PendingMove {
    /// The number of the destination directory.
    pub target: usize,
    pub copied_bytes: u64,
}

impl PartitionRef {
    /// A partition whose log has yet to be opened.
    pub(super) fn new(
        id: PartitionId,
        name: PartitionName,
        config: Rc<TopicConfig>,
        assigned: &Partition,
    ) -> Self {
        Self(Rc::new(RefCell::new(HostedPartition {
            id,
            name,
            config,
            leader: assigned.leader,
            leader_epoch: assigned.leader_epoch,
            state: LogState::Opening,
            transit: None,
            dir: None,
            moving: None,
            has_put_off_flush: false,
            carried_over: None,
            appends: AppendQueue::default(),
            delayed: DelayedProduces::default(),
            syncs: Syncs::default(),
            watches: Watches::default(),
            is_expiration_due: false,
        })))
    }

    pub fn borrow(&self) -> Ref<'_, HostedPartition> {
        self.0.borrow()
    }

    pub fn borrow_mut(&self) -> RefMut<'_, HostedPartition> {
        self.0.borrow_mut()
    }

    pub fn id(&self) -> PartitionId {
        self.borrow().id
    }

    /// Compares identity: a replica that is reassigned away and back has the same id, but is a new one.
    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn downgrade(&self) -> WeakPartitionRef {
        WeakPartitionRef(Rc::downgrade(&self.0))
    }

    /// How many references there are, this one included.
    pub(super) fn holders(&self) -> usize {
        Rc::strong_count(&self.0)
    }

    pub fn is_opening(&self) -> bool {
        matches!(self.borrow().state, LogState::Opening)
    }

    pub fn with_replica<T>(&self, visit: impl FnOnce(&mut Replica) -> T) -> Result<T, ErrorCode> {
        self.borrow_mut().state.replica().map(visit)
    }

    pub fn log_end_offset(&self) -> Option<i64> {
        self.with_replica(|replica| replica.log.end_offset().0).ok()
    }

    pub fn is_corrupt(&self) -> bool {
        self.with_replica(|replica| replica.log.first_corrupt_offset().is_some()).unwrap_or(false)
    }
}

impl HostedPartition {
    pub fn dir_number(&self) -> Option<usize> {
        self.dir.as_ref().map(|dir| dir.number())
    }

    /// The directories that its writes wait for: its own and, in the last step of a move, the destination.
    pub fn dirs_in_use(&self) -> impl Iterator<Item = usize> + use<> {
        let next = self.moving.as_ref().filter(|_| matches!(self.state, LogState::Opening));
        self.dir_number().into_iter().chain(next.map(|moving| moving.target))
    }
}

impl LogState {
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

    pub fn into_log(self) -> Option<Log> {
        if let Self::Online(replica) = self { Some(replica.log) } else { None }
    }
}

/// The helper threads of the disk that holds `replica`.
pub fn disk_of(replica: &Replica) -> Work {
    Work::Disk(replica.log.dir().number())
}
