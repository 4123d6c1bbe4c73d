//! Kafka's wire format: frames, requests and responses, and record batches. Kafka's counterpart is the package
//! `org.apache.kafka.common.protocol`, with flexible versions from KIP-482.

mod api_key;
pub mod batch;
mod declare;
mod decoder;
mod encoder;
mod error_code;
mod field;
mod float;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod messages;
mod records;
#[cfg(any(test, fuzzing))]
mod sample;
#[cfg(test)]
mod tests;
mod uuid;

use std::ops::RangeInclusive;

pub use api_key::ApiKey;
pub(crate) use declare::structs;
pub use decoder::{DecodeError, Decoder};
pub use encoder::{Encoder, FrameTooLarge, WriteChunk};
pub use error_code::ErrorCode;
pub use field::{BrokerIds, Field, Format};
pub use float::Float;
pub use frame::{RequestHeader, ResponseHeader, SIZE_PREFIX, frame_size};
pub use records::Records;
pub use uuid::Uuid;

/// A string that clones without allocating, and never keeps a request's buffer alive.
pub type Str = smol_str::SmolStr;

/// A request, a response or a stored record. [`structs!`] derives this.
pub trait Message: Sized {
    /// Fields that `version` lacks get their defaults. Bytes after the last field are left unread.
    fn decode(decoder: &mut Decoder, version: i16) -> Result<Self, DecodeError>;
    /// Fields that `version` lacks are left out, whatever they hold.
    fn encode(&self, encoder: &mut Encoder, version: i16);
    /// The field of this name, if it has one.
    fn throttle_time_ms(&mut self) -> Option<&mut i32>;
}

pub trait Request: Message {
    const KEY: ApiKey;
    const VERSIONS: RangeInclusive<i16>;
    /// The first version with compact lengths and tagged fields.
    const FLEXIBLE_FROM: i16;
    type Response: Message;
}
