//! Authenticates a new connection: the TLS handshake and then the SASL exchange, within one deadline. The
//! counterpart of the handshake in Kafka's `KafkaChannel` (KIP-43, KIP-152).

use std::io;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};
use futures_lite::future::poll_fn;

use super::response_writer;
use crate::api::{self, ClientContext, CloseReason};
use crate::runtime::{Accepted, Socket};
use crate::security;
use crate::security::sasl::SaslState;
use crate::wire::{Encoder, SIZE_PREFIX, frame_size};

/// Authentication takes five requests at most: two tries at ApiVersions, SaslHandshake, and two tokens.
const MAX_REQUESTS: usize = 10;
/// A larger request has to wait its turn, which bounds the memory that unauthenticated clients hold.
const SMALL_REQUEST: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
enum HandshakeFailure {
    /// A port check does this, so it does not count as a failed authentication.
    #[error("the client left")]
    ClosedByClient,
    /// The SASL handler has already counted the failure and told the client.
    #[error("authentication failed")]
    Refused,
    #[error("it took longer than millrace.login.timeout.ms")]
    TimedOut,
    #[error(
        "a request's size is negative or above sasl.server.max.receive.size; is its security.protocol right?"
    )]
    Size,
    #[error("it sent too many requests without logging in")]
    TooManyRequests,
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Request(#[from] CloseReason),
}

impl From<io::Error> for HandshakeFailure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => Self::ClosedByClient,
            _ => Self::Io(error),
        }
    }
}

/// Makes a connection this core's. One that comes from another core needs no more than this.
pub fn adopt(client: &ClientContext, accepted: Accepted) -> Option<Box<dyn Socket>> {
    let socket = security::adopt(&*client.shard.core.runtime, accepted);
    socket.inspect_err(|error| tracing::warn!(peer = %client.peer, "cannot serve a connection: {error}")).ok()
}

/// Returns the socket to serve, once the client has authenticated as the listener requires. `listener` is an
/// index into the configured listeners.
pub async fn authenticate(
    client: &Rc<ClientContext>,
    listener: usize,
    accepted: Accepted,
) -> Option<Box<dyn Socket>> {
    let shard = &client.shard;
    let peer = client.peer;
    let config = &shard.core.config.security.listeners[listener];
    let socket = adopt(client, accepted)?;
    client.authenticator.replace(SaslState::new(listener, config.sasl.is_some()));
    if config.tls.is_none() && config.sasl.is_none() {
        return Some(socket);
    }
    // Boxed, so that the connection's task does not keep room for this future for as long as it runs.
    let handshake_in_time = Box::pin(
        shard
            .core
            .runtime
            .before(shard.core.runtime.now() + config.authentication_timeout, handshake(client, socket)),
    );
    match handshake_in_time.await.unwrap_or(Err(HandshakeFailure::TimedOut)) {
        Ok(socket) => {
            shard.core.metrics.counts.authentications.increment();
            tracing::debug!(%peer, user = ?client.principal.borrow().name(), "logged in");
            return Some(socket);
        }
        Err(failure @ (HandshakeFailure::ClosedByClient | HandshakeFailure::Refused)) => {
            tracing::debug!(%peer, "not authenticated: {failure}")
        }
        Err(failure) => client.report_failed_authentication(&failure),
    }
    None
}

async fn handshake(
    client: &Rc<ClientContext>,
    mut socket: Box<dyn Socket>,
) -> Result<Box<dyn Socket>, HandshakeFailure> {
    let shard = &client.shard;
    let listener = client.authenticator.borrow().listener;
    if let Some(tls) = &shard.core.keyring.listeners[listener].tls {
        let subject;
        (socket, subject) = tls
            .accept(&*shard.core.runtime, socket, &shard.credentials.handshake_limits(listener).crypto_jobs)
            .await?;
        // With SASL, the principal comes from the SASL exchange and not from the certificate.
        if let Some(subject) = subject.filter(|_| client.sasl().is_none()) {
            client.principal.replace(tls.principal(&subject)?);
        }
    }
    if let Some(sasl) = client.sasl() {
        exchange_sasl(client, &*socket, sasl.max_receive_bytes).await?;
    }
    Ok(socket)
}

async fn exchange_sasl(
    client: &Rc<ClientContext>,
    socket: &dyn Socket,
    max_request: usize,
) -> Result<(), HandshakeFailure> {
    let limits = client.shard.credentials.handshake_limits(client.authenticator.borrow().listener);
    for _ in 0..MAX_REQUESTS {
        let size = frame_size(&read(socket, SIZE_PREFIX).await?, max_request)
            .ok()
            .flatten()
            .ok_or(HandshakeFailure::Size)?;
        let _turn = if size > SMALL_REQUEST { Some(limits.large_requests.acquire().await) } else { None };
        let reply = answer(client, read(socket, size).await?).await?;
        response_writer::send(&client.shard, socket, &reply).await?;
        match &*client.authenticator.borrow() {
            authenticator if authenticator.is_done() => return Ok(()),
            authenticator if authenticator.has_failed() => return Err(HandshakeFailure::Refused),
            _ => {}
        }
    }
    Err(HandshakeFailure::TooManyRequests)
}

/// Reads one request from a connection that has authenticated, but has not entered the connection loop.
pub async fn read_small_request(socket: &dyn Socket) -> Option<Bytes> {
    let size = frame_size(&read(socket, SIZE_PREFIX).await.ok()?, SMALL_REQUEST).ok()??;
    read(socket, size).await.ok()
}

/// Answers one request outside the connection loop. `None` means that the connection must be closed.
pub async fn serve_request(client: &Rc<ClientContext>, socket: &dyn Socket, frame: Bytes) -> Option<()> {
    response_writer::send(&client.shard, socket, &answer(client, frame).await.ok()?).await.ok()
}

async fn answer(client: &Rc<ClientContext>, frame: Bytes) -> Result<Encoder, HandshakeFailure> {
    let mut encoder = Encoder::default();
    if client.authenticator.borrow().takes_raw_tokens() {
        let token = client.evaluate_token(frame).await.auth_bytes;
        // A raw token has no room for an error, so the client learns of a failure when the connection closes.
        if !client.authenticator.borrow().has_failed() {
            encoder.put(&(token.len() as u32).to_be_bytes());
            encoder.put(&token);
        }
        return Ok(encoder);
    }
    let started = api::start(client, frame)?;
    if let Some(reply) = started.outcome.await? {
        reply.write_frame(started.header.response(), &mut encoder).map_err(CloseReason::from)?;
    }
    Ok(encoder)
}

/// Reads exactly `len` bytes, so that whatever follows authentication is left for the connection loop.
async fn read(socket: &dyn Socket, len: usize) -> Result<Bytes, HandshakeFailure> {
    let mut bytes = BytesMut::new();
    while let missing @ 1.. = len - bytes.len() {
        if poll_fn(|cx| socket.poll_read(cx, &mut bytes, missing.min(SMALL_REQUEST))).await? == 0 {
            return Err(HandshakeFailure::ClosedByClient);
        }
    }
    Ok(bytes.freeze())
}
