//! How offsets and groups come to an end.

use std::time::Duration;

use super::fixture::*;
use crate::coordinator::group::record::Record;

const CHECK: Duration = Duration::from_secs(600);

fn tombstones(s: &GroupFixture) -> usize {
    s.records()
        .iter()
        .filter(|record| matches!(record, Record::Offset(_, None) | Record::Group(_, None)))
        .count()
}

#[test]
fn standalone_offsets_expire_one_by_one_and_take_the_group_with_them() {
    let mut s = GroupFixture::new(&[]);
    s.commit("x", &[("t", 0, 1)]);
    s.pass(DAY);
    s.commit("x", &[("t", 1, 2)]);
    s.pass(6 * DAY - SECOND);
    s.fetch_all();
    s.pass(CHECK);
    s.fetch_all();
    s.hear(&["x: ok", "x: ok", "fetch: t0=1 t1=2", "fetch: t1=2"]);
    s.pass(DAY);
    for _ in ["before a restart", "and after"] {
        s.describe();
        s.hear(&["describe: no group"]);
        assert_eq!(s.coordinator.deadline(), None);
        s.restart();
    }
}

#[test]
fn a_live_group_keeps_the_offsets_of_the_topics_that_it_reads() {
    let mut s = GroupFixture::new(&[("offsets.retention.minutes", "10")]);
    s.form(&["a"]);
    s.commit("a", &[("t", 0, 1), ("u", 0, 2)]);
    s.pass_alive(3 * CHECK, &["a"]);
    s.fetch_all();
    s.hear(&["a: ok ok", "fetch: t0=1"]);
}

#[test]
fn a_live_group_whose_subscription_is_unknown_keeps_everything() {
    for (protocol_type, metadata) in [("connect", "\0\0\0\0\0\0"), ("consumer", "\0\0\x7f\0\0\0")] {
        let mut s = GroupFixture::new(&[("offsets.retention.minutes", "10")]);
        s.join_with("a", |join| {
            join.request.protocol_type = protocol_type.into();
            join.request.protocols[0].metadata = metadata.into();
        });
        s.pass(Duration::ZERO);
        s.sync("a");
        s.commit("a", &[("u", 0, 2)]);
        s.skip_answers();
        s.pass_alive(3 * CHECK, &["a"]);
        s.fetch_all();
        s.hear(&["fetch: u0=2"]);
    }
}

#[test]
fn retention_starts_when_the_group_empties_or_at_a_later_commit() {
    let mut s = GroupFixture::new(&[("offsets.retention.minutes", "30")]);
    s.form(&["a"]);
    s.commit("a", &[("t", 0, 1)]);
    s.pass_alive(5 * CHECK, &["a"]);
    s.leave(&["a"]);
    s.pass(2 * CHECK);
    s.restart();
    s.commit("x", &[("t", 1, 2)]);
    s.fetch_all();
    s.pass(CHECK);
    s.fetch_all();
    s.pass(2 * CHECK);
    s.describe();
    s.hear(&["a: ok", "a: ok", "x: ok", "fetch: t0=1 t1=2", "fetch: t1=2", "describe: no group"]);
}

#[test]
fn an_old_client_may_choose_its_own_retention() {
    let mut s = GroupFixture::new(&[]);
    for (partition, retention_ms) in [(0, 1000), (1, -1), (2, i64::MAX)] {
        s.commit_with("x", &[("t", partition, 5)], |commit| commit.request.retention_time_ms = retention_ms);
    }
    s.skip_answers();
    s.restart();
    s.pass(CHECK);
    s.fetch_all();
    s.pass(7 * DAY);
    s.fetch_all();
    s.hear(&["fetch: t1=5 t2=5", "fetch: t2=5"]);
}

#[test]
fn deleting_a_topic_deletes_its_offsets_even_in_a_live_group() {
    let mut s = GroupFixture::stable(&["a"]);
    s.commit("a", &[("t", 0, 1), ("t", 1, 2), ("u", 0, 3)]);
    s.delete_topic("t");
    s.fetch_all();
    s.hear(&["a: ok ok ok", "fetch: u0=3"]);
    s.pass(Duration::ZERO);
    assert_eq!(tombstones(&s), 2);
}

#[test]
fn a_topic_recreated_while_the_coordinator_was_down_starts_with_no_offsets() {
    let mut s = GroupFixture::new(&[]);
    s.commit("x", &[("t", 0, 1), ("t", 1, 2), ("u", 0, 3)]);
    s.delete_topic("t");
    s.delete_topic("u");
    s.create_topic("t", 4);
    s.restart();
    s.fetch(8, "t", &[0]);
    s.commit("x", &[("t", 1, 9)]);
    s.restart();
    s.fetch_all();
    s.hear(&["x: ok ok ok", "fetch: t0=-1", "x: ok", "fetch: t1=9"]);
    s.pass(CHECK);
    assert_eq!(tombstones(&s), 3);
}

#[test]
fn a_large_cleanup_runs_in_slices_and_misses_nothing() {
    let mut s = GroupFixture::new(&[]);
    s.create_topic("wide", 3000);
    s.commit("x", &(0..3000).map(|partition| ("wide", partition, 1)).collect::<Vec<_>>());
    for group in 0..1000 {
        s.commit_with("x", &[("wide", 0, 1)], |commit| commit.request.group_id = format!("g{group}").into());
    }
    s.limit_batches(10_000);
    s.delete_topic("wide");
    s.coordinator.tick(s.now);
    s.resume_log();
    assert!((1..3000).contains(&tombstones(&s)));
    s.pass(Duration::ZERO);
    assert_eq!(tombstones(&s), 4000);
}
