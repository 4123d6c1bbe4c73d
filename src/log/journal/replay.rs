//! Writes a journal's entries back into their segments, before any log of the directory is opened.
//!
//! The journal is removed only when the segments are durable, so after a crash the replay just runs again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as MapEntry;
use std::io::{self, IoSlice};
use std::path::Path;

use tracing::{error, info, warn};

use super::format::{Entry, EntryHeader, Head, live_entries};
use super::{HEAD, HEAD_POSITIONS, JournaledSegment, JournaledSegments};
use crate::log::directory::{read_recovery_points, read_topic_id, write_topic_id};
use crate::log::names::FileKind;
use crate::log::partition_dir::optional;
use crate::log::{LogDir, PartitionName};

struct Replay<'a> {
    dir: &'a LogDir,
    recovery_points: BTreeMap<PartitionName, i64>,
    /// Whether each partition that has been met is there to be written to.
    partitions: BTreeMap<PartitionName, bool>,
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
        let mut replay = Replay {
            dir: self,
            recovery_points: read_recovery_points(disk, self.path())?,
            partitions: BTreeMap::new(),
            segments: BTreeMap::new(),
            bytes: 0,
        };
        for path in files.iter().map(|file| path.join(&file.name)) {
            let mut is_corrupt = false;
            // The error may pass, so the file's records are not given up.
            let file = disk
                .read(&path)
                .map_err(|error| io::Error::new(error.kind(), format!("cannot read {path:?}: {error}")))?;
            for entry in live_entries(&file, head) {
                is_corrupt |= entry.follows_invalid_block;
                replay.write(&entry)?;
            }
            if is_corrupt {
                report_corruption(&path);
            }
        }
        self.sync_segments(&replay.segments, || true)?;
        if replay.bytes > 0 {
            info!(directory = ?self.path(), bytes = replay.bytes, segments = replay.segments.len(), "replayed the journal");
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
    fn write(&mut self, Entry { header, records, .. }: &Entry<'_>) -> io::Result<()> {
        let recovery_point = self.recovery_points.get(&header.partition).copied().unwrap_or(0);
        if header.end <= recovery_point || !self.has_partition(header, recovery_point)? {
            return Ok(());
        }
        let segment = match self.segments.entry((header.partition.clone(), header.base)) {
            MapEntry::Occupied(known) => known.into_mut(),
            MapEntry::Vacant(vacant) => {
                let disk = self.dir.disk();
                let partition = self.dir.path().join(header.partition.to_string());
                let path = partition.join(FileKind::Log.file_name(header.base));
                let file = match optional(disk.open(&path))? {
                    Some(file) => file,
                    None if header.base < recovery_point => return Ok(()),
                    None => disk.create(&path)?,
                };
                vacant.insert(JournaledSegment { file, is_new: true })
            }
        };
        self.bytes += records.len();
        segment.file.write_at(header.position.into(), &[IoSlice::new(records)])
    }

    /// Makes the partition's directory again if the crash came before that was durable.
    fn has_partition(&mut self, header: &EntryHeader, recovery_point: i64) -> io::Result<bool> {
        if let Some(&known) = self.partitions.get(&header.partition) {
            return Ok(known);
        }
        let disk = self.dir.disk();
        let path = self.dir.path().join(header.partition.to_string());
        let is_there = match read_topic_id(disk, &path)? {
            Some(topic_id) if topic_id == header.topic_id => true,
            Some(_) => {
                warn!(directory = ?path, "the journal has records of another topic of this name; dropping them");
                false
            }
            None if recovery_point > 0 => optional(disk.list(&path))?.is_some(),
            None => {
                disk.create_dir_all(&path)?;
                write_topic_id(disk, &path, header.topic_id)?;
                true
            }
        };
        self.partitions.insert(header.partition.clone(), is_there);
        Ok(is_there)
    }
}
