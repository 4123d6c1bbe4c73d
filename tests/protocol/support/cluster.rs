//! Several nodes: Millrace processes of the test's own, or the three at `MILLRACE_TEST_CLUSTER`.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::net::{SocketAddr, ToSocketAddrs};

use super::broker::{external, identify};
use super::*;

/// The id of the controller in [`Cluster::isolated`].
pub const CONTROLLER: i32 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Roles {
    Broker,
    Controller,
    Both,
}

enum Node {
    Stopped(Stopped),
    Running(Millrace),
    Paused(Millrace),
    External(SocketAddr),
}

pub struct Cluster {
    pub implementation: Implementation,
    nodes: BTreeMap<i32, (Roles, Node)>,
    voters: String,
}

impl Stopped {
    /// A node that has yet to be told of its quorum. Neighbours differ in their number of cores.
    pub fn member(id: i32, roles: Roles) -> Self {
        let node = Self::new().file(Some(include_str!("../../cluster.properties")));
        let broker = format!("PLAINTEXT://{}", node.address());
        let controller = format!("CONTROLLER://{}", node.controller_address());
        let (roles, listeners) = match roles {
            Roles::Broker => ("broker", broker),
            Roles::Controller => ("controller", controller),
            Roles::Both => ("broker,controller", format!("{broker},{controller}")),
        };
        node.unset("controller.quorum.voters")
            .set("node.id", id)
            .set("process.roles", roles)
            .set("listeners", listeners)
            .set("broker.rack", format!("rack-{id}"))
            .set("millrace.cores", 2 + id % 2)
    }
}

/// Setting up.
impl Cluster {
    /// Nodes 1 to 3, serving. Other tests may share them, so a test touches only names from [`unique`].
    pub fn healthy() -> Self {
        let Some(address) = external("MILLRACE_TEST_CLUSTER") else { return Self::combined().started() };
        let brokers = Client::connect(address).call(&metadata_request(&[], false)).brokers;
        let nodes = brokers.into_iter().map(|broker| {
            let mut addresses = (broker.host.as_str(), broker.port as u16).to_socket_addrs().unwrap();
            (broker.node_id.0, (Roles::Both, Node::External(addresses.next().unwrap())))
        });
        Self { implementation: identify(address), nodes: nodes.collect(), voters: String::new() }
    }

    /// Nodes 1 to 3, each with both roles.
    pub fn combined() -> Self {
        Self::of([1, 2, 3].map(|id| (id, Roles::Both)))
    }

    /// Brokers 1 to `brokers` and one [`CONTROLLER`], so that there is a quorum whichever brokers stop.
    pub fn isolated(brokers: i32) -> Self {
        Self::of((1..=brokers).map(|id| (id, Roles::Broker)).chain([(CONTROLLER, Roles::Controller)]))
    }

    /// Stopped nodes, whose controllers are the voters.
    pub fn of(plan: impl IntoIterator<Item = (i32, Roles)>) -> Self {
        let nodes =
            plan.into_iter().map(|(id, roles)| (id, (roles, Node::Stopped(Stopped::member(id, roles)))));
        let mut cluster =
            Self { implementation: Implementation::Millrace, nodes: nodes.collect(), voters: String::new() };
        let controllers = cluster.nodes.iter().filter(|(_, (roles, _))| *roles != Roles::Broker);
        let voters = cluster.voter_list(controllers.map(|(&id, _)| id));
        cluster.voters = voters.clone();
        cluster.set("controller.quorum.voters", voters)
    }

    pub fn voter_list(&self, ids: impl IntoIterator<Item = i32>) -> String {
        let voter = |id| format!("{id}@{}", self.node(id).controller_address());
        ids.into_iter().map(voter).collect::<Vec<_>>().join(",")
    }

    /// A node that knows the first voters, but is not yet one of the cluster's.
    pub fn newcomer(&self, id: i32, roles: Roles) -> Stopped {
        Stopped::member(id, roles).set("controller.quorum.voters", &self.voters)
    }

    pub fn add(&mut self, id: i32, roles: Roles, node: Stopped) {
        assert!(self.nodes.insert(id, (roles, Node::Stopped(node))).is_none());
    }

    pub fn set(self, key: &str, value: impl ToString) -> Self {
        self.each(|_, node| node.set(key, value.to_string()))
    }

