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

#[test]
fn metadata_that_is_larger_than_any_request_reaches_brokers_and_voters_and_can_be_deleted() {
    const LIMIT: &str = "millrace.max.metadata.bytes";
    let cluster =
        Cluster::isolated(1).set("authorizer.class.name", AUTHORIZER).set("super.users", "User:ANONYMOUS");
    let mut cluster = cluster.set(LIMIT, 128 << 20).started();
    let model = allowing("*", Right::Alter, On::Cluster).with_resource_type(2);
    for round in 0..4 {
        let acl = |index| {
            model.clone().with_resource_name(text(&format!("{round}-{index}-{}", "x".repeat(32_000))))
        };
        assert!(cluster.any().create_acls((0..830).map(acl).collect()).iter().all(Result::is_ok));
    }
    for id in [1, CONTROLLER] {
        cluster.terminate(id);
        cluster.configure(id, |node| node.unset(LIMIT));
    }
    cluster.start(&[CONTROLLER, 1]);
    assert_eq!(cluster.any().create_topic(creatable("late", 1, &[])), Err(PolicyViolation));

    start_observer(&mut cluster, 101);
    let added = cluster.any().add_voter(101, cluster.node(101));
    assert!(matches!(added, Ok(()) | Err(RequestTimedOut)), "{added:?}");
    cluster.await_voters(&[CONTROLLER, 101]);
    let filters = vec![filter_for(&model).with_resource_name_filter(None)];
    eventually("the ACLs are deleted", || {
        cluster.any().call(&new!(DeleteAclsRequest { filters: filters.clone() }));
        matches!(cluster.any().create_topic(creatable("late", 1, &[])), Ok(()) | Err(TopicAlreadyExists))
    });
}
