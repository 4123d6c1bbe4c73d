//! Taking the end off a log, or all of it.
//!
//! The log is closed, its files are cut, and it is opened again as after a restart. So its jobs belong to
//! an earlier generation, and recovery rebuilds the epochs, the indexes and the producers. Each step
//! leaves a log that is a prefix of the one before, and the last is durable before anything is appended.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::files::{copy_file, remove_flat};
use super::home::Home;
use super::names::{Kind, PARTITION_METADATA};
use super::recovery::Known;
use super::scan::{Access, ScanError};
use super::segment::Segment;
use super::{Log, Replay};

/// Where the first batch to be removed lies.
struct Seam {
    segment: i64,
    position: u64,
    /// The log's new end.
    offset: i64,
}

impl Seam {
    /// The start of its segment, which can be set aside by renaming, if a copy of the rest would crowd the disk.
    fn within_room(self, home: &Home) -> io::Result<Self> {
        let rest = home.open_lazily(Kind::Log, self.segment).size()?.saturating_sub(self.position);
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
        state: &mut dyn Replay,
        now_ms: i64,
    ) -> io::Result<Self> {
        self.home.vacate();
        let home = self.home.dir.reopen(&self.home)?;
        let inside = home.enter()?;
        // A flush or a compaction may have changed the files, and not have told the log yet.
        let files = home.list()?;
        let seam = find_seam(&home, &files, offset.min(self.active.end))?;
        let seam =
            seam.map(|seam| if aside.is_some() { seam.within_room(&home) } else { Ok(seam) }).transpose()?;
        let Some(seam) = seam.filter(|seam| seam.offset >= self.start.0) else {
            drop(inside);
            let end = offset.min(self.start.0);
            return Self { home, ..self }.restart_at(end, aside);
        };
        if let Some(aside) = aside {
            copy_aside(&home, &seam, aside).inspect_err(|_| drop(remove_flat(home.disk(), aside)))?;
        }
        let known = Known { is_sound: true, ..cut(&home, &files, &seam, aside)? };
        let mut log = Self::recover(home.clone(), self.config, known, state, now_ms)?;
        drop(inside);
        // Recovery may have cut further back, at a gap that no flush had passed.
        if let Some(roll) = log.roll() {
            log.rolled(roll.run())?;
        }
        log.advance_start(self.start.0);
        Ok(log)
    }

    /// Removes everything in the same way, and goes on at `offset`. Blocks.
    pub fn restart_at(self, offset: i64, aside: Option<&Path>) -> io::Result<Self> {
        let (dir, config) = (self.home.dir.clone(), self.config);
        dir.replace_log(self, offset, config, aside)
    }
}

/// `None` if `offset` is before the first segment.
fn find_seam(home: &Home, files: &[(Kind, i64)], offset: i64) -> io::Result<Option<Seam>> {
    let Some(base) = offsets_of(files, Kind::Log).rfind(|&base| base <= offset) else { return Ok(None) };
    let segment = Segment::unread(home, base, offset)?;
    let found = segment.scan_before(offset, Access::Blocking).and_then(|(mut scanner, next)| {
        scanner.skip_to(offset, next..i64::MAX)?;
        Ok((scanner.position(), scanner.header()?.map_or(offset, |header| header.base_offset.min(offset))))
    });
    match found {
        Ok((position, offset)) => Ok(Some(Seam { segment: base, position, offset })),
        Err(ScanError::Damaged { .. }) => Ok(Some(Seam { segment: base, position: 0, offset: base })),
        Err(ScanError::Io(error)) => Err(error),
    }
}

/// Makes the directory `aside`, with the part of the seam's segment that cannot be moved there whole.
fn copy_aside(home: &Home, seam: &Seam, aside: &Path) -> io::Result<()> {
    let (dir, disk) = (&home.dir, home.disk());
    disk.create_dir_all(aside)?;
    copy_file(dir, &home.path.join(PARTITION_METADATA), 0, &aside.join(PARTITION_METADATA))?;
    if seam.offset > seam.segment {
        let rest = aside.join(Kind::Log.file_name(seam.offset));
        copy_file(dir, &home.file(Kind::Log, seam.segment), seam.position, &rest)?;
    }
    dir.synced(disk.sync_dir(aside).and_then(|()| disk.sync_dir(dir.path())))
}

/// First withdraws all that vouches for the end of the log, and then removes that, newest first.
fn cut(home: &Arc<Home>, files: &[(Kind, i64)], seam: &Seam, aside: Option<&Path>) -> io::Result<Known> {
    // The checkpoint comes first, since until it is written a snapshot may be all that vouches for the rest.
    let known = home.dir.lower_checkpoints(&home.name, seam.offset)?;
    for snapshot in offsets_of(files, Kind::Snapshot).filter(|&snapshot| snapshot > seam.offset) {
        home.remove(Kind::Snapshot, snapshot)?;
    }
    home.sync_names()?;
    let move_aside = |base| {
        aside.map_or(Ok(()), |aside| {
            home.disk().rename(&home.file(Kind::Log, base), &aside.join(Kind::Log.file_name(base)))?;
            home.dir.synced(home.disk().sync_dir(aside))
        })
    };
    for base in offsets_of(files, Kind::Log).rev().take_while(|&base| base > seam.segment) {
        move_aside(base)?;
        home.remove_segment(base)?;
        home.sync_names()?;
    }
    if seam.offset > seam.segment {
        let file = home.disk().open(&home.file(Kind::Log, seam.segment))?;
        file.truncate(seam.position)?;
        home.sync(&*file)?;
    } else {
        move_aside(seam.segment)?;
    }
    // A socket may still hold the old file's pages, so the log goes on in a new one, even of the same name.
    home.dir.drawing_on_reserve(|| Segment::create(home, seam.offset).map(drop))?;
    home.sync_names().map(|()| known)
}

fn offsets_of(files: &[(Kind, i64)], wanted: Kind) -> impl DoubleEndedIterator<Item = i64> {
    files.iter().filter(move |&&(kind, _)| kind == wanted).map(|&(_, offset)| offset)
}
