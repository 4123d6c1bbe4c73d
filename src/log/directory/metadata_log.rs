//! Moves the metadata log when `metadata.log.dir` changes, as it does when the first of `log.dirs` is
//! retired.
//!
//! The original is renamed away before the copy is renamed into place, since a voter that went back to the
//! original would have forgotten its later votes. A start that finds the move half done finishes it.

use std::io;
use std::path::Path;

use tracing::info;

use super::LogDir;
use super::partitions::METADATA_TOPIC;
use crate::log::files::{copy_file, remove_flat};
use crate::log::partition_dir::optional;
use crate::runtime::Disk;

const IN_USE: &str = "";
const LEAVING: &str = ".leaving";
const ARRIVING: &str = ".arriving";

fn name(suffix: &str) -> String {
    format!("{METADATA_TOPIC}-0{suffix}")
}

fn has_files(disk: &dyn Disk, path: &Path) -> bool {
    disk.list(path).is_ok_and(|entries| !entries.is_empty())
}

pub(super) fn is_in(disk: &dyn Disk, dir: &Path) -> bool {
    [IN_USE, LEAVING].iter().any(|suffix| has_files(disk, &dir.join(name(suffix))))
}

/// Whether `to` lacks the log that is in `from`, or a move from there has yet to be cleared up.
pub(super) fn awaits_move(disk: &dyn Disk, from: &Path, to: &Path) -> bool {
    has_files(disk, &from.join(name(LEAVING))) || (is_in(disk, from) && !is_in(disk, to))
}

/// Both directories must be this node's, and locked.
pub(super) fn move_to(from: &Path, to: &LogDir) -> io::Result<()> {
    let disk = to.disk();
    let leaving = from.join(name(LEAVING));
    let arriving = to.path.join(name(ARRIVING));
    let log = to.path.join(name(IN_USE));
    if !has_files(disk, &log) {
        optional(disk.rename(&from.join(name(IN_USE)), &leaving))?;
        disk.sync_dir(from)?;
        disk.create_dir_all(&arriving)?;
        for file in disk.list(&leaving)?.into_iter().filter(|entry| !entry.is_dir) {
            copy_file(to, &leaving.join(&file.name), 0, &arriving.join(&file.name))?;
        }
        to.check_sync(disk.sync_dir(&arriving))?;
        disk.rename(&arriving, &log)?;
        info!(?from, to = ?to.path, "moved the metadata log");
    }
    to.check_sync(disk.sync_dir(&to.path))?;
    remove_flat(disk, &leaving)?;
    disk.sync_dir(from)
}
