use super::*;
use crate::config::Roles;

const COMBINED: Roles = Roles { broker: true, controller: true };

fn times(busy: u64, idle: u64) -> CoreTimes {
    CoreTimes { busy: Duration::from_secs(busy), idle: Duration::from_secs(idle), ..CoreTimes::default() }
}

fn page(cores: &[&Metrics], now: CoreTimes) -> String {
    render(cores.iter().map(|metrics| metrics.snapshot(now)).collect(), node(COMBINED))
}

fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn counts_are_shown_by_core_and_summed_for_kafka_dashboards() {
    let first = Metrics::default();
    let second = Metrics::default();
    first.counts.fetch_sessions.set(2);
    second.counts.fetch_sessions.set(3);
    second.counts.bytes_sent_by_sendfile.add(4096);
    let page = page(&[&first, &second], times(1, 3));

    assert_eq!(value(&page, r#"millrace_fetch_sessions{core="1"}"#), Some(3.0));
    assert_eq!(value(&page, "kafka_server_fetchsessioncache_numincrementalfetchsessions"), Some(5.0));
    assert_eq!(value(&page, r#"millrace_sent_sendfile_bytes_total{core="0"}"#), Some(0.0));
    assert_eq!(value(&page, r#"millrace_sent_sendfile_bytes_total{core="1"}"#), Some(4096.0));
    assert_eq!(value(&page, r#"millrace_core_idle_seconds_total{core="0"}"#), Some(3.0));
    assert_eq!(value(&page, "kafka_network_socketserver_networkprocessoravgidle_percent"), Some(0.75));
    assert!(page.ends_with("# EOF\n"));
}

#[test]
fn the_idle_ratio_forgets_a_long_quiet_past() {
    let metrics = Metrics::default();
    assert_eq!(metrics.snapshot(times(0, 0)).recent.idle(), 1.0);
    (0..=1000).for_each(|second| metrics.sample(times(0, second)));
    metrics.sample(times(1, 1000));
    assert_eq!(metrics.snapshot(times(1, 1000)).recent.idle(), 0.75);
    (2..=5).for_each(|second| metrics.sample(times(second, 1000)));
    assert_eq!(metrics.snapshot(times(5, 1000)).recent.idle(), 0.0);
}

/// The aggregate, the broker's and the controller's, with the first of three cores half the controller's.
fn pool_ratios(roles: Roles) -> [Option<f64>; 3] {
    let first = CoreTimes { controller: Duration::from_secs(4), ..times(6, 2) };
    let cores = [first, times(2, 6), times(2, 6)].map(|now| Metrics::default().snapshot(now));
    let page = render(cores.into(), node(roles));
    ["", "broker", "controller"].map(|role| {
        value(&page, &format!("kafka_server_kafkarequesthandlerpool_{role}requesthandleravgidle_percent"))
    })
}

#[test]
fn a_combined_nodes_aggregate_divides_by_the_threads_of_both_pools() {
    assert_eq!(pool_ratios(COMBINED), [Some((3.0 * 0.75 + 0.5) / 4.0), Some(0.75), Some(0.5)]);
}

#[test]
fn with_one_role_the_aggregate_is_that_roles() {
    let broker = Some((0.25 + 2.0 * 0.75) / 3.0);
    assert_eq!(pool_ratios(Roles { broker: true, controller: false }), [broker, broker, None]);
    assert_eq!(pool_ratios(Roles { broker: false, controller: true }), [Some(0.25), None, Some(0.25)]);
}

#[test]
fn percentiles_are_merged_across_cores() {
    let fast = Metrics::default();
    let slow = Metrics::default();
    (0..98).for_each(|_| fast.record_request("Fetch", Duration::from_micros(100)));
    (0..2).for_each(|_| slow.record_request("Fetch", Duration::from_secs(2)));
    let page = page(&[&fast, &slow], CoreTimes::default());

    let quantile =
        |q| value(&page, &format!(r#"millrace_request_latency_seconds{{api="Fetch",quantile="{q}"}}"#));
    assert_eq!(quantile("0.9"), Some(0.0001));
    assert!((2.0..2.02).contains(&quantile("0.99").unwrap()));
    let bucket =
        |le| value(&page, &format!(r#"millrace_request_duration_seconds_bucket{{le="{le}",api="Fetch"}}"#));
    assert_eq!([bucket("0.00005"), bucket("0.0001"), bucket("+Inf")], [Some(0.0), Some(98.0), Some(100.0)]);
    assert_eq!(value(&page, r#"millrace_request_duration_seconds_sum{api="Fetch"}"#), Some(4.0098));
}

#[test]
fn percentiles_expire_and_totals_stay() {
    let metrics = Metrics::default();
    metrics.record_request("Produce", Duration::MAX);
    let after = |seconds| {
        (0..seconds).for_each(|_| metrics.sample(CoreTimes::default()));
        page(&[&metrics], CoreTimes::default())
    };
    let longest = r#"millrace_request_latency_seconds{api="Produce",quantile="1"}"#;
    assert!(value(&after(59), longest).unwrap() >= 3600.0);
    let later = after(1);
    assert_eq!(value(&later, longest), None);
    assert_eq!(value(&later, r#"millrace_request_duration_seconds_count{api="Produce"}"#), Some(1.0));
}

#[test]
fn the_manual_names_every_metric() {
    let manual = include_str!("../../docs/metrics.md");
    let page = page(&[&Metrics::default()], CoreTimes::default());
    for line in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let name = line.split(' ').next().unwrap();
        assert!(manual.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
    }
}

fn node(roles: Roles) -> super::NodeInfo {
    let expiries = Vec::new();
    let lag = Some(LagReport::default());
    super::NodeInfo {
        cluster_id: "c".into(),
        id: 1,
        roles,
        expiries,
        io_backend: "epoll",
        lag,
        with_partitions: true,
    }
}

#[test]
fn lag_is_summed_by_topic_and_groups_keep_apart_whatever_their_names() {
    let commit = |group: &str, partition, lag| PartitionLag {
        group: group.into(),
        topic: "t".into(),
        partition,
        offset: 5,
        lag,
    };
    let lag = |records, seconds| Some(Lag { records, seconds });
    let commits = [
        commit("g", 0, lag(3, 9.0)),
        commit("g", 1, lag(4, 2.0)),
        commit("g", 2, None),
        commit("\x1b", 0, lag(1, 0.0)),
        commit("\x07", 0, lag(2, 0.0)),
    ];
    let report = LagReport { commits: commits.into(), omitted: 10, age: Duration::ZERO };
    let page = render(
        vec![Metrics::default().snapshot(CoreTimes::default())],
        super::NodeInfo { lag: Some(report), ..node(COMBINED) },
    );

    assert_eq!(value(&page, r#"kafka_consumergroup_lag_sum{consumergroup="g",topic="t"}"#), Some(7.0));
    assert_eq!(value(&page, r#"millrace_consumergroup_lag_seconds{consumergroup="g",topic="t"}"#), Some(9.0));
    assert_eq!(
        value(&page, r#"kafka_consumergroup_lag{consumergroup="g",topic="t",partition="1"}"#),
        Some(4.0)
    );
    assert_eq!(value(&page, "millrace_lag_unknown_commits"), Some(11.0));
    let series: std::collections::BTreeSet<_> = page
        .lines()
        .filter(|line| line.starts_with("kafka_consumergroup_lag_sum"))
        .map(|line| line.rsplit_once(' ').unwrap().0)
        .collect();
    assert_eq!(series.len(), 3);
    assert!(!page.contains(['\x1b', '\x07']));
}
