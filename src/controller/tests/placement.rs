use std::collections::BTreeSet;

use super::fixture::Restart::Clean;
use super::*;
use crate::metadata::Partition;
use crate::wire::messages::broker_registration::BrokerRegistrationRequest;

/// How many more partitions count for the busiest of the usable brokers than for the idlest.
fn skew(controller: &Controller, counts: impl Fn(&Partition, i32) -> bool) -> usize {
    let image = controller.image();
    let count = |id| image.topics().flat_map(|topic| &topic.partitions).filter(|it| counts(it, id)).count();
    let counts: Vec<_> = image.brokers().filter(|it| it.is_usable()).map(|it| count(it.id)).collect();
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

fn skews(controller: &Controller) -> [usize; 2] {
    [skew(controller, |it, id| it.leader == id), skew(controller, |it, id| it.replicas.contains(&id))]
}

fn in_racks(racks: &str) -> Controller {
    let mut controller = cluster(0, &[]);
    for (id, rack) in (0..).zip(racks.chars()) {
        let rack = Some(rack.to_string().into());
        controller.join(BrokerRegistrationRequest { rack, ..controller.registration(id, Clean) });
    }
    controller
}

#[test]
fn a_topic_of_any_shape_is_even() {
    for brokers in 2..=7 {
        let mut controller = cluster(brokers, &[]);
        for (factor, count) in
            (1..=brokers.min(4)).flat_map(|factor| (1..=22).map(move |count| (factor, count)))
        {
            let id = controller.create(topic("t", count, factor as i16)).id;
            let skews = skews(&controller);
            assert!(
                skews.iter().all(|&it| it <= 1),
                "{count} x {factor} on {brokers}: {:?}",
                controller.replicas("t")
            );
            controller.codes(delete(&[(None, id)]));
        }
    }
}

#[test]
fn small_topics_and_added_partitions_keep_the_cluster_even() {
    for (brokers, factor) in [(3, 1), (3, 2), (5, 3), (6, 2), (6, 3)] {
        let mut controller = cluster(brokers, &[]);
        for number in 0..60 {
            let name = format!("t{number}");
            controller.create(topic(&name, 1, factor));
            controller.codes(grow(&name, 1 + number % 3, None));
            let [leaders, replicas] = skews(&controller);
            assert!(leaders <= 1 && replicas <= 2, "{factor} on {brokers}: {leaders} and {replicas}");
        }
    }
}

#[test]
fn a_dead_brokers_partitions_go_to_all_the_others() {
    for (brokers, factor, topics) in [(3, 3, 1), (3, 3, 120), (4, 2, 1), (6, 3, 1), (6, 2, 120), (6, 3, 120)]
    {
        let mut controller = cluster(brokers, &[]);
        (0..topics).for_each(|n| drop(controller.create(topic(&format!("t{n}"), 120 / topics, factor))));
        controller.fence(2);
        let skew = skews(&controller)[0];
        assert!(skew <= 2, "{topics} topic(s) x {factor} on {brokers}: {skew}");
    }
}

#[test]
fn a_partition_spans_as_many_racks_as_it_can() {
    for (racks, factor, spanned) in [("aabbcc", 3, 3), ("aabbcc", 2, 2), ("aaaab", 2, 2), ("aabb", 3, 2)] {
        let mut controller = in_racks(racks);
        controller.create(topic("t", 60, factor));
        for replicas in controller.replicas("t") {
            let used: BTreeSet<_> = replicas.iter().map(|&id| racks.as_bytes()[id as usize]).collect();
            assert_eq!((replicas.len(), used.len()), (factor as usize, spanned), "{racks}");
        }
        let [leaders, replicas] = skews(&controller);
        assert!(leaders == 0 && (replicas == 0 || racks == "aaaab"), "{racks}: {leaders} and {replicas}");
    }
}

#[test]
fn brokers_that_are_down_get_replicas_only_when_needed_and_start_out_of_sync() {
    let mut controller = cluster(4, &[]);
    controller.fence(1);
    controller.ask_to_stop(2);
    for factor in [2, 4] {
        for partition in &controller.create(topic(&format!("t{factor}"), 8, factor)).partitions {
            assert!(partition.has_preferred_leader() && partition.isr.without(&[3, 4]).is_empty());
            assert_eq!((partition.replicas.len(), partition.isr.len()), (factor as usize, 2));
        }
    }
    controller.create(assigned("t", &[(0, &[1, 3])]));
    assert_eq!(controller.leader_isr_elr(), "3 [3] []");
    assert_eq!(controller.codes(create([assigned("u", &[(0, &[1, 2])])])), [InvalidReplicaAssignment]);
}

#[test]
fn a_factor_that_cannot_be_met_is_explained() {
    let mut controller = cluster(1, &[]);
    controller.fence(1);
    let errors = controller.run(create([topic("a", 1, 3), topic("b", 1, 1)])).unwrap();
    let expected = [
        "The replication factor is 3, but 1 broker(s) are registered.",
        "The replication factor is 1, but all 1 broker(s) are fenced or stopping.",
    ];
    assert_eq!(errors, expected.map(|message| Err(ApiError::new(InvalidReplicationFactor, message))));
}
