//! What clients may hear before the log has it, and what survives a restart.

use super::fixture::*;
use crate::coordinator::CoordinatorLoader;
use crate::coordinator::group::load::LoadedState;
use crate::wire::batch::{BatchBuilder, Compression};

#[test]
fn nobody_hears_of_an_offset_before_it_commits() {
    let mut s = GroupFixture::stable(&["a"]);
    s.log_stalled = true;
    s.commit("a", &[("t", 0, 1)]);
    s.fetch_all();
    s.commit("a", &[("t", 0, 2)]);
    s.heartbeat("a");
    s.hear(&["a: ok"]);
    let batches = s.log.len();
    s.resume_log();
    s.hear(&["a: ok", "fetch: t0=1", "a: ok"]);
    assert_eq!(s.log.len(), batches + 1, "commits that wait together share a batch");
}

#[test]
fn an_answer_waits_for_the_batch_in_flight_and_no_other_overtakes_it() {
    let mut s = GroupFixture::new(&[]);
    s.log_stalled = true;
    s.commit("x", &[("t", 0, 1)]);
    assert!(s.coordinator.take_batch().is_some());
    s.fetch_all();
    s.commit("y", &[("t", 0, 2)]);
    s.resume_log();
    s.hear(&[]);
    assert!(s.log.is_empty());
    s.coordinator.output().committed();
    s.resume_log();
    s.hear(&["x: ok", "fetch: t0=1", "y: ok"]);
}

#[test]
fn an_assignment_that_never_commits_is_never_heard() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.join("a");
    s.join("b");
    s.skip_answers();
    s.log_stalled = true;
    s.sync("a");
    s.sync("b");
    s.restart();
    s.heartbeat("b");
    s.hear(&["b: IllegalGeneration"]);
}

#[test]
fn a_stable_group_and_its_offsets_carry_on_after_a_restart() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.commit_with("a", &[("t", 0, 5), ("u", 1, 6)], |commit| {
        let partition = &mut commit.request.topics[0].partitions[0];
        (partition.committed_leader_epoch, partition.committed_metadata) = (7, Some("note".into()));
    });
    s.restart();
    s.sync("b");
    s.join("b");
    s.fetch_all();
    s.hear(&[
        "a: ok ok",
        "b: assignment b",
        "b: generation 1 of range, follow a",
        "fetch: t0=5@7(note) u1=6",
    ]);
    s.pass_alive(SESSION, &["b"]);
    s.describe();
    s.hear(&["describe: PreparingRebalance [b]"]);
}

#[test]
fn what_no_batch_can_hold_is_refused_and_leaves_no_trace() {
    let mut s = GroupFixture::stable(&["a"]);
    s.limit_batches(500);
    s.commit_with("a", &[("t", 0, 1), ("t", 1, 1)], |commit| {
        commit.request.topics[1].partitions[0].committed_metadata = Some("x".repeat(500).into());
    });
    s.fetch_all();
    s.hear(&["a: UnknownServerError UnknownServerError", "fetch: "]);
    s.join("a");
    s.skip_answers();
    s.sync_with("a", |sync| sync.assignments[0].assignment = vec![0; 500].into());
    s.heartbeat("a");
    s.hear(&["a: UnknownServerError", "a: RebalanceInProgress"]);
    assert_eq!(s.records().len(), 1);
}

#[test]
fn loading_reports_a_bad_record_and_passes_over_an_unknown_type() {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(0, Some(b"\0\x63future"), Some(b"\0\0"));
    builder.push(0, Some(b"\0\x02\0\x01g"), Some(b"\0\x03cut"));
    builder.push(0, None, None);
    let mut loader = CoordinatorLoader::<LoadedState>::default();
    loader.replay(&builder.finish().to_bytes()).unwrap();
    assert_eq!(loader.next_offset(), 3);
    let report = loader.corruption().unwrap().to_string();
    assert!(
        report.starts_with("2 unreadable records or batches were skipped, the first at offset 1:"),
        "{report}"
    );
}
