//! What a handler gives back: a response, none, or a reason to close the connection.

use bytes::Bytes;

use crate::controller::MAX_TOPIC_NAME;
use crate::security::sasl::Unauthenticated;
use crate::shard::Stopped;
use crate::wire::{
    ApiKey, DecodeError, Encoder, ErrorCode, Field, Format, FrameTooLarge, Message, ResponseHeader, Str,
};

/// Why a request makes the server close its connection.
#[derive(Debug, thiserror::Error)]
pub enum CloseReason {
    #[error("a request is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("version {version} of {} is not served here", key.name())]
    Unserved { key: ApiKey, version: i16 },
    #[error("a fetch names {0} partitions, far more than this broker has")]
    TooManyPartitions(usize),
    #[error("a request names many partitions under a name that is too long to be a topic's")]
    LongNames,
    /// Closing is the only way to report an error to a producer that gets no responses.
    #[error("a produce with acks=0 failed with {0:?}")]
    Unacknowledged(ErrorCode),
    #[error(transparent)]
    Authentication(#[from] Unauthenticated),
    #[error(transparent)]
    TooLarge(#[from] FrameTooLarge),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

impl CloseReason {
    /// Takes each topic's name and its number of partitions in a request. Some handlers look the name up once
    /// for each partition, so very long names could cost far more than the request's size.
    pub(in crate::api) fn check_names<'a>(
        topics: impl Iterator<Item = (&'a Str, usize)>,
    ) -> Result<(), Self> {
        const MAX_WASTED_BYTES: usize = 1 << 20;
        let impossible = topics.filter(|(name, _)| name.len() > MAX_TOPIC_NAME);
        let wasted: usize = impossible.map(|(name, partitions)| name.len() * partitions).sum();
        if wasted > MAX_WASTED_BYTES { Err(Self::LongNames) } else { Ok(()) }
    }
}

/// A response of any API.
pub trait AnyResponse {
    fn write_frame(&self, header: ResponseHeader, encoder: &mut Encoder) -> Result<(), FrameTooLarge>;
    fn throttle_time_ms(&mut self) -> Option<&mut i32>;
}

impl<M: Message> AnyResponse for M {
    fn write_frame(&self, header: ResponseHeader, encoder: &mut Encoder) -> Result<(), FrameTooLarge> {
        header.write_frame(self, encoder)
    }

    fn throttle_time_ms(&mut self) -> Option<&mut i32> {
        Message::throttle_time_ms(self)
    }
}

/// A response that was encoded on a helper thread, except for its throttle time, which is known only later.
pub(in crate::api) struct EncodedResponse {
    throttle_time_ms: Option<i32>,
    rest: Bytes,
}

impl EncodedResponse {
    /// If `version` has a throttle time, that must be its first field.
    pub fn new(response: &impl Message, version: i16, has_throttle_time: bool) -> Self {
        let mut encoder = Encoder::default();
        response.encode(&mut encoder, version);
        let skipped = if has_throttle_time { size_of::<i32>() } else { 0 };
        Self { throttle_time_ms: has_throttle_time.then_some(0), rest: encoder.into_bytes().slice(skipped..) }
    }
}

impl AnyResponse for EncodedResponse {
    fn write_frame(&self, header: ResponseHeader, encoder: &mut Encoder) -> Result<(), FrameTooLarge> {
        let write_body = |encoder: &mut Encoder| {
            self.throttle_time_ms.iter().for_each(|ms| ms.write(encoder, Format::PLAIN));
            encoder.put(&self.rest);
        };
        header.write_frame_with(write_body, encoder)
    }

    fn throttle_time_ms(&mut self) -> Option<&mut i32> {
        self.throttle_time_ms.as_mut()
    }
}

pub type HandlerResult = Result<Option<Box<dyn AnyResponse>>, CloseReason>;

/// A response, or for an API that sometimes sends none, an optional one.
pub(in crate::api) trait IntoResponse {
    fn into_response(self) -> Option<Box<dyn AnyResponse>>;
}

impl<M: Message + 'static> IntoResponse for M {
    fn into_response(self) -> Option<Box<dyn AnyResponse>> {
        Some(Box::new(self))
    }
}

impl<M: Message + 'static> IntoResponse for Option<M> {
    fn into_response(self) -> Option<Box<dyn AnyResponse>> {
        self.and_then(M::into_response)
    }
}

impl IntoResponse for Box<dyn AnyResponse> {
    fn into_response(self) -> Option<Box<dyn AnyResponse>> {
        Some(self)
    }
}

pub(in crate::api) fn into_result(
    handled: Result<impl IntoResponse, impl Into<CloseReason>>,
) -> HandlerResult {
    handled.map(IntoResponse::into_response).map_err(Into::into)
}
