use fastrand::Rng;
use raft::eraftpb::MessageType::{
    MsgAppend, MsgAppendResponse, MsgHeartbeat, MsgRequestPreVote, MsgSnapshot,
};

use super::elections::message;
use super::*;

#[test]
fn messages_that_would_panic_raft_are_refused_and_change_nothing() {
    let mut network = Network::formed(3, 3);
    let (end, term) = network.nodes[0].quorum.log().end();
    let append =
        |entry| RaftMessage { index: end, log_term: term, entries: vec![entry], ..message(MsgAppend, term) };
    let twins = Members { voters: vec![member(2)], learners: vec![member(2)] };
    let snapshot = Snapshot { index: 9, term, members: twins.clone(), ..Snapshot::default() };
    let cases = [
        (1, RaftMessage { kind: 10, term, ..RaftMessage::default() }),
        (1, message(MsgHeartbeat, 0)),
        (1, message(MsgHeartbeat, u64::MAX)),
        (1, RaftMessage { commit: end + 1, ..message(MsgHeartbeat, term) }),
        (1, RaftMessage { index: end + 5, commit: end + 5, ..message(MsgAppend, term) }),
        (1, append(Entry { index: end + 2, term, ..Entry::default() })),
        (1, append(Entry { index: end + 1, term: term + 1, ..Entry::default() })),
        (1, append(Entry { index: end + 1, term, members: Some(twins), ..Entry::default() })),
        (1, message(MsgSnapshot, term)),
        (1, RaftMessage { snapshot: Some(snapshot), ..message(MsgSnapshot, term) }),
        (0, RaftMessage { index: end + 1, ..message(MsgAppendResponse, term) }),
    ];
    for (node, message) in cases {
        let before = network.nodes[node].quorum.log().clone();
        assert!(network.act(node, |it| it.receive(&member(3), message.clone(), 0)).is_err(), "{message:?}");
        network.settle();
        assert_eq!(*network.nodes[node].quorum.log(), before);
    }
}

/// Forgeries that pass for real can fork the log, so all that is asked is that nothing panics.
#[test]
fn no_sequence_of_messages_panics() {
    let (mut taken, mut refused) = (0, 0);
    let formed = Network::formed(4, 3);
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let node = random.usize(..4);
        let mut quorum = match node {
            0 => Network::formed(3, 3).nodes.swap_remove(0).quorum,
            _ => Quorum::new(formed.nodes[node].quorum.log().clone(), member(node as i32 + 1)).unwrap(),
        };
        for _ in 0..300 {
            match random.u8(..20) {
                0..3 => quorum.tick(),
                3..5 => drop(quorum.next_write()),
                5..8 => quorum.finish_write().unwrap(),
                8 => drop(quorum.propose(Bytes::new())),
                9 if quorum.can_compact() => quorum.compact(quorum.log().commit_index(), Bytes::new()),
                _ => match quorum.receive(&member(random.i32(0..6)), forgery(&quorum, random), 0) {
                    Ok(()) => taken += 1,
                    Err(_) => refused += 1,
                },
            }
            quorum.take_messages();
        }
    }
    assert!(taken > refused / 4 && refused > 0, "{taken} were taken, and {refused} refused");
}

/// Near enough to the truth to get past the first checks.
fn forgery(quorum: &Quorum, random: &mut Rng) -> RaftMessage {
    let near = |random: &mut Rng, truth: u64| match random.u8(..40) {
        0 => 0,
        1 => u64::MAX,
        2..20 => truth,
        _ => truth.saturating_add_signed(random.i64(-2..=2)),
    };
    let members = |random: &mut Rng| {
        let mut all: Vec<_> = (1..6).map(member).collect();
        random.shuffle(&mut all);
        all.truncate(random.usize(..5));
        Members { learners: all.split_off(random.usize(..=all.len())), voters: all }
    };
    let (end, log_term) = (quorum.next_index() - 1, quorum.node.raft.raft_log.last_term());
    let mut message = RaftMessage {
        kind: random.i8(0..10),
        term: near(random, quorum.term().max(1)),
        index: near(random, end),
        log_term: near(random, log_term),
        commit: near(random, end),
        commit_term: near(random, log_term),
        is_rejection: random.u8(..4) == 0,
        rejection_hint: near(random, end),
        is_transfer: random.bool(),
        ..RaftMessage::default()
    };
    if message.kind() == Some(MsgSnapshot) {
        let (index, term) = (near(random, end + 1), near(random, log_term.max(1)));
        message.snapshot = Some(Snapshot { index, term, members: members(random), ..Snapshot::default() });
    }
    for step in (1..random.u64(1..4)).filter(|_| message.kind == 0) {
        let (index, members) = (message.index.wrapping_add(step), random.bool().then(|| members(random)));
        message.entries.push(Entry { index, term: message.term, members, ..Entry::default() });
    }
    message
}

#[test]
fn a_stranger_that_asks_for_votes_is_not_remembered() {
    let mut quorum = Quorum::new(MetadataLog::empty(1), member(1)).unwrap();
    let stranger = member(50);
    quorum.receive(&stranger, message(MsgRequestPreVote, 9), 0).unwrap();
    assert!(!quorum.is_unreachable(stranger.raft_id));
}
