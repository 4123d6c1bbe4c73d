//! Taking the end off a log, starting afresh, and the checkpoint of high watermarks.

use super::*;

#[test]
fn a_log_can_be_cut_anywhere_and_goes_on_in_another_epoch() {
    for (offset, is_flushed) in (0..=120).flat_map(|offset| [(offset, false), (offset, true)]) {
        let (mut rig, mut all) = Rig::filled();
        if is_flushed {
            rig.flush().unwrap();
        }
        let mut rig = rig.truncate(offset).unwrap();
        all.truncate(offset as usize / 2);
        assert_eq!((rig.log.end_offset().0, rig.digest), (offset / 2 * 2, HeaderDigest::of(&all)));
        assert_eq!(rig.log.last_epoch(), all.last().map(|last| last.header.leader_epoch));

        all.push(stored(offset / 2 * 2, 9));
        rig.copy(&all[all.len() - 1..]).and_then(|()| rig.sync()).unwrap();
        let rig = rig.reopen(SimDisk::lose_power);
        assert_eq!((rig.digest, rig.log.last_epoch()), (HeaderDigest::of(&all), Some(9)));
        assert_eq!(rig.read_all(), all);
    }
}

#[test]
fn a_region_in_flight_never_shows_the_records_that_take_its_offsets() {
    let last_base = Rig::filled().0.log.active.base;
    for offset in [last_base, 118] {
        let (rig, all) = Rig::filled();
        let LogSlice { region, .. } = rig.slice(offset, 120, 1).unwrap();
        let mut rig = rig.truncate(offset).unwrap();
        rig.copy(&[stored(offset, 9), stored(offset + 2, 9)]).unwrap();
        let mut bytes = vec![0; region.len];
        let read = region.file.read_at(region.position, &mut bytes);
        assert!(read.is_err() || bytes == all[offset as usize / 2].to_bytes());
    }
}

#[test]
fn jobs_from_before_a_truncation_change_nothing() {
    let (mut rig, all) = Rig::filled();
    rig.flush().unwrap();
    let cleaning = rig.log.begin_cleaning().unwrap();
    let rewrite = cleaning.rewrite(0..1).unwrap();
    rig.copy(&[stored(120, 2)]).unwrap();
    let (flush, sync) = (rig.begin_flush(), rig.log.sync().unwrap());

    let mut rig = rig.truncate(10).unwrap();
    assert!(rewrite.commit().is_err());
    let (point, outcome) = sync.run();
    rig.finish_flush(flush).and_then(|()| rig.log.synced(point, outcome)).unwrap();
    assert_eq!(rig.log.durable_offset().0, 10);
    let rig = rig.reopen(SimDisk::lose_power);
    assert_eq!((rig.log.end_offset().0, rig.read_all()), (10, all[..5].to_vec()));
}

#[test]
fn a_cut_before_the_start_empties_the_log() {
    let (mut rig, _) = Rig::filled();
    rig.log.increment_start_offset(41);
    let rig = rig.truncate(30).unwrap().reopen(SimDisk::lose_power);
    assert_eq!((rig.log.start_offset().0, rig.log.end_offset().0, rig.log.last_epoch()), (30, 30, None));
}

#[test]
fn a_log_that_starts_afresh_keeps_what_it_then_syncs() {
    let mut rig = Rig::filled().0.restart_at(5000).unwrap();
    rig.copy(&[stored(5000, 3)]).and_then(|()| rig.sync()).unwrap();
    let rig = rig.reopen(SimDisk::lose_power);
    assert_eq!((rig.log.start_offset().0, rig.read_all()), (5000, vec![stored(5000, 3)]));
}

#[test]
fn a_high_watermark_is_restored_but_never_over_other_records() {
    let (mut rig, _) = Rig::filled();
    assert!(rig.log.note_high_watermark(100) && !rig.log.note_high_watermark(100));
    rig.flush().unwrap();
    let rig = rig.reopen(SimDisk::lose_power);
    assert_eq!(rig.log.checkpointed_high_watermark(), 100);

    let mut rig = rig.truncate(60).unwrap();
    rig.copy(&[stored(60, 9)]).and_then(|()| rig.sync()).unwrap();
    assert_eq!(rig.reopen(SimDisk::lose_power).log.checkpointed_high_watermark(), 60);
}

#[test]
fn what_is_cut_can_be_set_aside_even_with_little_room() {
    for (offset, room) in [(0, 1 << 20), (50, 1 << 20), (50, 500), (118, 1 << 20)] {
        let (mut rig, all) = Rig::filled();
        rig.flush().unwrap();
        rig.disk.set_capacity(ROOT, 1 << 30);
        let used = rig.disk.space(ROOT.as_ref()).map(|space| space.total - space.available).unwrap();
        rig.disk.set_capacity(ROOT, used + room);
        let aside = rig.log.dir().stray_path(&name(0)).unwrap();
        let log = rig.log.truncate(offset, Some(&aside), &mut HeaderDigest::default(), NOW).unwrap();
        assert_eq!(log.end_offset().0 == offset, room > 500);

        let rig = Rig { log, ..rig }.reopen(SimDisk::lose_power);
        let files = rig.disk.list(&aside).unwrap().into_iter().filter(|file| file.name.ends_with(".log"));
        let cut = files.flat_map(|file| rig.disk.read(&aside.join(file.name)).unwrap());
        let kept: Vec<u8> = rig.read_all().iter().flat_map(Batch::to_bytes).chain(cut).collect();
        assert!(kept.into_iter().eq(all.iter().flat_map(Batch::to_bytes)), "from {offset}");
    }
}
