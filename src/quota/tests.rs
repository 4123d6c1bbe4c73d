use super::buckets::REMEMBERED;
use super::*;
use crate::config::BrokerConfig;
use crate::metadata::EntityName::{Absent, Exactly};
use crate::metadata::{ClientQuotasRecord, Image, QuotaEntity, Record, records};
use crate::wire::Float;
use crate::wire::messages::describe_client_quotas::ValueData;

const SECOND: Duration = Duration::from_secs(1);
const BYTES: Quota = Quota::ProducedBytes;
const ANY: EntityName = EntityName::Default;

fn windows() -> QuotaWindows {
    BrokerConfig::from_pairs(&[]).unwrap().limits.quota_windows
}

fn bucket(quota: Quota, value: f64, now: Instant) -> Bucket {
    Bucket::new(quota.bucket_config(value, &windows()), now)
}

fn named(name: &str) -> EntityName {
    Exactly(name.into())
}

fn record(entity: QuotaEntity, quota: Quota, value: Option<f64>) -> ClientQuotasRecord {
    let quotas = value.map(|value| ValueData { key: quota.name().into(), value: Float(value) });
    ClientQuotasRecord { entity, quotas: quotas.into_iter().collect() }
}

/// Two cores of one broker.
struct Cores {
    rules: ClientQuotas,
    cores: [Quotas; 2],
    now: Instant,
}

impl Cores {
    fn new() -> Self {
        let cores = [(); 2].map(|()| Quotas::new(windows()));
        Self { rules: ClientQuotas::default(), cores, now: Instant::now() }
    }

    fn replay(&mut self, record: &ClientQuotasRecord) {
        self.rules.replay(record);
        self.cores.iter().for_each(|core| core.install(&self.rules, self.cores[0].buckets()));
    }

    fn set(&mut self, user: EntityName, client_id: EntityName, value: Option<f64>) {
        self.replay(&record(QuotaEntity { ip: Absent, user, client_id }, BYTES, value));
    }

    fn find(&self, core: usize, user: &str, client_id: &str) -> Option<Arc<Bucket>> {
        self.cores[core].of_client(&mut ClientBuckets::default(), BYTES, (user, &client_id.into()), self.now)
    }
}

#[test]
fn a_burst_of_ten_windows_is_free_and_the_rest_is_paid_for_in_time() {
    let now = Instant::now();
    let bucket = bucket(BYTES, 1000.0, now);
    assert_eq!((bucket.offer(now), bucket.spend(10_000.0, now)), (10_000.0, Duration::ZERO));
    assert_eq!((bucket.spend(3000.0, now), bucket.offer(now)), (3 * SECOND, 1000.0));
    assert_eq!(bucket.delay(now + SECOND), 2 * SECOND);
    assert_eq!(bucket.spend(11_000.0, now + 3600 * SECOND), SECOND, "no more than the burst is saved up");
}

#[test]
fn request_time_costs_one_window_at_a_time_and_is_forgiven_after_all_of_them() {
    let now = Instant::now();
    let bucket = bucket(Quota::RequestTime, 50.0, now);
    assert_eq!(bucket.spend(5.25, now), SECOND / 2);
    assert_eq!(bucket.spend(1000.0, now), SECOND);
    assert_eq!([10, 11].map(|seconds| bucket.delay(now + seconds * SECOND)), [SECOND, Duration::ZERO]);
}

#[test]
fn extreme_rates_do_not_overflow() {
    let now = Instant::now();
    let spend_twice =
        |rate| [bucket(BYTES, rate, now)].map(|it| [1e9; 2].map(|bytes| it.spend(bytes, now)))[0][1];
    assert_eq!([f64::MIN_POSITIVE, f64::MAX].map(spend_twice).map(throttle_time_ms), [i32::MAX, 0]);
}

#[test]
fn a_refused_connection_costs_nothing() {
    let now = Instant::now();
    let bucket = bucket(Quota::Connections, 1.0, now);
    assert_eq!((0..100).filter(|_| bucket.try_spend(1.0, now)).count(), 10);
    assert!(bucket.try_spend(1.0, now + SECOND));
}

