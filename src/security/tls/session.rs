//! One connection's TLS state, with no socket. It holds bytes only while they are on their way, so an idle
//! connection has no buffers.

use std::io;

use bytes::BytesMut;
use rustls::CommonState;
use rustls::client::UnbufferedClientConnection;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, InsufficientSizeError, UnbufferedStatus, WriteTraffic,
};

/// rustls takes handshake messages of up to 64 KiB. This bounds a peer that splits one into tiny records.
const MAX_UNREAD: usize = 96 << 10;

pub enum Engine {
    Server(UnbufferedServerConnection),
    Client(UnbufferedClientConnection),
}

pub struct TlsSession {
    engine: Engine,
    /// The start of a record or of a handshake message.
    pub unread: Vec<u8>,
    /// Decrypted, and not yet asked for.
    pub plain: BytesMut,
    /// Encrypted, and not yet taken by the socket.
    pub unsent: BytesMut,
    pub has_peer_closed: bool,
    /// rustls must be given nothing more after an error.
    has_failed: bool,
}

/// What to do once rustls has processed all the bytes received.
enum TlsAction<'a> {
    Nothing,
    Encrypt { plain: &'a [u8], room: &'a mut [u8] },
    Close { room: &'a mut [u8] },
}

/// Where rustls's output goes.
struct Sinks<'a> {
    plain: &'a mut dyn FnMut(&[u8]),
    unsent: &'a mut BytesMut,
    has_peer_closed: &'a mut bool,
}

impl TlsSession {
    pub fn new(engine: Engine) -> Box<Self> {
        let (unread, plain, unsent) = Default::default();
        Box::new(Self { engine, unread, plain, unsent, has_peer_closed: false, has_failed: false })
    }

    pub fn state(&self) -> &CommonState {
        match &self.engine {
            Engine::Server(connection) => connection,
            Engine::Client(connection) => connection,
        }
    }

    /// Decrypts `received`, which starts with what was [`Self::unread`], in place. Up to `limit` bytes go to
    /// `buffer`, and the rest to [`Self::plain`].
    pub fn receive(&mut self, received: &mut [u8], buffer: &mut BytesMut, limit: usize) -> io::Result<()> {
        let end = buffer.len() + limit;
        let mut surplus = std::mem::take(&mut self.plain);
        let mut deliver = |plain: &[u8]| {
            let (wanted, rest) = plain.split_at(plain.len().min(end - buffer.len()));
            buffer.extend_from_slice(wanted);
            surplus.extend_from_slice(rest);
        };
        let (used, _) = self.run(received, &mut deliver, TlsAction::Nothing)?;
        debug_assert!(buffer.len() <= end, "more was decrypted into the buffer than was asked for");
        self.plain = surplus;
        self.unread = received[used..].to_vec();
        if self.unread.len() > MAX_UNREAD {
            self.has_failed = true;
            return Err(invalid("a TLS handshake message is too large"));
        }
        Ok(())
    }

    /// Returns how much of `room` it has filled. That goes out after anything that is [`Self::unsent`].
    pub fn encrypt(&mut self, plain: &[u8], room: &mut [u8]) -> io::Result<usize> {
        self.write(TlsAction::Encrypt { plain, room })
    }

    /// Like [`Self::encrypt`], for the alert that ends a connection.
    pub fn close(&mut self, room: &mut [u8]) -> io::Result<usize> {
        self.write(TlsAction::Close { room })
    }

    fn write(&mut self, then: TlsAction<'_>) -> io::Result<usize> {
        // Every whole record was processed when it arrived, so nothing is delivered now.
        let mut unread = std::mem::take(&mut self.unread);
        let (used, written) = self.run(&mut unread, &mut |_| {}, then)?;
        unread.drain(..used);
        self.unread = unread;
        written.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    /// Returns how much of `received` is used up, and how much was written if rustls was ready to write.
    fn run(
        &mut self,
        received: &mut [u8],
        plain: &mut dyn FnMut(&[u8]),
        mut then: TlsAction<'_>,
    ) -> io::Result<(usize, Option<usize>)> {
        if self.has_failed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let mut used = 0;
        loop {
            match self.step(&mut received[used..], plain, &mut then) {
                Ok((discard, TlsStep::Again)) => used += discard,
                Ok((discard, TlsStep::Done(written))) => return Ok((used + discard, written)),
                Err(error) => {
                    self.has_failed = true;
                    // The alert that tells the peer why.
                    while self.state().wants_write()
                        && self.step(&mut [], plain, &mut TlsAction::Nothing).is_ok()
                    {}
                    return Err(error);
                }
            }
        }
    }

    fn step(
        &mut self,
        received: &mut [u8],
        plain: &mut dyn FnMut(&[u8]),
        then: &mut TlsAction<'_>,
    ) -> io::Result<(usize, TlsStep)> {
        let sinks = Sinks { plain, unsent: &mut self.unsent, has_peer_closed: &mut self.has_peer_closed };
        match &mut self.engine {
            Engine::Server(connection) => sinks.take(connection.process_tls_records(received), then),
            Engine::Client(connection) => sinks.take(connection.process_tls_records(received), then),
        }
    }
}

enum TlsStep {
    Again,
    Done(Option<usize>),
}

impl Sinks<'_> {
    fn take<D>(
        self,
        status: UnbufferedStatus<'_, '_, D>,
        then: &mut TlsAction<'_>,
    ) -> io::Result<(usize, TlsStep)> {
        let UnbufferedStatus { mut discard, state } = status;
        match state.map_err(invalid)? {
            ConnectionState::ReadTraffic(mut traffic) => {
                while let Some(record) = traffic.next_record().transpose().map_err(invalid)? {
                    discard += record.discard;
                    (self.plain)(record.payload);
                }
            }
            ConnectionState::EncodeTlsData(mut message) => append(&mut message, self.unsent)?,
            ConnectionState::TransmitTlsData(transmission) => transmission.done(),
            ConnectionState::PeerClosed => *self.has_peer_closed = true,
            ConnectionState::WriteTraffic(traffic) => {
                return Ok((discard, TlsStep::Done(then.apply(traffic)?)));
            }
            _ => return Ok((discard, TlsStep::Done(None))),
        }
        Ok((discard, TlsStep::Again))
    }
}

impl TlsAction<'_> {
    fn apply<D>(&mut self, mut traffic: WriteTraffic<'_, D>) -> io::Result<Option<usize>> {
        match self {
            Self::Nothing => Ok(None),
            Self::Encrypt { plain, room } => traffic.encrypt(plain, room).map(Some).map_err(invalid),
            Self::Close { room } => traffic.queue_close_notify(room).map(Some).map_err(invalid),
        }
    }
}

fn append<D>(message: &mut EncodeTlsData<'_, D>, unsent: &mut BytesMut) -> io::Result<()> {
    // The only way to learn its size is to offer a buffer that is too small.
    if let Err(EncodeError::InsufficientSize(InsufficientSizeError { required_size })) =
        message.encode(&mut [])
    {
        let start = unsent.len();
        unsent.resize(start + required_size, 0);
        message.encode(&mut unsent[start..]).map_err(invalid)?;
    }
    Ok(())
}

pub fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}
