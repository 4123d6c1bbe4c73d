use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::*;
use crate::partition::{self, FetchData, FileRecords, PartitionOffsets, ReplicaIdentity, WatchStatus};
use crate::runtime::sim::SimDisk;
use crate::runtime::{CoreId, Disk, File, FileRegion};
use crate::wire::messages::fetch::{FetchPartition, ForgottenTopic};
use crate::wire::{ErrorCode, Uuid};

/// Every batch in these tests holds one record and has this size.
const BATCH: usize = 100;
const ANY: FetchLimits = FetchLimits { min_bytes: 1, max_bytes: 1 << 20 };

fn request(offsets: impl IntoIterator<Item = (i32, i64)>) -> FetchRequest {
    let partitions = offsets.into_iter().map(|(partition, fetch_offset)| FetchPartition {
        partition,
        fetch_offset,
        partition_max_bytes: 1 << 20,
        ..FetchPartition::default()
    });
    let topic = FetchTopic { topic: "t".into(), partitions: partitions.collect(), ..FetchTopic::default() };
    FetchRequest { topics: vec![topic], ..FetchRequest::default() }
}

/// A session, with partitions that are only end offsets.
struct TestClient {
    session: FetchSession,
    image: Image,
    file: Arc<dyn File>,
    ends: Vec<i64>,
    read_ids: HashMap<i32, ReadId>,
    questions: usize,
}

impl TestClient {
    fn new(ends: &[i64]) -> Self {
        Self {
            session: FetchSession::default(),
            image: Image::default().with_topic("t", Uuid::from_random(7 << 20, 7), ends.len() as i32),
            file: SimDisk::new(0).create(Path::new("/log")).unwrap(),
            ends: ends.to_vec(),
            read_ids: HashMap::new(),
            questions: 0,
        }
    }

    /// One that has had its first answer, and stands at the end of every partition.
    fn caught_up(partitions: i32) -> Self {
        let mut reader = Self::new(&vec![0; partitions as usize]);
        reader.fetch(&request((0..partitions).map(|index| (index, 0))), FetchType::Full, ANY);
        reader.questions = 0;
        reader
    }

    fn report(&self, index: i32, from: i64, reach: WatchStatus) -> ReadResult {
        let end = self.ends[index as usize];
        let (position, len) = (from as u64 * BATCH as u64, (end - from) as usize * BATCH);
        let region = FileRegion { file: self.file.clone(), position, len, fresh: true, disk: 0 };
        let records = (len > 0).then_some(FileRecords { region, first_batch_len: BATCH });
        ReadResult::Read(FetchData {
            offsets: PartitionOffsets { log_start: 0, last_stable: end, high_watermark: end },
            end,
            records,
            aborted: Vec::new(),
            watch: reach,
        })
    }

    fn produce(&mut self, index: i32, reach: WatchStatus, awaited: bool) {
        self.ends[index as usize] += 1;
        let report = self.report(index, self.ends[index as usize] - 1, reach);
        self.session.on_read_result(self.read_ids[&index], report, awaited);
    }

    fn ask(&mut self, limits: FetchLimits) -> FetchReadiness {
        let mut questions = Vec::new();
        self.session.request_reads(&self.image, limits, |_| true, |question| questions.push(question));
        for PartitionRead { id: read_id, partition, position, .. } in questions {
            self.questions += 1;
            self.read_ids.insert(partition.index, read_id);
            self.session.on_read_result(
                read_id,
                self.report(partition.index, position.offset, WatchStatus::Watched),
                true,
            );
        }
        self.session.readiness(limits)
    }

    /// Each listed partition, with its high watermark and how many bytes it carries.
    fn answer(&mut self, listing: FetchType, limits: FetchLimits) -> Vec<(i32, i64, usize)> {
        let partitions =
            self.session.build_response(listing, limits).into_iter().flat_map(|topic| topic.partitions);
        partitions.map(|data| (data.partition_index, data.high_watermark, data.records.len())).collect()
    }

    fn fetch(
        &mut self,
        request: &FetchRequest,
        listing: FetchType,
        limits: FetchLimits,
    ) -> Vec<(i32, i64, usize)> {
        self.session.update(request, listing);
        self.ask(limits);
        self.answer(listing, limits)
    }
}

