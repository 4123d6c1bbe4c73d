//! Members on the consumer protocol: how partitions change hands, and who is fenced.

use std::time::Duration;

use super::consumers::*;
use super::fixture::*;
use crate::coordinator::ProducerIdAndEpoch;
use crate::coordinator::group::record::Record;
use crate::coordinator::group::{FetchOffsets, ListGroups};
use crate::wire::messages::offset_fetch::OffsetFetchRequestGroup;

impl GroupFixture {
    fn commit_at(&mut self, name: &'static str, epoch: i32, partition: i32) {
        self.commit_with(name, &[("t", partition, 1)], |commit| {
            (commit.version, commit.request.generation_id_or_member_epoch) = (9, epoch);
        });
    }
}

#[test]
fn a_partition_is_granted_only_once_its_owner_has_said_that_it_let_go() {
    let mut s = GroupFixture::new(&[NO_INTERVAL]);
    s.enter("a", &["t"]);
    s.enter("b", &["t"]);
    s.hear(&["a: epoch 2 [t0 t1 t2 t3]", "b: epoch 3 []"]);
    let everything = listed(&s.client("a").assigned);
    s.beat("a");
    s.beat("a");
    s.beat_with("a", |request| request.topic_partitions = Some(everything));
    s.beat("b");
    s.describe_consumers();
    s.hear(&[
        "a: epoch 2 [t0 t1]",
        "a: epoch 2",
        "a: epoch 2",
        "b: epoch 3",
        "describe: Reconciling at 3 by uniform [a@2 b@3]",
    ]);
    s.pass(SECOND);
    s.confirm("a");
    s.beat("b");
    s.describe_consumers();
    s.hear(&["a: epoch 3 [t0 t1]", "b: epoch 3 [t2 t3]", "describe: Stable at 3 by uniform [a@3 b@3]"]);
    assert_eq!(s.rebalances, [Duration::ZERO, SECOND]);
}

#[test]
fn a_member_that_will_not_let_go_is_removed_at_its_rebalance_timeout_even_after_a_restart() {
    let mut s = GroupFixture::consuming(&["a"]);
    s.enter("b", &["t"]);
    s.beat("a");
    s.restart();
    s.pass(REBALANCE / 2);
    s.beat("a");
    s.beat("b");
    s.pass(REBALANCE / 2);
    s.skip_answers();
    s.beat("a");
    s.beat("b");
    s.hear(&["a: UnknownMemberId", "b: epoch 4 [t0 t1 t2 t3]"]);
}

#[test]
fn the_partitions_of_a_member_that_leaves_or_falls_silent_go_to_the_others() {
    let mut s = GroupFixture::consuming(&["a", "b", "c"]);
    s.beat_at("c", -1);
    s.describe_consumers();
    s.hear(&["c: epoch -1", "describe: Assigning at 5 by uniform [a@4 b@4]"]);
    s.pass(CONSUMER_SESSION - SECOND);
    s.beat("a");
    s.pass(SECOND);
    s.beat("a");
    s.hear(&["a: epoch 5 [t0 t1]", "a: epoch 6 [t0 t1 t2 t3]"]);
    s.pass(CONSUMER_SESSION);
    s.describe_consumers();
    s.hear(&["describe: Empty at 7 by uniform []"]);
}

#[test]
fn a_wrong_epoch_is_fenced_unless_an_answer_was_lost() {
    let mut s = GroupFixture::consuming(&["a"]);
    let everything = listed(&s.client("a").assigned);
    s.enter("b", &["t"]);
    s.converge(&["a", "b"]);
    s.beat_at("a", 4);
    s.beat_at("a", 1);
    s.beat_at("a", 2);
    s.client("a").generation = 2;
    s.beat_with("a", |request| request.topic_partitions = Some(everything));
    s.hear(&["a: FencedMemberEpoch"; 4]);
    s.confirm("a");
    s.enter("a", &["t"]);
    s.hear(&["a: epoch 3 [t0 t1]", "a: epoch 3 [t0 t1]"]);
}

#[test]
fn only_a_join_makes_a_group_or_a_member_and_only_while_there_is_room() {
    let mut s = GroupFixture::new(&[("group.consumer.max.size", "1")]);
    s.beat_at("a", 1);
    s.beat_at("a", -1);
    s.enter("a", &["t"]);
    s.beat_at("b", 2);
    s.beat_at("b", -1);
    s.enter("b", &["t"]);
    s.hear(&[
        "a: GroupIdNotFound",
        "a: GroupIdNotFound",
        "a: epoch 2 [t0 t1 t2 t3]",
        "b: UnknownMemberId",
        "b: UnknownMemberId",
        "b: GroupMaxSizeReached",
    ]);
}