    pub fn each(mut self, change: impl Fn(i32, Stopped) -> Stopped) -> Self {
        for id in self.all() {
            self.configure(id, |node| change(id, node));
        }
        self
    }

    #[track_caller]
    pub fn configure(&mut self, id: i32, change: impl FnOnce(Stopped) -> Stopped) {
        self.change(id, |node| Node::Stopped(change(node.stopped())));
    }

    #[track_caller]
    pub fn started(mut self) -> Self {
        self.start(&self.all());
        self
    }
}

/// Starting and stopping.
impl Cluster {
    /// Starts these nodes, and waits until every running broker lists those that are brokers.
    #[track_caller]
    pub fn start(&mut self, ids: &[i32]) {
        ids.iter().for_each(|&id| self.launch(id));
        let brokers: Vec<i32> = self.brokers().into_iter().filter(|id| ids.contains(id)).collect();
        for id in &brokers {
            let (_, Node::Running(millrace)) = self.nodes.get_mut(id).unwrap() else { unreachable!() };
            millrace.await_serving();
        }
        self.await_all(|client| brokers.iter().all(|id| client.broker_ids().contains(id)), true);
    }

    pub fn launch(&mut self, id: i32) {
        self.change(id, |node| Node::Running(node.stopped().launch()));
    }

    pub fn kill(&mut self, id: i32) {
        self.change(id, |node| Node::Stopped(node.process().kill()));
    }

    pub fn terminate(&mut self, id: i32) {
        self.change(id, |node| Node::Stopped(node.process().terminate()));
    }

    pub fn pause(&mut self, id: i32) {
        self.process(id).pause();
        self.change(id, |node| Node::Paused(node.process()));
    }

    pub fn resume(&mut self, id: i32) {
        self.process(id).resume();
        self.change(id, |node| Node::Running(node.process()));
    }

    /// Gives a stopped node an empty disk.
    pub fn wipe(&mut self, id: i32) {
        self.configure(id, |node| {
            fs::remove_dir_all(node.data()).unwrap();
            node
        });
    }

    #[track_caller]
    fn change(&mut self, id: i32, change: impl FnOnce(Node) -> Node) {
        let (roles, node) = self.nodes.remove(&id).expect("the node should exist");
        self.nodes.insert(id, (roles, change(node)));
    }
}

/// Reaching the nodes.
impl Cluster {
    fn all(&self) -> Vec<i32> {
        self.nodes.keys().copied().collect()
    }

    /// The brokers whose processes run.
    pub fn brokers(&self) -> Vec<i32> {
        let serves = |id: &i32| {
            matches!(self.nodes[id], (Roles::Broker | Roles::Both, Node::Running(_) | Node::External(_)))
        };
        self.all().into_iter().filter(serves).collect()
    }

    pub fn brokers_but(&self, id: i32) -> Vec<i32> {
        self.brokers().into_iter().filter(|&other| other != id).collect()
    }

    pub fn address(&self, id: i32) -> SocketAddr {
        match self.nodes[&id].1 {
            Node::External(address) => address,
            _ => self.node(id).address(),
        }
    }

    pub fn client(&self, id: i32) -> Client {
        Client::connect(self.address(id))
    }

    pub fn any(&self) -> Client {
        self.client(self.brokers()[0])
    }

    /// A node's files and settings, whether or not it runs.
    pub fn node(&self, id: i32) -> &Stopped {
        match &self.nodes[&id].1 {
            Node::Stopped(node) => node,
            _ => &self.process(id).node,
        }
    }

    pub fn process(&self, id: i32) -> &Millrace {
        match &self.nodes[&id].1 {
            Node::Running(millrace) | Node::Paused(millrace) => millrace,
            _ => panic!("node {id} should be a process of this test"),
        }
    }

    /// Waits until every running broker gives this answer.
    #[track_caller]
    pub fn await_all<T: PartialEq<U> + Debug, U: Debug + Clone>(
        &self,
        ask: impl Fn(&mut Client) -> T,
        expected: U,
    ) {
        for id in self.brokers() {
            let mut client = self.client(id);
            eventually_eq(|| ask(&mut client), expected.clone());
        }
    }
}

impl Node {
    fn stopped(self) -> Stopped {
        let Self::Stopped(node) = self else { panic!("the node should be stopped") };
        node
    }

    fn process(self) -> Millrace {
        let (Self::Running(millrace) | Self::Paused(millrace)) = self else { panic!("the node should run") };
        millrace
    }
}
