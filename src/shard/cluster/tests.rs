//! Each part with only those below it. The tests answer for the controller and for the cores.

use std::cell::Cell;
use std::time::Duration;

use super::*;
use crate::controller::{ApiError, FenceBroker, HeartbeatSource};
use crate::metadata::{Broker, Image, Record};
use crate::quorum::Origin;
use crate::shard::core::testing::TestCore;
use crate::shard::core::{Handler, Responder};
use crate::wire::messages::allocate_producer_ids::{AllocateProducerIdsRequest, AllocateProducerIdsResponse};
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};
use crate::wire::messages::broker_registration::{BrokerRegistrationRequest, BrokerRegistrationResponse};
use crate::wire::{ErrorCode, Uuid};

/// Long enough for every task that is ready to run, and shorter than any backoff.
const MOMENT: Duration = Duration::from_millis(2);

/// Runs `work` in a task until it has to wait. Its output appears in the cell.
fn spawn<T: 'static>(test: &TestCore, work: impl Future<Output = T> + 'static) -> Rc<Cell<Option<T>>> {
    let output = Rc::new(Cell::new(None));
    let cell = output.clone();
    test.core.spawn(async move { cell.set(Some(work.await)) });
    test.run_for(MOMENT);
    output
}

fn image_at(index: u64, broker: Option<Broker>) -> Image {
    let mut image = Image::default();
    broker.into_iter().for_each(|broker| image.replay(&Record::Broker(broker)).unwrap());
    image.set_index(index);
    image
}

fn running_loader(test: &TestCore) -> Rc<MetadataLoader> {
    let loader = MetadataLoader::new(&test.core, &Health::new(test.core.clone()), test.mailbox.clone());
    test.core.spawn(loader.clone().run());
    loader
}

/// Plays the publishers of both cores, until the loader has nothing more to send.
fn deliver_images(test: &TestCore, quorum: &Rc<QuorumView>) {
    test.run_for(MOMENT);
    while let Some((_, install, reply)) = test.mailbox.take::<InstallImage>() {
        test.core.install(install.metadata);
        reply.send(());
        test.run_for(MOMENT);
    }
    while let Some((_, announcement, reply)) = test.mailbox.take::<AnnounceQuorum>() {
        quorum.handle(announcement, reply);
    }
    test.run_for(MOMENT);
}

fn active_quorum(test: &TestCore) -> Rc<QuorumView> {
    let quorum = QuorumView::new(&test.core);
    quorum.assume_active_controller();
    quorum
}

fn controller_channel(test: &TestCore, quorum: &Rc<QuorumView>) -> Rc<ControllerChannel> {
    let sessions = BrokerSessions::new(&test.core, quorum, test.mailbox.clone());
    ControllerChannel::new(
        &test.core,
        quorum,
        &Peers::new(&test.core, quorum),
        &sessions,
        test.mailbox.clone(),
    )
}

#[test]
fn the_loader_announces_an_image_once_every_core_has_it_and_skips_those_overtaken() {
    let test = TestCore::new(&[]);
    let loader = running_loader(&test);
    let take_install = || {
        test.run_for(MOMENT);
        test.mailbox.take::<InstallImage>().map(|(_, install, reply)| (install.metadata.image.index(), reply))
    };
    loader.offer_image(&image_at(1, None), Origin::default());
    let [(1, first), (1, second)] = [(); 2].map(|()| take_install().unwrap()) else {
        panic!("both cores should be sent image 1")
    };
    for index in [2, 4, 3] {
        loader.offer_image(&image_at(index, None), Origin::default());
    }
    first.send(());
    assert!(take_install().is_none() && test.mailbox.take::<AnnounceQuorum>().is_none());

    second.send(());
    assert_eq!(take_install().unwrap().0, 4);
    assert_eq!(test.mailbox.take::<AnnounceQuorum>().unwrap().1.index, 1);
}

#[test]
fn a_sole_controller_bootstraps_and_answers_a_command_only_once_the_cores_have_its_image() {
    let test = TestCore::new(&[]);
    test.core.runtime.disk().create_dir_all("/data".as_ref()).unwrap();
    let quorum = QuorumView::new(&test.core);
    let loader = MetadataLoader::new(&test.core, &Health::new(test.core.clone()), test.mailbox.clone());
    let raft = RaftManager::new(&test.core, &quorum, &Peers::new(&test.core, &quorum), &loader);
    let identity =
        NodeIdentity { cluster_id: None, directory_id: Uuid::from_random(1 << 20, 1), endpoints: vec![] };
    let starting = raft.clone();
    let started = spawn(&test, async move { starting.start(identity).await });
    for _ in 0..10 {
        test.run_for(Duration::from_millis(100));
        deliver_images(&test, &quorum);
    }
    let cluster_id = started.take().unwrap().unwrap();
    assert!(quorum.is_sole_voter() && *test.core.image().cluster_id() == cluster_id);

    let request = registration_request(&*test.core.runtime, &test.core.config, vec![], vec![]);
    let (reply, answer) = Responder::new();
    raft.handle(BrokerRegistrationRequest { cluster_id, ..request }, reply);
    let answered = spawn(&test, answer);
    test.run_for(Duration::from_secs(1));
    assert!(answered.take().is_none());
    deliver_images(&test, &quorum);
    let response = answered.take().unwrap().unwrap().unwrap();
    assert_eq!(test.core.image().broker(1).map(|broker| broker.epoch), Some(response.broker_epoch));
}

