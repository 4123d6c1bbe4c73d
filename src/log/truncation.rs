//! Truncates a log. Kafka's counterparts are `UnifiedLog.truncateTo` and `truncateFullyAndStartAt`.
//!
//! The log is closed, its files are cut, and it is opened again as after a restart. Its outstanding jobs thus
//! belong to an earlier generation, and recovery rebuilds the leader epochs, the indexes and the producer
//! state. Each step leaves a prefix of the log before it, and the last step is durable before anything is
//! appended.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::files::{copy_file, remove_flat};
use super::names::{FileKind, PARTITION_METADATA};
use super::partition_dir::PartitionDir;
use super::recovery::RecoveryParams;
use super::scan::{ReadMode, ScanError};
use super::segment::Segment;
use super::{Log, ReplayState};

/// Where the first batch to be removed lies.
struct TruncationPoint {
    segment: i64,
    position: u64,
    /// The log's new end.
    offset: i64,
}

impl TruncationPoint {
    /// Moves the point back to the start of its segment if a copy of the removed bytes would take over half
    /// of the free space. A whole segment can be set aside by renaming it.
    fn limit_to_free_space(self, partition_dir: &PartitionDir) -> io::Result<Self> {
        let rest =
            partition_dir.open_lazily(FileKind::Log, self.segment).size()?.saturating_sub(self.position);
        let fits = rest <= partition_dir.disk().space(&partition_dir.path)?.available / 2;
        Ok(if fits { self } else { Self { position: 0, offset: self.segment, ..self } })
    }
}

impl Log {
    /// Removes the batch that holds `offset`, and all later ones. If `aside` is given, they are kept in a new
    /// directory there. `state` must be empty, and is rebuilt. Blocks.
    pub fn truncate(
        self,
        offset: i64,
        aside: Option<&Path>,
        state: &mut dyn ReplayState,
        now_ms: i64,
    ) -> io::Result<Self> {
        self.partition_dir.retire();
        let partition_dir = self.partition_dir.log_dir.reopen(&self.partition_dir)?;
        let pinned = partition_dir.pin()?;
        partition_dir.log_dir.void_all_entries(&partition_dir.name)?;
        // A flush or a compaction may have changed the files, and not have told the log yet.
        let files = partition_dir.list()?;
        let point = find_truncation_point(&partition_dir, &files, offset.min(self.active.end))?;
        let point = point
            .map(|point| if aside.is_some() { point.limit_to_free_space(&partition_dir) } else { Ok(point) })
            .transpose()?;
        let Some(point) = point.filter(|point| point.offset >= self.start.0) else {
            drop(pinned);
            let end = offset.min(self.start.0);
            return Self { partition_dir, ..self }.truncate_fully_and_start_at(end, aside);
        };
        if let Some(aside) = aside {
            copy_aside(&partition_dir, &point, aside)
                .inspect_err(|_| drop(remove_flat(partition_dir.disk(), aside)))?;
        }
        let known =
            RecoveryParams { was_open: true, ..truncate_files(&partition_dir, &files, &point, aside)? };
        let mut log = Self::recover(partition_dir.clone(), self.config, known, state, now_ms)?;
        drop(pinned);
        // Recovery may have cut further back, at a gap that no flush had passed.
        if let Some(roll) = log.roll() {
            log.rolled(roll.run())?;
        }
        log.increment_start_offset(self.start.0);
        debug_assert!(
            !Arc::ptr_eq(&log.partition_dir, &self.partition_dir),
            "a truncation must start a new generation"
        );
        Ok(log)
    }

    /// Removes all records, keeping them in `aside` if that is given, and starts the log again at `offset`.
    /// Blocks.
    pub fn truncate_fully_and_start_at(self, offset: i64, aside: Option<&Path>) -> io::Result<Self> {
        let dir = self.partition_dir.log_dir.clone();
        let config = self.config;
        dir.replace_log(self, offset, config, aside)
    }
}

