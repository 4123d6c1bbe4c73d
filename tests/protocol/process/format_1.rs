//! What the first release stored opens whole.

use std::fs;
use std::path::Path;

use crate::support::*;

const DISKS: [&str; 2] = ["first", "second"];

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

fn node_on(fixture: &str) -> Stopped {
    let (node, fixtures) =
        (Stopped::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"));
    copy_tree(&fixtures.join(fixture), &node.path(""));
    let disks = DISKS.map(|disk| node.path(disk).display().to_string());
    fs::write(node.path("first/millrace.directories"), format!("{}\n", disks[1])).unwrap();
    node.set("log.dirs", disks.join(","))
        .set("offsets.retention.minutes", i32::MAX)
        .set("log.cleaner.enable", false)
}

/// All that a `read_committed` consumer gets, once no transaction is open.
fn committed_values(client: &mut Client, topic: &Topic, partition: i32) -> Vec<String> {
    let (mut offset, mut values) = (0, Vec::new());
    loop {
        let mut fetch = || client.fetch(Fetch::of(topic, partition, offset).committed()).only();
        eventually("the log is stable", || {
            let fetched = fetch();
            fetched.outcome.is_ok() && fetched.data.last_stable_offset == fetched.data.high_watermark
        });
        let fetched = fetch();
        let Some(last) = fetched.batches.last() else { return values };
        offset = last.next_offset;
        values.extend(fetched.committed_values());
    }
}

fn assert_whole(millrace: &Millrace) {
    let mut client = millrace.client();
    let (orders, table) = (client.await_topic("orders", 2), client.await_topic("table", 1));
    let committed: Vec<_> = (0..12).map(|number| format!("committed-{number}")).collect();
    for partition in 0..2 {
        assert_eq!(committed_values(&mut client, &orders, partition), committed);
        assert_eq!(client.bounds(&orders, partition), (0, 12 * 4 + 2));
    }
    let compacted = committed_values(&mut client, &table, 0);
    assert!(compacted.len() >= 2 && compacted.len() < 12 && committed.ends_with(&compacted), "{compacted:?}");
    client.await_coordinator("readers");
    let offsets = [0, 1].map(|partition| client.committed("readers", &orders, partition).unwrap().offset);
    assert_eq!(offsets, [5, 11]);
}

#[test]
fn data_of_format_1_opens_whole_and_stays_so() {
    for fixture in ["stopped", "killed"] {
        let millrace = node_on(fixture).start();
        // This ends the open transaction, unless its timeout has.
        let mut successor = Transactor::new(millrace.client(), Protocol::Old);
        (successor.id, successor.producer) = ("aborter".into(), Producer { id: -1, epoch: -1 });
        successor.init().unwrap();
        assert_whole(&millrace);
        assert!(!millrace.node.log().contains("rebuilding"), "{}", millrace.node.log());

        let millrace = millrace.kill().start();
        assert_whole(&millrace);
        let millrace = millrace.terminate().start();
        assert_whole(&millrace);
        assert!(!millrace.node.log().contains("rebuilding"), "{}", millrace.node.log());
        for disk in DISKS {
            let meta = fs::read_to_string(millrace.node.path(disk).join("meta.properties")).unwrap();
            assert!(meta.contains("millrace.format.version=2\n"), "{meta}");
        }
    }
}
