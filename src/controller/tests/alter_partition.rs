use super::fixture::Restart::{Crashed, Wiped};
use super::fixture::{cluster_with_topic, end, uuid};
use super::*;
use crate::wire::ErrorCode::{FencedLeaderEpoch, IneligibleReplica, InvalidUpdateVersion, NotController};
use crate::wire::messages::alter_partition::{PartitionData, PartitionResult, RECOVERING};

#[test]
fn an_accepted_proposal_is_answered_with_the_new_state() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 1);
    for partition_epoch in [1, 2] {
        let result =
            controller.run(controller.proposal(&[1, 3])).unwrap().topics.remove(0).partitions.remove(0);
        assert_eq!(
            result,
            PartitionResult { leader_id: 1, isr: vec![1, 3], partition_epoch, ..Default::default() }
        );
    }
}

#[test]
fn a_bad_proposal_gets_kafkas_code_and_changes_nothing() {
    let mut controller = cluster_with_topic(&[3, 1, 2], 1);
    controller.fence(3);
    let before = controller.commit_index();
    type Spoil = fn(&mut PartitionData);
    let cases: [(Spoil, _); 7] = [
        (|it| it.partition_index = 1, UnknownTopicOrPartition),
        (|it| it.leader_epoch += 1, NotController),
        (|it| it.partition_epoch += 1, NotController),
        (|it| (it.leader_epoch, it.partition_epoch) = (0, 0), FencedLeaderEpoch),
        (|it| it.partition_epoch -= 1, InvalidUpdateVersion),
        (|it| it.leader_recovery_state = RECOVERING, InvalidRequest),
        (|it| it.leader_recovery_state = 2, InvalidRequest),
    ];
    for (spoil, code) in cases {
        let mut proposal = controller.proposal(&[1]);
        spoil(&mut proposal.topics[0].partitions[0]);
        assert_eq!(controller.submit(proposal.clone()), code, "{proposal:?}");
    }
    for isr in [&[][..], &[2], &[1, 1], &[1, 4], &[1, -1]] {
        assert_eq!(controller.propose(isr), InvalidRequest, "{isr:?}");
    }
    let [mut from_follower, mut for_no_topic] = [(); 2].map(|()| controller.proposal(&[1, 2]));
    (from_follower.broker_id, from_follower.broker_epoch) = (2, controller.broker(2).epoch);
    for_no_topic.topics[0].topic_id = uuid(0);
    assert_eq!(
        [from_follower, for_no_topic].map(|it| controller.submit(it)),
        [InvalidRequest, UnknownTopicId]
    );
    assert_eq!(controller.commit_index(), before);
}

#[test]
fn a_replica_joins_only_in_the_broker_epoch_that_the_leader_saw_and_while_it_is_usable() {
    let mishaps: [fn(&mut Controller); 3] =
        [|it| it.fence(2), |it| assert!(!it.ask_to_stop(2)), |it| it.start(2, Wiped)];
    for mishap in mishaps {
        let mut controller = cluster_with_topic(&[1, 2], 1);
        controller.propose(&[1]);
        let held = controller.proposal(&[1, 2]);
        mishap(&mut controller);
        assert_eq!(controller.submit(held.clone()), InvalidUpdateVersion);
        let mut renewed = held;
        renewed.topics[0].partitions[0].partition_epoch = controller.t().partition_epoch;
        assert_eq!(
            (controller.submit(renewed), controller.leader_isr_elr()),
            (IneligibleReplica, "1 [1] []".into())
        );
    }
}

#[test]
fn a_late_copy_of_a_refused_proposal_fails_too() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    controller.fence(2);
    let proposal = controller.proposal(&[1, 2]);
    assert_eq!(controller.submit(proposal.clone()), IneligibleReplica);
    controller.beat(2);
    assert_eq!(controller.submit(proposal), InvalidUpdateVersion);
}

#[test]
fn a_recovering_leader_stays_alone() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    controller.propose(&[1]);
    controller.start(1, Crashed);
    [1, 2].into_iter().for_each(|id| controller.report(id, end(0, 1)));
    for (isr, code) in [(&[1, 2][..], InvalidRequest), (&[1], OK)] {
        let mut proposal = controller.proposal(isr);
        proposal.topics[0].partitions[0].leader_recovery_state = RECOVERING;
        assert_eq!((controller.submit(proposal), controller.t().is_recovering), (code, true));
    }
}

#[test]
fn a_partition_that_is_named_twice_changes_once() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    let mut proposal = controller.proposal(&[1]);
    proposal.topics.extend(controller.proposal(&[1, 2]).topics);
    let codes = controller.run(proposal).unwrap().topics.into_iter().map(|it| it.partitions[0].error_code);
    assert_eq!(codes.collect::<Vec<_>>(), [OK, InvalidUpdateVersion]);
}
