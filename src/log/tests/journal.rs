//! What a replay restores, and what it must not. `crashes.rs` interrupts every step.

use super::*;

const JOURNAL_DIR: &str = "/data/millrace.journal";

/// The newest journal file.
fn journal_file(disk: &SimDisk) -> Arc<dyn File> {
    let numbers =
        disk.list(JOURNAL_DIR.as_ref()).unwrap().into_iter().filter_map(|file| file.name.parse::<u64>().ok());
    disk.open(format!("{JOURNAL_DIR}/{}", numbers.max().unwrap()).as_ref()).unwrap()
}

/// As a loss of power may, if nothing in the partition's directory was synced.
fn lose_partition(disk: &SimDisk) {
    super::super::files::remove_flat(disk, "/data/topic-0".as_ref()).unwrap();
}

impl Rig {
    fn append_journaled(&mut self, count: usize) -> Vec<Batch> {
        let append = |_| {
            let appended = self.append(batch(&[1], b"a value"), 0).unwrap();
            self.sync_by_journal(id(0)).unwrap();
            appended
        };
        (0..count).map(append).collect()
    }
}

/// Makes 40 logs of one record, and puts them in one block. Returns the journal file and its limits.
fn journal_many_logs(dir: &Arc<LogDir>, disk: &SimDisk) -> (JournalFile, JournalLimits) {
    let limits = JournalLimits::new(1 << 17, 1).unwrap();
    let mut file = dir.take_journal_file(limits, 9).unwrap();
    let mut buffer = AlignedBuffer::zeroed(limits.file_bytes);
    let mut block = JournalBlock::new(&mut file, &mut buffer);
    let syncs = disk.count(DiskOperation::Sync);
    for mut log in many_logs(dir) {
        log.append(&mut batch(&[1], b"a value"), 0, NOW).unwrap();
        block.add(&mut log, id(0)).unwrap();
    }
    block.seal().unwrap().run().0.unwrap();
    assert_eq!(disk.count(DiskOperation::Sync), syncs + 1);
    (file, limits)
}

fn many_logs(dir: &Arc<LogDir>) -> impl Iterator<Item = Log> {
    (0..40).map(|index| dir.open_log(&name(index), id(0), CONFIG, &mut HeaderDigest::default(), NOW).unwrap())
}

fn assert_many_logs_survive(disk: &Arc<SimDisk>) {
    disk.lose_power();
    assert!(many_logs(&open_dir(disk).unwrap()).all(|log| log.end_offset().0 == 1));
    assert!(disk.list(JOURNAL_DIR.as_ref()).is_err());
}

#[test]
fn one_write_makes_many_new_logs_durable() {
    for disk in (0..8).map(SimDisk::new) {
        journal_many_logs(&open_dir(&disk).unwrap(), &disk);
        assert_many_logs_survive(&disk);
    }
}

#[test]
fn a_checkpoint_syncs_many_segments_in_turn_unless_it_is_waited_for() {
    for (seed, is_waited_for) in (0..8).zip([false, true].into_iter().cycle()) {
        let disk = SimDisk::new(seed);
        let dir = open_dir(&disk).unwrap();
        let (mut file, limits) = journal_many_logs(&dir, &disk);
        let syncs = disk.count(DiskOperation::Sync);
        if is_waited_for {
            dir.checkpoint_journal().unwrap();
        }
        while dir.has_journal_entries() {
            dir.return_journal_file(file, limits).unwrap();
            file = dir.take_journal_file(limits, 9).unwrap();
        }
        assert_eq!(disk.count(DiskOperation::Sync) - syncs < 80, is_waited_for);
        assert_many_logs_survive(&disk);
    }
}

#[test]
fn the_journal_stays_within_its_size_and_its_files_are_reused() {
    let mut rig = Rig::new();
    let all = rig.append_journaled(400);
    let files = rig.disk.list(JOURNAL_DIR.as_ref()).unwrap().len() - 1;
    assert!((2..=JOURNAL_BYTES as usize / journal_limits().file_bytes).contains(&files), "{files} files");
    assert_eq!(rig.reopen(SimDisk::lose_power).read_all(), all);
}

#[test]
fn a_clean_shutdown_leaves_no_journal_and_loses_nothing_of_a_log_that_was_not_flushed() {
    let mut rig = Rig::new();
    let all = rig.append_journaled(3);
    rig.log.dir().mark_clean_shutdown(0).unwrap();
    assert!(rig.disk.list(JOURNAL_DIR.as_ref()).is_err());
    assert_eq!(rig.reopen(SimDisk::lose_power).read_all(), all);
}

#[test]
fn a_write_that_a_truncation_overtakes_brings_nothing_back() {
    let mut rig = Rig::new();
    let mut all = rig.append_journaled(1);
    rig.append(batch(&[1], b"truncated"), 0).unwrap();
    let mut buffer = AlignedBuffer::zeroed(journal_limits().file_bytes);
    let mut block = JournalBlock::new(rig.journal.as_mut().unwrap(), &mut buffer);
    let point = block.add(&mut rig.log, id(0)).unwrap();
    let write = block.seal().unwrap();

    let mut rig = rig.truncate(1).unwrap();
    rig.log.synced(point, write.run().0).unwrap();
    assert!(rig.log.durable_offset().0 <= 1);
    all.extend(rig.append_journaled(1));
    assert_eq!(rig.reopen(SimDisk::lose_power).read_all(), all);
}

