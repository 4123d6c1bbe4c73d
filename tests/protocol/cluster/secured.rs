//! Nodes that reach each other only over SASL_SSL. The open listener is for the test to watch by.

use crate::support::*;

const NODE: &str = "username=\"node\" password=\"node-secret\"";

fn secure(node: Stopped, authority: &Authority, for_brokers: &str, for_controllers: &str) -> Stopped {
    (authority.equip(node.with_listeners(&["INSIDE:SASL_SSL"])))
        .set("listener.security.protocol.map", "INSIDE:SASL_SSL,CONTROLLER:SASL_SSL")
        .set("inter.broker.listener.name", "INSIDE")
        .set("listener.name.inside.sasl.enabled.mechanisms", format!("{for_brokers},{SCRAM_512}"))
        .set("listener.name.controller.sasl.enabled.mechanisms", for_controllers)
        .set("listener.name.controller.ssl.client.auth", "required")
        .set("sasl.mechanism.inter.broker.protocol", for_brokers)
        .set("sasl.mechanism.controller.protocol", for_controllers)
        .set("sasl.jaas.config", jaas("plain.Plain", &format!("{NODE} user_node=\"node-secret\"")))
        .set("millrace.scram.initial.users", "SCRAM-SHA-256=[name=node,password=node-secret]")
}

/// Each node leads a partition, and takes a write with acks=all from a client that has authenticated over TLS.
fn write_everywhere(cluster: &Cluster, authority: &Authority) {
    let large = "x".repeat(600_000);
    for (leader, replicas) in (1..).zip([[1, 2, 3], [2, 3, 1], [3, 1, 2]]) {
        // Two of the three have to forward this to the controller.
        let upsertions = vec![upsertion(SCRAM_512, &format!("user-{leader}"), "secret")];
        let changed = cluster.client(leader).call(&new!(AlterUserScramCredentialsRequest { upsertions }));
        assert_eq!(outcome(only(changed.results).error_code), Ok(()));
        let topic = cluster.topic_on(&replicas, &[("min.insync.replicas", "3")]);
        let mut client = authority.client(cluster.process(leader).listener("INSIDE"), None);
        client.authenticate(SCRAM_512, &format!("user-{leader}"), "secret").unwrap();
        client.append(&topic, 0, &["small", &large]);
        assert!(cluster.await_identical_logs(&topic) == ["small", &large]);
    }
}

#[test]
fn three_nodes_form_by_scram_replicate_by_plain_and_take_back_a_wiped_one() {
    let authority = Authority::new();
    let mut cluster = (Cluster::combined().each(|_, node| secure(node, &authority, "PLAIN", SCRAM_256)))
        .set("authorizer.class.name", AUTHORIZER)
        .set("super.users", "User:node")
        .set("allow.everyone.if.no.acl.found", true)
        .started();
    // From here on only `node` may replicate, so a follower has to keep its name as it moves between cores.
    cluster.any().add_acl(allowing("*", Right::Alter, On::Cluster));
    let is_denied =
        |client: &mut Client| client.call(&Resource::Cluster.describe(None)).results[0].error_code != 0;
    cluster.await_all(is_denied, true);
    write_everywhere(&cluster, &authority);

    let topic = cluster.topic_on(&[1, 2, 3], &[]);
    cluster.client(1).append(&topic, 0, &["before"]);
    cluster.terminate(3);
    cluster.wipe(3);
    cluster.start(&[3]);
    cluster.await_isr(&topic, &[1, 2, 3]);
    assert_eq!(cluster.await_identical_logs(&topic), ["before"]);
}

#[test]
fn nodes_reauthenticate_on_the_connections_that_they_have() {
    let (authority, issuer) = (Authority::new(), Issuer::start(None));
    let cluster = (Cluster::combined()
        .each(|_, node| issuer.equip(secure(node, &authority, "OAUTHBEARER", "PLAIN"))))
    .set("listener.name.inside.oauthbearer.connections.max.reauth.ms", 1000)
    .set("listener.name.controller.connections.max.reauth.ms", 1000)
    .started();
    write_everywhere(&cluster, &authority);
    // Controllers are served by the first core, so a repeat on another is that of a follower which has moved.
    eventually("nodes re-authenticate on the first core and on another", || {
        let repeats = [1, 2, 3].map(|id| cluster.process(id).metric("millrace_repeated_logins_total"));
        repeats.iter().all(|cores| cores[0] > 0.0) && repeats.iter().any(|cores| cores[1] > 0.0)
    });
}

#[test]
fn a_broker_authenticates_to_be_given_its_id() {
    let authority = Authority::new();
    let cluster = Cluster::of([(1, Roles::Both)]).each(|_, node| secure(node, &authority, "PLAIN", "PLAIN"));
    let cluster = cluster.started();
    let node = secure(cluster.newcomer(0, Roles::Broker).unset("node.id"), &authority, "PLAIN", "PLAIN");
    let listeners = format!("PLAINTEXT://{},INSIDE://127.0.0.1:0", node.address());
    let _newcomer = node.set("listeners", listeners).start();
    cluster.await_all(|client| client.broker_ids().len(), 2);
}

#[test]
fn a_node_says_why_it_cannot_get_in() {
    let authority = Authority::new();
    let mut cluster = Cluster::combined().each(|_, node| secure(node, &authority, "PLAIN", "PLAIN"));
    std::fs::write(cluster.node(2).path("node.pem"), authority.issue_for("node", "elsewhere", 2999)).unwrap();
    let guard = jaas("plain.Plain", &format!("{NODE} user_node=\"another\""));
    cluster.configure(3, |node| node.set("sasl.jaas.config", guard));
    [1, 2, 3].into_iter().for_each(|id| cluster.launch(id));
    for reason in ["not valid for name", "the user name or the password is wrong"] {
        eventually(reason, || has_line(&cluster.node(1).log(), &["waiting for the quorum", reason]));
    }
}

#[test]
fn a_broker_that_knows_only_the_old_port_finds_the_listener_that_it_prefers() {
    let authority = Authority::new();
    let cluster = Cluster::isolated(1).each(|_, node| authority.equip(node));
    let mut cluster = (cluster.set("controller.listener.names", "QUORUM,CONTROLLER"))
        .set("listener.security.protocol.map", "QUORUM:SSL,CONTROLLER:PLAINTEXT");
    let listeners =
        format!("CONTROLLER://{},QUORUM://127.0.0.1:0", cluster.node(CONTROLLER).controller_address());
    cluster.configure(CONTROLLER, |node| node.set("listeners", listeners));
    let cluster = cluster.started();
    cluster.topic_on(&[1], &[]);

    let voter = only(cluster.any().call(&describe_quorum_request()).nodes);
    assert_eq!(
        voter.listeners.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(),
        ["QUORUM", "CONTROLLER"]
    );
    eventually("the open listener is left", || {
        let page = cluster.process(CONTROLLER).http_get("/metrics");
        let open = page.lines().filter(|line| {
            line.starts_with("kafka_server_socket_server_metrics_connection_count") && !line.ends_with(" 0")
        });
        open.map(|line| line.contains("\"QUORUM\"")).eq([true])
    });
}
