//! Ids and error codes.

use proptest::prelude::*;

use crate::wire::uuid::InvalidUuid;
use crate::wire::{ErrorCode, Uuid};

#[test]
fn ids_read_and_print_as_kafkas_do() {
    let one = Uuid::from_bytes(1u128.to_be_bytes());
    assert_eq!(one.to_string(), "AAAAAAAAAAAAAAAAAAAAAQ");
    for text in ["AAAAAAAAAAAAAAAAAAAAAQ", "AAAAAAAAAAAAAAAAAAAAAQ==", "AAAAAAAAAAAAAAAAAAAAAR"] {
        assert_eq!(text.parse(), Ok(one));
    }
    for text in
        ["", "my-cluster", "AAAAAAAAAAAAAAAAAAAAA", "AAAAAAAAAAAAAAAAAAAAAAA", "AAAAAAAAAAAAAAAAAAAA+Q"]
    {
        assert_eq!(text.parse::<Uuid>(), Err(InvalidUuid), "{text:?}");
    }
}

proptest! {
    #[test]
    fn a_random_id_survives_a_command_line(high: u64, low: u64) {
        let id = Uuid::from_random(high, low);
        prop_assert!(!id.to_string().starts_with('-'));
        prop_assert_eq!(id.to_string().parse(), Ok(id));
    }
}

#[test]
fn every_error_code_survives_decoding() {
    for code in i16::MIN..=i16::MAX {
        assert_eq!(ErrorCode::from_code(code).code(), code);
    }
}

#[test]
fn error_codes_have_kafkas_names() {
    assert_eq!(ErrorCode::from_code(3).to_string(), "UNKNOWN_TOPIC_OR_PARTITION");
    assert_eq!(ErrorCode::from_code(999).to_string(), "UNRECOGNIZED(999)");
    for code in 1..=120 {
        let theirs = kafka_protocol::ResponseError::try_from_code(code).unwrap();
        assert_eq!(format!("{:?}", ErrorCode::from_code(code)), format!("{theirs:?}"));
    }
}
