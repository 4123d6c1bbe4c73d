//! Cuts a connection's bytes into size-prefixed frames, as Kafka's `NetworkReceive` does. It takes one read
//! for many small requests, and does not copy a large one.

use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};

use super::memory_pool::{MemoryPool, Reservation};
use super::timer::DeadlineTimer;
use crate::runtime::Socket;
use crate::wire::{DecodeError, Decoder, RequestHeader, SIZE_PREFIX, frame_size};

/// Reads start small, so that an idle connection holds little, and grow while they come back full.
const MIN_READ: usize = 2 << 10;
const MAX_READ: usize = 64 << 10;
/// A larger frame needs a reservation in the memory pool. Smaller ones are counted, but never wait.
const LARGE_FRAME: usize = 32 << 10;
/// How far to read beyond a large frame: enough to learn the next frame's size, and little to copy into its
/// buffer.
const LOOKAHEAD: usize = 256;
/// How much of a large frame one system call may copy.
const MAX_COPY: usize = 1 << 20;
/// While others wait for the pool, a sender that holds a reservation may fall this far behind
/// `MIN_BYTES_PER_SECOND`.
const MAX_LAG: Duration = Duration::from_secs(2);
const MIN_BYTES_PER_SECOND: f64 = 1_048_576.0;
/// Time spent waiting for the reservation is deducted from `MAX_LAG`, down to this. Otherwise each silent
/// sender would block the queue for the whole of `MAX_LAG` in turn.
const MIN_LAG: Duration = Duration::from_millis(500);

pub struct FrameReader {
    buffer: BytesMut,
    /// The most that the buffer's allocation has been seen to hold, leaving out large frames.
    allocated: usize,
    max_frame: usize,
    read_size: usize,
    pool: Rc<MemoryPool>,
    /// For the frame at the front of the buffer.
    reservation: Option<Reservation>,
    /// When more of that frame must have arrived, once its reservation is granted.
    read_deadline: Option<ReadDeadline>,
}

struct ReadDeadline {
    max_lag: Duration,
    bytes: usize,
    deadline: Instant,
}

impl ReadDeadline {
    fn new(requested_at: Instant, now: Instant) -> Self {
        let max_lag = MAX_LAG.saturating_sub(now - requested_at).max(MIN_LAG);
        Self { max_lag, bytes: 0, deadline: now + max_lag }
    }

    /// Extends the deadline for the bytes that have arrived, but never beyond `max_lag` from now. Otherwise a
    /// fast start would buy a long silence.
    fn deadline(&mut self, bytes: usize, now: Instant) -> Instant {
        let more = bytes - std::mem::replace(&mut self.bytes, bytes);
        let earned = Duration::from_secs_f64(more as f64 / MIN_BYTES_PER_SECOND);
        self.deadline = (self.deadline + earned).min(now + self.max_lag);
        self.deadline
    }
}

pub struct RequestFrame {
    pub bytes: Bytes,
    pub reservation: Option<Reservation>,
}

impl FrameReader {
    pub fn new(max_frame: usize, pool: Rc<MemoryPool>) -> Self {
        Self {
            buffer: BytesMut::new(),
            allocated: 0,
            max_frame,
            read_size: MIN_READ,
            pool,
            reservation: None,
            read_deadline: None,
        }
    }

