//! Fuzzes a log directory with all of its files, and what a partition then does with its log.

mod files;
pub mod snapshot;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use super::ProducerStateLoader;
use crate::config::TopicConfig;
use crate::fuzz::Parser;
use crate::log::cleaner::{CleanerStep, CleaningContext};
use crate::log::{
    AppendError, Flush, Log, LogConfig, LogDirs, LogRead, PartitionName, ReplayState, ReplicatedBatches,
};
use crate::runtime::Disk;
use crate::runtime::sim::SimDisk;
use crate::wire::Uuid;
use crate::wire::batch::fuzz::{STORED, seal};
use crate::wire::batch::{Batch, BatchBuilder, BatchView, Compression, Marker};

/// A byte that picks what is done with the log, then the files.
pub const DIRECTORY: Parser = Parser { check: directory, seeds };
/// What a follower is sent, which it stores as it is.
pub const COPIED: Parser = Parser { check: copied, seeds: STORED.seeds };

const ROOT: &str = "/data";
const TOPIC_ID: Uuid = Uuid::from_bytes([1; 16]);
const NOW: i64 = 1_000_000;
const CONFIG: LogConfig =
    LogConfig { segment_bytes: 300, segment_ms: i64::MAX, index_interval_bytes: 1, max_index_bytes: 1 << 20 };

fn directory(input: &[u8]) -> bool {
    let Some((&choice, input)) = input.split_first() else { return false };
    let disk = SimDisk::new(0);
    files::write(&*disk, input);
    let Some(mut rig) = Rig::open(&disk) else { return false };
    let is_intact = rig.log.first_corrupt_offset().is_none();
    rig.read_everything();
    match choice {
        0 => {}
        1 => rig.compact(),
        distance => {
            let (offset, mut state) =
                (rig.log.end_offset().0 - i64::from(distance), ProducerStateLoader::new(NOW));
            let Ok(log) = rig.log.truncate(offset.max(0), None, &mut state, NOW) else { return false };
            rig = Rig { log, state };
        }
    }

    // Whatever was found, a record that is written afterwards must be kept.
    let Some(written) = rig.append(data(b"k", 0), i32::MAX).filter(|_| rig.flush()) else { return false };
    drop(rig);
    disk.restart();
    let rig = Rig::open(&disk).expect("a log that has opened opens again");
    assert_eq!(rig.log.end_offset().0, written.header.next_offset());
    assert_eq!(rig.read(written.header.base_offset), Some(written));
    is_intact
}

fn copied(input: &[u8]) -> bool {
    let sent = seal(input);
    let Ok(copied) = ReplicatedBatches::check(sent.clone().into(), i32::MAX) else { return false };
    assert_eq!(copied.headers().map(|header| header.size()).sum::<usize>(), copied.len());
    assert!(copied.headers().is_sorted_by(|a, b| a.last_offset() < b.base_offset));
    assert!(copied.batches().all(|batch| batch.check_crc().is_ok()));
    copied.has_compacted_records_from(0);
    !copied.is_empty()
}

/// A log, with its jobs run on the spot.
struct Rig {
    log: Log,
    state: ProducerStateLoader,
}

impl Rig {
    fn open(disk: &Arc<SimDisk>) -> Option<Self> {
        let (disk, paths): (Arc<dyn Disk>, _) = (disk.clone(), [PathBuf::from(ROOT)]);
        let dirs = LogDirs::open(&disk, &paths, &[], &paths[0], 1, Some("cluster"), || TOPIC_ID).ok()?;
        let (name, mut state) =
            (PartitionName { topic: "t".into(), index: 0 }, ProducerStateLoader::new(NOW));
        let log = dirs.dirs[0].open_log(&name, TOPIC_ID, CONFIG, &mut state, NOW).ok()?;
        assert!((0..=log.end_offset().0).contains(&log.start_offset().0));
        assert!((0..=log.end_offset().0).contains(&log.checkpointed_high_watermark()));
        Some(Self { log, state })
    }

    /// `None` at the end, or where there is corruption.
    fn read(&self, offset: i64) -> Option<Batch> {
        let slice = match self.log.read(offset, i64::MAX, 1, NOW) {
            LogRead::OutOfRange | LogRead::Empty => return None,
            LogRead::Ready(slice) => slice,
            LogRead::Cold(read) => read.run().ok()??,
        };
        let mut bytes = vec![0; slice.region.len];
        slice.region.file.read_at(slice.region.position, &mut bytes).expect("a region is within its file");
        let BatchView { header, body } = BatchView::parse(&bytes).expect("a read starts with a whole batch");
        assert!(header.last_offset() >= offset, "a reader makes progress");
        Some(Batch { header, body: body.to_vec().into() })
    }

