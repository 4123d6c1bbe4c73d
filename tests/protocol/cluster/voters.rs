//! Adding and removing voters.

use crate::support::*;

/// Starts a controller that follows the quorum without being one of its voters.
fn start_observer(cluster: &mut Cluster, id: i32) {
    let servers = cluster.node(cluster.active_controller()).controller_address();
    let node = Stopped::member(id, Roles::Controller).set("controller.quorum.bootstrap.servers", servers);
    cluster.add(id, Roles::Controller, node);
    cluster.start(&[id]);
    eventually("the controller observes", || {
        cluster.any().describe_quorum().unwrap().observers.iter().any(|observer| observer.replica_id == id)
    });
}

#[test]
fn the_whole_quorum_can_be_replaced_and_the_stored_voters_beat_the_configured_ones() {
    let mut cluster = Cluster::isolated(1).started();
    for (version, id) in Implementation::Millrace.versions::<AddRaftVoterRequest>().zip([101, 102]) {
        start_observer(&mut cluster, id);
        assert_eq!(cluster.any().pin::<AddRaftVoterRequest>(version).add_voter(id, cluster.node(id)), Ok(()));
    }
    cluster.await_voters(&[CONTROLLER, 101, 102]);

    assert_eq!(cluster.active_controller(), CONTROLLER);
    assert_eq!(cluster.any().remove_voter(CONTROLLER, cluster.node(CONTROLLER).directory_id()), Ok(()));
    cluster.await_voters(&[101, 102]);
    cluster.kill(CONTROLLER);
    cluster.topic_on(&[1], &[]);

    // Their settings name only the controller that is gone.
    for id in [101, 102] {
        cluster.kill(id);
    }
    cluster.start(&[101, 102]);
    cluster.await_voters(&[101, 102]);
    cluster.topic_on(&[1], &[]);
}

#[test]
fn a_removed_voter_stays_out_though_its_settings_list_it() {
    let mut cluster = Cluster::combined().started();
    assert_eq!(cluster.any().remove_voter(3, cluster.node(3).directory_id()), Ok(()));
    cluster.await_voters(&[1, 2]);
    cluster.terminate(3);
    cluster.start(&[3]);
    cluster.topic_on(&[3, 1], &[]);
    cluster.await_voters(&[1, 2]);

    assert_eq!(cluster.client(3).add_voter(3, cluster.node(3)), Ok(()));
    cluster.await_voters(&[1, 2, 3]);
}

#[test]
fn a_change_that_makes_no_sense_is_refused() {
    let cluster = Cluster::isolated(1).started();
    let (mut client, voter) = (cluster.any(), cluster.node(CONTROLLER));
    assert_eq!(client.add_voter(CONTROLLER, voter), Err(DuplicateVoter));
    assert_eq!(client.remove_voter(9, voter.directory_id()), Err(VoterNotFound));
    assert_eq!(client.remove_voter(CONTROLLER, Uuid::from_u128(7)), Err(VoterNotFound));
    assert_eq!(client.remove_voter(CONTROLLER, voter.directory_id()), Err(InvalidRequest));

    let foreign = new!(RemoveRaftVoterRequest {
        cluster_id: Some(text("another")),
        voter_id: CONTROLLER,
        voter_directory_id: voter.directory_id(),
    });
    assert_eq!(outcome(client.call(&foreign).error_code), Err(InconsistentClusterId));
    cluster.await_voters(&[CONTROLLER]);
}
