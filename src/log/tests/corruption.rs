//! Starting from files that somebody, or something, has corrupted.

use super::*;

fn edit(disk: &SimDisk, path: &std::path::Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = disk.read(path).unwrap();
    change(&mut bytes);
    disk.write(path, &bytes).unwrap();
}

fn flushed() -> (Rig, Vec<Batch>, Vec<i64>) {
    let (mut rig, all) = Rig::filled();
    rig.flush().unwrap();
    let bases = rig.log.segment_offsets().collect();
    (rig, all, bases)
}

#[test]
fn a_clean_start_changes_nothing() {
    let (rig, all, _) = flushed();
    let writes = rig.disk.count(DiskOperation::Write);
    let rig = rig.reopen(|_| ());
    assert_eq!(rig.disk.count(DiskOperation::Write), writes);
    assert!(!rig.log.is_dirty());
    assert_eq!((rig.read_all(), rig.digest), (all.clone(), HeaderDigest::of(&all)));
}

#[test]
fn records_that_corruption_hides_expire_no_sooner_than_they_could_be_due() {
    let mut rig = Rig::new();
    rig.append(batch(&[NOW], b"a value"), 0).unwrap();
    rig.flush().unwrap();
    const MAGIC: usize = 16;
    let mut log = rig.reopen(|disk| edit(disk, &path(FileKind::Log, 0), |bytes| bytes[MAGIC] ^= 1)).log;
    for (age, start) in [(1000, 0), (1001, 1)] {
        log.delete_old_segments(
            crate::log::RetentionLimits { ms: Some(1000), bytes: None },
            i64::MAX,
            NOW + age,
        );
        assert_eq!(log.start_offset().0, start);
    }
}

#[test]
fn a_search_by_time_never_answers_with_a_corrupt_base_offset() {
    for (corrupt, bit) in (0..6).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let (rig, all, _) = flushed();
        let (position, time) = (corrupt * all[0].header.size(), corrupt as i64 * 10);
        assert_eq!(
            rig.log.search_timestamp(Some(time), 120, usize::MAX).run().unwrap().unwrap().offset,
            2 * corrupt as i64
        );
        let byte = rig.disk.read(&path(FileKind::Log, 0)).unwrap()[position + 7] ^ (1 << bit);
        let file = rig.disk.open(&path(FileKind::Log, 0)).unwrap();
        file.write_at(position as u64 + 7, &[IoSlice::new(&[byte])]).unwrap();
        assert!(
            rig.log.search_timestamp(Some(time), 120, usize::MAX).run().is_err(),
            "bit {bit} of batch {corrupt}"
        );
    }
}

#[test]
fn a_bad_tail_is_cut() {
    let mut next = batch(&[1], b"never whole");
    next.stamp(120, 2);
    let next = next.to_bytes().to_vec();
    let flipped = |position: usize| {
        let mut bytes = next.clone();
        bytes[position] ^= 1;
        bytes
    };
    // Zeros, half a header, half a body, a wrong base offset, a wrong length, a wrong record.
    for tail in [vec![0; 500], next[..30].into(), next[..70].into(), flipped(7), flipped(8), flipped(70)] {
        let (rig, all, bases) = flushed();
        let active = path(FileKind::Log, *bases.last().unwrap());
        let before = rig.disk.read(&active).unwrap();
        let rig = rig.reopen(|disk| edit(disk, &active, |bytes| bytes.extend(tail)));
        assert_eq!((rig.read_all(), rig.disk.read(&active).unwrap()), (all, before));
    }
}

#[test]
fn indexes_are_rebuilt_byte_for_byte() {
    let spoilers: [fn(&SimDisk, &std::path::Path); 5] = [
        |disk, path| disk.remove_file(path).unwrap(),
        |disk, path| edit(disk, path, Vec::clear),
        |disk, path| edit(disk, path, |bytes| bytes.fill(0)),
        |disk, path| edit(disk, path, |bytes| bytes.fill(0xff)),
        |disk, path| edit(disk, path, |bytes| bytes.extend([0; 100])),
    ];
    for (kind, spoil) in [FileKind::Index, FileKind::TimeIndex]
        .into_iter()
        .flat_map(|kind| spoilers.map(|spoil| (kind, spoil)))
    {
        let (rig, all, bases) = flushed();
        let contents =
            |disk: &SimDisk| Vec::from_iter(bases.iter().map(|&base| disk.read(&path(kind, base)).unwrap()));
        let before = contents(&rig.disk);
        let rig = rig.reopen(|disk| bases.iter().for_each(|&base| spoil(disk, &path(kind, base))));
        assert_eq!((contents(&rig.disk), rig.read_all()), (before, all));
    }
}

#[test]
fn a_wrong_index_entry_is_passed_over() {
    let (rig, all, _) = flushed();
    let rig = rig.reopen(|disk| edit(disk, &path(FileKind::Index, 0), |bytes| bytes[15] ^= 1));
    for (offset, batch) in (0..).step_by(2).zip(&all) {
        assert_eq!(bytes_of(&rig.slice(offset, 120, 1).unwrap()), batch.to_bytes());
    }
}

