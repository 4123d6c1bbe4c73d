//! Rolling, retention, and a disk that fails.

use super::*;

#[test]
fn a_segment_rolls_by_size_and_by_either_kind_of_age() {
    let (rig, _) = Rig::filled();
    assert!(
        rig.log.sealed.len() >= 3
            && rig.log.sealed.iter().all(|segment| (1400..=1500).contains(&segment.size))
    );

    let mut rig = Rig::new();
    rig.log.reconfigure(LogConfig { segment_ms: 100, ..CONFIG });
    rig.append(batch(&[1000], b""), 0).unwrap();
    let mut rolls =
        |time, now| matches!(rig.log.append(&mut batch(&[time], b""), 0, now), Err(AppendError::NeedsRoll));
    assert!(!rolls(1100, NOW + 100));
    assert!(rolls(1101, NOW) && rolls(1000, NOW + 101));
}

#[test]
fn appends_wait_for_a_roll_which_syncs_nothing() {
    let (mut rig, _) = Rig::filled();
    let roll = rig.log.roll().unwrap();
    assert!(matches!(rig.log.append(&mut batch(&[1], b""), 2, NOW), Err(AppendError::NeedsRoll)));
    let syncs = rig.disk.count(DiskOperation::Sync);
    rig.log.rolled(roll.run()).unwrap();
    assert_eq!((rig.log.segment_offsets().last(), rig.disk.count(DiskOperation::Sync)), (Some(120), syncs));
}

#[test]
fn retention_takes_whole_segments_from_the_front() {
    let start_after = |ms, bytes, bound| {
        let (mut rig, _) = Rig::filled();
        rig.log.delete_old_segments(RetentionLimits { ms, bytes }, bound, NOW);
        rig.log.start_offset().0
    };
    let (rig, _) = Rig::filled();
    let (first, second) = (&rig.log.sealed[0], &rig.log.sealed[1]);
    let (age, rest) = (NOW - second.newest_ms(), rig.log.size() - first.size);
    assert_eq!(start_after(None, None, 120), 0);
    assert_eq!([age, age - 1].map(|ms| start_after(Some(ms), None, 120)), [first.end, second.end]);
    assert_eq!([rest + 1, rest].map(|bytes| start_after(None, Some(bytes), 120)), [0, first.end]);
    assert_eq!([second.end - 1, 120].map(|bound| start_after(Some(0), None, bound)), [first.end, 120]);
}

#[test]
fn deleting_everything_frees_the_files_but_not_a_read_in_flight() {
    let (mut rig, all) = Rig::filled();
    let slice = rig.slice(0, 120, 1).unwrap();
    rig.log.increment_start_offset(120);
    assert!(rig.log.wants_roll());
    rig.roll().and_then(|()| rig.flush()).unwrap();
    let segments: Vec<_> = rig.files().into_iter().filter_map(|name| FileKind::parse(&name)).collect();
    assert_eq!(
        segments,
        [FileKind::Index, FileKind::Log, FileKind::Snapshot, FileKind::TimeIndex].map(|kind| (kind, 120))
    );
    assert_eq!(bytes_of(&slice), all[0].to_bytes());

    let rig = rig.reopen(SimDisk::lose_power);
    assert_eq!((rig.log.start_offset(), rig.log.end_offset()), (StartOffset(120), EndOffset(120)));
    assert_eq!(rig.digest, HeaderDigest::of(&all));
}

#[test]
fn a_flushed_log_holds_no_index_entries_and_few_snapshots() {
    let mut rig = Rig::new();
    for n in 0..100 {
        rig.append(batch(&[n], b"value"), 0).and_then(|_| rig.flush()).unwrap();
    }
    assert!(rig.log.segments().all(|segment| segment.unwritten_entries() == 0));
    let snapshots = rig.files().iter().filter(|name| name.ends_with(".snapshot")).count();
    assert!(snapshots <= rig.log.segments().count() + 1);
}

#[test]
fn a_busy_log_writes_its_indexes_without_a_flush() {
    let mut rig = Rig::new();
    rig.log.reconfigure(LogConfig { segment_bytes: 1 << 30, index_interval_bytes: 0, ..CONFIG });
    let mut all = Vec::new();
    let job = loop {
        all.push(rig.append(batch(&[all.len() as i64], b""), 0).unwrap());
        if let Some(job) = rig.log.write_behind(true, 0) {
            break job;
        }
    };
    all.push(rig.append(batch(&[5000], b""), 0).unwrap());
    rig.log.written_behind(job.run()).unwrap();
    assert_eq!(rig.log.active.unwritten_entries(), 2);
    reading::check_times(&rig, &all, i64::MAX, (0..1100).step_by(37));
}

