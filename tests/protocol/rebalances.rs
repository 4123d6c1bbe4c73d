//! How a classic group moves between generations, with slow, silent and static members.

use std::time::Instant;

use crate::support::*;

/// A timeout that a test waits for. Nothing has to happen before it runs out.
const SHORT_MS: i32 = 300;

/// A stable group of one, and a connection to watch it from.
fn stable_group(broker: &Broker) -> (Client, String, Member) {
    let mut client = broker.client();
    let group = client.group();
    let leader = client.member(&group).settle();
    (client, group, leader)
}

#[test]
fn a_newcomer_takes_the_group_through_every_state() {
    let broker = Broker::start();
    let (mut client, group, mut leader) = stable_group(&broker);
    let mut newcomer = client.member(&group);
    let joining = newcomer.start_join();
    client.await_group(&group, "PreparingRebalance", 2);
    assert_eq!((leader.heartbeat(), leader.sync(&[])), (Err(RebalanceInProgress), Err(RebalanceInProgress)));
    newcomer.client.assert_no_response_yet();

    let (led, followed) = (leader.join().unwrap(), newcomer.finish_join(joining).unwrap());
    assert_eq!((led.generation_id, followed.generation_id), (2, 2));
    assert_eq!([&*led.leader, &*followed.leader], [&leader.id(); 2]);
    let members = sorted(led.members.iter().map(|member| member.member_id.to_string()));
    assert_eq!((members, followed.members), (sorted([leader.id(), newcomer.id()]), vec![]));
    client.await_group(&group, "CompletingRebalance", 2);
    assert_eq!(leader.heartbeat(), Ok(()));

    let syncing = newcomer.start_sync(&[]);
    newcomer.client.assert_no_response_yet();
    assert_eq!(leader.sync(&[(&newcomer.id(), "everything")]), Ok(Bytes::new()));
    assert_eq!(newcomer.finish_sync(syncing), Ok("everything".into()));
    client.await_group(&group, "Stable", 2);
    assert_eq!(newcomer.sync(&[]), Ok("everything".into()), "a repeated sync gets the same answer");
}

#[test]
fn many_parked_joins_hold_up_nothing_else() {
    let broker = Broker::start();
    let (mut client, group, mut leader) = stable_group(&broker);
    let joining = [(); 20].map(|()| client.member(&group)).map(|mut member| (member.start_join(), member));
    client.await_group(&group, "PreparingRebalance", 21);

    let topic = client.topic(3);
    for (partition, mut bystander) in (0..).zip([(); 3].map(|()| broker.client())) {
        bystander.append(&topic, partition, &["through"]);
    }
    assert_eq!(leader.join().unwrap().members.len(), 21);
    for (pending, mut member) in joining {
        assert_eq!(member.finish_join(pending).unwrap().generation_id, 2);
    }
}

#[test]
fn the_protocol_is_chosen_by_vote_among_those_that_all_offer() {
    let broker = Broker::start();
    let mut client = broker.client();
    let group = client.group();
    let mut leader = client.member(&group).offering(&["own", "a", "b"]).settle();
    let joining = [["other", "b", "a"], ["b", "a", "other"]]
        .map(|protocols| client.member(&group).offering(&protocols))
        .map(|mut member| (member.start_join(), member));
    client.await_group(&group, "PreparingRebalance", 3);

    let joined = leader.join().unwrap();
    assert_eq!(joined.protocol_name.as_deref(), Some("b"));
    assert!(joined.members.iter().all(|member| member.metadata == "b"), "{joined:?}");
    for (pending, mut member) in joining {
        assert_eq!(member.finish_join(pending).unwrap().protocol_name.as_deref(), Some("b"));
    }
}

