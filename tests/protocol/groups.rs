//! The classic group protocol: finding the coordinator, joining, syncing, leaving, and looking on.

use crate::support::*;

#[test]
fn every_version_of_find_coordinator_names_this_broker() {
    let broker = Broker::start();
    let mut client = broker.client();
    let groups = [client.group(), client.group()];
    let here = (Ok(()), NODE_ID, "127.0.0.1", i32::from(broker.address.port()));
    for version in broker.versions::<FindCoordinatorRequest>() {
        if version < 4 {
            let found = client.call_at(version, &new!(FindCoordinatorRequest { key: text(&groups[0]) }));
            assert_eq!((outcome(found.error_code), found.node_id.0, found.host.as_str(), found.port), here);
            continue;
        }
        let coordinator_keys = groups.iter().map(|group| text(group)).collect();
        let found = client.call_at(version, &new!(FindCoordinatorRequest { coordinator_keys })).coordinators;
        assert_eq!(found.iter().map(|found| found.key.as_str()).collect::<Vec<_>>(), groups);
        for found in found {
            assert_eq!((outcome(found.error_code), found.node_id.0, found.host.as_str(), found.port), here);
        }
    }
}

#[test]
fn every_version_of_join_group_makes_a_lone_member_the_leader() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<JoinGroupRequest>() {
        let group = client.group();
        let mut member = client.member(&group);
        member.client.pin::<JoinGroupRequest>(version);
        let joined = member.join().unwrap();

        assert!(joined.member_id.starts_with(&format!("{CLIENT_ID}-")), "{joined:?}");
        assert_eq!(
            (joined.generation_id, &joined.leader, joined.skip_assignment),
            (1, &joined.member_id, false)
        );
        assert_eq!(joined.protocol_name.as_deref(), Some(Member::PROTOCOL));
        assert_eq!(joined.protocol_type.as_deref(), (version >= 7).then_some(Member::PROTOCOL_TYPE));
        let listed = only(joined.members);
        assert_eq!((listed.member_id, listed.metadata), (joined.member_id, Member::PROTOCOL.into()));
    }
}

#[test]
fn every_version_of_join_group_can_report_an_error() {
    let broker = Broker::start();
    let mut client = broker.client();
    let group = client.group();
    let stranger = client.member(&group).request.with_member_id(text("stranger"));
    for version in broker.versions::<JoinGroupRequest>() {
        let refused = client.call_at(version, &stranger);
        assert_eq!((outcome(refused.error_code), refused.generation_id), (Err(UnknownMemberId), -1));
        assert_eq!(
            refused.protocol_name.as_deref(),
            (version < 7).then_some(""),
            "null only where it may be"
        );
    }
}

#[test]
fn every_version_of_sync_group_and_heartbeat_serves_a_member() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<SyncGroupRequest>() {
        let group = client.group();
        let mut member = client.member(&group);
        member.join().unwrap();
        let synced = client.call_at(version, &member.sync_request(&[(&member.id(), "\0any bytes")]));
        assert_eq!((outcome(synced.error_code), synced.assignment), (Ok(()), "\0any bytes".into()));
        assert_eq!(synced.protocol_type.as_deref(), (version >= 5).then_some(Member::PROTOCOL_TYPE));
        assert_eq!(synced.protocol_name.as_deref(), (version >= 5).then_some(Member::PROTOCOL));
    }
    let group = client.group();
    let mut member = client.member(&group).settle();
    for version in broker.versions::<HeartbeatRequest>() {
        member.client.pin::<HeartbeatRequest>(version);
        assert_eq!(member.heartbeat(), Ok(()));
    }
}

#[test]
fn every_version_of_leave_group_removes_a_member_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<LeaveGroupRequest>() {
        let group = client.group();
        let mut member = client.member(&group).settle();
        member.client.pin::<LeaveGroupRequest>(version);
        assert_eq!(member.leave(), Ok(()));
        client.await_group(&group, "Empty", 0);
        assert_eq!((member.leave(), member.heartbeat()), (Err(UnknownMemberId), Err(UnknownMemberId)));
    }
}

#[test]
fn a_join_is_checked_before_it_disturbs_the_group() {
    let broker = Broker::start();
    let mut client = broker.client();
    let group = client.group();
    let mut member = client.member(&group).settle();
    let join = || client.member(&group).request;
    let cases = [
        (join().with_group_id(text("")), InvalidGroupId),
        (join().with_session_timeout_ms(99), InvalidSessionTimeout),
        (join().with_session_timeout_ms(1_800_001), InvalidSessionTimeout),
        (join().with_protocol_type(text("another")), InconsistentGroupProtocol),
        (client.member(&group).offering(&["unshared"]).request, InconsistentGroupProtocol),
        (join().with_member_id(text("stranger")), UnknownMemberId),
        (join().with_group_id(text(&unique("group"))).with_protocols(vec![]), InconsistentGroupProtocol),
        (
            join().with_group_id(text(&unique("group"))).with_protocol_type(text("")),
            InconsistentGroupProtocol,
        ),
    ];
    for (request, error) in cases {
        client.await_coordinator(if request.group_id.is_empty() { &group } else { &request.group_id });
        assert_eq!(outcome(client.call(&request).error_code), Err(error), "{request:?}");
    }
    assert_eq!(member.heartbeat(), Ok(()));
}