/// `None` if `offset` is before the first segment.
fn find_truncation_point(
    partition_dir: &PartitionDir,
    files: &[(FileKind, i64)],
    offset: i64,
) -> io::Result<Option<TruncationPoint>> {
    let Some(base) = offsets_of(files, FileKind::Log).rfind(|&base| base <= offset) else { return Ok(None) };
    let segment = Segment::unread(partition_dir, base, offset)?;
    let found = segment.scan_before(offset, ReadMode::Blocking).and_then(|(mut scanner, next)| {
        scanner.skip_to(offset, next..i64::MAX)?;
        Ok((scanner.position(), scanner.header()?.map_or(offset, |header| header.base_offset.min(offset))))
    });
    match found {
        Ok((position, offset)) => Ok(Some(TruncationPoint { segment: base, position, offset })),
        Err(ScanError::Corrupt { .. }) => {
            Ok(Some(TruncationPoint { segment: base, position: 0, offset: base }))
        }
        Err(ScanError::Io(error)) => Err(error),
    }
}

/// Creates the directory `aside`, and copies into it the removed part of the segment that is cut in two.
fn copy_aside(partition_dir: &PartitionDir, point: &TruncationPoint, aside: &Path) -> io::Result<()> {
    let dir = &partition_dir.log_dir;
    let disk = partition_dir.disk();
    disk.create_dir_all(aside)?;
    copy_file(dir, &partition_dir.path.join(PARTITION_METADATA), 0, &aside.join(PARTITION_METADATA))?;
    if point.offset > point.segment {
        let rest = aside.join(FileKind::Log.file_name(point.offset));
        copy_file(dir, &partition_dir.file(FileKind::Log, point.segment), point.position, &rest)?;
    }
    dir.check_sync(disk.sync_dir(aside).and_then(|()| disk.sync_dir(dir.path())))
}

/// Lowers the checkpoints and deletes the snapshots past the truncation point, and then removes the records,
/// newest first.
fn truncate_files(
    partition_dir: &Arc<PartitionDir>,
    files: &[(FileKind, i64)],
    point: &TruncationPoint,
    aside: Option<&Path>,
) -> io::Result<RecoveryParams> {
    // The checkpoint comes first: until it is written, a snapshot may be the only proof that the remaining
    // records are durable.
    let known = partition_dir.log_dir.lower_checkpoints(&partition_dir.name, point.offset)?;
    partition_dir.cutting(point.segment, || remove_from(partition_dir, files, point, aside)).map(|()| known)
}

fn remove_from(
    partition_dir: &PartitionDir,
    files: &[(FileKind, i64)],
    point: &TruncationPoint,
    aside: Option<&Path>,
) -> io::Result<()> {
    for snapshot in offsets_of(files, FileKind::Snapshot).filter(|&snapshot| snapshot > point.offset) {
        partition_dir.remove(FileKind::Snapshot, snapshot)?;
    }
    partition_dir.sync_names()?;
    let move_aside = |base| {
        aside.map_or(Ok(()), |aside| {
            partition_dir.disk().rename(
                &partition_dir.file(FileKind::Log, base),
                &aside.join(FileKind::Log.file_name(base)),
            )?;
            partition_dir.log_dir.check_sync(partition_dir.disk().sync_dir(aside))
        })
    };
    for base in offsets_of(files, FileKind::Log).rev().take_while(|&base| base > point.segment) {
        move_aside(base)?;
        partition_dir.remove_segment(base)?;
        partition_dir.sync_names()?;
    }
    if point.offset > point.segment {
        let file = partition_dir.disk().open(&partition_dir.file(FileKind::Log, point.segment))?;
        file.truncate(point.position)?;
        partition_dir.sync(&*file)?;
    } else {
        move_aside(point.segment)?;
    }
    // A socket may still hold the old file's pages, so the log goes on in a new one, even of the same name.
    partition_dir.log_dir.retry_with_reserve(|| Segment::create(partition_dir, point.offset).map(drop))?;
    partition_dir.sync_names()
}

fn offsets_of(files: &[(FileKind, i64)], wanted: FileKind) -> impl DoubleEndedIterator<Item = i64> {
    files.iter().filter(move |&&(kind, _)| kind == wanted).map(|&(_, offset)| offset)
}
