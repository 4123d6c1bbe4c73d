use super::*;

fn times(busy: u64, idle: u64) -> Times {
    Times { busy: Duration::from_secs(busy), idle: Duration::from_secs(idle), cpu: Duration::from_secs(busy) }
}

fn page(cores: &[&Metrics], now: Times) -> String {
    render(cores.iter().map(|metrics| metrics.snapshot(now)).collect())
}

fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn counts_are_shown_by_core_and_summed_for_kafka_dashboards() {
    let (first, second) = (Metrics::default(), Metrics::default());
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
    assert_eq!(metrics.snapshot(times(0, 0)).idle_ratio, 1.0);
    (0..=1000).for_each(|second| metrics.sample(times(0, second)));
    metrics.sample(times(1, 1000));
    assert_eq!(metrics.snapshot(times(1, 1000)).idle_ratio, 0.75);
    (2..=5).for_each(|second| metrics.sample(times(second, 1000)));
    assert_eq!(metrics.snapshot(times(5, 1000)).idle_ratio, 0.0);
}

#[test]
fn percentiles_are_merged_across_cores() {
    let (fast, slow) = (Metrics::default(), Metrics::default());
    (0..98).for_each(|_| fast.record_request("Fetch", Duration::from_micros(100)));
    (0..2).for_each(|_| slow.record_request("Fetch", Duration::from_secs(2)));
    let page = page(&[&fast, &slow], Times::default());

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
        (0..seconds).for_each(|_| metrics.sample(Times::default()));
        page(&[&metrics], Times::default())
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
    let page = page(&[&Metrics::default()], Times::default());
    for line in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let name = line.replace(" counter", "_total").replace(" gauge", "").replace(" histogram", "");
        assert!(manual.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
    }
}