#[test]
fn a_reader_at_the_end_asks_nothing_and_looks_only_at_what_changed() {
    let mut reader = TestClient::caught_up(1000);
    assert_eq!(reader.fetch(&request([]), FetchType::Incremental, ANY), []);
    reader.produce(17, WatchStatus::Watched, false);
    assert_eq!(reader.session.active.len(), 1);
    assert_eq!(reader.fetch(&request([]), FetchType::Incremental, ANY), [(17, 1, BATCH)]);
    assert_eq!(reader.fetch(&request([(17, 1)]), FetchType::Incremental, ANY), []);
    assert_eq!((reader.questions, reader.session.active.len()), (0, 0));
}

#[test]
fn repeated_full_fetches_ask_nothing_of_idle_partitions() {
    let mut reader = TestClient::caught_up(3);
    assert_eq!(reader.fetch(&request([(2, 0), (0, 0)]), FetchType::Full, ANY), [(2, 0, 0), (0, 0, 0)]);
    assert_eq!(reader.questions, 0);
    assert_eq!(
        reader.session.take_abandoned().iter().map(|partition| partition.index).collect::<Vec<_>>(),
        [1]
    );
}

#[test]
fn only_the_client_moves_its_offset() {
    let mut reader = TestClient::caught_up(1);
    reader.produce(0, WatchStatus::Watched, false);
    assert_eq!(reader.fetch(&request([]), FetchType::Incremental, ANY), [(0, 1, BATCH)]);
    reader.produce(0, WatchStatus::Watched, false);
    assert_eq!(reader.fetch(&request([]), FetchType::Incremental, ANY), [(0, 2, 2 * BATCH)]);
}

#[test]
fn results_add_up_to_min_bytes_across_an_expired_watch() {
    let (mut reader, limits) = (TestClient::caught_up(2), FetchLimits { min_bytes: 4 * BATCH, ..ANY });
    reader.session.update(&request([]), FetchType::Incremental);
    for (index, reach) in [(0, WatchStatus::Watched), (1, WatchStatus::Watched), (0, WatchStatus::Expired)] {
        reader.produce(index, reach, true);
        assert_eq!(reader.ask(limits), FetchReadiness::Waiting);
    }
    assert_eq!(reader.questions, 1);
    reader.produce(0, WatchStatus::Watched, true);
    assert_eq!(reader.ask(limits), FetchReadiness::Ready);
    assert_eq!(reader.answer(FetchType::Incremental, limits), [(0, 3, 3 * BATCH), (1, 1, BATCH)]);
}

#[test]
fn a_result_for_an_earlier_read_is_ignored() {
    let mut reader = TestClient::new(&[5]);
    reader.fetch(&request([(0, 5)]), FetchType::Full, ANY);
    let stale = reader.read_ids[&0];
    reader.session.update(&request([(0, 2)]), FetchType::Incremental);
    reader.ask(ANY);
    reader.session.on_read_result(stale, ReadResult::Failed(ErrorCode::OffsetOutOfRange), true);
    assert_eq!(reader.answer(FetchType::Incremental, ANY), [(0, 5, 3 * BATCH)]);
}

#[test]
fn a_result_for_an_earlier_session_under_the_same_key_is_ignored() {
    let mut reader = TestClient::caught_up(1);
    let stale = reader.read_ids[&0];
    reader.session = FetchSession::new(1);
    reader.fetch(&request([(0, 0)]), FetchType::Full, ANY);
    reader.session.on_read_result(stale, ReadResult::Failed(ErrorCode::OffsetOutOfRange), true);
    assert_eq!(reader.fetch(&request([(0, 0)]), FetchType::Full, ANY), [(0, 0, 0)]);
}

#[test]
fn backlogged_partitions_take_turns_with_one_whole_batch() {
    let (mut reader, tiny) = (TestClient::new(&[9, 9, 9]), FetchLimits { min_bytes: 1, max_bytes: 1 });
    let first = reader.fetch(&request([(0, 0), (1, 0), (2, 0)]), FetchType::Full, tiny);
    assert_eq!(first, [(0, 9, BATCH), (1, 9, 0), (2, 9, 0)]);
    for index in [1, 2, 0] {
        assert_eq!(reader.fetch(&request([]), FetchType::Incremental, tiny), [(index, 9, BATCH)]);
    }
}

