//! One broker serves each group, and any broker gives out producer ids.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn every_broker_names_the_same_coordinator_and_only_that_one_serves() {
    let cluster = Cluster::healthy();
    let (topic, group) = (cluster.topic_on(&[1], &[]), unique("group"));
    let coordinator = cluster.await_coordinator(&group);
    assert_eq!(cluster.client(coordinator).member(&group).settle().commit(&topic, 7), Ok(()));
    assert_eq!(cluster.client(coordinator).committed(&group, &topic, 0), Ok(Commit::at(7)));

    for id in cluster.brokers_but(coordinator) {
        let mut client = cluster.client(id);
        assert_eq!(client.committed(&group, &topic, 0), Err(NotCoordinator));
        assert_eq!(client.commit(&group, &topic, 0, Commit::at(8)), Err(NotCoordinator));
        assert_eq!(client.member(&group).heartbeat(), Err(NotCoordinator));
        assert_eq!(outcome(client.describe_group(&group).error_code), Err(NotCoordinator));
    }
}

#[test]
fn no_two_producers_get_the_same_id() {
    let cluster = Cluster::healthy();
    let ids: BTreeSet<i64> = (0..30).map(|turn| cluster.client(1 + turn % 3).producer().id).collect();
    assert_eq!(ids.len(), 30);
}