#[test]
fn heartbeats_and_syncs_are_checked_for_member_and_generation() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (group, unknown_group) = (client.group(), client.group());
    let mut member = client.member(&group).settle();

    let wrong_protocol = member.sync_request(&[]).with_protocol_name(Some(text("another")));
    assert_eq!(outcome(client.call(&wrong_protocol).error_code), Err(InconsistentGroupProtocol));

    let refusals = |member: &mut Member| (member.heartbeat().unwrap_err(), member.sync(&[]).unwrap_err());
    member.generation += 1;
    assert_eq!(refusals(&mut member), (IllegalGeneration, IllegalGeneration));
    member.request.member_id = text("stranger");
    assert_eq!(refusals(&mut member), (UnknownMemberId, UnknownMemberId));
    member.request.group_id = text(&unknown_group);
    assert_eq!(refusals(&mut member), (UnknownMemberId, UnknownMemberId));
    member.request.group_id = text("");
    assert_eq!(refusals(&mut member), (InvalidGroupId, InvalidGroupId));
}

#[test]
fn every_version_of_describe_groups_shows_members_and_assignments() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (group, unknown) = (client.group(), client.group());
    let member = client.member(&group).with_instance("instance").settle();
    for version in broker.versions::<DescribeGroupsRequest>() {
        let described = client.pin::<DescribeGroupsRequest>(version).describe_group(&group);
        assert_eq!((described.error_code, described.group_id.as_str()), (0, &*group));
        assert_eq!((described.group_state.as_str(), described.authorized_operations), ("Stable", i32::MIN));
        assert_eq!(
            [&*described.protocol_type, &*described.protocol_data],
            [Member::PROTOCOL_TYPE, Member::PROTOCOL]
        );

        let described = only(described.members);
        assert_eq!([&*described.member_id, &*described.client_id], [&member.id(), CLIENT_ID]);
        assert_eq!(described.client_host.as_str(), "/127.0.0.1");
        assert_eq!(described.group_instance_id.as_deref(), (version >= 4).then_some("instance"));
        assert_eq!([described.member_metadata, described.member_assignment], [Member::PROTOCOL, "all"]);

        let missing = client.describe_group(&unknown);
        assert_eq!(outcome(missing.error_code), if version >= 6 { Err(GroupIdNotFound) } else { Ok(()) });
        assert_eq!((missing.group_state.as_str(), missing.members), ("Dead", vec![]));
    }
}

/// The groups among `ours` that the request lists, as (id, protocol type, state, group type).
fn list(client: &mut Client, request: &ListGroupsRequest, ours: &[String]) -> Vec<[String; 4]> {
    let response = client.call(request);
    assert_eq!(outcome(response.error_code), Ok(()));
    let groups = response.groups.iter().map(|group| {
        [&*group.group_id, &group.protocol_type, &group.group_state, &group.group_type]
            .map(ToString::to_string)
    });
    sorted(groups.filter(|[id, ..]| ours.contains(id)))
}

#[test]
fn every_version_of_list_groups_gathers_all_coordinators() {
    let broker = Broker::start();
    let mut client = broker.client();
    let groups = sorted((0..10).map(|_| client.group()));
    let _members: Vec<_> = groups.iter().map(|group| client.member(group).settle()).collect();
    eventually_eq(|| client.call(&ListGroupsRequest::default()).error_code, 0);
    for version in broker.versions::<ListGroupsRequest>() {
        let (state, kind) =
            (if version >= 4 { "Stable" } else { "" }, if version >= 5 { "classic" } else { "" });
        let expected: Vec<_> =
            groups.iter().map(|group| [group, Member::PROTOCOL_TYPE, state, kind]).collect();
        assert_eq!(
            list(client.pin::<ListGroupsRequest>(version), &ListGroupsRequest::default(), &groups),
            expected
        );
    }
}

#[test]
fn list_groups_filters_by_state_and_type_in_any_case() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, groups) = (client.topic(1), [client.group(), client.group()]);
    let [stable, standalone] = &groups;
    let _member = client.member(stable).settle();
    client.commit(standalone, &topic, 0, Commit::at(1)).unwrap();
    eventually_eq(|| client.call(&ListGroupsRequest::default()).error_code, 0);

    let mut filtered = |state, kind| {
        let request =
            new!(ListGroupsRequest { states_filter: vec![text(state)], types_filter: vec![text(kind)] });
        list(&mut client, &request, &groups)
    };
    assert_eq!(filtered("STABLE", "Classic"), [[stable, Member::PROTOCOL_TYPE, "Stable", "classic"]]);
    assert_eq!(filtered("empty", "classic"), [[standalone, "", "Empty", "classic"]]);
    assert!(filtered("Stable", "consumer").is_empty() && filtered("no such state", "classic").is_empty());
}
