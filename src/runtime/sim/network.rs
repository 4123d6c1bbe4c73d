//! Hosts, listeners, and the connections between them.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::link::{End, Link, SimSocket};
use super::scheduler::{ProcessId, Scheduler};
use crate::runtime::{Accepted, Listener, Socket};

const FIRST_EPHEMERAL_PORT: u16 = 32768;
/// How many bytes one direction of a connection holds before its writer must wait.
const BUFFER_SIZES: [usize; 4] = [100, 1000, 16 << 10, 256 << 10];

#[derive(Clone, Copy)]
pub struct Endpoint {
    pub process: ProcessId,
    pub ip: IpAddr,
}

pub struct Network {
    scheduler: Rc<Scheduler>,
    hosts: RefCell<BTreeMap<String, IpAddr>>,
    listeners: RefCell<BTreeMap<SocketAddr, Backlog>>,
    connections: RefCell<Vec<([ProcessId; 2], Link)>>,
}

struct Backlog {
    owner: ProcessId,
    waiting: VecDeque<Accepted>,
    acceptor: Option<Waker>,
}

impl Network {
    pub fn new(scheduler: Rc<Scheduler>) -> Self {
        let (hosts, listeners, connections) = Default::default();
        Self { scheduler, hosts, listeners, connections }
    }

    pub fn add_host(&self, name: &str) -> IpAddr {
        let mut hosts = self.hosts.borrow_mut();
        let unused = Ipv4Addr::new(10, 0, 0, hosts.len() as u8 + 1);
        *hosts.entry(name.to_owned()).or_insert(unused.into())
    }

    /// A host has one address, so only the port of `address` decides who can connect.
    pub fn listen(self: &Rc<Self>, at: Endpoint, mut address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        let mut listeners = self.listeners.borrow_mut();
        let is_free = |port: &u16| !listeners.contains_key(&SocketAddr::new(at.ip, *port));
        let port = match address.port() {
            0 => (FIRST_EPHEMERAL_PORT..).find(is_free),
            port => Some(port).filter(is_free),
        };
        address.set_port(port.ok_or(io::ErrorKind::AddrInUse)?);
        let key = SocketAddr::new(at.ip, address.port());
        listeners.insert(key, Backlog { owner: at.process, waiting: VecDeque::new(), acceptor: None });
        Ok(Box::new(SimListener { network: self.clone(), owner: at.process, key, address }))
    }

    pub fn connect(&self, from: Endpoint, host: &str, port: u16) -> io::Result<Box<dyn Socket>> {
        let address = SocketAddr::new(self.resolve(from, host)?, port);
        let mut listeners = self.listeners.borrow_mut();
        let backlog = listeners.get_mut(&address).ok_or(io::ErrorKind::ConnectionRefused)?;

        let buffer_size = || BUFFER_SIZES[self.scheduler.random(..BUFFER_SIZES.len() as u64) as usize];
        let (link, [ours, theirs]) = Link::new([buffer_size(), buffer_size()]);
        let mut connections = self.connections.borrow_mut();
        connections.retain(|(_, link)| link.is_open());
        connections.push(([from.process, backlog.owner], link));

        let port = self.scheduler.random(u64::from(FIRST_EPHEMERAL_PORT)..1 << 16) as u16;
        backlog
            .waiting
            .push_back(Accepted { peer: SocketAddr::new(from.ip, port), handle: Box::new(theirs) });
        backlog.acceptor.take().into_iter().for_each(Waker::wake);
        Ok(Box::new(SimSocket::new(self.scheduler.clone(), ours)))
    }

    pub fn adopt(&self, accepted: Accepted) -> Box<dyn Socket> {
        let end = accepted.handle.downcast::<End>().expect("accepted by the simulator");
        Box::new(SimSocket::new(self.scheduler.clone(), *end))
    }

    /// Closes a process's listeners and resets its connections.
    pub fn disconnect(&self, process: ProcessId) {
        self.links_of(process).iter().for_each(Link::reset);
        self.listeners.borrow_mut().retain(|_, backlog| backlog.owner != process);
    }

    pub fn reset_one(&self, process: ProcessId) {
        let links = self.links_of(process);
        if !links.is_empty() {
            links[self.scheduler.random(..links.len() as u64) as usize].reset();
        }
    }

    fn links_of(&self, process: ProcessId) -> Vec<Link> {
        let connections = self.connections.borrow();
        let open = connections.iter().filter(|(owners, link)| owners.contains(&process) && link.is_open());
        open.map(|(_, link)| link.clone()).collect()
    }

    fn resolve(&self, from: Endpoint, host: &str) -> io::Result<IpAddr> {
        match host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => Ok(from.ip),
            Ok(ip) => Ok(ip),
            Err(_) if host == "localhost" => Ok(from.ip),
            Err(_) => self.hosts.borrow().get(host).copied().ok_or(io::ErrorKind::NotFound.into()),
        }
    }
}

struct SimListener {
    network: Rc<Network>,
    owner: ProcessId,
    key: SocketAddr,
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
        let is_ours = |key: &SocketAddr, backlog: &Backlog| *key == self.key && backlog.owner == self.owner;
        self.network.listeners.borrow_mut().retain(|key, backlog| !is_ours(key, backlog));
    }
}
