//! Every reader gets every acknowledged record once, at the offset that its producer was told.
//!
//! Producers retry until they are acknowledged, so there is nothing else to read.

use std::collections::BTreeSet;

use super::{History, Verdict, complaint, first_reader};

pub fn check(history: &History) -> Verdict {
    for (reader, reads) in &history.reads {
        let mut unread: BTreeSet<_> = history.acknowledged.iter().collect();
        if let Some(read) = reads.iter().find(|read| !unread.remove(read)) {
            return Err(format!("reader {reader} got {read:?} twice, or where it was not acknowledged"));
        }
        if let Some(lost) = unread.first() {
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
fn catches_an_acknowledgement_of_the_wrong_offset() {
    assert!(complaint(check, |history| history.acknowledged[2].offset = 7).contains("not acknowledged"));
}
