//! What the APIs between nodes need. Millrace's own are spelt out in bytes, as no other codec knows them.

use bytes::{Buf, BufMut};
use kafka_protocol::protocol::{Decodable, Request};

use super::every_api::{Row, Scene, api, row};
use crate::support::*;

const NODES: &[(Right, On)] = &[(Right::ClusterAction, On::Cluster)];
const STRANGER: BrokerId = BrokerId(999);

const HELLO: i16 = 10000;
const RAFT: i16 = 10010;
const MEET_CONTROLLER: i16 = 10011;
const FETCH_METADATA: i16 = 10012;
const OFFLINE_REPLICAS: i16 = 10020;
const REPORT_LOG_ENDS: i16 = 10025;
const JOIN_CORE: i16 = 10030;
const MEASURE_LAG: i16 = 10031;
const IMPORT_RECORDS: i16 = 10040;

#[rustfmt::skip]
pub fn all(Scene { topic, is_controller, .. }: &Scene) -> Vec<Row<'_>> {
    use write_txn_markers_request::*;
    let markers = vec![new!(WritableTxnMarker { topics: vec![new!(WritableTxnMarkerTopic { name: text(&topic.name), partition_indexes: vec![9] })] })];
    let write_markers = |needs| api(needs, new!(WriteTxnMarkersRequest { markers: markers.clone() }), |it| it.markers[0].topics[0].partitions[0].error_code);
    let follow = Fetch::of(topic, 0, 0).0.with_replica_id(STRANGER);
    let mut rows = vec![
        write_markers(NODES),
        write_markers(&[(Right::Alter, On::Cluster)]),
        api(NODES, new!(AddPartitionsToTxnRequest { transactions: vec![Default::default()] }), |it| it.error_code),
        Row {
            needs: vec![(Right::Read, On::Topic(&topic.name), TopicAuthorizationFailed), (Right::ClusterAction, On::Cluster, TopicAuthorizationFailed)],
            ..row(ApiKey::Fetch as i16, &[], move |it| it.call_at(13, &follow).responses[0].partitions[0].error_code)
        },
    ];
    rows.extend(own_apis());
    if *is_controller {
        let envelope = new!(EnvelopeRequest { request_principal: Some(Bytes::new()) });
        rows.extend([
            kafkas(3, new!(AlterPartitionRequest { broker_id: STRANGER }), |it| it.error_code),
            kafkas(0, new!(AllocateProducerIdsRequest { broker_id: STRANGER }), |it| it.error_code),
            kafkas(0, new!(BrokerHeartbeatRequest { broker_id: STRANGER }), |it| it.error_code),
            kafkas(4, new!(BrokerRegistrationRequest { broker_id: STRANGER, cluster_id: text("another") }), |it| it.error_code),
            kafkas(0, envelope, |it| it.error_code),
        ]);
    }
    rows
}

/// All that a listener serves, with what ApiVersions leaves out.
pub fn keys_for_nodes(client: &mut Client) -> Vec<i16> {
    let mut body = exchange(client, HELLO, 0, &[0]);
    let cluster_id_len = usize::from(body.get_u8()) - 1;
    body.advance(cluster_id_len + 4);
    let count = usize::from(body.get_u8()) - 1;
    let keys: Vec<_> = body.chunks(6).take(count).map(|mut api| api.get_i16()).collect();
    assert!(keys.contains(&HELLO), "{keys:?}");
    keys
}

fn own_apis() -> Vec<Row<'static>> {
    let (origin, member) = (&[0; 13][..], &[&[0; 28][..], &[1, 1, 0, 0, 0]].concat()[..]);
    let first: fn(Bytes) -> i16 = |mut body| body.get_i16();
    let tagged: fn(Bytes) -> i16 = |body| if body.ends_with(&[1, 0, 2, 0, 31]) { 31 } else { 0 };
    let advice: fn(Bytes) -> i16 =
        |body| if String::from_utf8_lossy(&body).contains("ClusterAction") { 31 } else { 0 };
    let requests = [
        (HELLO, vec![0], advice),
        (RAFT, [&[0], origin, member, &[0; 8], &[1, 0]].concat(), first),
        (MEET_CONTROLLER, [member, &[0, 1, 0, 0, 0, 0]].concat(), tagged),
        (FETCH_METADATA, [&[0], member, &[0], origin, &[0; 13]].concat(), first),
        (OFFLINE_REPLICAS, [&[0; 12][..], &[1, 0, 0]].concat(), first),
        (REPORT_LOG_ENDS, [&[0; 12][..], &[1, 0]].concat(), first),
        (JOIN_CORE, vec![0; 5], tagged),
        (MEASURE_LAG, vec![1, 0], first),
        (IMPORT_RECORDS, vec![0, 0, 0, 0, 1, 0], first),
    ];
    requests.map(|(key, body, code)| row(key, NODES, move |it| code(exchange(it, key, 0, &body)))).into()
}

fn kafkas<R: Request + 'static>(version: i16, request: R, code: fn(R::Response) -> i16) -> Row<'static> {
    let mut body = Vec::new();
    request.encode(&mut body, version).unwrap();
    row(R::KEY, NODES, move |it| {
        code(R::Response::decode(&mut exchange(it, R::KEY, version, &body), version).unwrap())
    })
}

/// For a flexible version.
fn exchange(client: &mut Client, key: i16, version: i16, body: &[u8]) -> Bytes {
    let mut frame = Vec::new();
    frame.put_i32(11 + body.len() as i32);
    [key, version, 0, 0, -1].into_iter().for_each(|field| frame.put_i16(field));
    frame.put_u8(0);
    client.write(&[&frame, body].concat());
    client.read_frame().unwrap().split_off(5)
}
