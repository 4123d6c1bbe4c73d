//! One core's services, and the wiring between them.
//!
//! Each service keeps its state private, and may call only those declared before it, which
//! `tests/layering.rs` enforces. A service reaches a later one only by an event that it queues, or by a
//! message. [`Shard`] builds the services and routes the messages, and does nothing else. Kafka's
//! counterpart is `BrokerServer`, of which there is one for each process; here there is one for each core.

// Blank lines keep the formatter from sorting the layers.
mod core;

mod health;

mod cluster;

mod credentials;

mod access;

mod connections;

mod replicas;

mod lookups;

mod log_dirs;

mod fetcher;

mod fetch;

mod balancer;

mod coordinators;

mod watchdog;

mod reporting;

mod publisher;

mod messages;

mod node_id;

#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::sync::Arc;

pub use self::cluster::{
    ChangeVoters, ControllerCallError, ControllerRoute, DescribeQuorum, MembershipError, NodeIdentity,
    QuorumStartError, VoterChange,
};
pub use self::connections::{ConnectionCounts, ConnectionPermits, CoreAffinity, NewConnection};
pub use self::coordinators::PartitionMarker;
pub use self::core::{ByCore, Core, FIRST_CORE, Stopped};
pub use self::fetch::FetchAllowance;
pub use self::health::WatchdogTicks;
pub use self::lookups::{OffsetCaller, OffsetQuery, OffsetTarget, TimestampAndOffset};
pub use self::messages::Message;
pub use self::node_id::resolve_node_id;
pub use self::replicas::{
    AppendOutcome, AppendRecords, ImportRecords, PartitionRecords, RequiredAcks, TransactionVerification,
};
pub use self::reporting::{DirUsage, LogUsage};

use self::access::AccessControl;
use self::balancer::Balancer;
use self::cluster::ClusterServices;
use self::connections::Connections;
use self::coordinators::Coordinators;
use self::core::{Answer, Ask, Sends};
use self::credentials::CredentialProvider;
use self::fetch::FetchManager;
use self::fetcher::ReplicaFetcherManager;
use self::health::Health;
use self::log_dirs::LogManager;
use self::lookups::LogLookups;
use self::messages::Router;
use self::publisher::MetadataPublisher;
use self::replicas::ReplicaManager;
use self::reporting::{LagMeter, Reporting};
use self::watchdog::Watchdog;
use crate::config::BrokerConfig;
use crate::runtime::{CoreId, Lanes, Runtime};
use crate::security::Keyring;

pub struct Shard {
    pub core: Rc<Core>,
    pub health: Rc<Health>,
    pub cluster: Rc<ClusterServices>,
    pub credentials: Rc<CredentialProvider>,
    pub access: Rc<AccessControl>,
    pub connections: Rc<Connections>,
    replicas: Rc<ReplicaManager>,
    pub lookups: Rc<LogLookups>,
    pub log_dirs: Rc<LogManager>,
    pub fetch: Rc<FetchManager>,
    pub balancer: Rc<Balancer>,
    pub coordinators: Rc<Coordinators>,
    pub watchdog: Rc<Watchdog>,
    pub reporting: Rc<Reporting>,
    publisher: Rc<MetadataPublisher>,
    router: Rc<Router>,
}

impl Shard {
    /// Starts answering the other cores. The shard owns no partition until the first image is published.
    pub fn start(
        runtime: Rc<dyn Runtime>,
        config: Arc<BrokerConfig>,
        keyring: Arc<Keyring>,
        lanes: Lanes<Message>,
    ) -> Rc<Self> {
        let core = Core::new(lanes.core(), lanes.cores(), runtime, config, keyring);
        let shard = Rc::new_cyclic(|shard| {
            let router = Router::new(core.clone(), lanes, shard.clone());
            let health = Health::new(core.clone());
            let cluster = ClusterServices::new(&core, &health, router.clone());
            let credentials = CredentialProvider::new(&core, &cluster);
            let access = AccessControl::start(&core, &cluster);
            let connections = Connections::new(&core, &health);
            let replicas = ReplicaManager::new(&core, &health, &cluster, router.clone());
            let lookups = LogLookups::new(&core, &replicas, router.clone());
            let log_dirs = LogManager::start(&core, &health, &cluster, &replicas, router.clone());
            let fetcher = ReplicaFetcherManager::start(&core, &cluster, &replicas, &log_dirs);
            let fetch = FetchManager::new(&core, &health, &access, router.clone());
            let balancer =
                Balancer::new(&core, &health, &replicas, &log_dirs, &fetcher, &fetch, router.clone());
            let coordinators = Coordinators::new(&core, &cluster, &replicas, &lookups, router.clone());
            let watchdog = Watchdog::start(&core, &health, &cluster, &replicas, &log_dirs, router.clone());
            let lag = LagMeter::new(&core, &cluster, &lookups, router.clone());
            let reporting = Rc::new(Reporting {
                core: core.clone(),
                health: health.clone(),
                cluster: cluster.clone(),
                replicas: replicas.clone(),
                log_dirs: log_dirs.clone(),
                fetcher: fetcher.clone(),
                coordinators: coordinators.clone(),
                lag,
                sender: router.clone(),
            });
            let publisher = Rc::new(MetadataPublisher {
                core: core.clone(),
                access: access.clone(),
                replicas: replicas.clone(),
                log_dirs: log_dirs.clone(),
                fetcher,
                fetch: fetch.clone(),
                balancer: balancer.clone(),
                coordinators: coordinators.clone(),
            });
            Self {
                core: core.clone(),
                health,
                cluster,
                credentials,
                access,
                connections,
                replicas,
                lookups,
                log_dirs,
                fetch,
                balancer,
                coordinators,
                watchdog,
                reporting,
                publisher,
                router,
            }
        });
        core.spawn(messages::receive(shard.clone()));
        core.spawn(shard.reporting.clone().sample_metrics());
        shard
    }

    /// For the API handlers. The message is sent now, before the answer is first polled.
    pub fn ask<M: Ask>(&self, to: CoreId, message: M) -> Answer<M::Reply>
    where
        Router: Sends<M>,
    {
        self.router.ask(to, message)
    }

    pub fn tell<M: Ask>(&self, to: CoreId, message: M)
    where
        Router: Sends<M>,
    {
        self.router.tell(to, message);
    }
}
