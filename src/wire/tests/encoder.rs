//! Frames with file regions in them.

use std::path::Path;

use super::encode;
use crate::runtime::{Disk, FileRegion, OsDisk};
use crate::wire::messages::fetch::{FetchResponse, FetchableTopicResponse, PartitionData};
use crate::wire::{ApiKey, Encoder, FrameTooLarge, Records, ResponseHeader, WriteChunk};

/// A region of a file that the encoder must never open.
fn region(len: usize) -> Records {
    let file = OsDisk::new().open_lazily(Path::new("absent"));
    Records::File(FileRegion { file, position: 0, len, fresh: false, disk: 0 })
}

fn response(records: impl IntoIterator<Item = Records>) -> FetchResponse {
    let partitions = records.into_iter().map(|records| PartitionData { records, ..Default::default() });
    let topic = FetchableTopicResponse { partitions: partitions.collect(), ..Default::default() };
    FetchResponse { responses: vec![topic], ..Default::default() }
}

fn header(api_version: i16) -> ResponseHeader {
    ResponseHeader { api_key: ApiKey::Fetch, api_version, correlation_id: 1 }
}

/// What a socket would send, if every file were full of `f`.
fn sent(encoder: &Encoder) -> Vec<u8> {
    let runs = encoder.runs().map(|run| match run {
        WriteChunk::Bytes(bytes) => bytes.to_vec(),
        WriteChunk::File(region) => vec![b'f'; region.len],
    });
    runs.inspect(|run| assert!(!run.is_empty())).flatten().collect()
}

#[test]
fn regions_are_sent_where_their_bytes_would_be() {
    let lens = [200, 0, 5];
    let mut spliced = Encoder::default();
    let mut copied = Encoder::default();
    // In version 4 a region ends its frame, and in version 12 tagged fields follow it.
    for version in [4, 12, 4] {
        header(version).write_frame(&response(lens.map(region)), &mut spliced).unwrap();
        let in_memory = response(lens.map(|len| Records::Bytes(vec![b'f'; len].into())));
        header(version).write_frame(&in_memory, &mut copied).unwrap();
    }
    assert_eq!(spliced.len(), copied.len());
    assert_eq!(sent(&spliced), copied.into_bytes());

    spliced.clear();
    assert_eq!((spliced.len(), spliced.runs().count()), (0, 0));
}

#[test]
fn a_frame_starts_with_the_size_of_the_rest() {
    let mut encoder = Encoder::default();
    header(4).write_frame(&response([region(100)]), &mut encoder).unwrap();
    let correlation_id = 4;
    let size = correlation_id + encode(&response([Records::default()]), 4).len() + 100;
    assert_eq!(sent(&encoder)[..4], (size as i32).to_be_bytes());
}

#[test]
fn a_frame_that_is_too_large_leaves_the_others_whole() {
    let mut encoder = Encoder::default();
    header(4).write_frame(&response([region(3)]), &mut encoder).unwrap();
    let before = sent(&encoder);
    let refused = header(4).write_frame(&response([region(1 << 30), region(1 << 30)]), &mut encoder);
    assert!(matches!(refused, Err(FrameTooLarge(size)) if size > 1 << 31));
    assert_eq!((encoder.len(), sent(&encoder)), (before.len(), before));
}
