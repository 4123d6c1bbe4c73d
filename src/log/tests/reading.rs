use super::*;
use crate::wire::batch::TimedOffset;

/// Compares lookups by time with a walk over `batches`.
pub fn check_times(rig: &Rig, batches: &[Batch], bound: i64, times: impl IntoIterator<Item = i64>) {
    let mut records = Vec::new();
    for batch in batches {
        let mut inside = batch.view().records();
        while let Some(record) = inside.next_record().unwrap() {
            records.push(TimedOffset { offset: record.offset, timestamp: record.timestamp });
        }
    }
    records.retain(|record| (rig.log.start_offset().0..bound).contains(&record.offset));
    for time in times {
        let expected = records.iter().copied().find(|record| record.timestamp >= time);
        assert_eq!(rig.log.search_timestamp(time, bound).run().unwrap(), expected, "time {time}");
    }
    let newest = records.iter().copied().rev().max_by_key(|record| record.timestamp);
    assert_eq!(rig.log.search_max_timestamp(bound).run().unwrap(), newest);
}

fn check_read(rig: &Rig, all: &[Batch], offset: i64, bound: i64, max_bytes: usize) {
    let next_segment = rig.log.segment_offsets().find(|&base| base > offset).unwrap_or(i64::MAX);
    let wanted = all.iter().filter(|batch| (offset..bound).contains(&batch.header.last_offset()));
    let wanted: Vec<_> = wanted.filter(|batch| batch.header.base_offset < next_segment).collect();
    let Some(slice) = rig.slice(offset, bound, max_bytes) else { return assert!(wanted.is_empty()) };

    let bytes: Vec<u8> = wanted.iter().flat_map(|batch| batch.to_bytes()).collect();
    let first = wanted[0].header.size();
    assert_eq!(slice.first_batch_len, first);
    assert_eq!(bytes_of(&slice), bytes[..max_bytes.max(first).min(bytes.len())]);
    assert_eq!(slice.reaches_bound, slice.region.len == bytes.len() && bound <= next_segment);
}

#[test]
fn reads_and_searches_agree_with_a_list() {
    for seed in 0..12 {
        let (mut rig, mut rng) = (Rig::new(), fastrand::Rng::with_seed(seed));
        // Some seeds get indexes of many blocks.
        let segment_bytes = [1500, 100_000][seed as usize % 2];
        let config = LogConfig { segment_bytes, index_interval_bytes: rng.u64(..200), ..CONFIG };
        let mut all = Vec::new();
        for round in 0..12 {
            rig.log.reconfigure(config);
            for _ in 0..rng.u8(1..150) {
                let times: Vec<_> =
                    (0..rng.u8(1..4)).map(|_| all.len() as i64 * 5 + rng.i64(0..50)).collect();
                all.push(rig.append(batch(&times, &vec![7; rng.usize(..50)]), round).unwrap());
            }
            match rng.u8(..5) {
                0 => rig.flush().unwrap(),
                1 => rig = rig.reopen(|_| ()),
                2 => rig.disk.evict_all(),
                3 => rig.log.increment_start_offset(rig.log.start_offset().0 + rng.i64(0..40)),
                _ => {}
            }
            let (start, end) = (rig.log.start_offset().0, rig.log.end_offset().0);
            for _ in 0..20 {
                let bound = if rng.bool() { end } else { rng.i64(start..=end) };
                check_read(&rig, &all, rng.i64(start..=bound), bound, rng.usize(..2000));
            }
            let times: Vec<_> = (0..10).map(|_| rng.i64(0..all.len() as i64 * 5 + 60)).collect();
            check_times(&rig, &all, rng.i64(start..=end), times);
        }
    }
}

#[test]
fn the_tail_costs_one_write_and_no_read() {
    let mut rig = Rig::new();
    let (reads, [writes, syncs, names]) = (rig.disk.count(DiskOperation::Read), rig.changes());
    for _ in 0..10 {
        rig.append(batch(&[1], b"value"), 0).unwrap();
    }
    let is_fresh =
        |offset, now| matches!(rig.log.read(offset, 9, 1, now), LogRead::Ready(slice) if slice.region.fresh);
    assert!((0..9).all(|offset| is_fresh(offset, NOW)));
    assert!(!is_fresh(8, NOW + 60_000));
    assert_eq!((rig.disk.count(DiskOperation::Read), rig.changes()), (reads, [writes + 10, syncs, names]));
}

#[test]
fn a_read_that_would_wait_becomes_a_job() {
    let (rig, all) = Rig::filled();
    rig.disk.evict_all();
    let LogRead::Cold(read) = rig.log.read(7, 120, 1, NOW) else { panic!("the read was not cold") };
    assert_eq!(bytes_of(&read.run().unwrap().unwrap()), all[3].to_bytes());
    assert!(matches!(rig.log.read(7, 120, 1, NOW), LogRead::Ready(_)));
}

#[test]
fn only_offsets_from_start_to_end_are_in_range() {
    let (mut rig, all) = Rig::filled();
    rig.log.increment_start_offset(3);
    assert!(matches!(rig.log.read(2, 120, 1, NOW), LogRead::OutOfRange));
    assert!(matches!(rig.log.read(121, 120, 1, NOW), LogRead::OutOfRange));
    assert!(matches!(rig.log.read(120, 100, 1, NOW), LogRead::Empty));
    assert_eq!(rig.read_all(), all[1..]);
}
