//! Taking the end off a log, or all of it.
//!
//! The log is closed, its files are cut, and it is opened again as after a restart. So its jobs belong to
//! an earlier generation, and recovery rebuilds the epochs, the indexes and the producers. Each step
//! leaves a log that is a prefix of the one before, and the last is durable before anything is appended.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::files::{copy_file, remove_flat};
use super::home::PartitionDir;
use super::names::{FileKind, PARTITION_METADATA};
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
    /// The start of its segment, which can be set aside by renaming, if a copy of the rest would crowd the disk.
    fn limit_to_free_space(self, home: &PartitionDir) -> io::Result<Self> {
        let rest = home.open_lazily(FileKind::Log, self.segment).size()?.saturating_sub(self.position);
        let fits = rest <= home.disk().space(&home.path)?.available / 2;
        Ok(if fits { self } else { Self { position: 0, offset: self.segment, ..self } })
    }
}

impl Log {
    /// Removes the batch that holds `offset`, and all after it, to a new directory `aside` if one is given.
    /// `state` starts empty. Blocks.
    pub fn truncate(
        self,
        offset: i64,
        aside: Option<&Path>,
        state: &mut dyn ReplayState,
        now_ms: i64,
    ) -> io::Result<Self> {
        self.home.retire();
        let home = self.home.log_dir.reopen(&self.home)?;
        let inside = home.pin()?;
        // A flush or a compaction may have changed the files, and not have told the log yet.
        let files = home.list()?;
        let seam = find_truncation_point(&home, &files, offset.min(self.active.end))?;
        let seam = seam
            .map(|seam| if aside.is_some() { seam.limit_to_free_space(&home) } else { Ok(seam) })
            .transpose()?;
        let Some(seam) = seam.filter(|seam| seam.offset >= self.start.0) else {
            drop(inside);
            let end = offset.min(self.start.0);
            return Self { home, ..self }.truncate_fully_and_start_at(end, aside);
        };
        if let Some(aside) = aside {
            copy_aside(&home, &seam, aside).inspect_err(|_| drop(remove_flat(home.disk(), aside)))?;
        }
        let known = RecoveryParams { was_open: true, ..truncate_files(&home, &files, &seam, aside)? };
        let mut log = Self::recover(home.clone(), self.config, known, state, now_ms)?;
        drop(inside);
        // Recovery may have cut further back, at a gap that no flush had passed.
        if let Some(roll) = log.roll() {
            log.rolled(roll.run())?;
        }
        log.increment_start_offset(self.start.0);
        Ok(log)
    }

    /// Removes everything in the same way, and goes on at `offset`. Blocks.
    pub fn truncate_fully_and_start_at(self, offset: i64, aside: Option<&Path>) -> io::Result<Self> {
        let (dir, config) = (self.home.log_dir.clone(), self.config);
        dir.replace_log(self, offset, config, aside)
    }
}

/// `None` if `offset` is before the first segment.
fn find_truncation_point(
    home: &PartitionDir,
    files: &[(FileKind, i64)],
    offset: i64,
) -> io::Result<Option<TruncationPoint>> {
    let Some(base) = offsets_of(files, FileKind::Log).rfind(|&base| base <= offset) else { return Ok(None) };
    let segment = Segment::unread(home, base, offset)?;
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

/// Makes the directory `aside`, with the part of the seam's segment that cannot be moved there whole.
fn copy_aside(home: &PartitionDir, seam: &TruncationPoint, aside: &Path) -> io::Result<()> {
    let (dir, disk) = (&home.log_dir, home.disk());
    disk.create_dir_all(aside)?;
    copy_file(dir, &home.path.join(PARTITION_METADATA), 0, &aside.join(PARTITION_METADATA))?;
    if seam.offset > seam.segment {
        let rest = aside.join(FileKind::Log.file_name(seam.offset));
        copy_file(dir, &home.file(FileKind::Log, seam.segment), seam.position, &rest)?;
    }
    dir.check_sync(disk.sync_dir(aside).and_then(|()| disk.sync_dir(dir.path())))
}

/// First withdraws all that vouches for the end of the log, and then removes that, newest first.
fn truncate_files(
    home: &Arc<PartitionDir>,
    files: &[(FileKind, i64)],
    seam: &TruncationPoint,
    aside: Option<&Path>,
) -> io::Result<RecoveryParams> {
    // The checkpoint comes first, since until it is written a snapshot may be all that vouches for the rest.
    let known = home.log_dir.lower_checkpoints(&home.name, seam.offset)?;
    for snapshot in offsets_of(files, FileKind::Snapshot).filter(|&snapshot| snapshot > seam.offset) {
        home.remove(FileKind::Snapshot, snapshot)?;
    }
    home.sync_names()?;
    let move_aside = |base| {
        aside.map_or(Ok(()), |aside| {
            home.disk()
                .rename(&home.file(FileKind::Log, base), &aside.join(FileKind::Log.file_name(base)))?;
            home.log_dir.check_sync(home.disk().sync_dir(aside))
        })
    };
    for base in offsets_of(files, FileKind::Log).rev().take_while(|&base| base > seam.segment) {
        move_aside(base)?;
        home.remove_segment(base)?;
        home.sync_names()?;
    }
    if seam.offset > seam.segment {
        let file = home.disk().open(&home.file(FileKind::Log, seam.segment))?;
        file.truncate(seam.position)?;
        home.sync(&*file)?;
    } else {
        move_aside(seam.segment)?;
    }
    // A socket may still hold the old file's pages, so the log goes on in a new one, even of the same name.
    home.log_dir.retry_with_reserve(|| Segment::create(home, seam.offset).map(drop))?;
    home.sync_names().map(|()| known)
}

fn offsets_of(files: &[(FileKind, i64)], wanted: FileKind) -> impl DoubleEndedIterator<Item = i64> {
    files.iter().filter(move |&&(kind, _)| kind == wanted).map(|&(_, offset)| offset)
}