#[test]
fn a_rejoin_rebalances_only_for_the_leader_or_for_new_metadata() {
    let broker = Broker::start();
    let (client, group, mut leader) = stable_group(&broker);
    let mut follower = leader.share_with(client.member(&group));
    assert_eq!(follower.join().unwrap().generation_id, 2);
    assert_eq!(leader.heartbeat(), Ok(()));

    follower.request.protocols[0].metadata = "a new subscription".into();
    let mut follower = leader.share_with(follower);
    assert_eq!(follower.generation, 3);

    assert_eq!(follower.admit(&mut leader).generation_id, 4);
}

#[test]
fn when_the_leader_leaves_another_member_leads() {
    let broker = Broker::start();
    let (client, group, mut leader) = stable_group(&broker);
    let mut follower = leader.share_with(client.member(&group));
    assert_eq!(leader.leave(), Ok(()));
    assert_eq!(follower.heartbeat(), Err(RebalanceInProgress));
    let joined = follower.join().unwrap();
    assert_eq!((joined.generation_id, joined.leader), (3, only(joined.members).member_id));
}

#[test]
fn a_rebalance_ends_a_parked_sync() {
    let broker = Broker::start();
    let (client, group, mut leader) = stable_group(&broker);
    let mut follower = client.member(&group);
    leader.admit(&mut follower);
    let syncing = follower.start_sync(&[]);
    let _joining = client.member(&group).start_join();
    assert_eq!(follower.finish_sync(syncing), Err(RebalanceInProgress));
}

#[test]
fn a_member_that_takes_an_id_and_never_returns_holds_up_the_join_only_for_its_session() {
    let broker = Broker::start();
    let (mut client, group, mut leader) = stable_group(&broker);
    let mut ghost = client.member(&group);
    let response = client.call(&ghost.request.clone().with_session_timeout_ms(SHORT_MS));
    assert_eq!(outcome(response.error_code), Err(MemberIdRequired));
    assert_eq!(leader.heartbeat(), Ok(()), "an id alone starts no rebalance");

    assert_eq!(leader.join().unwrap().members.len(), 1);
    ghost.request.member_id = response.member_id;
    assert_eq!(ghost.join().err(), Some(UnknownMemberId));
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let broker = Broker::start();
    let (client, group, mut leader) = stable_group(&broker);
    let mut silent = client.member(&group);
    silent.client.pin::<JoinGroupRequest>(3);
    silent.request.session_timeout_ms = SHORT_MS;
    leader.admit(&mut silent);

    eventually_eq(|| leader.heartbeat(), Err(RebalanceInProgress));
    assert_eq!(leader.join().unwrap().members.len(), 1);
    assert_eq!(silent.heartbeat(), Err(UnknownMemberId));
}

#[test]
fn a_closed_connection_does_not_end_a_membership() {
    let broker = Broker::start();
    let (_, _, mut member) = stable_group(&broker);
    for _ in 0..3 {
        member.client = broker.client();
        assert_eq!(member.heartbeat(), Ok(()));
    }
}

/// The slow member's own rebalance timeout is the shorter, and the parked one's session is shorter still.
#[test]
fn a_join_waits_for_the_longest_rebalance_timeout_and_parked_members_outlive_their_sessions() {
    let broker = Broker::start();
    let mut client = broker.client();
    let group = client.group();
    let mut slow = client.member(&group);
    slow.request.rebalance_timeout_ms = 2 * SHORT_MS;
    slow.join().unwrap();
    let start = Instant::now();
    // On a slow machine the member may be removed before it syncs, and then nothing is left to wait for.
    let synced = slow.sync(&[]).is_ok();

    let mut parked = client.member(&group);
    parked.client.pin::<JoinGroupRequest>(3);
    parked.request.session_timeout_ms = SHORT_MS;
    parked.request.rebalance_timeout_ms = 4 * SHORT_MS;
    let joined = parked.join().unwrap();
    assert!(!synced || start.elapsed().as_millis() >= 3 * SHORT_MS as u128, "after {:?}", start.elapsed());
    assert_eq!(only(joined.members).member_id, joined.member_id);
    assert_eq!(slow.heartbeat(), Err(UnknownMemberId));
}

