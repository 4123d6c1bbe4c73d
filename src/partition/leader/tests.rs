use super::*;

const LAG: Duration = Duration::from_secs(30);
/// The epoch in which every follower's broker starts out.
const BROKER_EPOCH: i64 = 7;

/// Broker 1 leads, and 2 and 3 follow. Its log is only an end offset.
struct TestLeader {
    leader: LeaderState,
    leader_and_isr: LeaderAndIsr,
    end: i64,
    high_watermark: i64,
    now: Instant,
}

impl TestLeader {
    fn elected(in_sync: &[BrokerId], end: i64, high_watermark: i64) -> Self {
        let member = |id| AssignedFollower {
            id,
            is_in_sync: in_sync.contains(&id),
            broker_epoch: BROKER_EPOCH,
            is_live: true,
        };
        let followers = [2, 3].map(member).into_iter().collect();
        let leader_and_isr = LeaderAndIsr {
            leader_epoch: 0,
            partition_epoch: 0,
            min_isr: 1,
            syncs_alone: true,
            is_recovering: false,
            followers,
        };
        Self {
            leader: LeaderState::new(end, &leader_and_isr),
            leader_and_isr,
            end,
            high_watermark,
            now: Instant::now(),
        }
    }

    /// With an empty log, which those in sync have fetched.
    fn caught_up(in_sync: &[BrokerId]) -> Self {
        let mut scene = Self::elected(in_sync, 0, 0);
        in_sync.iter().for_each(|&id| _ = scene.fetch(id, 0));
        scene
    }

    /// Like each step below, it returns the high watermark.
    fn commit(&mut self) -> i64 {
        self.high_watermark = self.high_watermark.max(self.leader.max_high_watermark(self.end).unwrap_or(0));
        self.high_watermark
    }

    fn append(&mut self, records: i64) -> i64 {
        self.end += records;
        self.commit()
    }

    fn fetch_as(&mut self, id: BrokerId, broker_epoch: i64, offset: i64) -> Result<i64, ErrorCode> {
        let position = FetchPosition {
            offset,
            current_leader_epoch: 0,
            last_fetched_epoch: 0,
            log_start: 0,
            wants_check: false,
        };
        self.leader.update_follower_fetch_state(
            ReplicaIdentity { id, broker_epoch },
            position,
            self.end,
            self.high_watermark,
        )?;
        Ok(self.commit())
    }

    fn fetch(&mut self, id: BrokerId, offset: i64) -> i64 {
        self.fetch_as(id, BROKER_EPOCH, offset).unwrap()
    }

    fn wait(&mut self, time: Duration) -> i64 {
        self.leader.check_lag(self.end, self.now, LAG);
        self.now += time;
        self.leader.check_lag(self.end, self.now, LAG);
        self.commit()
    }

    fn image(&mut self, change: impl FnOnce(&mut LeaderAndIsr)) -> i64 {
        change(&mut self.leader_and_isr);
        self.leader.assign(&self.leader_and_isr);
        self.commit()
    }

    fn confirm(&mut self, in_sync: &[BrokerId]) -> i64 {
        self.image(|leader_and_isr| {
            leader_and_isr.partition_epoch += 1;
            leader_and_isr
                .followers
                .iter_mut()
                .for_each(|member| member.is_in_sync = in_sync.contains(&member.id));
        })
    }

    /// `None` fences the registered broker epoch.
    fn register(&mut self, id: BrokerId, epoch: Option<i64>) -> i64 {
        self.image(|leader_and_isr| {
            let member = &mut leader_and_isr.followers[id as usize - 2];
            (member.broker_epoch, member.is_live) = (epoch.unwrap_or(member.broker_epoch), epoch.is_some());
        })
    }

    fn answer(&mut self, code: ErrorCode) -> i64 {
        self.leader.handle_alter_partition_response(self.leader_and_isr.partition_epoch, code);
        self.commit()
    }

    fn propose(&mut self) -> Option<Vec<BrokerId>> {
        Some(self.leader.propose(self.high_watermark)?.followers.iter().map(|follower| follower.id).collect())
    }

    /// 3 has been proposed and then fenced, and only the proposal keeps the high watermark from 5.
    fn adding_3() -> Self {
        let mut scene = Self::caught_up(&[2]);
        scene.fetch(3, 0);
        assert_eq!(scene.propose(), Some(vec![2, 3]));
        scene.register(3, None);
        scene.append(5);
        assert_eq!(scene.fetch(2, 5), 0);
        scene
    }
}

#[test]
fn the_high_watermark_is_what_every_replica_in_sync_has() {
    let mut scene = TestLeader::caught_up(&[2, 3]);
    assert_eq!([scene.append(5), scene.fetch(2, 5), scene.fetch(3, 3), scene.fetch(3, 5)], [0, 0, 3, 5]);
    assert_eq!(scene.propose(), None);
}

