//! Joining, syncing and leaving.

use std::time::Duration;

use super::fixture::*;
use crate::coordinator::group::ListGroups;

#[test]
fn a_new_member_makes_the_others_rejoin_and_all_wait_for_the_leader() {
    let mut s = GroupFixture::stable(&["b"]);
    s.join("a");
    s.heartbeat("b");
    s.sync("b");
    s.describe();
    s.hear(&["b: RebalanceInProgress", "b: RebalanceInProgress", "describe: PreparingRebalance [a b]"]);
    s.join("b");
    s.hear(&["a: generation 2 of range, follow b", "b: generation 2 of range, lead a b"]);
    s.sync("a");
    s.heartbeat("b");
    s.describe();
    s.hear(&["b: ok", "describe: CompletingRebalance [a b]"]);
    s.sync("b");
    s.describe();
    s.hear(&["a: assignment a", "b: assignment b", "describe: Stable [a b]"]);
}

#[test]
fn from_version_4_a_member_asks_for_its_id_first() {
    let mut s = GroupFixture::new(&[]);
    s.join_with("a", |join| join.version = 4);
    s.describe();
    s.hear(&["a: MemberIdRequired", "describe: Empty []"]);
    assert_eq!(s.client("a").member_id.len(), "a-".len() + 36);
    s.join_with("a", |join| join.version = 4);
    s.pass(Duration::ZERO);
    s.hear(&["a: generation 1 of range, lead a"]);
}

#[test]
fn a_repeated_join_gets_the_same_generation_unless_the_leader_or_new_metadata_asks_for_another() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.join("b");
    s.hear(&["b: generation 1 of range, follow a"]);
    s.join("a");
    s.join("b");
    s.skip_answers();
    s.join("a");
    s.hear(&["a: generation 2 of range, lead a b"]);
    s.sync("b");
    s.join_with("a", |join| join.request.protocols[0].metadata = "other".into());
    s.hear(&["b: RebalanceInProgress"]);
}

#[test]
fn a_second_request_from_one_member_releases_its_first() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.join("a");
    s.join("a");
    s.hear(&["a: RebalanceInProgress"]);
    s.join("b");
    s.skip_answers();
    s.sync("b");
    s.sync("b");
    s.hear(&["b: RebalanceInProgress"]);
    s.leave(&["b"]);
    s.hear(&["b: UnknownMemberId", "b: ok"]);
}

#[test]
fn the_protocol_is_the_favourite_among_those_that_all_share() {
    let mut s = GroupFixture::new(&[]);
    s.join_with("a", |join| join.request.protocols = protocols(&["x", "y", "z"]));
    s.join_with("b", |join| join.request.protocols = protocols(&["x", "z", "z", "y"]));
    s.join_with("c", |join| join.request.protocols = protocols(&["z", "y"]));
    s.pass(Duration::ZERO);
    s.hear(&[
        "a: generation 1 of z, lead a b c",
        "b: generation 1 of z, follow a",
        "c: generation 1 of z, follow a",
    ]);
}

#[test]
fn a_tied_vote_goes_to_the_leader() {
    let mut s = GroupFixture::new(&[]);
    s.join_with("b", |join| join.request.protocols = protocols(&["y", "x"]));
    s.join_with("a", |join| join.request.protocols = protocols(&["x", "y"]));
    s.pass(Duration::ZERO);
    s.hear(&["a: generation 1 of y, follow b", "b: generation 1 of y, lead a b"]);
}

#[test]
fn a_member_with_nothing_in_common_is_refused_and_disturbs_nobody() {
    let mut s = GroupFixture::stable(&["a"]);
    s.join_with("b", |join| join.request.protocols = protocols(&["other"]));
    s.join_with("b", |join| join.request.protocols.clear());
    s.join_with("b", |join| join.request.protocol_type = "connect".into());
    s.hear(&["b: InconsistentGroupProtocol"; 3]);
    s.sync_with("a", |sync| sync.protocol_name = Some("other".into()));
    s.heartbeat("a");
    s.hear(&["a: InconsistentGroupProtocol", "a: ok"]);
}

#[test]
fn an_empty_group_takes_any_protocol_type() {
    let mut s = GroupFixture::stable(&["a"]);
    s.leave(&["a"]);
    s.join_with("b", |join| join.request.protocol_type = "connect".into());
    s.pass(Duration::ZERO);
    s.hear(&["a: ok", "b: generation 3 of range, lead b"]);
}

#[test]
fn strangers_and_old_generations_are_refused() {
    let mut s = GroupFixture::new(&[]);
    s.client("x").member_id = "x-1".into();
    for _ in ["before the group exists", "and after"] {
        s.join("x");
        s.sync("x");
        s.heartbeat("x");
        s.leave(&["x"]);
        s.hear(&["x: UnknownMemberId"; 4]);
        s.form(&["a"]);
    }
    s.client("a").generation -= 1;
    s.heartbeat("a");
    s.sync("a");
    s.hear(&["a: IllegalGeneration"; 2]);
}

#[test]
fn a_member_that_the_leader_forgets_gets_an_empty_assignment() {
    let mut s = GroupFixture::stable(&["a", "b"]);
    s.join("a");
    s.join("b");
    s.skip_answers();
    s.sync_with("a", |sync| sync.assignments.truncate(1));
    s.sync("b");
    s.hear(&["a: assignment a", "b: assignment "]);
}

#[test]
fn members_leave_together_in_one_rebalance_and_a_leader_is_replaced() {
    let mut s = GroupFixture::stable(&["a", "b", "c"]);
    s.leave(&["a", "x", "b"]);
    s.join("c");
    s.hear(&["a: ok UnknownMemberId ok", "c: generation 2 of range, lead c"]);
}

#[test]
fn a_full_group_refuses_newcomers() {
    let mut s = GroupFixture::new(&[("group.max.size", "2")]);
    s.form(&["a", "b"]);
    s.join("c");
    s.heartbeat("a");
    s.hear(&["c: GroupMaxSizeReached", "a: ok"]);
}

#[test]
fn a_group_over_a_lowered_limit_shrinks_to_it() {
    let mut s = GroupFixture::stable(&["a", "b", "c"]);
    s.restart_with(&[("group.max.size", "2")]);
    s.heartbeat("a");
    s.join("c");
    s.join("b");
    s.join("a");
    s.hear(&[
        "a: RebalanceInProgress",
        "a: GroupMaxSizeReached",
        "b: generation 2 of range, lead b c",
        "c: generation 2 of range, follow b",
    ]);
}

#[test]
fn lists_are_filtered_by_state_and_type_in_any_case() {
    let mut s = GroupFixture::stable(&["a"]);
    s.commit_with("x", &[("t", 0, 1)], |commit| commit.request.group_id = "h".into());
    s.skip_answers();
    for (states, types) in
        [(&[][..], &[][..]), (&["sTABLE "], &["Classic"]), (&["empty", "?"], &[]), (&[], &["share"])]
    {
        let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect::<Vec<_>>();
        s.send("list", ListGroups::new(&names(states), &names(types)));
    }
    s.hear(&["list: g=Stable h=Empty", "list: g=Stable", "list: h=Empty", "list: "]);
}
