//! The original client's principal and address in an Envelope, in the layout that Kafka's brokers use.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;

use crate::api::RequestContext;
use crate::security::Principal;
use crate::wire::messages::envelope::EnvelopeRequest;
use crate::wire::{Decoder, Encoder, ErrorCode, Field, Format, Message, Str, structs};

const VERSION: i16 = 0;

structs! {
    flexible from 0;

    struct PrincipalData {
        kind: Str,
        name: Str,
        has_token: bool,
    }
}

pub fn wrap(context: &RequestContext, request_data: Bytes) -> EnvelopeRequest {
    let principal = context.principal.borrow();
    let (kind, name) = principal.as_str().split_once(':').unwrap_or_default();
    let mut encoder = Encoder::default();
    VERSION.write(&mut encoder, Format::PLAIN);
    PrincipalData { kind: kind.into(), name: name.into(), has_token: false }.encode(&mut encoder, VERSION);
    EnvelopeRequest {
        request_data,
        needs_authorizer: !context.may_do_anything(),
        request_principal: Some(encoder.into_bytes()),
        client_host_address: match context.peer.ip() {
            IpAddr::V4(address) => Bytes::copy_from_slice(&address.octets()),
            IpAddr::V6(address) => Bytes::copy_from_slice(&address.octets()),
        },
    }
}

/// The port is always 0, since an envelope has none. An envelope without a principal comes from a release
/// that had no authentication.
pub fn original_sender(envelope: &EnvelopeRequest) -> Result<(Principal, SocketAddr), ErrorCode> {
    let principal = envelope.request_principal.clone().map_or(Some(Principal::default()), read_principal);
    let principal = principal.ok_or(ErrorCode::PrincipalDeserializationFailure)?;
    let octets = &envelope.client_host_address[..];
    let host = <[u8; 4]>::try_from(octets)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from));
    Ok((principal, SocketAddr::new(host.map_err(|_| ErrorCode::InvalidRequest)?, 0)))
}

fn read_principal(bytes: Bytes) -> Option<Principal> {
    let mut decoder = Decoder::new(bytes);
    i16::read(&mut decoder, Format::PLAIN).ok().filter(|&version| version == VERSION)?;
    let PrincipalData { kind, name, .. } = PrincipalData::decode(&mut decoder, VERSION).ok()?;
    Principal::parse(&format!("{kind}:{name}"))
}
