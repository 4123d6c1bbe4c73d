//! Whose a log directory is: `meta.properties`, and the checks that come before anything is touched.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::roster::Roster;
use super::{LogDir, PartitionName};
use crate::log::home::optional;
use crate::runtime::Disk;
use crate::wire::{Str, Uuid};

const META: &str = "meta.properties";
const FORMAT_KEY: &str = "millrace.format.version";
/// The version of everything in a log directory. Raise it when an older broker could misread the files.
const FORMAT_VERSION: u32 = 1;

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
    pub cluster_id: Str,
    /// In the order of their paths.
    pub dirs: Vec<Arc<LogDir>>,
}

impl LogDirs {
    /// Formats the directories that are empty, once all the others have proved to be this node's. Blocks.
    ///
    /// The cluster's id is the one given, else the one on disk, else a new one. A directory that cannot be
    /// read is returned as failed, unless it is `metadata_dir`, which must be among `paths`.
    pub fn open(
        disk: &Arc<dyn Disk>,
        paths: &[PathBuf],
        metadata_dir: &Path,
        node_id: i32,
        cluster_id: Option<&str>,
        mut new_id: impl FnMut() -> Uuid,
    ) -> Result<Self, DirError> {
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
                Ok(is_formatted) => (!is_formatted && roster.lists(path)).then(|| roster.emptied()),
                Err(problem) => Some(tolerate(path, problem)?),
            });
        }
        let cluster_id = cluster_id.unwrap_or_else(|| new_id().to_string().into());
        let mut dirs = Vec::new();
        for (number, (path, failure)) in paths.iter().zip(failures).enumerate() {
            let claim = || claim(disk, path, number, node_id, &cluster_id, new_id());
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
}

/// Reads only. Says whether the directory is formatted, and learns the cluster's id if that is unknown.
fn verify(disk: &dyn Disk, path: &Path, node_id: i32, cluster_id: &mut Option<Str>) -> Result<bool, Problem> {
    let Some(meta) = optional(disk.read(&path.join(META)))? else {
        let entries = optional(disk.list(path))?.unwrap_or_default();
        for entry in
            entries.iter().filter(|entry| entry.is_dir && PartitionName::parse(&entry.name).is_some())
        {
            if disk.list(&path.join(&entry.name))?.iter().any(|file| file.name.ends_with(".log")) {
                return Err(Problem::Unidentified);
            }
        }
        return Ok(false);
    };
    let meta = String::from_utf8_lossy(&meta);
    let value = |key: &str| {
        meta.lines()
            .filter_map(|line| line.split_once('='))
            .find(|(name, _)| name.trim() == key)
            .map(|(_, value)| value.trim())
    };
    let format = match value(FORMAT_KEY) {
        None if value("version").is_some() => return Err(Problem::Kafka),
        format => format.and_then(|format| format.parse().ok()).ok_or(Problem::Malformed(FORMAT_KEY))?,
    };
    if format > FORMAT_VERSION {
        return Err(Problem::NewerFormat(format));
    }
    let found = value("node.id").and_then(|id| id.parse().ok()).ok_or(Problem::Malformed("node.id"))?;
    if found != node_id {
        return Err(Problem::OtherNode { found, expected: node_id });
    }
    let found = Str::from(value("cluster.id").ok_or(Problem::Malformed("cluster.id"))?);
    let expected = cluster_id.get_or_insert_with(|| found.clone());
    if found != *expected {
        return Err(Problem::OtherCluster { found, expected: expected.clone() });
    }
    Ok(true)
}

/// Locks a directory, formats it if it is empty, and opens it.
fn claim(
    disk: &Arc<dyn Disk>,
    path: &Path,
    number: usize,
    node_id: i32,
    cluster_id: &Str,
    directory_id: Uuid,
) -> Result<Arc<LogDir>, Problem> {
    disk.create_dir_all(path)?;
    let lock = disk.lock(&path.join(".lock")).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => Problem::Locked,
        _ => Problem::Io(error),
    })?;
    // Another broker may have formatted it before the lock was ours.
    if !verify(&**disk, path, node_id, &mut Some(cluster_id.clone()))? {
        // First, since a start that finds the directory formatted takes its name to be durable.
        for ancestor in path.ancestors().skip(1) {
            // One that we may not read is not one that we made.
            match disk.sync_dir(ancestor) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput
                    ) =>
                {
                    break;
                }
                synced => synced?,
            }
        }
        LogDir::format(&**disk, path)?;
        let meta = format!(
            "version=1\ncluster.id={cluster_id}\nnode.id={node_id}\ndirectory.id={directory_id}\n\
             {FORMAT_KEY}={FORMAT_VERSION}\n"
        );
        disk.replace(&path.join(META), meta.as_bytes())?;
    }
    Ok(Arc::new(LogDir::open(disk.clone(), path, number, lock)?))
}
