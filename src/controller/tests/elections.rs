use super::fixture::Restart::{Clean, Crashed, Wiped};
use super::fixture::{MIN_ISR, UNCLEAN_ELECTION, cluster_with_topic, end};
use super::*;
use crate::wire::ErrorCode::{
    ElectionNotNeeded, EligibleLeadersNotAvailable, IneligibleReplica, InvalidUpdateVersion,
    PreferredLeaderNotAvailable,
};
use crate::wire::messages::broker_registration::BrokerRegistrationRequest;
use crate::wire::messages::elect_leaders::{ElectLeadersRequest, PREFERRED, TopicPartitions, UNCLEAN};

/// Broker 1 was alone in sync when it went, and 2 and 3 are running and hold the same.
fn stranded() -> Controller {
    let mut controller = cluster_with_topic(&[1, 2, 3], 1);
    controller.propose(&[1]);
    controller.fence(1);
    [2, 3].into_iter().for_each(|id| controller.report(id, end(0, 1)));
    assert_eq!(controller.leader_isr_elr(), "-1 [] [1]");
    controller
}

#[test]
fn replicas_are_eligible_only_while_the_isr_is_below_its_minimum() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 2);
    let leader_isr_elr = [1, 2, 3].map(|id| {
        controller.fence(id);
        controller.leader_isr_elr()
    });
    assert_eq!(leader_isr_elr, ["2 [2, 3] []", "3 [3] [2]", "-1 [] [2, 3]"]);
    assert_eq!((controller.t().leader_epoch, controller.t().last_leader), (3, Some(3)));
    controller.beat(1);
    assert_eq!(controller.leader_isr_elr(), "-1 [] [2, 3]");
    controller.beat(2);
    assert_eq!(controller.leader_isr_elr(), "2 [2] [3]");
    assert!(!controller.t().is_recovering && controller.t().last_leader.is_none());
    controller.propose(&[2, 1]);
    assert_eq!(controller.leader_isr_elr(), "2 [2, 1] []");
}

#[test]
fn replicas_step_aside_but_for_the_last_and_stay_eligible() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 2);
    assert_eq!([1, 2, 3].map(|id| controller.step(id, true, 0)), [true, true, false]);
    assert_eq!(controller.leader_isr_elr(), "3 [3] [2]");
    assert_eq!(controller.propose(&[3, 1]), IneligibleReplica);
    controller.fence(3);
    assert!(controller.step(2, false, controller.t().partition_epoch));
    assert_eq!(controller.leader_isr_elr(), "2 [2] [3]");
}

#[test]
fn the_last_replica_in_sync_steps_aside_for_an_eligible_one_that_is_running() {
    let mut controller = cluster_with_topic(&[1, 2], 2);
    controller.fence(2);
    assert!(!controller.step(1, true, 0));
    controller.beat(2);
    assert!(controller.step(1, true, 0));
    assert_eq!(controller.leader_isr_elr(), "2 [2] [1]");
}

#[test]
fn an_unclean_election_does_not_wait_for_a_replica_that_has_stepped_aside() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 1);
    controller.configure(UNCLEAN_ELECTION, "true");
    controller.propose(&[1]);
    controller.fence(1);
    controller.report(3, end(0, 1));
    assert!(!controller.t().has_leader() && controller.step(2, true, 0));
    assert_eq!(controller.t().leader, 3);
}

#[test]
fn a_late_request_to_come_back_does_not_revive_a_failed_disk() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 2);
    assert!(controller.step(1, true, 0));
    let epoch = controller.t().partition_epoch;
    controller.lose_replica(1, false);
    assert!(!controller.step(1, false, epoch) && controller.t().offline.contains(&1));
}

#[test]
fn a_partition_made_below_its_minimum_outlives_the_disk_of_its_only_replica_in_sync() {
    for (min_isr, leader_isr_elr) in [("1", "1 [1] []"), ("2", "1 [1] [2, 3]")] {
        let mut controller = cluster(3, &[]);
        [2, 3].into_iter().for_each(|id| controller.fence(id));
        let configs = configured("t", MIN_ISR, Some(min_isr)).configs;
        controller.create(CreatableTopic { configs, ..assigned("t", &[(0, &[1, 2, 3])]) });
        assert_eq!(controller.leader_isr_elr(), leader_isr_elr);
        controller.start(1, Wiped);
        controller.beat(2);
        assert_eq!(controller.t().has_leader(), min_isr == "2");
    }
}