#[test]
fn an_error_ends_the_wait_and_its_end_is_reported_too() {
    let mut reader = TestClient::caught_up(1);
    reader.session.update(&request([]), FetchType::Incremental);
    reader.session.on_read_result(
        reader.read_ids[&0],
        ReadResult::Failed(ErrorCode::KafkaStorageError),
        true,
    );
    assert_eq!(reader.ask(ANY), FetchReadiness::Ready);
    assert_eq!(reader.answer(FetchType::Incremental, ANY), [(0, -1, 0)]);
    assert_eq!(reader.fetch(&request([]), FetchType::Incremental, ANY), [(0, 0, 0)]);
}

#[test]
fn a_partition_whose_read_failed_has_had_its_turn() {
    let mut reader = TestClient::caught_up(2);
    reader.session.update(&request([]), FetchType::Incremental);
    reader.session.on_read_result(
        reader.read_ids[&0],
        ReadResult::Failed(ErrorCode::KafkaStorageError),
        true,
    );
    reader.answer(FetchType::Incremental, ANY);
    reader.produce(1, WatchStatus::Watched, false);
    assert_eq!(reader.fetch(&request([]), FetchType::Incremental, ANY), [(1, 1, BATCH), (0, 0, 0)]);
}

const FOLLOWER: ReplicaIdentity = ReplicaIdentity { id: 2, broker_epoch: 7 };

fn as_follower(offsets: impl IntoIterator<Item = (i32, i64)>) -> FetchRequest {
    FetchRequest { replica_id: FOLLOWER.id, ..request(offsets) }
}

impl TestClient {
    fn following(partitions: i32, wake_on: WakeCondition) -> Self {
        let mut reader = Self::new(&vec![0; partitions as usize]);
        reader.session.set_client(partition::FetchClient::Follower(FOLLOWER), wake_on);
        reader.fetch(&as_follower((0..partitions).map(|index| (index, 0))), FetchType::Full, ANY);
        reader.questions = 0;
        reader
    }
}

#[test]
fn a_follower_tells_only_the_partitions_that_it_has_moved_in_or_all_in_a_new_broker_epoch() {
    let mut reader = TestClient::following(100, WakeCondition::LogStart);
    reader.produce(17, WatchStatus::Watched, false);
    assert_eq!(reader.fetch(&as_follower([]), FetchType::Incremental, ANY), [(17, 1, BATCH)]);
    reader.fetch(&as_follower([(17, 1)]), FetchType::Incremental, ANY);
    assert_eq!(reader.questions, 1);
    reader.session.set_client(
        partition::FetchClient::Follower(ReplicaIdentity { broker_epoch: 8, ..FOLLOWER }),
        WakeCondition::LogStart,
    );
    reader.ask(ANY);
    assert_eq!(reader.questions, 101);
}

#[test]
fn a_follower_is_told_the_offsets_again_in_a_new_epoch() {
    let mut reader = TestClient::new(&[3]);
    let mut request = as_follower([(0, 3)]);
    reader.fetch(&request, FetchType::Full, ANY);
    assert_eq!(reader.fetch(&request, FetchType::Incremental, ANY), []);
    request.topics[0].partitions[0].current_leader_epoch = 1;
    assert_eq!(reader.fetch(&request, FetchType::Incremental, ANY), [(0, 3, 0)]);
}

#[test]
fn a_follower_is_told_the_offsets_again_after_it_was_out_of_range() {
    let mut reader = TestClient::new(&[3]);
    reader.session.set_client(partition::FetchClient::Follower(FOLLOWER), WakeCondition::LogStart);
    reader.fetch(&as_follower([(0, 3)]), FetchType::Full, ANY);
    let marks = PartitionOffsets { log_start: 0, last_stable: 3, high_watermark: 3 };
    reader.session.on_read_result(reader.read_ids[&0], ReadResult::OutOfRange(marks), true);
    assert_eq!(reader.answer(FetchType::Incremental, ANY), [(0, 3, 0)]);
    assert_eq!(reader.fetch(&as_follower([]), FetchType::Incremental, ANY), [(0, 3, 0)]);
    assert_eq!(reader.fetch(&as_follower([]), FetchType::Incremental, ANY), []);
}

