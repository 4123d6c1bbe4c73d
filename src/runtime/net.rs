//! TCP sockets, real or simulated. Kafka's counterpart is `TransportLayer`.

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use bytes::BytesMut;

use super::FileRegion;

/// A connection that belongs to one core. One task at a time may read it, and one may write it.
pub trait Socket {
    /// Appends at most `limit` bytes to `buffer`. Zero means that the peer has closed its side.
    fn poll_read(&self, cx: &mut Context<'_>, buffer: &mut BytesMut, limit: usize)
    -> Poll<io::Result<usize>>;
    /// Writes a prefix of `bytes`. With `more`, a partial packet waits for the next write.
    /// After `Pending`, the next call must start with the same bytes.
    fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8], more: bool) -> Poll<io::Result<usize>>;
    /// Whether [`Self::poll_send_file`] works. It does not where the bytes must be encrypted.
    fn sends_files(&self) -> bool {
        true
    }
    /// Sends a prefix of a region, which must be resident, without copying it.
    /// Fails with `ResourceBusy` if the file would have to be opened first.
    fn poll_send_file(&self, cx: &mut Context<'_>, region: &FileRegion) -> Poll<io::Result<usize>>;
    /// How many bytes the socket buffers in this process, in both directions.
    fn footprint(&self) -> usize {
        0
    }
    /// Ready once the peer has closed its side, whether or not bytes remain to be read.
    fn poll_closed(&self, cx: &mut Context<'_>) -> Poll<()>;
    /// Gives up the connection, whose remote address is `peer`, for another core to adopt. Unread bytes go with it.
    fn release(self: Box<Self>, peer: SocketAddr) -> Accepted;
}

pub trait Listener {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<Accepted>>;
    fn address(&self) -> SocketAddr;
    /// A non-blocking duplicate, for a thread that is not a core. `None` in the simulator.
    fn duplicate(&self) -> Option<std::net::TcpListener> {
        None
    }
}

/// A connection that no core has adopted yet.
pub struct Accepted {
    pub peer: SocketAddr,
    /// Only the runtime that made it knows its type.
    pub(super) handle: Box<dyn Any + Send>,
    /// State of the layers above the socket, such as a TLS session, that moves between cores with it.
    attachments: Vec<Box<dyn Any + Send>>,
}

impl Accepted {
    pub(super) fn new(peer: SocketAddr, handle: impl Any + Send) -> Self {
        Self { peer, handle: Box::new(handle), attachments: Vec::new() }
    }

    /// Sends `state` along with the connection.
    pub fn attach(mut self, state: Box<dyn Any + Send>) -> Self {
        self.attachments.push(state);
        self
    }

    /// Takes the attachment of type `T`, if there is one.
    pub fn detach<T: Any>(&mut self) -> Option<Box<T>> {
        let index = self.attachments.iter().position(|state| state.is::<T>())?;
        self.attachments.swap_remove(index).downcast().ok()
    }
}

/// Kernel buffer sizes for accepted sockets. `None` leaves one to the kernel's own tuning.
#[derive(Debug, Clone, Copy, Default)]
pub struct SocketBuffers {
    pub send: Option<usize>,
    pub receive: Option<usize>,
}
