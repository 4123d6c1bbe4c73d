use super::*;

const A_WHILE: u64 = 8 * ELECTION_TICKS;

fn add(network: &mut Network, leader: usize, node_id: i32) -> Result<(), VoterChangeError> {
    network.act(leader, |quorum| quorum.add_voter(node_id, member(node_id).directory_id))
}

fn remove(network: &mut Network, leader: usize, node_id: i32) -> Result<(), VoterChangeError> {
    network.act(leader, |quorum| quorum.remove_voter(node_id, member(node_id).directory_id))
}

#[test]
fn a_wiped_voter_replaces_its_old_self() {
    for wiped in 0..3 {
        let mut network = Network::formed(3, 3);
        let value = network.propose(0).unwrap();
        network.settle();
        let mut voters = vec![1, 2, 3];
        voters[wiped] = network.wipe(wiped);
        network.run(A_WHILE);
        (0..3).for_each(|node| {
            assert_eq!((network.voters(node), network.values(node)), (voters.clone(), vec![value]))
        });
    }
}

#[test]
fn a_wiped_voter_cannot_help_elect_one_that_is_behind() {
    let mut network = Network::formed(3, 3);
    network.nodes[2].is_cut_off = true;
    let value = network.propose(0).unwrap();
    network.settle();
    network.wipe(1);
    (network.nodes[0].is_cut_off, network.nodes[2].is_cut_off) = (true, false);
    network.run(A_WHILE);
    assert_eq!(network.leader(), None);
    network.nodes[0].is_cut_off = false;
    network.run(A_WHILE);
    assert_eq!([network.values(1), network.values(2)], [[value], [value]]);
}

#[test]
fn a_second_node_with_a_voters_id_does_not_displace_it() {
    let mut network = Network::formed(3, 3);
    for _ in 0..A_WHILE {
        network.act(0, |quorum| quorum.note_observer(&on_disk(2, 77), true, 0, 0));
        network.run(1);
    }
    assert_eq!(network.nodes[0].quorum.members().iter().map(|it| it.raft_id).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn a_lone_voter_grows_into_three_and_hands_the_quorum_on() {
    let mut network = Network::formed(3, 1);
    let value = network.propose(0).unwrap();
    assert_eq!(network.nodes[0].quorum.describe(0).unwrap().observers.len(), 2);
    assert_eq!((add(&mut network, 0, 2), add(&mut network, 0, 3)), (Ok(()), Err(VoterChangeError::Busy)));
    network.run(A_WHILE);
    assert_eq!(add(&mut network, 0, 3), Ok(()));
    network.run(A_WHILE);
    assert_eq!((network.voters(2), network.values(2)), (vec![1, 2, 3], vec![value]));

    assert_eq!(remove(&mut network, 0, 1), Ok(()));
    network.settle();
    let successor = network.leader().filter(|&leader| leader != 0).unwrap();
    network.run(A_WHILE);
    assert_eq!(remove(&mut network, successor, successor as i32 + 1), Ok(()));
    network.run(A_WHILE);
    let last = 3 - successor;
    assert_eq!((network.leader(), network.voters(last)), (Some(last), vec![last as RaftId + 1]));
    assert_eq!(remove(&mut network, last, last as i32 + 1), Err(VoterChangeError::LastVoter));
}

#[test]
fn a_voter_that_is_left_alone_remembers_it_after_a_crash() {
    let mut network = Network::formed(2, 2);
    assert_eq!(remove(&mut network, 0, 2), Ok(()));
    network.settle();
    network.nodes[1].is_cut_off = true;
    network.crash(0, false);
    assert_eq!(network.leader(), Some(0));
}

#[test]
fn changes_that_make_no_sense_are_refused() {
    let mut network = Network::formed(3, 3);
    assert_eq!(add(&mut network, 0, 2), Err(VoterChangeError::Duplicate(member(2).directory_id)));
    assert_eq!(add(&mut network, 0, 4), Err(VoterChangeError::NotObserved));
    assert_eq!(remove(&mut network, 0, 4), Err(VoterChangeError::NotFound));
    assert_eq!(remove(&mut network, 1, 3), Err(VoterChangeError::NotLeader));
    network.nodes[2].is_cut_off = true;
    network.run(A_WHILE);
    assert_eq!(remove(&mut network, 0, 2), Err(VoterChangeError::NoMajority));
    assert_eq!(remove(&mut network, 0, 3), Ok(()));
}

#[test]
fn a_member_that_has_moved_is_recorded_at_its_new_address() {
    let mut network = Network::formed(3, 3);
    network.nodes[1].quorum.me.port = 1234;
    network.run(ELECTION_TICKS);
    assert_eq!(network.nodes[2].quorum.log().members().voters[1].port, 1234);
}

#[test]
fn a_crash_at_any_step_of_forming_leaves_a_quorum_that_forms() {
    for (steps, victim, survives) in
        (0..60).flat_map(|steps| (0..6).map(move |it| (steps, it / 2, it % 2 == 0)))
    {
        let mut network = Network::bootstrapping(3, 3, steps);
        network.act(0, |_| ());
        for _ in 0..steps {
            match network.packets.pop_front() {
                Some(packet) => network.deliver(packet),
                None if (0..3).any(|node| network.sync(node)) => {}
                None => network.tick(0),
            }
        }
        network.crash(victim, survives);
        // The first node would do this after its next round of MeetController, if every log is still empty.
        network.act(0, |quorum| {
            quorum.bootstrap(Snapshot::first((1..=3).map(member).collect(), Bytes::new(), 2))
        });
        network.run(A_WHILE);
        let origin = network.nodes[network.leader().unwrap()].quorum.log().origin();
        assert!(network.nodes.iter().all(|node| node.quorum.log().origin() == origin));
    }
}
