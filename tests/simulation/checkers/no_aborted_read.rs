//! No reader of committed data gets a record or an offset of a transaction that was aborted.

use super::{History, Verdict, complaint};
use crate::simulation::ledger::{Found, Outcome, Reading};

pub fn check(History { ledger, .. }: &History) -> Verdict {
    for reading @ Reading { reader, place, .. } in &ledger.readings {
        let is_aborted = |found: &Found| ledger.attempts[found.transaction].outcome == Outcome::Aborted;
        if let Some(found) = ledger.judged(reading).find(is_aborted) {
            return Err(format!("{reader} has {found:?} in {place:?}"));
        }
    }
    Ok(())
}

#[test]
fn catches_an_aborted_record_or_offset() {
    for (at, place) in ["Journal", "Balances", "Offsets"].into_iter().enumerate() {
        let aborted = Found { transaction: 2, key: 0 };
        assert!(complaint(check, |history| history.ledger.readings[at].found.push(aborted)).contains(place));
    }
}
