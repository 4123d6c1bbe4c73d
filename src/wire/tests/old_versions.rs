//! The fields that Kafka 4 dropped, which the oracle does not know.

use super::{decode, encode};
use crate::wire::messages::describe_configs::DescribeConfigsResourceResult;
use crate::wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsPartitionResponse};
use crate::wire::messages::offset_commit::OffsetCommitRequestPartition;

#[test]
fn list_offsets_v0_asks_for_a_list_and_gets_one() {
    let request = [&3i32.to_be_bytes()[..], &(-2i64).to_be_bytes(), &5i32.to_be_bytes()].concat();
    let partition: ListOffsetsPartition = decode(&request, 0).unwrap();
    assert_eq!((partition.partition_index, partition.timestamp, partition.max_num_offsets), (3, -2, 5));

    let response =
        ListOffsetsPartitionResponse { partition_index: 3, old_style_offsets: vec![9], ..Default::default() };
    assert_eq!(encode(&response, 0), [&[0, 0, 0, 3, 0, 0, 0, 0, 0, 1][..], &9i64.to_be_bytes()].concat());
}

#[test]
fn offset_commit_v1_has_a_timestamp_before_the_metadata() {
    let request = [&3i32.to_be_bytes()[..], &8i64.to_be_bytes(), &99i64.to_be_bytes(), b"\0\x01m"].concat();
    let partition: OffsetCommitRequestPartition = decode(&request, 1).unwrap();
    assert_eq!((partition.committed_offset, partition.commit_timestamp), (8, 99));
    assert_eq!(partition.committed_metadata.as_deref(), Some("m"));
}

#[test]
fn describe_configs_v0_has_a_flag_where_later_versions_have_a_source() {
    let config = DescribeConfigsResourceResult {
        name: "k".into(),
        value: None,
        is_default: true,
        config_source: 5,
        ..Default::default()
    };
    assert_eq!(encode(&config, 0), [0, 1, b'k', 0xff, 0xff, 0, 1, 0][..]);
    assert_eq!(encode(&config, 1), [0, 1, b'k', 0xff, 0xff, 0, 5, 0, 0, 0, 0, 0][..]);
}
