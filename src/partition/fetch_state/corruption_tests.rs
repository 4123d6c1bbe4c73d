//! Followers and consumers against a leader with one corrupt bit where no CRC reaches.

use std::io::IoSlice;
use std::path::PathBuf;
use std::sync::Arc;

use super::tests::{EPOCH, batch, flush, write};
use super::*;
use crate::log::{LogConfig, LogDirs, PartitionName};
use crate::partition::{FetchClient, FetchData, ProducerStateLoader, ReadResult, ReplicaRead, WatchStatus};
use crate::runtime::Disk;
use crate::runtime::sim::SimDisk;
use crate::wire::Uuid;
use crate::wire::batch::{BatchHeader, batches};

/// Each batch's offset and epoch. A batch has two records.
type Layout = [(i64, i32)];

const PLAIN: &Layout = &[(0, 1), (2, 1), (4, 1), (6, 1), (8, 3), (10, 3), (12, 3), (14, 3)];
const COMPACTED: &Layout = &[(0, 1), (8, 1), (10, 1), (32, 1), (34, 3), (64, 3), (66, 3), (68, 3)];
/// The top byte and the low bytes of the base offset, the length and the epoch, and the magic.
const UNCOVERED: [usize; 8] = [0, 7, 8, 10, 11, 12, 15, 16];

fn open(disk: &Arc<SimDisk>) -> Replica {
    let (disk, id): (Arc<dyn Disk>, _) = (disk.clone(), Uuid::from_random(1, 1));
    let dirs = LogDirs::open(&disk, &["/data".into()], &[], "/data".as_ref(), 1, None, || id).unwrap().dirs;
    let config = LogConfig { index_interval_bytes: 200, ..LogConfig::of(&Default::default(), 0) };
    let name = PartitionName { topic: "t".into(), index: 0 };
    let mut log = dirs[0].open_log(&name, id, config, &mut ProducerStateLoader::new(0), 0).unwrap();
    log.reject_epochs_after(EPOCH);
    let end = log.end_offset().0;
    let mut replica = Replica::new(log, Default::default(), end);
    replica.make_follower(EPOCH);
    replica
}

fn filled(disk: &Arc<SimDisk>, layout: &Layout) -> Replica {
    let mut replica = open(disk);
    let bytes = layout.iter().flat_map(|&(offset, epoch)| batch(offset, epoch).to_bytes());
    write(&mut replica, ReplicatedBatches::check(bytes.collect(), EPOCH).unwrap());
    replica.high_watermark = replica.log.end_offset().0;
    replica
}

/// One that has written nothing lately, so that it finds every batch in the file.
fn leader(disk: &Arc<SimDisk>) -> Replica {
    disk.restart();
    let mut leader = open(disk);
    leader.log.assign_epoch_start_offset(EPOCH);
    leader
}

fn file(extension: &str) -> PathBuf {
    format!("/data/t-0/{:020}.{extension}", 0).into()
}

fn flip(disk: &SimDisk, extension: &str, position: usize, bit: u8) {
    let byte = disk.read(&file(extension)).unwrap()[position] ^ (1 << bit);
    disk.open(&file(extension)).unwrap().write_at(position as u64, &[IoSlice::new(&[byte])]).unwrap();
}

fn answer(leader: &mut Replica, position: FetchPosition, max_bytes: usize) -> PartitionData {
    let PartitionOffsets { log_start: log_start_offset, high_watermark, .. } = leader.offsets();
    let mut answer = PartitionData { log_start_offset, high_watermark, ..Default::default() };
    let reader = FetchClient::Consumer { needs_leader: false, read_committed: false };
    let lookup = leader.check_position(reader, position).err().map(ReplicaRead::Done);
    let report = match lookup
        .unwrap_or_else(|| leader.read_for_follower(position, max_bytes, WatchStatus::Expired, 0))
    {
        ReplicaRead::Done(report) => report,
        ReplicaRead::Cold(lookup) => lookup.run().unwrap_or_else(|error| {
            assert!(leader.log.record_corruption(&error), "{error}");
            ReadResult::Failed(ErrorCode::KafkaStorageError)
        }),
    };
    match report {
        ReadResult::Read(FetchData { records: Some(run), .. }) => {
            let mut bytes = vec![0; run.region.len];
            run.region.file.read_at(run.region.position, &mut bytes).unwrap();
            answer.records = Records::Bytes(bytes.into());
        }
        ReadResult::Read(_) => {}
        ReadResult::Diverged { epoch, end_offset, .. } => {
            answer.diverging_epoch = EpochEndOffset { epoch, end_offset }
        }
        _ => answer.error_code = ErrorCode::KafkaStorageError,
    }
    answer
}

