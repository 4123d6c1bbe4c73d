//! Every fault at once, from a seed. The network checks each step, and all must heal at the end.

use fastrand::Rng;

use super::*;

const NODES: usize = 5;
const SEEDS: u64 = 40;
const STEPS: usize = 6000;

#[test]
fn no_run_of_faults_loses_an_acknowledged_entry_or_wedges_the_quorum() {
    let seeds = std::env::var("MILLRACE_QUORUM_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let (mut acknowledged, mut wipes, mut changes) = (0, 0, 0);
    for seed in 0..seeds {
        println!("seed {seed}");
        let (mut network, mut random) = (Network::formed(NODES as i32, 3), Rng::with_seed(seed));
        (0..STEPS).for_each(|_| step(&mut network, &mut random));
        heal(&mut network);
        let voters = network.voters(network.leader().unwrap());
        acknowledged += network.acknowledged.len();
        wipes += voters.iter().filter(|&&id| id > NODES as RaftId).count();
        changes += usize::from(voters.len() != 3);
    }
    assert!(acknowledged > 10 * seeds as usize && wipes > 0 && changes > 0, "the runs were too quiet");
}

fn step(network: &mut Network, random: &mut Rng) {
    let node = random.usize(..NODES);
    let peer = network.nodes[random.usize(..NODES)].quorum.me().clone();
    match random.u32(..2000) {
        0..1000 => carry(network, random),
        1000..1500 => drop(network.sync(node)),
        1500..1800 => network.tick(node),
        1800..1900 => drop(network.propose(node)),
        1900..1920 => network.compact(node),
        1920..1935 => network.nodes[node].is_cut_off = random.u8(..4) == 0,
        1935..1950 => network.nodes[node].is_stalled = random.u8(..4) == 0,
        1950..1955 => network.crash(node, random.bool()),
        1955..1958 => network.refuse_write(node),
        1958..1964 => network.act(node, |quorum| quorum.lose_contact(peer.raft_id)),
        1964..1970 => drop(network.act(node, Quorum::transfer_leadership)),
        1970..1985 => drop(network.act(node, |quorum| quorum.add_voter(peer.node_id, peer.directory_id))),
        1985..1997 if network.voters(node).len() > 3 => {
            let _ = network.act(node, |quorum| quorum.remove_voter(peer.node_id, peer.directory_id));
        }
        1997.. if can_spare_a_disk(network) => drop(network.wipe(node)),
        _ => {}
    }
}

/// Mostly the oldest packet. Some are overtaken, some lost, and some come again much later.
fn carry(network: &mut Network, random: &mut Rng) {
    let place = if random.u8(..4) == 0 { random.usize(..=network.packets.len()) } else { 0 };
    let Some(packet) = network.packets.remove(place) else { return };
    match random.u8(..20) {
        0 => return,
        1 => network.packets.push_back(packet.clone()),
        _ => {}
    }
    network.deliver(packet);
}

/// Whether three or more voters, each on its present disk, all know that they are the voters.
fn can_spare_a_disk(network: &Network) -> bool {
    let Some(voters) = network.leader().map(|leader| network.voters(leader)) else { return false };
    let knows = |node: usize| {
        voters.contains(&network.nodes[node].quorum.me().raft_id) && network.voters(node) == voters
    };
    voters.len() >= 3 && (0..NODES).filter(|&node| knows(node)).count() == voters.len()
}

fn heal(network: &mut Network) {
    network.nodes.iter_mut().for_each(|node| (node.is_cut_off, node.is_stalled) = (false, false));
    network.run(15 * ELECTION_TICKS);
    let leader = network.leader().expect("nobody leads");
    let last = network.propose(leader).unwrap();
    network.run(3);
    let (values, members) = (network.values(leader), network.nodes[leader].quorum.members());
    assert!(network.acknowledged.contains(&last));
    assert!(network.acknowledged.iter().all(|value| values.contains(value)), "an entry was lost");
    assert_eq!(members.learners, []);
    for voter in members.voters {
        let node = voter.node_id as usize - 1;
        assert_eq!((network.nodes[node].quorum.me(), &network.values(node)), (&voter, &values));
    }
}
