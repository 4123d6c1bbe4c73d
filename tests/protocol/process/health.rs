//! The probes, and what systemd is told.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::support::*;

fn status(millrace: &Millrace, path: &str) -> String {
    let response = millrace.http_get(path);
    format!("{} {}", &response[9..12], response.split_once("\r\n\r\n").unwrap().1.trim())
}

#[test]
fn systemd_hears_of_the_start_and_of_the_stop() {
    let node = Stopped::new();
    let path = node.path("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let hear = || {
        let mut message = [0; 64];
        let len = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..len]).into_owned()
    };
    let millrace = node.env("NOTIFY_SOCKET", path.to_str().unwrap()).launch();
    assert_eq!(hear(), "READY=1");
    assert_eq!([status(&millrace, "/healthz"), status(&millrace, "/readyz")], ["200 ok"; 2]);
    millrace.terminate();
    assert_eq!(hear(), "STOPPING=1");
}

#[test]
fn a_node_that_waits_for_its_quorum_is_alive_and_not_ready() {
    let (node, absent) = (Stopped::new(), Stopped::new());
    let voters = format!("1@{},2@{}", node.controller_address(), absent.controller_address());
    let millrace = node.set("controller.quorum.voters", voters).launch();
    eventually("it listens", || millrace.node.log().contains("serving metrics"));
    assert_eq!([status(&millrace, "/healthz"), status(&millrace, "/readyz")], ["200 ok", "503 starting"]);
    assert_eq!(millrace.metric("kafka_server_raftmetrics_current_leader"), [-1.0]);
}

#[test]
fn no_number_of_idle_slow_or_deaf_connections_keeps_a_probe_out() {
    let millrace = Stopped::new().set("socket.send.buffer.bytes", 4096).start();
    let mut crowd = Vec::new();
    for start in ["", "GET /metrics HTTP/1.1\r\nHost: ", "GET /metrics HTTP/1.1\r\n\r\n"] {
        for _ in 0..80 {
            let mut socket = Client::connect(millrace.node.http_address()).socket;
            std::io::Write::write_all(&mut socket, start.as_bytes()).unwrap();
            crowd.push(socket);
        }
        assert_eq!([status(&millrace, "/healthz"), status(&millrace, "/readyz")], ["200 ok"; 2]);
    }
    assert!(millrace.http_get("/metrics").starts_with("HTTP/1.1 200"));
}