#[test]
fn a_new_leader_commits_nothing_until_it_has_heard_from_each_of_them() {
    let mut scene = TestLeader::elected(&[2, 3], 9, 4);
    assert_eq!([scene.commit(), scene.fetch(2, 9), scene.fetch(3, 9)], [4, 4, 9]);
}

#[test]
fn a_removal_counts_only_once_it_is_confirmed() {
    let mut scene = TestLeader::caught_up(&[2, 3]);
    scene.append(5);
    scene.fetch(2, 5);
    scene.wait(LAG);
    assert_eq!([scene.propose(), scene.propose()], [Some(vec![2]), None]);
    assert_eq!([scene.answer(ErrorCode::None), scene.confirm(&[2])], [0, 5]);
}

#[test]
fn an_addition_counts_until_it_is_refused_or_the_partition_epoch_rises() {
    assert_eq!(TestLeader::adding_3().answer(ErrorCode::IneligibleReplica), 5);
    assert_eq!(TestLeader::adding_3().answer(ErrorCode::OperationNotAttempted), 5);
    for code in [ErrorCode::None, ErrorCode::InvalidUpdateVersion, ErrorCode::FencedLeaderEpoch] {
        let mut scene = TestLeader::adding_3();
        assert_eq!((scene.answer(code), scene.propose()), (0, None));
        assert_eq!(scene.confirm(&[2]), 5);
    }
}

#[test]
fn a_proposal_without_an_answer_is_never_undone_but_superseded() {
    let mut scene = TestLeader::adding_3();
    assert_eq!((scene.answer(ErrorCode::RequestTimedOut), scene.propose()), (0, Some(vec![2])));
    assert_eq!((scene.answer(ErrorCode::IneligibleReplica), scene.propose()), (0, Some(vec![2])));
    assert_eq!((scene.confirm(&[2]), scene.propose()), (5, None));
}

#[test]
fn an_answer_to_an_earlier_proposal_undoes_nothing() {
    let mut scene = TestLeader::adding_3();
    scene.leader.handle_alter_partition_response(-1, ErrorCode::IneligibleReplica);
    assert_eq!((scene.commit(), scene.propose()), (0, None));
}

#[test]
fn joining_takes_the_start_of_the_epoch_as_well_as_the_high_watermark() {
    let mut scene = TestLeader::elected(&[2], 9, 4);
    assert_eq!((scene.fetch(3, 4), scene.propose()), (4, None));
    scene.append(3);
    assert_eq!((scene.fetch(2, 12), scene.fetch(3, 9), scene.propose()), (12, 12, None));
    scene.fetch(3, 12);
    assert_eq!(scene.propose(), Some(vec![2, 3]));
}

#[test]
fn a_caught_up_follower_joins_when_it_is_unfenced_without_fetching_again() {
    let mut scene = TestLeader::caught_up(&[2, 3]);
    scene.register(3, None);
    scene.confirm(&[2]);
    assert_eq!(scene.propose(), None);
    scene.register(3, Some(BROKER_EPOCH));
    let joining = scene.leader.propose(0).unwrap().followers[1];
    assert_eq!(joining, ReplicaIdentity { id: 3, broker_epoch: BROKER_EPOCH });
}

#[test]
fn a_broker_that_has_come_back_joins_only_on_its_own_progress() {
    let mut scene = TestLeader::caught_up(&[2]);
    scene.append(5);
    scene.fetch(2, 5);
    scene.fetch(3, 5);
    scene.register(3, Some(BROKER_EPOCH + 1));
    assert_eq!(scene.propose(), None);
    assert_eq!((scene.fetch_as(3, BROKER_EPOCH + 1, 0), scene.propose()), (Ok(5), None));
    assert_eq!(scene.leader.min_log_end(5), 0);
    assert_eq!(scene.fetch_as(3, BROKER_EPOCH, 5), Err(ErrorCode::NotLeaderOrFollower));
    assert_eq!((scene.fetch_as(3, BROKER_EPOCH + 1, 5), scene.propose()), (Ok(5), Some(vec![2, 3])));
}

#[test]
fn a_fetch_without_a_broker_epoch_neither_commits_nor_joins() {
    let mut scene = TestLeader::caught_up(&[2]);
    scene.append(5);
    assert_eq!([scene.fetch_as(2, -1, 5), scene.fetch_as(3, -1, 5)], [Ok(0), Ok(0)]);
    assert_eq!(scene.propose(), None);
}

