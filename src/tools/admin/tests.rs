use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::progress::MoveProgress;
use super::state::PartitionStatus;
use super::*;
use crate::client::TopicPartition;
use crate::wire::messages::describe_log_dirs::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};

/// Brokers 1 and up, of which the first three vote, and topics whose partitions are all in sync.
fn cluster(brokers: i32, min_isr: usize, topics: &[Vec<Vec<i32>>]) -> ClusterState {
    let node = |id| NodeState {
        address: "host:1".parse().ok(),
        is_up: true,
        is_voter: id <= 3,
        is_caught_up_voter: id <= 3,
        ..NodeState::default()
    };
    let partitions = topics.iter().enumerate().flat_map(|(topic, partitions)| {
        (0..).zip(partitions).map(move |(index, replicas)| PartitionStatus {
            topic_partition: TopicPartition::new(&format!("t{topic}").into(), index),
            leader: replicas[0],
            replicas: replicas.clone(),
            isr: replicas.clone(),
            min_isr: min_isr.min(replicas.len()),
            bytes: 100,
        })
    });
    ClusterState {
        nodes: (1..=brokers).map(|id| (id, node(id))).collect(),
        partitions: partitions.collect(),
        controller: Some(1),
        ..ClusterState::default()
    }
}

fn apply(state: &mut ClusterState, moves: &[Reassignment]) {
    for Reassignment { topic_partition, to, .. } in moves {
        state
            .partitions
            .iter_mut()
            .find(|partition| partition.topic_partition == *topic_partition)
            .unwrap()
            .replicas
            .clone_from(to);
    }
}

fn stop(state: &mut ClusterState, id: i32) {
    state.nodes.entry(id).and_modify(|node| (node.is_up, node.is_caught_up_voter) = (false, false));
}

fn targets(moves: Result<Vec<Reassignment>, String>) -> Vec<Vec<i32>> {
    moves.unwrap().into_iter().map(|reassignment| reassignment.to).collect()
}

#[test]
fn offsets_on_fewer_brokers_than_the_settings_ask_and_the_cluster_has_are_a_problem() {
    let problems = |brokers, factor| {
        let mut state = cluster(brokers, 1, &[vec![vec![1]]]);
        state.partitions[0].topic_partition.topic = "__consumer_offsets".into();
        state.nodes.values_mut().for_each(|node| node.internal_replicas = [factor; 2]);
        state.problems()
    };
    assert_eq!((problems(1, 3), problems(3, 1)), (vec![], vec![]));
    assert!(matches!(&problems(3, 3)[..], [it] if it.starts_with("__consumer_offsets has only 1 replica;")));
}

#[test]
fn a_node_may_stop_only_while_the_others_can_carry_on() {
    let mut state = cluster(4, 2, &[vec![vec![1, 2, 3]], vec![vec![4]]]);
    assert_eq!(state.problems(), [""; 0]);
    assert_eq!(state.objections_to_stopping(1), [""; 0]);
    assert_eq!(state.objections_to_stopping(4), ["1 partition would have no leader, such as t1-0"]);

    // It is still in the ISR, as for a moment after a crash.
    stop(&mut state, 3);
    assert_eq!(state.problems(), ["node 3 is down", "1 partition with a replica out of sync, such as t0-0"]);
    assert_eq!(
        state.objections_to_stopping(1),
        [
            "1 partition would be under min.insync.replicas, such as t0-0",
            "1 of 3 voters would be left, which is no majority"
        ]
    );
    assert_eq!(state.objections_to_stopping(3), [""; 0]);
    state.nodes.entry(3).and_modify(|node| node.is_unreachable = true);
    assert_eq!(state.objections_to_stopping(3), ["it does not answer from here, but may be serving others"]);
}

#[test]
fn a_drain_prefers_a_new_rack_and_then_the_emptiest_broker() {
    let mut state = cluster(4, 1, &[vec![vec![1, 2], vec![2, 1], vec![3, 2]]]);
    assert_eq!(targets(plan_drain(&state, 1, false)), [[4, 2], [2, 3]]);
    for (id, rack) in [(1, "a"), (2, "b"), (3, "a"), (4, "b")] {
        state.nodes.entry(id).and_modify(|node| node.rack = Some(rack.into()));
    }
    assert_eq!(targets(plan_drain(&state, 1, false)), [[3, 2], [2, 3]]);
    state.nodes.entry(3).and_modify(|node| node.is_cordoned = true);
    assert_eq!(targets(plan_drain(&state, 1, false)), [[4, 2], [2, 4]]);
}

