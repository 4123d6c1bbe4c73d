//! Moves a partition's files to another log directory while the partition is in use. Kafka calls the copy a
//! future log (KIP-113), and fills it by fetching. Here the files are copied.
//!
//! The copy grows in the target directory, under a name that ends in `-future`. Once the log has been flushed
//! and closed, the rest is copied, and a *seal* file marks the copy complete. Then the original is discarded,
//! and the copy is renamed into place. After a crash, a copy is used only if it is sealed and has no
//! original.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::{info, warn};

use super::checkpoint::parse_offset;
use super::partitions::{read_topic_id, render_topic_id, short_name};
use super::{CheckpointOffsets, LogDir, PartitionEntry};
use crate::log::files::copy_bytes;
use crate::log::names::{FileKind, PARTITION_METADATA};
use crate::log::partition_dir::{PartitionDir, PartitionUnavailable, optional};
use crate::log::{Log, PartitionName};
use crate::wire::Uuid;

const FUTURE: &str = "-future";
/// The seal file. It names the partition, and holds the offsets that the target's checkpoints will need.
const SEAL: &str = "millrace.moved";

/// A move in progress.
pub struct FutureLog {
    source: Arc<PartitionDir>,
    target: Arc<LogDir>,
    topic_id: Uuid,
    copy: PathBuf,
    /// How much of each file the copy holds. Unset until its directory has been made.
    copied: Option<BTreeMap<String, u64>>,
}

/// How far a log's segments reached at one moment. A failed write may have left more in a file.
pub struct LogExtent {
    /// Each segment's size by base offset. `None` for a segment that ends at corruption: its whole file is
    /// copied, or the hole would look like a gap left by compaction.
    segments: BTreeMap<i64, Option<u64>>,
    points: CheckpointOffsets,
    high_watermark: i64,
}

impl Log {
    /// Begins a move. Compaction must not run until the move is over, since the copy can follow only files
    /// that grow or are deleted.
    pub fn create_future_log(&self, target: Arc<LogDir>, topic_id: Uuid) -> FutureLog {
        debug_assert!(!Arc::ptr_eq(&target, self.dir()), "the log is in that directory already");
        let copy = target.path.join(format!("{}.{topic_id}{FUTURE}", short_name(self.name())));
        FutureLog { source: self.partition_dir.clone(), target, topic_id, copy, copied: None }
    }

    pub fn extent(&self) -> LogExtent {
        let segments = self
            .segments()
            .map(|segment| (segment.base, (!self.ends_at_hole(segment)).then_some(segment.size)))
            .collect();
        LogExtent {
            segments,
            points: CheckpointOffsets { recovery: self.end_offset().0, start: self.start.0 },
            high_watermark: self.noted_high_watermark,
        }
    }

    pub fn is_being_cleaned(&self) -> bool {
        self.running.cleaning
    }
}

impl FutureLog {
    /// Whether the source log has been truncated or removed since the move began. Blocks.
    pub fn is_outdated(&self) -> bool {
        self.source.is_retired()
    }

    /// The bytes of segments that the copy holds.
    pub fn size(&self) -> u64 {
        let segments = self
            .copied
            .iter()
            .flatten()
            .filter(|(name, _)| matches!(FileKind::parse(name), Some((FileKind::Log, _))));
        segments.map(|(_, size)| size).sum()
    }

