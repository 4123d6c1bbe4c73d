//! What the codecs refuse, and what they put up with.

use super::{decode, encode};
use crate::wire::messages::fetch::FetchRequest;
use crate::wire::messages::metadata::{MetadataRequest, MetadataRequestTopic};
use crate::wire::{DecodeError, Decoder, RequestHeader, Str, frame_size, structs};

structs! {
    flexible from 1;

    struct Note {
        text: Str,
        stamp: i16 [1.., tag 2] = -1,
    }
}

fn metadata_request(names: impl Iterator<Item = String>) -> MetadataRequest {
    let topics = names.map(|name| MetadataRequestTopic { name: Some(name.into()), ..Default::default() });
    MetadataRequest { topics: Some(topics.collect()), ..Default::default() }
}

#[test]
fn a_count_beyond_the_input_is_refused() {
    assert_eq!(decode::<MetadataRequest>(&i32::MAX.to_be_bytes(), 1), Err(DecodeError::Truncated));
    assert_eq!(decode::<MetadataRequest>(&[0xff, 0xff, 0xff, 0xff, 0x0f], 9), Err(DecodeError::Truncated));
}

#[test]
fn a_request_cannot_decode_to_many_times_its_size() {
    let empty_names = metadata_request((0..100_000).map(|_| String::new()));
    assert_eq!(decode::<MetadataRequest>(&encode(&empty_names, 1), 1), Err(DecodeError::OverBudget));

    let real_names = metadata_request((0..100_000).map(|index| format!("t{index}")));
    assert!(decode(&encode(&real_names, 1), 1) == Ok(real_names));
}

#[test]
fn a_varint_has_at_most_32_bits() {
    assert_eq!(decode::<Note>(&[0xff, 0xff, 0xff, 0xff, 0x1f], 1), Err(DecodeError::InvalidVarint));
    assert_eq!(decode::<Note>(&[0x80; 6], 1), Err(DecodeError::InvalidVarint));
}

#[test]
fn null_is_read_and_written_only_in_versions_that_allow_it() {
    assert_eq!(decode::<MetadataRequest>(&[0xff; 4], 0), Err(DecodeError::UnexpectedNull));
    let all_topics: MetadataRequest = decode(&[0xff; 4], 1).unwrap();
    assert_eq!(all_topics.topics, None);
    assert_eq!(encode(&all_topics, 0), [0; 4][..]);
}

#[test]
fn unknown_tagged_fields_are_skipped() {
    let bytes =
        [2, b'a', 3, /* tag 0 */ 0, 1, 9, /* tag 2 */ 2, 2, 0, 7, /* tag 300 */ 0xac, 2, 0];
    assert_eq!(decode(&bytes, 1), Ok(Note { text: "a".into(), stamp: 7 }));
}

#[test]
fn a_tagged_field_cannot_read_past_its_size() {
    assert_eq!(decode::<Note>(&[1, 1, 2, 1, 0, 7], 1), Err(DecodeError::Truncated));
}

#[test]
fn a_tagged_field_at_its_default_is_left_out() {
    assert_eq!(encode(&Note::default(), 1), [1, 0][..]);
    assert_eq!(encode(&FetchRequest::default(), 18).last(), Some(&0));
}

#[test]
fn a_string_that_is_too_long_is_cut_between_characters() {
    for version in [0, 1] {
        let note = Note { text: "é".repeat(40_000).into(), ..Default::default() };
        let read: Note = decode(&encode(&note, version), version).unwrap();
        assert!(read.text == "é".repeat(16_383));
    }
}

#[test]
fn a_compact_string_is_no_longer_than_a_plain_one() {
    let bytes = [&[0x81, 0x80, 0x02][..], &[b'a'; 32_768], &[0]].concat();
    assert_eq!(decode::<Note>(&bytes, 1), Err(DecodeError::InvalidLength(32_768)));
}

#[test]
fn bytes_that_are_not_utf8_are_replaced() {
    assert_eq!(decode::<Note>(&[0, 2, b'a', 0xff], 0).unwrap().text, "a\u{fffd}");
}

#[test]
fn a_frame_size_is_checked_before_its_body_arrives() {
    assert_eq!(frame_size(&[0, 0, 0], 100), Ok(None));
    assert_eq!(frame_size(&[0, 0, 0, 100], 100), Ok(Some(100)));
    assert_eq!(frame_size(&[0, 0, 0, 101], 100), Err(DecodeError::InvalidLength(101)));
    assert_eq!(frame_size(&[0xff; 4], usize::MAX), Err(DecodeError::InvalidLength(-1)));
}

#[test]
fn an_unknown_api_is_named() {
    let mut decoder = Decoder::new(vec![0x03, 0xe7, 0, 0, 0, 0, 0, 1, 0, 0].into());
    assert_eq!(RequestHeader::decode(&mut decoder), Err(DecodeError::UnknownApi(999)));
}

#[test]
fn a_string_that_could_not_be_written_back_whole_is_refused() {
    let note = |len: u16| decode::<Note>(&[&len.to_be_bytes()[..], &vec![0xff; len.into()]].concat(), 0);
    assert_eq!(note(10_922).map(|note| note.text.len()), Ok(32_766));
    assert_eq!(note(10_923), Err(DecodeError::InvalidLength(32_769)));
}