#[test]
fn a_write_that_finds_no_room_leaves_nothing_behind() {
    let mut rig = Rig::new();
    let first = rig.append(batch(&[1], b"first"), 0).unwrap();
    let used = (1 << 20) - {
        rig.disk.set_capacity(ROOT, 1 << 20);
        rig.disk.space(ROOT.as_ref()).unwrap().available
    };
    rig.disk.set_capacity(ROOT, used + 500);
    assert_eq!(rig.append(batch(&[2], &[2; 1000]), 0).unwrap_err().kind(), io::ErrorKind::StorageFull);
    let second = rig.append(batch(&[3], b"second"), 0).unwrap();
    rig.roll().and_then(|()| rig.flush()).unwrap();
    assert_eq!(
        rig.disk.read(&path(FileKind::Log, 0)).unwrap(),
        [first.to_bytes(), second.to_bytes()].concat()
    );
}

#[test]
fn a_flush_that_cannot_write_may_be_tried_again() {
    let (mut rig, all) = Rig::filled();
    rig.disk.fail(DiskOperation::Write, ROOT, 1);
    assert!(rig.flush().is_err() && rig.log.is_dirty());
    rig.flush().unwrap();
    assert_eq!(rig.reopen(SimDisk::lose_power).read_all(), all);
}

#[test]
fn a_failed_sync_is_final() {
    for sync in [Rig::sync, Rig::flush] {
        let (mut rig, _) = Rig::filled();
        rig.disk.fail(DiskOperation::Sync, ROOT, 1);
        assert!(sync(&mut rig).is_err() && rig.sync().is_err() && rig.flush().is_err());
        assert_eq!(rig.log.durable_offset(), DurableOffset(0));
        assert!(rig.append(batch(&[1], b""), 2).is_err() && rig.log.dir().mark_clean_shutdown(7).is_err());
    }
}

#[test]
fn a_disk_with_no_room_for_a_flush_still_loses_its_deletable_segments() {
    for changes in 0.. {
        let (mut rig, all) = Rig::filled();
        rig.flush().unwrap();
        let start = rig.log.segment_offsets().nth(3).unwrap();
        rig.disk.set_capacity(ROOT, 1 << 20);
        rig.disk.set_capacity(ROOT, (1 << 20) - rig.disk.space(ROOT.as_ref()).unwrap().available);
        rig.log.increment_start_offset(start);
        rig.disk.crash_after(changes);
        let (outcome, has_crashed) = (rig.flush(), rig.disk.has_crashed());

        let rig = rig.reopen(SimDisk::lose_power);
        let found = rig.log.start_offset().0;
        assert!(found <= start);
        assert_eq!(rig.read_all(), all[found as usize / 2..]);
        if !has_crashed {
            assert_eq!((outcome.ok(), rig.log.segment_offsets().next()), (Some(()), Some(start)));
            break;
        }
    }
}

#[test]
fn a_full_disk_keeps_the_deletable_segments_whose_loss_recovery_would_take_for_a_torn_tail() {
    let (mut rig, all) = Rig::filled();
    rig.sync().unwrap();
    rig.disk.set_capacity(ROOT, 1);
    rig.log.increment_start_offset(100);
    assert_eq!(rig.flush().unwrap_err().kind(), io::ErrorKind::StorageFull);
    assert_eq!(rig.reopen(|disk| disk.set_capacity(ROOT, 1 << 20)).read_all(), all);
}

#[test]
fn what_a_failed_write_left_is_cut_for_a_stop() {
    let mut rig = Rig::new();
    let first = rig.append(batch(&[1], b"first"), 0).unwrap();
    rig.disk.set_capacity(ROOT, 1 << 20);
    rig.disk.set_capacity(ROOT, (1 << 20) - rig.disk.space(ROOT.as_ref()).unwrap().available + 500);
    assert!(rig.append(batch(&[2], &[2; 1000]), 0).is_err());
    rig.log.truncate_partial_write().and_then(|()| rig.flush()).unwrap();
    rig.disk.lose_power();
    assert_eq!(rig.disk.read(&path(FileKind::Log, 0)).unwrap(), first.to_bytes());
}
