use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use super::*;

const MEMBERS: usize = 7;

fn topics(topics: Vec<(usize, Vec<usize>)>) -> Vec<SubscribedTopic> {
    let subscribed = |(id, (partitions, subscribers))| SubscribedTopic {
        topic: Uuid::from_bytes([id; 16]),
        partitions,
        subscribers,
    };
    (0..).zip(topics).map(subscribed).collect()
}

fn mixed() -> impl Strategy<Value = Vec<SubscribedTopic>> {
    let subscribers = btree_set(0..MEMBERS, 1..=MEMBERS).prop_map(Vec::from_iter);
    vec((1..30usize, subscribers), 0..6).prop_map(topics)
}

fn alike(sizes: &[usize], subscribers: impl Iterator<Item = usize> + Clone) -> Vec<SubscribedTopic> {
    topics(sizes.iter().map(|&size| (size, subscribers.clone().collect())).collect())
}

/// Claims on partitions that may not exist, and that others may claim too.
fn any_claims() -> impl Strategy<Value = Vec<Vec<PartitionId>>> {
    let partition =
        (0..7u8, 0..35).prop_map(|(id, index)| PartitionId { topic: Uuid::from_bytes([id; 16]), index });
    vec(vec(partition, 0..40), MEMBERS)
}

/// Checks that every partition goes to exactly one of its subscribers.
fn run(
    assignor: Assignor,
    topics: &[SubscribedTopic],
    previous: &[Vec<PartitionId>],
) -> Vec<Vec<PartitionId>> {
    let targets = assign(assignor, topics, &previous.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let mut given = targets.concat();
    given.sort();
    assert_eq!(given, topics.iter().flat_map(SubscribedTopic::partitions).collect::<Vec<_>>());
    for (member, target) in targets.iter().enumerate() {
        assert!(target.is_sorted());
        assert!(target.iter().all(|&partition| subscribers(topics, partition).contains(&member)));
    }
    targets
}

fn subscribers(topics: &[SubscribedTopic], partition: PartitionId) -> &[usize] {
    &topics.iter().find(|subscribed| subscribed.topic == partition.topic).unwrap().subscribers
}

fn moves(before: &[Vec<PartitionId>], after: &[Vec<PartitionId>]) -> usize {
    before.iter().zip(after).map(|(had, has)| had.iter().filter(|id| !has.contains(id)).count()).sum()
}

proptest! {
    #[test]
    fn uniform_leaves_no_move_that_would_even_out_two_members_and_then_moves_nothing(
        topics in mixed(),
        previous in any_claims(),
    ) {
        let targets = run(Assignor::Uniform, &topics, &previous);
        for target in &targets {
            for &other in target.iter().flat_map(|&partition| subscribers(&topics, partition)) {
                prop_assert!(target.len() <= targets[other].len() + 1);
            }
        }
        prop_assert_eq!(&run(Assignor::Uniform, &topics, &targets), &targets);
    }

    #[test]
    fn uniform_moves_only_a_newcomers_partitions_or_a_leavers(sizes in vec(1..40usize, 1..5), members in 2..=MEMBERS) {
        let nothing = vec![Vec::new(); members];
        let without_last = run(Assignor::Uniform, &alike(&sizes, 0..members - 1), &nothing);
        let all = run(Assignor::Uniform, &alike(&sizes, 0..members), &without_last);
        prop_assert_eq!(moves(&without_last, &all), sizes.iter().sum::<usize>() / members);
        let without_first = run(Assignor::Uniform, &alike(&sizes, 1..members), &all);
        prop_assert_eq!(moves(&all, &without_first), all[0].len());
    }

    #[test]
    fn range_gives_each_subscriber_an_even_run_of_each_topic(topics in mixed(), previous in any_claims()) {
        let targets = run(Assignor::Range, &topics, &previous);
        for subscribed in &topics {
            let of_topic = |&member: &usize| -> Vec<_> {
                targets[member].iter().copied().filter(|partition| partition.topic == subscribed.topic).collect()
            };
            let runs: Vec<_> = subscribed.subscribers.iter().map(of_topic).collect();
            prop_assert!(runs.concat().is_sorted());
            prop_assert!(runs.iter().all(|run| runs[0].len() - run.len() <= 1));
        }
    }
}

#[test]
fn range_gives_a_member_the_same_partitions_of_topics_of_one_size() {
    let targets = run(Assignor::Range, &alike(&[5, 5], 0..2), &[vec![], vec![]]);
    let indexes = |member: usize| targets[member].iter().map(|partition| partition.index).collect::<Vec<_>>();
    assert_eq!((indexes(0), indexes(1)), (vec![0, 1, 2, 0, 1, 2], vec![3, 4, 3, 4]));
}
