//! All the producers and readers that have heard of an offset agree on what is there.

use std::collections::BTreeMap;

use super::{History, Verdict, complaint, first_reader};

pub fn check(history: &History) -> Verdict {
    let mut values = BTreeMap::new();
    for record in history.acknowledged.iter().chain(history.reads.values().flatten()) {
        let first = *values.entry((record.partition, record.offset)).or_insert(record.value);
        if first != record.value {
            return Err(format!("{record:?} is where {first:?} was"));
        }
    }
    Ok(())
}

#[test]
fn catches_an_offset_that_was_acknowledged_twice() {
    assert!(complaint(check, |history| history.acknowledged[2].offset = 1).contains("is where"));
}

#[test]
fn catches_a_record_that_was_replaced() {
    assert!(complaint(check, |history| first_reader(history)[1].value.producer = 9).contains("is where"));
}