#[test]
fn a_static_member_that_restarts_takes_its_place_back_and_disturbs_nobody() {
    let mut s = GroupFixture::consuming(&["A", "b"]);
    s.enter("A'", &["t"]);
    s.beat_at("A", -2);
    s.beat("b");
    s.hear(&["A': UnreleasedInstanceId", "A: epoch -2", "b: epoch 3"]);
    s.restart();
    s.enter("A'", &["t"]);
    s.beat_at("A", 3);
    s.beat_at("A", -1);
    s.describe_consumers();
    s.hear(&[
        "A': epoch 3 [t0 t1]",
        "A: FencedInstanceId",
        "A: FencedInstanceId",
        "describe: Stable at 3 by uniform [A'@3 b@3]",
    ]);
    s.beat_at("A'", -2);
    s.pass(CONSUMER_SESSION - SECOND);
    s.beat("b");
    s.pass(SECOND);
    s.beat("b");
    s.hear(&["A': epoch -2", "b: epoch 3", "b: epoch 4 [t0 t1 t2 t3]"]);
}

#[test]
fn topics_that_come_and_go_are_noticed_even_across_a_restart() {
    let mut s = GroupFixture::new(&[NO_INTERVAL]);
    s.enter("a", &["v"]);
    s.create_topic("v", 1);
    s.confirm("a");
    s.create_topic("other", 1);
    s.restart();
    s.confirm("a");
    s.hear(&["a: epoch 2 []", "a: epoch 3 [v0]", "a: epoch 3"]);
    s.delete_topic("v");
    s.create_topic("v", 2);
    s.restart();
    s.confirm("a");
    s.confirm("a");
    s.hear(&["a: epoch 3 []", "a: epoch 4 [v0 v1]"]);
}

#[test]
fn a_pattern_takes_in_new_topics_and_is_forgotten_with_its_last_subscriber() {
    let mut s = GroupFixture::new(&[NO_INTERVAL]);
    s.enter_with("a", |request| request.subscribed_topic_regex = Some("t.*".into()));
    s.confirm("a");
    s.hear(&["a: epoch 1 []", "a: epoch 3 [t0 t1 t2 t3]"]);
    s.create_topic("tt", 1);
    s.create_topic("ut", 1);
    s.pass(SECOND);
    s.confirm("a");
    s.confirm("a");
    s.hear(&["a: epoch 3", "a: epoch 4 [t0 t1 t2 t3 tt0]"]);
    s.restart();
    s.beat_with("a", |request| {
        (request.subscribed_topic_regex, request.subscribed_topic_names) = (Some("".into()), names(&["ut"]));
    });
    s.confirm("a");
    s.hear(&["a: epoch 4 []", "a: epoch 5 [ut0]"]);
    let tombstones = s
        .records()
        .into_iter()
        .filter(|record| matches!(record, Record::Consumer(_, change) if change.is_tombstone()));
    assert_eq!(tombstones.count(), 1);
}

#[test]
fn a_search_that_pauses_goes_to_the_back_of_the_queue() {
    let mut s = GroupFixture::new(&[NO_INTERVAL]);
    s.create_topic("tt", 1);
    s.helpers_stalled = true;
    s.enter_with("a", |request| request.subscribed_topic_regex = Some("t.*".into()));
    let mut slices = 0;
    while let Some(task) = s.coordinator.take_task() {
        if let crate::coordinator::group::BackgroundTask::Run(job) = task {
            slices += usize::from(job.work() == crate::runtime::Work::Patterns);
            s.coordinator.finish(s.now, job.run_until(|| true));
        }
    }
    assert!(slices > 2, "each topic took a slice, and the end another");
}

#[test]
fn members_that_arrive_together_share_an_assignment_and_hurry_until_the_group_has_been_still() {
    let mut s = GroupFixture::new(&[]);
    ["a", "b", "c"].into_iter().for_each(|name| s.enter(name, &["t"]));
    s.hear(&["a: epoch 2 [t0 t1 t2 t3]", "b: epoch 2 []", "c: epoch 2 []"]);
    s.pass(SECOND);
    s.converge(&["a", "b", "c"]);
    s.describe_consumers();
    s.hear(&["describe: Stable at 4 by uniform [a@4 b@4 c@4]"]);
    assert_eq!(s.client("a").heartbeat_interval_ms, 500);
    s.pass(5 * SECOND);
    let batches = s.log.len();
    s.beat("a");
    assert_eq!((s.client("a").heartbeat_interval_ms, s.log.len()), (5000, batches));
}

#[test]
fn a_topic_that_a_member_drops_is_taken_from_it_before_the_assignor_runs() {
    let mut s = GroupFixture::new(&[]);
    s.enter("a", &["t", "u"]);
    s.enter("b", &["u"]);
    s.skip_answers();
    s.beat_with("a", |request| request.subscribed_topic_names = names(&["u"]));
    s.hear(&["a: epoch 2 [u0 u1 u2 u3]"]);
}

#[test]
fn the_assignor_is_the_one_that_most_members_ask_for() {
    let mut s = GroupFixture::consuming(&["a", "b"]);
    s.beat_with("a", |request| request.server_assignor = Some("range".into()));
    s.converge(&["a", "b"]);
    s.describe_consumers();
    s.hear(&["describe: Stable at 4 by range [a@4 b@4]"]);
}