#[test]
fn a_new_high_watermark_wakes_only_a_follower_that_has_consumers() {
    for (wake_on, progress) in [
        (WakeCondition::LogStart, FetchReadiness::Waiting),
        (WakeCondition::AnyOffset, FetchReadiness::Ready),
    ] {
        let mut reader = TestClient::following(1, wake_on);
        let marks = PartitionOffsets { log_start: 0, last_stable: 5, high_watermark: 5 };
        let report = ReadResult::Read(FetchData {
            offsets: marks,
            end: 0,
            records: None,
            aborted: Vec::new(),
            watch: WatchStatus::Watched,
        });
        assert_eq!(
            reader.session.on_read_result(reader.read_ids[&0], report, true),
            progress == FetchReadiness::Ready
        );
        assert_eq!(reader.ask(ANY), progress);
        assert_eq!(reader.answer(FetchType::Incremental, ANY), [(0, 5, 0)]);
    }
}

#[test]
fn a_deferred_partition_holds_up_no_other_and_is_not_starved_by_them() {
    let mut reader = TestClient::following(2, WakeCondition::LogStart);
    reader.ends[0] = 3;
    reader.session.update(&as_follower([(0, 1)]), FetchType::Incremental);
    let mut deferred = None;
    reader.session.request_reads(&reader.image, ANY, |_| true, |question| deferred = Some(question.id));
    reader.session.on_read_result(deferred.unwrap(), ReadResult::Deferred, true);
    reader.produce(1, WatchStatus::Watched, true);
    assert_eq!(reader.ask(ANY), FetchReadiness::Ready);
    assert_eq!(reader.answer(FetchType::Incremental, ANY), [(1, 1, BATCH)]);
    reader.session.on_read_result(deferred.unwrap(), reader.report(0, 1, WatchStatus::Expired), false);
    assert_eq!(reader.fetch(&as_follower([(1, 1)]), FetchType::Incremental, ANY), [(0, 3, 2 * BATCH)]);
    assert_eq!(reader.questions, 1);
}

struct Sessions {
    cache: FetchSessionCache,
    now: Instant,
    random: fastrand::Rng,
}

impl Sessions {
    /// Two slots, on the second of three cores.
    fn new() -> Self {
        Self {
            cache: FetchSessionCache::new(CoreId(1), 3, 6, 60),
            now: Instant::now(),
            random: fastrand::Rng::with_seed(1),
        }
    }

    fn open(&mut self, partitions: i32, replica_id: i32) -> i32 {
        self.open_from(1, partitions, replica_id)
    }

    fn open_from(&mut self, host: u8, partitions: i32, replica_id: i32) -> i32 {
        let holder = SessionOwner { principal: Default::default(), address: [10, 0, 0, host].into() };
        let request =
            FetchRequest { session_epoch: 0, replica_id, ..request((0..partitions).map(|index| (index, 0))) };
        self.cache.open(&request, 12, 0, holder, self.now, || self.random.u64(..)).session_id
    }

    fn advance(&mut self, session_id: i32, session_epoch: i32, version: i16) -> Result<bool, ErrorCode> {
        let request = FetchRequest { session_id, session_epoch, ..request([]) };
        self.cache.advance(&request, version, self.now).map(|opened| opened.is_some())
    }
}

#[test]
fn an_id_names_its_core_and_epochs_must_follow_in_order() {
    let mut sessions = Sessions::new();
    let id = sessions.open(1, -1);
    assert_eq!(home_core(id, 3), Some(CoreId(1)));
    assert_eq!(sessions.advance(id + 3, 1, 12), Err(ErrorCode::FetchSessionIdNotFound));
    assert_eq!(sessions.advance(id, 2, 13), Err(ErrorCode::InvalidFetchSessionEpoch));
    assert_eq!(sessions.advance(id, 1, 13), Err(ErrorCode::FetchSessionTopicIdError));
    assert_eq!(sessions.advance(id, 1, 12), Ok(true));
    assert_eq!(sessions.advance(id, 1, 12), Err(ErrorCode::InvalidFetchSessionEpoch));
}

