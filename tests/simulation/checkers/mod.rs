//! One file for each invariant, with histories that break it.

use super::history::{Commit, History, Incarnation, Placed, Value};
use super::ledger::Ledger;
use crate::wire::Uuid;
use crate::wire::messages::metadata::{
    MetadataResponse, MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};

mod commits_survive;
mod compaction_keeps_the_latest;
mod deleted_stays_deleted;
mod ends_never_go_back;
mod exactly_once;
mod in_order;
mod isrs_are_full;
mod metadata_agrees;
mod no_aborted_read;
mod no_two_owners;
mod nothing_hangs;
mod one_value_at_an_offset;
mod producer_ids_are_unique;
mod reach_the_end;
mod refused_is_never_read;
mod replicas_agree;
mod transactions_are_atomic;

/// What went wrong, if anything.
pub type Verdict = Result<(), String>;

/// Runs each checker in turn, and names the first that complains.
macro_rules! check {
    ($history:expr => $($checker:ident),*) => {
        Ok(())$(.and_then(|()| $checker::check($history).map_err(|it| format!("{}: {it}", stringify!($checker)))))*
    };
}

/// Checks a run. If its `course` got stuck, a broken invariant is reported first, as the likely cause.
pub fn judge(history: &History, course: Verdict) -> Verdict {
    check!(history =>
        one_value_at_an_offset, in_order, refused_is_never_read, ends_never_go_back, commits_survive,
        producer_ids_are_unique, no_two_owners, no_aborted_read)?;
    course?;
    has_healed(history)?;
    check!(history =>
        reach_the_end, exactly_once, replicas_agree, compaction_keeps_the_latest, deleted_stays_deleted,
        nothing_hangs, transactions_are_atomic)
}

/// Whether the brokers' latest views show a cluster that is over its faults.
pub fn has_healed(history: &History) -> Verdict {
    check!(history => isrs_are_full, metadata_agrees)
}

/// A history that keeps every invariant, for the checkers' own tests to spoil.
fn sound_history() -> History {
    let placed =
        |offset, producer, sequence| Placed { partition: 0, offset, value: Value { producer, sequence } };
    let log = vec![placed(0, 0, 0), placed(1, 1, 0), placed(2, 0, 1)];
    let commits =
        [Commit::Fetched(-1), Commit::Sent(1), Commit::Acknowledged(1), Commit::Sent(2), Commit::Fetched(1)];
    let id = Uuid::from_random(1, 1);
    History {
        sent: log.iter().map(|record| (0, record.value)).collect(),
        acknowledged: log.clone(),
        refused: vec![Value { producer: 2, sequence: 0 }],
        reads: [(0, log)].into(),
        watched_ends: [(0, vec![0, 2, 2])].into(),
        commits: [(0, commits.into())].into(),
        ownerships: Vec::new(),
        producer_ids: vec![0, 1000],
        incarnations: vec![Incarnation { id, first_offset: 0 }],
        deleted: vec![id],
        table: [(1, 7)].into(),
        ledger: Ledger::sound(),
        views: [(1, sound_view()), (2, sound_view())].into(),
        ends: [(0, 3)].into(),
        copies: [("events-0".into(), [(1, vec![4, 5]), (2, vec![4, 5])].into())].into(),
        tables: [(1, [(1, 7)].into())].into(),
    }
}

fn sound_view() -> MetadataResponse {
    let partition = MetadataResponsePartition {
        leader_id: 1,
        replica_nodes: vec![1, 2].into(),
        isr_nodes: vec![2, 1].into(),
        ..Default::default()
    };
    MetadataResponse {
        brokers: [1, 2].map(|node_id| MetadataResponseBroker { node_id, ..Default::default() }).into(),
        topics: vec![MetadataResponseTopic { partitions: vec![partition], ..Default::default() }],
        ..Default::default()
    }
}

/// What `checker` says of the sound history once `spoil` has changed it.
fn complaint(checker: fn(&History) -> Verdict, spoil: impl FnOnce(&mut History)) -> String {
    let mut history = sound_history();
    assert_eq!(judge(&history, Ok(())), Ok(()));
    spoil(&mut history);
    assert!(judge(&history, Ok(())).is_err(), "nobody asks this checker");
    checker(&history).expect_err("the checker saw nothing wrong")
}

fn first_reader(history: &mut History) -> &mut Vec<Placed> {
    history.reads.entry(0).or_default()
}

fn first_view(history: &mut History) -> &mut MetadataResponse {
    history.views.entry(1).or_default()
}
