//! A reader sees a partition's offsets without gaps, and each producer's records as they were sent.

use std::collections::BTreeMap;

use super::{History, Verdict, complaint, first_reader};

pub fn check(history: &History) -> Verdict {
    for (reader, reads) in &history.reads {
        let (mut offsets, mut sequences) = (BTreeMap::new(), BTreeMap::new());
        for read in reads {
            let offset = offsets.entry(read.partition).or_insert(0);
            let sequence = sequences.entry((read.partition, read.value.producer)).or_insert(0);
            if read.offset != *offset {
                return Err(format!("reader {reader} got {read:?} when offset {offset} was next"));
            }
            if read.value.sequence != *sequence {
                return Err(format!("reader {reader} got {read:?} when sequence {sequence} was next"));
            }
            *offset += 1;
            *sequence += 1;
        }
    }
    Ok(())
}

#[test]
fn catches_a_gap() {
    assert!(complaint(check, |history| first_reader(history)[2].offset = 3).contains("offset 2 was next"));
}

#[test]
fn catches_records_that_changed_places() {
    let swap = |history: &mut History| {
        let reads = first_reader(history);
        (reads[0].value, reads[2].value) = (reads[2].value, reads[0].value);
    };
    assert!(complaint(check, swap).contains("sequence 0 was next"));
}