/// Follows for as long as that could lead anywhere, from the first `held` batches. Returns what it then
/// holds.
fn follow(leader: &mut Replica, held: &Layout, max_bytes: usize) -> Vec<BatchHeader> {
    let disk = SimDisk::new(0);
    let (mut follower, mut following) = (filled(&disk, held), FetchState::default());
    following.misses_no_tombstone = true;
    let (mut furthest, mut idle_rounds) = (0, 0);
    while idle_rounds < 5 {
        let answer = answer(leader, following.position(&follower), max_bytes);
        match following.process_response(&follower, answer) {
            // The only batch that may be cut is one that it has just been sent.
            Ok(FetchPlan { truncation: Some(LogTruncation::To(offset)), .. })
                if offset >= follower.high_watermark =>
            {
                let log = follower.log.truncate(offset, None, &mut ProducerStateLoader::new(0), 0).unwrap();
                follower = Replica::new(log, Default::default(), offset);
                follower.make_follower(EPOCH);
            }
            Ok(FetchPlan { truncation: Some(cut), .. }) => panic!("a sound replica was told to {cut:?}"),
            Ok(FetchPlan { batches, .. }) => write(&mut follower, batches),
            Err(_) => {}
        }
        let end = follower.log.end_offset().0;
        (furthest, idle_rounds) = if end > furthest { (end, 0) } else { (furthest, idle_rounds + 1) };
    }
    ReplicatedBatches::check(disk.read(&file("log")).unwrap().into(), EPOCH).unwrap().headers().collect()
}

#[test]
fn no_corrupt_bit_in_a_header_costs_a_follower_a_record_or_goes_unnoticed() {
    let size = batch(0, 0).header.size();
    let bits = UNCOVERED.into_iter().flat_map(|byte| (0..8).map(move |bit| (byte, bit)));
    let bits = bits.filter(|&(byte, bit)| [7, 11, 15].contains(&byte) || bit % 7 == 0);
    for (layout, corrupt) in
        [PLAIN, COMPACTED].into_iter().flat_map(|layout| [0, 2, 3, 4, 7].map(|at| (layout, at)))
    {
        for ((byte, bit), restarts) in bits.clone().flat_map(|flip| [(flip, false), (flip, true)]) {
            let disk = SimDisk::new(0);
            flush(&mut filled(&disk, layout));
            let mut leader = leader(&disk);
            flip(&disk, "log", corrupt * size + byte, bit);
            if restarts {
                leader = self::leader(&disk);
            }
            for (held, max_bytes) in [(0, 1), (0, usize::MAX), (5, usize::MAX), (layout.len(), 1)] {
                // A batch that has moved within a gap cannot be told from a valid one.
                let has_moved = layout == COMPACTED && byte == 7;
                if has_moved && held == corrupt + 1 && held < layout.len() {
                    continue;
                }
                let copy = follow(&mut leader, &layout[..held], max_bytes);
                let case = format!("{layout:?}: bit {bit} of byte {byte} of batch {corrupt}, {held} held");
                for (at, (header, &(offset, epoch))) in copy.iter().zip(layout).enumerate() {
                    let is_in_place = header.base_offset == offset || (has_moved && at == corrupt);
                    let is_same = (header.base_sequence, header.leader_epoch) == (offset as i32, epoch);
                    assert!(is_in_place && is_same, "{case}: {copy:?}");
                }
                if copy.len() != layout.len() {
                    let end = copy.last().map_or(0, BatchHeader::next_offset);
                    assert!(end < leader.offsets().high_watermark, "{case}: it would be in sync");
                    assert!(
                        leader.log.first_corrupt_offset().is_some(),
                        "{case}: the leader has not noticed"
                    );
                }
            }
        }
    }
}