#[test]
fn a_large_group_is_assigned_off_the_core_and_a_restarted_static_member_is_not_left_out() {
    let mut s = GroupFixture::new(&[NO_INTERVAL]);
    s.create_topic("big", 2000);
    s.helpers_stalled = true;
    s.enter("A", &["big"]);
    s.beat_at("A", -2);
    s.enter("A'", &["big"]);
    s.hear(&["A: epoch 1 []", "A: epoch -2", "A': epoch 1 []"]);
    s.helpers_stalled = false;
    s.converge(&["A'"]);
    assert_eq!(s.client("A'").assigned.len(), 2000);
}

#[test]
fn nobody_hears_of_an_assignment_before_it_commits_and_one_that_cannot_be_stored_is_refused() {
    let mut s = GroupFixture::new(&[]);
    s.log_stalled = true;
    s.enter("a", &["t"]);
    s.hear(&[]);
    s.restart();
    s.limit_batches(500);
    s.enter("b", &[&"x".repeat(450)]);
    s.describe_consumers();
    s.hear(&["b: UnknownServerError", "describe: Empty at 1 by uniform []"]);
}

#[test]
fn an_old_epoch_may_commit_only_what_the_member_has_held_since() {
    let mut s = GroupFixture::consuming(&["a", "b"]);
    s.beat_at("b", -1);
    s.beat("a");
    s.restart();
    s.hear(&["b: epoch -1", "a: epoch 4 [t0 t1 t2 t3]"]);
    for (epoch, partition) in [(4, 3), (3, 0), (2, 0), (1, 0), (3, 3), (5, 0)] {
        s.commit_at("a", epoch, partition);
    }
    s.hear(&[["a: ok"; 3], ["a: StaleMemberEpoch"; 3]].concat());
    s.commit_at("b", 3, 3);
    s.commit_at("outsider", -1, 0);
    s.commit("a", &[("t", 0, 1)]);
    s.hear(&["b: UnknownMemberId", "outsider: UnknownMemberId", "a: UnsupportedVersion"]);

    s.commit_in(7, "a", &[("t", 3, 1)]);
    s.client("a").generation = 3;
    s.commit_in(7, "a", &[("t", 3, 1)]);
    s.commit_with("a", &[("t", 3, 1)], |commit| {
        (commit.version, commit.producer) = (10, Some(ProducerIdAndEpoch { id: 7, epoch: 3 }))
    });
    s.hear(&["a: ok", "a: IllegalGeneration", "a: StaleMemberEpoch"]);
}

#[test]
fn a_fetch_that_names_a_member_must_have_its_epoch() {
    let mut s = GroupFixture::consuming(&["a"]);
    s.commit_at("a", 2, 0);
    for (member_id, member_epoch) in [(None, -1), (Some("a"), 2), (Some("a"), 1), (Some("b"), 2)] {
        let (group_id, member_id) = ("g".into(), member_id.map(Into::into));
        let request = OffsetFetchRequestGroup { group_id, member_id, member_epoch, topics: None };
        s.send("fetch", FetchOffsets { request, version: 9, require_stable: true });
    }
    s.hear(&["a: ok", "fetch: t0=1", "fetch: t0=1", "fetch: StaleMemberEpoch", "fetch: UnknownMemberId"]);
}

#[test]
fn offsets_last_while_their_topic_is_read_and_for_a_week_after_the_last_member() {
    let mut s = GroupFixture::consuming(&["a"]);
    s.commit_with("a", &[("t", 0, 1), ("u", 0, 2)], |commit| commit.version = 9);
    s.now.unix_ms += (8 * DAY).as_millis() as i64;
    for _ in 0..20 {
        s.beat("a");
        s.pass(40 * SECOND);
    }
    s.beat_at("a", -1);
    s.restart();
    s.pass(7 * DAY - SECOND);
    s.skip_answers();
    s.fetch_all();
    s.pass(DAY);
    s.restart();
    s.fetch_all();
    s.describe_consumers();
    s.hear(&["fetch: t0=1", "fetch: ", "describe: no group"]);
}

#[test]
fn a_consumer_group_is_listed_by_its_type_and_deleted_once_empty() {
    let mut s = GroupFixture::consuming(&["a"]);
    s.send("list", ListGroups::new(&[], &["Consumer".into()]));
    s.send("list", ListGroups::new(&[], &["classic".into()]));
    s.describe();
    s.delete_offsets(&[("t", 0), ("u", 0)]);
    s.delete();
    s.hear(&[
        "list: g=Stable",
        "list: ",
        "describe: no group",
        "delete: GroupSubscribedToTopic ok",
        "delete: NonEmptyGroup",
    ]);
    s.leave(&["a"]);
    s.delete();
    s.restart();
    s.describe_consumers();
    s.hear(&["a: ok", "delete: ok", "describe: no group"]);
}
