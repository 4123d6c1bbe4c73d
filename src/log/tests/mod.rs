//! The log on a simulated disk, against a plain list of batches.

mod corruption;
mod crashes;
mod directory;
mod directory_list;
mod follower_append;
mod future_log;
mod journal;
mod reading;
mod retention;
mod truncation;

use std::path::PathBuf;

use super::names::FileKind;
use super::*;
use crate::runtime::sim::{DiskOperation, SimDisk};
use crate::runtime::{AlignedBuffer, Disk};
use crate::wire::Uuid;
use crate::wire::batch::{BatchBuilder, Compression, batches};

const ROOT: &str = "/data";
const NOW: i64 = 1_000_000;
const CONFIG: LogConfig = LogConfig {
    segment_bytes: 1500,
    segment_ms: i64::MAX,
    index_interval_bytes: 150,
    max_index_bytes: 1 << 20,
};

const JOURNAL_BYTES: u64 = 16 << 10;

fn journal_limits() -> JournalLimits {
    JournalLimits::new(JOURNAL_BYTES, 1).unwrap()
}

/// Stands in for producer state: a digest of every header, in order.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
struct HeaderDigest(u32);

impl HeaderDigest {
    fn of<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Self {
        let mut digest = Self::default();
        batches.into_iter().for_each(|batch| _ = digest.replay(&batch.header, None));
        digest
    }

    fn snapshot(self) -> Vec<u8> {
        [self.0.to_be_bytes(), (!self.0).to_be_bytes()].concat()
    }
}

impl ReplayState for HeaderDigest {
    fn restore(&mut self, snapshot: &[u8]) -> bool {
        let digest = snapshot.first_chunk().map(|&bytes| Self(u32::from_be_bytes(bytes)));
        digest.filter(|digest| digest.snapshot() == snapshot).map(|digest| *self = digest).is_some()
    }

    fn replay(&mut self, header: &BatchHeader, _: Option<crate::wire::batch::Marker>) -> Option<AbortedTxn> {
        self.0 = crc32c::crc32c_append(self.0, &header.to_bytes());
        None
    }
}

/// One record for each time.
fn batch(times: &[i64], value: &[u8]) -> Batch {
    let mut builder = BatchBuilder::new(Compression::None);
    times.iter().for_each(|&time| builder.push(time, None, Some(value)));
    builder.finish()
}

/// A batch of two records, as a leader stored it.
fn stored(offset: i64, epoch: i32) -> Batch {
    let mut stored = batch(&[offset % 1000, 7], b"a leader's");
    stored.stamp(offset, epoch);
    stored
}

fn copied(all: &[Batch]) -> ReplicatedBatches {
    ReplicatedBatches::check(all.iter().flat_map(Batch::to_bytes).collect(), i32::MAX).unwrap()
}

fn name(index: i32) -> PartitionName {
    PartitionName { topic: "topic".into(), index }
}

fn id(n: u64) -> Uuid {
    Uuid::from_random(n + 1, n + 1)
}

fn open_dirs(
    disk: &Arc<SimDisk>,
    paths: &[&str],
    node: i32,
    cluster: Option<&str>,
) -> Result<LogDirs, DirError> {
    let paths: Vec<_> = paths.iter().map(PathBuf::from).collect();
    LogDirs::open(&(disk.clone() as Arc<dyn Disk>), &paths, &[], &paths[0], node, cluster, || id(99))
}

fn open_dir(disk: &Arc<SimDisk>) -> io::Result<Arc<LogDir>> {
    Ok(open_dirs(disk, &[ROOT], 1, None).map_err(io::Error::other)?.dirs.remove(0))
}

fn path(kind: FileKind, offset: i64) -> PathBuf {
    PathBuf::from(format!("{ROOT}/topic-0/{}", kind.file_name(offset)))
}

/// A log, driven as a partition would drive it, but with its jobs run on the spot.
struct Rig {
    disk: Arc<SimDisk>,
    log: Log,
    digest: HeaderDigest,
    journal: Option<JournalFile>,
}

impl Rig {
    fn new() -> Self {
        Self::open(&SimDisk::new(0), id(0)).unwrap()
    }

    /// With 60 batches of two records each, in four or more segments.
    fn filled() -> (Self, Vec<Batch>) {
        let mut rig = Self::new();
        let all = (0..60)
            .map(|n| rig.append(batch(&[n * 10, n * 10 + 5], b"a value"), n as i32 / 25).unwrap())
            .collect();
        (rig, all)
    }

    fn open(disk: &Arc<SimDisk>, topic_id: Uuid) -> io::Result<Self> {
        let mut digest = HeaderDigest::default();
        let log = open_dir(disk)?.open_log(&name(0), topic_id, CONFIG, &mut digest, NOW)?;
        Ok(Self { disk: disk.clone(), log, digest, journal: None })
    }

    /// Kills the process, lets `meddle` at the files, and starts again.
    fn reopen(self, meddle: impl FnOnce(&SimDisk)) -> Self {
        self.disk.restart();
        meddle(&self.disk);
        Self::open(&self.disk, id(0)).unwrap()
    }

