//! Checks that the log directories belong to this node and cluster, before anything in them is changed, and
//! formats the empty ones. Kafka's counterparts are `MetaPropertiesEnsemble` and `kafka-storage format`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::list::DirectoryList;
use super::meta::{FORMAT_VERSION, META, MetaProperties};
use super::{LogDir, metadata_log};
use crate::log::PartitionName;
use crate::log::partition_dir::optional;
use crate::runtime::{Disk, FileLock};
use crate::wire::{Str, Uuid};

/// Locked while a broker has the directory.
pub const LOCK_FILE: &str = ".lock";

/// Why a log directory cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("log directory {path:?} {problem}")]
pub struct DirError {
    pub path: PathBuf,
    pub problem: DirErrorKind,
}

#[derive(Debug, thiserror::Error)]
pub enum DirErrorKind {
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
    #[error(
        "is missing or empty, but this node has been in use; mount its disk or, if that is new, \
         remove its line from {0:?} (if there is no such file, make an empty one)"
    )]
    UnexpectedlyEmpty(PathBuf),
    #[error("holds the metadata log, which cannot be moved to metadata.log.dir: {0}")]
    MetadataLog(io::Error),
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
    /// The cluster id is the one given, or else the one on disk. A node with no id yet has a negative
    /// `node_id`. `metadata_dir` must be among `paths`. Any other directory that cannot be read, or is
    /// unexpectedly empty, is returned as failed. The `frozen` directories are returned as failed too, and
    /// are touched only if the metadata log has to be moved out of one.
    pub fn open(
        disk: &Arc<dyn Disk>,
        paths: &[PathBuf],
        frozen: &[PathBuf],
        metadata_dir: &Path,
        node_id: i32,
        cluster_id: Option<&str>,
        mut new_id: impl FnMut() -> Uuid,
    ) -> Result<Self, DirError> {
        let (node, problems) =
            NodeIdentity::examine(&**disk, paths, frozen, metadata_dir, node_id, cluster_id)?;
        let mut problems: Vec<_> = paths.iter().enumerate().zip(problems).collect();
        // The directory list in another node's directory says nothing about this node, so report the wrong
        // node before an empty directory.
        problems.sort_by_key(|(_, problem)| matches!(problem, Some(DirErrorKind::UnexpectedlyEmpty(_))));
        let mut failures = Vec::new();
        for ((number, path), problem) in problems {
            failures.push((number, path, problem.map(|problem| node.tolerate(path, problem)).transpose()?));
        }
        // The metadata directory is formatted first, or an interrupted start would leave it looking
        // unexpectedly empty.
        failures.sort_by_key(|&(_, path, _)| path != metadata_dir);
        let mut dirs = Vec::new();
        for (number, path, failure) in failures {
            let meta = MetaProperties {
                cluster_id: node.cluster_id.clone(),
                node_id: node.id,
                directory_id: new_id(),
            };
            let failed = |cause| Arc::new(LogDir::failed(disk.clone(), path, number, &cause));
            dirs.push(match failure {
                Some(cause) => failed(cause),
                None => lock_and_open(disk, path, number, meta)
                    .or_else(|problem| node.tolerate(path, problem).map(failed))?,
            });
        }
        let last_kept_in = dirs.first().map_or(Ok(metadata_dir), |to| node.move_metadata_log(to))?;
        for dir in dirs.iter().filter(|dir| dir.check().is_ok()) {
            if let Err(error) = DirectoryList::write(dir, paths, last_kept_in) {
                dir.fail(&node.tolerate(dir.path(), error.into())?);
            }
        }
        dirs.sort_by_key(|dir| dir.number());
        for dir in dirs.iter().filter(|dir| dir.check().is_ok()) {
            dir.recover_future_logs(&dirs).unwrap_or_else(|error| dir.fail(&error));
        }
        Ok(Self { cluster_id: node.cluster_id, dirs })
    }

    /// What [`LogDirs::open`] would find wrong with each directory. Reads only. Blocks.
    pub fn inspect(
        disk: &dyn Disk,
        paths: &[PathBuf],
        metadata_dir: &Path,
        node_id: i32,
        cluster_id: Option<&str>,
    ) -> Vec<DirError> {
        let dir_error =
            |(path, problem): (&PathBuf, Option<_>)| Some(DirError { path: path.clone(), problem: problem? });
        match NodeIdentity::examine(disk, paths, &[], metadata_dir, node_id, cluster_id) {
            Ok((_, problems)) => paths.iter().zip(problems).filter_map(dir_error).collect(),
            Err(error) => vec![error],
        }
    }

    /// The id of the node that has used these directories. Errors are ignored here, and reported by `open`.
    /// Blocks.
    pub fn node_id(disk: &dyn Disk, paths: &[PathBuf]) -> Option<i32> {
        paths.iter().find_map(|path| MetaProperties::read(disk, path).ok()??.node_id)
    }

    /// Completes the directories that were formatted before the ids were known. Blocks.
    pub fn identify(dirs: &[Arc<LogDir>], node_id: i32, cluster_id: &Str) -> Result<(), DirError> {
        dirs.iter().try_for_each(|dir| {
            let Some(found) =
                dir.meta.as_ref().filter(|meta| meta.node_id.is_none() || meta.cluster_id.is_none())
            else {
                return Ok(());
            };
            let meta =
                MetaProperties { cluster_id: Some(cluster_id.clone()), node_id: Some(node_id), ..*found };
            dir.retry_with_reserve(|| meta.write(dir.disk(), dir.path()))
                .map_err(|error| DirError { path: dir.path().into(), problem: error.into() })
        })
    }
}

