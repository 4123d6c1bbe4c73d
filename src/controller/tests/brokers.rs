use super::fixture::Restart::{Clean, Crashed, Wiped};
use super::fixture::{cluster_with_topic, uuid};
use super::*;
use crate::wire::ErrorCode::{
    BrokerIdNotRegistered, InconsistentClusterId, InvalidRegistration, StaleBrokerEpoch, UnsupportedVersion,
};
use crate::wire::messages::allocate_producer_ids::AllocateProducerIdsRequest;
use crate::wire::messages::broker_heartbeat::BrokerHeartbeatRequest as Heartbeat;
use crate::wire::messages::broker_registration::BrokerRegistrationRequest as Registration;
use crate::wire::messages::offline_replicas::OfflineReplicasRequest;
use crate::wire::messages::unregister_broker::UnregisterBrokerRequest;

#[test]
fn a_broker_is_fenced_until_it_has_caught_up_and_wants_to_serve() {
    let mut controller = cluster(0, &[]);
    let epoch = controller.run(controller.registration(1, Clean)).unwrap().broker_epoch;
    assert_eq!(epoch, controller.commit_index() as i64);
    let mut beat = |current_metadata_offset, want_fence| {
        let request = Heartbeat { current_metadata_offset, want_fence, ..controller.heartbeat(1) };
        let response = controller.run(request).unwrap();
        assert_eq!(response.is_fenced, controller.broker(1).is_fenced);
        (response.is_caught_up, response.is_fenced, controller.commit_index() as i64 - epoch)
    };
    assert_eq!(beat(epoch - 1, false), (false, true, 0));
    assert_eq!(beat(epoch, true), (true, true, 0));
    assert_eq!(beat(epoch, false), (true, false, 1));
    assert_eq!(beat(epoch, false), (true, false, 1));
    assert_eq!(beat(epoch, true), (true, true, 2));
}

#[test]
fn a_registration_that_is_sent_twice_gets_one_broker_epoch() {
    let mut controller = cluster_with_topic(&[1], 1);
    let request = controller.registration(1, Clean);
    controller.join(request.clone());
    let before = controller.image().clone();
    assert_eq!(controller.run(request).unwrap().broker_epoch, controller.broker(1).epoch);
    assert_eq!(*controller.image(), before);
}

#[test]
fn a_stale_broker_epoch_can_do_nothing() {
    let mut controller = cluster_with_topic(&[1], 1);
    let (heartbeat, proposal) = (controller.heartbeat(1), controller.proposal(&[1]));
    let Heartbeat { broker_id, broker_epoch, .. } = heartbeat;
    controller.start(1, Clean);
    let before = controller.commit_index();
    let codes = [
        controller.run(Heartbeat { want_shut_down: true, ..heartbeat }).unwrap().error_code,
        controller.submit(proposal),
        controller.run(AllocateProducerIdsRequest { broker_id, broker_epoch }).unwrap().error_code,
        controller
            .run(OfflineReplicasRequest { broker_id, broker_epoch, ..Default::default() })
            .unwrap()
            .error_code,
    ];
    controller.run(FenceBroker { id: broker_id, epoch: broker_epoch }).unwrap();
    assert_eq!((codes, controller.commit_index()), ([StaleBrokerEpoch; 4], before));
}

#[test]
fn a_bad_registration_is_told_both_sides() {
    let mut controller = cluster(1, &[]);
    let good = controller.registration(2, Clean);
    let mut newer = good.clone();
    (newer.features[0].min_supported_version, newer.features[0].max_supported_version) = (4, 5);
    let taken = controller.broker(1).disks.clone();
    let cases = [
        (
            Registration { cluster_id: "other".into(), ..good.clone() },
            InconsistentClusterId,
            ["\"other\"", "\"cluster\""],
        ),
        (newer, UnsupportedVersion, ["metadata.version 1", "4 to 5"]),
        (Registration { log_dirs: taken, ..good.clone() }, InvalidRegistration, ["Broker 2", "broker 1"]),
        (
            Registration { log_dirs: vec![uuid(77); 2], ..good.clone() },
            InvalidRegistration,
            ["directory", "once"],
        ),
        (
            Registration { broker_id: -1, log_dirs: vec![], ..good.clone() },
            InvalidRegistration,
            ["id", "directory"],
        ),
        (Registration { broker_id: -2, ..good }, InvalidRegistration, ["-2", "id"]),
    ];
    for (request, code, words) in cases {
        let response = controller.run(request).unwrap();
        let message = response.error_message.unwrap();
        assert!(response.error_code == code && words.iter().all(|word| message.contains(word)), "{message}");
    }
    assert_eq!(controller.image().brokers().count(), 1);
}

