//! Versions that are newer than `kafka-protocol`. All are flexible.
//!
//! Where such a version replaces a topic's name by its id, the name field holds the id as text.

use bytes::{Buf, BufMut};
use kafka_protocol::protocol::StrBytes;

use super::*;

const NULL: u8 = 0;
const NO_TAGS: u8 = 0;

impl Codec<ApiVersionsRequest> for Newer {
    fn write(request: &ApiVersionsRequest, out: &mut Vec<u8>, _: i16) {
        put_string(out, Some(&request.client_software_name));
        put_string(out, Some(&request.client_software_version));
        out.put_u8(NULL); // cluster_id
        out.put_i32(-1); // node_id
        out.put_u8(NO_TAGS);
    }
}

impl Codec<OffsetCommitRequest> for Newer {
    fn write(request: &OffsetCommitRequest, out: &mut Vec<u8>, _: i16) {
        put_string(out, Some(&request.group_id));
        out.put_i32(request.generation_id_or_member_epoch);
        put_string(out, Some(&request.member_id));
        put_string(out, request.group_instance_id.as_deref());
        put_structs(out, &request.topics, |out, topic| {
            put_topic_id(out, &topic.name);
            put_length(out, topic.partitions.len());
            topic.partitions.iter().for_each(|partition| partition.encode(out, 9).unwrap());
        });
        out.put_u8(NO_TAGS);
    }

    fn read(body: &mut Bytes, version: i16) -> OffsetCommitResponse {
        let mut response: OffsetCommitResponse = read_nearest(body, version);
        response.topics.iter_mut().for_each(|topic| topic.name = text(&topic.topic_id.to_string()));
        response
    }
}

impl Codec<OffsetFetchRequest> for Newer {
    fn write(request: &OffsetFetchRequest, out: &mut Vec<u8>, _: i16) {
        put_structs(out, &request.groups, |out, group| {
            put_string(out, Some(&group.group_id));
            put_string(out, group.member_id.as_deref());
            out.put_i32(group.member_epoch);
            let Some(topics) = &group.topics else { return out.put_u8(NULL) };
            put_structs(out, topics, |out, topic| {
                put_topic_id(out, &topic.name);
                put_length(out, topic.partition_indexes.len());
                topic.partition_indexes.iter().for_each(|&index| out.put_i32(index));
            });
        });
        out.put_u8(request.require_stable.into());
        out.put_u8(NO_TAGS);
    }

    fn read(body: &mut Bytes, _: i16) -> OffsetFetchResponse {
        use offset_fetch_response::*;
        let topic = |body: &mut Bytes| {
            new!(OffsetFetchResponseTopics {
                name: text(&Uuid::from_u128(body.get_u128()).to_string()),
                partitions: (0..length(body)).map(|_| Decodable::decode(body, 9).unwrap()).collect(),
            })
        };
        let group = |body: &mut Bytes| {
            new!(OffsetFetchResponseGroup {
                group_id: string(body),
                topics: structs(body, topic),
                error_code: body.get_i16(),
            })
        };
        untagged(body, |body| {
            new!(OffsetFetchResponse { throttle_time_ms: body.get_i32(), groups: structs(body, group) })
        })
    }
}

impl Codec<DescribeLogDirsRequest> for Newer {
    fn read(body: &mut Bytes, _: i16) -> DescribeLogDirsResponse {
        let directory = |body: &mut Bytes| {
            let directory = new!(describe_log_dirs_response::DescribeLogDirsResult {
                error_code: body.get_i16(),
                log_dir: string(body),
                topics: (0..length(body)).map(|_| Decodable::decode(body, 4).unwrap()).collect(),
                total_bytes: body.get_i64(),
                usable_bytes: body.get_i64(),
            });
            assert_eq!(body.get_u8(), 0, "no test cordons a directory");
            directory
        };
        untagged(body, |body| {
            new!(DescribeLogDirsResponse {
                throttle_time_ms: body.get_i32(),
                error_code: body.get_i16(),
                results: structs(body, directory),
            })
        })
    }
}

