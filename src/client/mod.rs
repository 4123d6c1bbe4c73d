//! The Kafka client that nodes and commands use, on [`Runtime`](crate::runtime::Runtime).
//!
//! [`Connection`] is one socket with typed, pipelined requests, like Kafka's `NetworkClient` for a single node.
//! [`Cluster`] adds routing, retries and the admin operations of `KafkaAdminClient`.

mod admin;
mod cluster;
mod configs;
mod fetch;
mod groups;
mod metadata;
mod peer;
mod produce;
mod sasl;
mod scrape;
mod timeouts;
mod transactions;

use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes, BytesMut};
use futures_lite::future::poll_fn;

pub use self::admin::{NewTopic, OffsetSpec};
pub use self::cluster::{Cluster, ClusterError, ConnectionConfig, join_all};
pub use self::configs::{ConfigResourceType, ResourceConfigs, ResourceEdits};
pub use self::fetch::{CompletedFetch, FetchOptions, IsolationLevel};
pub use self::groups::{CommittedOffsets, CoordinatorType, OffsetAndMetadata};
pub use self::metadata::{ClusterMetadata, TopicMetadata, TopicPartition, by_topic};
pub use self::peer::ExpectedPeer;
pub use self::produce::{
    BatchWriter, KeyAndValue, ProducerIdAndEpoch, check_produce, partition_of, produce_request,
};
pub use self::scrape::{MetricSample, scrape};
pub use self::timeouts::Timeouts;

use self::sasl::Reauthentication;
use crate::config::Endpoint;
use crate::runtime::{Runtime, Socket};
use crate::security::ClientSecurity;
use crate::security::sasl::AuthenticationError;
use crate::wire::messages::api_versions::{ApiVersion, ApiVersionsRequest};
use crate::wire::{
    ApiKey, DecodeError, Decoder, Encoder, FrameTooLarge, Message, Request, RequestHeader, ResponseHeader,
    SIZE_PREFIX, Str, frame_size,
};

