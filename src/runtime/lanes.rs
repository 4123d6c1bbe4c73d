//! Lanes: one single-producer ring from each core to each other core.
//!
//! A lane is FIFO, and never blocks or drops, because two cores that waited on each other would
//! deadlock. What a full ring cannot take waits in the sender's overflow queue; admission at the
//! sockets is what bounds it.
//!
//! Kafka has no counterpart: its threads share state under locks.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Context;

use atomic_waker::AtomicWaker;
use rtrb::{Consumer, Producer, PushError, RingBuffer};

/// A core's number within its process. Nothing on disk holds one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CoreId(pub usize);

impl fmt::Display for CoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One core's ends of its lanes.
pub struct Lanes<M> {
    core: CoreId,
    cores: usize,
    waker: Arc<Doorbell>,
    outgoing: Vec<RefCell<Outgoing<M>>>,
    incoming: RefCell<Vec<Incoming<M>>>,
}

struct Outgoing<M> {
    ring: Producer<M>,
    overflow: VecDeque<M>,
    flags: Arc<OverflowFlags>,
    receiver: Arc<Doorbell>,
}

struct Incoming<M> {
    ring: Consumer<M>,
    flags: Arc<OverflowFlags>,
    sender: Arc<Doorbell>,
}

/// Wakes one core's receiving task. Like each lane's flags, it has a pair of cache lines to itself: all of them are
/// allocated together, and each is written for every batch of messages.
#[derive(Default)]
#[repr(align(128))]
struct Doorbell(AtomicWaker);

#[derive(Default)]
#[repr(align(128))]
struct OverflowFlags {
    /// Raised by the sender, and lowered by the receiver as it wakes the sender.
    wants_room: AtomicBool,
    /// Whether the sender's overflow queue holds anything.
    has_overflowed: AtomicBool,
}

impl<M> Lanes<M> {
    /// Connects every core to every core, itself included.
    pub fn mesh(cores: usize, capacity: usize) -> Vec<Self> {
        let unconnected = |core| Self {
            core: CoreId(core),
            cores,
            waker: Arc::default(),
            outgoing: Vec::new(),
            incoming: RefCell::default(),
        };
        let mut mesh: Vec<Self> = (0..cores).map(unconnected).collect();
        for from in 0..cores {
            for to in 0..cores {
                let (producer, consumer) = RingBuffer::new(capacity);
                let flags = Arc::<OverflowFlags>::default();
                let sender = mesh[from].waker.clone();
                let receiver = mesh[to].waker.clone();
                let incoming = Incoming { ring: consumer, flags: flags.clone(), sender };
                let outgoing = Outgoing { ring: producer, overflow: VecDeque::new(), flags, receiver };
                mesh[to].incoming.get_mut().push(incoming);
                mesh[from].outgoing.push(RefCell::new(outgoing));
            }
        }
        mesh
    }

    pub fn core(&self) -> CoreId {
        self.core
    }

    pub fn cores(&self) -> usize {
        self.cores
    }

    pub fn send(&self, to: CoreId, message: M) {
        let mut lane = self.outgoing[to.0].borrow_mut();
        lane.overflow.push_back(message);
        lane.flush();
    }

    /// Hands over the messages that have arrived, and wakes the task when there are more.
    pub fn receive(&self, cx: &Context<'_>, deliver: impl FnMut(M)) {
        self.waker.0.register(cx.waker());
        for lane in &self.outgoing {
            lane.borrow_mut().flush();
        }
        self.drain(deliver);
    }

    /// The cores that have sent more than their rings hold. `drain` sees all that the others have sent.
    pub fn overflowing(&self) -> Vec<CoreId> {
        let incoming = self.incoming.borrow();
        (0..self.cores)
            .filter(|&from| incoming[from].flags.has_overflowed.load(Ordering::Acquire))
            .map(CoreId)
            .collect()
    }

    /// Hands over the messages that have arrived, without waiting for the task that calls `receive`.
    pub fn drain(&self, mut deliver: impl FnMut(M)) {
        for lane in self.incoming.borrow_mut().iter_mut() {
            // Only what is there now, so that a fast sender cannot hold this core.
            let waiting = lane.ring.slots();
            std::iter::from_fn(|| lane.ring.pop().ok()).take(waiting).for_each(&mut deliver);
            if waiting > 0 && lane.flags.wants_room.swap(false, Ordering::AcqRel) {
                lane.sender.0.wake();
            }
        }
    }
}

impl<M> Outgoing<M> {
    fn flush(&mut self) {
        if self.overflow.is_empty() {
            return;
        }
        let mut has_fitted = self.fill_ring();
        if !has_fitted {
            // Both ends swap the flag, so either the receiver sees it or the retry sees the room.
            self.flags.wants_room.swap(true, Ordering::AcqRel);
            has_fitted = self.fill_ring();
        }
        if self.flags.has_overflowed.load(Ordering::Relaxed) == has_fitted {
            self.flags.has_overflowed.store(!has_fitted, Ordering::Release);
        }
        self.receiver.0.wake();
    }

    /// Whether everything fitted.
    fn fill_ring(&mut self) -> bool {
        while let Some(message) = self.overflow.pop_front() {
            if let Err(PushError::Full(message)) = self.ring.push(message) {
                self.overflow.push_front(message);
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::task::Poll;

    use futures_lite::future::{block_on, poll_fn};

    use super::*;

    #[test]
    fn tiny_rings_keep_order_while_every_core_floods_every_other() {
        const CORES: usize = 3;
        const EACH: usize = 2000;
        let finished = Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let mesh = Lanes::<(usize, usize)>::mesh(CORES, 2);
        let wakers: Vec<_> = mesh.iter().map(|lanes| lanes.waker.clone()).collect();
        std::thread::scope(|threads| {
            for lanes in mesh {
                let (finished, wakers) = (&finished, &wakers);
                threads.spawn(move || {
                    for n in 0..EACH {
                        (0..CORES).for_each(|to| lanes.send(CoreId(to), (lanes.core().0, n)));
                    }
                    let mut next = [0; CORES];
                    block_on(poll_fn(|cx| {
                        lanes.receive(cx, |(from, n)| {
                            assert_eq!(n, next[from]);
                            next[from] += 1;
                            if next == [EACH; CORES] {
                                finished.fetch_add(1, Ordering::SeqCst);
                                wakers.iter().for_each(|waker| waker.0.wake());
                            }
                        });
                        if finished.load(Ordering::SeqCst) == CORES { Poll::Ready(()) } else { Poll::Pending }
                    }));
                });
            }
        });
    }
}
