//! Each replica of a compacted topic has every key's latest value, and no key that was deleted.

use super::{History, Verdict, complaint};

pub fn check(history: &History) -> Verdict {
    match history.tables.iter().find(|(_, table)| **table != history.table) {
        Some((broker, table)) => Err(format!("broker {broker} has {table:?}, not {:?}", history.table)),
        None => Ok(()),
    }
}

#[test]
fn catches_a_replica_that_missed_a_tombstone() {
    assert!(complaint(check, |history| history.table.clear()).contains("has {1: 7}, not {}"));
}

#[test]
fn catches_a_lost_value() {
    assert!(complaint(check, |history| history.table = [(1, 8)].into()).contains("not {1: 8}"));
}
