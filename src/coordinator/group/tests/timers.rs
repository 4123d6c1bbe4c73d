//! Members that are slow, silent or gone.

use std::time::Duration;

use super::fixture::*;

const MOMENT: Duration = Duration::from_millis(1);

#[test]
fn a_session_timeout_must_be_within_the_limits() {
    let mut s = GroupFixture::new(&[]);
    for timeout_ms in [i32::MIN, 5_999, 1_800_001] {
        s.join_with("a", |join| join.request.session_timeout_ms = timeout_ms);
        s.describe();
        s.hear(&["a: InvalidSessionTimeout", "describe: no group"]);
    }
    assert_eq!(s.coordinator.deadline(), None);
}

#[test]
fn the_first_rebalance_waits_while_members_keep_arriving() {
    let mut s = GroupFixture::new(&[("group.initial.rebalance.delay.ms", "3000")]);
    s.join("a");
    s.pass(2 * SECOND);
    s.join("b");
    s.pass(4 * SECOND - MOMENT);
    s.hear(&[]);
    s.pass(MOMENT);
    s.hear(&["a: generation 1 of range, lead a b", "b: generation 1 of range, follow a"]);
}

#[test]
fn the_first_rebalance_waits_no_longer_than_the_rebalance_timeout() {
    let mut s = GroupFixture::new(&[("group.initial.rebalance.delay.ms", "3000")]);
    s.join_with("a", |join| join.request.rebalance_timeout_ms = 4000);
    s.join("b");
    s.pass(4 * SECOND - MOMENT);
    s.join("c");
    s.hear(&[]);
    s.pass(MOMENT);
    s.skip_answers();
    s.describe();
    s.hear(&["describe: CompletingRebalance [a b c]"]);
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.pass(SESSION - MOMENT);
    s.heartbeat("a");
    s.pass(MOMENT);
    s.heartbeat("a");
    s.heartbeat("b");
    s.hear(&["a: ok", "a: RebalanceInProgress", "b: UnknownMemberId"]);
    s.pass(SESSION);
    s.describe();
    s.hear(&["describe: Empty []"]);
}

#[test]
fn an_id_that_is_never_used_holds_up_a_rebalance_for_one_session() {
    let mut s = GroupFixture::stable(&["a"]);
    s.join_with("b", |join| join.version = 4);
    s.join("a");
    s.pass(SESSION - MOMENT);
    s.hear(&["b: MemberIdRequired"]);
    s.pass(MOMENT);
    s.join("b");
    s.hear(&["a: generation 2 of range, lead a", "b: UnknownMemberId"]);
}

#[test]
fn an_id_that_is_given_back_releases_the_rebalance() {
    let mut s = GroupFixture::stable(&["a"]);
    s.join_with("b", |join| join.version = 4);
    s.join("a");
    s.leave(&["b"]);
    s.hear(&["b: MemberIdRequired", "a: generation 2 of range, lead a", "b: ok"]);
}

#[test]
fn a_parked_join_outlives_its_session_and_waits_the_longest_rebalance_timeout() {
    let mut s = GroupFixture::stable(&["a", "slow"]);
    s.join_with("a", |join| join.request.rebalance_timeout_ms = 1000);
    s.pass_alive(REBALANCE - MOMENT, &["slow"]);
    s.hear(&[]);
    s.pass(MOMENT);
    s.heartbeat("slow");
    s.hear(&["a: generation 2 of range, lead a", "slow: UnknownMemberId"]);
}

#[test]
fn version_0_waits_one_session_for_a_rebalance() {
    let mut s = GroupFixture::new(&[]);
    s.join_with("a", |join| join.version = 0);
    s.pass(Duration::ZERO);
    s.sync("a");
    s.skip_answers();
    s.join_with("b", |join| join.version = 0);
    s.pass_alive(SESSION, &["a"]);
    s.hear(&["b: generation 2 of range, lead b"]);
}

#[test]
fn a_new_member_waits_five_minutes_at_most() {
    let mut s = GroupFixture::stable(&["a"]);
    s.join_with("b", |join| join.request.rebalance_timeout_ms = i32::MAX);
    s.pass_alive(300 * SECOND - MOMENT, &["a"]);
    s.hear(&[]);
    s.pass(MOMENT);
    s.hear(&["b: UnknownMemberId"]);
}

#[test]
fn a_leader_that_heartbeats_but_never_syncs_is_removed() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.join("a");
    s.join("b");
    s.skip_answers();
    s.sync("b");
    s.pass_alive(REBALANCE - MOMENT, &["a"]);
    s.hear(&[]);
    s.pass(MOMENT);
    s.join("b");
    s.hear(&["b: RebalanceInProgress", "b: generation 3 of range, lead b"]);
}

#[test]
fn a_follower_that_never_collects_its_assignment_is_removed() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.join("a");
    s.join("b");
    s.sync("a");
    s.skip_answers();
    s.pass_alive(REBALANCE, &["a", "b"]);
    s.describe();
    s.hear(&["describe: PreparingRebalance [a]"]);
}

#[test]
fn a_group_whose_members_heartbeat_stays_as_it_is() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.pass_alive(20 * REBALANCE, &["a", "b"]);
    s.heartbeat("a");
    s.hear(&["a: ok"]);
    assert_eq!(s.records().len(), 1);
}