#[test]
fn forgetting_the_last_partition_ends_the_session() {
    let mut sessions = Sessions::new();
    let session_id = sessions.open(1, -1);
    let forgotten = ForgottenTopic { topic: "t".into(), partitions: vec![0], ..ForgottenTopic::default() };
    let last =
        FetchRequest { session_id, session_epoch: 1, forgotten_topics_data: vec![forgotten], ..request([]) };
    assert_eq!(sessions.cache.advance(&last, 12, sessions.now), Ok(None));
    assert_eq!(sessions.cache.size(), (0, 0));
}

#[test]
fn followers_may_take_all_of_the_brokers_slots_on_one_core() {
    let mut sessions = Sessions::new();
    assert_eq!((1..=7).filter(|&follower| sessions.open(1, follower) != 0).count(), 6);
    assert_eq!(sessions.cache.take_evictions(), 0);
}

#[test]
fn a_full_cache_gives_up_the_stale_then_consumers_then_the_small() {
    let mut sessions = Sessions::new();
    let (small, large) = (sessions.open(1, -1), sessions.open(5, -1));
    assert_eq!(sessions.open(9, -1), 0, "new sessions are safe from other consumers");

    for epoch in 1..=2 {
        sessions.now += Duration::from_secs(100);
        assert_eq!([small, large].map(|id| sessions.advance(id, epoch, 12)), [Ok(true); 2]);
    }
    assert_eq!(sessions.open(1, -1), 0, "an equal displaces nobody");
    assert_ne!(sessions.open(2, -1), 0);
    assert_eq!(sessions.advance(small, 3, 12), Err(ErrorCode::FetchSessionIdNotFound));

    assert!(
        [sessions.open(1, 2), sessions.open(1, 3)].iter().all(|&id| id != 0),
        "followers displace consumers"
    );
    assert_eq!(sessions.open(9, -1), 0);
    sessions.now += Duration::from_secs(121);
    assert_ne!(sessions.open(1, -1), 0, "anyone displaces the stale");
    assert_eq!(sessions.cache.take_evictions(), 4);
}

#[test]
fn a_client_at_its_limit_replaces_only_its_own_stale_sessions() {
    let mut sessions = Sessions { cache: FetchSessionCache::new(CoreId(0), 1, 10, 2), ..Sessions::new() };
    let (other, own) = (sessions.open_from(2, 1, -1), sessions.open(1, -1));
    assert_eq!([sessions.open(1, -1) != 0, sessions.open(9, -1) != 0], [true, false]);
    assert_ne!(sessions.open(1, 7), 0, "followers have no such limit");

    sessions.now += Duration::from_secs(121);
    assert_eq!((0..5).filter(|_| sessions.open(9, -1) != 0).count(), 2);
    assert_eq!([other, own].map(|id| sessions.advance(id, 1, 12).is_ok()), [true, false]);
}

#[test]
fn in_a_full_cache_whoever_holds_most_gives_way() {
    let mut sessions = Sessions { cache: FetchSessionCache::new(CoreId(0), 1, 4, 4), ..Sessions::new() };
    let mut ids: Vec<_> = (0..4).map(|_| sessions.open(5, -1)).collect();
    ids.push(sessions.open_from(2, 1, -1));
    assert_ne!(ids[4], 0);

    for epoch in 1..=2 {
        sessions.now += Duration::from_secs(100);
        ids.retain(|&id| sessions.advance(id, epoch, 12).is_ok());
    }
    assert_eq!((0..9).filter(|_| sessions.open(9, -1) != 0).count(), 3, "it replaces its own three");
    assert_eq!(sessions.advance(ids[3], 3, 12), Ok(true), "and not the other's, though that is the smallest");
}

/// Three cores with one slot each. The session's home is the second.
struct Lent {
    cores: [Sessions; 3],
    id: i32,
}

impl Lent {
    const HOME: usize = 1;

    fn new() -> Self {
        let mut cores = [0, 1, 2].map(|core| Sessions {
            cache: FetchSessionCache::new(CoreId(core), 3, 3, 60),
            ..Sessions::new()
        });
        let id = cores[Self::HOME].open(2, -1);
        Self { cores, id }
    }