#[test]
fn the_last_replica_standing_does_not_lead_after_a_crash_while_another_is_eligible() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 2);
    [3, 2].into_iter().for_each(|id| controller.fence(id));
    controller.start(1, Crashed);
    assert_eq!(controller.leader_isr_elr(), "-1 [] [2]");
    controller.start(2, Clean);
    assert_eq!(controller.leader_isr_elr(), "2 [2] []");
}

#[test]
fn a_last_leader_that_lost_its_records_is_chosen_last() {
    let losses: [fn(&mut Controller); 2] = [|it| it.start(1, Wiped), |it| it.lose_replica(1, true)];
    for lose in losses {
        let mut controller = stranded();
        lose(&mut controller);
        controller.beat(1);
        assert_eq!((controller.leader_isr_elr(), controller.t().last_leader), ("-1 [] []".into(), None));
        controller.report(1, end(-1, 0));
        assert!(controller.leader_isr_elr() == "2 [2] []" && controller.t().is_recovering);
        controller.propose(&[2, 1]);
        assert!(!controller.t().is_recovering);
    }
}

#[test]
fn nobody_is_eligible_after_an_unclean_election() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 2);
    [1, 2, 3].into_iter().for_each(|id| controller.fence(id));
    controller.beat(1);
    assert_eq!((controller.elect(UNCLEAN), controller.leader_isr_elr()), (OK, "1 [1] []".into()));
}

#[test]
fn an_added_disk_loses_nothing() {
    let mut controller = stranded();
    let mut request = controller.registration(1, Clean);
    request.log_dirs.push(request.incarnation_id);
    controller.join(request);
    assert!(controller.t().leader == 1 && !controller.t().is_recovering);
}

#[test]
fn a_replica_on_a_failed_disk_is_out_until_its_broker_returns() {
    let mut controller = cluster_with_topic(&[1, 2], 2);
    controller.lose_replica(1, false);
    controller.lose_replica(3, false);
    assert_eq!((controller.leader_isr_elr(), controller.t().offline), ("2 [2] []".into(), [1].into()));
    assert_eq!(controller.propose(&[2, 1]), IneligibleReplica);
    controller.lose_replica(2, false);
    assert_eq!(controller.elect(UNCLEAN), EligibleLeadersNotAvailable);
    controller.start(2, Crashed);
    assert_eq!(controller.elect(UNCLEAN), OK);
    assert_eq!((controller.leader_isr_elr(), controller.t().offline), ("2 [2] []".into(), [1].into()));
}

#[test]
fn a_replica_that_is_rebuilt_may_rejoin_in_the_same_broker_epoch() {
    let mut controller = cluster_with_topic(&[1, 2], 2);
    controller.lose_replica(1, true);
    assert_eq!((controller.leader_isr_elr(), controller.propose(&[2, 1])), ("2 [2] []".into(), OK));
}

#[test]
fn a_follower_that_leaves_to_be_rebuilt_starts_a_new_leader_epoch() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 2);
    let before = controller.t().leader_epoch;
    for (id, epochs) in [(2, 1), (2, 2), (4, 2)] {
        controller.lose_replica(id, true);
        assert_eq!(
            (controller.leader_isr_elr(), controller.t().leader_epoch),
            ("1 [1, 3] []".into(), before + epochs)
        );
    }
}

#[test]
fn allowing_unclean_elections_takes_effect_at_once() {
    for resource in [ConfigResource::Topic("t".into()), ConfigResource::Broker(None)] {
        let mut controller = stranded();
        assert_eq!(controller.codes(alter(&resource, true, [(UNCLEAN_ELECTION, set(" True"))])), [OK]);
        assert!(controller.leader_isr_elr() == "2 [2] []" && controller.t().is_recovering);
    }
    let for_one = alter(&ConfigResource::Broker(Some(1)), true, [(UNCLEAN_ELECTION, set("true"))]);
    assert_eq!(stranded().codes(for_one), [InvalidRequest]);
}

#[test]
fn a_controllers_file_allows_unclean_elections_unless_the_topic_forbids_them() {
    let mut controller = stranded();
    controller.configure(UNCLEAN_ELECTION, "false");
    let leaders = [controller, stranded()].map(|mut controller| {
        controller.config = Arc::new(BrokerConfig::from_pairs(&[(UNCLEAN_ELECTION, "true")]).unwrap());
        controller.run(ElectMissingLeaders).unwrap();
        controller.t().leader
    });
    assert_eq!(leaders, [-1, 2]);
}

