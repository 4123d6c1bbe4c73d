//! The transaction indexes, and the snapshots that describe them.

use std::fs;
use std::path::Path;

use fastrand::Rng;

use super::transactions::{BUMPING, HOME, Rig, marker, record};
use super::*;
use crate::log::{AbortedTxn, Flush, StateSnapshot};
use crate::partition::producers::TransactionVersion;
use crate::runtime::sim::DiskOperation;

impl Rig {
    /// Pairs of transactions that overlap. Returns the records of those that commit.
    fn abort_and_commit(&mut self, epochs: std::ops::Range<i16>) -> Vec<(u8, u8)> {
        let round = |epoch: i16| {
            self.append(record(1, epoch, 0, 0, 0), BUMPING).unwrap();
            self.append(record(2, epoch, 0, epoch as u8, 1), BUMPING).unwrap();
            self.mark(marker(1, epoch + 1, false), TransactionVersion::Bumping).unwrap();
            self.mark(marker(2, epoch + 1, true), TransactionVersion::Bumping).unwrap();
            (epoch as u8, 1)
        };
        let committed = epochs.map(round).collect();
        self.replica.replicate();
        committed
    }

    fn files(&self, extension: &str) -> Vec<PathBuf> {
        let paths =
            self.disk.list(HOME.as_ref()).unwrap().into_iter().map(|entry| Path::new(HOME).join(entry.name));
        paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
    }

    fn bytes_in(&self, extension: &str) -> usize {
        self.files(extension).iter().map(|path| self.disk.read(path).unwrap().len()).sum()
    }

    fn flush(&mut self) -> std::io::Result<()> {
        let Replica { log, producers, .. } = &mut self.replica;
        let flush = Vec::from_iter(log.flush(|| producers.to_snapshot()));
        Flush::run_all(log.dir(), flush).into_iter().try_for_each(|flushed| log.flushed(flushed))
    }

    fn use_large_segments(&mut self) {
        self.replica.log.reconfigure(LogConfig::of(&TopicConfig::default(), 0));
    }

    fn write_as(&mut self, producer_ids: std::ops::Range<i64>) {
        for id in producer_ids {
            let mut builder = BatchBuilder::new(Compression::None).producer(id, 0, 0);
            builder.push(0, None, None);
            assert_eq!(self.append(builder.finish(), AppendOrigin::Client).unwrap(), id);
        }
    }
}

#[test]
fn each_abort_is_stored_once_and_goes_with_its_segment() {
    let mut rig = Rig::new(0);
    let committed = rig.abort_and_commit(0..20);
    rig.seal();
    assert_eq!(rig.bytes_in("txnindex"), 20 * AbortedTxn::SIZE);
    let first = rig.disk.read(&rig.files("txnindex")[0]).unwrap();
    let expected = AbortedTxn { producer_id: 1, first_offset: 0, marker_offset: 2, last_stable_offset: 1 };
    assert_eq!(AbortedTxn::decode(first.first_chunk().unwrap()), Some(expected));

    rig.replica.log.increment_start_offset(60);
    rig.seal();
    assert!(rig.bytes_in("txnindex") <= 7 * AbortedTxn::SIZE);
    rig.restart(0);
    assert_eq!(rig.consume(1).0, committed[15..]);
}

#[test]
fn a_read_costs_little_however_many_aborts_there_are_and_never_waits_for_the_disk() {
    let mut rig = Rig::new(0);
    rig.use_large_segments();
    let committed = rig.abort_and_commit(0..2100);
    let job = rig.replica.log.write_behind(true, 0).expect("so many aborts do not stay in memory");
    rig.replica.log.written_behind(job.run()).unwrap();
    assert_eq!(rig.bytes_in("txnindex"), 2100 * AbortedTxn::SIZE);

    let before = rig.disk.count(DiskOperation::Read);
    let overlap = rig.replica.log.collect_aborted_txns(4000, 4008).ok().unwrap();
    assert_eq!(Vec::from_iter(overlap.aborts.iter().map(|abort| abort.first_offset)), [4000, 4004]);
    assert!(rig.disk.count(DiskOperation::Read) - before < 10);

    rig.disk.evict_all();
    assert!(rig.replica.log.collect_aborted_txns(4000, 4008).is_err());
    assert_eq!(rig.consume(1 << 20).0, committed);
}

#[test]
fn an_index_that_is_lost_or_corrupt_is_rebuilt() {
    let mishaps: [fn(&SimDisk, &Path); 3] = [
        |disk, path| disk.remove_file(path).unwrap(),
        |disk, path| disk.open(path).unwrap().truncate(0).unwrap(),
        |disk, path| {
            let mut bytes = disk.read(path).unwrap();
            bytes[9] ^= 4;
            disk.write(path, &bytes).unwrap();
        },
    ];
    for (mishap, victim) in mishaps.into_iter().flat_map(|mishap| [0, 3].map(|victim| (mishap, victim))) {
        let mut rig = Rig::new(0);
        let committed = rig.abort_and_commit(0..12);
        rig.seal();
        mishap(&rig.disk, &rig.files("txnindex")[victim]);
        rig.restart(0);
        assert_eq!((rig.consume(1).0, rig.bytes_in("txnindex")), (committed, 12 * AbortedTxn::SIZE));
    }
}

