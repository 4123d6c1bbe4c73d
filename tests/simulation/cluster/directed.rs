//! Schedules that once went wrong.

use std::time::Duration;

use super::moment::Moment;
use super::stage::{PARTITION, check};
use crate::runtime::sim::{Caught, NameFault};
use crate::simulation::node::host;
use crate::simulation::workload::{TOPIC, admin};
use crate::wire::ApiKey;

/// All but one of the partitions are empty, so nothing has made their directories durable.
#[test]
fn a_partition_that_never_had_a_record_is_led_again_after_all_its_replicas_lose_power() {
    check(&[("log.flush.interval.messages", "1")], async |cluster| {
        for broker in [1, 2, 3] {
            cluster.kill(broker).await;
            cluster.with_node(broker, async |node| node.disk.lose_power()).await;
        }
        for broker in [1, 2, 3] {
            cluster.restart(broker).await;
        }
    });
}

/// It comes when the controller has lost touch with the successor, and so cannot tell that it is running.
#[test]
fn a_late_registration_of_a_dead_process_does_not_expel_its_successor() {
    check(&[], async |cluster| {
        cluster.kill(2).await;
        let registrations = cluster.trap_from(2, Moment::Of(ApiKey::BrokerRegistration));
        cluster.restart(2).await;
        let Caught { request, connection, held: _held } = registrations.next().await;
        connection.sever();
        cluster.kill(2).await;
        drop(registrations);
        cluster.restart(2).await;
        admin::await_start(&cluster.clients, 2).await;
        cluster.await_isr(&[1, 2, 3]).await;

        let _heartbeats = cluster.trap_from(2, Moment::Of(ApiKey::BrokerHeartbeat));
        cluster.await_isr(&[1, 3]).await;
        cluster.sim.repeat(&request);
        cluster.let_things_settle().await;
    });
}

/// Late heartbeats of its dead predecessor get it refused, both before and after a second without answers.
#[test]
fn time_without_answers_does_not_make_a_restarted_broker_a_duplicate() {
    check(&[], async |cluster| {
        let heartbeat = cluster.trap_from(2, Moment::Of(ApiKey::BrokerHeartbeat)).next().await.request;
        let haunt = async |rounds: u32| {
            for _ in 0..rounds {
                cluster.sim.repeat(&heartbeat);
                cluster.clients.runtime.sleep(Duration::from_millis(10)).await;
            }
        };
        cluster.kill(2).await;
        let registrations = cluster.trap_from(2, Moment::Of(ApiKey::BrokerRegistration));
        cluster.restart(2).await;
        let first = registrations.next().await;
        haunt(2).await;
        drop(first);
        haunt(100).await;
        drop(registrations);
        haunt(20).await;
        admin::await_start(&cluster.clients, 2).await;
    });
}

#[test]
fn a_dead_node_whose_name_times_out_costs_each_process_one_look_up_at_a_time() {
    check(&[], async |cluster| {
        let outage = cluster.sim.spoil_name(&host(2), NameFault::Failing(Duration::from_secs(2)));
        cluster.kill(2).await;
        cluster.await_isr(&[1, 3]).await;
        let processes = cluster.layout.shape.nodes().len() + 1;
        assert!((1..=processes).contains(&outage.look_ups()), "{} look-ups", outage.look_ups());
        drop(outage);
        cluster.restart(2).await;
        cluster.await_isr(&[1, 2, 3]).await;
    });
}

#[test]
fn a_leader_that_crashes_does_not_wait_for_replicas_that_left_with_less() {
    check(&[("min.insync.replicas", "1")], async |cluster| {
        for broker in [2, 3] {
            cluster.kill(broker).await;
        }
        cluster.await_isr(&[1]).await;
        cluster.write().await;
        cluster.let_things_settle().await;
        cluster.kill(1).await;
        cluster.with_node(1, async |node| node.disk.lose_power()).await;
        cluster.restart(1).await;
        cluster.write().await;
        for broker in [2, 3] {
            cluster.restart(broker).await;
        }
    });
}

/// Broker 2 catches up, and is wiped before the controller has heard that it is to join the ISR.
#[test]
fn a_replica_does_not_join_on_what_it_fetched_before_a_wipe() {
    check(&[("controller.quorum.request.timeout.ms", "60000")], async |cluster| {
        cluster.kill(2).await;
        cluster.await_partition(1, |partition| !partition.isr_nodes.contains(&2)).await;
        let proposals = cluster.trap_from(1, Moment::Of(ApiKey::AlterPartition));
        cluster.restart(2).await;
        let addition = proposals.next().await;

        let _fetches = cluster.trap_from(2, Moment::Replication);
        cluster.kill(2).await;
        cluster.with_node(2, async |node| node.wipe()).await;
        cluster.restart(2).await;
        while admin::view(&cluster.clients, 2).await.brokers.len() < 3 {
            cluster.let_things_settle().await;
        }
        drop(addition);
        cluster.let_things_settle().await;

        cluster.kill(1).await;
        cluster.await_partition(2, |partition| partition.leader_id != 1).await;
        cluster.restart(1).await;
    });
}

#[test]
fn a_sole_replica_that_has_just_moved_keeps_its_records_through_a_loss_of_power() {
    check(
        &[("min.insync.replicas", "1"), ("log.flush.offset.checkpoint.interval.ms", "60000")],
        async |cluster| {
            for target in [1, 2] {
                cluster.ask_to_move(TOPIC, &[PARTITION], || Some(vec![target])).await;
                cluster.await_partition(3, |partition| partition.replica_nodes[..] == [target]).await;
            }
            cluster.kill(2).await;
            cluster.with_node(2, async |node| node.disk.lose_power()).await;
            cluster.restart(2).await;
        },
    );
}
