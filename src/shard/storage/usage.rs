//! What each log directory holds, gathered from every core.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use super::sweep;
use crate::log::{LogDir, PartitionName};
use crate::runtime::Space;
use crate::shard::hosted::{Hosted, State};
use crate::shard::{Ask, Responder, Shard, Stopped};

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
    /// How many committed records a follower lacks, or about how many records a copy does.
    pub offset_lag: i64,
}

/// A core's logs, each with the number of its directory.
pub struct MeasureLogs;

impl Ask for MeasureLogs {
    type Reply = Vec<(usize, LogUsage)>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let core = shard.clone();
        shard.spawn(async move {
            let mut logs = Vec::new();
            sweep(core.handles(), |handle| logs.extend(core.measure(&handle.borrow()))).await;
            reply.send(logs);
        });
    }
}

impl Shard {
    fn measure(&self, hosted: &Hosted) -> impl Iterator<Item = (usize, LogUsage)> + use<> {
        let usage = |bytes, is_future, offset_lag| LogUsage {
            name: hosted.name.clone(),
            bytes,
            is_future,
            offset_lag,
        };
        let moving = hosted.moving.as_ref().filter(|it| Some(it.target) != hosted.dir);
        let (bytes, records) = match &hosted.state {
            State::Online(replica) => {
                (Some(replica.log.size()), replica.log.end_offset().0 - replica.log.start_offset().0)
            }
            State::Opening => (Some(hosted.moving.as_ref().map_or(0, |it| it.copied)), 0),
            _ => (None, 0),
        };
        let future = moving.zip(bytes).map(|(moving, bytes)| {
            let missing = bytes.saturating_sub(moving.copied) as f64 / bytes.max(1) as f64;
            (moving.target, usage(moving.copied, true, (records as f64 * missing).ceil() as i64))
        });
        hosted
            .dir
            .zip(bytes.map(|bytes| usage(bytes, false, self.follower_lag(hosted))))
            .into_iter()
            .chain(future)
    }

    /// In the order of `log.dirs`. It waits for no disk, and leaves out the logs of a stuck core.
    pub async fn describe_dirs(self: &Rc<Self>) -> Result<Vec<DirUsage>, Stopped> {
        let describe = |dir: &Arc<LogDir>| DirUsage {
            path: dir.path().to_owned(),
            space: dir.space().filter(|_| dir.check().is_ok()),
            is_cordoned: self.is_cordoned(dir),
            logs: Vec::new(),
        };
        let mut dirs: Vec<_> = self.data_dirs().map(describe).collect();
        for (number, log) in self.ask_running(|| MeasureLogs).await?.into_iter().flatten() {
            dirs[number].logs.push(log);
        }
        dirs.iter_mut().for_each(|dir| dir.logs.sort_unstable_by(|a, b| a.name.cmp(&b.name)));
        Ok(dirs)
    }
}
