//! A deleted topic does not come back, and leaves no record to the next one of its name.

use std::collections::BTreeSet;

use super::{History, Incarnation, Verdict, complaint};

pub fn check(history: &History) -> Verdict {
    let mut deleted = BTreeSet::new();
    for &Incarnation { id, first_offset } in &history.incarnations {
        if !deleted.insert(id) {
            return Err(format!("topic {id} came back"));
        }
        if first_offset != 0 {
            return Err(format!("topic {id} began with {first_offset} records in it"));
        }
    }
    Ok(())
}

#[test]
fn catches_a_topic_that_came_back() {
    assert!(complaint(check, |history| history.incarnations.extend_from_within(..)).contains("came back"));
}

#[test]
fn catches_an_inherited_log() {
    assert!(complaint(check, |history| history.incarnations[0].first_offset = 3).contains("3 records"));
}
