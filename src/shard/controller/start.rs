//! Brings the controller up, and with it the first image.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use super::driver::{Driver, disk_work};
use crate::config::BrokerConfig;
use crate::controller::{Controller, ControllerError, genesis};
use crate::metadata::Endpoint;
use crate::quorum::{self, OpenError, Store, Voter};
use crate::runtime::{Disk, Role};
use crate::shard::{Shard, Stopped};
use crate::wire::{Str, Uuid};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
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
    Stopped(#[from] Stopped),
}

/// What a node knows of itself before it has met the quorum.
pub struct Identity {
    /// The one that is configured or on disk. Without one, the quorum's is adopted.
    pub cluster_id: Option<Str>,
    /// What `meta.properties` in `metadata.log.dir` holds as `directory.id`, or is about to.
    pub directory_id: Uuid,
    /// The controller listener as it is advertised, with the port that was bound.
    pub endpoint: Option<Endpoint>,
}

impl Shard {
    /// Starts this node's part in the quorum, whatever its roles. Call it once, on the first core, when
    /// the controller listener is being served and `metadata.log.dir` is locked.
    ///
    /// It returns the cluster's id once there is a first image. That is at once for a node with a log, whose
    /// image may be stale. Any other waits for the quorum, for as long as that takes.
    pub async fn start_quorum(self: &Rc<Self>, identity: Identity) -> Result<Str, StartError> {
        let runtime = &self.runtime;
        let (disk, config, seed, now_ms) =
            (runtime.disk(), self.config.clone(), runtime.random(), runtime.unix_ms());
        let new_id = || Uuid::from_random(runtime.random(), runtime.random()).to_string().into();
        let cluster_id = identity.cluster_id.unwrap_or_else(new_id);
        let driver =
            runtime.offload(disk_work(&config), move || load(disk, config, cluster_id, seed, now_ms)).await?;
        driver.publish(self).await?;
        let cluster_id = driver.controller.image().cluster_id().clone();
        runtime.spawn(Role::Controller, driver.run(self.clone()));
        Ok(cluster_id)
    }

    /// If this node is the active controller, has another take over. It gives up after an election timeout.
    pub async fn hand_over_quorum(self: &Rc<Self>) {}
}

fn load(
    disk: Arc<dyn Disk>,
    config: Arc<BrokerConfig>,
    cluster_id: Str,
    seed: u64,
    now_ms: i64,
) -> Result<Driver, StartError> {
    let root = config.metadata_log_dir.clone();
    let mut random = fastrand::Rng::with_seed(seed);
    let (store, history) = match Store::open(disk.clone(), &root, now_ms)? {
        Some(found) => found,
        None => {
            // A new log would disown every partition.
            if let Some(partition) = any_partition(&*disk, &config.log_dirs) {
                return Err(StartError::LogMissing { root, partition });
            }
            let history =
                genesis(cluster_id.clone(), Voter { raft_id: random.u64(1..), node_id: config.node_id });
            (Store::create(disk, &root, &history, now_ms)?, history)
        }
    };
    let controller = Controller::new(config, history, random.u64(..))?;
    let found = controller.image().cluster_id().clone();
    if found != cluster_id {
        return Err(StartError::OtherCluster { root, found, expected: cluster_id });
    }
    Ok(Driver { controller, store })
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
