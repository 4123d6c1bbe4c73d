//! Elections by what the replicas report, when none is known to be complete.

use super::fixture::Restart::{Clean, Crashed, Wiped};
use super::fixture::{UNCLEAN_ELECTION, cluster_with_topic, end};
use super::*;
use crate::wire::ErrorCode::{InvalidReplicaAssignment, StaleBrokerEpoch};
use crate::wire::messages::broker_heartbeat::BrokerHeartbeatRequest;
use crate::wire::messages::elect_leaders::UNCLEAN;
use crate::wire::messages::report_log_ends::{LogEnd, ReportLogEndsRequest};

/// Brokers 1 to 3 have crashed at once, and these are back.
fn after_blackout(restart: &[i32]) -> Controller {
    let mut controller = cluster_with_topic(&[1, 2, 3], 2);
    [1, 2, 3].into_iter().for_each(|id| controller.fence(id));
    restart.iter().for_each(|&id| controller.start(id, Crashed));
    controller
}

fn elected_from(ends: [LogEnd; 3]) -> i32 {
    let mut controller = after_blackout(&[1, 2, 3]);
    for (id, end) in (1..).zip(ends) {
        assert!(!controller.t().has_leader());
        controller.report(id, end);
    }
    assert!(controller.t().is_recovering && controller.t().log_ends.is_empty());
    controller.t().leader
}

#[test]
fn the_most_complete_replica_is_elected_once_all_have_reported() {
    let damaged = |end| LogEnd { is_damaged: true, ..end };
    let table = [
        ([end(0, 99), end(0, 100), end(-1, 0)], 2),
        // A longer log of an earlier epoch has a tail that never committed.
        ([end(2, 50), end(1, 900), end(1, 40)], 1),
        // Among equals the last leader, unless it is damaged.
        ([end(0, 9), end(0, 9), end(0, 9)], 3),
        ([end(0, 9), end(0, 9), damaged(end(0, 9))], 1),
        ([end(0, 9), damaged(end(0, 10)), end(0, 9)], 2),
        // Retention has emptied a log, and offsets must not go back.
        ([end(-1, 100), end(3, 70), end(3, 99)], 1),
        ([end(-1, 100), end(3, 101), end(3, 99)], 2),
    ];
    for (ends, leader) in table {
        assert_eq!(elected_from(ends.clone()), leader, "{ends:?}");
    }
}

#[test]
fn a_silent_replica_that_may_hold_more_is_waited_for_until_an_operator_says_otherwise() {
    let mut controller = after_blackout(&[2, 3]);
    controller.report(2, end(0, 100));
    controller.report(3, end(0, 7));
    assert_eq!(controller.leader_isr_elr(), "-1 [] []");
    assert_eq!((controller.elect(UNCLEAN), controller.leader_isr_elr()), (OK, "2 [2] []".into()));
}

#[test]
fn a_replica_that_left_with_no_more_than_the_others_have_is_not_waited_for() {
    for (kept, leader) in [(59, -1), (60, 2)] {
        let mut controller = cluster_with_topic(&[1, 2, 3], 1);
        controller.fence(3);
        controller.report(1, end(0, 60));
        [1, 2].into_iter().for_each(|id| controller.fence(id));
        [1, 2].into_iter().for_each(|id| controller.start(id, Crashed));
        controller.report(1, end(0, 10));
        controller.report(2, end(0, kept));
        assert_eq!(controller.t().leader, leader);
    }
}

#[test]
fn a_replica_that_has_all_that_an_eligible_one_has_is_elected_cleanly() {
    let mut controller = cluster_with_topic(&[1, 2], 2);
    controller.fence(2);
    controller.report(1, end(0, 5));
    controller.start(1, Crashed);
    controller.report(1, end(0, 5));
    assert!(controller.leader_isr_elr() == "1 [1] [2]" && !controller.t().is_recovering);
}

#[test]
fn a_bound_ends_when_its_replica_is_back_and_a_late_one_is_passed_over() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    controller.fence(2);
    let late = controller.log_end_report(1, end(0, 5));
    controller.run(late.clone()).unwrap();
    assert_eq!(controller.t().log_ends[0].end, Some(end(0, 5)));
    controller.beat(2);
    assert_eq!(controller.t().log_ends, []);
    controller.fence(2);
    controller.run(late).unwrap();
    assert_eq!(controller.t().log_ends[0].end, None);
}

#[test]
fn an_answer_from_before_a_restart_elects_nobody() {
    let mut controller = after_blackout(&[1, 2, 3]);
    let late = controller.log_end_report(1, end(0, 100));
    controller.run(late.clone()).unwrap();
    controller.start(1, Wiped);
    assert_eq!(controller.run(late).unwrap().error_code, StaleBrokerEpoch);
    controller.report(2, end(0, 50));
    controller.report(3, end(0, 40));
    assert!(!controller.t().has_leader());
    controller.report(1, end(-1, 0));
    assert_eq!(controller.t().leader, 2);
}

#[test]
fn a_report_about_nothing_changes_nothing() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    let (request, before) = (controller.log_end_report(2, end(0, 5)), controller.commit_index());
    let mut logs = [request.logs.clone(), request.logs.clone(), request.logs.clone()].concat();
    (logs[1].partition_index, logs[2].topic_id) = (-7, Uuid::default());
    controller.run(ReportLogEndsRequest { logs, ..request }).unwrap();
    assert_eq!(controller.commit_index(), before);
}

#[test]
fn an_unclean_election_waits_for_the_running_replicas_and_takes_the_most_complete() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 1);
    controller.configure(UNCLEAN_ELECTION, "true");
    controller.propose(&[1]);
    controller.fence(1);
    controller.report(2, end(0, 3));
    assert!(!controller.t().has_leader());
    controller.report(3, end(0, 4));
    assert_eq!(controller.leader_isr_elr(), "3 [3] []");
}

#[test]
fn an_unclean_election_does_not_wait_for_a_release_that_never_answers() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    controller.configure(UNCLEAN_ELECTION, "true");
    controller.run(BrokerHeartbeatRequest { reports_log_ends: false, ..controller.heartbeat(2) }).unwrap();
    controller.propose(&[1]);
    controller.fence(1);
    assert_eq!(controller.leader_isr_elr(), "2 [2] []");
}

#[test]
fn a_replica_that_was_away_when_its_partition_was_made_holds_nothing() {
    let mut controller = cluster(2, &[]);
    controller.fence(2);
    controller.create(assigned("t", &[(0, &[1, 2])]));
    controller.start(1, Crashed);
    controller.report(1, end(0, 5));
    assert_eq!(controller.t().leader, 1);
}

#[test]
fn a_new_replica_that_may_hold_the_most_is_not_dropped() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    controller.reassign(&[1, 3, 4]);
    controller.propose(&[1, 3]);
    controller.start(2, Clean);
    [3, 1].into_iter().for_each(|id| controller.start(id, Crashed));
    assert_eq!(controller.cancel(), InvalidReplicaAssignment);
    controller.reassign(&[1, 2]);
    assert!(controller.t().replicas.contains(&3));
}