    /// Copies and syncs about `budget` bytes at most. Returns whether the copy now reaches `extent`. Blocks.
    pub fn advance(&mut self, extent: &LogExtent, mut budget: u64) -> io::Result<bool> {
        let source = self.source.clone();
        let disk = self.source.disk();
        let _pinned = source.pin()?;
        self.target.check()?;
        if self.copied.is_none() {
            self.target.purge(&self.copy)?;
            disk.create_dir_all(&self.copy)?;
        }
        let wanted = wanted_files(&source, extent)?;
        let copied = self.copied.get_or_insert_default();
        for (name, _) in copied.extract_if(.., |name, _| !wanted.contains_key(name)) {
            optional(disk.remove_file(&self.copy.join(name)))?;
        }
        for (name, size) in wanted {
            // Files that are not named after an offset are small, and are rewritten in place.
            let kind = FileKind::parse(&name).map(|(kind, _)| kind);
            let have = copied
                .get(&name)
                .copied()
                .filter(|&have| kind == Some(FileKind::Log) || kind.is_some() && have == size);
            if have == Some(size) {
                continue;
            } else if budget == 0 {
                return Ok(false);
            }
            let start = have.unwrap_or(0);
            let end = if kind == Some(FileKind::Log) { size.min(start.saturating_add(budget)) } else { size };
            // Retention may have just removed it.
            if optional(copy_range(
                &self.target,
                &source.path.join(&name),
                &self.copy.join(&name),
                start..end,
            ))?
            .is_some()
            {
                copied.insert(name, end);
            }
            if end < size {
                return Ok(false);
            }
            budget = budget.saturating_sub(if kind.is_some() { end - start } else { 0 });
        }
        Ok(true)
    }

    /// Completes the copy of a log that has been flushed and takes no more writes. The original is untouched.
    /// Blocks.
    pub fn seal(&mut self, extent: &LogExtent) -> io::Result<()> {
        if self.target.table().partitions.contains_key(&self.source.name) {
            return Err(PartitionUnavailable::NameTaken.into());
        }
        self.advance(extent, u64::MAX)?;
        let (CheckpointOffsets { recovery, start }, disk) = (extent.points, self.target.disk());
        self.target.check_sync(disk.sync_dir(&self.copy))?;
        let seal =
            format!("{} {} {start} {recovery} {}\n", self.source.name, self.topic_id, extent.high_watermark);
        disk.replace(&self.copy.join(SEAL), seal.as_bytes())?;
        self.target.check_sync(disk.sync_dir(&self.target.path))
    }

    /// Puts the sealed copy in the original's place, and returns the original's new path, to purge. Blocks.
    ///
    /// After a failure, only a restart can tell whether the original or the copy is the log.
    pub fn commit(self) -> io::Result<Option<PathBuf>> {
        let from = &self.source.log_dir;
        let discarded = from.discard(&self.source.name, self.topic_id)?;
        from.check_sync(from.disk.sync_dir(&from.path))?;
        let seal = self
            .target
            .read_seal(&self.copy)?
            .ok_or_else(|| io::Error::other("the copy has lost its seal"))?;
        self.target.promote(&self.copy, seal)?;
        Ok(discarded)
    }

    /// Blocks.
    pub fn abandon(self) -> io::Result<()> {
        self.target.drop_copy(&self.copy)
    }
}

/// The partition's short name and its topic's id, if a move gave a directory this name.
fn parse_copy(directory: &str) -> Option<(PartitionName, Uuid)> {
    let (name, id) = directory.strip_suffix(FUTURE)?.rsplit_once('.')?;
    PartitionName::parse(name).zip(id.parse().ok())
}

/// The names and sizes of the files to copy. Segments past `extent` are left for later.
fn wanted_files(source: &PartitionDir, extent: &LogExtent) -> io::Result<BTreeMap<String, u64>> {
    let mut wanted = BTreeMap::new();
    for entry in
        source.disk().list(&source.path)?.into_iter().filter(|entry| !entry.is_dir && entry.name != SEAL)
    {
        let whole = || optional(source.disk().open_lazily(&source.path.join(&entry.name)).size());
        let size = match FileKind::parse(&entry.name) {
            Some((FileKind::Log, base)) => match extent.segments.get(&base) {
                Some(None) => whole()?,
                size => size.copied().flatten(),
            },
            Some((FileKind::Cleaned, _)) => None,
            _ => whole()?,
        };
        wanted.extend(size.map(|size| (entry.name, size)));
    }
    Ok(wanted)
}

fn copy_range(target: &LogDir, from: &Path, to: &Path, range: std::ops::Range<u64>) -> io::Result<()> {
    let from = target.disk.open(from)?;
    let to = if range.start == 0 { target.disk.create(to)? } else { target.disk.open(to)? };
    let is_cold = !from.is_resident(range.start, 1);
    copy_bytes(&*from, range.clone(), &*to, range.start)?;
    target.check_sync(to.sync())?;
    // A move should not push other partitions out of the page cache.
    if is_cold {
        from.evict(range.clone());
    }
    to.evict(0..range.start);
    Ok(())
}

