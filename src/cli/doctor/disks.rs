//! Checks of the data directories.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Finding, Level};
use crate::config::BrokerConfig;
use crate::log::{LogDirs, NEARLY_FULL, RESERVE};
use crate::runtime::{Disk, OsDisk, Space, mount_of};
use crate::text::size;

const CHECK: &str = "disks";

pub fn check(config: &BrokerConfig) -> Vec<Finding> {
    let disk = OsDisk::with_descriptors(1);
    let paths = config.directories();
    let node_id = config.node_id;
    let cluster_id = config.cluster_id.as_deref();
    let errors = LogDirs::inspect(&disk, &paths, &config.metadata_log_dir, node_id, cluster_id);
    let mut findings = Vec::new();
    for dir in &paths {
        let finding = check_one(dir, config.storage.disk_reserve_bytes);
        // The broker's own message says what to do, but the fix for a lack of rights is the better one.
        let error = errors.iter().find(|error| error.path == *dir && finding.level != Level::Failure);
        findings.push(error.map_or(finding, |error| Finding {
            level: Level::Failure,
            ..Finding::ok(CHECK, error.to_string())
        }));
    }
    if errors.is_empty() && LogDirs::node_id(&disk, &paths).is_none() {
        let detail =
            "no directory has been used, so this is a new node; if it has run before, mount its disks";
        findings.push(Finding::ok(CHECK, detail));
    }
    let device = |dir: &Path| nearest(dir).metadata().map(|metadata| metadata.dev()).ok();
    for (at, dir) in config.log_dirs.iter().enumerate() {
        let twin = config.log_dirs[..at].iter().find(|other| device(other) == device(dir));
        findings.extend(twin.map(|twin| {
            let detail = format!("{} is on the same file system as {}", dir.display(), twin.display());
            Finding::warning(CHECK, detail, "mount the disk that is meant for it, or keep one of the two")
        }));
    }
    findings
}

/// The directory or, until the broker makes it, the closest one above.
fn nearest(dir: &Path) -> &Path {
    dir.ancestors().find(|path| path.exists()).unwrap_or(dir)
}

fn check_one(dir: &Path, reserve: u64) -> Finding {
    let name = dir.display();
    let there = nearest(dir);
    let space = tempfile::tempfile_in(there).and_then(|_| OsDisk::with_descriptors(1).space(there));
    let Space { total, available } = match space {
        Ok(space) => space,
        Err(error) => {
            let fix = format!(
                "make it a directory of the broker's user: `sudo install -d -o \"$(id -un)\" {dir:?}`"
            );
            return Finding::failure(CHECK, format!("{name} cannot be written: {error}"), fix);
        }
    };
    let kind = mount_of(there).map_or("an unknown file system".into(), |(kind, _)| kind);
    let detail = format!("{name} is on {kind}, with {} of {} free", size(available), size(total));
    match &*kind {
        _ if available < reserve && !dir.join(RESERVE).exists() => Finding::failure(
            CHECK,
            detail,
            format!("free at least {}, or lower millrace.disk.reserve.bytes", size(reserve)),
        ),
        _ if available < total / NEARLY_FULL => {
            Finding::warning(CHECK, detail, "free some of it, shorten retention, or add a disk to log.dirs")
        }
        "tmpfs" | "ramfs" | "overlay" => {
            Finding::warning(CHECK, detail + ", which does not last", "put log.dirs on a disk or a volume")
        }
        "nfs" | "nfs4" | "cifs" | "9p" | "fuse" => Finding::warning(
            CHECK,
            detail + ", where a write can hold up a core",
            "put log.dirs on ext4 or XFS",
        ),
        _ if dir.starts_with("/tmp") => {
            Finding::warning(CHECK, detail + ", but /tmp gets cleared", "set log.dirs to a lasting place")
        }
        _ => Finding::ok(CHECK, detail),
    }
}
