//! The idle ratio of each role, under Kafka's names.

use crate::support::*;

/// The node's, the broker's and the controller's ratio, from one page. None may have a label.
fn ratios(millrace: &Millrace) -> [Option<f64>; 3] {
    let page = millrace.http_get("/metrics");
    ["", "broker", "controller"].map(|role| {
        let name = format!("kafka_server_kafkarequesthandlerpool_{role}requesthandleravgidle_percent");
        let mut values = page.lines().filter_map(|line| line.strip_prefix(&name));
        let ratio: f64 = values.next()?.trim().parse().unwrap();
        assert!((0.0..=1.0).contains(&ratio) && values.next().is_none(), "{name} is {ratio}");
        Some(ratio)
    })
}

#[test]
fn a_node_reports_its_own_roles_and_with_one_role_that_is_its_whole_ratio() {
    let cluster = Cluster::of([(1, Roles::Both), (2, Roles::Broker), (3, Roles::Controller)]).started();
    let [Some(whole), Some(broker), Some(controller)] = ratios(cluster.process(1)) else {
        panic!("a combined node should have all three");
    };
    assert!((broker.min(controller) - 1e-9..=broker.max(controller) + 1e-9).contains(&whole));

    let [whole, broker, controller] = ratios(cluster.process(2));
    assert_eq!((whole.is_some(), broker, controller), (true, whole, None));
    let [whole, broker, controller] = ratios(cluster.process(3));
    assert_eq!((whole.is_some(), broker, controller), (true, None, whole));
}

#[test]
fn writes_lower_the_brokers_ratio_and_not_the_controllers() {
    let millrace = Stopped::new().set("millrace.cores", 1).start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    let request = produce_request(&topic, [(0, Batch::of(["a"; 1000]).encode())]);
    eventually("the broker is the busier by far", || {
        let pending: Vec<_> = (0..100).map(|_| client.send(&request)).collect();
        pending.into_iter().for_each(|pending| assert!(produced(client.receive(pending)).is_ok()));
        let [_, broker, controller] = ratios(&millrace).map(|ratio| 1.0 - ratio.unwrap());
        broker > 0.05 && broker > 5.0 * controller
    });
}