struct FutureLogSeal {
    name: PartitionName,
    topic_id: Uuid,
    points: CheckpointOffsets,
    high_watermark: i64,
}

impl FutureLogSeal {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(bytes).ok()?.split_whitespace();
        let name = PartitionName::parse(words.next()?)?;
        let topic_id = words.next()?.parse().ok()?;
        let mut offset = || parse_offset(words.next()?);
        let start = offset()?;
        let recovery = offset()?;
        let high_watermark = offset()?;
        Some(Self { name, topic_id, points: CheckpointOffsets { recovery, start }, high_watermark })
    }
}

impl LogDir {
    fn read_seal(&self, copy: &Path) -> io::Result<Option<FutureLogSeal>> {
        Ok(optional(self.disk.read(&copy.join(SEAL)))?.and_then(|bytes| FutureLogSeal::parse(&bytes)))
    }

    /// Makes a sealed copy the partition's log. The checkpoints are written before the rename, so that the
    /// partition never appears without its start offset.
    fn promote(
        &self,
        copy: &Path,
        FutureLogSeal { name, topic_id, points, high_watermark }: FutureLogSeal,
    ) -> io::Result<()> {
        // The next start identifies the partition by this file. If it were wrong, everything written until
        // then would become a stray.
        if read_topic_id(self.disk(), copy)? != Some(topic_id) {
            self.disk.replace(&copy.join(PARTITION_METADATA), &render_topic_id(topic_id))?;
        }
        let partition =
            PartitionEntry::closed(Some(topic_id), points.start, Some(points.recovery), high_watermark);
        let mut table = self.table();
        if table.partitions.contains_key(&name) {
            // The name was free when the copy was sealed, so its topic has since been deleted and made again.
            drop(table);
            return self.drop_copy(copy);
        }
        table.partitions.insert(name.clone(), partition);
        table.recovery_points_changed = true;
        table.start_offsets_changed = true;
        table.high_watermarks_changed |= high_watermark > 0;
        drop(table);
        self.retry_with_reserve(|| self.write_checkpoints())?;
        let path = self.path.join(name.to_string());
        self.retry_with_reserve(|| self.disk.rename(copy, &path))?;
        self.check_sync(self.disk.sync_dir(&self.path))?;
        self.disk.remove_file(&path.join(SEAL))
    }

    /// Deletes a copy. The seal is removed first and durably, or a crash could bring back a sealed copy that
    /// has fallen behind.
    fn drop_copy(&self, copy: &Path) -> io::Result<()> {
        if optional(self.disk.remove_file(&copy.join(SEAL)))?.is_some() {
            self.check_sync(self.disk.sync_dir(copy))?;
        }
        self.purge(copy)
    }

    /// Finishes or undoes the moves into this directory that a stop interrupted.
    pub(super) fn recover_future_logs(&self, all: &[Arc<LogDir>]) -> io::Result<()> {
        for entry in self.disk.list(&self.path)?.iter().filter(|entry| entry.is_dir) {
            let Some((name, topic_id)) = parse_copy(&entry.name) else { continue };
            let copy = self.path.join(&entry.name);
            let is_original = |(other, id): &(_, _)| (short_name(other), *id) == (name.to_string(), topic_id);
            if all.iter().any(|dir| dir.partitions().iter().any(is_original)) {
                info!(?copy, "dropping the copy of a move that was interrupted; request the move again");
                self.drop_copy(&copy)?;
            } else if all.iter().any(|dir| dir.check().is_err()) {
                // The original may be on a disk that cannot be read today.
            } else if let Some(seal) = self.read_seal(&copy)? {
                info!(partition = %seal.name, directory = ?self.path, "finishing a move");
                self.promote(&copy, seal)?;
            } else if self.has_records(&copy)? {
                let directory = self.stray_path(&name)?;
                self.disk.rename(&copy, &directory)?;
                warn!(
                    ?directory,
                    "set aside what an interrupted move had copied, since the original is gone"
                );
            } else {
                self.drop_copy(&copy)?;
            }
        }
        Ok(())
    }
}