/// What a node's settings and its directories say of it.
struct NodeIdentity<'a> {
    id: Option<i32>,
    cluster_id: Option<Str>,
    metadata_dir: &'a Path,
    /// The node's directories, except those that are frozen.
    paths: Vec<PathBuf>,
    directory_list: DirectoryList,
}

impl<'a> NodeIdentity<'a> {
    /// Reads the directories and changes nothing. Also returns what is wrong with each of `paths`.
    fn examine(
        disk: &dyn Disk,
        paths: &[PathBuf],
        frozen: &[PathBuf],
        metadata_dir: &'a Path,
        id: i32,
        cluster_id: Option<&str>,
    ) -> Result<(Self, Vec<Option<DirErrorKind>>), DirError> {
        let answering: Vec<_> = paths.iter().filter(|path| !frozen.contains(path)).cloned().collect();
        let directory_list = DirectoryList::read(disk, &answering, metadata_dir)
            .map_err(|error| DirError { path: metadata_dir.into(), problem: error.into() })?;
        let id = Some(id).filter(|&id| id >= 0);
        let mut cluster_id = cluster_id.map(Str::from);
        let problems = paths.iter().map(|path| {
            if frozen.contains(path) {
                return Some(DirErrorKind::Io(LogDir::frozen()));
            }
            match verify(disk, path, id, &mut cluster_id) {
                Ok(meta) => (meta.is_none() && directory_list.lists(path))
                    .then(|| directory_list.unexpectedly_empty()),
                Err(problem) => Some(problem),
            }
        });
        let problems = problems.collect();
        Ok((Self { id, cluster_id, metadata_dir, paths: answering, directory_list }, problems))
    }

    /// Decides between starting with the directory offline (`Ok`, with the cause) and refusing to start. Only
    /// a directory that has been in use may be offline: with a new one, the operator is still at hand to fix
    /// it.
    fn tolerate(&self, path: &Path, problem: DirErrorKind) -> Result<io::Error, DirError> {
        let may_fail = path != self.metadata_dir && self.directory_list.lists(path);
        match problem {
            DirErrorKind::Io(cause) if may_fail => Ok(cause),
            DirErrorKind::UnexpectedlyEmpty(_) if may_fail => Ok(io::Error::other(format!("it {problem}"))),
            problem => Err(DirError { path: path.into(), problem }),
        }
    }

