//! Offsets that are committed inside transactions.

use super::fixture::*;
use crate::coordinator::ProducerIdAndEpoch;
use crate::wire::batch::{BatchView, Marker};

const COMMIT: bool = true;
const ABORT: bool = false;

impl GroupFixture {
    pub fn commit_in(&mut self, id: i64, name: &'static str, offsets: &[(&str, i32, i64)]) {
        self.commit_with(name, offsets, |commit| commit.producer = Some(ProducerIdAndEpoch { id, epoch: 3 }));
    }

    pub fn end(&mut self, producer_id: i64, commits: bool) {
        self.send("end", Marker { producer_id, producer_epoch: 3, coordinator_epoch: 9, commits });
    }

    /// Checks what a fetch of "t" finds, and that it finds the same after a restart.
    #[track_caller]
    fn holds(&mut self, expected: &str) {
        self.skip_answers();
        self.fetch(8, "t", &[0, 1]);
        self.restart();
        self.fetch(8, "t", &[0, 1]);
        let expected = format!("fetch: {expected}");
        self.hear(&[&expected, &expected]);
    }
}

#[test]
fn an_offset_is_pending_until_its_producers_marker() {
    let mut s = GroupFixture::new(&[]);
    s.commit("x", &[("t", 0, 1)]);
    s.commit_in(7, "x", &[("t", 0, 2)]);
    s.commit_in(8, "x", &[("t", 1, 3)]);
    s.holds("t0=1 t1=-1");
    s.require_stable = true;
    s.holds("t0=-1!UnstableOffsetCommit t1=-1!UnstableOffsetCommit");
    s.fetch_all();
    s.hear(&["fetch: t0=-1!UnstableOffsetCommit"]);
    s.end(7, COMMIT);
    s.holds("t0=2 t1=-1!UnstableOffsetCommit");
    s.end(8, ABORT);
    s.end(8, COMMIT);
    s.holds("t0=2 t1=-1");
}

#[test]
fn each_producers_offsets_have_a_batch_of_their_own_and_its_marker_follows_them() {
    let mut s = GroupFixture::new(&[]);
    s.log_stalled = true;
    s.commit("x", &[("t", 0, 1)]);
    s.commit_in(7, "x", &[("t", 0, 2)]);
    s.commit_in(8, "x", &[("t", 1, 3)]);
    s.end(7, COMMIT);
    s.commit("x", &[("t", 2, 1)]);
    s.hear(&[]);
    s.resume_log();
    let headers = s.log.iter().map(|batch| batch.header);
    let batches: Vec<_> = headers.map(|h| (h.producer_id, h.producer_epoch, h.is_transactional())).collect();
    assert_eq!(batches, [(-1, -1, false), (7, 3, true), (8, 3, true), (7, 3, true), (-1, -1, false)]);
    let marker = Marker::read(BatchView::parse(&s.log[3].to_bytes()).unwrap());
    assert_eq!(
        marker,
        Some(Marker { producer_id: 7, producer_epoch: 3, coordinator_epoch: 9, commits: true })
    );
}

#[test]
fn the_later_record_wins_in_whatever_order_the_markers_come() {
    let mut s = GroupFixture::new(&[]);
    s.commit_in(7, "x", &[("t", 0, 1), ("t", 1, 1)]);
    s.commit("x", &[("t", 0, 2)]);
    s.commit_in(8, "x", &[("t", 1, 3)]);
    s.end(8, COMMIT);
    s.end(7, COMMIT);
    s.holds("t0=2 t1=3");
    s.commit_in(7, "x", &[("t", 0, 4)]);
    s.commit_in(8, "x", &[("t", 0, 5)]);
    s.end(8, ABORT);
    s.end(7, COMMIT);
    s.holds("t0=4 t1=3");
}

#[test]
fn the_member_is_checked_if_it_is_named_and_a_rebalance_stops_neither_commit_nor_marker() {
    let mut s = GroupFixture::stable(&["a"]);
    s.join("a");
    s.skip_answers();
    s.commit_in(7, "a", &[("t", 0, 1)]);
    s.commit_in(7, "anonymous", &[("t", 1, 2)]);
    s.client("a").generation -= 1;
    s.commit_in(7, "a", &[("t", 0, 3)]);
    s.client("b").member_id = "gone".into();
    s.commit_in(7, "b", &[("t", 0, 4)]);
    s.end(7, COMMIT);
    s.hear(&["a: ok", "anonymous: ok", "a: IllegalGeneration", "b: UnknownMemberId", "end: ok"]);
    s.holds("t0=1 t1=2");
}

#[test]
fn a_commit_cannot_slip_in_behind_a_marker_that_is_still_on_its_way() {
    let mut s = GroupFixture::new(&[]);
    s.log_stalled = true;
    s.end(7, ABORT);
    s.commit_in(7, "x", &[("t", 0, 1)]);
    s.resume_log();
    s.hear(&["end: ok", "x: CoordinatorLoadInProgress"]);
    s.require_stable = true;
    s.holds("t0=-1 t1=-1");
}

#[test]
fn neither_a_pending_offset_nor_the_one_it_would_replace_expires() {
    let mut s = GroupFixture::new(&[]);
    s.commit("x", &[("t", 0, 1), ("t", 1, 1)]);
    s.commit_in(7, "x", &[("t", 0, 2)]);
    s.pass(8 * DAY);
    s.holds("t0=1 t1=-1");
    s.end(7, COMMIT);
    s.holds("t0=2 t1=-1");
}

#[test]
fn a_marker_brings_back_nothing_that_was_deleted() {
    let mut s = GroupFixture::new(&[]);
    s.commit_in(7, "x", &[("t", 0, 1), ("t", 1, 1)]);
    s.delete_offsets(&[("t", 0)]);
    s.end(7, COMMIT);
    s.holds("t0=-1 t1=1");

    s.commit_in(7, "x", &[("t", 0, 2)]);
    s.delete();
    s.end(7, COMMIT);
    s.holds("t0=-1 t1=-1");
    s.describe();
    s.hear(&["describe: no group"]);

    s.commit_in(7, "x", &[("t", 0, 3)]);
    s.delete_topic("t");
    s.create_topic("t", 2);
    s.commit("x", &[("t", 1, 4)]);
    s.end(7, COMMIT);
    s.holds("t0=-1 t1=4");
}
