//! A deleted topic does not come back, and leaves no record to the next one of its name.

use std::collections::BTreeSet;

use super::{History, Incarnation, Verdict, complaint, first_view};

pub fn check(history: &History) -> Verdict {
    let mut deleted = BTreeSet::new();
    let deleted_again = history.deleted.iter().copied().find(|id| !deleted.insert(*id));
    let mut listed = history.views.values().flat_map(|view| &view.topics).map(|topic| topic.topic_id);
    if let Some(id) = deleted_again.or(listed.find(|id| deleted.contains(id))) {
        return Err(format!("topic {id} came back"));
    }
    match history.incarnations.iter().find(|topic| topic.first_offset != 0) {
        Some(Incarnation { id, first_offset }) => {
            Err(format!("topic {id} began with {first_offset} records in it"))
        }
        None => Ok(()),
    }
}

#[test]
fn catches_a_topic_that_had_to_be_deleted_twice() {
    assert!(complaint(check, |history| history.deleted.extend_from_within(..)).contains("came back"));
}

#[test]
fn catches_a_topic_that_is_still_listed() {
    let list = |history: &mut History| first_view(history).topics[0].topic_id = history.deleted[0];
    assert!(complaint(check, list).contains("came back"));
}

#[test]
fn catches_an_inherited_log() {
    assert!(complaint(check, |history| history.incarnations[0].first_offset = 3).contains("3 records"));
}