#[test]
fn an_unknown_replica_or_a_broker_epoch_that_is_not_registered_is_refused_and_shuts_nobody_out() {
    let mut scene = TestLeader::caught_up(&[2]);
    scene.append(5);
    assert_eq!(scene.fetch_as(4, BROKER_EPOCH, 0), Err(ErrorCode::UnknownLeaderEpoch));
    assert_eq!(scene.fetch_as(2, i64::MAX, 5), Err(ErrorCode::UnknownLeaderEpoch));
    assert_eq!([scene.commit(), scene.fetch(2, 5)], [0, 5]);
}

#[test]
fn with_too_few_in_sync_the_high_watermark_stands_still() {
    let mut scene = TestLeader::caught_up(&[]);
    scene.image(|leader_and_isr| leader_and_isr.min_isr = 2);
    assert_eq!([scene.append(5), scene.fetch(2, 5)], [0, 0]);
    assert_eq!((scene.propose(), scene.commit()), (Some(vec![2]), 0));
    assert_eq!(scene.confirm(&[2]), 5);
}

#[test]
fn the_minimum_counts_for_no_more_than_the_replicas() {
    let mut scene = TestLeader::caught_up(&[2, 3]);
    scene.image(|leader_and_isr| leader_and_isr.min_isr = 9);
    assert_eq!(scene.leader.cmp_min_isr(), Ordering::Equal);
}

#[test]
fn under_load_the_high_watermark_waits_for_a_follower_that_has_caught_up() {
    let mut scene = TestLeader::caught_up(&[]);
    scene.append(10);
    scene.fetch(3, 0);
    assert_eq!([scene.append(10), scene.fetch(3, 10), scene.append(10)], [20, 20, 20]);
    assert_eq!((scene.fetch(3, 20), scene.propose()), (20, Some(vec![3])));
}

#[test]
fn it_stops_waiting_for_one_that_falls_silent() {
    let mut scene = TestLeader::caught_up(&[]);
    scene.fetch(3, 0);
    assert_eq!([scene.append(5), scene.wait(LAG / 2), scene.wait(LAG / 2)], [0, 0, 5]);
    assert!(!scene.leader.has_follower_behind(5));
}

#[test]
fn a_caught_up_follower_is_never_lagging_and_needs_no_check() {
    let mut scene = TestLeader::caught_up(&[2, 3]);
    assert!(!scene.leader.has_follower_behind(0));
    scene.wait(10 * LAG);
    scene.append(1);
    assert!(scene.leader.has_follower_behind(1));
    scene.wait(LAG / 2);
    assert_eq!(scene.propose(), None);
}

#[test]
fn a_follower_that_trails_stays_in_sync_and_one_that_falls_ever_further_behind_does_not() {
    let mut scene = TestLeader::caught_up(&[2, 3]);
    scene.append(100);
    for round in 1..=4 {
        scene.wait(LAG / 4);
        scene.append(100);
        scene.fetch(2, 100 * round);
        scene.fetch(3, round);
    }
    assert_eq!(scene.propose(), Some(vec![2]));
}

#[test]
fn a_lagging_follower_does_not_rejoin_on_a_high_watermark_that_stands_still() {
    let mut scene = TestLeader::caught_up(&[2]);
    scene.image(|leader_and_isr| leader_and_isr.min_isr = 2);
    scene.append(5);
    scene.wait(LAG);
    assert_eq!(scene.propose(), Some(vec![]));
    assert_eq!((scene.confirm(&[]), scene.propose()), (0, None));
}

#[test]
fn an_overtaken_fetch_does_not_set_a_follower_back() {
    let mut scene = TestLeader::caught_up(&[2, 3]);
    scene.append(5);
    assert_eq!([scene.fetch(2, 5), scene.fetch(2, 1), scene.fetch(3, 5)], [0, 0, 5]);
}

#[test]
fn a_leader_that_was_elected_uncleanly_says_that_it_has_recovered() {
    let mut scene = TestLeader::caught_up(&[]);
    scene.image(|leader_and_isr| leader_and_isr.is_recovering = true);
    assert_eq!(scene.propose(), Some(vec![]));
}

#[test]
fn the_low_watermark_waits_only_for_live_followers() {
    let mut scene = TestLeader::caught_up(&[2]);
    assert_eq!(scene.leader.low_watermark(4), -1);
    scene.register(3, None);
    assert_eq!(scene.leader.low_watermark(4), 0);
}

#[test]
fn consumers_are_sent_only_to_a_follower_in_sync_that_has_their_offset() {
    let mut scene = TestLeader::caught_up(&[2]);
    scene.append(9);
    scene.fetch(2, 5);
    scene.fetch(3, 9);
    assert_eq!([5, 6].map(|offset| scene.leader.preferred_read_replica(offset, |_| true)), [Some(2), None]);
    scene.confirm(&[2, 3]);
    assert_eq!(scene.leader.preferred_read_replica(5, |_| true), Some(3));
    assert_eq!(scene.leader.preferred_read_replica(5, |id| id == 2), Some(2));
}
