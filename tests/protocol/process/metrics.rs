//! The HTTP listener's /metrics, and what it shows of the broker's inner workings.

use std::io::Write;

use crate::support::*;

fn total(millrace: &Millrace, name: &str) -> f64 {
    millrace.metric(name).iter().sum()
}

#[test]
fn each_core_reports_how_its_time_went() {
    let millrace = Millrace::start();
    for name in ["busy_seconds_total", "idle_seconds_total", "cpu_seconds_total", "idle_ratio"] {
        let positive =
            || millrace.metric(&format!("millrace_core_{name}")).iter().filter(|&&value| value > 0.0).count();
        eventually_eq(positive, 3);
    }
    assert!(millrace.metric("millrace_core_idle_ratio").iter().all(|&ratio| ratio <= 1.0));
    assert!(millrace.http_get("/elsewhere").starts_with("HTTP/1.1 404"));
}

#[test]
fn connections_and_partitions_are_spread_evenly_over_the_cores() {
    let millrace = Millrace::start();
    eventually_eq(|| millrace.metric("millrace_connections"), [0.0; 3]);
    let mut clients = [(); 9].map(|()| millrace.client());
    eventually_eq(|| millrace.metric("millrace_connections"), [3.0; 3]);

    for partitions in [1, 4, 1] {
        clients[0].topic(partitions);
    }
    assert_eq!(millrace.metric("millrace_partitions"), [2.0; 3]);
    assert!(total(&millrace, "millrace_cross_core_messages_sent_total") > 0.0);
}

#[test]
fn a_client_that_hangs_up_during_a_long_poll_is_let_go() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    let _abandoned = client.park(Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1));
    drop(client);
    eventually_eq(|| total(&millrace, "millrace_connections"), 0.0);
}

#[test]
fn requests_are_counted_and_timed_by_api() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["a", "b", "c"]);
    let page = millrace.http_get("/metrics");
    assert!(page.contains("millrace_request_duration_seconds_count{api=\"Produce\"} 3\n"), "{page}");
    assert!(page.contains("millrace_request_latency_seconds{api=\"Produce\",quantile=\"0.99\"}"), "{page}");
}

#[test]
fn fetch_sessions_are_counted() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(4);
    let counts = || {
        ["millrace_fetch_sessions", "millrace_fetch_session_partitions"].map(|name| total(&millrace, name))
    };
    let (session, _) = Session::open(&mut client, Fetch::of_all(&topic, 0..4));
    assert_eq!(counts(), [1.0, 4.0]);
    client.fetch(Fetch::default().session(session.id, -1));
    eventually_eq(counts, [0.0, 0.0]);
}

#[test]
fn large_fetches_leave_by_sendfile() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(3);
    for partition in 0..3 {
        client.produce(&topic, partition, &Batch::sized(100_000)).unwrap();
    }
    assert_eq!(client.fetch(Fetch::of_all(&topic, 0..3)).batch_counts(), [(0, 1), (1, 1), (2, 1)]);
    eventually_eq(|| total(&millrace, "millrace_sent_sendfile_bytes_total"), 300_000.0);
}

#[test]
fn a_stalled_or_lost_request_does_not_get_in_the_way() {
    let millrace = Millrace::start();
    let mut stalled = Client::connect(millrace.node.http_address()).socket;
    stalled.write_all(b"GET /metrics HT").unwrap();
    assert!(millrace.http_get("/elsewhere").starts_with("HTTP/1.1 404 "));

    let response = millrace.http_get("/metrics");
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(
        head.starts_with("HTTP/1.1 200 ") && head.contains(&format!("Content-Length: {}\r\n", body.len()))
    );
    assert!(body.ends_with("# EOF\n"));
}

#[test]
fn a_topics_traffic_is_counted_until_it_is_deleted() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(2);
    for partition in 0..2 {
        client.produce(&topic, partition, &Batch::sized(1000)).unwrap();
    }
    assert!(client.produce(&topic, 2, &Batch::sized(1000)).is_err());
    client.fetch(Fetch::of(&topic, 0, 0));
    client.fetch(Fetch::of(&topic, 1, 99));
    let counts = || {
        [
            "bytesin",
            "messagesin",
            "bytesout",
            "totalproducerequests",
            "failedproducerequests",
            "totalfetchrequests",
            "failedfetchrequests",
        ]
        .map(|name| total(&millrace, &format!("kafka_server_brokertopicmetrics_{name}_total")))
    };
    assert_eq!(counts(), [2000.0, 2.0, 1000.0, 3.0, 1.0, 2.0, 1.0]);
    assert_eq!(millrace.metric("kafka_log_log_size"), [1000.0; 2]);
    assert!(!millrace.http_get("/metrics?partitions=false").contains("partition=\""));

    client.call_at(5, &new!(DeleteTopicsRequest { topic_names: vec![text(&topic.name)] }));
    assert_eq!(counts(), [0.0; 7]);
}
