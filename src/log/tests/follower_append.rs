//! Appending a leader's batches.

use super::*;
use crate::wire::batch::BatchError;

#[test]
fn a_copy_keeps_offsets_and_epochs_and_takes_one_write_for_a_segment() {
    let (leader, all) = Rig::filled();
    let mut rig = Rig::new();
    let writes = rig.disk.count(DiskOperation::Write);
    rig.copy(&all).unwrap();
    assert_eq!(rig.disk.count(DiskOperation::Write) - writes, leader.log.segment_offsets().count() as u64);
    assert!(rig.log.segment_offsets().eq(leader.log.segment_offsets()));
    assert_eq!(
        (rig.read_all(), rig.log.last_epoch(), rig.log.end_offset_for_epoch(0)),
        (all, Some(2), Some((0, 50)))
    );
}

#[test]
fn only_the_valid_front_of_a_response_is_kept() {
    let check = |all: &[Batch], corrupt_file: fn(&mut Vec<u8>)| {
        let mut bytes: Vec<_> = all.iter().flat_map(Batch::to_bytes).collect();
        corrupt_file(&mut bytes);
        ReplicatedBatches::check(bytes.into(), 5).map(|copied| copied.headers().count())
    };
    let two = [stored(0, 1), stored(2, 1)];
    assert_eq!(check(&two, |_| {}), Ok(2));
    assert_eq!(check(&two, |bytes| bytes.truncate(bytes.len() - 1)), Ok(1));
    assert_eq!(check(&two, |bytes| *bytes.last_mut().unwrap() ^= 1), Ok(1));
    assert_eq!(check(&two, |bytes| bytes[70] ^= 1), Err(BatchError::Checksum));
    assert_eq!(check(&[stored(2, 1), stored(3, 1)], |_| {}), Ok(1));
    assert_eq!(check(&[stored(0, 2), stored(2, 1)], |_| {}), Ok(1));
    assert_eq!(check(&[stored(0, 6)], |_| {}), Err(BatchError::Offsets));
    assert_eq!(check(&[stored(i64::MAX - 9, 1)], |_| {}), Err(BatchError::Offsets));
}

#[test]
fn gaps_of_any_width_are_read_across_and_outlive_a_crash_once_flushed() {
    let all = [0, 10, 12, 1 << 40, (1 << 41) + 2].map(|offset| stored(offset, 1));
    let mut rig = Rig::new();
    rig.copy(&all[..3]).unwrap();
    assert_eq!(bytes_of(&rig.slice(5, 12, 1).unwrap()), all[1].to_bytes());
    rig.copy(&all[3..]).unwrap();
    assert!(rig.log.has_unflushed_gap());
    rig.flush().unwrap();
    assert!(!rig.log.has_unflushed_gap());
    assert_eq!(rig.reopen(SimDisk::lose_power).read_all(), all);
}

#[test]
fn an_epoch_that_wrote_nothing_gives_way_to_an_earlier_ones_batches() {
    let mut rig = Rig::new();
    rig.copy(&[stored(0, 1)]).unwrap();
    rig.log.assign_epoch_start_offset(5);
    assert_eq!(rig.log.last_epoch(), Some(1));
    rig.copy(&[stored(2, 4), stored(4, 6)]).unwrap();
    assert_eq!([1, 5].map(|epoch| rig.log.end_offset_for_epoch(epoch)), [Some((1, 2)), Some((4, 4))]);
}

#[test]
fn a_write_that_finds_no_room_leaves_no_batch_for_recovery_to_find() {
    let all: Vec<_> = (0..8).map(|n| stored(2 * n, 1)).collect();
    let mut rig = Rig::new();
    rig.disk.set_capacity(
        ROOT,
        rig.disk.space(ROOT.as_ref()).map(|space| space.total - space.available).unwrap() + 400,
    );
    assert!(is_out_of_space(&rig.copy(&all).unwrap_err()));
    assert_eq!(rig.reopen(|_| {}).read_all(), []);
}
