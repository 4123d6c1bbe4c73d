//! A group's moves between the classic protocol and the consumer protocol.

use super::consumers::*;
use super::fixture::*;

/// A stable classic group in generation 1, where "x" has all of "t".
fn classic(settings: &[(&str, &str)]) -> GroupFixture {
    let mut s = GroupFixture::new(&[&[NO_INTERVAL], settings].concat());
    s.join_owning("x", &[]);
    s.pass(SECOND);
    s.sync_assignments("x", &[("x", vec![0, 1, 2, 3])]);
    s.skip_answers();
    s
}

/// A stable consumer group at epoch 2, where the classic "x" has t0 and t1, and "a" the rest.
fn mixed(settings: &[(&str, &str)]) -> GroupFixture {
    let mut s = classic(settings);
    s.enter("a", &["t"]);
    s.join_owning("x", &[]);
    s.sync("x");
    s.converge(&["a"]);
    s
}

#[test]
fn a_cooperative_member_keeps_reading_while_its_group_is_upgraded() {
    let mut s = classic(&[]);
    s.enter("a", &["t"]);
    s.restart();
    s.commit("x", &[("t", 3, 1)]);
    s.heartbeat("x");
    s.join_owning("x", &[0, 1, 2, 3]);
    s.sync("x");
    s.beat("a");
    s.hear(&[
        "a: epoch 2 []",
        "x: ok",
        "x: RebalanceInProgress",
        "x: generation 1 of range, follow ",
        "x: assignment [t0 t1]",
        "a: epoch 2",
    ]);
    s.join_owning("x", &[0, 1]);
    s.sync("x");
    s.heartbeat("x");
    s.beat("a");
    s.describe_consumers();
    s.hear(&[
        "x: generation 2 of range, follow ",
        "x: assignment [t0 t1]",
        "x: ok",
        "a: epoch 2 [t2 t3]",
        "describe: Stable at 2 by uniform [a@2 x@2]",
    ]);
}

#[test]
fn an_upgrade_in_the_middle_of_a_rebalance_respects_what_members_still_own() {
    let mut s = classic(&[]);
    s.join_owning("y", &[]);
    s.join_owning("x", &[0, 1, 2, 3]);
    s.join_owning("z", &[]);
    s.skip_answers();
    s.enter("a", &["t"]);
    s.hear(&["z: RebalanceInProgress", "a: epoch 3 []"]);
}

#[test]
fn a_classic_member_is_told_to_rejoin_when_its_partitions_are_free_and_removed_if_it_does_not() {
    let mut s = GroupFixture::consuming(&["a"]);
    s.join_owning("x", &[]);
    s.sync("x");
    s.heartbeat("x");
    s.hear(&["x: generation 3 of range, follow ", "x: assignment []", "x: ok"]);
    s.converge(&["a"]);
    s.heartbeat("x");
    s.hear(&["x: RebalanceInProgress"]);
    for _ in 0..2 {
        s.pass_alive(REBALANCE / 2, &["x"]);
        s.beat("a");
    }
    s.heartbeat("x");
    s.hear(&["a: epoch 3", "a: epoch 4 [t0 t1 t2 t3]", "x: UnknownMemberId"]);
}

#[test]
fn classic_requests_to_a_consumer_group_are_checked() {
    let mut s = mixed(&[]);
    s.heartbeat("a");
    s.sync_with("x", |sync| sync.protocol_name = Some("sticky".into()));
    s.join_with("y", |join| join.request.protocol_type = "connect".into());
    s.join_with("y", |join| join.request.protocols = protocols(&["sticky"]));
    s.hear(&[
        "a: UnknownMemberId",
        "x: InconsistentGroupProtocol",
        "y: InconsistentGroupProtocol",
        "y: InconsistentGroupProtocol",
    ]);
    s.client("x").generation += 1;
    s.heartbeat("x");
    s.sync("x");
    s.commit("x", &[("t", 0, 1)]);
    s.hear(&["x: IllegalGeneration"; 3]);
}

#[test]
fn the_group_is_downgraded_when_only_classic_members_are_left_and_no_crash_ends_its_rebalance() {
    let mut s = mixed(&[]);
    s.beat_at("a", -1);
    s.heartbeat("x");
    s.commit("x", &[("t", 0, 1)]);
    s.join_owning("x", &[0, 1]);
    s.hear(&["a: epoch -1", "x: RebalanceInProgress", "x: ok", "x: generation 3 of range, lead x"]);
    s.restart();
    s.sync_with("x", |sync| sync.generation_id = 2);
    s.describe_consumers();
    s.hear(&["x: RebalanceInProgress", "describe: no group"]);
}

