//! A lone voter, on a disk that fails in every way.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::*;
use crate::runtime::Disk;
use crate::runtime::sim::{DiskOperation, SimDisk};

const ROOT: &str = "/data";
/// Spans pages, so that a write can be torn in the middle.
const ENTRY_LEN: usize = 5000;

/// A voter whose state is the list of the bytes that its entries were filled with.
struct Node {
    quorum: Quorum,
    store: MetadataLogFile,
}

impl Node {
    fn start(disk: &Arc<SimDisk>) -> Result<Self, OpenError> {
        let (store, log) = match MetadataLogFile::open(disk.clone(), ROOT.as_ref(), 0)? {
            Some(found) => found,
            None => {
                let log = MetadataLog::after(1, Snapshot::first(vec![member(1)], Bytes::new(), 1));
                (MetadataLogFile::create(disk.clone(), ROOT.as_ref(), &log, 0)?, log)
            }
        };
        Ok(Self { quorum: Quorum::new(log, member(1)).unwrap(), store })
    }

    fn add(&mut self, value: u8) -> Result<(), WriteError> {
        self.quorum.propose(vec![value; ENTRY_LEN].into()).unwrap();
        let write = self.quorum.next_write().unwrap();
        self.store.write(1, write, 0).inspect_err(|_| self.quorum.abandon_write().unwrap())?;
        self.quorum.finish_write().unwrap();
        Ok(())
    }

    fn snapshot(&mut self) -> Result<(), WriteError> {
        let image: Vec<_> = self.values().into_iter().flat_map(|value| [value; ENTRY_LEN]).collect();
        self.quorum.compact(self.quorum.log().commit_index(), image.into());
        self.store.replace(self.quorum.log(), 0)
    }

    fn values(&self) -> Vec<u8> {
        let image = image_of(self.quorum.log());
        let chunks = image.chunks(ENTRY_LEN);
        chunks.inspect(|chunk| assert!(*chunk == [chunk[0]; ENTRY_LEN])).map(|chunk| chunk[0]).collect()
    }

    fn term(&self) -> u64 {
        self.quorum.log().state.term
    }
}

fn empty_disk(seed: u64) -> Arc<SimDisk> {
    let disk = SimDisk::new(seed);
    disk.create_dir_all(ROOT.as_ref()).unwrap();
    disk.sync_dir("/".as_ref()).unwrap();
    disk
}

fn node_with(values: &[u8]) -> (Arc<SimDisk>, Node) {
    let disk = empty_disk(0);
    let mut node = Node::start(&disk).unwrap();
    values.iter().for_each(|&value| node.add(value).unwrap());
    (disk, node)
}

fn path() -> PathBuf {
    Path::new(ROOT).join(DIRECTORY).join(FILE_NAME)
}

/// Creates a log, adds to it and takes snapshots, until the disk stops it. Returns what was acknowledged.
fn work(disk: &Arc<SimDisk>) -> Vec<u8> {
    let Ok(mut node) = Node::start(disk) else { return Vec::new() };
    let mut acknowledged = Vec::new();
    for value in 0..5 {
        if node.add(value).is_err() {
            break;
        }
        acknowledged.push(value);
        if value % 2 == 1 && node.snapshot().is_err() {
            break;
        }
    }
    acknowledged
}

#[test]
fn a_crash_at_any_file_operation_loses_nothing_acknowledged_and_invents_nothing() {
    for seed in 0..20 {
        for changes in 0.. {
            let disk = empty_disk(seed);
            disk.crash_after(changes);
            let acknowledged = work(&disk);
            if !disk.has_crashed() {
                assert_eq!(acknowledged.len(), 5);
                break;
            }
            if seed % 2 == 0 {
                disk.lose_power()
            } else {
                disk.restart()
            }

            let case = format!("seed {seed}, after {changes} changes");
            let mut node = Node::start(&disk).expect(&case);
            let mut seen = node.values();
            let in_doubt = [acknowledged.len() as u8];
            assert!(seen == acknowledged || seen == [&acknowledged[..], &in_doubt].concat(), "{case}");

            // What a start has shown must last, even if it was found only in the page cache.
            if seed % 4 < 2 {
                node.add(99).unwrap();
                seen.push(99);
            }
            disk.lose_power();
            assert_eq!(Node::start(&disk).expect(&case).values(), seen, "{case}");
        }
    }
}

#[test]
fn a_sole_voter_leads_at_once_in_a_new_term_for_one_sync() {
    let (disk, node) = node_with(&[1]);
    let (term, syncs) = (node.term(), disk.count(DiskOperation::Sync));
    let mut node = Node::start(&disk).unwrap();
    node.add(2).unwrap();
    assert_eq!((node.term(), disk.count(DiskOperation::Sync)), (term + 1, syncs + 1));
    assert!(node.quorum.next_write().is_none());
}

#[test]
fn a_torn_or_zero_filled_tail_is_cut() {
    for tail in
        [&[0; 4096][..], &[0xff; 3], b"not a batch, but long enough to be taken for the header of one"]
    {
        let (disk, _) = node_with(&[1, 2]);
        let whole = disk.read(&path()).unwrap();
        disk.write(&path(), &[&whole[..], tail].concat()).unwrap();
        let mut node = Node::start(&disk).unwrap();
        assert!(disk.read(&path()).unwrap().len() < whole.len() + 100);
        node.add(3).unwrap();
        assert_eq!(Node::start(&disk).unwrap().values(), [1, 2, 3]);
    }
}