#[test]
fn a_truncation_takes_back_the_aborts_past_it() {
    let mut rig = Rig::new(0);
    let mut committed = rig.abort_and_commit(0..12);
    rig.seal();
    let mut restored = ProducerStateLoader::new(0);
    let log = rig.replica.log.truncate(5 * 4 + 2, None, &mut restored, 0).unwrap();
    rig.replica = Replica::new(log, restored.producers, 0);
    rig.replica.make_leader(&leader_and_isr(0, true));
    for id in [1, 2] {
        rig.mark(marker(id, 6, true), TransactionVersion::Bumping).unwrap();
    }
    rig.replica.replicate();
    committed.truncate(6);
    committed.insert(5, (0, 0));
    assert_eq!((rig.consume(1).0, rig.bytes_in("txnindex")), (committed, 5 * AbortedTxn::SIZE));
}

#[test]
fn no_crash_of_a_flush_or_a_compaction_exposes_an_aborted_record() {
    for changes in 0.. {
        let mut rig = Rig::new(changes);
        let committed = rig.abort_and_commit(0..9);
        rig.replica.log.sync_now().unwrap();
        rig.replica.log.increment_start_offset(12);
        rig.disk.crash_after(changes);
        if rig.flush().is_ok() {
            (0..2).for_each(|_| drop(rig.try_to_clean()));
        }
        let has_crashed = rig.disk.has_crashed();
        if Rng::with_seed(changes).bool() {
            rig.disk.lose_power();
        }
        rig.restart(0);
        let (seen, _) = rig.consume(1);
        assert!(seen.len() >= 6 && committed.ends_with(&seen), "after {changes} changes: {seen:?}");
        if !has_crashed {
            break;
        }
    }
}

#[test]
fn no_crash_while_format_1_is_converted_loses_an_abort() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/killed");
    let mut homes = ["first", "second"].map(|disk| fixture.join(disk).join("orders-0")).into_iter();
    let home = homes.find(|home| home.exists()).unwrap();
    for changes in 0.. {
        let mut rig = Rig::new(changes);
        for entry in fs::read_dir(&home).unwrap().map(Result::unwrap) {
            if entry.file_name() != "partition.metadata" {
                rig.disk
                    .write(&Path::new(HOME).join(entry.file_name()), &fs::read(entry.path()).unwrap())
                    .unwrap();
            }
        }
        rig.disk.sync_file_system("/".as_ref()).unwrap();
        rig.disk.restart();
        rig.disk.crash_after(changes);
        if let Some(replica) = transactions::open(&rig.disk) {
            rig.replica = replica;
            drop(rig.flush());
        }
        let has_crashed = rig.disk.has_crashed();
        rig.disk.lose_power();
        rig.restart(0);
        let overlaps = [0, 47]
            .map(|offset| rig.replica.log.collect_aborted_txns(offset, 48).or_else(|search| search.run()));
        assert!(overlaps.iter().all(|overlap| !overlap.as_ref().unwrap().aborts.is_empty()));
        assert_eq!(
            (rig.bytes_in("txnindex"), rig.replica.offsets().last_stable),
            (12 * AbortedTxn::SIZE, 48)
        );
        if !has_crashed {
            break;
        }
    }
}

#[test]
fn a_large_snapshot_is_written_only_when_it_saves_more_than_it_costs() {
    let mut rig = Rig::new(0);
    rig.use_large_segments();
    rig.write_as(0..1000);
    rig.flush().unwrap();
    let snapshots = rig.files("snapshot");
    rig.write_as(1000..1001);
    rig.flush().unwrap();
    assert_eq!((rig.files("snapshot"), rig.replica.log.is_dirty()), (snapshots.clone(), false));

    rig.disk.lose_power();
    rig.restart(0);
    rig.use_large_segments();
    rig.write_as(999..1001);
    assert_eq!(rig.replica.log.end_offset().0, 1001, "both were known as duplicates");
    rig.flush().unwrap();
    rig.seal();
    assert!(rig.files("snapshot").last() > snapshots.last(), "a sealed segment is never left to replay");

    for id in 1001..1010 {
        rig.write_as(id..id + 1);
        rig.seal();
    }
    assert!(rig.files("snapshot").len() <= 3, "small segments do not keep one each");
}

#[test]
fn a_snapshot_is_a_view_that_later_changes_leave_alone_and_expiry_takes_turns() {
    let mut rig = Rig::new(0);
    rig.use_large_segments();
    rig.write_as(0..1500);
    let producers = &mut rig.replica.producers;
    let (snapshot, encoded) = (producers.to_snapshot(), producers.to_snapshot().encode(&[]));
    let next = producers.expire(0, 1, 1).unwrap();
    assert_eq!(producers.describe().len() as i64, 1500 - next);
    assert_eq!((producers.expire(next, 1, 1), producers.describe().len()), (None, 0));
    assert_eq!(snapshot.encode(&[]), encoded);
}
