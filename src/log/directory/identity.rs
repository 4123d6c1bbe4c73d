//! Whose a log directory is, and the checks that come before anything is touched.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::LogDir;
use super::meta::{FORMAT_VERSION, META, Meta};
use super::roster::Roster;
use crate::log::PartitionName;
use crate::log::home::optional;
use crate::runtime::Disk;
use crate::wire::{Str, Uuid};

/// Why a log directory cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("log directory {path:?} {problem}")]
pub struct DirError {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("belongs to cluster {found:?}, not {expected:?}; correct cluster.id or log.dirs")]
    OtherCluster { found: Str, expected: Str },
    #[error("belongs to node {found}, not {expected}; correct node.id or log.dirs")]
    OtherNode { found: i32, expected: i32 },
    #[error("is locked: it is in use by a running broker, or is listed twice")]
    Locked,
    #[error("belongs to Apache Kafka; give Millrace an empty directory, which it formats itself")]
    Kafka,
    #[error(
        "has format version {0}, and this Millrace reads up to version {FORMAT_VERSION}; run a newer one"
    )]
    NewerFormat(u32),
    #[error("has a {META} without a valid {0}")]
    Malformed(&'static str),
    #[error("holds partitions but no {META}; restore that file, or use an empty directory")]
    Unidentified,
    #[error("cannot be used: {0}")]
    Io(#[from] io::Error),
}

/// All of a node's log directories, locked and formatted.
pub struct LogDirs {
    /// `None` if the node has yet to learn it.
    pub cluster_id: Option<Str>,
    /// In the order of their paths.
    pub dirs: Vec<Arc<LogDir>>,
}

impl LogDirs {
    /// Formats the directories that are empty, once all the others have proved to be this node's. Blocks.
    ///
    /// The cluster's id is the one given, else the one on disk. A node with no id has a negative `node_id`.
    /// A directory that cannot be read is returned as failed, unless it is `metadata_dir`, which is among `paths`.
    pub fn open(
        disk: &Arc<dyn Disk>,
        paths: &[PathBuf],
        metadata_dir: &Path,
        node_id: i32,
        cluster_id: Option<&str>,
        mut new_id: impl FnMut() -> Uuid,
    ) -> Result<Self, DirError> {
        let node_id = Some(node_id).filter(|&id| id >= 0);
        let essential = |error: io::Error| DirError { path: metadata_dir.into(), problem: error.into() };
        let roster = Roster::read(&**disk, metadata_dir).map_err(essential)?;
        // Only a directory that has been in use can fail. With a new one, the operator is still at hand.
        let tolerate = |path: &Path, problem| match problem {
            Problem::Io(cause) if path != metadata_dir && roster.lists(path) => Ok(cause),
            problem => Err(DirError { path: path.into(), problem }),
        };
        let (mut cluster_id, mut failures) = (cluster_id.map(Str::from), Vec::new());
        for path in paths {
            failures.push(match verify(&**disk, path, node_id, &mut cluster_id) {
                Ok(meta) => (meta.is_none() && roster.lists(path)).then(|| roster.emptied()),
                Err(problem) => Some(tolerate(path, problem)?),
            });
        }
        let mut dirs = Vec::new();
        for (number, (path, failure)) in paths.iter().zip(failures).enumerate() {
            let meta = Meta { cluster_id: cluster_id.clone(), node_id, directory_id: new_id() };
            let claim = || claim(disk, path, number, meta);
            dirs.push(match failure.map(Problem::Io).map_or_else(claim, Err) {
                Ok(dir) => dir,
                Err(problem) => {
                    Arc::new(LogDir::failed(disk.clone(), path, number, &tolerate(path, problem)?))
                }
            });
        }
        let others = paths.iter().map(PathBuf::as_path).filter(|&path| path != metadata_dir);
        roster.write(&**disk, others).map_err(essential)?;
        for dir in dirs.iter().filter(|dir| dir.check().is_ok()) {
            dir.settle_moves(&dirs).unwrap_or_else(|error| dir.fail(&error));
        }
        Ok(Self { cluster_id, dirs })
    }

    /// The id of the node that has used these directories. What is wrong with them is for `open` to say. Blocks.
    pub fn node_id(disk: &dyn Disk, paths: &[PathBuf]) -> Option<i32> {
        paths.iter().find_map(|path| Meta::read(disk, path).ok()??.node_id)
    }

    /// Completes the directories that were formatted before the ids were known. Blocks.
    pub fn identify(dirs: &[Arc<LogDir>], node_id: i32, cluster_id: &Str) -> Result<(), DirError> {
        dirs.iter().try_for_each(|dir| {
            let Some(found) = dir.meta.as_ref().filter(|it| it.node_id.is_none() || it.cluster_id.is_none())
            else {
                return Ok(());
            };
            let meta = Meta { cluster_id: Some(cluster_id.clone()), node_id: Some(node_id), ..*found };
            meta.write(dir.disk(), dir.path())
                .map_err(|error| DirError { path: dir.path().into(), problem: error.into() })
        })
    }
}

/// Reads only. Gives nothing for a directory that is not formatted, and learns the cluster's id if that is unknown.
fn verify(
    disk: &dyn Disk,
    path: &Path,
    node_id: Option<i32>,
    cluster_id: &mut Option<Str>,
) -> Result<Option<Meta>, Problem> {
    let Some(meta) = Meta::read(disk, path)? else {
        let entries = optional(disk.list(path))?.unwrap_or_default();
        for entry in
            entries.iter().filter(|entry| entry.is_dir && PartitionName::parse(&entry.name).is_some())
        {
            if disk.list(&path.join(&entry.name))?.iter().any(|file| file.name.ends_with(".log")) {
                return Err(Problem::Unidentified);
            }
        }
        return Ok(None);
    };
    if let Some((found, expected)) = meta.node_id.zip(node_id).filter(|(found, expected)| found != expected) {
        return Err(Problem::OtherNode { found, expected });
    }
    if let Some(found) = meta.cluster_id.clone() {
        let expected = cluster_id.get_or_insert_with(|| found.clone());
        if found != *expected {
            return Err(Problem::OtherCluster { found, expected: expected.clone() });
        }
    }
    Ok(Some(meta))
}

/// Locks a directory, formats it with `fresh` if it is empty, and opens it.
fn claim(disk: &Arc<dyn Disk>, path: &Path, number: usize, fresh: Meta) -> Result<Arc<LogDir>, Problem> {
    disk.create_dir_all(path)?;
    let lock = disk.lock(&path.join(".lock")).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => Problem::Locked,
        _ => Problem::Io(error),
    })?;
    // Another broker may have formatted it before the lock was ours.
    let meta = match verify(&**disk, path, fresh.node_id, &mut fresh.cluster_id.clone())? {
        Some(found) => found,
        None => format(&**disk, path, &fresh).map(|()| fresh)?,
    };
    let dir = LogDir::open(disk.clone(), path, number, lock)?;
    dir.drawing_on_reserve(|| meta.upgrade(&**disk, path))?;
    Ok(Arc::new(LogDir { meta: Some(meta), ..dir }))
}

fn format(disk: &dyn Disk, path: &Path, meta: &Meta) -> io::Result<()> {
    // First, since a start that finds the directory formatted takes its name to be durable.
    for ancestor in path.ancestors().skip(1) {
        // One that we may not read is not one that we made.
        match disk.sync_dir(ancestor) {
            Err(error)
                if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput) =>
            {
                break;
            }
            synced => synced?,
        }
    }
    LogDir::format(disk, path)?;
    meta.write(disk, path)
}