    pub fn allow_frames_of(&mut self, bytes: usize) {
        self.max_frame = self.max_frame.max(bytes);
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// What has been read, and not yet taken as a frame.
    pub fn unprocessed(&self) -> &[u8] {
        &self.buffer
    }

    /// Goes on from what the connection's reader on another core left unprocessed.
    pub fn resume(&mut self, unprocessed: BytesMut) {
        debug_assert!(self.is_empty(), "nothing is read before what came earlier");
        (self.allocated, self.buffer) = (unprocessed.capacity(), unprocessed);
    }

    /// Whether the frame at the front has a reservation, or is waiting for one.
    pub fn is_in_large_frame(&self) -> bool {
        self.reservation.is_some()
    }

    pub fn pool(&self) -> &Rc<MemoryPool> {
        &self.pool
    }

    pub fn has_reservation(&self) -> bool {
        self.reservation.as_ref().is_some_and(Reservation::is_granted)
    }

    /// The memory that the reader holds outside the pool.
    pub fn footprint(&self) -> usize {
        if self.has_reservation() { 0 } else { self.allocated }
    }

    /// The part of the footprint that holds unprocessed bytes.
    pub fn unreserved_bytes(&self) -> usize {
        if self.has_reservation() { 0 } else { self.buffer.len() }
    }

    /// Frees the rest of the footprint.
    pub fn shrink(&mut self) {
        if !self.has_reservation() {
            self.buffer = BytesMut::from(&self.buffer[..]);
            (self.allocated, self.read_size) = (self.buffer.len(), MIN_READ);
        }
    }

    /// The next frame, if all of it has arrived.
    pub fn peek(&self) -> Result<Option<&[u8]>, DecodeError> {
        Ok(frame_size(&self.buffer, self.max_frame)?.and_then(|size| self.buffer[SIZE_PREFIX..].get(..size)))
    }

    /// The header of the next frame, if that much has arrived and it is of an ordinary length.
    pub fn peek_header(&self) -> Option<RequestHeader> {
        let start = self.buffer.get(SIZE_PREFIX..self.buffer.len().min(MIN_READ))?;
        RequestHeader::decode(&mut Decoder::new(Bytes::copy_from_slice(start))).ok()
    }

    /// Takes the frame of `len` bytes that `peek` showed.
    pub fn take(&mut self, len: usize) -> RequestFrame {
        debug_assert!(
            self.peek().is_ok_and(|frame| frame.map(<[u8]>::len) == Some(len)),
            "the whole frame has arrived"
        );
        debug_assert!(
            self.reservation.is_none() || len > LARGE_FRAME,
            "only a large frame has a reservation"
        );
        self.buffer.advance(SIZE_PREFIX);
        let bytes = self.buffer.split_to(len).freeze();
        if len > LARGE_FRAME {
            // Copy the remainder out, or this connection would keep the large allocation until it closes.
            self.buffer = BytesMut::from(&self.buffer[..]);
            self.allocated = self.buffer.len();
        }
        self.read_deadline = None;
        RequestFrame { bytes, reservation: self.reservation.take() }
    }

    /// Ready if an unfinished frame holds memory that others are waiting for, and is coming too slowly.
    pub fn poll_too_slow(&mut self, cx: &Context<'_>, timer: &mut DeadlineTimer) -> Poll<()> {
        let Some(reservation) = self.reservation.as_ref().filter(|reservation| reservation.is_granted())
        else {
            return Poll::Pending;
        };
        let now = timer.now();
        let read_deadline =
            self.read_deadline.get_or_insert_with(|| ReadDeadline::new(reservation.requested_at, now));
        ready!(timer.poll_until(cx, read_deadline.deadline(self.buffer.len(), now)));
        if self.pool.is_contended() {
            return Poll::Ready(());
        }
        // Nothing wakes this task when another connection starts to wait for the pool, so check again later.
        let _ = timer.poll_until(cx, now + MIN_LAG);
        Poll::Pending
    }

    /// Reads once, when `peek` shows nothing. Zero means that the peer has closed its side.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        socket: &dyn Socket,
        last_active: Instant,
    ) -> Poll<io::Result<usize>> {
        match frame_size(&self.buffer, self.max_frame) {
            Ok(Some(size)) if size > LARGE_FRAME => {
                ready!(
                    self.reservation
                        .get_or_insert_with(|| self.pool.reserve(size, last_active))
                        .poll_granted(cx)
                );
                let wanted = SIZE_PREFIX + size + LOOKAHEAD - self.buffer.len();
                self.buffer.reserve(wanted);
                self.read_size = MIN_READ;
                socket.poll_read(cx, &mut self.buffer, wanted.min(MAX_COPY))
            }
            _ => {
                let count = ready!(socket.poll_read(cx, &mut self.buffer, self.read_size))?;
                self.allocated = self.allocated.max(self.buffer.capacity());
                if count == self.read_size {
                    self.read_size = (count * 4).min(MAX_READ);
                }
                Poll::Ready(Ok(count))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_extend_the_deadline_up_to_a_limit_and_time_in_the_queue_shortens_it() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut prompt = ReadDeadline::new(start, start);
        assert_eq!(prompt.deadline(50 << 20, start), start + MAX_LAG);
        assert_eq!(prompt.deadline(51 << 20, start + 2 * second), start + MAX_LAG + second);
        let late = start + 60 * second;
        assert_eq!(ReadDeadline::new(start, late).deadline(1 << 20, late), late + MIN_LAG);
    }
}
