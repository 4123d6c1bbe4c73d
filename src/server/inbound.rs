//! Cuts a connection's bytes into frames: one read for many small requests, and no copy of a large one.

use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};

use super::budget::{Budget, Share};
use crate::runtime::{Runtime, Socket};
use crate::wire::{DecodeError, SIZE_PREFIX, frame_size};

/// Reads start small, so that an idle connection holds little, and grow while they come back full.
const MIN_READ: usize = 2 << 10;
const MAX_READ: usize = 64 << 10;
/// A larger frame needs a share of the budget. Smaller ones are bounded by the connection's own limits.
const LARGE_FRAME: usize = 32 << 10;
/// Read beyond a large frame: enough to learn the next one's size, and little to move into its buffer.
const LOOKAHEAD: usize = 256;
/// How much of a large frame one system call may copy.
const MAX_COPY: usize = 1 << 20;
/// While others wait for the budget, a sender that has a share gets this long, and then must keep up this rate.
const PATIENCE: Duration = Duration::from_secs(2);
const MIN_BYTES_PER_SECOND: usize = 1 << 20;

pub struct Inbound {
    buffer: BytesMut,
    max_frame: usize,
    read_size: usize,
    budget: Rc<Budget>,
    /// For the frame at the front of the buffer.
    share: Option<Share>,
    /// Since when that frame has had its share and been incomplete.
    waiting_since: Option<Instant>,
    next_look: Option<Instant>,
}

pub struct Frame {
    pub bytes: Bytes,
    pub share: Option<Share>,
}

impl Inbound {
    pub fn new(max_frame: usize, budget: Rc<Budget>) -> Self {
        Self {
            buffer: BytesMut::new(),
            max_frame,
            read_size: MIN_READ,
            budget,
            share: None,
            waiting_since: None,
            next_look: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// The next frame, if all of it has arrived.
    pub fn peek(&self) -> Result<Option<&[u8]>, DecodeError> {
        Ok(frame_size(&self.buffer, self.max_frame)?.and_then(|size| self.buffer[SIZE_PREFIX..].get(..size)))
    }

    /// Takes the frame of `len` bytes that `peek` showed.
    pub fn take(&mut self, len: usize) -> Frame {
        self.buffer.advance(SIZE_PREFIX);
        let bytes = self.buffer.split_to(len).freeze();
        if len > LARGE_FRAME {
            // Or this connection would hold the large buffer for as long as it lives.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        self.waiting_since = None;
        Frame { bytes, share: self.share.take() }
    }

    /// Ready if an unfinished frame holds memory that others are waiting for, and is coming too slowly.
    pub fn poll_in_the_way(&mut self, cx: &Context<'_>, runtime: &dyn Runtime) -> Poll<()> {
        if !self.share.as_ref().is_some_and(Share::is_granted) {
            return Poll::Pending;
        }
        let now = runtime.now();
        let earned = Duration::from_secs((self.buffer.len() / MIN_BYTES_PER_SECOND) as u64);
        if now - *self.waiting_since.get_or_insert(now) > PATIENCE + earned && self.budget.is_contended() {
            return Poll::Ready(());
        }
        if self.next_look.is_none_or(|look| look <= now) {
            runtime.set_timer(*self.next_look.insert(now + PATIENCE / 2), cx.waker().clone());
        }
        Poll::Pending
    }

    /// Reads once, when `peek` shows nothing. Zero means that the peer has closed its side.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>, socket: &dyn Socket) -> Poll<io::Result<usize>> {
        match frame_size(&self.buffer, self.max_frame) {
            Ok(Some(size)) if size > LARGE_FRAME => {
                ready!(self.share.get_or_insert_with(|| self.budget.claim(size)).poll_granted(cx));
                let wanted = SIZE_PREFIX + size + LOOKAHEAD - self.buffer.len();
                self.buffer.reserve(wanted);
                self.read_size = MIN_READ;
                socket.poll_read(cx, &mut self.buffer, wanted.min(MAX_COPY))
            }
            _ => {
                let count = ready!(socket.poll_read(cx, &mut self.buffer, self.read_size))?;
                if count == self.read_size {
                    self.read_size = (count * 4).min(MAX_READ);
                }
                Poll::Ready(Ok(count))
            }
        }
    }
}