#[test]
fn a_corrupt_block_costs_only_what_the_segments_lack_too() {
    for (is_segment_lost, expected) in [(false, 3), (true, 1)] {
        let mut rig = Rig::new();
        let all = rig.append_journaled(3);
        let rig = rig.reopen(|disk| {
            // In the second block.
            journal_file(disk).write_at(300, &[IoSlice::new(b"rot")]).unwrap();
            if is_segment_lost {
                lose_partition(disk);
            }
        });
        assert_eq!(rig.read_all(), all[..expected]);
    }
}

#[test]
fn one_copy_of_the_head_is_enough() {
    for position in [0, 4096] {
        let mut rig = Rig::new();
        let all = rig.append_journaled(3);
        let rig = rig.reopen(|disk| {
            let head = disk.open(format!("{JOURNAL_DIR}/head").as_ref()).unwrap();
            head.write_at(position + 10, &[IoSlice::new(b"rot")]).unwrap();
            lose_partition(disk);
        });
        assert_eq!(rig.read_all(), all);
    }
}

#[test]
fn a_flushed_log_that_has_gone_counts_as_lost_and_is_not_made_up() {
    let mut rig = Rig::new();
    rig.append_journaled(1);
    rig.flush().unwrap();
    rig.append_journaled(1);
    rig.disk.restart();
    lose_partition(&rig.disk);
    assert!(open_dir(&rig.disk).unwrap().has_lost(&name(0)));
}

#[test]
fn a_failed_checkpoint_fails_the_directory_and_voids_nothing() {
    let mut rig = Rig::new();
    let all = rig.append_journaled(3);
    rig.disk.fail(DiskOperation::Sync, path(FileKind::Log, 0), 1);
    assert!(rig.log.dir().checkpoint_journal().is_err() && rig.log.dir().checkpoint_journal().is_err());
    assert_eq!(rig.reopen(SimDisk::lose_power).read_all(), all);
}

#[test]
fn a_checkpoint_that_cannot_open_a_file_is_made_up_for_by_the_next() {
    for seed in 0..8 {
        let mut rig = Rig::open(&SimDisk::new(seed), id(0)).unwrap();
        let all = rig.append_journaled(3);
        rig.disk.fail(DiskOperation::Read, "/data/topic-0/partition.metadata", 1);
        assert!(rig.log.dir().checkpoint_journal().is_err());
        rig.log.dir().checkpoint_journal().unwrap();
        assert!(!rig.log.dir().has_journal_entries());
        assert_eq!(rig.reopen(SimDisk::lose_power).read_all(), all);
    }
}

#[test]
fn a_log_that_was_removed_by_hand_holds_up_no_checkpoint() {
    let mut rig = Rig::new();
    rig.append_journaled(1);
    lose_partition(&rig.disk);
    rig.log.dir().checkpoint_journal().unwrap();
    assert!(!rig.log.dir().has_journal_entries());
}

#[test]
fn the_journal_leaves_a_nearly_full_disk_its_room() {
    let mut rig = Rig::new();
    rig.disk.set_capacity(ROOT, 60_000);
    let all = rig.append_journaled(60);
    assert!(rig.disk.list(JOURNAL_DIR.as_ref()).unwrap().len() <= 4);
    assert_eq!(rig.reopen(SimDisk::lose_power).read_all(), all);
}

#[test]
fn large_and_evicted_records_bypass_the_journal() {
    let mut rig = Rig::new();
    rig.append_journaled(1);
    rig.append(batch(&[1], b"evicted"), 0).unwrap();
    rig.disk.evict_all();
    let mut buffer = AlignedBuffer::zeroed(journal_limits().file_bytes);
    let mut block = JournalBlock::new(rig.journal.as_mut().unwrap(), &mut buffer);
    assert_eq!(block.add(&mut rig.log, id(0)).err(), Some(JournalRefusal::Bypass));
    assert!(block.seal().is_none() && rig.log.suits_journal());

    rig.append(batch(&[1], &[0; 200_000]), 0).unwrap();
    assert!(!rig.log.suits_journal());
}

#[test]
fn a_sync_covers_the_segments_that_a_running_flush_is_deleting() {
    for seed in 0..8 {
        let mut rig = Rig::open(&SimDisk::new(seed), id(0)).unwrap();
        rig.append(batch(&[1], b"deleted"), 0).and_then(|_| rig.roll()).unwrap();
        rig.log.increment_start_offset(1);
        let _running = rig.begin_flush();
        let kept = rig.append_journaled(1);
        assert_eq!(rig.reopen(SimDisk::lose_power).read_all().last(), kept.last());
    }
}