    fn append(&mut self, mut batch: Batch, epoch: i32) -> io::Result<Batch> {
        loop {
            match self.log.append(&mut batch, epoch, NOW) {
                Ok(()) => break,
                Err(AppendError::NeedsRoll) => self.roll()?,
                Err(AppendError::Io(error)) => return Err(error),
            }
        }
        self.digest.replay(&batch.header, None);
        Ok(batch)
    }

    /// Appends `all` as a follower does, in as few writes as the segments allow.
    fn copy(&mut self, all: &[Batch]) -> io::Result<()> {
        let mut rest = copied(all);
        while let Some(first) = rest.first_offset() {
            match self.log.prepare_as_follower(&rest, NOW) {
                Ok(part) => {
                    self.log.appended_as_follower(&part, self.log.tail().write_replicated(&part), NOW)?;
                    part.headers().for_each(|header| _ = self.digest.replay(&header, None));
                    rest.advance(&part);
                }
                Err(AppendError::NeedsRoll) => {
                    let roll = self.log.roll_to(first).unwrap();
                    self.log.rolled(roll.run())?;
                }
                Err(AppendError::Io(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn truncate(self, offset: i64) -> io::Result<Self> {
        let mut digest = HeaderDigest::default();
        let log = self.log.truncate(offset, None, &mut digest, NOW)?;
        Ok(Self { log, digest, ..self })
    }

    fn restart_at(self, offset: i64) -> io::Result<Self> {
        Ok(Self {
            log: self.log.truncate_fully_and_start_at(offset, None)?,
            digest: HeaderDigest::default(),
            ..self
        })
    }

    fn roll(&mut self) -> io::Result<()> {
        self.log.roll().map_or(Ok(()), |roll| self.log.rolled(roll.run()))
    }

    fn begin_flush(&mut self) -> Option<Flush> {
        self.log.flush(|| self.digest.snapshot())
    }

    fn finish_flush(&mut self, flush: Option<Flush>) -> io::Result<()> {
        let all = Flush::run_all(self.log.dir(), Vec::from_iter(flush));
        all.into_iter().try_for_each(|flushed| self.log.flushed(flushed))
    }

    fn flush(&mut self) -> io::Result<()> {
        let flush = self.begin_flush();
        self.finish_flush(flush)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.log.sync_now()
    }

    /// As a core does it, but one log to a block.
    fn sync_by_journal(&mut self, topic_id: Uuid) -> io::Result<()> {
        let mut buffer = AlignedBuffer::zeroed(journal_limits().file_bytes);
        let file = match &mut self.journal {
            Some(file) => file,
            none => none.insert(
                self.log
                    .dir()
                    .take_journal_file(journal_limits(), self.disk.count(DiskOperation::Sync) << 32)?,
            ),
        };
        let mut block = JournalBlock::new(file, &mut buffer);
        match block.add(&mut self.log, topic_id) {
            Ok(point) => self.log.synced(point, block.seal().unwrap().run().0),
            Err(JournalRefusal::Bypass) => self.sync(),
            Err(JournalRefusal::NoRoom) => {
                self.return_journal_file().and_then(|()| self.sync_by_journal(topic_id))
            }
        }
    }

    fn return_journal_file(&mut self) -> io::Result<()> {
        self.journal.take().map_or(Ok(()), |file| self.log.dir().return_journal_file(file, journal_limits()))
    }

    fn slice(&self, offset: i64, bound: i64, max_bytes: usize) -> Option<LogSlice> {
        match self.log.read(offset, bound, max_bytes, NOW) {
            LogRead::OutOfRange => panic!("offset {offset} is out of range"),
            LogRead::Empty => None,
            LogRead::Ready(slice) => Some(slice),
            LogRead::Cold(read) => read.run().unwrap(),
        }
    }

    /// Every batch from the start offset on.
    fn read_all(&self) -> Vec<Batch> {
        let mut all: Vec<Batch> = Vec::new();
        let next =
            |all: &[Batch]| all.last().map_or(self.log.start_offset().0, |last| last.header.next_offset());
        while let Some(slice) = self.slice(next(&all), i64::MAX, usize::MAX) {
            let bytes = bytes_of(&slice);
            let views = batches(&bytes).map(Result::unwrap);
            all.extend(views.map(|view| Batch { header: view.header, body: view.body.to_vec().into() }));
        }
        all
    }

    fn files(&self) -> Vec<String> {
        self.disk.list(&self.log.partition_dir.path).unwrap().into_iter().map(|entry| entry.name).collect()
    }

    fn changes(&self) -> [u64; 3] {
        [DiskOperation::Write, DiskOperation::Sync, DiskOperation::Name]
            .map(|operation| self.disk.count(operation))
    }
}

fn bytes_of(slice: &LogSlice) -> Vec<u8> {
    let mut bytes = vec![0; slice.region.len];
    slice.region.file.read_at(slice.region.position, &mut bytes).unwrap();
    bytes
}
