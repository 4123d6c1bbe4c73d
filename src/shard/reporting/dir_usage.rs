//! What each log directory holds, gathered from every core. Kafka's `ReplicaManager.describeLogDirs` (KIP-113).

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use super::Reporting;
use crate::log::{LogDir, PartitionName};
use crate::runtime::Space;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef, Transit};

pub struct DirUsage {
    pub path: PathBuf,
    /// `None` if the directory has failed.
    pub space: Option<Space>,
    pub is_cordoned: bool,
    /// In order of name.
    pub logs: Vec<LogUsage>,
}

pub struct LogUsage {
    pub name: PartitionName,
    pub bytes: u64,
    /// Whether it is the copy that a move is making.
    pub is_future: bool,
    /// How many committed records a follower lacks, or about how many a move's copy lacks.
    pub offset_lag: i64,
}

/// A core's logs, each with the number of its directory.
pub struct MeasureLogs;

impl Ask for MeasureLogs {
    type Reply = Vec<(usize, LogUsage)>;
}

impl Handler<MeasureLogs> for Reporting {
    fn handle(self: &Rc<Self>, _: MeasureLogs, reply: ReplyTo<MeasureLogs>) {
        let reporting = self.clone();
        // Taken now, so that a partition which changes cores is counted by one of them, if not by both.
        let partitions = self.replicas.all();
        self.core.spawn(async move {
            let mut logs = Vec::new();
            let measure = |partition: PartitionRef| logs.extend(reporting.measure(&partition.borrow()));
            reporting.core.for_each(partitions, measure).await;
            reply.send(logs);
        });
    }
}

impl Reporting {
    /// The partition's log and, during a move, its future log.
    fn measure(&self, hosted: &HostedPartition) -> impl Iterator<Item = (usize, LogUsage)> + use<> {
        let usage = |bytes, is_future, offset_lag| LogUsage {
            name: hosted.name.clone(),
            bytes,
            is_future,
            offset_lag,
        };
        let moving = hosted.moving.as_ref().filter(|moving| Some(moving.target) != hosted.dir_number());
        let (bytes, records) = match &hosted.state {
            LogState::Online(replica) => {
                (Some(replica.log.size()), replica.log.end_offset().0 - replica.log.start_offset().0)
            }
            LogState::Opening if let Some(Transit::Arriving { bytes, .. }) = hosted.transit => {
                (Some(bytes), 0)
            }
            LogState::Opening => (Some(hosted.moving.as_ref().map_or(0, |moving| moving.copied_bytes)), 0),
            _ => (None, 0),
        };
        let future = moving.zip(bytes).map(|(moving, bytes)| {
            let missing = bytes.saturating_sub(moving.copied_bytes) as f64 / bytes.max(1) as f64;
            (moving.target, usage(moving.copied_bytes, true, (records as f64 * missing).ceil() as i64))
        });
        let current = bytes.map(|bytes| usage(bytes, false, self.fetcher.follower_lag(hosted)));
        hosted.dir_number().zip(current).into_iter().chain(future)
    }

    /// In the order of `log.dirs`. It waits for no disk, and leaves out the logs of a stuck core.
    pub async fn describe_dirs(self: &Rc<Self>) -> Result<Vec<DirUsage>, Stopped> {
        let describe = |dir: &Arc<LogDir>| DirUsage {
            path: dir.path().to_owned(),
            space: dir.space().filter(|_| dir.check().is_ok()),
            is_cordoned: self.log_dirs.is_cordoned(dir),
            logs: Vec::new(),
        };
        let mut dirs: Vec<_> = self.log_dirs.data_dirs().map(describe).collect();
        let by_core = self.health.ask_running(&*self.sender, || MeasureLogs).await?;
        for (number, log) in by_core.into_iter().flatten() {
            dirs[number].logs.push(log);
        }
        for DirUsage { logs, .. } in &mut dirs {
            logs.sort_unstable_by(|a, b| a.name.cmp(&b.name).then(b.bytes.cmp(&a.bytes)));
            logs.dedup_by(|a, b| a.name == b.name);
        }
        Ok(dirs)
    }
}
