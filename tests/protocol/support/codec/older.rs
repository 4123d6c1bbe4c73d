//! Versions that Kafka 4.0 dropped. None is flexible.

use bytes::{Buf, BufMut};
use kafka_protocol::protocol::StrBytes;

use super::*;

impl Codec<ListOffsetsRequest> for Older {
    fn write(request: &ListOffsetsRequest, out: &mut Vec<u8>, _: i16) {
        out.put_i32(request.replica_id.0);
        put_array(out, &request.topics, |out, topic| {
            put_string(out, &topic.name);
            put_array(out, &topic.partitions, |out, partition| {
                out.put_i32(partition.partition_index);
                out.put_i64(partition.timestamp);
                out.put_i32(1); // max_num_offsets
            });
        });
    }

    fn read(body: &mut Bytes, _: i16) -> ListOffsetsResponse {
        use list_offsets_response::*;
        let partition = |body: &mut Bytes| {
            new!(ListOffsetsPartitionResponse {
                partition_index: body.get_i32(),
                error_code: body.get_i16(),
                offset: match array(body, Bytes::get_i64)[..] {
                    [] => -1,
                    [offset] => offset,
                    ref offsets => panic!("asked for one offset, got {offsets:?}"),
                },
            })
        };
        let topics = array(body, |body| {
            new!(ListOffsetsTopicResponse { name: string(body), partitions: array(body, partition) })
        });
        new!(ListOffsetsResponse { topics })
    }
}

impl Codec<OffsetCommitRequest> for Older {
    fn write(request: &OffsetCommitRequest, out: &mut Vec<u8>, version: i16) {
        put_string(out, &request.group_id);
        if version == 1 {
            out.put_i32(request.generation_id_or_member_epoch);
            put_string(out, &request.member_id);
        }
        put_array(out, &request.topics, |out, topic| {
            put_string(out, &topic.name);
            put_array(out, &topic.partitions, |out, partition| {
                out.put_i32(partition.partition_index);
                out.put_i64(partition.committed_offset);
                if version == 1 {
                    out.put_i64(-1); // commit_timestamp
                }
                put_string(out, partition.committed_metadata.as_deref().unwrap_or_default());
            });
        });
    }
}

impl Codec<CreateTopicsRequest> for Older {
    fn write(request: &CreateTopicsRequest, out: &mut Vec<u8>, version: i16) {
        write_nearest(request, out, version);
        if version == 0 {
            out.pop(); // validate_only
        }
    }

    fn read(body: &mut Bytes, version: i16) -> CreateTopicsResponse {
        let topics = array(body, |body| {
            new!(create_topics_response::CreatableTopicResult {
                name: string(body),
                error_code: body.get_i16(),
                error_message: if version == 1 { nullable_string(body) } else { None },
            })
        });
        new!(CreateTopicsResponse { topics })
    }
}

impl Codec<DeleteTopicsRequest> for Older {
    fn read(body: &mut Bytes, _: i16) -> DeleteTopicsResponse {
        let responses = array(body, |body| {
            new!(delete_topics_response::DeletableTopicResult {
                name: Some(string(body)),
                error_code: body.get_i16(),
            })
        });
        new!(DeleteTopicsResponse { responses })
    }
}

impl Codec<OffsetForLeaderEpochRequest> for Older {
    fn write(request: &OffsetForLeaderEpochRequest, out: &mut Vec<u8>, _: i16) {
        put_array(out, &request.topics, |out, topic| {
            put_string(out, &topic.topic);
            put_array(out, &topic.partitions, |out, partition| {
                out.put_i32(partition.partition);
                out.put_i32(partition.leader_epoch);
            });
        });
    }

    fn read(body: &mut Bytes, version: i16) -> OffsetForLeaderEpochResponse {
        use offset_for_leader_epoch_response::*;
        let partition = |body: &mut Bytes| {
            new!(EpochEndOffset {
                error_code: body.get_i16(),
                partition: body.get_i32(),
                leader_epoch: if version == 1 { body.get_i32() } else { -1 },
                end_offset: body.get_i64(),
            })
        };
        let topics = array(body, |body| {
            new!(OffsetForLeaderTopicResult { topic: string(body), partitions: array(body, partition) })
        });
        new!(OffsetForLeaderEpochResponse { topics })
    }
}

impl Codec<DescribeConfigsRequest> for Older {
    fn write(request: &DescribeConfigsRequest, out: &mut Vec<u8>, version: i16) {
        write_nearest(request, out, version);
        out.pop(); // include_synonyms
    }

    /// Version 0 says only whether a value is the default; any other source is given as -1.
    fn read(body: &mut Bytes, _: i16) -> DescribeConfigsResponse {
        use describe_configs_response::*;
        let config = |body: &mut Bytes| {
            new!(DescribeConfigsResourceResult {
                name: string(body),
                value: nullable_string(body),
                read_only: body.get_u8() != 0,
                config_source: if body.get_u8() != 0 { Source::Default as i8 } else { -1 },
                is_sensitive: body.get_u8() != 0,
            })
        };
        let result = |body: &mut Bytes| {
            new!(DescribeConfigsResult {
                error_code: body.get_i16(),
                error_message: nullable_string(body),
                resource_type: body.get_i8(),
                resource_name: string(body),
                configs: array(body, config),
            })
        };
        new!(DescribeConfigsResponse { throttle_time_ms: body.get_i32(), results: array(body, result) })
    }
}

pub fn put_string(out: &mut Vec<u8>, string: &str) {
    out.put_i16(string.len() as i16);
    out.put_slice(string.as_bytes());
}

pub fn put_array<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    out.put_i32(items.len() as i32);
    items.iter().for_each(|item| put(out, item));
}

pub fn nullable_string(body: &mut Bytes) -> Option<StrBytes> {
    let length = usize::try_from(body.get_i16()).ok()?;
    Some(StrBytes::from_utf8(body.split_to(length)).unwrap())
}

pub fn string<T: From<StrBytes>>(body: &mut Bytes) -> T {
    nullable_string(body).expect("this string cannot be null").into()
}

pub fn array<T>(body: &mut Bytes, item: impl Fn(&mut Bytes) -> T) -> Vec<T> {
    let count = u32::try_from(body.get_i32()).expect("this array cannot be null");
    (0..count).map(|_| item(body)).collect()
}
