//! Writes a journal's entries back into their segments, before any log of the directory is opened.
//!
//! The journal is removed only when the segments are durable, so after a crash the replay just runs again.

use std::collections::btree_map::Entry as MapEntry;
use std::io::{self, IoSlice};
use std::path::Path;

use tracing::{error, info, warn};

use super::format::{Entry, EntryHeader, Head, live_entries};
use super::{HEAD, HEAD_POSITIONS, JournaledSegment, JournaledSegments};
use crate::log::LogDir;
use crate::log::directory::{read_recovery_points, read_topic_id, write_topic_id};
use crate::log::names::FileKind;
use crate::log::partition_dir::optional;

/// The replay of one partition's entries in one file.
struct Replay<'a> {
    dir: &'a LogDir,
    recovery_point: i64,
    segments: JournaledSegments,
    bytes: usize,
}

impl LogDir {
    pub(in crate::log) fn replay_journal(&self) -> io::Result<()> {
        let (disk, path) = (self.disk(), self.journal_path());
        let Some(head) = optional(disk.read(&path.join(HEAD)))? else { return self.remove_journal() };
        let mut files = disk.list(&path)?;
        files.retain(|file| file.name.parse::<u64>().is_ok());
        let copies = HEAD_POSITIONS.into_iter().filter_map(|position| Head::parse(head.get(position..)?));
        let Some(head) = copies.max_by_key(|head| head.first_era) else {
            if !files.is_empty() {
                report_corruption(&path.join(HEAD));
            }
            return self.remove_journal();
        };
        let recovery_points = read_recovery_points(disk, self.path())?;
        let mut segments = JournaledSegments::new();
        let mut bytes = 0;
        for path in files.iter().map(|file| path.join(&file.name)) {
            // The error may pass, so the file's records are not given up.
            let file = disk
                .read(&path)
                .map_err(|error| io::Error::new(error.kind(), format!("cannot read {path:?}: {error}")))?;
            let mut entries: Vec<_> = live_entries(&file, head).collect();
            if entries.iter().any(|entry| entry.follows_invalid_block) {
                report_corruption(&path);
            }
            entries.sort_by(|a, b| a.header.partition.cmp(&b.header.partition));
            let by_partition: Vec<_> =
                entries.chunk_by(|a, b| a.header.partition == b.header.partition).collect();
            let replay = |entries: &&[Entry<'_>]| {
                let recovery_point = recovery_points.get(&entries[0].header.partition).copied().unwrap_or(0);
                Replay { dir: self, recovery_point, segments: JournaledSegments::new(), bytes: 0 }
                    .run(entries)
            };
            for replayed in disk.map_overlapped(&by_partition, replay)? {
                segments.extend(replayed.segments);
                bytes += replayed.bytes;
            }
        }
        self.sync_segments(&segments, || true)?;
        if bytes > 0 {
            info!(directory = ?self.path(), bytes, segments = segments.len(), "replayed the journal");
        }
        self.remove_journal()
    }
}

fn report_corruption(file: &Path) {
    error!(
        ?file,
        "the journal is damaged; if the machine lost power, logs may have lost their newest records"
    );
}

impl Replay<'_> {
    /// What lies below a recovery point was durable. If it has gone even so, that is for recovery to report, and
    /// no part of it is made up here.
    fn run(mut self, entries: &[Entry<'_>]) -> io::Result<Self> {
        let recovery_point = self.recovery_point;
        let mut needed = entries.iter().filter(|entry| entry.header.end > recovery_point).peekable();
        if needed.peek().map_or(Ok(false), |first| self.has_partition(&first.header))? {
            needed.try_for_each(|entry| self.write(entry))?;
        }
        Ok(self)
    }

    fn write(&mut self, Entry { header, records, .. }: &Entry<'_>) -> io::Result<()> {
        let segment = match self.segments.entry((header.partition.clone(), header.base)) {
            MapEntry::Occupied(known) => known.into_mut(),
            MapEntry::Vacant(vacant) => {
                let disk = self.dir.disk();
                let partition = self.dir.path().join(header.partition.to_string());
                let path = partition.join(FileKind::Log.file_name(header.base));
                let file = match optional(disk.open(&path))? {
                    Some(file) => file,
                    None if header.base < self.recovery_point => return Ok(()),
                    None => disk.create(&path)?,
                };
                vacant.insert(JournaledSegment { file, is_new: true })
            }
        };
        self.bytes += records.len();
        segment.file.write_at(header.position.into(), &[IoSlice::new(records)])
    }

    /// Makes the partition's directory again if the crash came before that was durable.
    fn has_partition(&self, header: &EntryHeader) -> io::Result<bool> {
        let disk = self.dir.disk();
        let path = self.dir.path().join(header.partition.to_string());
        Ok(match read_topic_id(disk, &path)? {
            Some(topic_id) if topic_id == header.topic_id => true,
            Some(_) => {
                warn!(directory = ?path, "the journal has records of another topic of this name; dropping them");
                false
            }
            None if self.recovery_point > 0 => optional(disk.list(&path))?.is_some(),
            None => {
                disk.create_dir_all(&path)?;
                write_topic_id(disk, &path, header.topic_id)?;
                true
            }
        })
    }
}
