//! ACLs across restarts and between nodes, and what the operator is told.

use crate::support::Right::*;
use crate::support::*;

fn locked(node: Stopped) -> Stopped {
    node.set("authorizer.class.name", AUTHORIZER)
}

#[test]
fn acls_outlast_a_restart_and_a_snapshot_and_bind_all_but_super_users() {
    let node = locked(Stopped::new()).set("metadata.log.max.record.bytes.between.snapshots", 1024);
    let millrace = node.set("super.users", format!("User:other; {ANONYMOUS}")).start();
    let mut admin = millrace.client();
    let (open, closed) = (admin.topic(1), admin.topic(1));
    admin.add_acl(allowing("*", Read, On::Topic(&open.name)));
    admin.add_acl(allowing("*", Read, On::Topic(&closed.name)));
    admin.create_acls((0..100).map(|_| allowing("*", Read, On::Group(&unique("filler")))).collect());
    admin.remove_acl(allowing("*", Read, On::Topic(&closed.name)));
    admin.add_acl(allowing("*", Write, On::Topic("*")).with_permission_type(acl::DENY));
    admin.append(&open, 0, &["a"]);

    let millrace = millrace.kill().unset("super.users").start();
    let mut client = millrace.client();
    assert_eq!(client.readable(&open), Ok(vec!["a".into()]));
    assert_eq!(client.readable(&closed), Err(TopicAuthorizationFailed));
    assert_eq!(client.produce(&open, 0, &Batch::of(["b"])), Err(TopicAuthorizationFailed));

    let data = millrace.node.data().join("__cluster_metadata-0");
    let dump = std::process::Command::new(env!("CARGO_BIN_EXE_millrace"))
        .arg("dump-log")
        .arg(data)
        .output()
        .unwrap();
    let acl = format!(r#"resource_name="{}" principal="{ANONYMOUS}" host="*" operation="Read""#, open.name);
    assert_has_line(&String::from_utf8_lossy(&dump.stdout), &[r#"type="acl""#, &acl]);
}

#[test]
fn denials_are_all_counted_and_a_few_are_logged_as_text() {
    let millrace = locked(Stopped::new()).start();
    let mut client = millrace.client();
    let ids = ["forged\n\x1b[2J".to_owned()]
        .into_iter()
        .chain((1..1000).map(|id| format!("{id}{}", "x".repeat(999))));
    client.call(&new!(DescribeGroupsRequest { groups: ids.map(|id| text(&id)).collect() }));
    assert_eq!(millrace.metric("millrace_authorization_denials_total").iter().sum::<f64>(), 1000.0);

    let log = millrace.terminate().log();
    let words = [r#"denied Describe on Group "forged\n\u{1b}[2J""#, ANONYMOUS, "127.0.0.1", "DescribeGroups"];
    assert_has_line(&log, &words);
    assert!(log.len() < 30_000, "{} bytes were logged", log.len());
}

#[test]
fn a_controller_without_a_quorum_allows_nothing_by_acls_that_may_be_stale() {
    let mut cluster =
        Cluster::combined().each(|_, node| locked(node).set("super.users", ANONYMOUS)).started();
    let acl = allowing("*", All, On::Cluster);
    cluster.client(3).add_acl(acl.clone());
    (1..=3).for_each(|id| cluster.kill(id));

    cluster.configure(3, |node| node.unset("super.users").with_authorizer());
    cluster.launch(3);
    let (address, request) = (cluster.node(3).controller_address(), describe_acls_request(filter_for(&acl)));
    let ask = || Some(outcome(Client::try_connect(address).ok()?.try_call(&request).ok()?.error_code));
    eventually("it has read its log", || has_line(&cluster.node(3).log(), &["waiting for the quorum"]));
    assert_eq!(ask(), Some(Err(ClusterAuthorizationFailed)));

    (1..=2).for_each(|id| cluster.launch(id));
    eventually_eq(ask, Some(Ok(())));
}

#[test]
fn nodes_need_only_cluster_action_and_forward_requests_as_their_senders() {
    let mut cluster =
        Cluster::isolated(2).each(|_, node| node.with_authorizer().set("default.replication.factor", 2));
    cluster.start(&[CONTROLLER, 1]);
    let (admin, user, name) = (User::new(), User::new(), unique("topic"));
    let rights = [
        admin.right(All, On::Cluster),
        admin.right(All, On::Topic("*")),
        user.right(Create, On::Topic(&name)),
    ];
    assert_eq!(cluster.client(1).create_acls(rights.into()), [Ok(()); 3]);

    cluster.launch(2);
    let advice = ["add User:ANONYMOUS to super.users", "ClusterAction on the cluster from 127.0.0.1"];
    eventually("the broker says what it lacks", || has_line(&cluster.node(2).log(), &advice));
    let nodes = allowing("127.0.0.1", ClusterAction, On::Cluster);
    assert_eq!(
        admin.connect(cluster.node(CONTROLLER).controller_address()).create_acls(vec![nodes]),
        [Ok(())]
    );
    let mut client = admin.connect(cluster.address(1));
    eventually_eq(|| client.broker_ids(), [1, 2]);

    // What the broker may do as a node does not rub off on its clients at the same address.
    assert_eq!(cluster.client(1).create_topic(creatable(&name, 1, &[])), Err(TopicAuthorizationFailed));
    assert_eq!(user.connect(cluster.address(1)).create_topic(creatable(&name, 1, &[])), Ok(()));

    let first_use = metadata_request(&["first-use"], true);
    eventually_eq(|| outcome(only(client.call(&first_use).topics).error_code), Ok(()));
    let partition = only(only(client.call(&first_use).topics).partitions);
    assert_eq!(partition.isr_nodes.len(), 2);
    let mut leader = admin.connect(cluster.address(partition.leader_id.0));
    let topic = leader.await_topic("first-use", 1);
    assert_eq!(leader.produce(&topic, 0, &Batch::of(["a"])), Ok(0));
}

#[test]
fn a_follower_that_loses_its_right_says_so_and_resumes_when_it_is_back() {
    let mut cluster = Cluster::isolated(2).each(|_, node| node.with_authorizer());
    cluster.configure(CONTROLLER, |node| node.set("super.users", ANONYMOUS));
    let cluster = cluster.started();
    let (topic, mut leader) = (cluster.topic_on(&[1, 2], &[]), cluster.client(1));
    leader.append(&topic, 0, &["before"]);

    leader.add_acl(allowing("*", Describe, On::Cluster));
    let words = [&cluster.address(1).to_string(), "ClusterAction on the cluster from 127.0.0.1"];
    eventually("the follower says what it lacks", || has_line(&cluster.node(2).log(), &words));
    leader.produce_unreplicated(&topic, 0, "after");

    leader.add_acl(allowing("*", ClusterAction, On::Cluster));
    eventually_eq(|| cluster.client(2).readable(&topic), Ok(vec!["before".into(), "after".into()]));
}

#[test]
fn a_controller_without_an_authorizer_does_only_what_the_broker_would_allow_anyway() {
    let mut cluster = Cluster::isolated(3);
    cluster.configure(1, locked);
    cluster.configure(2, |node| locked(node).set("super.users", ANONYMOUS));
    cluster.configure(3, Stopped::with_authorizer);
    let cluster = cluster.started();
    let create = |broker, name: &str| cluster.client(broker).create_topic(creatable(name, 1, &[]));
    assert_eq!(create(1, "denied"), Err(ClusterAuthorizationFailed));
    assert_eq!(create(2, "denied"), Ok(()));
    assert_eq!(create(3, "open-until-the-first-acl"), Ok(()));
}

#[test]
fn describe_configs_does_not_say_who_is_above_the_acls() {
    let millrace = Stopped::new().with_authorizer().set("super.users", "User:boss").start();
    let entries = only(millrace.client().call(&Resource::Broker.describe(None)).results).configs;
    for key in ["super.users", "allow.everyone.if.no.acl.found"] {
        let entry = entries.iter().find(|entry| entry.name.as_str() == key).unwrap();
        assert!(entry.is_sensitive && entry.value.is_none(), "{entry:?}");
    }
}
