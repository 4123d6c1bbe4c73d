//! Quotas that would reach other tests' clients, and what only Millrace shows of them.

use crate::support::*;

const PRODUCED: &str = "producer_byte_rate";

/// After each has written 1,000 seconds' worth at 100 bytes a second.
fn throttles_in_turn<const N: usize>(clients: &mut [Client; N], topic: &Topic) -> [i32; N] {
    // A new connection would wait for the others' debt before it was heard.
    assert_eq!(clients.each_mut().map(|client| client.throttle_after_producing(topic, 100)), [0; N]);
    clients.each_mut().map(|client| client.throttle_after_producing(topic, 100_000))
}

#[test]
fn connections_on_different_cores_share_one_quota() {
    let millrace = Stopped::new().set("millrace.cores", 2).start();
    let topic = millrace.client().topic(1);
    let id = millrace.client().limited_id(PRODUCED, 100.0);
    eventually_eq(|| millrace.metric("millrace_connections"), [0.0; 2]);
    let mut clients = [(); 2].map(|()| millrace.client().with_id(&id));
    eventually_eq(|| millrace.metric("millrace_connections"), [1.0; 2]);

    let [first, second] = throttles_in_turn(&mut clients, &topic);
    assert!(first >= 990_000 && second >= first + 900_000, "{first} ms, then {second} ms");
}

#[test]
fn a_consumer_in_debt_gets_nothing_on_another_connection_and_loses_nothing() {
    let millrace = Millrace::start();
    let mut admin = millrace.client();
    let (topic, id) = (admin.topic(2), admin.limited_id("consumer_byte_rate", 100.0));
    let client = || millrace.client().with_id(&id);
    let (mut session, _) = Session::open(&mut client(), Fetch::of(&topic, 1, 0));
    (0..2).for_each(|offset| assert_eq!(admin.produce(&topic, 0, &Batch::sized(50_000)), Ok(offset)));
    admin.append(&topic, 1, &["news"]);
    assert_eq!(client().fetch(Fetch::of(&topic, 0, 0)).batch_counts(), [(0, 1)], "the quota cuts it short");

    for (fetch, session_id) in [(Fetch::of(&topic, 0, 1).session(0, 0), 0), (session.poll(), session.id)] {
        let response = client().call(&fetch.0);
        assert!(response.throttle_time_ms > 400_000 && response.responses.is_empty(), "{response:?}");
        assert_eq!((response.error_code, response.session_id), (0, session_id));
    }
    admin.alter_quotas(&[("client-id", Some(&id))], &[("consumer_byte_rate", None)]).unwrap();
    assert_eq!(client().fetch(session.poll()).only().values(), ["news"]);
}

