//! Once the faults have stopped, every last stable offset catches up and no committed offset stays pending.

use super::{History, Verdict, complaint};
use crate::simulation::ledger::Reading;

pub fn check(history: &History) -> Verdict {
    match history.ledger.readings.iter().find(|reading| reading.left > 0) {
        Some(Reading { reader, place, left, .. }) => {
            Err(format!("{reader} is stuck {left} short in {place:?}"))
        }
        None => Ok(()),
    }
}

#[test]
fn catches_a_reader_that_is_held_back() {
    assert!(complaint(check, |history| history.ledger.readings[0].left = 2).contains("2 short in Journal"));
}
