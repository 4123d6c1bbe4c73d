//! A log directory's write-ahead journal, which lets one write make many logs' records durable. Kafka has no
//! counterpart.
//!
//! An *entry* is a copy of a range of a segment's file. After a crash the entries are written back into the
//! segments, and recovery then runs as if those had been synced. A byte of a segment has the same value in every
//! entry that counts, so their order does not matter, and nor does the core that wrote them.
//!
//! Each entry carries the *era* in which it was made. A *checkpoint* starts a new era, syncs the segments that have
//! entries, and then records in the *head* that the earlier eras are void. One comes before a journal file is
//! reused, and before a segment that has entries is truncated, removed or renamed.

mod block;
mod files;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod replay;

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

pub use block::{JournalBlock, JournalRefusal};
use files::FilePool;
pub use files::{JournalFile, JournalLimits};
use format::Head;

use super::directory::lock;
use super::files::remove_flat;
use super::flush::MAX_SEPARATE_SYNCS;
use super::partition_dir::optional;
use super::{LogDir, PartitionName};
use crate::runtime::File;

/// The journal's directory. It exists from the first sync until a clean shutdown or the next start.
pub const JOURNAL: &str = "millrace.journal";
const HEAD: &str = "head";
/// The head is kept twice, too far apart to share a sector.
const HEAD_POSITIONS: [usize; 2] = [0, 4096];

#[derive(Default)]
pub(super) struct Journal {
    /// The era of new entries. It changes only under the lock of `segments`.
    era: AtomicU64,
    /// What the head has durably.
    first_era: AtomicU64,
    /// Set once the head is durable.
    key: OnceLock<u64>,
    /// Never held across a system call. A core takes it once for each segment and era.
    segments: Mutex<LiveSegments>,
    /// Never held across a system call.
    pool: Mutex<FilePool>,
    /// How many threads cannot go on until a checkpoint is over.
    waiting: AtomicUsize,
    /// Held for the whole of a checkpoint.
    head: Mutex<HeadFile>,
}

/// The segments whose entries are not void.
#[derive(Default)]
struct LiveSegments {
    /// For the next checkpoint.
    entered: JournaledSegments,
    /// Those of the checkpoint that is running.
    syncing: Arc<JournaledSegments>,
}

impl LiveSegments {
    fn enter(&mut self, key: (PartitionName, i64), segment: JournaledSegment) {
        let is_new = segment.is_new;
        self.entered.entry(key).or_insert(segment).is_new |= is_new;
    }
}

/// By partition and base offset.
type JournaledSegments = BTreeMap<(PartitionName, i64), JournaledSegment>;

#[derive(Clone)]
struct JournaledSegment {
    file: Arc<dyn File>,
    /// Its name, and its directory's, may not be durable.
    is_new: bool,
}

#[derive(Default)]
enum HeadFile {
    #[default]
    Unmade,
    Open(Arc<dyn File>, u64),
    /// The broker is shutting down.
    Removed,
}

impl Journal {
    /// Notes a segment for the next checkpoint, and returns the era of its entries until then.
    fn enter(&self, partition: &PartitionName, base: i64, file: &Arc<dyn File>, is_new: bool) -> u64 {
        let mut segments = lock(&self.segments);
        let era = self.era.load(SeqCst);
        segments.enter((partition.clone(), base), JournaledSegment { file: file.clone(), is_new });
        era
    }

    /// The newest era whose segments `has_entries`.
    fn newest_era(&self, has_entries: impl Fn(&JournaledSegments) -> bool) -> Option<u64> {
        let segments = lock(&self.segments);
        let era = self.era.load(SeqCst);
        has_entries(&segments.entered)
            .then_some(era)
            .or_else(|| has_entries(&segments.syncing).then(|| era - 1))
    }
}

impl LogDir {
    fn journal_path(&self) -> PathBuf {
        self.path().join(JOURNAL)
    }

    /// The journal's key. The first call makes the head, with `random` as the key.
    fn start_journal(&self, random: u64) -> io::Result<u64> {
        let journal = &self.journal;
        if let Some(&key) = journal.key.get() {
            return Ok(key);
        }
        let mut head = lock(&journal.head);
        match *head {
            HeadFile::Open(_, key) => return Ok(key),
            HeadFile::Removed => return Err(io::Error::other("the broker is stopping")),
            HeadFile::Unmade => {}
        }
        // Never zero, like the rest of a new file.
        let key = random | 1;
        let path = self.journal_path();
        self.disk().create_dir_all(&path)?;
        let file = self.disk().create(&path.join(HEAD))?;
        self.write_head(&*file, Head { key, first_era: 0 })?;
        self.check_sync(self.disk().sync_dir(&path).and_then(|()| self.disk().sync_dir(self.path())))?;
        *head = HeadFile::Open(file, key);
        Ok(*journal.key.get_or_init(|| key))
    }

