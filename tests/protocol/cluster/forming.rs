//! How nodes become a cluster, and which are turned away.

use crate::support::*;

const OUR_ID: &str = "TWlsbHJhY2VUZXN0MDAwMQ";
const THEIR_ID: &str = "TWlsbHJhY2VUZXN0MDAwMg";

#[track_caller]
fn assert_replicates(cluster: &Cluster) {
    let brokers = cluster.brokers();
    let topic = cluster.topic_on(&brokers, &[]);
    cluster.any().append(&topic, 0, &["a"]);
    assert_eq!(cluster.await_identical_logs(&topic), ["a"]);
}

#[test]
fn bootstrap_servers_do_in_place_of_voters() {
    let cluster = Cluster::of([(1, Roles::Both), (2, Roles::Both), (3, Roles::Both), (4, Roles::Broker)]);
    let servers = [1, 2, 3].map(|id| cluster.node(id).controller_address().to_string()).join(",");
    let cluster = cluster.each(|_, node| node.unset("controller.quorum.voters"));
    let cluster = cluster.set("controller.quorum.bootstrap.servers", servers).started();
    cluster.await_voters(&[1, 2, 3]);
    assert_replicates(&cluster);
}

#[test]
fn controllers_and_brokers_may_be_different_nodes() {
    let controllers = [11, 12, 13].map(|id| (id, Roles::Controller));
    let mut cluster =
        Cluster::of([(1, Roles::Broker), (2, Roles::Broker)].into_iter().chain(controllers)).started();
    cluster.await_all(Client::broker_ids, [1, 2]);
    cluster.await_voters(&[11, 12, 13]);
    let observers = |client: &mut Client| {
        sorted(client.describe_quorum().unwrap().observers.iter().map(|observer| observer.replica_id.0))
    };
    cluster.await_all(observers, [1, 2]);
    // Clients send administrative requests to this id, so it must be one that they can reach.
    let controller = cluster.any().call(&metadata_request(&[], false)).controller_id.0;
    assert!(cluster.brokers().contains(&controller));
    assert_replicates(&cluster);

    cluster.kill(cluster.active_controller());
    assert_replicates(&cluster);
}

#[test]
fn a_broker_may_start_before_its_controller() {
    let mut cluster = Cluster::isolated(1);
    cluster.launch(1);
    eventually("the broker has started", || !cluster.node(1).log().is_empty());
    cluster.launch(CONTROLLER);
    eventually("the broker listens", || Client::try_connect(cluster.address(1)).is_ok());
    cluster.await_all(Client::broker_ids, [1]);
    assert_replicates(&cluster);
}

#[test]
fn a_cluster_that_stops_altogether_comes_back_with_everything() {
    let mut cluster = Cluster::combined().started();
    let (cluster_id, topic) = (cluster.any().cluster_id(), cluster.topic_on(&[1, 2, 3], &[]));
    let mut leader = 1;
    for (stop, value) in [(Cluster::kill as fn(&mut Cluster, i32), "killed"), (Cluster::terminate, "stopped")]
    {
        cluster.client(leader).append(&topic, 0, &[value]);
        (1..=3).for_each(|id| stop(&mut cluster, id));
        cluster.start(&[3, 2, 1]);
        leader = cluster.await_isr(&topic, &[1, 2, 3]);
    }
    cluster.await_all(Client::cluster_id, cluster_id);
    cluster.await_all(|client| client.readable(&topic), Ok(vec!["killed".to_owned(), "stopped".to_owned()]));
}

#[test]
fn replicas_of_a_partition_go_to_different_racks() {
    let rack = |id: i32| if id <= 2 { "east" } else { "west" };
    let cluster = Cluster::isolated(4).each(|id, node| node.set("broker.rack", rack(id))).started();
    let partitions = cluster.any().partitions(&cluster.topic(8, 2).name);
    for partition in &partitions {
        assert_eq!(sorted(partition.replicas.iter().map(|&id| rack(id))), ["east", "west"]);
    }
    for id in cluster.brokers() {
        assert_eq!(partitions.iter().filter(|partition| partition.leader == id).count(), 2);
        assert_eq!(partitions.iter().filter(|partition| partition.replicas.contains(&id)).count(), 4);
    }
}

#[test]
fn a_broker_of_another_cluster_is_refused_with_both_ids() {
    let ours = Cluster::isolated(1).set("cluster.id", OUR_ID).started();
    let stranger = ours.newcomer(2, Roles::Broker).set("cluster.id", THEIR_ID);
    assert_has_line(&stranger.refusal(), &[OUR_ID, THEIR_ID]);
    assert_eq!(ours.any().broker_ids(), [1]);
}

#[test]
fn a_voter_with_another_clusters_disk_is_refused_with_both_ids() {
    let mut ours = Cluster::combined().set("cluster.id", OUR_ID).started();
    let mut theirs = Cluster::of([(3, Roles::Both)]).set("cluster.id", THEIR_ID).started();
    theirs.terminate(3);
    ours.terminate(3);
    ours.configure(3, |node| node.unset("cluster.id").set("log.dirs", theirs.node(3).data().display()));

    ours.launch(3);
    eventually("the mistake is logged", || has_line(&ours.node(3).log(), &[OUR_ID, THEIR_ID]));
    assert_eq!(ours.client(1).broker_ids(), [1, 2]);
}

#[test]
fn voter_lists_that_disagree_at_the_first_start_are_both_named() {
    let mut cluster = Cluster::combined();
    let (long, short) = (cluster.voter_list([1, 2, 3]), cluster.voter_list([1, 2]));
    cluster.configure(2, |node| node.set("controller.quorum.voters", &short));
    (1..=3).for_each(|id| cluster.launch(id));
    let names_both = |line: &str| line.contains(&long) && line.replacen(&long, "", 1).contains(&short);
    eventually("both lists are logged", || (1..=3).any(|id| cluster.node(id).log().lines().any(names_both)));
}