impl Codec<DeleteGroupsRequest> for Newer {
    fn read(body: &mut Bytes, _: i16) -> DeleteGroupsResponse {
        let result = |body: &mut Bytes| {
            let (group_id, error_code) = (string(body), body.get_i16());
            assert_eq!(body.get_u8(), NULL, "the error code says it all");
            new!(delete_groups_response::DeletableGroupResult { group_id, error_code })
        };
        untagged(body, |body| {
            new!(DeleteGroupsResponse { throttle_time_ms: body.get_i32(), results: structs(body, result) })
        })
    }
}

impl Codec<AddRaftVoterRequest> for Newer {
    fn write(request: &AddRaftVoterRequest, out: &mut Vec<u8>, version: i16) {
        write_nearest(request, out, version);
        assert_eq!(out.pop(), Some(NO_TAGS));
        out.put_u8(true.into()); // ack_when_committed
        out.put_u8(NO_TAGS);
    }
}

impl Codec<WriteTxnMarkersRequest> for Newer {
    fn write(request: &WriteTxnMarkersRequest, out: &mut Vec<u8>, _: i16) {
        put_structs(out, &request.markers, |out, marker| {
            marker.encode(out, 1).unwrap();
            *out.last_mut().unwrap() = 0; // transaction_version, where the tags were
        });
        out.put_u8(NO_TAGS);
    }
}

impl Codec<TxnOffsetCommitRequest> for Newer {
    fn write(request: &TxnOffsetCommitRequest, out: &mut Vec<u8>, _: i16) {
        request.clone().with_topics(Vec::new()).encode(out, 5).unwrap();
        out.truncate(out.len() - 2); // the topics and the tags
        put_structs(out, &request.topics, |out, topic| {
            put_topic_id(out, &topic.name);
            put_length(out, topic.partitions.len());
            topic.partitions.iter().for_each(|partition| partition.encode(out, 5).unwrap());
        });
        out.put_u8(NO_TAGS);
    }

    fn read(body: &mut Bytes, _: i16) -> TxnOffsetCommitResponse {
        let topic = |body: &mut Bytes| {
            new!(txn_offset_commit_response::TxnOffsetCommitResponseTopic {
                name: text(&Uuid::from_u128(body.get_u128()).to_string()),
                partitions: (0..length(body)).map(|_| Decodable::decode(body, 5).unwrap()).collect(),
            })
        };
        untagged(body, |body| {
            new!(TxnOffsetCommitResponse { throttle_time_ms: body.get_i32(), topics: structs(body, topic) })
        })
    }
}

fn put_length(out: &mut Vec<u8>, length: usize) {
    let mut rest = length + 1;
    while rest >= 0x80 {
        out.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.put_u8(rest as u8);
}

fn put_string(out: &mut Vec<u8>, string: Option<&str>) {
    let Some(string) = string else { return out.put_u8(NULL) };
    put_length(out, string.len());
    out.put_slice(string.as_bytes());
}

fn put_topic_id(out: &mut Vec<u8>, id: &str) {
    out.put_u128(id.parse::<Uuid>().expect("this version takes a topic id").as_u128());
}

fn put_structs<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    put_length(out, items.len());
    for item in items {
        put(out, item);
        out.put_u8(NO_TAGS);
    }
}

fn length(body: &mut Bytes) -> usize {
    let mut value = 0;
    for shift in (0..).step_by(7) {
        let byte = body.get_u8();
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    value.checked_sub(1).expect("this field cannot be null")
}

fn string<T: From<StrBytes>>(body: &mut Bytes) -> T {
    let length = length(body);
    StrBytes::from_utf8(body.split_to(length)).unwrap().into()
}

fn untagged<T>(body: &mut Bytes, fields: impl Fn(&mut Bytes) -> T) -> T {
    let value = fields(body);
    assert_eq!(body.get_u8(), NO_TAGS);
    value
}

fn structs<T>(body: &mut Bytes, fields: impl Fn(&mut Bytes) -> T) -> Vec<T> {
    (0..length(body)).map(|_| untagged(body, &fields)).collect()
}