#[test]
fn a_default_quota_outlives_a_restart_and_names_stay_text() {
    let millrace = Stopped::new().set("millrace.log.level", "debug").set("quota.window.num", 3).start();
    let topic = millrace.client().topic(1);
    millrace.client().alter_quotas(&[("client-id", None)], &[(PRODUCED, Some(100.0))]).unwrap();
    let millrace = millrace.kill().start();
    millrace.client().await_topic(&topic.name, 1);
    for id in ["plain", "a\"} 1\nFORGED \u{1b}[31m"] {
        let throttle = millrace.client().with_id(id).throttle_after_producing(&topic, 1000);
        assert!((8000..9500).contains(&throttle), "each id has a burst of two windows: {throttle}");
    }

    let page = millrace.http_get("/metrics");
    let labels = r#"{quota="producer_byte_rate",user="ANONYMOUS",client_id="plain"}"#;
    assert!(page.contains(&format!("millrace_throttled_requests_total{labels} 1\n")), "{page}");
    assert!(page.contains(r#"client_id="a\"} 1"#));
    assert!(millrace.metric("millrace_throttled_seconds_total").iter().sum::<f64>() >= 16.0);
    let node = millrace.terminate();
    for text in [page, node.log()] {
        assert!(text.contains("FORGED") && !text.contains("\nFORGED") && !text.contains('\u{1b}'));
    }

    let log = node.data().join("__cluster_metadata-0").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut dump = std::process::Command::new(env!("CARGO_BIN_EXE_millrace"));
    dump.arg("dump-log").args(log.filter(|path| path.extension().is_some_and(|it| it == "log")));
    assert_has_line(
        &String::from_utf8_lossy(&dump.output().unwrap().stdout),
        &["client_quotas", "client-id", PRODUCED],
    );
}

#[test]
fn a_muted_connection_is_not_idle_and_is_let_go_when_its_client_leaves() {
    let millrace = Stopped::new().set("connections.max.idle.ms", 1000).start();
    let topic = millrace.client().topic(1);
    let id = millrace.client().limited_id(PRODUCED, 1000.0);
    let mut client = millrace.client().with_id(&id);
    assert!(client.throttle_after_producing(&topic, 11_500) >= 1500);
    assert!(client.throttle_after_producing(&topic, 900_000) >= 800_000);
    let _unheard = client.send(&ApiVersionsRequest::default());
    drop(client);
    eventually_eq(|| millrace.metric("millrace_connections"), [0.0; 3]);
}

#[test]
fn followers_are_exempt_and_forwarded_mutations_are_not() {
    let cluster = Cluster::isolated(2).started();
    let mut admin = cluster.client(1);
    let (topic, other) =
        (cluster.topic_on(&[1, 2], &[("min.insync.replicas", "2")]), cluster.topic_on(&[2, 1], &[]));
    let plenty = [("consumer_byte_rate", Some(1e9)), ("request_percentage", Some(1e9))];
    let little = [
        ("consumer_byte_rate", Some(1.0)),
        ("request_percentage", Some(1e-6)),
        ("controller_mutation_rate", Some(0.01)),
    ];
    admin.alter_quotas(&[("client-id", Some(CLIENT_ID))], &plenty).unwrap();
    admin.alter_quotas(&[("client-id", None)], &little).unwrap();
    for offset in 0..5 {
        assert_eq!(admin.produce(&topic, 0, &Batch::sized(100_000)), Ok(offset));
    }
    for node in [1, 2, CONTROLLER] {
        assert_eq!(cluster.process(node).metric("millrace_throttled_requests_total"), [0.0; 0]);
    }

    let delete = |topic: &Topic, broker| {
        let request = new!(DeleteTopicsRequest { topic_names: vec![text(&topic.name)], timeout_ms: 30_000 });
        let response = cluster.client(broker).call_at(5, &request);
        (outcome(only(response.responses).error_code), response.throttle_time_ms > 10_000)
    };
    assert_eq!(
        [delete(&topic, 1), delete(&other, 2)],
        [(Ok(()), false), (Err(ThrottlingQuotaExceeded), true)]
    );
}

#[test]
fn posing_as_a_node_escapes_nothing_without_cluster_action() {
    const HELLO: [u8; 16] = [0, 0, 0, 12, 0x27, 0x10, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0, 0];
    let millrace = Stopped::new().with_authorizer().set("millrace.max.partitions.per.request", 100).start();
    let (mut admin, user) = (millrace.client(), User::new());
    let (topic, id) = (admin.topic(1), admin.limited_id("request_percentage", 1e-6));
    admin.lock_down();
    admin.add_acl(user.right(Right::Read, On::Topic(&topic.name)));
    let pose = |partitions| {
        let mut client = user.connect(millrace.address()).with_id(&id);
        client.pin::<FetchRequest>(12);
        client.write(&HELLO);
        client.read_frame().unwrap();
        let fetch = Fetch::of_all(&topic, 0..partitions).0.with_replica_id(BrokerId(2));
        client.try_call(&fetch).ok().map(|response| response.throttle_time_ms)
    };
    assert_eq!([1, 200].map(pose), [Some(1000), None]);
    admin.add_acl(user.right(Right::ClusterAction, On::Cluster));
    assert_eq!([1, 200].map(pose), [Some(0); 2]);
}

#[test]
fn an_authenticated_user_has_one_quota_under_any_client_id() {
    let users = jaas("plain.Plain", r#"user_alice="a" user_bob="b""#);
    let millrace = (Stopped::new().with_listeners(&["SASL:SASL_PLAINTEXT"]))
        .set("sasl.enabled.mechanisms", "PLAIN")
        .set("listener.name.sasl.plain.sasl.jaas.config", users)
        .start();
    let mut admin = millrace.client();
    let topic = admin.topic(1);
    admin.alter_quotas(&[("user", Some("alice"))], &[(PRODUCED, Some(100.0))]).unwrap();
    let logged_in = |(user, id): (&str, &str)| {
        let mut client = Client::connect(millrace.listener("SASL")).with_id(id);
        client.authenticate("PLAIN", user, &user[..1]).unwrap();
        client
    };
    let mut clients = [("alice", "one"), ("alice", "two"), ("bob", "one")].map(logged_in);
    let [first, second, other] = throttles_in_turn(&mut clients, &topic);
    assert!(first >= 990_000 && second >= first + 900_000 && other == 0, "{first}, {second}, {other}");
}
