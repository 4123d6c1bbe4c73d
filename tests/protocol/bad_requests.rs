//! A request that cannot be understood closes its own connection, and no other.

use std::net::Shutdown;

use kafka_protocol::protocol::Request;

use crate::support::*;

/// `socket.request.max.bytes` in tests/broker.properties.
const MAX_REQUEST_BYTES: usize = 8 << 20;

/// A frame with a header of version 1 and a null client id. `rest` follows it.
fn frame(key: i16, version: i16, rest: &[u8]) -> Vec<u8> {
    sized(&[&key.to_be_bytes()[..], &version.to_be_bytes(), &[0, 0, 0, 1, 0xff, 0xff], rest].concat())
}

fn sized(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as i32).to_be_bytes(), payload].concat()
}

pub fn fatal_requests() -> Vec<(&'static str, Vec<u8>)> {
    let metadata = |version, rest| frame(MetadataRequest::KEY, version, rest);
    vec![
        ("a negative size", (-1_i32).to_be_bytes().into()),
        ("a size over the limit", (MAX_REQUEST_BYTES as i32 + 1).to_be_bytes().into()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".into()),
        ("a TLS hello", b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03".into()),
        ("an empty frame", sized(b"")),
        ("half a header", sized(b"\0\x03\0\x01\0")),
        ("a client id longer than the frame", sized(b"\0\x03\0\x01\0\0\0\x01\x7f\xff")),
        ("an unknown API", frame(9999, 0, b"")),
        ("a negative API key", frame(-1, 0, b"")),
        ("a controller's API", frame(ApiKey::BrokerHeartbeat as i16, 0, &[0; 40])),
        ("a version from the future", metadata(99, &[0; 9])),
        ("a negative version", metadata(-1, &[0; 9])),
        ("Produce v2", frame(ProduceRequest::KEY, 2, b"\0\x01\0\0\0\x01\0\0\0\0")),
        ("Fetch v3", frame(FetchRequest::KEY, 3, &[0; 20])),
        ("no body", metadata(1, b"")),
        ("an array of two billion", metadata(1, b"\x7f\xff\xff\xff")),
        ("a compact array of two billion", metadata(12, b"\0\xff\xff\xff\xff\x07")),
        ("a varint that never ends", metadata(12, b"\0\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff")),
        ("a string longer than the frame", metadata(1, b"\0\0\0\x01\x7f\xffabc")),
        ("null where a string must be", metadata(1, b"\0\0\0\x01\xff\xff")),
        ("a tagged field longer than the frame", metadata(12, b"\0\x01\0\0\x01\x63\x7f")),
    ]
}

#[test]
fn each_closes_its_own_connection_and_no_other() {
    let broker = Broker::start();
    let mut writer = broker.client();
    let topic = writer.topic(1);
    let bystanders = [(); 3]
        .map(|()| broker.client())
        .map(|mut reader| (reader.send(&Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1).0), reader));

    for (what, bytes) in fatal_requests() {
        println!("{what}");
        let mut client = broker.client();
        client.write(&bytes);
        client.assert_closed();
    }

    writer.append(&topic, 0, &["undisturbed"]);
    for (pending, mut reader) in bystanders {
        assert_eq!(reader.receive_fetch(pending).only().values(), ["undisturbed"]);
    }
}

#[test]
fn a_body_cut_short_anywhere_closes_the_connection_and_appends_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for version in [3, ProduceRequest::NEWEST] {
        let mut body = Vec::new();
        produce_request(&topic, [(0, Batch::of(["a"]).encode())]).write(&mut body, version);
        for length in 0..body.len() {
            let mut client = broker.client();
            let (frame, _) = client.frame_body::<ProduceRequest>(version, &body[..length]);
            client.write(&frame);
            client.assert_closed();
        }
    }
    assert_eq!(client.bounds(&topic, 0), (0, 0));
}

#[test]
fn requests_before_a_bad_one_are_answered_and_those_after_it_are_dropped() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let mut produce = |value| {
        client.frame(ProduceRequest::NEWEST, &produce_request(&topic, [(0, Batch::of([value]).encode())]))
    };
    let ((before, pending), (after, _)) = (produce("before"), produce("after"));
    client.write(&[before, frame(9999, 0, b""), after].concat());

    assert_eq!(only(only(client.receive(pending).responses).partition_responses).base_offset, 0);
    client.assert_closed();
    assert_eq!(broker.client().values(&topic, 0), ["before"]);
}

#[test]
fn a_client_that_hangs_up_inside_a_frame_is_let_go() {
    let broker = Broker::start();
    let (whole, _) = broker.client().frame(1, &metadata_request(&[], true));
    for length in [0, 2, 4, whole.len() - 1] {
        let mut client = broker.client();
        client.write(&whole[..length]);
        client.socket.shutdown(Shutdown::Write).unwrap();
        client.assert_closed();
    }
}

#[test]
fn a_request_of_exactly_the_limit_is_served_and_spare_bytes_are_ignored() {
    let broker = Broker::start();
    let mut client = broker.client();
    let header_bytes = client.frame_body::<MetadataRequest>(1, &[]).0.len() - 4;
    let (frame, pending) =
        client.frame_body::<MetadataRequest>(1, &vec![0; MAX_REQUEST_BYTES - header_bytes]);
    client.write(&frame);
    assert_eq!(client.receive(pending).brokers.len(), 1);
}

#[test]
fn unknown_tagged_fields_and_a_null_client_id_are_fine() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (header_tags, no_topics, body_tags) = (b"\x01\x63\x02hi", b"\x01\0\0", b"\x02\x07\0\x63\x02hi");
    client.write(&frame(MetadataRequest::KEY, 12, &[&header_tags[..], no_topics, body_tags].concat()));
    let mut body = client.read_frame().unwrap().split_off(5);
    assert_eq!(MetadataRequest::read(&mut body, 12).brokers.len(), 1);
}
