//! Taking the end off a log, or all of it.
//!
//! The log is closed, its files are cut, and it is opened again as after a restart. So its jobs belong to
//! an earlier generation, and recovery rebuilds the epochs, the indexes and the producers. Each step
//! leaves a log that is a prefix of the one before, and the last is durable before anything is appended.

use std::io;
use std::sync::Arc;

use super::home::Home;
use super::index::Index;
use super::names::Kind;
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

impl Log {
    /// Removes the batch that holds `offset`, and all after it. `state` starts empty. Blocks.
    pub fn truncate(self, offset: i64, state: &mut dyn Replay, now_ms: i64) -> io::Result<Self> {
        self.home.vacate();
        let home = self.home.dir.reopen(&self.home)?;
        let inside = home.enter()?;
        // A flush or a compaction may have changed the files, and not have told the log yet.
        let files = home.list()?;
        let seam = find_seam(&home, &files, offset.min(self.active.end))?;
        let Some(seam) = seam.filter(|seam| seam.offset >= self.start.0) else {
            drop(inside);
            let end = offset.min(self.start.0);
            return Self { home, ..self }.restart_at(end);
        };
        let known = Known { is_sound: true, ..cut(&home, &files, &seam)? };
        let mut log = Self::recover(home.clone(), self.config, known, state, now_ms)?;
        drop(inside);
        // Recovery may have cut further back, at a gap that no flush had passed.
        if let Some(roll) = log.roll() {
            log.rolled(roll.run())?;
        }
        log.advance_start(self.start.0);
        Ok(log)
    }

    /// Removes everything, and goes on at `offset`. Blocks.
    pub fn restart_at(self, offset: i64) -> io::Result<Self> {
        let (dir, config) = (self.home.dir.clone(), self.config);
        dir.replace_log(self, offset, config)
    }
}

/// `None` if `offset` is before the first segment.
fn find_seam(home: &Home, files: &[(Kind, i64)], offset: i64) -> io::Result<Option<Seam>> {
    let Some(base) = offsets_of(files, Kind::Log).rfind(|&base| base <= offset) else { return Ok(None) };
    let mut segment = Segment::empty(home, base, home.open_lazily(Kind::Log, base));
    segment.size = segment.file.size()?;
    (segment.offsets, _) = Index::load(segment.offsets.file.clone(), offset - base)?;
    let found = segment.scan_from(offset, Access::Blocking).map(|mut scanner| {
        let first_removed = scanner.header().ok().flatten();
        (scanner.position(), first_removed.map_or(offset, |header| header.base_offset.min(offset)))
    });
    match found {
        Ok((position, offset)) => Ok(Some(Seam { segment: base, position, offset })),
        Err(ScanError::Damaged { .. }) => Ok(Some(Seam { segment: base, position: 0, offset: base })),
        Err(ScanError::Io(error)) => Err(error),
    }
}

/// First withdraws all that vouches for the end of the log, and then removes that, newest first.
fn cut(home: &Arc<Home>, files: &[(Kind, i64)], seam: &Seam) -> io::Result<Known> {
    for snapshot in offsets_of(files, Kind::Snapshot).filter(|&snapshot| snapshot > seam.offset) {
        home.remove(Kind::Snapshot, snapshot)?;
    }
    home.sync_names()?;
    let known = home.dir.lower_checkpoints(&home.name, seam.offset)?;
    for base in offsets_of(files, Kind::Log).rev().take_while(|&base| base > seam.segment) {
        home.remove_segment(base)?;
        home.sync_names()?;
    }
    if seam.offset > seam.segment {
        let file = home.disk().open(&home.file(Kind::Log, seam.segment))?;
        file.truncate(seam.position)?;
        home.sync(&*file)?;
    }
    // A socket may still hold the old file's pages, so the log goes on in a new one, even of the same name.
    home.dir.drawing_on_reserve(|| Segment::create(home, seam.offset).map(drop))?;
    home.sync_names().map(|()| known)
}

fn offsets_of(files: &[(Kind, i64)], wanted: Kind) -> impl DoubleEndedIterator<Item = i64> {
    files.iter().filter(move |&&(kind, _)| kind == wanted).map(|&(_, offset)| offset)
}
