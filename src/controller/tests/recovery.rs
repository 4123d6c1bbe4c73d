use super::fixture::cluster_with_topic;
use super::*;

#[test]
fn a_recovered_log_keeps_its_tail_and_is_ahead_of_whatever_was_lost() {
    let mut lost = cluster_with_topic(&[1, 2, 3], 1);
    let mut survivor = lost.quorum.log().clone();
    let voters = (7..10).map(|raft_id| Member { raft_id, ..Member::default() }).collect();
    let tail = lost.create(topic("tail", 1, 1));
    survivor.simulate_peers(voters, lost.quorum.log().since(survivor.commit_index()).1);
    lost.create(topic("unseen", 1, 1));
    lost.register(1);

    let (log, image) = recover(&survivor, 5).unwrap();
    assert!(!log.origin().agrees_with(survivor.origin()) && log.origin().recoveries == 1);
    assert_eq!((image.topic("tail").map(|it| it.id), image.topic("unseen")), (Some(tail.id), None));
    assert!(image.index() > lost.commit_index() && image.next_producer_id() > 1_000_000);

    let mut recovered = Controller::new(lost.config.clone(), log, lost.quorum.me().clone(), 1).unwrap();
    assert!(recovered.t().leader_epoch > lost.t().leader_epoch);
    assert!(recovered.t().partition_epoch > lost.t().partition_epoch);
    recovered.create(topic("after", 1, 1));
    assert!(recover(&MetadataLog::empty(7), 5).is_err());
}
