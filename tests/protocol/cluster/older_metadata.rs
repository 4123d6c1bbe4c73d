//! Metadata that has missed a move or an election, from a restored copy or a recovered quorum, deletes no record.

use std::fs;

use crate::support::*;

const METADATA_LOG: &str = "__cluster_metadata-0/00000000000000000000.log";

/// Stops every node, and starts them again on the metadata log `copy`.
fn go_back(cluster: &mut Cluster, controller: i32, copy: &[u8], recovers: bool) {
    cluster.brokers().into_iter().chain([controller]).for_each(|id| cluster.terminate(id));
    fs::write(cluster.node(controller).data().join(METADATA_LOG), copy).unwrap();
    if recovers {
        cluster.node(controller).run(&["quorum", "recover"]).unwrap();
    }
    cluster.launch(controller);
}

fn copy_metadata(cluster: &Cluster, controller: i32) -> Vec<u8> {
    fs::read(cluster.node(controller).data().join(METADATA_LOG)).unwrap()
}

fn await_set_aside(node: &Stopped, value: &str) {
    let holds_it = |file: fs::DirEntry| {
        fs::read(file.path()).unwrap().windows(value.len()).any(|bytes| bytes == value.as_bytes())
    };
    eventually("the record is set aside", || {
        let directories = fs::read_dir(node.data()).unwrap().flatten();
        let strays = directories.filter(|it| it.file_name().to_string_lossy().ends_with("-stray"));
        strays.flat_map(|stray| fs::read_dir(stray.path()).unwrap().flatten()).any(holds_it)
    });
}

#[test]
fn a_replica_that_the_metadata_never_saw_arrive_is_set_aside() {
    for recovers in [false, true] {
        let mut cluster = Cluster::isolated(2).started();
        let (topic, controller) = (cluster.topic_on(&[1], &[]), cluster.active_controller());
        cluster.client(1).append(&topic, 0, &["the only copy"]);
        let copy = copy_metadata(&cluster, controller);
        assert_eq!(cluster.any().reassign(&topic, &[2]), Ok(()));
        cluster.await_replicas(&topic, &[2]);
        eventually("the old replica is gone", || {
            !cluster.node(1).data().join(format!("{}-0", topic.name)).exists()
        });
        go_back(&mut cluster, controller, &copy, recovers);
        cluster.start(&[1, 2]);
        await_set_aside(cluster.node(2), "the only copy");
    }
}

#[test]
fn a_follower_sets_aside_what_a_leader_from_older_metadata_lacks() {
    let mut cluster = Cluster::isolated(2).started();
    let (topic, controller) = (cluster.topic_on(&[1, 2], &[]), cluster.active_controller());
    cluster.client(1).append(&topic, 0, &["on both"]);
    // In this copy, only broker 1 has all records.
    cluster.terminate(2);
    cluster.await_leader(&topic, 1, &[1]);
    let copy = copy_metadata(&cluster, controller);
    cluster.start(&[2]);
    cluster.await_isr(&topic, &[1, 2]);
    cluster.terminate(1);
    cluster.await_leader(&topic, 2, &[2]);
    cluster.client(2).append(&topic, 0, &["the only copy"]);

    go_back(&mut cluster, controller, &copy, true);
    cluster.start(&[1, 2]);
    await_set_aside(cluster.node(2), "the only copy");
}
