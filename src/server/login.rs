//! A connection's first moments: the TLS handshake and the SASL login, within one deadline.

use std::io;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};
use futures_lite::future::poll_fn;

use super::outbound;
use crate::api::{self, Client, Hangup};
use crate::runtime::{Accepted, Socket};
use crate::security::sasl::Login;
use crate::security::{self, Principal};
use crate::wire::{Encoder, SIZE_PREFIX, frame_size};

/// A login takes five at most: two tries at ApiVersions, the handshake, and two tokens.
const MAX_REQUESTS: usize = 10;
/// Only so many larger requests are read at once.
const SMALL_REQUEST: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
enum Failure {
    /// As a check of the port does. It counts for nothing.
    #[error("the client left")]
    Left,
    /// It has been counted, and the client has been told.
    #[error("the login was refused")]
    Refused,
    #[error("it took longer than millrace.login.timeout.ms")]
    Late,
    #[error(
        "a request's size is negative or above sasl.server.max.receive.size; is its security.protocol right?"
    )]
    Size,
    #[error("it sent too many requests without logging in")]
    Chatter,
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Request(#[from] Hangup),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => Self::Left,
            _ => Self::Io(error),
        }
    }
}

/// Who a connection is, on its way to another core.
struct Papers {
    principal: Principal,
    login: Login,
}

/// Sends the client's login along with its connection.
pub fn pack(accepted: Accepted, client: &Client) -> Accepted {
    accepted.pack(Box::new(Papers { principal: client.principal.take(), login: client.login.take() }))
}

/// The socket to serve, once the client has passed whatever the listener in this place of the settings asks.
pub async fn admit(client: &Rc<Client>, listener: usize, mut accepted: Accepted) -> Option<Box<dyn Socket>> {
    let (shard, peer) = (&client.shard, client.peer);
    let (config, papers) = (&shard.config.security.listeners[listener], accepted.unpack::<Papers>());
    let socket = security::adopt(&*shard.runtime, accepted);
    let socket =
        socket.inspect_err(|error| tracing::warn!(%peer, "cannot serve a connection: {error}")).ok()?;
    if let Some(papers) = papers {
        client.principal.replace(papers.principal);
        client.login.replace(papers.login);
        return Some(socket);
    }
    client.login.replace(Login::new(listener, config.sasl.is_some()));
    if config.tls.is_none() && config.sasl.is_none() {
        return Some(socket);
    }
    // Boxed, or the connection's task would keep room for all this for as long as it lives.
    let checks =
        Box::pin(shard.runtime.before(shard.runtime.now() + config.login_timeout, check(client, socket)));
    match checks.await.unwrap_or(Err(Failure::Late)) {
        Ok(socket) => {
            shard.metrics.counts.logins.increment();
            tracing::debug!(%peer, user = ?client.principal.borrow().name(), "logged in");
            return Some(socket);
        }
        Err(failure @ (Failure::Left | Failure::Refused)) => tracing::debug!(%peer, "no login: {failure}"),
        Err(failure) => client.report_failed_login(&failure),
    }
    None
}

async fn check(client: &Rc<Client>, mut socket: Box<dyn Socket>) -> Result<Box<dyn Socket>, Failure> {
    let (shard, listener) = (&client.shard, client.login.borrow().listener);
    if let Some(tls) = &shard.keyring.guards[listener].tls {
        let subject;
        (socket, subject) = tls.accept(&*shard.runtime, socket, &shard.doorway(listener).computing).await?;
        // With SASL, a certificate only opens the way to the login.
        if let Some(subject) = subject.filter(|_| client.sasl().is_none()) {
            client.principal.replace(tls.principal(&subject)?);
        }
    }
    if let Some(sasl) = client.sasl() {
        log_in(client, &*socket, sasl.max_receive_bytes).await?;
    }
    Ok(socket)
}

async fn log_in(client: &Rc<Client>, socket: &dyn Socket, max_request: usize) -> Result<(), Failure> {
    let doorway = client.shard.doorway(client.login.borrow().listener);
    for _ in 0..MAX_REQUESTS {
        let size =
            frame_size(&read(socket, SIZE_PREFIX).await?, max_request).ok().flatten().ok_or(Failure::Size)?;
        let _turn = if size > SMALL_REQUEST { Some(doorway.reading.take().await) } else { None };
        let reply = answer(client, read(socket, size).await?).await?;
        outbound::send(&client.shard, socket, &reply).await?;
        match &*client.login.borrow() {
            login if login.is_done() => return Ok(()),
            login if login.has_failed() => return Err(Failure::Refused),
            _ => {}
        }
    }
    Err(Failure::Chatter)
}

/// For a connection that has logged in, and is not yet let into the connection's loop.
pub async fn read_small_request(socket: &dyn Socket) -> Option<Bytes> {
    let size = frame_size(&read(socket, SIZE_PREFIX).await.ok()?, SMALL_REQUEST).ok()??;
    read(socket, size).await.ok()
}

/// `None` ends the connection.
pub async fn serve_request(client: &Rc<Client>, socket: &dyn Socket, frame: Bytes) -> Option<()> {
    outbound::send(&client.shard, socket, &answer(client, frame).await.ok()?).await.ok()
}

async fn answer(client: &Rc<Client>, frame: Bytes) -> Result<Encoder, Failure> {
    let mut encoder = Encoder::default();
    if client.login.borrow().takes_raw_tokens() {
        let token = client.take_token(frame).await.auth_bytes;
        // A raw token has no room for an error, so closing is the refusal.
        if !client.login.borrow().has_failed() {
            encoder.put(&(token.len() as u32).to_be_bytes());
            encoder.put(&token);
        }
        return Ok(encoder);
    }
    let started = api::start(client, frame)?;
    if let Some(reply) = started.outcome.await? {
        reply.write_frame(started.header.response(), &mut encoder).map_err(Hangup::from)?;
    }
    Ok(encoder)
}

/// Exactly `len` bytes, so that whatever follows the login is left for the connection's loop.
async fn read(socket: &dyn Socket, len: usize) -> Result<Bytes, Failure> {
    let mut bytes = BytesMut::new();
    while let missing @ 1.. = len - bytes.len() {
        if poll_fn(|cx| socket.poll_read(cx, &mut bytes, missing.min(SMALL_REQUEST))).await? == 0 {
            return Err(Failure::Left);
        }
    }
    Ok(bytes.freeze())
}