const MAX_RESPONSE_SIZE: usize = 100 << 20;
const READ_SIZE: usize = 64 << 10;
/// How much of a large response one system call may copy.
const MAX_READ: usize = 1 << 20;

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
    #[error("it belongs to cluster {theirs:?}, and this node to {ours:?}")]
    OtherCluster { theirs: Str, ours: Str },
    #[error("node {found} is at the address of node {expected}")]
    OtherNode { found: i32, expected: i32 },
    #[error("it does not let this node in: {}", .0.escape_debug())]
    Denied(Str),
    #[error("broker {id} has not registered a listener called {listener}")]
    NoEndpoint { id: i32, listener: Str },
    #[error("the broker and this client have no version of {0} in common")]
    Unsupported(ApiKey),
    #[error("the listener does not take {asked}; it offers {offered:?}")]
    MechanismRefused { asked: &'static str, offered: Vec<Str> },
    #[error("authentication was refused: {0:?}")]
    AuthenticationFailed(Str),
    #[error("authentication failed: {0}")]
    Sasl(#[from] AuthenticationError),
}

/// After an error, or a receive that was cancelled, a connection is of no further use.
pub struct Connection {
    socket: Box<dyn Socket>,
    client_id: Str,
    node_id: i32,
    /// The versions that the broker serves, by API key.
    served: BTreeMap<i16, RangeInclusive<i16>>,
    next_correlation_id: i32,
    max_response_size: usize,
    reauthentication: Option<Reauthentication>,
    unsent: BytesMut,
    received: BytesMut,
    /// The bytes of the last request, and of the last response.
    last_sizes: (usize, usize),
}

/// A request's handle on its response. Responses must be received in the order of their requests.
#[must_use]
pub struct PendingResponse<R> {
    header: ResponseHeader,
    request: PhantomData<R>,
}

impl Connection {
    /// Connects in plain text as any client does, and learns which versions the broker serves.
    #[cfg(test)]
    pub async fn open(
        runtime: &(dyn Runtime + 'static),
        host: &str,
        port: u16,
        client_id: &str,
    ) -> Result<Self, ClientError> {
        Self::to_broker(runtime.connect(host, port).await?, client_id).await
    }

    async fn to_broker(socket: Box<dyn Socket>, client_id: &str) -> Result<Self, ClientError> {
        let mut connection = Self::new(socket, client_id, ApiKey::ApiVersions);
        let response = connection.call(&ApiVersionsRequest::default()).await?;
        connection.learn_versions(&response.api_keys);
        Ok(connection)
    }

    /// `greeting` is the API that lists the supported versions. Every broker serves its version 0.
    fn new(socket: Box<dyn Socket>, client_id: &str, greeting: ApiKey) -> Self {
        Self {
            socket,
            client_id: client_id.into(),
            node_id: -1,
            served: BTreeMap::from([(greeting.code(), 0..=0)]),
            next_correlation_id: 0,
            max_response_size: MAX_RESPONSE_SIZE,
            reauthentication: None,
            unsent: BytesMut::new(),
            received: BytesMut::new(),
            last_sizes: (0, 0),
        }
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.reauthenticate_if_due().await?;
        let pending = self.send(request)?;
        self.receive(pending).await
    }

    /// Queues a request, in the newest version that both ends know. It is written during `receive`.
    pub fn send<R: Request>(&mut self, request: &R) -> Result<PendingResponse<R>, ClientError> {
        let header = RequestHeader {
            api_key: R::KEY,
            api_version: self.version(R::KEY, R::VERSIONS).ok_or(ClientError::Unsupported(R::KEY))?,
            correlation_id: self.next_correlation_id,
            client_id: Some(self.client_id.clone()),
        };
        let mut encoder = Encoder::default();
        header.write_frame(request, &mut encoder)?;
        self.last_sizes = (encoder.len(), 0);
        self.unsent.extend_from_slice(&encoder.into_bytes());
        self.next_correlation_id = self.next_correlation_id.wrapping_add(1);
        Ok(PendingResponse { header: header.response(), request: PhantomData })
    }

    pub async fn receive<R: Request>(
        &mut self,
        pending: PendingResponse<R>,
    ) -> Result<R::Response, ClientError> {
        poll_fn(|cx| self.poll_receive(cx, &pending)).await
    }

    /// Like `receive`, for a caller that may send more while it waits.
    pub fn poll_receive<R: Request>(
        &mut self,
        cx: &mut Context<'_>,
        pending: &PendingResponse<R>,
    ) -> Poll<Result<R::Response, ClientError>> {
        let ResponseHeader { api_key, api_version, correlation_id: expected } = pending.header;
        let mut decoder = Decoder::new(ready!(self.poll_frame(cx))?);
        let answered = ResponseHeader::decode(&mut decoder, api_key, api_version)?.correlation_id;
        if answered != expected {
            return Poll::Ready(Err(ClientError::OutOfOrder { expected, answered }));
        }
        Poll::Ready(Ok(Message::decode(&mut decoder, api_version)?))
    }

    /// The bytes of the last request, and of its response if that has come.
    pub fn last_sizes(&self) -> (usize, usize) {
        self.last_sizes
    }

    pub fn allow_responses_of(&mut self, bytes: usize) {
        self.max_response_size = bytes;
    }

    /// Writes what `send` has queued, for requests that get no response.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            let written = ready!(self.socket.poll_write(cx, &self.unsent, false))?;
            self.unsent.advance(written);
        }
        Poll::Ready(Ok(()))
    }

    /// False if the peer is known to have closed it. This makes no request.
    pub fn is_open(&self) -> bool {
        self.socket.poll_closed(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// Resolves when the other end has closed the connection.
    pub async fn closed(&self) {
        poll_fn(|cx| self.socket.poll_closed(cx)).await;
    }

    /// Uses only this version of an API, as an older client would.
    #[cfg(test)]
    pub fn speak_only(&mut self, api: ApiKey, version: i16) {
        self.served.insert(api.code(), version..=version);
    }

    /// Keeps to the versions in which commands know how to ask: those that name one group, and topics by name.
    fn limit_to_command_versions(&mut self) {
        for (api, newest) in
            [(ApiKey::FindCoordinator, 3), (ApiKey::OffsetFetch, 7), (ApiKey::OffsetCommit, 9)]
        {
            self.served
                .entry(api.code())
                .and_modify(|served| *served = *served.start()..=newest.min(*served.end()));
        }
        // ImportRecords is Millrace's own, and ApiVersions does not list it. A broker that lacks it closes the connection.
        self.served.insert(ApiKey::ImportRecords.code(), 0..=0);
    }

    fn learn_versions(&mut self, apis: &[ApiVersion]) {
        self.served = apis.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect();
    }

    fn version(&self, api: ApiKey, known: RangeInclusive<i16>) -> Option<i16> {
        let served = self.served.get(&api.code())?;
        known.rev().find(|version| served.contains(version))
    }

    /// Writes and reads together, since a broker stops reading while its replies go unread.
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, ClientError>> {
        let _ = self.poll_flush(cx)?;
        loop {
            let size = frame_size(&self.received, self.max_response_size)?;
            let missing = size.map_or(0, |size| (SIZE_PREFIX + size).saturating_sub(self.received.len()));
            if let (Some(size), 0) = (size, missing) {
                self.received.advance(SIZE_PREFIX);
                self.last_sizes.1 = SIZE_PREFIX + size;
                return Poll::Ready(Ok(self.received.split_to(size).freeze()));
            }
            // All the room is made at once, so that a large response is not moved as it grows.
            self.received.reserve(missing);
            let limit = if size.is_some() { missing.min(MAX_READ) } else { READ_SIZE };
            if ready!(self.socket.poll_read(cx, &mut self.received, limit))? == 0 {
                return Poll::Ready(Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()));
            }
        }
    }
}

async fn connect(
    runtime: &(dyn Runtime + 'static),
    endpoint: &Endpoint,
    security: &ClientSecurity,
) -> io::Result<Box<dyn Socket>> {
    let socket = runtime.connect(&endpoint.host, endpoint.port).await?;
    match &security.tls {
        Some(tls) => tls.connect(runtime, socket, &endpoint.host).await,
        None => Ok(socket),
    }
}
