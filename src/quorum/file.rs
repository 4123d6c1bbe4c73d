//! The metadata log's one file. Every call blocks, so it must run on a helper thread.

use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tracing::{error, warn};

use super::RaftId;
use super::format::{Seal, StoredRecord};
use super::log::{MetadataLog, RaftWrite};
use super::scan::{FileCorruption, scan};
use crate::runtime::{Disk, File};
use crate::wire::batch::{BatchBuilder, Compression};

/// The log's directory, inside `metadata.log.dir`.
pub const DIRECTORY: &str = "__cluster_metadata-0";
pub const FILE_NAME: &str = "00000000000000000000.log";

/// This much log replays so quickly that it is not worth a snapshot.
const SNAPSHOT_SLACK: usize = 256 << 10;
/// A snapshot is due after this much growth whatever the settings say, so that the entries after a large
/// snapshot cannot fill the file.
const MAX_GROWTH: usize = 256 << 20;
/// The file is read whole at start, and a voter is sent its snapshot whole. The limit leaves room to change
/// and to shrink 1 GiB of metadata, which is four times what a controller lets it grow to.
pub const MAX_LOG_BYTES: usize = 1536 << 20;

pub struct MetadataLogFile {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    file: Arc<dyn File>,
    len: usize,
    next_offset: i64,
    /// The file's length when a snapshot was last taken, or tried.
    snapshot_len: usize,
    /// After a failed sync the kernel may have dropped pages, and a later one would not say so.
    failed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot open the metadata log {0:?}: {1}")]
    Io(PathBuf, io::Error),
    #[error("cannot read the metadata log {0:?}, which was left as it is: {1}")]
    Corrupt(PathBuf, FileCorruption),
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// Nothing was written, and a later write may work. This is what a full disk gives.
    #[error("the metadata log cannot be written: {0}")]
    Refused(io::Error),
    /// The write may or may not be durable, and no later one will be tried.
    #[error("the metadata log's disk has failed: {0}")]
    Unknown(io::Error),
}

impl MetadataLogFile {
    /// Creates the file under `root`, with `log` as its contents.
    pub fn create(
        disk: Arc<dyn Disk>,
        root: &Path,
        log: &MetadataLog,
        now_ms: i64,
    ) -> Result<Self, OpenError> {
        let path = root.join(DIRECTORY).join(FILE_NAME);
        let file = disk.open_lazily(&path);
        let mut store = Self { disk, path, file, len: 0, next_offset: 0, snapshot_len: 0, failed: false };
        let directory =
            store.disk.create_private_dir(store.directory()).and_then(|()| store.disk.sync_dir(root));
        match directory.map_err(WriteError::Refused).and_then(|()| store.replace(log, now_ms)) {
            Ok(()) => Ok(store),
            Err(WriteError::Refused(error) | WriteError::Unknown(error)) => {
                Err(OpenError::Io(store.path, error))
            }
        }
    }

    /// Loads the log under `root`, if there is one. This needs no free space.
    pub fn open(
        disk: Arc<dyn Disk>,
        root: &Path,
        now_ms: i64,
    ) -> Result<Option<(Self, MetadataLog)>, OpenError> {
        let path = root.join(DIRECTORY).join(FILE_NAME);
        let bytes = match read_whole(&*disk, &path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(OpenError::Io(path, error)),
        };
        let scan = scan(&bytes).map_err(|corruption| OpenError::Corrupt(path.clone(), corruption))?;
        let file = disk.open_lazily(&path);
        let snapshot_len = scan.snapshot_len;
        let mut store = Self {
            disk,
            path,
            file,
            len: scan.len,
            next_offset: scan.next_offset,
            snapshot_len,
            failed: false,
        };
        let torn = bytes.len() - scan.len;
        if torn > 0 || !scan.sealed {
            store.recover(torn, now_ms).map_err(|error| OpenError::Io(store.path.clone(), error))?;
        }

        let mut log = scan.log;
        log.commit_if_sole_voter();
        Ok(Some((store, log)))
    }

    /// The last run may have died before its sync, leaving what we just read only in the page cache.
    fn recover(&mut self, torn: usize, now_ms: i64) -> io::Result<()> {
        if torn > 0 {
            warn!("cut a torn tail of {torn} bytes from the metadata log {:?}", self.path);
            self.file.truncate(self.len as u64)?;
        }
        self.file.sync()?;
        self.disk.sync_dir(self.directory())?;
        self.seal(now_ms);
        Ok(())
    }

