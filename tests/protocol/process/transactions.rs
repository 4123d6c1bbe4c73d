//! Transactions across restarts.

use crate::support::*;

const OLDEST: &str = "millrace_oldest_open_transaction_seconds";

fn without_snapshots(stopped: Stopped, topic: &Topic) -> Stopped {
    stopped.partition_files(topic, 0, "snapshot").iter().for_each(|file| std::fs::remove_file(file).unwrap());
    stopped
}

#[test]
fn transactions_survive_a_kill_a_stop_and_the_loss_of_their_snapshots() {
    let stops: [fn(Millrace, &Topic) -> Stopped; 3] =
        [|it, _| it.kill(), |it, _| it.terminate(), |it, topic| without_snapshots(it.terminate(), topic)];
    let mut millrace = Millrace::start();
    for (protocol, stop) in PROTOCOLS.into_iter().flat_map(|protocol| stops.map(|stop| (protocol, stop))) {
        let (topic, group) = (millrace.client().topic(1), millrace.client().group());
        let mut writer = Transactor::new(millrace.client(), protocol);
        writer.write(&topic, "aborted").unwrap();
        writer.end(ABORT).unwrap();
        writer.write(&topic, "open").unwrap();
        writer.commit_offset(&group, &topic, 7).unwrap();

        millrace = stop(millrace, &topic).start();
        writer.client = protocol.pin(millrace.client());
        assert_eq!(writer.client.read_committed(&topic, 0), (vec![], 2));
        writer.client.await_coordinator(&group);
        assert_eq!(writer.client.committed(&group, &topic, 0), Err(UnstableOffsetCommit));
        eventually("its age shows", || millrace.metric(OLDEST).iter().any(|&age| age > 0.0));
        writer.end(COMMIT).unwrap();

        // The markers may or may not have been written.
        millrace = stop(millrace, &topic).start();
        writer.client = millrace.client();
        writer.await_state("CompleteCommit");
        assert_eq!(writer.client.read_committed(&topic, 0).0, ["open"]);
        eventually_eq(|| writer.client.committed(&group, &topic, 0).map(|commit| commit.offset), Ok(7));
        assert_eq!(millrace.metric(OLDEST).iter().sum::<f64>(), 0.0);
    }
}

#[test]
fn dump_log_shows_a_transactions_states() {
    let millrace = Millrace::start();
    let (topic, mut writer) = (millrace.client().topic(1), Transactor::new(millrace.client(), Protocol::New));
    writer.write(&topic, "value").unwrap();
    writer.end(COMMIT).unwrap();
    writer.await_state("CompleteCommit");
    let directory = millrace.terminate();
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_millrace"))
        .arg("dump-log")
        .arg(directory.data().join("__transaction_state-0"))
        .output();
    let dump = String::from_utf8(output.unwrap().stdout).unwrap();
    assert_has_line(&dump, &[&writer.id, "PrepareCommit", &topic.name]);
}

/// In the old protocol a producer's sequence runs on from one transaction to the next.
#[test]
fn a_transactional_producer_goes_on_in_a_topic_that_was_made_again() {
    let broker = Broker::start();
    let mut client = broker.client();
    for ends_in_the_new_topic in [false, true] {
        let (topic, mut writer) = (client.topic(1), Transactor::new(broker.client(), Protocol::Old));
        writer.write(&topic, "gone").unwrap();
        writer.end(COMMIT).unwrap();
        client.await_stable(&topic, 2);
        assert_eq!(client.delete_topic(&topic.name), Ok(()));
        let topic = client.topic_from(creatable(&topic.name, 1, &[]));
        if ends_in_the_new_topic {
            writer.add(&topic, 0).and_then(|()| writer.end(COMMIT)).unwrap();
        }
        assert_eq!(writer.write(&topic, "kept"), Ok(ends_in_the_new_topic.into()));
    }
}
