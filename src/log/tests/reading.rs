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
        assert_eq!(search(&rig.log, Some(time), bound), expected, "time {time}");
    }
    let newest = records.iter().copied().rev().max_by_key(|record| record.timestamp);
    assert_eq!(search(&rig.log, None, bound), newest);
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

/// With the fewest segments that suffice, so that a search which stops too soon gives a wrong answer.
fn search(log: &Log, timestamp: Option<i64>, bound: i64) -> Option<TimedOffset> {
    let mut runs = (1..).map(|max_segments| {
        let mut search = log.search_timestamp(timestamp, bound, max_segments);
        (search.run().unwrap(), search.ran_out())
    });
    runs.find(|(_, ran_out)| !ran_out).unwrap().0
}

#[test]
fn a_busy_log_gives_up_the_pages_that_its_consumer_has_passed() {
    let evicted = |is_consumed: bool, may_evict: bool| {
        let mut rig = Rig::new();
        rig.log.reconfigure(LogConfig { segment_bytes: 1 << 30, ..CONFIG });
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(NOW, None, Some(&vec![0; 1 << 20]));
        let batch = builder.finish();
        for offset in 0..12 {
            rig.log.append(&mut batch.clone(), 0, NOW).unwrap();
            if let (true, LogRead::Ready(slice)) = (is_consumed, rig.log.read(offset, offset + 1, 1, NOW)) {
                rig.log.note_consumed(&slice.region);
            }
            if let Some(job) = rig.log.write_behind(may_evict, NOW) {
                rig.log.written_behind(job.run()).unwrap();
            }
        }
        (0..12).take_while(|mib| !rig.log.active.file.is_resident(mib << 20, 1)).count()
    };
    assert_eq!([evicted(true, true), evicted(false, true), evicted(true, false)], [10, 0, 0]);
}

#[test]
fn a_cold_reader_gives_up_what_it_has_passed_but_a_second_does_not() {
    let rig = Rig::new();
    let file = rig.disk.write("/backlog".as_ref(), &vec![0; 9 << 20]).unwrap();
    let region =
        crate::runtime::FileRegion { file: file.clone(), position: 8 << 20, len: 1, fresh: false, disk: 0 };
    let cached = || [0, 3 << 20, 4 << 20].map(|position| file.is_resident(position, 1));
    region.evict_behind();
    assert_eq!(cached(), [false, false, true]);
    file.read_at(0, &mut vec![0; 4 << 20]).unwrap();
    region.evict_behind();
    assert_eq!(cached(), [true; 3]);
}
