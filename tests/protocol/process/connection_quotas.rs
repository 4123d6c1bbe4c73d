//! Limits on connections, and on how many partitions and sessions a client may ask for.

use std::time::{Duration, Instant};

use crate::support::*;

fn served(mut client: Client) -> Option<Client> {
    client.try_call(&ApiVersionsRequest::default()).ok().map(|_| client)
}

/// A connection from another of the loopback interface's addresses.
fn client_at(host: u8, millrace: &Millrace) -> Client {
    User { host: format!("127.0.0.{host}") }.connect(millrace.address())
}

/// As many connections as are served, up to 200.
fn fill(connect: impl Fn() -> Client) -> Vec<Client> {
    std::iter::from_fn(|| served(connect())).take(200).collect()
}

fn await_connections(millrace: &Millrace, count: usize) {
    eventually_eq(|| millrace.metric("millrace_connections").iter().sum::<f64>(), count as f64);
}

#[test]
fn a_full_broker_refuses_clients_but_not_nodes() {
    let (node, inside) = (Stopped::new(), Port::reserve());
    let listeners = format!(
        "OUT://{},PLAINTEXT://{},CONTROLLER://{}",
        node.address(),
        inside.address,
        node.controller_address()
    );
    let millrace = (node.set("listeners", listeners))
        .set("listener.security.protocol.map", "OUT:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT")
        .set("listener.name.plaintext.max.connections", 5)
        .set("max.connections", 3)
        .start();
    await_connections(&millrace, 0);
    let mut clients = fill(|| millrace.client());
    assert_eq!((clients.len(), fill(|| Client::connect(inside.address)).len()), (3, 5));
    assert!(served(Client::connect(millrace.node.controller_address())).is_some());
    assert!(
        millrace
            .http_get("/metrics")
            .contains("millrace_refused_connections_total{limit=\"max.connections\"} 1\n")
    );

    clients.pop();
    eventually("its place is free", || {
        served(millrace.client()).map(|client| clients.push(client)).is_some()
    });
    assert_eq!(
        clients[0].alter_configs(Resource::Cluster, &[(Operation::Set, "max.connections", "4")]),
        Ok(())
    );
    eventually("the new limit holds", || served(millrace.client()).is_some());
}

/// As kafka-configs.sh does, with a few connections at once.
fn delete_as_the_operator(millrace: &Millrace, key: &str) {
    let connect = |_| served(millrace.client().with_id("adminclient-1")).expect("the operator is let in");
    let mut connections: Vec<_> = (0..3).map(connect).collect();
    assert_eq!(connections[2].alter_configs(Resource::Cluster, &[(Operation::Delete, key, "")]), Ok(()));
}

#[test]
fn no_limit_that_is_set_at_run_time_keeps_the_operator_from_lifting_it() {
    const OVERRIDES: &str = "max.connections.per.ip.overrides";
    let millrace = Stopped::new().set("quota.window.num", 2).start();
    let set = |client: &mut Client, changes: &[(&str, &str)]| {
        let changes: Vec<_> = changes.iter().map(|&(key, value)| (Operation::Set, key, value)).collect();
        client.alter_configs(Resource::Cluster, &changes)
    };
    for change in [("max.connections", "0"), ("max.connections.per.ip", "0"), (OVERRIDES, "127.0.0.1:0")] {
        assert_eq!(set(&mut millrace.client(), &[change]), Err(InvalidRequest));
    }

    set(&mut millrace.client(), &[("max.connections.per.ip", "0"), (OVERRIDES, "127.0.0.2:9")]).unwrap();
    let millrace = millrace.kill().start();
    assert_eq!([1, 2, 3].map(|host| served(client_at(host, &millrace)).is_some()), [true, true, false]);
    delete_as_the_operator(&millrace, "max.connections.per.ip");

    let mut hog = millrace.client();
    set(&mut hog, &[("max.connections", "1")]).unwrap();
    eventually("the limit holds", || served(millrace.client()).is_none());
    delete_as_the_operator(&millrace, "max.connections");

    set(&mut hog, &[("max.connection.creation.rate", "1")]).unwrap();
    let _queue: Vec<_> = (0..100).map(|_| client_at(2, &millrace)).collect();
    delete_as_the_operator(&millrace, "max.connection.creation.rate");
}

#[test]
fn a_full_broker_lets_its_followers_in_on_the_listener_that_clients_use() {
    let mut cluster = Cluster::isolated(2).started();
    let mut hog = cluster.client(1);
    let topic = cluster.topic_on(&[1, 2], &[("min.insync.replicas", "2")]);
    cluster.terminate(2);
    hog.alter_configs(Resource::Broker, &[(Operation::Set, "max.connections", "1")]).unwrap();
    eventually("the limit holds", || served(cluster.client(1)).is_none());
    cluster.launch(2);
    eventually("both replicas take a write", || hog.produce(&topic, 0, &Batch::of(["a"])).is_ok());
    assert!(served(cluster.client(1)).is_none());
}

