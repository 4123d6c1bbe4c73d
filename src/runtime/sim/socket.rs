//! A simulated socket, whose bytes come late and in pieces.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BytesMut;

use super::connection::ConnectionEnd;
use super::scheduler::SimScheduler;
use super::trap::Tap;
use crate::runtime::{Accepted, FileRegion, Socket};

const LATENCY: Duration = Duration::from_micros(200);

/// Closes its side of a connection when it is dropped.
pub struct Descriptor(pub ConnectionEnd);

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub struct SimSocket {
    pub scheduler: Rc<SimScheduler>,
    pub descriptor: Descriptor,
    /// Only the side that made the connection sends requests.
    pub tap: Option<Tap>,
}

impl SimSocket {
    fn end(&self) -> &ConnectionEnd {
        &self.descriptor.0
    }

    /// Usually all of `len`, and sometimes less.
    fn portion(&self, len: usize) -> usize {
        if len > 1 && self.scheduler.one_in(4) { self.scheduler.random(1..len as u64) as usize } else { len }
    }

    /// How many of `wanted` bytes the next write takes.
    fn poll_room(&self, cx: &Context<'_>, wanted: usize) -> Poll<io::Result<usize>> {
        self.end().poll_room(cx).map_ok(|room| self.portion(room.min(wanted)))
    }

    /// With `more`, bytes wait for the next write, for ever if there is none, unless they fill the pipe.
    fn send(&self, bytes: &[u8], more: bool) -> usize {
        self.scheduler.record(bytes);
        let (written, has_room) = self.end().write(bytes);
        if !(more && has_room) {
            let (end, due) = (self.end().clone(), self.scheduler.now() + self.scheduler.delay(LATENCY));
            self.scheduler.schedule(None, due, move || end.deliver(written));
        }
        if let Some(tap) = &self.tap {
            tap.see(bytes, &self.end().connection);
        }
        bytes.len()
    }
}

impl Socket for SimSocket {
    fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        assert!(limit > 0, "a read of nothing would look like the end of the stream");
        self.end().poll_read(cx, buffer, |available| self.portion(available.min(limit)))
    }

    fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8], more: bool) -> Poll<io::Result<usize>> {
        self.poll_room(cx, bytes.len()).map_ok(|len| self.send(&bytes[..len], more))
    }

    fn poll_send_file(&self, cx: &mut Context<'_>, region: &FileRegion) -> Poll<io::Result<usize>> {
        self.poll_room(cx, region.len).map(|len| {
            let mut bytes = vec![0; len?];
            region.file.read_at(region.position, &mut bytes)?;
            Ok(self.send(&bytes, false))
        })
    }

    fn poll_closed(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.end().poll_closed(cx)
    }

    fn release(self: Box<Self>, peer: SocketAddr) -> Accepted {
        Accepted::new(peer, self.descriptor)
    }
}