    /// Takes the session from where it is, for core `to`.
    fn send(&mut self, to: usize) -> Option<MovingSession> {
        match self.cores[Self::HOME].cache.lend(self.id, CoreId(to))? {
            Lending::Send(session) => Some(session),
            Lending::Recall(borrower) => self.cores[borrower.0].cache.pass_on(self.id),
        }
    }

    fn receive(&mut self, to: usize, session: Option<MovingSession>) {
        let Sessions { cache, now, .. } = &mut self.cores[to];
        cache.receive(self.id, session.unwrap(), *now);
        self.exchange_news();
    }

    fn move_to(&mut self, to: usize) {
        let session = self.send(to);
        self.receive(to, session);
    }

    fn exchange_news(&mut self) {
        for from in (0..3).cycle().take(9) {
            for (to, id, news) in self.cores[from].cache.take_news() {
                let Sessions { cache, now, .. } = &mut self.cores[to.0];
                cache.on_news(CoreId(from), id, news, *now);
            }
        }
    }

    fn holders(&self) -> Vec<usize> {
        (0..3).filter(|&core| self.cores[core].cache.holds(self.id)).collect()
    }

    fn sizes(&self) -> [(usize, usize); 3] {
        self.cores.each_ref().map(|core| core.cache.size())
    }
}

#[test]
fn a_session_goes_from_core_to_core_with_its_epoch_and_is_counted_only_at_home() {
    let mut lent = Lent::new();
    for (epoch, core) in (1..).zip([0, 2, 1, 2]) {
        lent.move_to(core);
        assert_eq!(lent.holders(), [core]);
        assert_eq!(lent.cores[core].advance(lent.id, epoch, 12), Ok(true));
        assert_eq!(lent.sizes(), [(0, 0), (1, 2), (0, 0)]);
    }
    assert_eq!(lent.cores[Lent::HOME].advance(lent.id, 5, 12), Err(ErrorCode::FetchSessionIdNotFound));
    assert_eq!(lent.cores[Lent::HOME].open(1, -1), 0, "it keeps its slot");
    assert_ne!(lent.cores[2].open(1, -1), 0, "and takes none of its borrower's");

    let Sessions { cache, now, .. } = &mut lent.cores[2];
    cache
        .advance(&FetchRequest { session_id: lent.id, session_epoch: 5, ..request([(7, 0)]) }, 12, *now)
        .unwrap();
    lent.exchange_news();
    assert_eq!(lent.sizes()[Lent::HOME], (1, 3));
}

#[test]
fn a_lent_session_is_stale_only_once_its_borrower_has_stopped_using_it() {
    let mut lent = Lent::new();
    lent.move_to(0);
    for epoch in 1..=3 {
        lent.cores.iter_mut().for_each(|core| core.now += Duration::from_secs(100));
        assert_eq!(lent.cores[Lent::HOME].open(1, -1), 0);
        assert_eq!(lent.cores[0].advance(lent.id, epoch, 12), Ok(true));
        lent.exchange_news();
    }
    lent.cores[Lent::HOME].now += Duration::from_secs(121);
    assert_ne!(lent.cores[Lent::HOME].open(1, -1), 0);
    lent.exchange_news();
    assert!(lent.holders().is_empty());
}

#[test]
fn a_session_that_is_closed_anywhere_or_wanted_by_two_cores_at_once_leaves_nothing_behind() {
    let endings: [fn(&mut Lent); 3] = [
        |lent| {
            lent.move_to(0);
            lent.cores[0].cache.close(SessionKey::Cached(lent.id));
            lent.exchange_news();
        },
        |lent| {
            let session = lent.send(0);
            lent.cores[Lent::HOME].cache.close(SessionKey::Cached(lent.id));
            lent.exchange_news();
            lent.receive(0, session);
        },
        |lent| {
            let session = lent.send(0);
            assert!(lent.send(2).is_none());
            lent.receive(0, session);
        },
    ];
    for end in endings {
        let mut lent = Lent::new();
        end(&mut lent);
        assert_eq!((lent.holders(), lent.sizes()), (Vec::new(), [(0, 0); 3]));
    }
}
