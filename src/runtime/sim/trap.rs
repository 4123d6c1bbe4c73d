//! Catches chosen requests on their way, so that a fault can strike at a chosen moment.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};

use bytes::{Bytes, BytesMut};
use futures_lite::future::poll_fn;

use super::connection::{Hold, Side, SimConnection};
use super::network::Host;

const SIZE_PREFIX: usize = 4;

/// A request that has been written whole.
#[derive(Clone)]
pub struct Sent {
    pub from: Host,
    pub to: Host,
    pub port: u16,
    /// The request with its size prefix.
    pub frame: Bytes,
}

pub struct Caught {
    pub request: Sent,
    pub connection: SimConnection,
    /// Until this is dropped the request does not arrive, nor any after it on its connection.
    pub held: Hold,
}

/// Catches every request that it wants, and lets those that nobody took go on when it is dropped.
pub struct Trap {
    wants: Box<dyn Fn(&Sent) -> bool>,
    caught: RefCell<VecDeque<Caught>>,
    waiting: RefCell<Option<Waker>>,
}

#[derive(Default)]
pub struct Traps(RefCell<Vec<Weak<Trap>>>);

/// Cuts what a socket writes into requests, and shows them to the traps.
pub struct Tap {
    traps: Rc<Traps>,
    route: Sent,
    unframed: RefCell<BytesMut>,
}

impl Trap {
    pub async fn next(&self) -> Caught {
        let next = poll_fn(|cx| {
            self.waiting.replace(Some(cx.waker().clone()));
            self.caught.borrow_mut().pop_front().map_or(Poll::Pending, Poll::Ready)
        });
        next.await
    }

    fn catch(&self, request: Sent, connection: &SimConnection) {
        let caught =
            Caught { request, connection: connection.clone(), held: connection.end(Side::Caller).hold() };
        self.caught.borrow_mut().push_back(caught);
        self.waiting.take().into_iter().for_each(Waker::wake);
    }
}

impl Traps {
    pub fn set(&self, wants: impl Fn(&Sent) -> bool + 'static) -> Rc<Trap> {
        let (caught, waiting) = Default::default();
        let trap = Rc::new(Trap { wants: Box::new(wants), caught, waiting });
        self.0.borrow_mut().push(Rc::downgrade(&trap));
        trap
    }

    /// The oldest trap that wants `request`.
    fn find(&self, request: &Sent) -> Option<Rc<Trap>> {
        self.0.borrow_mut().retain(|trap| trap.strong_count() > 0);
        self.0.borrow().iter().filter_map(Weak::upgrade).find(|trap| (trap.wants)(request))
    }
}

impl Tap {
    pub fn new(traps: Rc<Traps>, from: Host, to: Host, port: u16) -> Self {
        Self { traps, route: Sent { from, to, port, frame: Bytes::new() }, unframed: RefCell::default() }
    }

    pub fn see(&self, bytes: &[u8], connection: &SimConnection) {
        let mut unframed = self.unframed.borrow_mut();
        unframed.extend_from_slice(bytes);
        while let Some(len) =
            unframed.first_chunk().map(|size| SIZE_PREFIX + u32::from_be_bytes(*size) as usize)
            && len <= unframed.len()
        {
            let request = Sent { frame: unframed.split_to(len).freeze(), ..self.route.clone() };
            if let Some(trap) = self.traps.find(&request) {
                trap.catch(request, connection);
            }
        }
    }
}