#[test]
fn an_address_has_its_limit_or_its_override() {
    let node = Stopped::new().set("max.connections.per.ip", 0);
    assert_has_line(&node.refusal(), &["max.connections.per.ip", "would refuse every client"]);
    let node = node.set("max.connections.per.ip", 2).set("max.connections.per.ip.overrides", "localhost");
    assert_has_line(&node.refusal(), &["max.connections.per.ip.overrides", "host:count"]);

    let millrace = node.set("max.connections.per.ip.overrides", "localhost:5, 127.0.0.3:0").start();
    await_connections(&millrace, 0);
    let held = [1, 2, 3, 4].map(|host| fill(|| client_at(host, &millrace)));
    assert_eq!(held.map(|clients| clients.len()), [5, 2, 0, 2]);
    assert_has_line(&millrace.terminate().log(), &["refused a connection", "max.connections.per.ip"]);
}

#[test]
fn connections_past_the_brokers_rate_wait_and_those_past_an_addresses_are_closed() {
    let millrace = Stopped::new().set("quota.window.num", 2).set("max.connection.creation.rate", 20).start();
    let start = Instant::now();
    assert!((0..41).all(|_| served(millrace.client()).is_some()));
    assert!(start.elapsed() >= Duration::from_secs(1));

    millrace
        .client()
        .alter_quotas(&[("ip", Some("127.0.0.2"))], &[("connection_creation_rate", Some(1.0))])
        .unwrap();
    assert!((1..20).contains(&fill(|| client_at(2, &millrace)).len()));
    assert!(served(client_at(3, &millrace)).is_some());
}

#[test]
fn connections_leave_the_logs_their_descriptors() {
    const PARTITIONS: i32 = 150;
    let millrace = Stopped::new().limit_open_files(256).start();
    let mut client = millrace.client();
    let topic = client.topic(PARTITIONS);
    let mut write = || {
        let request = produce_request(&topic, (0..PARTITIONS).map(|n| (n, Batch::of(["a"]).encode())));
        assert!(
            only(client.call(&request).responses).partition_responses.iter().all(|it| it.error_code == 0)
        );
    };
    write();
    let crowd = fill(|| millrace.client());
    assert!((64..128).contains(&crowd.len()), "{}", crowd.len());
    write();
    let topic = client.topic(20);
    client.append(&topic, 19, &["new files too"]);
    assert!(!millrace.node.log().contains("Too many open files"));
}

#[test]
fn partitions_are_limited_in_a_request_and_in_the_cluster() {
    let node = Stopped::new().set("millrace.max.partitions.per.request", 100);
    let millrace = node.set("millrace.max.partitions", 5).start();
    let mut client = millrace.client();
    let topic = client.topic(3);
    let topics = vec![creatable("large", 3, &[]), creatable("small", 2, &[]), creatable("late", 1, &[])];
    let results = client.call(&new!(CreateTopicsRequest { topics })).topics;
    let outcomes: Vec<_> = results.iter().map(|it| outcome(it.error_code)).collect();
    assert_eq!(outcomes, [Err(PolicyViolation), Ok(()), Err(PolicyViolation)]);
    let more = new!(create_partitions_request::CreatePartitionsTopic {
        name: text("small"),
        count: 3,
        assignments: None
    });
    let grown = only(client.call(&new!(CreatePartitionsRequest { topics: vec![more] })).results);
    assert_eq!(outcome(grown.error_code), Err(PolicyViolation));
    let group = client.group();
    assert_eq!(client.member(&group).settle().heartbeat(), Ok(()), "the offsets topic is made regardless");

    assert_eq!(client.fetch(Fetch::of_all(&topic, 0..99)).partitions.len(), 99);
    let _refused = client.send(&Fetch::of_all(&topic, 0..100).0);
    client.assert_closed();
    assert_has_line(
        &millrace.terminate().log(),
        &["closed a connection", "millrace.max.partitions.per.request"],
    );
}

#[test]
fn one_client_cannot_take_the_session_cache_under_any_number_of_ids() {
    let node = Stopped::new().set("max.incremental.fetch.session.cache.slots", 4).set("millrace.cores", 1);
    let millrace = node.set("millrace.max.fetch.sessions.per.client", 2).start();
    let topic = millrace.client().topic(2);
    let opens = |n: i32| {
        let mut greedy = client_at(2, &millrace).with_id(&n.to_string());
        greedy.fetch(Fetch::of_all(&topic, 0..2).session(0, 0)).session_id != 0
    };
    let (mut session, _) = Session::open(&mut millrace.client(), Fetch::of(&topic, 0, 0));
    assert_eq!((0..10).filter(|&n| opens(n)).count(), 2);
    assert_eq!(millrace.client().fetch(session.poll()).batch_counts(), []);
    Session::open(&mut millrace.client(), Fetch::of(&topic, 0, 0));
}