#[test]
fn a_brokers_session_keeps_out_a_second_process_and_ends_in_fencing() {
    let test = TestCore::new(&[("broker.session.timeout.ms", "9000")]);
    let incarnation = Uuid::from_random(1 << 20, 1);
    test.install(image_at(5, Some(Broker { id: 2, epoch: 5, incarnation, ..Broker::default() })));
    let sessions = BrokerSessions::new(&test.core, &active_quorum(&test), test.mailbox.clone());
    sessions.start();

    let incarnation_id = Uuid::from_random(1 << 20, 2);
    let duplicate = BrokerRegistrationRequest { broker_id: 2, incarnation_id, ..Default::default() };
    let registering = sessions.clone();
    let response =
        spawn(&test, async move { registering.register_broker(duplicate, HeartbeatSource::Local).await });
    assert_eq!(response.take().unwrap().unwrap().error_code, ErrorCode::DuplicateBrokerRegistration);

    test.run_for(Duration::from_secs(8));
    assert!(test.mailbox.take::<FenceBroker>().is_none());
    test.run_for(Duration::from_secs(2));
    let (_, fence, _) = test.mailbox.take::<FenceBroker>().unwrap();
    assert_eq!((fence.id, fence.epoch), (2, 5));
}

#[test]
fn a_request_for_producer_ids_is_repeated_only_if_it_had_no_effect_and_the_block_is_kept() {
    let test = TestCore::new(&[]);
    test.install(Image::default());
    let channel = controller_channel(&test, &active_quorum(&test));
    let new_id = || {
        let channel = channel.clone();
        spawn(&test, async move { channel.new_producer_id().await })
    };
    let answer = |response| {
        test.mailbox.take::<AllocateProducerIdsRequest>().unwrap().2.send(response);
        test.run_for(Duration::from_millis(100));
    };
    let in_doubt = new_id();
    answer(Err(ApiError::new(ErrorCode::RequestTimedOut, "")));
    assert_eq!(in_doubt.take(), Some(None));

    let retried = new_id();
    answer(Err(ApiError::not_controller()));
    answer(Ok(AllocateProducerIdsResponse {
        producer_id_start: 10,
        producer_id_len: 2,
        ..Default::default()
    }));
    assert_eq!([retried, new_id(), new_id()].map(|id| id.take()), [Some(Some(10)), Some(Some(11)), None]);
}

#[test]
fn a_broker_stays_fenced_until_it_is_ready_and_stops_when_another_takes_its_id() {
    let test = TestCore::new(&[]);
    let quorum = active_quorum(&test);
    let loader = running_loader(&test);
    loader.offer_controllers((*quorum.controllers()).clone());
    let peers = Peers::new(&test.core, &quorum);
    let channel = controller_channel(&test, &quorum);
    let lifecycle = BrokerLifecycleManager::new(&test.core, &quorum, &peers, &loader, &channel);
    let publish = |epoch: i64, incarnation| {
        let broker = Broker { id: 1, epoch, incarnation, is_fenced: true, ..Broker::default() };
        loader.offer_image(&image_at(epoch as u64, Some(broker)), Origin::default());
        deliver_images(&test, &quorum);
    };
    let answer_heartbeat = || {
        let (_, heartbeat, reply) = test.mailbox.take::<BrokerHeartbeatRequest>().unwrap();
        reply.send(Ok(BrokerHeartbeatResponse { is_fenced: true, ..Default::default() }));
        test.run_for(MOMENT);
        (heartbeat.broker_epoch, heartbeat.want_fence)
    };

    let disks = DiskIdentity { directory_ids: vec![], clean_shutdown_epoch: Some(3) };
    let ended = spawn(&test, lifecycle.start(vec![], disks));
    let (_, request, reply) = test.mailbox.take::<BrokerRegistrationRequest>().unwrap();
    assert_eq!(request.previous_broker_epoch, 3);
    reply.send(Ok(BrokerRegistrationResponse { broker_epoch: 5, ..Default::default() }));
    publish(5, request.incarnation_id);
    assert_eq!((lifecycle.own_epoch(), answer_heartbeat()), (Some(5), (5, true)));

    spawn(&test, async move { lifecycle.unfence().await });
    assert_eq!(answer_heartbeat(), (5, false));
    assert!(ended.take().is_none());

    publish(6, Uuid::from_random(1 << 20, 1));
    assert!(matches!(ended.take(), Some(MembershipError::Replaced(1))));
    assert_eq!(test.core.broker_epoch(), None);
}