#[test]
fn a_broker_with_no_id_is_given_one_that_follows_its_disks() {
    let mut controller = cluster(1, &[]);
    let ask = |controller: &mut Controller, disk| {
        let request = Registration { log_dirs: vec![uuid(disk)], ..controller.registration(-1, Clean) };
        controller.run(request).unwrap().broker_id
    };
    assert_eq!([100, 200, 100].map(|disk| ask(&mut controller, disk)), [1001, 1002, 1001]);

    controller.create(assigned("t", &[(0, &[1, 1001])]));
    controller.run(UnregisterBrokerRequest { broker_id: 1001 }).unwrap().unwrap();
    assert_eq!(ask(&mut controller, 300), 1003, "it would inherit another's replicas");
}

#[test]
fn a_broker_that_stops_hands_over_at_once_and_exits_when_the_others_know() {
    let mut controller = cluster(4, &[]);
    controller.create(assigned("t", &[(0, &[1, 2, 3])]));
    controller.fence(4);
    let (early, stale) = (controller.heartbeat(1), controller.heartbeat(3));
    assert!(!controller.ask_to_stop(1));
    assert_eq!(controller.leader_isr_elr(), "2 [2, 3] []");
    controller.beat(2);
    controller.run(stale).unwrap();
    assert!(!controller.ask_to_stop(1) && !controller.broker(1).is_fenced);
    controller.beat(3);
    assert!(controller.ask_to_stop(1) && controller.broker(1).is_fenced);
    assert!(controller.run(early).unwrap().is_fenced, "a late heartbeat revived it");
}

#[test]
fn brokers_that_all_stop_do_not_wait_for_each_other() {
    let mut controller = cluster(2, &[]);
    assert_eq!([1, 2, 1].map(|id| controller.ask_to_stop(id)), [false, true, true]);
}

#[test]
fn a_single_node_leads_everything_again_however_it_ended() {
    let mut controller = cluster(1, &[]);
    controller.create(topic("t", 50, 1));
    for (stops, restart) in [(true, Clean), (false, Clean), (false, Crashed), (true, Crashed)] {
        let epoch = controller.t().leader_epoch;
        assert!(!stops || controller.ask_to_stop(1));
        controller.start(1, restart);
        let partitions = &controller.image().topic("t").unwrap().partitions;
        assert!(partitions.iter().all(|it| it.leader == 1 && it.isr[..] == [1] && it.leader_epoch > epoch));
        assert_eq!(controller.t().is_recovering, restart != Clean);
    }
}

#[test]
fn fencing_a_broker_with_many_partitions_is_one_entry() {
    let mut controller = cluster(3, &[]);
    controller.create(topic("wide", 9000, 3));
    controller.codes(create((0..3000).map(|n| topic(&format!("t{n}"), 1, 3)).collect::<Vec<_>>()));
    let before = controller.commit_index();
    controller.fence(1);
    assert_eq!(controller.commit_index(), before + 1);
    let mut partitions = controller.image().topics().flat_map(|topic| &topic.partitions);
    assert!(partitions.all(|it| it.leader > 1 && it.isr.len() == 2 && it.partition_epoch == 1));
}

#[test]
fn an_unregistered_broker_keeps_its_assignments_but_no_claim() {
    let mut controller = cluster_with_topic(&[1, 2], 2);
    let mut unregister =
        || controller.run(UnregisterBrokerRequest { broker_id: 1 }).unwrap().map_err(|it| it.code);
    assert_eq!([unregister(), unregister()], [Ok(()), Err(BrokerIdNotRegistered)]);
    assert_eq!(
        (controller.leader_isr_elr(), controller.replicas("t")),
        ("2 [2] []".into(), vec![vec![1, 2]])
    );
    controller.start(1, Wiped);
    assert_eq!(controller.propose(&[2, 1]), OK);
}

#[test]
fn blocks_of_producer_ids_never_overlap() {
    let mut controller = cluster(2, &[]);
    let take = |controller: &mut Controller, broker_id| {
        let request =
            AllocateProducerIdsRequest { broker_id, broker_epoch: controller.broker(broker_id).epoch };
        let block = controller.run(request).unwrap();
        block.producer_id_start..block.producer_id_start + i64::from(block.producer_id_len)
    };
    assert_eq!([1, 2].map(|id| take(&mut controller, id)), [0..1000, 1000..2000]);
    controller.compact();
    assert_eq!(take(&mut controller.restarted(), 1), 2000..3000);
}
