//! If a commit was acknowledged, or anybody has read any of it, every reader gets all of it, once.
//!
//! In a compacted partition, that means the last committed write to each key.

use std::collections::{BTreeMap, BTreeSet};

use super::{History, Verdict, complaint};
use crate::simulation::ledger::{Found, Ledger, Outcome, Place, Reading};

pub fn check(History { ledger, .. }: &History) -> Verdict {
    let committed = committed(ledger);
    for reading @ Reading { reader, place, .. } in &ledger.readings {
        let due = committed.iter().flat_map(|&transaction| {
            let here = ledger.attempts[transaction].writes.iter().filter(move |(at, _)| at == place);
            here.map(move |&(_, key)| Found { transaction, key })
        });
        let (due, found) = (summed_up(*place, due), summed_up(*place, ledger.judged(reading)));
        if let Some(missing) = due.iter().find(|it| !found.contains(it)) {
            return Err(format!("{reader} lacks {missing:?} in {place:?}"));
        }
        if found != due {
            return Err(format!("{reader} has too much in {place:?}: {found:?}, not {due:?}"));
        }
    }
    Ok(())
}

fn committed(ledger: &Ledger) -> BTreeSet<usize> {
    let attempts = ledger.attempts.iter().enumerate();
    let acknowledged = attempts.filter(|(_, it)| it.is_atomic && it.outcome == Outcome::Committed);
    let read = ledger.readings.iter().flat_map(|reading| ledger.judged(reading));
    acknowledged.map(|(number, _)| number).chain(read.map(|found| found.transaction)).collect()
}

/// Sorted, because the transactions of different producers interleave.
fn summed_up(place: Place, writes: impl Iterator<Item = Found>) -> Vec<Found> {
    let mut writes: Vec<_> = writes.collect();
    if place == Place::Balances {
        let latest: BTreeMap<_, _> = writes.iter().map(|found| (found.key, *found)).collect();
        writes = latest.into_values().collect();
    }
    writes.sort();
    writes
}

#[test]
fn catches_half_a_transaction_whose_outcome_was_unknown() {
    for at in 0..3 {
        let text =
            complaint(check, |history| history.ledger.readings[at].found.retain(|it| it.transaction != 1));
        assert!(text.contains("lacks Found { transaction: 1"), "{text}");
    }
}

#[test]
fn catches_a_commit_that_is_lost_whole() {
    let text = complaint(check, |history| history.ledger.attempts[3].outcome = Outcome::Committed);
    assert!(text.contains("lacks Found { transaction: 3"), "{text}");
}

#[test]
fn catches_a_record_that_is_there_twice() {
    let text = complaint(check, |history| history.ledger.readings[0].found.extend_from_within(..1));
    assert!(text.contains("too much"), "{text}");
}