#[test]
fn the_eight_entities_apply_in_order_and_each_says_who_shares() {
    let alice = named("alice");
    let app = named("app");
    // With whether another user, and another client id, draws on the same bucket.
    let ladder = [
        (alice.clone(), app.clone(), [false, false]),
        (alice.clone(), ANY, [false, false]),
        (alice, Absent, [false, true]),
        (ANY, app.clone(), [false, false]),
        (ANY, ANY, [false, false]),
        (ANY, Absent, [false, true]),
        (Absent, app, [true, false]),
        (Absent, ANY, [true, false]),
    ];
    let mut cores = Cores::new();
    for (step, (user, client_id, _)) in ladder.iter().cloned().enumerate() {
        cores.set(user, client_id, Some(step as f64 + 1.0));
    }
    for (step, (user, client_id, shared)) in ladder.iter().cloned().enumerate() {
        assert_eq!(cores.find(0, "alice", "app").unwrap().offer(cores.now), 10.0 * (step as f64 + 1.0));
        cores.set(user.clone(), client_id.clone(), None);

        let mut alone = Cores::new();
        alone.set(user, client_id, Some(1.0));
        let own = alone.find(0, "alice", "app").unwrap();
        let shares = |(user, id)| alone.find(1, user, id).is_some_and(|other| Arc::ptr_eq(&own, &other));
        assert!(shares(("alice", "app")));
        assert_eq!([("bob", "app"), ("alice", "tool")].map(shares), shared, "step {step}");
    }
    assert!(cores.find(0, "alice", "app").is_none() && !cores.cores[0].is_enforced());
}

#[test]
fn cached_buckets_follow_the_quotas_and_the_client_id() {
    let mut cores = Cores::new();
    let mut account = ClientBuckets::default();
    let mut offer = |cores: &Cores, quota, client_id: &str| {
        let found = cores.cores[1].of_client(&mut account, quota, ("alice", &client_id.into()), cores.now);
        found.map(|bucket| bucket.offer(cores.now))
    };
    cores.set(Absent, named("app"), Some(1.0));
    assert_eq!([BYTES, Quota::FetchedBytes].map(|quota| offer(&cores, quota, "app")), [Some(10.0), None]);
    cores.set(Absent, named("app"), Some(2.0));
    assert_eq!(["app", "tool"].map(|id| offer(&cores, BYTES, id)), [Some(20.0), None]);
}

#[test]
fn an_address_has_its_own_quota_or_its_own_bucket_of_the_default() {
    let mut cores = Cores::new();
    for (ip, rate) in [(ANY, 1.0), (named("10.0.0.1"), 2.0)] {
        cores.replay(&record(QuotaEntity { ip, ..Default::default() }, Quota::Connections, Some(rate)));
    }
    let burst = |address: &str| {
        let bucket = cores.cores[0].of_address(address.parse().unwrap(), cores.now).unwrap();
        (0..100).filter(|_| bucket.try_spend(1.0, cores.now)).count()
    };
    assert_eq!(["::ffff:10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.2"].map(burst), [20, 10, 10, 0]);
    assert!(!cores.cores[0].is_enforced(), "requests have nothing to look up");
}

#[test]
fn invented_client_ids_displace_neither_a_bucket_in_use_nor_a_larger_debt() {
    let mut cores = Cores::new();
    cores.set(Absent, ANY, Some(1000.0));
    let held = cores.find(0, "", "held").unwrap();
    cores.find(0, "", "debtor").unwrap().spend(60_000.0, cores.now);
    for n in 0..3 * REMEMBERED {
        cores.find(0, "", &n.to_string()).unwrap().spend(100.0, cores.now);
    }
    assert!(cores.cores[0].buckets().count() <= 2 * REMEMBERED + 2);
    assert!(Arc::ptr_eq(&held, &cores.find(1, "", "held").unwrap()));
    assert_eq!(cores.find(1, "", "debtor").unwrap().delay(cores.now), 50 * SECOND);
}

#[test]
fn mutations_are_refused_once_in_debt_unless_the_client_is_too_old_for_the_error() {
    let now = Instant::now();
    let bucket = Arc::new(bucket(Quota::Mutations, 1.0, now));
    let strict = MutationQuota::new(bucket.clone(), true, now);
    assert_eq!((strict.spend(15), strict.throttle_time_ms()), (true, 0));
    assert_eq!((strict.spend(1), strict.throttle_time_ms()), (false, 4000));
    let lenient = MutationQuota::new(bucket, false, now);
    assert_eq!((lenient.spend(2), lenient.throttle_time_ms()), (true, 6000));
}

#[test]
fn a_snapshot_keeps_every_kind_of_entity() {
    let mut image = Image::default();
    for (ip, user, client_id) in
        [(ANY, Absent, Absent), (Absent, named("alice"), ANY), (Absent, Absent, named("a"))]
    {
        image
            .replay(&Record::ClientQuotas(record(QuotaEntity { ip, user, client_id }, BYTES, Some(0.5))))
            .unwrap();
    }
    let mut restored = Image::default();
    restored.replay_encoded(records::encode(image.snapshot())).unwrap();
    assert_eq!((restored.client_quotas().iter().count(), &restored), (3, &image));
}