    /// Returns once `write` is durable.
    pub fn write(&mut self, raft_id: RaftId, write: RaftWrite, now_ms: i64) -> Result<(), WriteError> {
        if write.snapshot.is_some() {
            let mut log = MetadataLog::empty(raft_id);
            log.apply_write(write);
            return self.replace(&log, now_ms);
        }
        let entries = write.entries.into_iter().map(StoredRecord::Entry);
        self.put(entries.chain([StoredRecord::State(write.state)]), now_ms)?;
        self.file.sync().map_err(|error| self.fail(error))?;
        self.seal(now_ms);
        Ok(())
    }

    /// True once the file has grown by `limit`, or sooner if replaying it would cost more than a snapshot.
    pub fn wants_snapshot(&self, limit: u64) -> bool {
        let grown = self.len.saturating_sub(self.snapshot_len);
        !self.failed && (grown as u64 >= limit || grown >= MAX_GROWTH.min(self.snapshot_len + SNAPSHOT_SLACK))
    }

    /// Whether the disk has failed, after which every write is refused.
    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// Replaces the file with one that holds `log`. A crash leaves either the old file or the new.
    pub fn replace(&mut self, log: &MetadataLog, now_ms: i64) -> Result<(), WriteError> {
        self.check_not_failed()?;
        let head = StoredRecord::Head(log.head());
        let state = StoredRecord::State(log.state.clone());
        let records =
            [head].into_iter().chain(log.entries.iter().cloned().map(StoredRecord::Entry)).chain([state]);
        let (bytes, next_offset) = encode_batch(records, 0, now_ms);

        let temporary = self.path.with_added_extension("tmp");
        let file = self.swap_in(&temporary, &bytes).map_err(|error| {
            // If this fails too, the next attempt overwrites it.
            let _ = self.disk.remove_file(&temporary);
            self.snapshot_len = self.len;
            WriteError::Refused(error)
        })?;
        (self.file, self.len, self.next_offset) = (file, bytes.len(), next_offset);
        self.disk.sync_dir(self.directory()).map_err(|error| self.fail(error))?;
        self.seal(now_ms);
        // The seal must not count as growth, or under a low limit each snapshot would trigger the next.
        self.snapshot_len = self.len;
        Ok(())
    }

    fn swap_in(&self, temporary: &Path, bytes: &[u8]) -> io::Result<Arc<dyn File>> {
        check_len(bytes.len())?;
        let file = self.disk.write(temporary, bytes)?;
        file.sync()?;
        self.disk.rename(temporary, &self.path)?;
        Ok(file)
    }

    /// Marks all that is written as durable. Losing a seal loses no data, so it is not itself synced.
    fn seal(&mut self, now_ms: i64) {
        let _ = self.put([StoredRecord::Seal(Seal { position: self.len as u64 })], now_ms);
    }

    /// Writes one batch at the end of the file, or nothing.
    fn put(
        &mut self,
        records: impl IntoIterator<Item = StoredRecord>,
        now_ms: i64,
    ) -> Result<(), WriteError> {
        self.check_not_failed()?;
        let (bytes, next_offset) = encode_batch(records, self.next_offset, now_ms);
        check_len(self.len + bytes.len()).map_err(WriteError::Refused)?;
        if let Err(error) = self.file.write_at(self.len as u64, &[IoSlice::new(&bytes)]) {
            self.file.truncate(self.len as u64).map_err(|error| self.fail(error))?;
            return Err(WriteError::Refused(error));
        }
        self.len += bytes.len();
        self.next_offset = next_offset;
        Ok(())
    }

    fn fail(&mut self, error: io::Error) -> WriteError {
        error!("the metadata log {:?} takes no more changes until a restart: {error}", self.path);
        self.failed = true;
        WriteError::Unknown(error)
    }

    fn check_not_failed(&self) -> Result<(), WriteError> {
        if self.failed { Err(WriteError::Refused(io::Error::other("its disk has failed"))) } else { Ok(()) }
    }

    fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

fn read_whole(disk: &dyn Disk, path: &Path) -> io::Result<Vec<u8>> {
    let file = disk.open(path)?;
    let len = usize::try_from(file.size()?).unwrap_or(usize::MAX);
    check_len(len)?;
    let mut bytes = vec![0; len];
    file.read_at(0, &mut bytes)?;
    Ok(bytes)
}

fn check_len(len: usize) -> io::Result<()> {
    if len <= MAX_LOG_BYTES { Ok(()) } else { Err(ErrorKind::FileTooLarge.into()) }
}

/// The batch, and the offset that follows it.
fn encode_batch(records: impl IntoIterator<Item = StoredRecord>, offset: i64, now_ms: i64) -> (Bytes, i64) {
    let mut builder = BatchBuilder::new(Compression::None);
    for (key, value) in records.into_iter().map(|record| record.encode()) {
        builder.push(now_ms, Some(&key), Some(&value));
    }
    let mut batch = builder.finish();
    batch.stamp(offset, 0);
    (batch.to_bytes(), batch.header.next_offset())
}
