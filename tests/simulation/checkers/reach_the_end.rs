//! Once the faults have stopped, every reader gets to the end of every partition.
//!
//! Readers are given less time than their fetches may wait, so a missed wake-up fails here.

use super::{History, Verdict, complaint, first_reader};

pub fn check(history: &History) -> Verdict {
    for (reader, reads) in &history.reads {
        for (&partition, &end) in &history.ends {
            let position =
                reads.iter().rfind(|read| read.partition == partition).map_or(0, |read| read.offset + 1);
            if position != end {
                return Err(format!(
                    "reader {reader} is at {position} in partition {partition}, which ends at {end}"
                ));
            }
        }
    }
    Ok(())
}

#[test]
fn catches_a_stalled_reader() {
    assert!(complaint(check, |history| first_reader(history).clear()).contains("is at 0"));
}

#[test]
fn catches_a_log_that_shrank_behind_a_reader() {
    assert!(complaint(check, |history| history.ends = [(0, 2)].into()).contains("ends at 2"));
}
