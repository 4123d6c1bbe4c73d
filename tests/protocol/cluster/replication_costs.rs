//! What replication asks of a node, counted.

use crate::support::*;

#[test]
fn a_nodes_sockets_grow_with_its_cores_and_not_with_their_square() {
    const CORES: usize = 12;
    let cluster = Cluster::isolated(2).set("millrace.cores", CORES).started();
    // Of different sizes, so that every core of one node follows most cores of the other.
    for partitions in [1, 50, 7, 90, 3, 61] {
        let topic = cluster.topic(partitions, 2);
        for partition in 0..partitions {
            let leader = cluster.any().partitions(&topic.name)[partition as usize].leader;
            let mut client = cluster.client(leader);
            eventually("the record is replicated", || {
                client.produce(&topic, partition, &Batch::of(["x"])).is_ok()
            });
        }
    }
    // One to the other node and one from it for each core, the listeners, and the controller's connections.
    eventually("the test's own connections are closed", || cluster.process(1).sockets() <= 2 * CORES + 10);
}

#[test]
fn a_follower_syncs_through_its_journal() {
    let cluster = Cluster::isolated(2).started();
    let topic = cluster.topic_on(&[1, 2], &[("flush.messages", "1")]);
    // A sync bypasses the journal while its first file is being made.
    eventually("the follower has written to its journal", || {
        cluster.client(1).append(&topic, 0, &["x"]);
        cluster.process(2).metric("millrace_journal_writes_total").iter().sum::<f64>() > 0.0
    });
}