    fn read_everything(&self) {
        let (mut offset, end) = (self.log.start_offset().0, self.log.end_offset().0);
        while let Some(Batch { header, .. }) = self.read(offset) {
            self.log.end_offset_for_epoch(header.leader_epoch);
            let overlap = self.log.collect_aborted_txns(offset, end).or_else(|search| search.run());
            assert!(overlap.is_err() || overlap.is_ok_and(|overlap| overlap.end <= end));
            offset = header.next_offset();
        }
        for mut search in [Some(NOW + 3), None].map(|time| self.log.search_timestamp(time, end, usize::MAX)) {
            if let Ok(Some(found)) = search.run() {
                assert!((self.log.start_offset().0..end).contains(&found.offset));
            }
        }
    }

    fn append(&mut self, mut batch: Batch, epoch: i32) -> Option<Batch> {
        if let Err(AppendError::NeedsRoll) = self.log.prepare_as_leader(&mut batch, epoch, NOW) {
            let roll = self.log.roll().expect("a segment that has no room can be rolled");
            self.log.rolled(roll.run()).ok()?;
        }
        self.log.append(&mut batch, epoch, NOW).ok()?;
        if let Some(abort) = self.state.replay(&batch.header, Marker::read(batch.view())) {
            self.log.append_aborted_txn(abort);
        }
        Some(batch)
    }

    fn flush(&mut self) -> bool {
        let flush = self.log.flush(|| self.state.producers.to_snapshot());
        let all = Flush::run_all(self.log.dir(), Vec::from_iter(flush));
        all.into_iter().all(|flushed| self.log.flushed(flushed).is_ok())
    }

    fn compact(&mut self) {
        static TOPIC: LazyLock<TopicConfig> = LazyLock::new(|| {
            TopicConfig::from_pairs(&[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")])
        });
        self.flush();
        let (end, producers) = (self.log.end_offset().0, &self.state.producers);
        let context = CleaningContext { topic: &TOPIC, committed: end, replicated: end, now_ms: NOW };
        let pass = self.log.begin_pass(context, producers.active_producers(), 4096, [1, 2]);
        let Some(mut pass) = pass else { return };
        let report = loop {
            match pass.step(u64::MAX) {
                Ok(CleanerStep::Working) => {}
                Ok(CleanerStep::Swapped(swapped)) => self.log.swapped(*swapped),
                Ok(CleanerStep::Done(report)) => break Some(report),
                Err(_) => break None,
            }
        };
        pass.close();
        self.log.end_pass(report.as_ref(), NOW);
        self.read_everything();
    }
}

fn data(key: &[u8], time: i64) -> Batch {
    let mut builder = BatchBuilder::new(Compression::None).transactional(7, 0);
    builder.push(NOW + time, Some(key), (time != 4).then_some(b"v"));
    builder.finish()
}

/// Two segments with an aborted transaction, and records past the recovery point.
fn example(compacted: bool) -> Arc<SimDisk> {
    let disk = SimDisk::new(0);
    let mut rig = Rig::open(&disk).unwrap();
    let abort = Marker { producer_id: 7, producer_epoch: 0, coordinator_epoch: 1, commits: false };
    for time in 0..7 {
        let batch = if time == 1 { abort.to_batch(NOW) } else { data(&[b'a' + time as u8 % 2], time) };
        rig.append(batch, time as i32 / 3).unwrap();
        if time == 5 {
            rig.log.note_high_watermark(2);
            assert!(rig.flush());
        }
    }
    if compacted {
        rig.compact();
        rig.log.dir().mark_clean_shutdown(3).unwrap();
    }
    disk
}

fn seeds() -> Vec<Vec<u8>> {
    let [plain, compacted] = [false, true].map(|compacted| files::read(&*example(compacted)));
    let inputs = [files::moving(&plain), files::swapping(&plain), plain, compacted].map(files::to_input);
    inputs.iter().flat_map(|input| (0..3).map(|choice| [&[choice][..], input].concat())).collect()
}
