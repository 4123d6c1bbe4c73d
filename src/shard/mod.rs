//! One core's state, and the messages that cores send each other.

mod appender;
mod appends;
mod arrivals;
mod authorizing;
mod billing;
mod by_core;
mod census;
mod cleaning;
mod clocks;
mod codecs;
mod commits;
mod controller;
mod coordinators;
mod fetches;
mod health;
mod hosted;
mod lag;
mod log_ends;
mod logins;
mod lookups;
mod membership;
mod messages;
mod metrics;
mod outbox;
mod patrol;
mod peers;
mod placement;
mod proposals;
mod reconcile;
mod replication;
mod roles;
mod storage;
mod transactions;
mod watches;
mod writes;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::appends::{Append, Import, Outcome, Produced, Terms};
pub use self::arrivals::{Arrival, Pass, Seat, Seating};
pub use self::by_core::ByCore;
pub use self::controller::{ChangeVoters, Controllers, DescribeQuorum, Identity, StartError, VoterChange};
pub use self::fetches::Entitlement;
pub use self::health::Ticks;
pub use self::lookups::{Asker, Found, Query, Target};
pub use self::membership::{MembershipError, settle_node_id};
pub use self::messages::{Ask, Message, Responder, Stopped};
pub use self::peers::{AskError, ForController, Route};
pub use self::storage::{DirUsage, LogUsage};
pub use self::transactions::{Enrolment, MarkerFor};

use self::appender::Appender;
use self::arrivals::Arrivals;
use self::authorizing::Authorizing;
use self::billing::Payer;
use self::controller::ControllerLink;
use self::coordinators::Seats;
use self::fetches::Fetches;
use self::health::Health;
use self::hosted::Handle;
use self::lag::LagMeter;
use self::log_ends::LogEndReports;
use self::logins::Logins;
use self::membership::Membership;
use self::metrics::Traffics;
use self::patrol::Patrol;
use self::peers::Peers;
use self::placement::Placement;
use self::proposals::Proposals;
use self::replication::Replication;
use self::storage::Storage;
use self::transactions::Transactions;
use crate::config::BrokerConfig;
use crate::metadata::{Image, PartitionId};
use crate::metrics::Metrics;
use crate::partition::Throttles;
use crate::partition::producers::RejectedBatches;
use crate::quota::Quotas;
use crate::runtime::{CoreId, Lanes, Runtime, TaskQueue};
use crate::security::Keyring;
use crate::session::FetchSessionCache;

/// The core that runs the controller and accepts connections.
pub const FIRST_CORE: CoreId = CoreId(0);

pub struct Shard {
    pub runtime: Rc<dyn Runtime>,
    pub config: Arc<BrokerConfig>,
    pub keyring: Arc<Keyring>,
    pub metrics: Metrics,
    pub quotas: Quotas,
    traffic: Traffics,
    lag: LagMeter,
    payer: Payer,
    lanes: Lanes<Message>,
    image: RefCell<Arc<Image>>,
    placement: RefCell<Arc<Placement>>,
    /// The first core's, from the first image on.
    throttles: RefCell<Arc<Throttles>>,
    partitions: RefCell<FxHashMap<PartitionId, Handle>>,
    /// Not the partitions' own, since a batch is also refused when its partition is closed or not here.
    refusals: Rc<RefCell<RejectedBatches>>,
    authorizing: Authorizing,
    storage: Storage,
    appender: Appender,
    health: Health,
    fetches: Fetches,
    patrol: Patrol,
    proposals: Proposals,
    log_ends: LogEndReports,
    replication: Replication,
    groups: Seats<crate::coordinator::group::GroupCoordinator>,
    transactions: Transactions,
    arrivals: Arrivals,
    logins: Logins,
    clocks: RefCell<clocks::Clocks>,
    controller: ControllerLink,
    peers: Peers,
    membership: Membership,
}

impl Shard {
    /// Starts answering the other cores. The shard owns nothing until the first image is published.
    pub fn start(
        runtime: Rc<dyn Runtime>,
        config: Arc<BrokerConfig>,
        keyring: Arc<Keyring>,
        lanes: Lanes<Message>,
    ) -> Rc<Self> {
        let sessions = FetchSessionCache::new(
            lanes.core(),
            lanes.cores(),
            config.network.fetch_session_cache_slots,
            config.limits.fetch_sessions_per_client,
        );
        let shard = Rc::new(Self {
            throttles: RefCell::new(Arc::new(Throttles::new(runtime.now()))),
            quotas: Quotas::new(config.limits.quota_windows),
            traffic: Traffics::default(),
            lag: LagMeter::default(),
            clocks: RefCell::default(),
            payer: Payer::default(),
            logins: Logins::new(config.listeners.len()),
            runtime,
            config,
            keyring,
            metrics: Metrics::default(),
            lanes,
            image: RefCell::default(),
            placement: RefCell::default(),
            partitions: RefCell::default(),
            refusals: Rc::default(),
            authorizing: Authorizing::default(),
            storage: Storage::default(),
            appender: Appender::default(),
            health: Health::default(),
            fetches: Fetches::new(sessions),
            patrol: Patrol::default(),
            proposals: Proposals::default(),
            log_ends: LogEndReports::default(),
            replication: Replication::default(),
            groups: Seats::default(),
            transactions: Transactions::default(),
            arrivals: Arrivals::default(),
            controller: ControllerLink::default(),
            peers: Peers::default(),
            membership: Membership::default(),
        });
        shard.spawn(shard.clone().deliver_messages());
        shard.spawn(shard.clone().sample_metrics());
        shard.spawn(shard.clone().watch_health());
        if shard.core() == FIRST_CORE && shard.config.cleaner.enable {
            shard.spawn(shard.clone().run_cleaner());
        }
        shard
    }

    pub fn core(&self) -> CoreId {
        self.lanes.core()
    }

    pub fn cores(&self) -> impl ExactSizeIterator<Item = CoreId> + use<> {
        (0..self.lanes.cores()).map(CoreId)
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    /// For a brief look, without the count of references that all the cores share.
    pub fn with_image<T>(&self, look: impl FnOnce(&Image) -> T) -> T {
        look(&self.image.borrow())
    }

    /// The core that holds this broker's replica of a partition, if there is one.
    pub fn owner(&self, partition: PartitionId) -> Option<CoreId> {
        self.placement.borrow().owner(partition)
    }

    fn throttles(&self) -> Arc<Throttles> {
        self.throttles.borrow().clone()
    }

    /// How many partitions this broker has, on all its cores.
    pub fn partition_count(&self) -> usize {
        self.placement.borrow().total()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.runtime.spawn(TaskQueue::Requests, task);
    }
}
