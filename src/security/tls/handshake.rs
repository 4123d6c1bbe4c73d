//! The two ends of a handshake. Its public-key work runs on helper threads.

use std::io;

use bytes::BytesMut;
use futures_lite::future::poll_fn;
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::ServerName;
use rustls::server::UnbufferedServerConnection;
use rustls::{ClientConfig, ServerConfig};

use super::names::{self, PrincipalMapper};
use super::renewable::Renewable;
use super::session::{Engine, TlsSession, invalid};
use super::settings;
use super::socket::{TlsSocket, poll_flush};
use crate::config::TlsConfig;
use crate::runtime::{Disk, Runtime, Semaphore, Socket, Work};
use crate::security::Principal;

const READ_SIZE: usize = 4 << 10;
/// Far more than any chain of certificates.
const MAX_HANDSHAKE_BYTES: usize = 256 << 10;
/// The first byte of a handshake record.
const HANDSHAKE: u8 = 0x16;

pub struct TlsAcceptor {
    pub stores: Renewable<ServerConfig>,
    rules: PrincipalMapper,
}

pub struct TlsConnector {
    pub stores: Renewable<ClientConfig>,
}

impl TlsAcceptor {
    /// Blocks.
    pub fn load(config: &TlsConfig, disk: &dyn Disk) -> Result<Self, String> {
        let rules = PrincipalMapper::parse(&config.principal_rules);
        let rules = rules.map_err(|problem| format!("ssl.principal.mapping.rules: {problem}"))?;
        let stores = Renewable::load(config, disk)?;
        let unavailable = settings::unavailable(config);
        if !unavailable.is_empty() {
            tracing::warn!("these TLS versions and cipher suites are not supported: {unavailable:?}");
        }
        Ok(Self { stores, rules })
    }

    /// Also returns the subject of the client's certificate, if it presented one.
    pub async fn accept(
        &self,
        runtime: &(dyn Runtime + 'static),
        tcp: Box<dyn Socket>,
        permits: &Semaphore,
    ) -> io::Result<(Box<dyn Socket>, Option<String>)> {
        let mut hello = BytesMut::new();
        if poll_fn(|cx| tcp.poll_read(cx, &mut hello, READ_SIZE)).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if hello.first() != Some(&HANDSHAKE) {
            return Err(invalid("the client does not speak TLS; is its security.protocol right?"));
        }
        let engine = Engine::Server(UnbufferedServerConnection::new(self.stores.current()).map_err(invalid)?);
        let session = handshake(runtime, &*tcp, TlsSession::new(engine), hello, permits).await?;
        let certificate = session.state().peer_certificates().and_then(<[_]>::first);
        let subject =
            certificate.map(|der| names::subject(der).ok_or_else(|| invalid("a subject is damaged")));
        Ok((TlsSocket::wrap(tcp, session), subject.transpose()?))
    }

    pub fn principal(&self, subject: &str) -> io::Result<Principal> {
        let name = self.rules.apply(subject);
        let unmatched = || invalid(format!("none of ssl.principal.mapping.rules matches {subject:?}"));
        Ok(Principal::user(&name.ok_or_else(unmatched)?))
    }
}

impl TlsConnector {
    /// Blocks.
    pub fn load(config: &TlsConfig, disk: &dyn Disk) -> Result<Self, String> {
        Ok(Self { stores: Renewable::load(config, disk)? })
    }

    pub async fn connect(
        &self,
        runtime: &(dyn Runtime + 'static),
        tcp: Box<dyn Socket>,
        host: &str,
    ) -> io::Result<Box<dyn Socket>> {
        let config = self.stores.current();
        let host = ServerName::try_from(host.to_owned()).map_err(invalid)?;
        let begin =
            move || UnbufferedClientConnection::new(config, host).map(Engine::Client).map(TlsSession::new);
        let session = runtime.offload(Work::Authentication, begin).await.map_err(invalid)?;
        let session = handshake(runtime, &*tcp, session, BytesMut::new(), &Semaphore::new(1)).await?;
        Ok(TlsSocket::wrap(tcp, session))
    }
}

/// `permits` bounds the jobs that handshakes queue, since every listener and every link to a node uses the same
/// threads.
async fn handshake(
    runtime: &(dyn Runtime + 'static),
    tcp: &dyn Socket,
    mut session: Box<TlsSession>,
    mut received: BytesMut,
    permits: &Semaphore,
) -> io::Result<Box<TlsSession>> {
    let mut total = received.len();
    loop {
        let permit = permits.acquire().await;
        let work = move || {
            let outcome = session.receive(&mut received, &mut BytesMut::new(), 0);
            (session, outcome)
        };
        let outcome;
        (session, outcome) = runtime.offload(Work::Authentication, work).await;
        drop(permit);
        let flushed = poll_fn(|cx| poll_flush(cx, tcp, &mut session.unsent, false)).await;
        outcome.and(flushed)?;
        if !session.state().is_handshaking() {
            return Ok(session);
        }
        received = BytesMut::from(&session.unread[..]);
        match poll_fn(|cx| tcp.poll_read(cx, &mut received, READ_SIZE)).await? {
            0 => {
                let problem = "the other end closed the connection during the TLS handshake";
                return Err(io::Error::new(io::ErrorKind::ConnectionAborted, problem));
            }
            count => total += count,
        }
        if total > MAX_HANDSHAKE_BYTES {
            return Err(invalid("the TLS handshake is too long"));
        }
    }
}
