//! Settings, data directories and ports: what starts, and what is refused.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use crate::support::*;

const CLUSTER_ID: &str = "TWlsbHJhY2VUZXN0MDAwMQ";

fn cluster_id(millrace: &Millrace) -> String {
    millrace.client().call(&DescribeClusterRequest::default()).cluster_id.to_string()
}

/// Every file under `directory` with its bytes, and every directory with none.
fn contents(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(contents(&path));
        }
        found.insert(path.clone(), fs::read(&path).unwrap_or_default());
    }
    found
}

#[track_caller]
fn assert_refused_untouched(node: &Stopped, reason: &[&str]) {
    let before = contents(&node.data());
    assert_has_line(&node.refusal(), reason);
    assert!(contents(&node.data()) == before, "the data directory was changed");
}

#[test]
fn with_no_file_it_is_one_node_that_makes_topics_and_groups_on_first_use() {
    let millrace = Stopped::new().file(None).unset("log.dirs").start();
    let mut client = millrace.client();
    client.call(&metadata_request(&["greetings"], true));
    let topic = client.await_topic("greetings", 1);
    client.append(&topic, 0, &["hello"]);
    let group = client.group();
    assert_eq!(client.member(&group).settle().commit(&topic, 1), Ok(()));

    assert_eq!(client.config(Resource::Broker, "group.initial.rebalance.delay.ms").0, "0");
    assert!(millrace.node.path("millrace-data/greetings-0/00000000000000000000.log").is_file());
}

#[test]
fn the_cluster_id_is_made_once_or_taken_from_the_settings() {
    let millrace = Millrace::start();
    let generated = cluster_id(&millrace);
    assert_eq!(cluster_id(&millrace.kill().start()), generated);
    assert_ne!(cluster_id(&Millrace::start()), generated);
    assert_eq!(cluster_id(&Stopped::new().set("cluster.id", CLUSTER_ID).start()), CLUSTER_ID);
}

#[test]
fn an_override_beats_the_environment_which_beats_the_file() {
    let partitions = |node: Stopped| node.start().client().config(Resource::Broker, "num.partitions").0;
    let with_variable = || Stopped::new().env("KAFKA_NUM_PARTITIONS", "5");
    assert_eq!(partitions(with_variable()), "5");
    assert_eq!(partitions(with_variable().set("num.partitions", 7)), "7");
}

#[test]
fn clients_are_sent_to_the_advertised_listener() {
    let millrace = Stopped::new().set("advertised.listeners", "PLAINTEXT://broker.invalid:1234").start();
    let node = only(millrace.client().call(&metadata_request(&[], false)).brokers);
    assert_eq!((node.host.as_str(), node.port), ("broker.invalid", 1234));
}

#[test]
fn a_properties_file_may_use_all_of_javas_syntax() {
    let file =
        "\u{feff}node.id : 1\r\n! comment\r\nnum.partitions 4\r\nlog.cleanup.policy=com\\\r\n    pact\r\n";
    let millrace = Stopped::new().file(Some(file)).start();
    let mut client = millrace.client();
    assert_eq!(client.config(Resource::Broker, "num.partitions").0, "4");
    assert_eq!(client.config(Resource::Broker, "log.cleanup.policy").0, "compact");
}

#[test]
fn a_bad_value_is_refused_with_its_key_its_line_and_what_is_allowed() {
    let node = Stopped::new().file(Some(&format!("node.id=1{}compression.type=brotli\n", "\n".repeat(36))));
    assert_has_line(&node.refusal(), &["compression.type", "37", "brotli", "zstd"]);
    assert!(!node.data().exists());
}

#[test]
fn a_misspelt_key_gets_a_warning_with_the_nearest_known_one() {
    let millrace = Stopped::new().set("num.partitons", 3).start();
    assert_has_line(&millrace.node.log(), &["WARN", "num.partitons", "num.partitions"]);
}

#[test]
fn an_unsupported_security_setting_stops_the_start() {
    let node = Stopped::new().set("authorizer.class.name", "com.example.Authorizer");
    assert_has_line(&node.refusal(), &["authorizer.class.name"]);
}

#[test]
fn a_port_in_use_is_refused_with_the_setting_to_change() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let node = Stopped::new().set("millrace.http.listener", &address);
    assert_has_line(&node.refusal(), &[&address, "millrace.http.listener"]);

    // A listener that shared its port would let this second broker start.
    let first = Millrace::start();
    let second = Stopped::new().file(None).unset("controller.quorum.voters");
    let second = second.set("listeners", format!("PLAINTEXT://{}", first.address()));
    assert_has_line(&second.refusal(), &[&first.address().to_string(), "listeners"]);
}

#[test]
fn a_directory_of_another_cluster_is_refused_untouched() {
    let node = Millrace::start().terminate().set("cluster.id", CLUSTER_ID);
    assert_refused_untouched(&node, &[CLUSTER_ID]);
}

#[test]
fn a_directory_of_another_node_is_refused_untouched() {
    let node = Millrace::start().terminate().unset("controller.quorum.voters").set("node.id", 4711);
    assert_refused_untouched(&node, &["node", "4711"]);
}

#[test]
fn a_directory_of_apache_kafka_is_refused_untouched() {
    let node = Stopped::new();
    fs::create_dir_all(node.data().join("__cluster_metadata-0")).unwrap();
    let meta =
        format!("version=1\ncluster.id={CLUSTER_ID}\nnode.id=1\ndirectory.id=b8tRS7h4TJ2Vt43Dp85v2A\n");
    fs::write(node.data().join("meta.properties"), meta).unwrap();
    assert_refused_untouched(&node, &["Kafka"]);
}

#[test]
fn a_directory_in_a_newer_format_is_refused_untouched() {
    let node = Millrace::start().terminate();
    let meta = node.data().join("meta.properties");
    let newer =
        fs::read_to_string(&meta).unwrap().replace("millrace.format.version=", "millrace.format.version=99");
    fs::write(meta, newer).unwrap();
    assert_refused_untouched(&node, &["format version 99"]);
}

#[test]
fn a_directory_of_a_running_broker_is_refused() {
    let first = Millrace::start();
    let mut client = first.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["before"]);

    let data = first.node.data().display().to_string();
    assert_has_line(&Stopped::new().set("log.dirs", &data).refusal(), &[&data]);
    client.append(&topic, 0, &["after"]);
    assert_eq!(client.values(&topic, 0), ["before", "after"]);
}

#[test]
fn the_example_properties_start_a_broker_without_a_warning() {
    let millrace = Stopped::new().file(Some(include_str!("../../../deploy/server.properties"))).start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["a"]);
    assert!(!millrace.terminate().log().contains("WARN"));
}
