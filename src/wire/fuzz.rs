//! Fuzzes frames, headers, and the request and response of every API in `api_key.rs`.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use bytes::Bytes;
use fastrand::Rng;

use super::api_key::FUZZED;
use super::sample::Sample;
use super::{
    ApiKey, Decoder, Encoder, Message, Request, RequestHeader, ResponseHeader, SIZE_PREFIX, frame_size,
};
use crate::fuzz::Parser;

/// A frame. Its size may be too large, and then stands for all that follows.
pub const REQUEST: Parser = Parser { check: request, seeds: || seeds(request_seed) };
/// An API's key and a version, then what follows a frame's size.
pub const RESPONSE: Parser = Parser { check: response, seeds: || seeds(response_seed) };

pub(super) struct Api {
    key: ApiKey,
    versions: RangeInclusive<i16>,
    request: Codec,
    response: Codec,
}

struct Codec {
    check: fn(&mut Decoder, i16) -> bool,
    sample: fn(i16) -> Bytes,
}

impl Api {
    pub const fn of<R>() -> Self
    where
        R: Request<Response: Sample + PartialEq + Debug> + Sample + PartialEq + Debug,
    {
        let request = Codec { check: round_trips::<R>, sample: sample::<R> };
        let response = Codec { check: round_trips::<R::Response>, sample: sample::<R::Response> };
        Self { key: R::KEY, versions: R::VERSIONS, request, response }
    }

    fn find(code: i16, version: i16) -> Option<&'static Self> {
        let key = ApiKey::from_code(code)?;
        FUZZED.iter().find(|api| api.key == key).filter(|api| api.versions.contains(&version))
    }
}

fn request(input: &[u8]) -> bool {
    let Ok(Some(size)) = frame_size(input, MAX_FRAME) else { return false };
    assert!(size <= MAX_FRAME);
    let frame = &input[SIZE_PREFIX..input.len().min(SIZE_PREFIX + size)];
    let mut decoder = Decoder::new(Bytes::copy_from_slice(frame));
    let Ok(header) = RequestHeader::decode(&mut decoder) else { return false };
    assert_eq!(RequestHeader::decode(&mut Decoder::new(request_head(&header))).as_ref(), Ok(&header));
    let api = Api::find(header.api_key.code(), header.api_version);
    api.is_some_and(|api| (api.request.check)(&mut decoder, header.api_version))
}

fn response(input: &[u8]) -> bool {
    let Some((&[a, b, c, d], frame)) = input.split_first_chunk() else { return false };
    let version = i16::from_be_bytes([c, d]);
    let Some(api) = Api::find(i16::from_be_bytes([a, b]), version) else { return false };
    let mut decoder = Decoder::new(Bytes::copy_from_slice(frame));
    let Ok(header) = ResponseHeader::decode(&mut decoder, api.key, version) else { return false };
    let again = ResponseHeader::decode(&mut Decoder::new(response_head(header)), api.key, version);
    assert_eq!(again, Ok(header));
    (api.response.check)(&mut decoder, version)
}

/// Whatever decodes must encode to bytes that decode to the same, with none left over.
pub fn round_trips<M: Message + PartialEq + Debug>(decoder: &mut Decoder, version: i16) -> bool {
    let Ok(message) = M::decode(decoder, version) else { return false };
    let mut again = Decoder::new(encode(&message, version));
    assert_eq!(M::decode(&mut again, version), Ok(message));
    assert_eq!(again.remaining(), 0);
    true
}

pub fn encode(message: &impl Message, version: i16) -> Bytes {
    let mut encoder = Encoder::default();
    message.encode(&mut encoder, version);
    encoder.into_bytes()
}

const MAX_FRAME: usize = 100 << 20;

super::structs! {
    struct NoBody {}
}

fn request_head(header: &RequestHeader) -> Bytes {
    let mut encoder = Encoder::default();
    header.write_frame(&NoBody {}, &mut encoder).unwrap();
    encoder.into_bytes().split_off(SIZE_PREFIX)
}

fn response_head(header: ResponseHeader) -> Bytes {
    let mut encoder = Encoder::default();
    header.write_frame(&NoBody {}, &mut encoder).unwrap();
    encoder.into_bytes().split_off(SIZE_PREFIX)
}

fn sample<M: Message + Sample>(version: i16) -> Bytes {
    encode(&M::sample(&mut Rng::with_seed(version as u64), version), version)
}

fn seeds(seed: fn(&Api, i16) -> Vec<u8>) -> Vec<Vec<u8>> {
    FUZZED.iter().flat_map(|api| api.versions.clone().map(move |version| seed(api, version))).collect()
}

fn request_seed(api: &Api, api_version: i16) -> Vec<u8> {
    let client_id = Some("fuzz".into());
    let head = request_head(&RequestHeader { api_key: api.key, api_version, correlation_id: 1, client_id });
    [&(MAX_FRAME as u32).to_be_bytes()[..], &head, &(api.request.sample)(api_version)].concat()
}

fn response_seed(api: &Api, api_version: i16) -> Vec<u8> {
    let head = response_head(ResponseHeader { api_key: api.key, api_version, correlation_id: 1 });
    let choice = [api.key.code(), api_version].map(i16::to_be_bytes).concat();
    [&choice[..], &head, &(api.response.sample)(api_version)].concat()
}