#[test]
fn snapshots_epochs_and_checkpoints_are_rebuilt() {
    let epochs = format!("{ROOT}/topic-0/{}", names::LEADER_EPOCHS);
    let metadata = format!("{ROOT}/topic-0/{}", names::PARTITION_METADATA);
    let checkpoint = format!("{ROOT}/recovery-point-offset-checkpoint");
    for file in [path(FileKind::Snapshot, 120), epochs.into(), metadata.into(), checkpoint.into()] {
        for remove in [false, true] {
            let (rig, all, _) = flushed();
            let before = rig.disk.read(&file).unwrap();
            let mut rig = rig.reopen(|disk| {
                if remove {
                    disk.remove_file(&file).unwrap()
                } else {
                    edit(disk, &file, |bytes| bytes.truncate(3))
                }
            });
            assert_eq!((rig.read_all(), rig.digest), (all.clone(), HeaderDigest::of(&all)), "{file:?}");
            assert_eq!(rig.log.end_offset_for_epoch(1), Some((1, 100)));
            rig.flush().and_then(|()| rig.log.dir().mark_clean_shutdown(7)).unwrap();
            assert_eq!(rig.disk.read(&file).unwrap(), before, "{file:?}");
        }
    }
}

#[test]
fn corruption_below_the_recovery_point_is_kept_and_its_offsets_are_not_reused() {
    let (rig, all, bases) = flushed();
    let active = path(FileKind::Log, *bases.last().unwrap());
    let mut rig = rig.reopen(|disk| edit(disk, &active, |bytes| bytes.truncate(bytes.len() - 5)));
    let damaged = rig.disk.read(&active).unwrap();
    let next = rig.append(batch(&[1], b"next"), 2).unwrap();
    assert_eq!(next.header.base_offset, 120);

    let rig = rig.reopen(|_| ());
    assert_eq!(rig.read_all(), [&all[..59], &[next]].concat());
    assert_eq!(rig.disk.read(&active).unwrap(), damaged);
}

#[test]
fn without_a_recovery_point_only_the_last_segment_may_be_cut() {
    let (rig, all, bases) = flushed();
    let rig = rig.reopen(|disk| {
        disk.remove_file(format!("{ROOT}/recovery-point-offset-checkpoint").as_ref()).unwrap();
        disk.remove_file(&path(FileKind::Snapshot, 120)).unwrap();
        edit(disk, &path(FileKind::Log, 0), |bytes| *bytes.last_mut().unwrap() ^= 1);
    });
    let lost = bases[1] as usize / 2 - 1;
    assert_eq!(rig.read_all(), [&all[..lost], &all[lost + 1..]].concat());
    assert_eq!(rig.disk.read(&path(FileKind::Log, 0)).unwrap().len(), (lost + 1) * all[0].header.size());
}

#[test]
fn a_partition_that_the_checkpoint_does_not_name_loses_nothing() {
    let (mut rig, all, bases) = flushed();
    rig.log.increment_start_offset(bases[1]);
    rig.flush().unwrap();
    let rig = rig.reopen(|disk| {
        for checkpoint in ["recovery-point-offset-checkpoint", "log-start-offset-checkpoint"] {
            disk.write(&PathBuf::from(ROOT).join(checkpoint), b"0\n0\n").unwrap();
        }
    });
    assert_eq!(rig.read_all(), all[bases[1] as usize / 2..]);
}

#[test]
fn stray_files_are_left_alone() {
    let (rig, all, _) = flushed();
    let strays =
        ["topic-0/notes.txt", "topic-0/7.log", "topic-0/99999999999999999999.log", "lost+found/#12", "x-1"];
    let strays = strays.map(|name| PathBuf::from(ROOT).join(name));
    let rig = rig.reopen(|disk| {
        disk.create_dir_all(format!("{ROOT}/lost+found").as_ref()).unwrap();
        strays.iter().for_each(|stray| drop(disk.write(stray, b"stray").unwrap()));
    });
    assert_eq!((rig.read_all(), rig.log.dir().partitions()), (all, vec![(name(0), id(0))]));
    assert!(strays.iter().all(|stray| rig.disk.read(stray).is_ok()));
}

#[test]
fn synced_records_beyond_corruption_below_the_recovery_point_stay_readable() {
    let size = batch(&[0], b"value").header.size();
    // Batch 5 is the first past the recovery point. The corrupted bytes, and the batches that they cost:
    let magic = 4 * size + 16..4 * size + 17;
    let base_offset = 4 * size + 7..4 * size + 8;
    let across = 4 * size..6 * size;
    for (spoiled, lost) in [(magic, 4..5), (base_offset, 4..5), (across, 4..6)] {
        for count in [10, 50] {
            let (mut rig, mut all) = (Rig::new(), Vec::new());
            rig.log.reconfigure(LogConfig { index_interval_bytes: 1 << 20, ..CONFIG });
            for n in 0..count {
                all.push(rig.append(batch(&[n], b"value"), 0).unwrap());
                if n == 4 { rig.flush() } else { rig.sync() }.unwrap();
            }
            all.drain(lost.clone());
            let spoil = |bytes: &mut Vec<u8>| bytes[spoiled.clone()].fill(9);
            let rig = rig.reopen(|disk| edit(disk, &path(FileKind::Log, 0), spoil));
            let damaged = rig.disk.read(&path(FileKind::Log, 0)).unwrap();
            assert_eq!((rig.log.end_offset().0, rig.read_all()), (count, all.clone()), "{spoiled:?}");

            let mut rig = rig.reopen(|_| ());
            all.push(rig.append(batch(&[99], b"next"), 0).unwrap());
            rig.flush().unwrap();
            let rig = rig.reopen(|_| ());
            assert_eq!((rig.read_all(), rig.disk.read(&path(FileKind::Log, 0)).unwrap()), (all, damaged));
        }
    }
}
