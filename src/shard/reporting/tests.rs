use std::time::Duration;

use futures_lite::future::zip;

use super::*;
use crate::log::PartitionName;
use crate::metadata::OFFSETS_TOPIC;
use crate::metrics::LagReport;
use crate::shard::coordinators::ListCommits;
use crate::shard::coordinators::testing::{commit, start_coordinators};
use crate::shard::log_dirs::testing::TestLogDirs;
use crate::shard::replicas::testing::*;

fn start(settings: &[(&str, &str)]) -> (TestLogDirs, Rc<Reporting>) {
    let test = TestLogDirs::new(settings);
    let (lookups, coordinators) = start_coordinators(&test);
    let reporting = Rc::new(Reporting {
        core: test.core.clone(),
        health: test.health.clone(),
        cluster: test.cluster.clone(),
        replicas: test.replicas.clone(),
        log_dirs: test.log_dirs.clone(),
        fetcher: ReplicaFetcherManager::start(&test.core, &test.cluster, &test.replicas, &test.log_dirs),
        coordinators,
        lag: LagMeter::new(&test.core, &test.cluster, &lookups, test.mailbox.clone()),
        sender: test.mailbox.clone(),
    });
    test.mailbox.route::<MeasureLogs>(&reporting);
    (test, reporting)
}

#[test]
fn each_directory_lists_the_logs_of_every_core_in_order_of_name() {
    let (test, reporting) = start(&[("log.dirs", "/a,/b")]);
    test.publish(topic("t", &[LOCAL]));
    test.publish(topic("u", &[LOCAL]));
    test.append(partition_of("u"), &[0, 1]);
    let other_core = async {
        let (_, MeasureLogs, reply) = test.mailbox.take().unwrap();
        let name = PartitionName { topic: "s".into(), index: 0 };
        reply.send(vec![(1, LogUsage { name, bytes: 7, is_future: false, offset_lag: 0 })]);
    };

    let dirs = test.sim.block_on(zip(reporting.describe_dirs(), other_core)).0.unwrap();
    let sizes = dirs
        .iter()
        .map(|dir| Vec::from_iter(dir.logs.iter().map(|log| (log.name.topic.as_str(), log.bytes))));
    assert_eq!(
        Vec::from_iter(sizes),
        [vec![("t", 0)], vec![("s", 7), ("u", 2 * batch(0).header.size() as u64)]]
    );
}

#[test]
fn only_leaders_count_toward_the_gauges_of_partitions() {
    let (test, reporting) = start(&[("min.insync.replicas", "2")]);
    test.publish(topic("led", &[LOCAL, REMOTE]));
    test.publish(topic("followed", &[REMOTE, LOCAL]));

    let gauges = test.sim.block_on(reporting.read_gauges(true));
    assert_eq!((gauges.leaders, gauges.at_min_isr, gauges.under_replicated), (1, 1, 0));
    assert_eq!(gauges.replicas.len(), 2);
}

#[test]
fn a_scrape_that_cannot_wait_for_the_lag_leaves_it_to_the_next() {
    let (test, reporting) = start(&[]);
    test.publish(topic("t", &[LOCAL]).into_iter().chain(topic(OFFSETS_TOPIC, &[LOCAL])));
    reporting.coordinators.apply_image();
    let now_ms = test.core.runtime.unix_ms();
    test.append(partition_of("t"), &[now_ms; 3]);
    test.sim.block_on(commit(&reporting.coordinators, 1)).unwrap();
    test.run_for(Duration::from_secs(60));

    // The other core has yet to list its groups.
    assert!(test.sim.block_on(reporting.lag.report()).is_none());
    test.settle();
    let (_, ListCommits(_), reply) = test.mailbox.take().unwrap();
    reply.send((Vec::new(), 4));
    test.settle();

    let LagReport { commits, omitted, .. } = test.sim.block_on(reporting.lag.report()).unwrap();
    let lag = commits[0].lag.as_ref().unwrap();
    assert_eq!((commits.len(), omitted, lag.records), (1, 4, 2));
    assert!((60.0..65.0).contains(&lag.seconds), "{}", lag.seconds);
}
