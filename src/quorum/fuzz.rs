//! Fuzzes the metadata log's file, from its bytes to a running quorum and an image.

use std::path::Path;

use super::format::HardState;
use super::{
    DIRECTORY, Entry, FILE_NAME, Member, Members, MetadataLog, MetadataLogFile, Quorum, RaftWrite, Snapshot,
};
use crate::fuzz::Parser;
use crate::metadata::fuzz::{assert_survives_a_snapshot, examples};
use crate::metadata::{Image, records};
use crate::runtime::Disk;
use crate::runtime::sim::SimDisk;
use crate::wire::batch::fuzz::records::{from_records, to_records};
use crate::wire::batch::fuzz::{seal, unseal};

/// Batches, which may be torn or corrupt.
pub const FILE: Parser = Parser { check: |input| check(&seal(input)), seeds: || seeds(unseal) };
/// Records, in batches that are sound.
pub const RECORDS: Parser =
    Parser { check: |input| check(&from_records(input)), seeds: || seeds(to_records) };

const ROOT: &str = "/";

fn check(file: &[u8]) -> bool {
    let disk = SimDisk::new(0);
    let path = Path::new(ROOT).join(DIRECTORY).join(FILE_NAME);
    disk.create_dir_all(Path::new(DIRECTORY)).and_then(|()| disk.write(&path, file)).unwrap();
    let open = || MetadataLogFile::open(disk.clone(), Path::new(ROOT), 0).map(Option::unwrap);
    let Ok((mut store, log)) = open() else {
        assert_eq!(disk.read(&path).unwrap(), file, "a corrupt log is left as it is");
        return false;
    };
    assert_eq!(open().unwrap().1, log, "a repair changes nothing that was read");
    store.replace(&log, 0).unwrap();
    assert_eq!(open().unwrap().1, log, "nor does writing it anew");

    let (snapshot, entries) = log.since(0);
    let parts = snapshot
        .map(|snapshot| &snapshot.image)
        .into_iter()
        .chain(entries.iter().map(|entry| &entry.records));
    let mut image = Image::default();
    let is_replayed = parts.cloned().try_for_each(|records| image.replay_encoded(records)).is_ok();
    assert_survives_a_snapshot(&image);
    Quorum::new(log, Member::default()).is_ok() && is_replayed
}

fn seeds(to_input: fn(&[u8]) -> Vec<u8>) -> Vec<Vec<u8>> {
    [1, 3].map(|voters| to_input(&example(voters))).into()
}

fn example(voters: u64) -> Vec<u8> {
    let members = |ids: std::ops::RangeInclusive<u64>| {
        ids.map(|raft_id| Member { raft_id, node_id: raft_id as i32, ..Member::default() }).collect()
    };
    let mut image = Image::default();
    let mut fitting = Vec::from_iter(examples().into_iter().filter(|record| image.replay(record).is_ok()));
    let later = records::encode(fitting.split_off(3));
    let log = MetadataLog::after(1, Snapshot::first(members(1..=voters), records::encode(fitting), 9));
    let joined = Members { voters: members(1..=voters), learners: members(7..=7) };
    let entries = vec![
        Entry { index: 2, term: 2, records: later, members: None },
        Entry { index: 3, term: 2, members: Some(joined), ..Entry::default() },
    ];
    let disk = SimDisk::new(0);
    let mut store = MetadataLogFile::create(disk.clone(), Path::new(ROOT), &log, 0).unwrap();
    store
        .write(1, RaftWrite { snapshot: None, state: HardState { term: 2, vote: 1, commit: 2 }, entries }, 0)
        .unwrap();
    disk.read(&Path::new(DIRECTORY).join(FILE_NAME)).unwrap()
}
