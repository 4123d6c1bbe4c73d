//! Once the faults have stopped, all the replicas of a partition serve the same bytes.

use super::{History, Verdict, complaint};

pub fn check(history: &History) -> Verdict {
    for (partition, copies) in &history.copies {
        for ((one, ours), (other, theirs)) in copies.iter().zip(copies.iter().skip(1)) {
            if ours != theirs {
                let same = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
                return Err(format!("{partition} differs from byte {same} on brokers {one} and {other}"));
            }
        }
    }
    Ok(())
}

fn complaint_of_a_third(copy: &[u8]) -> String {
    complaint(check, |history| {
        history.copies.entry("events-0".into()).or_default().extend([(3, copy.into())])
    })
}

#[test]
fn catches_a_divergent_tail() {
    assert!(complaint_of_a_third(&[4, 6]).contains("from byte 1 on brokers 2 and 3"));
}

#[test]
fn catches_a_tail_that_only_one_has() {
    assert!(complaint_of_a_third(&[4, 5, 6]).contains("from byte 2"));
}
