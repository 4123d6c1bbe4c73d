//! No producer id is given out twice.

use std::collections::BTreeSet;

use super::{History, Verdict, complaint};

pub fn check(history: &History) -> Verdict {
    let mut given = BTreeSet::new();
    match history.producer_ids.iter().find(|id| !given.insert(**id)) {
        Some(id) => Err(format!("two producers have the id {id}")),
        None => Ok(()),
    }
}

#[test]
fn catches_a_block_that_was_used_again() {
    assert!(complaint(check, |history| history.producer_ids.push(1000)).contains("1000"));
}
