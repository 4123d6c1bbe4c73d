//! Quorums in memory, with a driver that does only what it is told, and checks after every step.

use std::collections::{BTreeMap, VecDeque};

use super::*;

pub struct Node {
    pub quorum: Quorum,
    /// What a crash leaves.
    disk: MetadataLog,
    writing: Option<RaftWrite>,
    pub is_cut_off: bool,
    pub is_stalled: bool,
    pub wants_to_vote: bool,
    /// Each with its index and its term.
    proposals: Vec<(u32, Index, u64)>,
}

#[derive(Clone)]
pub struct Packet {
    pub sender: Member,
    pub receiver: RaftId,
    pub message: RaftMessage,
}

/// Nodes are named by their place in `nodes`, which is one less than their id.
pub struct Network {
    pub nodes: Vec<Node>,
    pub packets: VecDeque<Packet>,
    pub acknowledged: Vec<u32>,
    /// The longest image that any node has had.
    chosen: Vec<u8>,
    leaders: BTreeMap<u64, RaftId>,
    serial: u32,
    random: fastrand::Rng,
}

impl Node {
    fn on(disk: MetadataLog, me: Member) -> Self {
        let quorum = Quorum::new(disk.clone(), me).unwrap();
        let (is_cut_off, is_stalled, wants_to_vote) = Default::default();
        Self { quorum, disk, writing: None, is_cut_off, is_stalled, wants_to_vote, proposals: Vec::new() }
    }
}