#[test]
fn a_flipped_byte_is_harmless_or_refused_with_the_file_untouched() {
    let (disk, _) = node_with(&[1, 2]);
    let whole = disk.read(&path()).unwrap();
    let is_filler = |at: usize| whole[at..].starts_with(&[1; 8]) || whole[at..].starts_with(&[2; 8]);
    for position in (0..whole.len()).filter(|&at| at % 1000 == 0 || !is_filler(at)) {
        let file = disk.write(&path(), &whole).unwrap();
        file.write_at(position as u64, &[IoSlice::new(&[!whole[position]])]).unwrap();
        let corrupt = disk.read(&path()).unwrap();
        match Node::start(&disk) {
            // The last seal, or a batch's leader epoch, which nothing reads.
            Ok(node) => assert_eq!(node.values(), [1, 2], "byte {position}"),
            Err(OpenError::Corrupt(..)) => assert_eq!(disk.read(&path()).unwrap(), corrupt),
            Err(error) => panic!("byte {position}: {error}"),
        }
    }
}

#[test]
fn an_emptied_file_is_not_taken_for_a_new_cluster() {
    let (disk, _) = node_with(&[1]);
    disk.write(&path(), &[]).unwrap();
    assert!(matches!(Node::start(&disk), Err(OpenError::Corrupt(..))));
}

#[test]
fn a_full_disk_refuses_writes_and_snapshots_until_there_is_room() {
    let (disk, mut node) = node_with(&[1]);
    let before = disk.read(&path()).unwrap();
    disk.set_capacity(ROOT, before.len() as u64 + 100);
    assert!(matches!(node.add(2), Err(WriteError::Refused(_))));
    assert!(matches!(node.snapshot(), Err(WriteError::Refused(_))));
    assert!(!node.store.has_failed());
    assert_eq!(disk.read(&path()).unwrap(), before);
    assert_eq!(disk.space(ROOT.as_ref()).unwrap().available, 100);
    assert_eq!(Node::start(&disk).unwrap().values(), [1]);

    disk.set_capacity(ROOT, 1 << 20);
    node.add(3).unwrap();
    disk.lose_power();
    assert_eq!(Node::start(&disk).unwrap().values(), [1, 3]);
}

#[test]
fn a_failed_sync_is_final() {
    let (disk, mut node) = node_with(&[1]);
    disk.fail(DiskOperation::Sync, ROOT, 1);
    assert!(matches!(node.add(2), Err(WriteError::Unknown(_))));
    assert!(matches!(node.add(3), Err(WriteError::Refused(_))));
    assert!(node.snapshot().is_err() && node.store.has_failed());
}

#[test]
fn a_snapshot_does_not_call_for_another_however_low_the_limit() {
    let (_, mut node) = node_with(&[1]);
    assert!(node.store.wants_snapshot(1));
    node.snapshot().unwrap();
    assert!(!node.store.wants_snapshot(1));
}

#[test]
fn a_snapshot_that_fails_at_any_step_does_not_call_for_another() {
    for operations in 0..8 {
        let (disk, mut node) = node_with(&[1; 20]);
        disk.crash_after(operations);
        let outcome = node.snapshot();
        assert!(!node.store.wants_snapshot(1), "after {operations} operations: {outcome:?}");
    }
}

#[test]
fn snapshots_keep_the_file_bounded_and_the_indexes_rising() {
    let (disk, mut node) = node_with(&[]);
    for _ in 0..200 {
        node.add(1).unwrap();
        if node.store.wants_snapshot(u64::MAX) {
            node.quorum.compact(node.quorum.log().commit_index(), Bytes::new());
            node.store.replace(node.quorum.log(), 0).unwrap();
        }
        assert!(disk.read(&path()).unwrap().len() < 300 << 10);
    }
    assert_eq!(Node::start(&disk).unwrap().quorum.log().commit_index(), 202);
}

#[test]
fn a_later_entry_displaces_the_tail_from_its_index_on() {
    let (disk, mut node) = node_with(&[1, 2, 3]);
    let state = format::HardState { term: 3, vote: 0, commit: 3 };
    let entries = vec![Entry { index: 4, term: 3, records: vec![9; ENTRY_LEN].into(), members: None }];
    node.store.write(1, RaftWrite { snapshot: None, state, entries }, 0).unwrap();
    assert_eq!(Node::start(&disk).unwrap().values(), [1, 9]);
}

#[test]
fn a_snapshot_from_the_leader_replaces_the_file_and_keeps_the_disks_name() {
    let (disk, mut node) = node_with(&[1, 2]);
    let snapshot =
        Snapshot { index: 50, ..Snapshot::first(vec![member(1), member(2)], vec![9; ENTRY_LEN].into(), 1) };
    let state = format::HardState { term: 4, vote: 2, commit: 50 };
    node.store
        .write(1, RaftWrite { snapshot: Some(snapshot), state: state.clone(), entries: Vec::new() }, 0)
        .unwrap();
    disk.lose_power();
    let node = Node::start(&disk).unwrap();
    assert_eq!((node.values(), &node.quorum.log().state, node.quorum.me().raft_id), (vec![9], &state, 1));
}