    /// In place, which takes no room on a full disk, and one copy at a time, so that a crash leaves one whole.
    fn write_head(&self, file: &dyn File, head: Head) -> io::Result<()> {
        HEAD_POSITIONS.into_iter().try_for_each(|position| {
            file.write_at(position as u64, &[IoSlice::new(&head.to_bytes())])?;
            self.check_sync(file.sync())
        })
    }

    /// Whether there is anything for another checkpoint to do. Never blocks.
    pub fn has_journal_entries(&self) -> bool {
        !lock(&self.journal.segments).entered.is_empty()
    }

    /// Leaves nothing to replay of what the journal has now.
    pub fn checkpoint_journal(&self) -> io::Result<()> {
        let newest = self.journal.newest_era(|segments| !segments.is_empty());
        newest.map_or(Ok(()), |era| self.void_era(era))
    }

    /// Must come before these segments are truncated, removed or renamed, or a replay would undo that. They must
    /// get no more entries.
    pub(super) fn void_entries(
        &self,
        partition: &PartitionName,
        bases: RangeInclusive<i64>,
    ) -> io::Result<()> {
        let keys = (partition.clone(), *bases.start())..=(partition.clone(), *bases.end());
        let newest = self.journal.newest_era(|segments| segments.range(keys.clone()).next().is_some());
        newest.map_or(Ok(()), |era| self.void_era(era))
    }

    pub(super) fn void_all_entries(&self, partition: &PartitionName) -> io::Result<()> {
        self.void_entries(partition, 0..=i64::MAX)
    }

    /// A checkpoint that the caller is waiting for.
    fn void_era(&self, era: u64) -> io::Result<()> {
        self.journal.waiting.fetch_add(1, SeqCst);
        let outcome = self.run_checkpoint(era, || true);
        self.journal.waiting.fetch_sub(1, SeqCst);
        outcome
    }

    /// Runs a checkpoint, unless another has voided `era` meanwhile.
    ///
    /// No core has to wait for it. An entry of an earlier era may yet be on its way to the disk, but its records
    /// were in their segment before that era ended, and so are synced here.
    fn run_checkpoint(&self, era: u64, is_urgent: impl Fn() -> bool) -> io::Result<()> {
        let journal = &self.journal;
        let head = lock(&journal.head);
        let HeadFile::Open(file, key) = &*head else { return Ok(()) };
        if era < journal.first_era.load(SeqCst) {
            return Ok(());
        }
        self.check()?;
        let mut segments = lock(&journal.segments);
        let first_era = journal.era.fetch_add(1, SeqCst) + 1;
        let syncing = Arc::new(std::mem::take(&mut segments.entered));
        segments.syncing = syncing.clone();
        drop(segments);

        let write_head = || self.write_head(&**file, Head { key: *key, first_era });
        let outcome = self
            .sync_segments(&syncing, || is_urgent() || journal.waiting.load(SeqCst) > 0)
            .and_then(|()| self.retry_with_reserve(write_head));
        let mut segments = lock(&journal.segments);
        segments.syncing = Arc::default();
        if outcome.is_ok() {
            journal.first_era.store(first_era, SeqCst);
        } else {
            syncing.iter().for_each(|(key, segment)| segments.enter(key.clone(), segment.clone()));
        }
        outcome
    }

    /// One at a time while there is no hurry. A sync of the file system is quicker, but fills the disk's queue, and
    /// commits would wait behind all of it.
    fn sync_segments(&self, segments: &JournaledSegments, is_urgent: impl Fn() -> bool) -> io::Result<()> {
        let mut is_all_written = false;
        for (done, ((partition, _), segment)) in segments.iter().enumerate() {
            if !is_all_written && segments.len() - done > MAX_SEPARATE_SYNCS && is_urgent() {
                self.check_sync(self.disk().sync_file_system(self.path()))?;
                is_all_written = true;
            }
            // Even after that, since only a file's own sync is sure to report that its write-back has failed.
            // A log that somebody has removed by hand must not keep the others' entries from being voided.
            optional(self.check_sync(segment.file.sync()))?;
            if segment.is_new && !is_all_written {
                let path = self.path().join(partition.to_string());
                optional(
                    self.check_sync(self.disk().sync_dir(&path)).and_then(|()| self.sync_identity(&path)),
                )?;
            }
        }
        Ok(())
    }

    /// For a clean shutdown, when no log is open.
    pub(super) fn close_journal(&self) -> io::Result<()> {
        self.checkpoint_journal()?;
        let mut head = lock(&self.journal.head);
        *head = HeadFile::Removed;
        self.remove_journal()
    }

    /// The head goes first and durably, which voids all the rest.
    fn remove_journal(&self) -> io::Result<()> {
        let path = self.journal_path();
        if optional(self.disk().list(&path))?.is_none() {
            return Ok(());
        }
        optional(self.disk().remove_file(&path.join(HEAD)))?;
        self.check_sync(self.disk().sync_dir(&path))?;
        match remove_flat(self.disk(), &path) {
            // A file was being made. The next start removes it.
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed,
        }
    }
}