#[test]
fn a_leader_that_heartbeats_but_never_syncs_is_removed() {
    let broker = Broker::start();
    let mut client = broker.client();
    let group = client.group();
    let mut leader = client.member(&group);
    leader.request.rebalance_timeout_ms = SHORT_MS;
    leader.join().unwrap();
    eventually_eq(|| leader.heartbeat(), Err(UnknownMemberId));
    client.await_group(&group, "Empty", 0);
}

#[test]
fn a_restarted_static_member_resumes_without_a_rebalance_and_fences_its_former_self() {
    let broker = Broker::start();
    let (mut client, group, mut leader) = stable_group(&broker);
    let mut former = leader.share_with(client.member(&group).with_instance("instance"));

    let mut restarted = client.member(&group).with_instance("instance");
    let joined = restarted.join().unwrap();
    assert_eq!((joined.generation_id, joined.leader.to_string()), (2, leader.id()));
    assert!(restarted.id().starts_with("instance-") && restarted.id() != former.id());
    assert_eq!(restarted.sync(&[]), Ok("right".into()));
    assert_eq!(leader.heartbeat(), Ok(()));

    let topic = client.topic(1);
    let attempts = [
        former.heartbeat().err(),
        former.sync(&[]).err(),
        former.commit(&topic, 1).err(),
        former.join().err(),
        former.leave().err(),
    ];
    assert_eq!(attempts, [Some(FencedInstanceId); 5]);
}

#[test]
fn a_restarted_static_leader_is_kept_from_reassigning() {
    let broker = Broker::start();
    let mut client = broker.client();
    let group = client.group();
    let mut former = client.member(&group).with_instance("instance").settle();
    for version in [9, 8] {
        let mut restarted = client.member(&group).with_instance("instance");
        restarted.client.pin::<JoinGroupRequest>(version);
        let joined = restarted.join().unwrap();
        // Before version 9 the only way is to make it believe that it does not lead.
        let expected = if version >= 9 { (restarted.id(), true, 1) } else { (former.id(), false, 0) };
        assert_eq!((joined.leader.to_string(), joined.skip_assignment, joined.members.len()), expected);
        assert_eq!((restarted.generation, restarted.sync(&[])), (1, Ok("all".into())));
        former = restarted;
    }
}

#[test]
fn a_twin_fences_a_parked_join() {
    let broker = Broker::start();
    let (mut client, group, mut leader) = stable_group(&broker);
    let [mut first, mut twin] = [(); 2].map(|()| client.member(&group).with_instance("instance"));
    let parked = first.start_join();
    client.await_group(&group, "PreparingRebalance", 2);

    let joining = twin.start_join();
    assert_eq!(first.finish_join(parked).err(), Some(FencedInstanceId));
    assert_eq!(leader.join().unwrap().members.len(), 2);
    assert_eq!(twin.finish_join(joining).unwrap().generation_id, 2);
}

/// The leader may already have assigned to the old id.
#[test]
fn a_twin_fences_a_parked_sync_and_forces_a_rebalance() {
    let broker = Broker::start();
    let (client, group, mut leader) = stable_group(&broker);
    let [mut first, mut twin] = [(); 2].map(|()| client.member(&group).with_instance("instance"));
    leader.admit(&mut first);
    let parked = first.start_sync(&[]);
    first.client.assert_no_response_yet();

    assert_eq!(leader.admit(&mut twin).generation_id, 3);
    assert_eq!(first.finish_sync(parked), Err(FencedInstanceId));
}

#[test]
fn an_operator_removes_a_static_member_by_its_instance_id_alone() {
    let broker = Broker::start();
    let (client, group, mut leader) = stable_group(&broker);
    let mut removed = leader.share_with(client.member(&group).with_instance("instance"));
    assert_eq!(client.member(&group).with_instance("another").leave(), Err(UnknownMemberId));
    assert_eq!(client.member(&group).with_instance("instance").leave(), Ok(()));
    assert_eq!((removed.heartbeat(), leader.heartbeat()), (Err(UnknownMemberId), Err(RebalanceInProgress)));
}
