use super::fixture::{UNCLEAN_ELECTION, cluster_with_topic, end, reassignment};
use super::*;
use crate::metadata::Partition;
use crate::wire::ErrorCode::{NewLeaderElected, NoReassignmentInProgress};
use crate::wire::messages::list_partition_reassignments::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsTopics,
};

fn plan(controller: &Controller) -> String {
    let Partition { replicas, adding, removing, .. } = controller.t();
    format!("{replicas:?} +{adding:?} -{removing:?}")
}

#[test]
fn a_move_finishes_when_the_new_replicas_are_in_sync() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 2);
    assert_eq!(controller.reassign(&[4, 5, 3]), OK);
    assert_eq!(controller.propose(&[1, 2, 4]), OK);
    assert_eq!(
        (plan(&controller), controller.t().leader_epoch),
        ("[4, 5, 3, 1, 2] +[4, 5] -[1, 2]".into(), 0)
    );
    assert_eq!(controller.propose(&[1, 2, 4, 5]), NewLeaderElected);
    assert_eq!([plan(&controller), controller.leader_isr_elr()], ["[4, 5, 3] +[] -[]", "4 [4, 5] []"]);
}

#[test]
fn the_leader_epoch_rises_when_a_replica_goes_and_not_when_one_comes() {
    let mut controller = cluster_with_topic(&[1], 1);
    controller.reassign(&[1, 2]);
    assert_eq!((controller.propose(&[1, 2]), controller.reassign(&[2, 1])), (OK, OK));
    assert_eq!((plan(&controller), controller.t().leader_epoch), ("[2, 1] +[] -[]".into(), 0));
    controller.reassign(&[1]);
    assert_eq!((plan(&controller), controller.t().leader_epoch), ("[1] +[] -[]".into(), 1));
}

#[test]
fn fewer_replicas_must_all_be_in_sync() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 1);
    controller.propose(&[1, 2]);
    controller.reassign(&[1, 3]);
    assert_eq!(plan(&controller), "[1, 3, 2] +[] -[2]");
    assert_eq!((controller.propose(&[1, 2, 3]), plan(&controller)), (OK, "[1, 3] +[] -[]".into()));
}

#[test]
fn a_bad_move_gets_kafkas_code() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    controller.reassign(&[1, 3]);
    let before = controller.commit_index();
    let fixed = |target: &[i32]| {
        let mut request = reassignment("t", 0, Some(target));
        request.allow_replication_factor_change = false;
        request
    };
    let cases = [
        (reassignment("none", 0, Some(&[1])), UnknownTopicOrPartition),
        (reassignment("t", 1, None), UnknownTopicOrPartition),
        (fixed(&[]), InvalidReplicaAssignment),
        (fixed(&[1, 1]), InvalidReplicaAssignment),
        (fixed(&[1, 9]), InvalidReplicaAssignment),
        (fixed(&[1, 2, 3]), InvalidReplicationFactor),
        (fixed(&[1, 3]), OK),
    ];
    for (request, code) in cases {
        assert_eq!(controller.run(request.clone()).unwrap()[0].partitions[0].error_code, code, "{request:?}");
    }
    assert_eq!(controller.commit_index(), before);
}

#[test]
fn cancelling_goes_back_unless_that_would_lose_records() {
    let mut controller = cluster_with_topic(&[1, 2], 1);
    assert_eq!(controller.cancel(), NoReassignmentInProgress);
    controller.reassign(&[3, 4]);
    controller.propose(&[1, 2, 3]);
    assert_eq!(controller.cancel(), OK);
    assert_eq!([plan(&controller), controller.leader_isr_elr()], ["[1, 2] +[] -[]", "1 [1, 2] []"]);

    controller.reassign(&[3, 4]);
    controller.propose(&[1, 3]);
    controller.fence(1);
    assert_eq!(controller.cancel(), InvalidReplicaAssignment);
    controller.fence(3);
    assert_eq!(controller.cancel(), InvalidReplicaAssignment);
    controller.beat(3);
    controller.configure(UNCLEAN_ELECTION, "true");
    assert_eq!(controller.cancel(), OK);
    controller.report(2, end(0, 1));
    assert_eq!(controller.leader_isr_elr(), "2 [2] []");
}

#[test]
fn a_second_move_replaces_the_first() {
    let mut controller = cluster_with_topic(&[1, 2, 3], 1);
    controller.reassign(&[4, 5, 6]);
    controller.propose(&[1, 2, 3, 4]);
    controller.reassign(&[1, 2, 6]);
    assert_eq!(plan(&controller), "[1, 2, 6, 4, 3] +[6] -[4, 3]");
    controller.reassign(&[1, 2, 3]);
    assert_eq!(plan(&controller), "[1, 2, 3] +[] -[]");
}

#[test]
fn moves_under_way_are_listed_and_do_not_widen_new_partitions() {
    let mut controller = cluster_with_topic(&[1], 1);
    controller.reassign(&[2]);
    controller.codes(grow("t", 2, None));
    assert_eq!(controller.replicas("t")[1].len(), 1);
    let mut list = |wanted: Option<(&str, Vec<i32>)>| {
        let topics = wanted.map(|(name, partition_indexes)| {
            vec![ListPartitionReassignmentsTopics { name: name.into(), partition_indexes }]
        });
        controller.run(ListPartitionReassignmentsRequest { topics, timeout_ms: 0 }).unwrap()
    };
    let all = list(None);
    let [moving] = &all[0].partitions[..] else { panic!("{all:?}") };
    assert_eq!(
        [&moving.replicas[..], &moving.adding_replicas, &moving.removing_replicas],
        [&[2, 1][..], &[2], &[1]]
    );
    assert_eq!(list(Some(("t", vec![0, 0, 1, 7]))), all);
    assert!(list(Some(("t", vec![1]))).is_empty() && list(Some(("none", vec![0]))).is_empty());
}
