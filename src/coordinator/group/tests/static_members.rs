//! Members with an instance id. `A'` is a second process that has the instance id of `A`.

use super::fixture::*;

#[test]
fn a_restart_in_a_stable_group_keeps_the_assignment_and_fences_the_old_process() {
    let mut s = GroupFixture::stable(&["A", "B"]);
    s.join("B'");
    s.sync("B'");
    s.heartbeat("A");
    s.hear(&["B': generation 1 of range, follow A", "B': assignment B", "A: ok"]);
    for _ in ["before a restart of the broker", "and after"] {
        s.heartbeat("B");
        s.sync("B");
        s.join("B");
        s.commit("B", &[("t", 0, 1)]);
        s.leave(&["B"]);
        s.hear(&["B: FencedInstanceId"; 5]);
        s.restart();
    }
}

#[test]
fn a_returning_leader_is_told_not_to_assign() {
    let mut s = GroupFixture::stable(&["A", "B"]);
    s.join("A'");
    s.hear(&["A': generation 1 of range, lead A B, skip assignment"]);
    s.join_with("A''", |join| join.version = 8);
    s.hear(&["A'': generation 1 of range, follow A"]);
}

#[test]
fn a_restart_that_changes_the_vote_rebalances() {
    let mut s = GroupFixture::stable(&["A"]);
    s.join_with("A'", |join| join.request.protocols = protocols(&["sticky", "range"]));
    s.hear(&["A': generation 2 of sticky, lead A"]);
}

#[test]
fn a_restart_while_joining_fences_the_parked_join() {
    let mut s = GroupFixture::stable(&["A", "B"]);
    s.join("A");
    s.join("A'");
    s.hear(&["A: FencedInstanceId"]);
    s.join("B");
    s.hear(&["A': generation 2 of range, lead A B", "B: generation 2 of range, follow A"]);
}

#[test]
fn a_restart_while_syncing_fences_the_parked_sync_and_starts_over() {
    let mut s = GroupFixture::stable(&["A", "B"]);
    s.join("A");
    s.join("B");
    s.skip_answers();
    s.sync("B");
    s.join("B'");
    s.sync("A");
    s.hear(&["B: FencedInstanceId", "A: RebalanceInProgress"]);
}

#[test]
fn a_restart_needs_no_room_in_a_full_group() {
    let mut s = GroupFixture::new(&[("group.max.size", "1")]);
    s.form(&["A"]);
    s.join("A'");
    s.hear(&["A': generation 1 of range, lead A, skip assignment"]);
}

#[test]
fn a_member_that_misses_a_rebalance_keeps_its_place_but_not_the_lead() {
    let mut s = GroupFixture::stable(&["A", "B"]);
    s.join("c");
    s.join("B");
    s.pass_alive(REBALANCE, &["A"]);
    s.hear(&["B: generation 2 of range, lead A B c", "c: generation 2 of range, follow B"]);
}

#[test]
fn a_rebalance_that_nobody_joins_ends_with_the_last_session() {
    let mut s = GroupFixture::stable(&["A", "b"]);
    s.leave(&["b"]);
    s.pass_alive(3 * REBALANCE, &["A"]);
    s.describe();
    s.pass(SESSION);
    s.describe();
    s.hear(&["b: ok", "describe: PreparingRebalance [A]", "describe: Empty []"]);
}

#[test]
fn an_administrator_removes_a_member_by_its_instance_id() {
    let mut s = GroupFixture::stable(&["A", "B"]);
    s.leave(&["B'", "C"]);
    s.heartbeat("B");
    s.describe();
    s.hear(&["B': ok UnknownMemberId", "B: UnknownMemberId", "describe: PreparingRebalance [A]"]);
}