#[test]
fn a_reader_that_is_past_a_corrupt_header_gets_its_own_batch_and_no_other() {
    let size = batch(0, 0).header.size();
    // The last is in the count of offsets, which the CRC covers.
    let bits = UNCOVERED.into_iter().chain([26]).flat_map(|byte| (0..8).map(move |bit| (byte, bit)));
    for ((byte, bit), corrupt) in bits.flat_map(|flip| [0, 1, 3].map(|at| (flip, at))) {
        let disk = SimDisk::new(0);
        flush(&mut filled(&disk, PLAIN));
        let mut leader = leader(&disk);
        flip(&disk, "log", corrupt * size + byte, bit);
        for &(offset, epoch) in &PLAIN[corrupt + 1..] {
            let position = FetchPosition { offset, last_fetched_epoch: -1, ..leader.fetch_position() };
            // The first may be refused, which is how the leader learns of the corruption.
            let mut answers = [(); 2].map(|()| answer(&mut leader, position, 1)).into_iter();
            let served =
                answers.find(|answer| answer.error_code == ErrorCode::None).map(|answer| answer.records);
            let Some(Records::Bytes(bytes)) = served else {
                panic!("bit {bit} of byte {byte} stops {offset}")
            };
            assert_eq!(bytes, batch(offset, epoch).to_bytes(), "bit {bit} of byte {byte}, at {offset}");
        }
    }
}

/// The base offsets that a consumer is sent from the start, until it is refused or at the end.
fn consume(leader: &Replica, max_bytes: usize) -> Vec<i64> {
    let reader = FetchClient::Consumer { needs_leader: false, read_committed: false };
    let (mut seen, mut offset) = (Vec::new(), 0);
    loop {
        let report = match leader.read(reader, offset, max_bytes, WatchStatus::Expired, 0) {
            ReplicaRead::Done(report) => Ok(report),
            ReplicaRead::Cold(lookup) => lookup.run(),
        };
        let Ok(ReadResult::Read(FetchData { records: Some(run), .. })) = report else { return seen };
        let mut bytes = vec![0; run.region.len];
        run.region.file.read_at(run.region.position, &mut bytes).unwrap();
        for batch in batches(&bytes).map_while(Result::ok) {
            seen.push(batch.header.base_offset);
            offset = batch.header.next_offset();
        }
    }
}

#[test]
fn a_consumer_is_sent_all_before_a_corrupt_base_offset_and_is_refused_there() {
    let size = batch(0, 0).header.size();
    // Too long to be checked on a core.
    let long: Vec<_> = (0..500).map(|at| (2 * at, 1)).collect();
    for (layout, corrupt) in [(PLAIN, 1), (PLAIN, 4), (PLAIN, 7), (&long[..], 450)] {
        for (byte, bit) in [0, 6, 7].into_iter().flat_map(|byte| (0..8).map(move |bit| (byte, bit))) {
            let disk = SimDisk::new(0);
            flush(&mut filled(&disk, layout));
            let leader = leader(&disk);
            assert_eq!(consume(&leader, usize::MAX).len(), layout.len());
            flip(&disk, "log", corrupt * size + byte, bit);
            let sound: Vec<_> = layout[..corrupt].iter().map(|batch| batch.0).collect();
            for max_bytes in [2 * size + 70, usize::MAX] {
                assert_eq!(consume(&leader, max_bytes), sound, "bit {bit} of byte {byte} of batch {corrupt}");
            }
        }
    }
}

