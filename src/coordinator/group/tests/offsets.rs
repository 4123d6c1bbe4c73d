//! Committing and fetching.

use super::fixture::*;

#[test]
fn a_client_outside_the_group_commits_only_while_it_is_empty() {
    let mut s = GroupFixture::new(&[]);
    s.commit("x", &[("t", 0, 1)]);
    s.describe();
    s.hear(&["x: ok", "describe: Empty []"]);
    s.form(&["a"]);
    s.commit("x", &[("t", 0, 2)]);
    s.fetch_all();
    s.leave(&["a"]);
    s.commit("x", &[("t", 0, 3)]);
    s.hear(&["x: UnknownMemberId", "fetch: t0=1", "a: ok", "x: ok"]);
}

#[test]
fn a_member_commits_until_the_next_generation_begins_and_again_once_it_is_stable() {
    let mut s = GroupFixture::stable(&["a"]);
    s.join("b");
    s.commit("a", &[("t", 0, 1)]);
    s.hear(&["a: ok"]);
    s.join("a");
    s.skip_answers();
    s.commit("a", &[("t", 0, 2)]);
    s.sync("a");
    s.commit_with("a", &[("t", 0, 3)], |commit| commit.request.generation_id_or_member_epoch = 1);
    s.commit("a", &[("t", 1, 4)]);
    s.fetch_all();
    s.hear(&[
        "a: RebalanceInProgress",
        "a: assignment a",
        "a: IllegalGeneration",
        "a: ok",
        "fetch: t0=1 t1=4",
    ]);
}

#[test]
fn a_generation_of_a_missing_group_is_refused_in_the_words_of_the_version() {
    let mut s = GroupFixture::new(&[]);
    s.client("a").generation = 1;
    s.commit("a", &[("t", 0, 1)]);
    s.commit_with("a", &[("t", 0, 1)], |commit| commit.version = 9);
    s.hear(&["a: IllegalGeneration", "a: GroupIdNotFound"]);
}

#[test]
fn a_commit_counts_as_a_heartbeat() {
    let mut s = GroupFixture::stable(&["a"]);
    for offset in 0..3 {
        s.pass(SESSION - SECOND);
        s.commit("a", &[("t", 0, offset)]);
        s.hear(&["a: ok"]);
    }
}

#[test]
fn each_partition_is_judged_by_itself() {
    let mut s = GroupFixture::new(&[("offset.metadata.max.bytes", "3")]);
    s.commit_with("x", &[("u", 3, 1), ("t", 1, 2), ("t", 4, 3), ("t", -1, 4), ("no", 0, 5)], |commit| {
        commit.request.topics[0].partitions[0].committed_metadata = Some("äöü".into());
        commit.request.topics[1].partitions[0].committed_metadata = Some("four".into());
    });
    s.fetch_all();
    let unknown = ["UnknownTopicOrPartition"; 3].join(" ");
    s.hear(&[&format!("x: ok OffsetMetadataTooLarge {unknown}"), "fetch: u3=1(äöü)"]);
}

#[test]
fn the_last_of_two_offsets_for_a_partition_wins() {
    let mut s = GroupFixture::new(&[]);
    s.commit("x", &[("t", 2, 9), ("t", 1, 5), ("t", 2, 7)]);
    s.fetch_all();
    s.hear(&["x: ok ok ok", "fetch: t1=5 t2=7"]);
}

#[test]
fn whatever_is_missing_reads_as_minus_one() {
    let mut s = GroupFixture::new(&[]);
    s.fetch(8, "t", &[0]);
    s.fetch_all();
    s.commit("x", &[("t", 1, 5)]);
    s.fetch(8, "t", &[2, 1, 99]);
    s.fetch(8, "no", &[0]);
    s.hear(&["fetch: t0=-1", "fetch: ", "x: ok", "fetch: t2=-1 t1=5 t99=-1", "fetch: no0=-1"]);
}

#[test]
fn version_10_goes_by_topic_id() {
    let mut s = GroupFixture::new(&[]);
    s.commit_with("x", &[("t", 0, 5), ("no", 0, 6)], |commit| {
        commit.version = 10;
        commit.request.topics[0].name = "".into();
    });
    s.fetch(10, "t", &[0, 1]);
    s.fetch(10, "no", &[0]);
    s.hear(&["x: ok UnknownTopicId", "fetch: t0=5 t1=-1", "fetch: no0=-1!UnknownTopicId"]);
}

#[test]
fn metadata_is_sent_once_however_often_it_is_asked_for() {
    let mut s = GroupFixture::new(&[]);
    s.commit_with("x", &[("t", 0, 5), ("t", 1, 6)], |commit| {
        commit.request.topics[0].partitions[0].committed_metadata = Some("long".into());
    });
    s.fetch(8, "t", &[0, 0, 1, 1]);
    s.hear(&["x: ok ok", "fetch: t0=5(long) t1=6 t1=6"]);
}