#[test]
fn a_drain_never_goes_under_the_minimum_and_drops_a_replica_only_if_allowed() {
    let topics = [vec![vec![1, 2, 3]]];
    assert!(plan_drain(&cluster(3, 3, &topics), 3, true).unwrap_err().contains("under min.insync.replicas"));
    let mut state = cluster(3, 2, &topics);
    assert!(plan_drain(&state, 3, false).unwrap_err().contains("--allow-fewer-replicas"));
    assert_eq!(targets(plan_drain(&state, 3, true)), [[1, 2]]);
    stop(&mut state, 2);
    assert!(plan_drain(&state, 3, true).unwrap_err().contains("under min.insync.replicas"));
    state.partitions[0].min_isr = 1;
    assert!(plan_drain(&state, 3, true).unwrap_err().contains("once its others are all up"));
}

#[test]
fn a_new_broker_gets_its_share_and_nothing_else_is_copied() {
    let partitions = (0..12).map(|n| vec![1 + n % 3, 1 + (n + 1) % 3, 1 + (n + 2) % 3]).collect();
    let mut state = cluster(4, 2, &[partitions]);
    let moves = plan_rebalance(&state);
    assert_eq!(moves.iter().flat_map(Reassignment::added).collect::<Vec<_>>(), [4; 9]);
    apply(&mut state, &moves);
    assert_eq!(
        [1, 2, 3, 4].map(|id| state
            .partitions
            .iter()
            .filter(|partition| partition.replicas[0] == id)
            .count()),
        [3; 4]
    );
}

proptest! {
    #[test]
    fn a_rebalance_leaves_every_topic_and_the_total_even_and_needs_no_second(
        topics in prop::collection::vec(prop::collection::vec(prop::sample::subsequence(vec![1, 2, 3, 4], 2), 1..12), 1..6),
    ) {
        let mut state = cluster(5, 1, &topics);
        let moves = plan_rebalance(&state);
        apply(&mut state, &moves);
        for partitions in state.partitions.chunk_by(|a, b| a.topic_partition.topic == b.topic_partition.topic).chain([&state.partitions[..]]) {
            let counts = [1, 2, 3, 4, 5].map(|id| partitions.iter().filter(|partition| partition.replicas.contains(&id)).count());
            prop_assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "{counts:?}");
        }
        prop_assert!(state.partitions.iter().all(|partition| BTreeSet::from_iter(&partition.replicas).len() == 2));
        prop_assert_eq!(plan_rebalance(&state), []);
    }
}

#[test]
fn a_new_disk_is_filled_and_a_cordoned_one_emptied() {
    let dir = |name: &str, is_cordoned, sizes: &[i64]| {
        let log = |(partition_index, &partition_size)| DescribeLogDirsPartition {
            partition_index,
            partition_size,
            ..Default::default()
        };
        let topics =
            vec![DescribeLogDirsTopic { name: name.into(), partitions: (0..).zip(sizes).map(log).collect() }];
        DescribeLogDirsResult {
            log_dir: name.into(),
            topics,
            total_bytes: 1000,
            usable_bytes: 500,
            is_cordoned,
            ..Default::default()
        }
    };
    let plan = |dirs| {
        let mut state = cluster(1, 1, &[]);
        state.nodes.get_mut(&1).unwrap().dirs = dirs;
        let show = |moves: Vec<disks::DiskMove>| {
            moves.iter().map(|disk_move| format!("{} {}", disk_move.topic_partition, disk_move.to)).collect()
        };
        plan_disks(&state).map_or_else(|problem| vec![problem], show)
    };
    assert_eq!(plan(vec![dir("a", false, &[40, 30, 20, 10]), dir("b", false, &[])]), ["a-0 b", "a-3 b"]);
    assert_eq!(plan(vec![dir("a", false, &[50, 2]), dir("b", false, &[49])]), [""; 0]);
    assert_eq!(plan(vec![dir("a", true, &[1, 0]), dir("b", false, &[400])]), ["a-0 b", "a-1 b"]);
    assert_eq!(
        plan(vec![dir("a", true, &[600]), dir("b", false, &[])]),
        [r#""a" of node 1 cannot be emptied: no other disk can take a-0"#]
    );
}

#[test]
fn the_time_left_follows_from_the_recent_rate() {
    let mut progress = MoveProgress::default();
    let start = Instant::now();
    let mut line =
        |seconds, copied| progress.line(start + Duration::from_secs(seconds), (1, 3), (copied, 100_000));
    assert_eq!(line(0, 20_000).unwrap(), "1 of 3 moves done, 20.0 kB of 100 kB copied");
    assert_eq!(line(1, 21_000), None);
    assert_eq!(
        line(2, 22_000).unwrap(),
        "1 of 3 moves done, 22.0 kB of 100 kB copied, 1.00 kB/s, about 1 min 18 s left"
    );
}