#[test]
fn what_is_appended_after_corruption_has_been_met_can_be_copied() {
    let (disk, held) = (SimDisk::new(0), [(0, EPOCH), (2, EPOCH)]);
    flush(&mut filled(&disk, &held));
    let mut leader = leader(&disk);
    flip(&disk, "log", 16, 0);
    assert!(follow(&mut leader, &[], 1).is_empty());
    write(&mut leader, ReplicatedBatches::check(batch(4, EPOCH).to_bytes(), EPOCH).unwrap());
    let position = FetchPosition { offset: 4, wants_check: true, ..leader.fetch_position() };
    let [_, retried] = [(); 2].map(|()| answer(&mut leader, position, 1).error_code);
    assert_eq!(retried, ErrorCode::None);
}

#[test]
fn a_start_takes_no_corrupt_length_for_a_torn_tail() {
    let size = batch(0, 0).header.size();
    for (corrupt, bit) in [6, 7].into_iter().flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let disk = SimDisk::new(0);
        flush(&mut filled(&disk, PLAIN));
        flip(&disk, "log", corrupt * size + 11, bit);
        assert_eq!(
            leader(&disk).log.first_corrupt_offset(),
            Some(PLAIN[corrupt].0),
            "bit {bit} of batch {corrupt}"
        );
        assert_eq!(disk.read(&file("log")).unwrap().len(), PLAIN.len() * size);
    }
}

#[test]
fn no_corrupt_bit_in_an_index_keeps_a_follower_from_any_record() {
    for (extension, len) in [("index", 16), ("timeindex", 12)] {
        for (position, restarts) in (0..8 * len).flat_map(|position| [(position, false), (position, true)]) {
            let disk = SimDisk::new(0);
            flush(&mut filled(&disk, COMPACTED));
            let mut leader = leader(&disk);
            flip(&disk, extension, position / 8, position as u8 % 8);
            if restarts {
                leader = self::leader(&disk);
            }
            let offsets = follow(&mut leader, &[], 1).into_iter().map(|header| header.base_offset);
            assert!(offsets.eq(COMPACTED.iter().map(|batch| batch.0)), "bit {position} of the {extension}");
        }
    }
}

#[test]
fn records_that_vanished_are_not_passed_over_after_any_number_of_starts() {
    let disk = SimDisk::new(0);
    flush(&mut filled(&disk, PLAIN));
    disk.open(&file("log")).unwrap().truncate(5 * batch(0, 0).header.size() as u64).unwrap();
    for starts in 0..3 {
        let mut leader = leader(&disk);
        write(
            &mut leader,
            ReplicatedBatches::check(batch(16 + 2 * starts, EPOCH).to_bytes(), EPOCH).unwrap(),
        );
        flush(&mut leader);
        assert_eq!((follow(&mut leader, &[], 1).len(), leader.log.first_corrupt_offset()), (5, Some(10)));
    }
    let reader = FetchClient::Consumer { needs_leader: false, read_committed: false };
    let in_the_hole = leader(&disk).read(reader, 10, 1, WatchStatus::Expired, 0);
    assert!(matches!(in_the_hole, ReplicaRead::Done(ReadResult::Failed(ErrorCode::KafkaStorageError))));
    let mut trimmed = leader(&disk);
    trimmed.log.increment_start_offset(16);
    assert!(matches!(
        trimmed.read(reader, 10, 1, WatchStatus::Expired, 0),
        ReplicaRead::Done(ReadResult::OutOfRange(_))
    ));
    drop(trimmed);
    let repaired = leader(&disk).log.truncate(10, None, &mut ProducerStateLoader::new(0), 0).unwrap();
    assert_eq!((repaired.first_corrupt_offset(), leader(&disk).log.first_corrupt_offset()), (None, None));
}

#[test]
fn a_corrupt_epoch_past_the_recovery_point_makes_no_healthy_replica_truncate() {
    for (corrupt, bit) in [(2, 1), (2, 6), (6, 2), (7, 6)] {
        let disk = SimDisk::new(0);
        drop(filled(&disk, PLAIN));
        flip(&disk, "log", corrupt * batch(0, 0).header.size() + 15, bit);
        let mut leader = leader(&disk);
        assert_eq!(follow(&mut leader, PLAIN, 1).len(), PLAIN.len());
        assert_eq!(follow(&mut leader, &[], 1).len(), corrupt);
        assert!(leader.log.first_corrupt_offset().is_some());
    }
}
