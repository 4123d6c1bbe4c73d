//! An error which says that nothing was written is true.

use super::{History, Verdict, complaint};

pub fn check(history: &History) -> Verdict {
    match history.reads.values().flatten().find(|read| history.refused.contains(&read.value)) {
        Some(read) => Err(format!("{read:?} was read, and its producer was refused")),
        None => Ok(()),
    }
}

#[test]
fn catches_a_definite_error_for_a_write_that_happened() {
    let refuse = |history: &mut History| history.refused.push(history.acknowledged.remove(1).value);
    assert!(complaint(check, refuse).contains("offset: 1"));
}
