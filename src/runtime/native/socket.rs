//! Non-blocking TCP sockets whose readiness comes from the core's reactor.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::BytesMut;
use futures_lite::future::poll_fn;
use socket2::{Domain, Type};

use super::reactor::{Reactor, Registration};
use crate::runtime::{Accepted, FileRegion, Listener, Socket, SocketBuffers};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 4096;

struct Tcp {
    /// Declared first, so that it is dropped before the socket closes.
    registration: Registration,
    socket: socket2::Socket,
}

impl Tcp {
    fn new(reactor: &Rc<dyn Reactor>, socket: socket2::Socket) -> io::Result<Box<Self>> {
        Ok(Box::new(Self { registration: Registration::new(reactor, socket.as_raw_fd())?, socket }))
    }
}

fn open(address: SocketAddr) -> io::Result<socket2::Socket> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(true)?;
    Ok(socket)
}

/// Accepted sockets inherit the listener's options. SO_REUSEPORT is not set, or two brokers could share a port.
pub fn listen(
    reactor: &Rc<dyn Reactor>,
    address: SocketAddr,
    buffers: SocketBuffers,
) -> io::Result<Box<dyn Listener>> {
    let socket = open(address)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    buffers.send.map_or(Ok(()), |size| socket.set_send_buffer_size(size))?;
    buffers.receive.map_or(Ok(()), |size| socket.set_recv_buffer_size(size))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    let address = socket.local_addr()?.as_socket().unwrap_or(address);
    Ok(Box::new(TcpListener { tcp: Tcp::new(reactor, socket)?, address }))
}

pub fn adopt(reactor: &Rc<dyn Reactor>, accepted: Accepted) -> io::Result<Box<dyn Socket>> {
    let socket = accepted.handle.downcast().map_err(|_| io::Error::other("not a socket of this runtime"))?;
    Ok(Tcp::new(reactor, *socket)?)
}

pub async fn connect(reactor: Rc<dyn Reactor>, address: SocketAddr) -> io::Result<Box<dyn Socket>> {
    let socket = open(address)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
        _ => {}
    }
    let tcp = Tcp::new(&reactor, socket)?;
    poll_fn(|cx| tcp.registration.writable.poll(cx)).await;
    match tcp.socket.take_error()? {
        Some(error) => Err(error),
        None => Ok(tcp),
    }
}

struct TcpListener {
    tcp: Box<Tcp>,
    address: SocketAddr,
}

impl Listener for TcpListener {
    fn duplicate(&self) -> Option<std::net::TcpListener> {
        self.tcp.socket.try_clone().ok().map(Into::into)
    }

    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<Accepted>> {
        self.tcp.registration.readable.attempt(cx, || {
            let (socket, peer) = self.tcp.socket.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
            let peer = peer.as_socket().ok_or_else(|| io::Error::other("the peer has no IP address"))?;
            let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
            Ok(Accepted::new(peer, socket))
        })
    }

    fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Socket for Tcp {
    fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        self.registration.readable.attempt(cx, || {
            buffer.reserve(limit);
            let count = self.socket.recv(&mut buffer.spare_capacity_mut()[..limit])?;
            // SAFETY: the kernel has just written `count` bytes of the spare capacity.
            unsafe { buffer.set_len(buffer.len() + count) };
            // A short read emptied the socket, which saves the call that would say so.
            if count < limit && !self.registration.closed.is_set() {
                self.registration.readable.clear();
            }
            Ok(count)
        })
    }

    fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8], more: bool) -> Poll<io::Result<usize>> {
        let flags = libc::MSG_NOSIGNAL | if more { libc::MSG_MORE } else { 0 };
        self.registration.writable.attempt(cx, || self.socket.send_with_flags(bytes, flags))
    }

    fn poll_send_file(&self, cx: &mut Context<'_>, region: &FileRegion) -> Poll<io::Result<usize>> {
        self.registration.writable.attempt(cx, || {
            let position = usize::try_from(region.position).map_err(io::Error::other)?;
            let descriptor = region.file.try_descriptor().ok_or(io::ErrorKind::ResourceBusy)?;
            self.socket.sendfile(&*descriptor, position, region.len.try_into().ok())
        })
    }

    fn poll_closed(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.registration.closed.poll(cx)
    }

    fn release(self: Box<Self>, peer: SocketAddr) -> Accepted {
        Accepted::new(peer, self.socket)
    }
}
