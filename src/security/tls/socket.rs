//! A socket that encrypts. Many records go to each system call, through buffers that a core's connections share.
//! Kafka's counterpart is `SslTransportLayer`.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, BytesMut};

use super::session::TlsSession;
use crate::runtime::{Accepted, FileRegion, Runtime, Socket};

/// The most that one system call moves. A chunk and its copies together still fit a CPU's second-level cache.
const CHUNK: usize = 256 << 10;
/// Room for the headers and tags of a chunk's records, and for a change of keys.
const OVERHEAD: usize = 2 << 10;
const RECORD: usize = 16 << 10;

thread_local! {
    /// Neither holds anything from one call to the next.
    static RECEIVED: RefCell<BytesMut> = RefCell::default();
    static ENCRYPTED: RefCell<Vec<u8>> = RefCell::new(vec![0; CHUNK + OVERHEAD]);
}

/// Empty only once it has been released.
pub struct TlsSocket(Option<TlsStream>);

struct TlsStream {
    tcp: Box<dyn Socket>,
    session: RefCell<Box<TlsSession>>,
    /// How many of the writer's bytes are encrypted, but not yet reported to it as written.
    taken: Cell<usize>,
}

/// Makes a connection this core's, with its TLS session if another core has begun one.
pub fn adopt(runtime: &dyn Runtime, mut accepted: Accepted) -> io::Result<Box<dyn Socket>> {
    let session = accepted.detach::<TlsSession>();
    let tcp = runtime.adopt(accepted)?;
    Ok(match session {
        Some(session) => TlsSocket::wrap(tcp, session),
        None => tcp,
    })
}

impl TlsSocket {
    pub fn wrap(tcp: Box<dyn Socket>, session: Box<TlsSession>) -> Box<dyn Socket> {
        Box::new(Self(Some(TlsStream { tcp, session: RefCell::new(session), taken: Cell::new(0) })))
    }

    fn stream(&self) -> &TlsStream {
        self.0.as_ref().expect("releasing a socket consumes it")
    }
}

impl Socket for TlsSocket {
    fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        let TlsStream { tcp, session, .. } = self.stream();
        let mut session = session.borrow_mut();
        let start = buffer.len();
        if !session.plain.is_empty() || session.has_peer_closed {
            let count = limit.min(session.plain.len());
            buffer.extend_from_slice(&session.plain[..count]);
            consume(&mut session.plain, count);
            return Poll::Ready(Ok(count));
        }
        RECEIVED.with_borrow_mut(|received| {
            received.clear();
            received.extend_from_slice(&session.unread);
            // Frames carry their length, so a stream that is cut short cannot pass for a whole one.
            if ready!(tcp.poll_read(cx, received, limit.clamp(RECORD, CHUNK) + OVERHEAD))? == 0 {
                return Poll::Ready(Ok(0));
            }
            session.receive(received, buffer, limit)?;
            if buffer.len() == start && !session.has_peer_closed {
                // No record is whole yet. Other tasks go first, or a slow sender could keep the core.
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            Poll::Ready(Ok(buffer.len() - start))
        })
    }

    /// Ready only when the socket has all that was encrypted, so that nothing needs a flush.
    fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8], more: bool) -> Poll<io::Result<usize>> {
        let TlsStream { tcp, session, taken } = self.stream();
        let mut session = session.borrow_mut();
        let more = more || bytes.len() > if taken.get() == 0 { CHUNK } else { taken.get() };
        if taken.get() == 0 {
            let plain = &bytes[..bytes.len().min(CHUNK)];
            ENCRYPTED.with_borrow_mut(|room| {
                let len = session.encrypt(plain, room)?;
                let attempt = session.unsent.is_empty().then(|| tcp.poll_write(cx, &room[..len], more));
                let sent = if let Some(Poll::Ready(sent)) = attempt { sent? } else { 0 };
                session.unsent.extend_from_slice(&room[sent..len]);
                io::Result::Ok(())
            })?;
            taken.set(plain.len());
        }
        ready!(poll_flush(cx, &**tcp, &mut session.unsent, more))?;
        Poll::Ready(Ok(taken.take()))
    }

    fn sends_files(&self) -> bool {
        false
    }

    fn poll_send_file(&self, _: &mut Context<'_>, _: &FileRegion) -> Poll<io::Result<usize>> {
        Poll::Ready(Err(io::ErrorKind::Unsupported.into()))
    }

    fn footprint(&self) -> usize {
        let session = self.stream().session.borrow();
        session.unread.len() + session.plain.len() + session.unsent.len()
    }

    fn poll_closed(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.stream().tcp.poll_closed(cx)
    }

    fn release(mut self: Box<Self>, peer: SocketAddr) -> Accepted {
        let TlsStream { tcp, session, .. } = self.0.take().expect("releasing a socket consumes it");
        tcp.release(peer).attach(session.into_inner())
    }
}

/// Sends close_notify if that takes no waiting. OpenSSL reports a connection that ends without it as an error.
impl Drop for TlsSocket {
    fn drop(&mut self) {
        let Some(TlsStream { tcp, session, .. }) = &mut self.0 else { return };
        let session = session.get_mut();
        let mut alert = [0; 256];
        let len = session.close(&mut alert).unwrap_or(0);
        session.unsent.extend_from_slice(&alert[..len]);
        let _ = poll_flush(&mut Context::from_waker(Waker::noop()), &**tcp, &mut session.unsent, false);
    }
}

pub fn poll_flush(
    cx: &mut Context<'_>,
    tcp: &dyn Socket,
    unsent: &mut BytesMut,
    more: bool,
) -> Poll<io::Result<()>> {
    while !unsent.is_empty() {
        match ready!(tcp.poll_write(cx, unsent, more))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            sent => consume(unsent, sent),
        }
    }
    Poll::Ready(Ok(()))
}

/// A buffer that has been emptied gives its memory back.
fn consume(buffer: &mut BytesMut, count: usize) {
    buffer.advance(count);
    if buffer.is_empty() {
        *buffer = BytesMut::new();
    }
}
