//! How many replicas groups and transactions get when no setting says.

use crate::support::*;

const TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];

fn without_a_file(cluster: Cluster) -> Cluster {
    cluster
        .each(|_, node| node.file(None))
        .set("offsets.topic.num.partitions", 2)
        .set("transaction.state.log.num.partitions", 2)
}

fn make_both(client: &mut Client) {
    eventually("both topics are there", || {
        client.call(&metadata_request(&TOPICS, true)).topics.iter().all(|topic| topic.error_code == 0)
    });
}

fn in_sync(client: &mut Client) -> Vec<usize> {
    TOPICS.iter().flat_map(|name| client.partitions(name)).map(|partition| partition.isr.len()).collect()
}

fn min_isr_of_transactions(client: &mut Client) -> String {
    let topic = Topic { name: TOPICS[1].into(), id: client.topic_metadata(TOPICS[1]).unwrap().topic_id };
    client.config(Resource::Topic(&topic), "min.insync.replicas").0
}

#[test]
fn a_cluster_without_a_file_waits_for_kafkas_three_replicas() {
    let mut cluster = without_a_file(Cluster::isolated(3));
    cluster.start(&[CONTROLLER, 1]);
    let mut client = cluster.client(1);
    assert!(client.call(&metadata_request(&TOPICS, true)).topics.iter().all(|topic| topic.error_code != 0));
    cluster.start(&[2, 3]);
    make_both(&mut client);
    eventually_eq(|| in_sync(&mut client), [3; 4]);
    assert_eq!(min_isr_of_transactions(&mut client), "2");
}

#[test]
fn one_node_makes_do_with_one_replica_and_gains_more_as_brokers_join() {
    let mut cluster = without_a_file(Cluster::of([(1, Roles::Both), (2, Roles::Broker), (3, Roles::Broker)]));
    cluster.start(&[1]);
    let mut client = cluster.client(1);
    make_both(&mut client);
    assert_eq!((in_sync(&mut client), min_isr_of_transactions(&mut client)), (vec![1; 4], "1".into()));

    cluster.start(&[2]);
    eventually_eq(|| in_sync(&mut client), [2; 4]);
    cluster.start(&[3]);
    eventually_eq(|| in_sync(&mut client), [3; 4]);
    eventually_eq(|| min_isr_of_transactions(&mut client), "2");
}

#[test]
fn a_factor_that_the_brokers_were_given_stands_until_the_controller_is_given_another() {
    const KEYS: [&str; 2] = ["offsets.topic.replication.factor", "transaction.state.log.replication.factor"];
    let with = |factor: i32| move |node: Stopped| node.set(KEYS[0], factor).set(KEYS[1], factor);
    let mut cluster = without_a_file(Cluster::isolated(3));
    (1..=3).for_each(|id| cluster.configure(id, with(1)));
    let mut cluster = cluster.started();
    let mut client = cluster.client(1);
    make_both(&mut client);

    cluster.terminate(CONTROLLER);
    cluster.configure(CONTROLLER, with(2));
    cluster.launch(CONTROLLER);
    eventually_eq(|| in_sync(&mut client), [2; 4]);
}
