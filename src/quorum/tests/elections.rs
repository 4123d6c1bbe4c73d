use raft::eraftpb::MessageType::{self, MsgRequestVote, MsgRequestVoteResponse};

use super::*;

/// Long enough for any election.
const A_WHILE: u64 = 6 * ELECTION_TICKS;

pub fn message(kind: MessageType, term: u64) -> RaftMessage {
    let mut numbered = (0..).map(|kind| RaftMessage { kind, term, ..RaftMessage::default() });
    numbered.find(|message| message.kind() == Some(kind)).unwrap()
}

#[test]
fn an_entry_is_acknowledged_only_when_a_majority_has_synced_it() {
    let mut network = Network::formed(3, 3);
    (network.nodes[1].is_stalled, network.nodes[2].is_stalled) = (true, true);
    let value = network.propose(0).unwrap();
    network.run(3);
    assert_eq!((network.acknowledged.len(), network.values(0)), (0, vec![]));
    network.nodes[2].is_stalled = false;
    network.settle();
    assert_eq!((&network.acknowledged, network.values(2)), (&vec![value], vec![value]));
}

#[test]
fn a_vote_is_told_only_once_it_is_durable_and_binds_after_a_crash() {
    let mut network = Network::formed(3, 3);
    let ask = |network: &mut Network, candidate| {
        let request = RaftMessage { index: 9, log_term: 8, is_transfer: true, ..message(MsgRequestVote, 9) };
        network.act(2, |quorum| quorum.receive(&member(candidate), request, 0)).unwrap();
    };
    let answers = |network: &mut Network| -> Vec<_> {
        let votes = network.packets.drain(..).filter(|it| it.message.kind() == Some(MsgRequestVoteResponse));
        votes.map(|vote| (vote.receiver, !vote.message.is_rejection)).collect()
    };
    ask(&mut network, 1);
    network.crash(2, false);
    assert_eq!(answers(&mut network), []);
    ask(&mut network, 2);
    network.sync(2);
    assert_eq!(answers(&mut network), [(2, true)]);
    network.crash(2, false);
    ask(&mut network, 1);
    assert_eq!(answers(&mut network), [(1, false)]);
}

#[test]
fn a_leader_that_is_cut_off_stands_down_and_its_proposal_is_dropped() {
    let mut network = Network::formed(3, 3);
    network.nodes[0].is_cut_off = true;
    network.propose(0).unwrap();
    network.run(A_WHILE);
    assert_eq!(network.nodes[0].quorum.leader_term(), None);
    let leader = network.leader().unwrap();
    let (term, kept) = (network.nodes[leader].quorum.term(), network.propose(leader).unwrap());
    network.nodes[0].is_cut_off = false;
    network.run(A_WHILE);
    assert_eq!((network.values(0), &network.acknowledged), (vec![kept], &vec![kept]));
    assert_eq!(
        network.nodes[leader].quorum.leader_term(),
        Some(term),
        "the returning node forced an election"
    );
}

#[test]
fn a_new_leader_takes_no_proposal_until_it_has_committed_in_its_term() {
    let mut network = Network::formed(3, 3);
    network.act(0, Quorum::transfer_leadership);
    let elected = loop {
        let packet = network.packets.pop_front().unwrap();
        network.deliver(packet);
        if let Some(node) = (1..3).find(|&node| network.nodes[node].quorum.is_leader()) {
            break node;
        }
        while (0..3).any(|node| network.sync(node)) {}
    };
    assert_eq!(network.propose(elected), None);
    network.settle();
    assert!(network.propose(elected).is_some());
}

#[test]
fn evidence_of_the_leaders_death_ends_its_lease() {
    for has_evidence in [false, true] {
        let mut network = Network::formed(3, 3);
        network.nodes[0].is_cut_off = true;
        if has_evidence {
            (1..3).for_each(|node| network.act(node, |quorum| quorum.lose_contact(1)));
            assert_eq!(network.nodes[1].quorum.timeout_kind(), Some(TimeoutKind::FastElection));
        }
        (0..ELECTION_TICKS).for_each(|_| network.tick(1));
        network.settle();
        assert_eq!(network.leader() == Some(1), has_evidence);
    }
}

