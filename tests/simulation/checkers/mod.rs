//! One file for each invariant, with histories that break it.

mod commits_survive;
mod deleted_stays_deleted;
mod exactly_once;
mod in_order;
mod reach_the_end;

use super::history::{Commit, History, Incarnation, Placed, Value};
use crate::wire::Uuid;

/// What went wrong, if anything.
pub type Verdict = Result<(), String>;

pub fn check(history: &History) -> Verdict {
    in_order::check(history)?;
    reach_the_end::check(history)?;
    exactly_once::check(history)?;
    commits_survive::check(history)?;
    deleted_stays_deleted::check(history)
}

/// A history that keeps every invariant, for the checkers' own tests to spoil.
fn sound_history() -> History {
    let placed =
        |offset, producer, sequence| Placed { partition: 0, offset, value: Value { producer, sequence } };
    let log = vec![placed(0, 0, 0), placed(1, 1, 0), placed(2, 0, 1)];
    let commits =
        [Commit::Fetched(-1), Commit::Sent(1), Commit::Acknowledged(1), Commit::Sent(2), Commit::Fetched(1)];
    History {
        acknowledged: log.clone(),
        reads: [(0, log)].into(),
        ends: [(0, 3)].into(),
        commits: [(0, commits.into())].into(),
        incarnations: vec![Incarnation { id: Uuid::from_random(1, 1), first_offset: 0 }],
    }
}

/// What `checker` says of the sound history once `spoil` has changed it.
fn complaint(checker: fn(&History) -> Verdict, spoil: impl FnOnce(&mut History)) -> String {
    let mut history = sound_history();
    assert_eq!(check(&history), Ok(()));
    spoil(&mut history);
    checker(&history).expect_err("the checker saw nothing wrong")
}

fn first_reader(history: &mut History) -> &mut Vec<Placed> {
    history.reads.entry(0).or_default()
}
