//! Hosts, listeners, the connections between them, and what keeps hosts apart.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slab::Slab;
use smol_str::SmolStr;

use super::connection::{ConnectionEnd, Hold, Side, SimConnection};
use super::name_service::NameService;
use super::scheduler::{ProcessId, SimScheduler};
use super::socket::{Descriptor, SimSocket};
use super::trap::{Sent, Tap, Traps};
use crate::runtime::{Accepted, Listener, Socket};

const FIRST_EPHEMERAL_PORT: u16 = 32768;
/// How many bytes one direction of a connection holds before its writer must wait.
const BUFFER_SIZES: [usize; 4] = [100, 1000, 16 << 10, 256 << 10];
/// How long the connection that repeats a request stays open.
const REPEAT_LINGER: Duration = Duration::from_millis(200);

pub type Host = SmolStr;

#[derive(Clone)]
pub struct SocketEnd {
    pub process: ProcessId,
    pub host: Host,
}

/// How a path between two hosts is cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NetworkCut {
    /// Packets vanish. TCP sends them again, so they arrive once the cut has healed.
    Silent,
    /// A firewall resets connections and refuses new ones, as if nothing were listening.
    Refusing,
    /// A firewall refuses the new connections that one host makes to the other, and lets all else pass.
    Inbound,
}

/// Heals when it is dropped.
#[must_use]
pub struct Cut {
    network: Rc<Network>,
    key: usize,
    _holds: Vec<Hold>,
}

pub struct Network {
    scheduler: Rc<SimScheduler>,
    pub traps: Rc<Traps>,
    pub name_service: Rc<NameService>,
    hosts: RefCell<BTreeMap<Host, IpAddr>>,
    switched_off: RefCell<BTreeSet<Host>>,
    cuts: RefCell<Slab<(Host, Host, NetworkCut)>>,
    listeners: RefCell<BTreeMap<(Host, u16), Backlog>>,
    /// Both ends of each connection, each with its owner and its peer's host.
    ends: RefCell<Vec<(SocketEnd, Host, ConnectionEnd)>>,
}

struct Backlog {
    owner: SocketEnd,
    waiting: VecDeque<Accepted>,
    acceptor: Option<Waker>,
}

impl Network {
    pub fn new(scheduler: Rc<SimScheduler>) -> Self {
        let (traps, name_service, hosts, switched_off, cuts, listeners, ends) = Default::default();
        Self { scheduler, traps, name_service, hosts, switched_off, cuts, listeners, ends }
    }

    /// Gives a host its address, if it has none, and switches it on.
    pub fn add_host(&self, name: &str) {
        let mut hosts = self.hosts.borrow_mut();
        let unused = Ipv4Addr::new(10, 0, 0, hosts.len() as u8 + 1);
        hosts.entry(name.into()).or_insert(unused.into());
        self.switched_off.borrow_mut().remove(name);
    }

    /// A host has one address, so only the port of `address` decides who can connect.
    pub fn listen(self: &Rc<Self>, at: &SocketEnd, mut address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        let mut listeners = self.listeners.borrow_mut();
        let is_free = |port: &u16| !listeners.contains_key(&(at.host.clone(), *port));
        let port = match address.port() {
            0 => (FIRST_EPHEMERAL_PORT..).find(is_free),
            port => Some(port).filter(is_free),
        };
        address.set_port(port.ok_or(io::ErrorKind::AddrInUse)?);
        let key = (at.host.clone(), address.port());
        listeners
            .insert(key.clone(), Backlog { owner: at.clone(), waiting: VecDeque::new(), acceptor: None });
        Ok(Box::new(SimListener { network: self.clone(), owner: at.process, key, address }))
    }

    /// Fails with `TimedOut` if the attempt meets silence.
    pub fn connect(&self, from: &SocketEnd, address: SocketAddr) -> io::Result<Box<dyn Socket>> {
        let (to, port) = (self.host_at(&from.host, address.ip())?, address.port());
        let buffer_size = || BUFFER_SIZES[self.scheduler.random(..BUFFER_SIZES.len() as u64) as usize];
        let end = self.open(&from.host, &to, port, [buffer_size(), buffer_size()])?;
        self.ends.borrow_mut().push((from.clone(), to.clone(), end.clone()));
        let tap = Some(Tap::new(self.traps.clone(), from.host.clone(), to, port));
        Ok(Box::new(SimSocket { scheduler: self.scheduler.clone(), descriptor: Descriptor(end), tap }))
    }

    pub fn adopt(&self, accepted: Accepted) -> Box<dyn Socket> {
        let descriptor = *accepted.handle.downcast().expect("accepted by the simulator");
        Box::new(SimSocket { scheduler: self.scheduler.clone(), descriptor, tap: None })
    }

    pub fn repeat(&self, request: &Sent) {
        if let Ok(end) = self.open(&request.from, &request.to, request.port, [usize::MAX; 2]) {
            end.deliver(end.write(&request.frame).0);
            self.scheduler.schedule(None, self.scheduler.now() + REPEAT_LINGER, move || end.close());
        }
    }