#[test]
fn a_leader_that_knows_its_majority_is_down_decides_nothing_more() {
    for is_refused_again in [true, false] {
        let mut network = Network::formed(3, 3);
        (network.nodes[1].is_cut_off, network.nodes[2].is_cut_off) = (true, true);
        network.act(0, |quorum| quorum.report_down(2));
        assert!(network.propose(0).is_some());
        network.act(0, |quorum| quorum.report_down(3));
        if is_refused_again {
            network.act(0, |quorum| quorum.report_down(2));
        } else {
            (0..2).for_each(|_| network.tick(0));
        }
        assert_eq!(network.propose(0), None);
    }
}

#[test]
fn a_leader_stays_if_one_voter_is_lost_just_after_another_has_come_back() {
    let mut network = Network::formed(3, 3);
    let term = network.nodes[0].quorum.leader_term();
    network.act(0, |quorum| quorum.report_down(2));
    network.crash(1, true);
    network.nodes[2].is_cut_off = true;
    network.act(0, |quorum| quorum.report_down(3));
    network.run(A_WHILE);
    assert_eq!(network.nodes[0].quorum.leader_term(), term);
}

#[test]
fn a_leadership_transfer_takes_no_time_and_skips_a_voter_that_is_down() {
    for (down, successor) in [(1, 2), (2, 1)] {
        let mut network = Network::formed(3, 3);
        network.nodes[down].is_cut_off = true;
        network.act(0, |quorum| quorum.lose_contact(down as RaftId + 1));
        let value = network.propose(0).unwrap();
        assert!(network.act(0, Quorum::transfer_leadership));
        network.settle();
        assert_eq!((network.leader(), network.values(successor)), (Some(successor), vec![value]));
    }
    assert!(!Network::formed(1, 1).act(0, Quorum::transfer_leadership));
}

#[test]
fn a_leader_stays_with_a_slow_disk_and_resigns_with_a_stuck_one() {
    let mut network = Network::formed(3, 3);
    network.nodes[0].is_stalled = true;
    let value = network.propose(0).unwrap();
    network.run(ELECTION_TICKS * 3 / 2);
    assert_eq!(network.leader(), Some(0));
    network.run(A_WHILE);
    assert!(matches!(network.leader(), Some(1 | 2)));
    network.nodes[0].is_stalled = false;
    network.run(A_WHILE);
    assert_eq!(network.values(0), [value]);
}

#[test]
fn a_leader_whose_write_is_refused_leaves_the_quorum_to_the_others() {
    let mut network = Network::formed(3, 3);
    network.propose(0).unwrap();
    network.refuse_write(0);
    network.run(A_WHILE);
    let leader = network.leader().filter(|&leader| leader != 0).unwrap();
    network.propose(leader).unwrap();
    network.run(2);
    assert_eq!(network.values(0), network.values(leader));
}

#[test]
fn a_follower_that_missed_compacted_entries_is_sent_a_snapshot() {
    let mut network = Network::formed(3, 3);
    network.nodes[2].is_cut_off = true;
    let values: Vec<_> = (0..5).filter_map(|_| network.propose(0)).collect();
    network.settle();
    network.compact(0);
    network.nodes[2].is_cut_off = false;
    network.run(ELECTION_TICKS);
    network.crash(2, false);
    assert_eq!(network.values(2), values);
}

#[test]
fn a_snapshot_that_is_lost_without_a_word_is_sent_again() {
    let mut network = Network::formed(3, 3);
    network.nodes[2].is_cut_off = true;
    let value = network.propose(0).unwrap();
    network.settle();
    network.compact(0);
    network.nodes[2].is_cut_off = false;
    network.tick(0);
    while let Some(packet) = network.packets.pop_front_if(|packet| packet.message.snapshot.is_none()) {
        network.deliver(packet);
    }
    assert!(network.packets.drain(..).any(|packet| packet.message.snapshot.is_some()));
    network.run(A_WHILE);
    assert_eq!(network.values(2), [value]);
}

#[test]
fn only_a_quorum_with_peers_wants_ticks() {
    let mut network = Network::formed(2, 1);
    assert_eq!([0, 1].map(|node| network.nodes[node].quorum.timeout_kind()), [None, None]);
    network.nodes[1].wants_to_vote = true;
    network.run(A_WHILE);
    assert_eq!(
        [0, 1].map(|node| network.nodes[node].quorum.timeout_kind()),
        [Some(TimeoutKind::Leading), Some(TimeoutKind::Following)]
    );
}
