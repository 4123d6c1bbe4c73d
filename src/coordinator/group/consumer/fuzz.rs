//! Fuzzes what consumers put inside their requests: subscriptions, assignments and patterns.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::compile_pattern;
use super::embedded::{
    self, ConsumerProtocolAssignment, ConsumerProtocolSubscription, NamedPartitions, PROTOCOL_TYPE,
};
use crate::coordinator::group::classic::ClassicGroup;
use crate::coordinator::group::record::{GroupMetadataValue, MemberValue};
use crate::fuzz::{Parser, texts};
use crate::wire::fuzz::encode;

pub const EMBEDDED: Parser = Parser {
    check: embedded,
    seeds: || (0..=3).map(subscription).chain([assignment()]).map(Vec::from).collect(),
};
pub const PATTERN: Parser =
    Parser { check: pattern, seeds: || texts([r"(?i)^log-\d+|[a-c]{2}$", r"\Qa.b\E.\\Q\Qé"]) };

/// Longer patterns would spend the fuzzer's time in the `regex-lite` crate.
const MAX_PATTERN_LEN: usize = 32;

/// Two parsers read a subscription's topics, and they must agree.
fn embedded(input: &[u8]) -> bool {
    let bytes = Bytes::copy_from_slice(input);
    let subscription = embedded::read::<ConsumerProtocolSubscription>(&bytes);
    let assignment = embedded::read::<ConsumerProtocolAssignment>(&bytes);
    let members = vec![MemberValue { subscription: bytes, ..Default::default() }];
    let protocol = Some("range".into());
    let group = GroupMetadataValue { protocol_type: PROTOCOL_TYPE, protocol, members, ..Default::default() };
    let topics = ClassicGroup::from_record("g".into(), group).subscribed_topics();
    if let Some((subscription, topics)) = subscription.as_ref().zip(topics) {
        assert_eq!(BTreeSet::from_iter(subscription.topics.iter().cloned()), topics);
    }
    subscription.is_some() || assignment.is_some()
}

/// Any text, quoted as Java quotes it, matches itself and nothing longer.
fn pattern(input: &[u8]) -> bool {
    let Some(text) = str::from_utf8(input).ok().filter(|text| text.len() <= MAX_PATTERN_LEN) else {
        return false;
    };
    if !text.contains(r"\E") {
        let quoted = compile_pattern(&format!(r"\Q{text}\E")).unwrap();
        assert!(quoted.is_match(text) && !quoted.is_match(&format!("{text}a")));
    }
    compile_pattern(text).is_ok()
}

pub fn subscription(version: i16) -> Bytes {
    let subscription = ConsumerProtocolSubscription {
        topics: vec!["t".into()],
        user_data: Some("data".into()),
        owned: partitions(vec![0, 1]),
        generation: 2,
        rack_id: Some("r".into()),
    };
    [&version.to_be_bytes()[..], &encode(&subscription, version)].concat().into()
}

pub fn assignment() -> Bytes {
    [&[0, 0][..], &encode(&ConsumerProtocolAssignment { topics: partitions(vec![0]), user_data: None }, 0)]
        .concat()
        .into()
}

fn partitions(partitions: Vec<i32>) -> Vec<NamedPartitions> {
    vec![NamedPartitions { topic: "t".into(), partitions }]
}