    /// Closes a process's listeners and connections. What it had written may still arrive.
    pub fn disconnect(&self, process: ProcessId) {
        for end in self.ends_where(|owner, _| owner.process == process) {
            // The kernel resets only a connection with bytes that the process has not read.
            if end.has_unread() && !end.connection.is_held() && self.scheduler.one_in(2) {
                end.connection.reset()
            } else {
                end.close()
            }
        }
        self.listeners.borrow_mut().retain(|_, backlog| backlog.owner.process != process);
    }

    /// The host answers nothing until it is added again, and its peers never hear of their connections' end.
    pub fn switch_off(&self, host: &Host) {
        self.ends_where(|owner, _| owner.host == *host).iter().for_each(|end| end.connection.sever());
        self.switched_off.borrow_mut().insert(host.clone());
    }

    pub fn cut(self: &Rc<Self>, from: &str, to: &str, barrier: NetworkCut) -> Cut {
        let ends =
            self.ends_where(|owner, peer| owner.host == from && peer == to && barrier != NetworkCut::Inbound);
        if barrier == NetworkCut::Refusing {
            ends.iter().for_each(|end| end.connection.reset());
        }
        let key = self.cuts.borrow_mut().insert((from.into(), to.into(), barrier));
        Cut { network: self.clone(), key, _holds: ends.iter().map(ConnectionEnd::hold).collect() }
    }

    pub fn reset_one(&self, process: ProcessId) {
        let ends = self.ends_where(|owner, _| owner.process == process);
        if !ends.is_empty() {
            ends[self.scheduler.random(..ends.len() as u64) as usize].connection.reset();
        }
    }

    /// Queues a new connection at a listener, and returns the caller's end.
    fn open(&self, from: &Host, to: &Host, port: u16, capacities: [usize; 2]) -> io::Result<ConnectionEnd> {
        match self.barrier(from, to) {
            Some(NetworkCut::Silent) => return Err(io::ErrorKind::TimedOut.into()),
            Some(NetworkCut::Refusing | NetworkCut::Inbound) => {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            None => {}
        }
        let mut listeners = self.listeners.borrow_mut();
        let backlog = listeners.get_mut(&(to.clone(), port)).ok_or(io::ErrorKind::ConnectionRefused)?;
        let connection = SimConnection::new(capacities);
        let mut ends = self.ends.borrow_mut();
        ends.retain(|(.., end)| end.connection.is_open());
        ends.push((backlog.owner.clone(), from.clone(), connection.end(Side::Server)));

        let port = self.scheduler.random(u64::from(FIRST_EPHEMERAL_PORT)..1 << 16) as u16;
        let peer = SocketAddr::new(self.hosts.borrow()[from], port);
        backlog.waiting.push_back(Accepted::new(peer, Descriptor(connection.end(Side::Server))));
        backlog.acceptor.take().into_iter().for_each(Waker::wake);
        Ok(connection.end(Side::Caller))
    }

    /// A handshake needs both directions.
    fn barrier(&self, one: &Host, other: &Host) -> Option<NetworkCut> {
        let cuts = self.cuts.borrow();
        let mut between = cuts.iter().filter(|(_, (a, b, barrier))| {
            (a, b) == (one, other) || (b, a) == (one, other) && *barrier != NetworkCut::Inbound
        });
        let cut = between.next().map(|(_, (.., barrier))| *barrier);
        cut.or(self.switched_off.borrow().contains(other).then_some(NetworkCut::Silent))
    }

    fn ends_where(&self, is_wanted: impl Fn(&SocketEnd, &Host) -> bool) -> Vec<ConnectionEnd> {
        let ends = self.ends.borrow();
        let open =
            ends.iter().filter(|(owner, peer, end)| is_wanted(owner, peer) && end.connection.is_open());
        open.map(|(.., end)| end.clone()).collect()
    }

    pub fn address_of(&self, name: &str) -> io::Result<IpAddr> {
        let own = (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into());
        own.or_else(|| self.hosts.borrow().get(name).copied()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn host_at(&self, from: &Host, ip: IpAddr) -> io::Result<Host> {
        if ip.is_loopback() {
            return Ok(from.clone());
        }
        let hosts = self.hosts.borrow();
        let found = hosts.iter().find(|(_, address)| **address == ip);
        found.map(|(host, _)| host.clone()).ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        self.network.cuts.borrow_mut().remove(self.key);
    }
}

struct SimListener {
    network: Rc<Network>,
    owner: ProcessId,
    key: (Host, u16),
    address: SocketAddr,
}

impl Listener for SimListener {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<Accepted>> {
        let mut listeners = self.network.listeners.borrow_mut();
        let backlog = listeners.get_mut(&self.key).expect("a killed process does not accept");
        backlog.acceptor = Some(cx.waker().clone());
        backlog.waiting.pop_front().map_or(Poll::Pending, |accepted| Poll::Ready(Ok(accepted)))
    }

    fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for SimListener {
    /// After a kill, the port may already belong to the next process.
    fn drop(&mut self) {
        let mut listeners = self.network.listeners.borrow_mut();
        listeners.retain(|key, backlog| *key != self.key || backlog.owner.process != self.owner);
    }
}