    /// Moves the metadata log to `to` from where it was last kept, and says where the next start should look.
    fn move_metadata_log(&self, to: &LogDir) -> Result<&Path, DirError> {
        let disk = to.disk();
        let paths = &self.paths[..];
        let last = self.directory_list.metadata_dir.as_ref();
        let places = last.map_or(paths, std::slice::from_ref);
        for from in places.iter().filter(|from| metadata_log::awaits_move(disk, from, to.path())) {
            let dir_error = |problem| DirError { path: from.clone(), problem };
            // A retired directory may have been given to another node since.
            if let Ok(Some(_)) = verify(disk, from, self.id, &mut self.cluster_id.clone()) {
                let _lock =
                    (!paths.contains(from)).then(|| lock(disk, from)).transpose().map_err(dir_error)?;
                metadata_log::move_to(from, to)
                    .map_err(|error| dir_error(DirErrorKind::MetadataLog(error)))?;
            }
        }
        // If the log was not found, the next start looks in the old place again, since that disk may be
        // mounted by then.
        Ok(last.filter(|_| !metadata_log::is_in(disk, to.path())).map_or(self.metadata_dir, |last| last))
    }
}

/// Checks a directory's ids and changes nothing. `None` if it is not formatted. Fills in `cluster_id` if that
/// is unknown.
fn verify(
    disk: &dyn Disk,
    path: &Path,
    node_id: Option<i32>,
    cluster_id: &mut Option<Str>,
) -> Result<Option<MetaProperties>, DirErrorKind> {
    let Some(meta) = MetaProperties::read(disk, path)? else {
        let entries = optional(disk.list(path))?.unwrap_or_default();
        for entry in
            entries.iter().filter(|entry| entry.is_dir && PartitionName::parse(&entry.name).is_some())
        {
            if disk.list(&path.join(&entry.name))?.iter().any(|file| file.name.ends_with(".log")) {
                return Err(DirErrorKind::Unidentified);
            }
        }
        return Ok(None);
    };
    if let Some((found, expected)) = meta.node_id.zip(node_id).filter(|(found, expected)| found != expected) {
        return Err(DirErrorKind::OtherNode { found, expected });
    }
    if let Some(found) = meta.cluster_id.clone() {
        let expected = cluster_id.get_or_insert_with(|| found.clone());
        if found != *expected {
            return Err(DirErrorKind::OtherCluster { found, expected: expected.clone() });
        }
    }
    Ok(Some(meta))
}

/// Locks a directory, formats it with `fresh` if it is empty, and opens it.
fn lock_and_open(
    disk: &Arc<dyn Disk>,
    path: &Path,
    number: usize,
    fresh: MetaProperties,
) -> Result<Arc<LogDir>, DirErrorKind> {
    disk.create_dir_all(path)?;
    let lock = lock(&**disk, path)?;
    // Another broker may have formatted it before the lock was ours.
    let meta = match verify(&**disk, path, fresh.node_id, &mut fresh.cluster_id.clone())? {
        Some(found) => found,
        None => format(&**disk, path, &fresh).map(|()| fresh)?,
    };
    let dir = LogDir::open(disk.clone(), path, number, lock)?;
    dir.retry_with_reserve(|| meta.upgrade(&**disk, path))?;
    Ok(Arc::new(LogDir { meta: Some(meta), ..dir }))
}

fn lock(disk: &dyn Disk, path: &Path) -> Result<FileLock, DirErrorKind> {
    disk.lock(&path.join(LOCK_FILE)).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => DirErrorKind::Locked,
        _ => DirErrorKind::Io(error),
    })
}

fn format(disk: &dyn Disk, path: &Path, meta: &MetaProperties) -> io::Result<()> {
    // The ancestors are synced first, since a start that finds the directory formatted assumes that its name
    // is durable.
    for ancestor in path.ancestors().skip(1) {
        // An ancestor that this process may not read was not created by it.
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