impl Network {
    /// The first node is about to bootstrap a quorum of the first `voters`.
    pub fn bootstrapping(nodes: i32, voters: i32, seed: u64) -> Self {
        let empty = |id| Node::on(MetadataLog::empty(id as RaftId), member(id));
        let mut nodes: Vec<_> = (1..=nodes).map(empty).collect();
        nodes[0].quorum.bootstrap(Snapshot::first((1..=voters).map(member).collect(), Bytes::new(), 1));
        let (packets, acknowledged, chosen, leaders) = Default::default();
        Self {
            nodes,
            packets,
            acknowledged,
            chosen,
            leaders,
            serial: 100,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// The first node leads.
    pub fn formed(nodes: i32, voters: i32) -> Self {
        let mut network = Self::bootstrapping(nodes, voters, 0);
        network.run(3 * ELECTION_TICKS);
        assert_eq!(network.leader(), Some(0));
        network
    }

    /// The one with the latest term.
    pub fn leader(&self) -> Option<usize> {
        (0..self.nodes.len())
            .filter_map(|node| Some((self.nodes[node].quorum.leader_term()?, node)))
            .max()
            .map(|it| it.1)
    }

    pub fn voters(&self, node: usize) -> Vec<RaftId> {
        self.nodes[node].quorum.members().voters.iter().map(|voter| voter.raft_id).collect()
    }

    pub fn values(&self, node: usize) -> Vec<u32> {
        image_of(self.nodes[node].quorum.log())
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_be_bytes)
            .collect()
    }

    /// Does something to one quorum, and collects what comes of it.
    pub fn act<T>(&mut self, node: usize, action: impl FnOnce(&mut Quorum) -> T) -> T {
        let Node { quorum, disk, writing, proposals, is_cut_off, .. } = &mut self.nodes[node];
        let output = action(quorum);
        for (receiver, message) in quorum.take_messages() {
            assert!(
                message.term <= disk.term() || is_hypothetical(&message),
                "it speaks in a term that it may forget"
            );
            if !*is_cut_off {
                self.packets.push_back(Packet { sender: quorum.me().clone(), receiver, message });
            }
        }
        if quorum.needs_snapshot() {
            compact(quorum, disk);
        }
        if writing.is_none() {
            *writing = quorum.next_write();
        }
        let committed = proposals.extract_if(.., |&mut (_, index, term)| quorum.has_committed(index, term));
        self.acknowledged.extend(committed.map(|(value, ..)| value));
        proposals.retain(|&(_, _, term)| quorum.leader_term() == Some(term));

        if let Some(term) = quorum.leader_term() {
            let me = quorum.me().raft_id;
            assert_eq!(*self.leaders.entry(term).or_insert(me), me, "two lead in term {term}");
        }
        let image = image_of(quorum.log());
        assert!(image.starts_with(&self.chosen) || self.chosen.starts_with(&image), "the log has forked");
        if image.len() > self.chosen.len() {
            self.chosen = image;
        }
        output
    }

    pub fn propose(&mut self, node: usize) -> Option<u32> {
        self.serial += 1;
        let (value, Node { quorum, proposals, .. }) = (self.serial, &mut self.nodes[node]);
        quorum.propose(value.to_be_bytes().to_vec().into()).ok()?;
        proposals.push((value, quorum.proposed_index(), quorum.term()));
        self.act(node, |_| Some(value))
    }

    pub fn deliver(&mut self, Packet { sender, receiver, message }: Packet) {
        let find = |id| self.nodes.iter().position(|node| node.quorum.me().raft_id == id && !node.is_cut_off);
        match (find(sender.raft_id), find(receiver)) {
            (_, Some(to)) => self.act(to, |quorum| quorum.receive(&sender, message, 0)).unwrap(),
            (Some(from), None) => self.act(from, |quorum| quorum.report_unreachable(receiver)),
            (None, None) => {}
        }
    }

    /// Finishes the node's write. False if it had none.
    pub fn sync(&mut self, node: usize) -> bool {
        let Node { disk, writing, is_stalled, .. } = &mut self.nodes[node];
        let Some(write) = writing.take_if(|_| !*is_stalled) else { return false };
        disk.apply_write(write);
        self.nodes[node].quorum.finish_write().unwrap();
        self.act(node, |_| true)
    }

    pub fn refuse_write(&mut self, node: usize) {
        if self.nodes[node].writing.take().is_some() {
            self.nodes[node].proposals.clear();
            self.act(node, Quorum::abandon_write).unwrap();
        }
    }

    pub fn compact(&mut self, node: usize) {
        let Node { quorum, disk, .. } = &mut self.nodes[node];
        compact(quorum, disk);
    }

    /// Cuts the power and starts the node again. A write that was under way is lost, unless it `survives`.
    pub fn crash(&mut self, node: usize, survives: bool) {
        let Node { quorum, disk, writing, .. } = &mut self.nodes[node];
        writing.take().filter(|_| survives).into_iter().for_each(|write| disk.apply_write(write));
        disk.commit_if_sole_voter();
        self.nodes[node] = Node::on(disk.clone(), quorum.me().clone());
        self.act(node, |_| ());
    }

    /// Returns the new disk's Raft id.
    pub fn wipe(&mut self, node: usize) -> RaftId {
        self.serial += 1;
        let raft_id = self.serial.into();
        self.nodes[node] = Node::on(MetadataLog::empty(raft_id), on_disk(node as i32 + 1, raft_id));
        raft_id
    }

    /// A tick if the node wants one, and a fetch from the leader if it has none of its own.
    pub fn tick(&mut self, node: usize) {
        let Node { quorum, is_cut_off, wants_to_vote, .. } = &self.nodes[node];
        let (me, wants_to_vote, has_no_leader) =
            (quorum.me().clone(), *wants_to_vote, quorum.leader().is_none() && !is_cut_off);
        if quorum.timeout_kind().is_some() {
            self.act(node, Quorum::tick);
        }
        if let Some(leader) = self.leader().filter(|&leader| has_no_leader && !self.nodes[leader].is_cut_off)
        {
            self.act(leader, |quorum| quorum.note_observer(&me, wants_to_vote, 0, 0));
        }
    }

    /// Delivers and syncs until there is nothing left to.
    pub fn settle(&mut self) {
        (0..self.nodes.len()).for_each(|node| self.act(node, |_| ()));
        while (0..self.nodes.len()).any(|node| self.sync(node)) || !self.packets.is_empty() {
            while let Some(packet) = self.packets.pop_front() {
                self.deliver(packet);
            }
        }
    }

    /// Lets time pass. Each node misses a few ticks, so that they drift apart.
    pub fn run(&mut self, ticks: u64) {
        for _ in 0..ticks {
            for node in 0..self.nodes.len() {
                self.settle();
                if self.random.u8(..8) > 0 {
                    self.tick(node);
                }
            }
        }
        self.settle();
    }
}

fn compact(quorum: &mut Quorum, disk: &mut MetadataLog) {
    if quorum.can_compact() {
        quorum.compact(quorum.log().commit_index(), image_of(quorum.log()).into());
        disk.clone_from(quorum.log());
    }
}

/// Pre-votes are about a term that has not begun.
fn is_hypothetical(message: &RaftMessage) -> bool {
    use raft::eraftpb::MessageType::{MsgRequestPreVote, MsgRequestPreVoteResponse};
    matches!(message.kind(), Some(MsgRequestPreVote | MsgRequestPreVoteResponse))
}
