//! Broker ids: given, kept, contested, inherited and retired.

use crate::support::*;

fn id_at(client: &mut Client, node: &Stopped) -> Option<i32> {
    let brokers = client.call(&metadata_request(&[], false)).brokers;
    brokers
        .iter()
        .find(|broker| broker.port == i32::from(node.address().port()))
        .map(|broker| broker.node_id.0)
}

fn unregister(client: &mut Client, id: i32) -> Result<(), ResponseError> {
    outcome(client.call(&new!(UnregisterBrokerRequest { broker_id: BrokerId(id) })).error_code)
}

fn registered(client: &mut Client) -> Vec<(i32, bool)> {
    let brokers = client.call(&new!(DescribeClusterRequest { include_fenced_brokers: true })).brokers;
    sorted(brokers.iter().map(|broker| (broker.broker_id.0, broker.is_fenced)))
}

#[test]
fn a_broker_without_an_id_is_given_a_free_one_and_keeps_it() {
    let cluster = Cluster::isolated(1).started();
    let nameless = || cluster.newcomer(0, Roles::Broker).unset("node.id").start();
    let id_of = |millrace: &Millrace| {
        eventually("the broker is listed", || id_at(&mut millrace.client(), &millrace.node).is_some());
        id_at(&mut millrace.client(), &millrace.node).unwrap()
    };
    let first = nameless();
    let first_id = id_of(&first);
    let stopped = first.terminate();
    let second = nameless();
    let second_id = id_of(&second);

    let mut all = sorted([1, CONTROLLER, first_id, second_id]);
    all.dedup();
    assert_eq!(all.len(), 4, "{first_id} and {second_id} should be new");
    assert_eq!(id_of(&stopped.start()), first_id);
    assert_eq!(id_of(&second.kill().start()), second_id);
}

#[test]
fn the_id_may_be_given_as_broker_id() {
    let cluster = Cluster::isolated(1).started();
    let _broker = cluster.newcomer(7, Roles::Broker).unset("node.id").set("broker.id", 7).start();
    cluster.await_all(Client::broker_ids, [1, 7]);
}

#[test]
fn a_second_live_broker_with_an_id_is_refused() {
    let cluster = Cluster::of([(4711, Roles::Broker), (CONTROLLER, Roles::Controller)]).started();
    let topic = cluster.topic_on(&[4711], &[]);
    let twin = cluster.newcomer(4711, Roles::Broker).set("initial.broker.registration.timeout.ms", 1500);
    assert_has_line(&twin.refusal(), &["4711", &cluster.address(4711).to_string()]);

    assert_eq!(id_at(&mut cluster.any(), cluster.node(4711)), Some(4711));
    assert_eq!(cluster.any().produce(&topic, 0, &Batch::of(["a"])), Ok(0));
}

#[test]
fn an_empty_replacement_at_another_address_takes_over_a_dead_brokers_partitions() {
    let mut cluster = Cluster::isolated(2).started();
    let topic = cluster.topic_on(&[1, 2], &[]);
    cluster.client(1).append(&topic, 0, &["a", "b"]);
    cluster.kill(1);
    let replacement = cluster.newcomer(1, Roles::Broker);
    cluster.configure(1, |_| replacement);
    cluster.start(&[1]);
    cluster.await_leader(&topic, 2, &[1, 2]);

    assert_eq!(cluster.any().elect(&topic, Election::Preferred), Ok(()));
    cluster.await_leader(&topic, 1, &[1, 2]);
    cluster.client(1).append(&topic, 0, &["c"]);
    assert_eq!(cluster.await_identical_logs(&topic), ["a", "b", "c"]);
}

#[test]
fn a_stopped_broker_stays_registered_until_it_is_unregistered() {
    let mut cluster = Cluster::isolated(2).started();
    cluster.terminate(2);
    cluster.await_all(registered, [(1, false), (2, true)]);
    assert_eq!(cluster.any().broker_ids(), [1]);

    assert_eq!(unregister(&mut cluster.any(), 2), Ok(()));
    cluster.await_all(registered, [(1, false)]);
    assert_eq!(unregister(&mut cluster.any(), 2), Err(BrokerIdNotRegistered));
    assert_eq!(cluster.any().create_topic(assigned(&[1, 2], &[])), Err(InvalidReplicaAssignment));

    cluster.start(&[2]);
    cluster.await_all(registered, [(1, false), (2, false)]);
}