#[test]
fn the_policy_can_forbid_either_move() {
    let mut s = classic(&[("group.consumer.migration.policy", "downgrade")]);
    s.enter("a", &["t"]);
    s.heartbeat("x");
    s.hear(&["a: GroupIdNotFound", "x: ok"]);

    let mut s = mixed(&[("group.consumer.migration.policy", "upgrade")]);
    s.beat_at("a", -1);
    s.heartbeat("x");
    s.join_owning("x", &[]);
    s.sync("x");
    s.hear(&[
        "a: epoch -1",
        "x: RebalanceInProgress",
        "x: generation 3 of range, follow ",
        "x: assignment [t0 t1 t2 t3]",
    ]);
    s.restart_with(&[("group.consumer.migration.policy", "disabled")]);
    s.join_owning("y", &[]);
    s.hear(&["y: InconsistentGroupProtocol"]);
}

#[test]
fn a_group_whose_members_get_more_than_partitions_is_not_upgraded() {
    let mut s = classic(&[]);
    s.join_owning("x", &[]);
    let assignment = versioned(&assignment(&[0]).with_user_data(Some("tasks".into())));
    s.sync_with("x", |sync| sync.assignments[0].assignment = assignment);
    s.skip_answers();
    s.enter("a", &["t"]);
    s.heartbeat("x");
    s.hear(&["a: GroupIdNotFound", "x: ok"]);
}

#[test]
fn an_empty_group_takes_either_protocol_whatever_the_policy_and_keeps_its_offsets() {
    let mut s = classic(&[("group.consumer.migration.policy", "disabled")]);
    s.commit("x", &[("t", 0, 5)]);
    s.leave(&["x"]);
    s.enter("a", &["t"]);
    s.beat_at("a", -1);
    s.hear(&["x: ok", "x: ok", "a: epoch 2 [t0 t1 t2 t3]", "a: epoch -1"]);
    s.form(&["y"]);
    s.restart();
    s.describe();
    s.fetch_all();
    s.hear(&["describe: Stable [y]", "fetch: t0=5"]);
}

#[test]
fn a_static_member_keeps_its_partitions_when_it_restarts_on_the_other_protocol() {
    let mut s = GroupFixture::consuming(&["A", "b"]);
    s.beat_at("A", -2);
    s.join_owning("A'", &[]);
    s.sync("A'");
    s.enter("A''", &["t"]);
    s.heartbeat("A'");
    s.beat("b");
    s.hear(&[
        "A: epoch -2",
        "A': generation 3 of range, follow ",
        "A': assignment [t0 t1]",
        "A'': epoch 3 [t0 t1]",
        "A': FencedInstanceId",
        "b: epoch 3",
    ]);
}

#[test]
fn a_newcomer_that_finds_no_room_does_not_disturb_the_group() {
    let mut s = classic(&[("group.consumer.max.size", "1")]);
    s.enter("a", &["t"]);
    s.heartbeat("x");
    s.hear(&["a: GroupMaxSizeReached", "x: ok"]);
}

#[test]
fn a_classic_join_that_comes_to_nothing_does_not_shorten_the_life_of_offsets() {
    let mut s = GroupFixture::consuming(&["a"]);
    s.commit_with("a", &[("t", 0, 5)], |commit| {
        commit.version = 9;
        commit.request.topics[0].partitions[0].commit_timestamp = 1;
    });
    s.beat_at("a", -1);
    s.join_with("x", |join| join.request.protocols.clear());
    s.hear(&["a: ok", "a: epoch -1", "x: InconsistentGroupProtocol"]);
    for _ in ["before a restart", "and after"] {
        s.pass(DAY);
        s.fetch_all();
        s.hear(&["fetch: t0=5"]);
        s.restart();
    }
}

#[test]
fn a_join_with_over_a_thousand_protocols_is_refused() {
    let mut s = mixed(&[]);
    s.skip_answers();
    s.join_with("y", |join| join.request.protocols = protocols(&["range"; 1025]));
    s.hear(&["y: InconsistentGroupProtocol"]);
}
