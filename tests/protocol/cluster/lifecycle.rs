//! How a node starts and stops when the rest of its cluster is not as it should be.

use std::fs;

use crate::support::*;

#[test]
fn a_broker_that_waits_for_its_quorum_says_so_and_stops_without_losing_its_clean_stop() {
    let mut cluster = Cluster::isolated(1).started();
    cluster.terminate(1);
    cluster.terminate(CONTROLLER);
    let marker = cluster.node(1).data().join(".kafka_cleanshutdown");
    let evidence = fs::read_to_string(&marker).unwrap();

    cluster.launch(1);
    let absent = cluster.node(CONTROLLER).controller_address().to_string();
    eventually("the wait is logged", || has_line(&cluster.node(1).log(), &["waiting", &absent]));
    assert!(cluster.process(1).http_get("/metrics").starts_with("HTTP/1.1 200"));
    assert!(!marker.exists());
    cluster.terminate(1);
    assert_eq!(fs::read_to_string(&marker).unwrap(), evidence);
}

#[test]
fn a_broker_that_waits_for_its_id_stops_when_told() {
    let nameless = Cluster::isolated(1).newcomer(0, Roles::Broker).unset("node.id").launch();
    eventually("the wait is logged", || has_line(&nameless.node.log(), &["waiting", "id"]));
    nameless.terminate();
}

#[test]
fn a_broker_stops_cleanly_though_no_controller_confirms_its_hand_over() {
    let mut cluster = Cluster::isolated(2).started();
    cluster.kill(CONTROLLER);
    cluster.terminate(1);
    assert_has_line(&cluster.node(1).log(), &["without a hand-over"]);
    assert!(cluster.node(1).data().join(".kafka_cleanshutdown").exists());
}

#[test]
fn a_running_broker_that_is_unregistered_exits() {
    let cluster = Cluster::isolated(1).started();
    let broker = cluster.newcomer(2, Roles::Broker).start();
    let request = new!(UnregisterBrokerRequest { broker_id: BrokerId(2) });
    assert_eq!(outcome(cluster.any().call(&request).error_code), Ok(()));
    assert_has_line(&broker.failure(), &["broker 2", "unregistered"]);
}

#[test]
fn a_broker_that_wakes_up_replaced_exits() {
    let cluster = Cluster::isolated(1).set("broker.heartbeat.interval.ms", 200);
    let cluster = cluster.set("broker.session.timeout.ms", 2000).started();
    let broker = || cluster.newcomer(2, Roles::Broker).set("broker.heartbeat.interval.ms", 200).start();
    let sleeper = broker();
    sleeper.pause();
    let replacement = broker();
    sleeper.resume();
    assert_has_line(&sleeper.failure(), &["another process", "broker 2"]);
    eventually_eq(|| replacement.client().broker_ids(), [1, 2]);
}

#[test]
fn the_twin_of_a_live_voter_is_refused_and_takes_nothing_from_it() {
    let cluster = Cluster::combined().started();
    cluster.await_voters(&[1, 2, 3]);
    let voter_directories = || {
        let voters = cluster.any().describe_quorum().unwrap().current_voters;
        sorted(voters.iter().map(|voter| (voter.replica_id.0, voter.replica_directory_id)))
    };
    let before = voter_directories();
    for id in 1..=3 {
        let twin = cluster.newcomer(id, Roles::Both).set("initial.broker.registration.timeout.ms", 1000);
        assert_has_line(&twin.refusal(), &[&cluster.address(id).to_string()]);
    }
    assert_eq!(voter_directories(), before);
    cluster.await_all(Client::broker_ids, [1, 2, 3]);
}

#[test]
fn a_change_is_not_lost_on_a_connection_to_a_controller_that_hangs() {
    let controllers = [11, 12, 13].map(|id| (id, Roles::Controller));
    let mut cluster = Cluster::of([(1, Roles::Broker)].into_iter().chain(controllers)).started();
    cluster.await_voters(&[11, 12, 13]);
    let mut admin = cluster.any();
    assert_eq!(admin.create_topic(assigned(&[1], &[])), Ok(()));
    let active = admin.describe_quorum().unwrap().leader_id.0;
    cluster.pause(active);
    assert_eq!(admin.create_topic(assigned(&[1], &[])), Ok(()));
}

#[test]
fn a_controller_serves_admins_but_no_clients() {
    let cluster = Cluster::isolated(1).started();
    let address = cluster.node(CONTROLLER).controller_address();
    let mut admin = Client::connect(address);
    let quorum = admin.call(&new!(DescribeClusterRequest { endpoint_type: 2 }));
    let ports: Vec<_> = quorum.brokers.iter().map(|it| (it.broker_id.0, it.port as u16)).collect();
    assert_eq!((quorum.controller_id.0, ports), (CONTROLLER, vec![(CONTROLLER, address.port())]));
    assert_eq!(
        outcome(admin.call(&DescribeClusterRequest::default()).error_code),
        Err(MismatchedEndpointType)
    );

    let request = new!(UnregisterBrokerRequest { broker_id: BrokerId(7) });
    assert_eq!(outcome(admin.call(&request).error_code), Err(BrokerIdNotRegistered));
    assert!(admin.try_call(&metadata_request(&[], false)).is_err());
}
