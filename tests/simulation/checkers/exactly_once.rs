//! Every reader gets every acknowledged record, at the offset that its producer was told. It gets no record
//! twice, and none that nobody sent.

use std::collections::BTreeSet;

use super::{History, Verdict, complaint, first_reader};

pub fn check(history: &History) -> Verdict {
    for (reader, reads) in &history.reads {
        let mut unread = history.sent.clone();
        if let Some(read) = reads.iter().find(|read| !unread.remove(&(read.partition, read.value))) {
            return Err(format!("reader {reader} got {read:?} twice, or though nobody sent it"));
        }
        let reads: BTreeSet<_> = reads.iter().collect();
        if let Some(lost) = history.acknowledged.iter().find(|record| !reads.contains(record)) {
            return Err(format!("reader {reader} never got {lost:?}"));
        }
    }
    Ok(())
}

#[test]
fn catches_a_lost_record() {
    assert!(complaint(check, |history| first_reader(history).truncate(2)).contains("never got"));
}

#[test]
fn catches_a_duplicate() {
    assert!(complaint(check, |history| first_reader(history).extend_from_within(..1)).contains("twice"));
}

#[test]
fn catches_an_invented_record() {
    assert!(complaint(check, |history| history.sent.clear()).contains("nobody sent"));
}

#[test]
fn catches_an_acknowledgement_of_the_wrong_offset() {
    assert!(complaint(check, |history| history.acknowledged[2].offset = 7).contains("never got"));
}