#[test]
fn a_new_minimum_clears_the_eligible_and_voids_proposals() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 3);
    controller.propose(&[1]);
    controller.configure("retention.ms", "1");
    assert_eq!(controller.leader_isr_elr(), "1 [1] [2, 3]");
    controller.configure(MIN_ISR, "2");
    assert_eq!(controller.leader_isr_elr(), "1 [1] []");

    let mut controller = cluster_with_topic(&[1, 2, 3], 1);
    let unaware = controller.proposal(&[1]);
    controller.configure(MIN_ISR, "2");
    assert_eq!(controller.submit(unaware), InvalidUpdateVersion);
}

#[test]
fn a_partition_with_no_leader_keeps_its_eligible_through_a_new_minimum() {
    let mut controller = stranded();
    controller.configure(MIN_ISR, "2");
    assert_eq!(controller.leader_isr_elr(), "-1 [] [1]");
}

#[test]
fn the_minimum_is_the_least_that_any_broker_goes_by() {
    let mut controller = cluster(3, &[(MIN_ISR, "2")]);
    controller.create(assigned("t", &[(0, &[1, 2])]));
    let shrink = |controller: &mut Controller| {
        assert_eq!([controller.propose(&[1, 2]), controller.propose(&[1])], [OK; 2]);
        controller.t().eligible.to_vec()
    };
    assert_eq!(shrink(&mut controller), [2]);
    controller
        .join(BrokerRegistrationRequest { min_insync_replicas: 1, ..controller.registration(3, Clean) });
    assert!(controller.t().eligible.is_empty() && shrink(&mut controller).is_empty());
    controller.codes(alter(&ConfigResource::Broker(None), true, [(MIN_ISR, set("2"))]));
    assert_eq!(shrink(&mut controller), [2]);
    controller.codes(alter(&ConfigResource::Broker(Some(1)), true, [(MIN_ISR, set("1"))]));
    assert!(controller.t().eligible.is_empty());
}

#[test]
fn the_preferred_replica_leads_again_once_it_is_in_sync() {
    let elections: [fn(&mut Controller); 2] =
        [|it| assert_eq!(it.elect(PREFERRED), OK), |it| it.run(RestorePreferredLeaders).unwrap()];
    for elect in elections {
        let mut controller = cluster_with_topic(&[1, 2], 1);
        assert_eq!([controller.elect(PREFERRED), controller.elect(UNCLEAN)], [ElectionNotNeeded; 2]);
        controller.start(1, Clean);
        let before = controller.commit_index();
        controller.run(RestorePreferredLeaders).unwrap();
        assert_eq!(
            (controller.elect(PREFERRED), controller.commit_index()),
            (PreferredLeaderNotAvailable, before)
        );
        controller.propose(&[2, 1]);
        elect(&mut controller);
        assert_eq!((controller.t().leader, controller.t().leader_epoch), (1, 2));
    }
}

#[test]
fn an_election_for_everything_reports_only_what_needed_one() {
    let mut controller = stranded();
    controller.create(topic("healthy", 2, 1));
    let mut elect = |election_type, topic_partitions| {
        let results =
            controller.run(ElectLeadersRequest { election_type, topic_partitions, timeout_ms: 0 })?;
        Ok(results.iter().flat_map(|it| &it.partition_result).map(|it| it.error_code).collect::<Vec<_>>())
    };
    let named = |topic: &str, partitions| Some(vec![TopicPartitions { topic: topic.into(), partitions }]);
    assert_eq!(elect(2, None), Err(InvalidRequest));
    assert_eq!(elect(UNCLEAN, named("t", vec![0; 60_000])), Err(InvalidRequest));
    assert_eq!(elect(UNCLEAN, named("t", vec![-1, 1])), Ok(vec![UnknownTopicOrPartition; 2]));
    assert_eq!(elect(UNCLEAN, named("none", vec![0])), Ok(vec![UnknownTopicOrPartition]));
    assert_eq!(elect(PREFERRED, None), Ok(vec![PreferredLeaderNotAvailable]));
    assert_eq!(elect(UNCLEAN, None), Ok(vec![OK]));
    assert_eq!(elect(UNCLEAN, None), Ok(vec![]));
}

#[test]
fn an_only_replica_that_is_back_without_its_disks_waits_for_them_or_for_the_operator() {
    let mut controller = cluster_with_topic(&[1], 1);
    let log_dirs = controller.broker(1).disks.clone();
    for restart in [Wiped, Clean, Wiped] {
        controller.start(1, restart);
        assert!(!controller.t().has_leader());
    }
    controller.join(BrokerRegistrationRequest { log_dirs, ..controller.registration(1, Crashed) });
    assert_eq!(controller.t().leader, 1);

    controller.start(1, Wiped);
    assert_eq!((controller.elect(UNCLEAN), controller.t().leader), (OK, 1));
    controller.start(1, Crashed);
    assert_eq!(controller.t().leader, 1);
}
