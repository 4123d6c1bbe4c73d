//! A Kafka client on [`Runtime`]: one connection, with typed and pipelined calls.

use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use futures_lite::future::poll_fn;

use crate::runtime::{Runtime, Socket};
use crate::wire::messages::api_versions::ApiVersionsRequest;
use crate::wire::{
    ApiKey, DecodeError, Decoder, Encoder, ErrorCode, FrameTooLarge, Message, Request, RequestHeader,
    ResponseHeader, SIZE_PREFIX, Str, frame_size,
};

const MAX_RESPONSE_SIZE: usize = 100 << 20;
const READ_SIZE: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    TooLarge(#[from] FrameTooLarge),
    #[error("the broker's response is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("the broker answered request {answered} when request {expected} was next")]
    OutOfOrder { expected: i32, answered: i32 },
    #[error("the broker refused to list its APIs: {0}")]
    Refused(ErrorCode),
    #[error("the broker and this client have no version of {0} in common")]
    Unsupported(ApiKey),
}

/// After an error, or a wait that was given up, a connection is of no further use.
pub struct Connection {
    socket: Box<dyn Socket>,
    client_id: Str,
    /// The versions that the broker serves, by API key.
    served: BTreeMap<i16, RangeInclusive<i16>>,
    next_correlation_id: i32,
    unsent: BytesMut,
    received: BytesMut,
}

/// The claim to a response. Claims are redeemed in the order that they were issued.
#[must_use]
pub struct Pending<R> {
    header: ResponseHeader,
    request: PhantomData<R>,
}

impl Connection {
    /// Connects, and learns which versions the broker serves.
    pub async fn open(
        runtime: &dyn Runtime,
        host: &str,
        port: u16,
        client_id: &str,
    ) -> Result<Self, ClientError> {
        let mut connection = Self {
            socket: runtime.connect(host, port).await?,
            client_id: client_id.into(),
            // Every broker serves version 0, which already says all that is needed.
            served: BTreeMap::from([(ApiKey::ApiVersions.code(), 0..=0)]),
            next_correlation_id: 0,
            unsent: BytesMut::new(),
            received: BytesMut::new(),
        };
        let response = connection.call(&ApiVersionsRequest::default()).await?;
        if response.error_code != ErrorCode::None {
            return Err(ClientError::Refused(response.error_code));
        }
        let apis = response.api_keys.iter();
        connection.served = apis.map(|api| (api.api_key, api.min_version..=api.max_version)).collect();
        Ok(connection)
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        let pending = self.send(request)?;
        self.receive(pending).await
    }

    /// Queues a request, in the newest version that both ends know. It leaves during `receive`.
    pub fn send<R: Request>(&mut self, request: &R) -> Result<Pending<R>, ClientError> {
        let header = RequestHeader {
            api_key: R::KEY,
            api_version: self.version(R::KEY, R::VERSIONS).ok_or(ClientError::Unsupported(R::KEY))?,
            correlation_id: self.next_correlation_id,
            client_id: Some(self.client_id.clone()),
        };
        let mut encoder = Encoder::default();
        header.write_frame(request, &mut encoder)?;
        self.unsent.extend_from_slice(&encoder.into_bytes());
        self.next_correlation_id = self.next_correlation_id.wrapping_add(1);
        Ok(Pending { header: header.response(), request: PhantomData })
    }

    pub async fn receive<R: Request>(&mut self, pending: Pending<R>) -> Result<R::Response, ClientError> {
        let ResponseHeader { api_key, api_version, correlation_id: expected } = pending.header;
        let mut decoder = Decoder::new(poll_fn(|cx| self.poll_frame(cx)).await?);
        let answered = ResponseHeader::decode(&mut decoder, api_key, api_version)?.correlation_id;
        if answered != expected {
            return Err(ClientError::OutOfOrder { expected, answered });
        }
        Ok(Message::decode(&mut decoder, api_version)?)
    }

    fn version(&self, api: ApiKey, known: RangeInclusive<i16>) -> Option<i16> {
        let served = self.served.get(&api.code())?;
        known.rev().find(|version| served.contains(version))
    }

    /// Writes and reads together, since a broker stops reading while its replies go unread.
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, ClientError>> {
        while !self.unsent.is_empty()
            && let Poll::Ready(written) = self.socket.poll_write(cx, &self.unsent, false)?
        {
            self.unsent.advance(written);
        }
        loop {
            if let Some(size) = frame_size(&self.received, MAX_RESPONSE_SIZE)?
                && self.received.len() >= SIZE_PREFIX + size
            {
                self.received.advance(SIZE_PREFIX);
                return Poll::Ready(Ok(self.received.split_to(size).freeze()));
            }
            if ready!(self.socket.poll_read(cx, &mut self.received, READ_SIZE))? == 0 {
                return Poll::Ready(Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()));
            }
        }
    }
}
