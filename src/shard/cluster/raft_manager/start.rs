//! Starts the driver and the observer, from the metadata log on disk if there is one, and waits for the first image.

use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future;

use super::RaftManager;
use super::driver::QuorumDriver;
use super::observer::Observer;
use super::persister::disk_work;
use crate::config::{self, BrokerConfig};
use crate::controller::{Controller, ControllerError, bootstrap_snapshot};
use crate::metadata::{Endpoint, RecordError};
use crate::quorum::bootstrap::BootstrapError;
use crate::quorum::{self, Member, MemberListener, MetadataLog, MetadataLogFile, OpenError};
use crate::runtime::{Disk, Runtime, TaskQueue};
use crate::security::sasl::ScramCredential;
use crate::shard::core::{FIRST_CORE, Responder, Stopped};
use crate::wire::{Str, Uuid};

#[derive(Debug, thiserror::Error)]
pub enum QuorumStartError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Controller(#[from] ControllerError),
    #[error(
        "{root:?} has no metadata log, but {partition:?} holds a partition; \
         restore the log, or set metadata.log.dir to where it is"
    )]
    LogMissing { root: PathBuf, partition: PathBuf },
    #[error("the metadata log in {root:?} belongs to cluster {found:?}, not to {expected:?}")]
    OtherCluster { root: PathBuf, found: Str, expected: Str },
    #[error(transparent)]
    Bootstrap(#[from] BootstrapError),
    #[error("cannot follow the controller at {endpoint}: {cause}")]
    Replay { endpoint: config::Endpoint, cause: RecordError },
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

/// What a node knows of itself before it has met the quorum.
pub struct NodeIdentity {
    /// The one that is configured or on disk. Without one, the quorum's is adopted.
    pub cluster_id: Option<Str>,
    /// What `meta.properties` in `metadata.log.dir` holds as `directory.id`, or is about to.
    pub directory_id: Uuid,
    /// The controller listeners as they are advertised, with the ports that were bound.
    pub endpoints: Vec<Endpoint>,
}

/// What a controller finds on its disks.
struct LoadedController {
    controller: Controller,
    file: MetadataLogFile,
    /// Set if the log is empty but the node has partitions, which a newly bootstrapped cluster would not know of.
    log_lost: Option<QuorumStartError>,
}

impl RaftManager {
    /// Starts this node's part in the quorum, whatever its roles. Call it once, on the first core, when
    /// the controller listener is being served and `metadata.log.dir` is locked.
    ///
    /// It returns the cluster's id once there is a first image. That is at once for a node with a log, whose
    /// image may be stale. Any other waits for the quorum, for as long as that takes.
    pub async fn start(self: &Rc<Self>, identity: NodeIdentity) -> Result<Str, QuorumStartError> {
        debug_assert_eq!(self.core.id, FIRST_CORE);
        let mut me = describe_self(&self.core.config, &identity);
        let mut log_lost = None;
        self.core.runtime.spawn(TaskQueue::Controller, self.loader.clone().run());
        if self.core.config.roles.controller {
            (me, log_lost) = self.start_driver(me, identity.cluster_id).await?;
        } else {
            self.set_leaderless(true);
        }
        let (fail_start, start_failed) = Responder::new();
        self.core.runtime.spawn(TaskQueue::Controller, Observer::new(self.clone(), me, fail_start).run());

        let first_image = async {
            self.quorum.await_index(1).await;
            Ok(self.loader.image().0.cluster_id().clone())
        };
        let failure = async {
            self.form_quorum(log_lost).await?;
            future::pending().await
        };
        future::or(first_image, future::or(failure, async { Err(start_failed.await?) })).await
    }

    /// If this node is the active controller, has another take over. It gives up after an election timeout.
    pub async fn transfer_leadership(&self) {
        if self.with_driver(|driver| driver.quorum().transfer_leadership()).await != Some(true) {
            return;
        }
        let succession = async {
            let mut known = self.quorum.controllers();
            while known.is_active_here || known.active.is_none() {
                self.quorum.await_controller_change(&known).await;
                known = self.quorum.controllers();
            }
        };
        let deadline = self.core.runtime.now() + self.core.config.quorum.election_timeout;
        self.core.runtime.before(deadline, succession).await;
    }

    async fn start_driver(
        self: &Rc<Self>,
        me: Member,
        cluster_id: Option<Str>,
    ) -> Result<(Member, Option<QuorumStartError>), QuorumStartError> {
        let runtime = &*self.core.runtime;
        let config = self.core.config.clone();
        let is_standalone = is_standalone(&config, &me);
        let new_cluster =
            is_standalone.then(|| cluster_id.clone().unwrap_or_else(|| new_cluster_id(runtime)));
        let disk = runtime.disk();
        let seed = runtime.random();
        let now_ms = runtime.unix_ms();
        let keyring = self.core.keyring.clone();
        let load = move || load(disk, config, me, new_cluster, &keyring.initial_users, seed, now_ms);
        let LoadedController { controller, file, log_lost } =
            runtime.offload(disk_work(&self.core.config), load).await?;

        let found = controller.image().cluster_id().clone();
        let has_log = !controller.quorum.log().is_empty();
        if let Some(expected) = cluster_id.filter(|expected| has_log && *expected != found) {
            return Err(QuorumStartError::OtherCluster {
                root: self.core.config.metadata_log_dir.clone(),
                found,
                expected,
            });
        }
        let me = controller.quorum.me().clone();
        let driver = QuorumDriver::new(self.clone(), controller, file, log_lost.is_some());
        runtime.spawn(TaskQueue::Controller, driver.run());
        Ok((me, log_lost))
    }
}

pub(super) fn new_cluster_id(runtime: &dyn Runtime) -> Str {
    Uuid::from_random(runtime.random(), runtime.random()).to_string().into()
}

/// This node as a member of the quorum. A voter in `controller.quorum.voters` is at the address given there,
/// whatever it advertises. The port shows which of its listeners that is.
fn describe_self(config: &BrokerConfig, identity: &NodeIdentity) -> Member {
    let advertised =
        |own: &config::Listener| identity.endpoints.iter().find(|endpoint| endpoint.listener == own.name);
    let mut endpoints: Vec<_> = config.controller_listeners.iter().filter_map(advertised).cloned().collect();
    if endpoints.is_empty() {
        endpoints.push(Endpoint::default());
    }
    if let Some(listed) = config.quorum.listed(config.node_id) {
        let meant = endpoints.iter().position(|endpoint| endpoint.port == listed.port).unwrap_or(0);
        endpoints[meant].host = listed.host.as_str().into();
        endpoints[meant].port = listed.port;
    }
    let Endpoint { listener, host, port } = endpoints.remove(0);
    let other = |Endpoint { listener: name, host, port }| MemberListener { name, host, port };
    Member {
        raft_id: 0,
        node_id: config.node_id,
        directory_id: identity.directory_id,
        listener,
        host,
        port,
        other_listeners: endpoints.into_iter().map(other).collect(),
    }
}

/// Whether the settings plainly list no other controller. In a doubtful case, `form_quorum` finds out by asking.
fn is_standalone(config: &BrokerConfig, me: &Member) -> bool {
    let is_local = |host: &str| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let is_bound = |address: &config::Endpoint| {
        let mut listeners = config.listeners.iter().filter(|listener| listener.is_controller);
        listeners.any(|listener| listener.bind == *address && is_local(&address.host))
    };
    let is_me = |address: &config::Endpoint| {
        me.port == 0 || me.listeners().any(|(_, own)| own == *address) || is_bound(address)
    };
    match &config.quorum.seeds()[..] {
        [] => true,
        [only] => is_me(only),
        _ => false,
    }
}

/// Opens the metadata log. If there is none, creates an empty one or, given `new_cluster`, the first of that cluster.
fn load(
    disk: Arc<dyn Disk>,
    config: Arc<BrokerConfig>,
    mut me: Member,
    new_cluster: Option<Str>,
    users: &[ScramCredential],
    seed: u64,
    now_ms: i64,
) -> Result<LoadedController, QuorumStartError> {
    let root = &config.metadata_log_dir;
    let mut random = fastrand::Rng::with_seed(seed);
    let (file, log) = match MetadataLogFile::open(disk.clone(), root, now_ms)? {
        Some((file, log)) if !log.is_empty() => {
            let controller = Controller::new(config, log, me, random.u64(..))?;
            return Ok(LoadedController { controller, file, log_lost: None });
        }
        Some((file, log)) => (Some(file), log),
        None => (None, MetadataLog::empty(random.u64(1..))),
    };
    me.raft_id = log.raft_id();
    let log_lost = any_partition(&*disk, &config.log_dirs)
        .map(|partition| QuorumStartError::LogMissing { root: root.clone(), partition });
    let (file, log, log_lost) = match (new_cluster, log_lost) {
        (Some(_), Some(error)) => return Err(error),
        (Some(cluster_id), None) => {
            let snapshot = bootstrap_snapshot(cluster_id, vec![me.clone()], users, random.u64(..));
            (None, MetadataLog::after(me.raft_id, snapshot), None)
        }
        (None, log_lost) => (file, log, log_lost),
    };
    let file = file.map_or_else(|| MetadataLogFile::create(disk, root, &log, now_ms), Ok)?;
    Ok(LoadedController { controller: Controller::new(config, log, me, random.u64(..))?, file, log_lost })
}

fn any_partition(disk: &dyn Disk, log_dirs: &[PathBuf]) -> Option<PathBuf> {
    let is_partition = |name: &str| {
        name != quorum::DIRECTORY
            && name.rsplit_once('-').is_some_and(|(_, index)| index.parse::<i32>().is_ok())
    };
    log_dirs.iter().find_map(|dir| {
        let entry =
            disk.list(dir).ok()?.into_iter().find(|entry| entry.is_dir && is_partition(&entry.name))?;
        Some(dir.join(entry.name))
    })
}
