//! Crashes, and damaged files.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::support::*;

/// A node whose one partition holds "0" to "9", each in a batch of its own.
fn ten_batches(configs: &[(&str, &str)]) -> (Millrace, Topic) {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic_with(1, configs);
    for n in 0..10 {
        let record = Record { timestamp: 100 * n, ..Record::new(n.to_string()) };
        client.produce(&topic, 0, &Batch::new([record])).unwrap();
    }
    (millrace, topic)
}

/// As if nothing had been synced. A replay would mend the segments.
fn kill_and_lose_journal(millrace: Millrace) -> Stopped {
    let head = millrace.node.data().join("millrace.journal/head");
    eventually("the journal is made", || head.exists());
    let node = millrace.kill();
    fs::remove_file(head).unwrap();
    node
}

fn digits(count: usize) -> Vec<String> {
    (0..count).map(|n| n.to_string()).collect()
}

#[test]
fn the_files_are_named_and_filled_as_kafkas_are() {
    let (millrace, topic) = ten_batches(&[("segment.ms", "450")]);
    let fetched: Vec<_> = millrace.client().batches(&topic, 0).into_iter().map(|batch| batch.bytes).collect();
    let node = millrace.terminate();
    for extension in ["log", "index", "timeindex"] {
        let expected =
            [0, 5].map(|base| node.data().join(format!("{}-0/{base:020}.{extension}", topic.name)));
        assert_eq!(node.partition_files(&topic, 0, extension), expected);
    }
    let segments = node.partition_files(&topic, 0, "log").into_iter().map(|path| fs::read(path).unwrap());
    assert!(segments.eq(fetched.chunks(5).map(<[_]>::concat)));
}

#[test]
fn the_journal_restores_what_a_segment_has_lost() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["0"]);
    let path = only(millrace.node.partition_files(&topic, 0, "log"));
    // A sync bypasses the journal while a busy disk is making its first file.
    let (mut count, mut size_before) = (1, 0);
    eventually("a record is in the journal", || {
        size_before = fs::metadata(&path).unwrap().len();
        client.append(&topic, 0, &[&count.to_string()]);
        count += 1;
        let batch = fs::read(&path).unwrap().split_off(size_before as usize);
        let file = fs::read(millrace.node.data().join("millrace.journal/1")).unwrap_or_default();
        file.windows(batch.len()).any(|bytes| bytes == batch)
    });
    let node = millrace.kill();
    OpenOptions::new().write(true).open(&path).unwrap().set_len(size_before).unwrap();

    let millrace = node.start();
    let mut client = millrace.client();
    client.await_topic(&topic.name, 1);
    assert_eq!(client.values(&topic, 0), digits(count));
}

#[test]
fn a_torn_tail_is_cut_with_a_line_that_says_how_much() {
    type Tear = fn(&mut Vec<u8>);
    let tears: [(&str, Tear, usize); 4] = [
        ("cut short", |log| log.truncate(log.len() - 3), 9),
        ("a flipped bit", |log| *log.last_mut().unwrap() ^= 1, 9),
        ("zeros", |log| log.extend([0; 4321]), 10),
        ("a huge length", |log| log.extend([0x7f; 123]), 10),
    ];
    for (what, tear, survivors) in tears {
        println!("{what}");
        let (millrace, topic) = ten_batches(&[]);
        let node = kill_and_lose_journal(millrace);
        let path = only(node.partition_files(&topic, 0, "log"));
        let mut log = fs::read(&path).unwrap();
        let kept_bytes = log.len() / 10 * survivors;
        tear(&mut log);
        fs::write(&path, &log).unwrap();

        let millrace = node.start();
        let mut client = millrace.client();
        client.await_topic(&topic.name, 1);
        let cut_bytes = (log.len() - kept_bytes).to_string();
        let reports = |line: &&str| {
            line.contains(&topic.name)
                && line.split(|c: char| !c.is_alphanumeric()).any(|word| word == cut_bytes)
        };
        assert_eq!(millrace.node.log().lines().filter(reports).count(), 1);

        client.append(&topic, 0, &[&survivors.to_string()]);
        let millrace = millrace.kill().start();
        assert_eq!(millrace.client().values(&topic, 0), digits(survivors + 1));
    }
}

#[test]
fn a_batch_that_was_cut_is_not_mistaken_for_a_duplicate() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let (topic, producer) = (client.topic(1), client.producer());
    let batches = [0, 1].map(|sequence| Batch::of([sequence.to_string()]).sent_by(producer, sequence));
    for batch in &batches {
        client.produce(&topic, 0, batch).unwrap();
    }
    let node = kill_and_lose_journal(millrace);
    let log = OpenOptions::new().write(true).open(only(node.partition_files(&topic, 0, "log"))).unwrap();
    log.set_len(log.metadata().unwrap().len() - 1).unwrap();

    let millrace = node.start();
    let mut client = millrace.client();
    assert_eq!(client.produce(&topic, 0, &batches[1]), Ok(1));
    assert_eq!(client.values(&topic, 0), digits(2));
}

#[test]
fn missing_or_damaged_indexes_and_snapshots_are_rebuilt() {
    let damages: [fn(&std::path::Path); 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, [0xee; 48]).unwrap(),
        |path| OpenOptions::new().append(true).open(path).unwrap().write_all(b"odd").unwrap(),
    ];
    for (n, damage) in damages.into_iter().enumerate() {
        println!("damage {n}");
        let (millrace, topic) = ten_batches(&[("segment.ms", "450"), ("index.interval.bytes", "1")]);
        let node = millrace.terminate();
        for extension in ["index", "timeindex", "snapshot"] {
            node.partition_files(&topic, 0, extension).iter().for_each(|path| damage(path));
        }

        let millrace = node.start();
        let mut client = millrace.client();
        for offset in 0..10 {
            assert_eq!(client.fetch(Fetch::of(&topic, 0, offset)).only().values()[0], offset.to_string());
            assert_eq!(client.list_offset(&topic, 0, 100 * offset).unwrap().offset, offset);
        }
    }
}

#[test]
fn damage_to_what_was_safely_flushed_is_reported_and_its_bytes_are_kept() {
    let (millrace, topic) = ten_batches(&[("segment.ms", "450")]);
    let healthy = millrace.client().topic(1);
    let node = millrace.terminate();
    let path = node.partition_files(&topic, 0, "log").remove(0);
    let mut damaged = fs::read(&path).unwrap();
    damaged[100..200].fill(0xee);
    fs::write(&path, &damaged).unwrap();
    // With no index, the segment has to be read.
    fs::remove_file(path.with_extension("index")).unwrap();

    let millrace = node.start();
    let mut client = millrace.client();
    client.append(&healthy, 0, &["unaffected"]);
    client.call(&Fetch::of(&topic, 0, 3).0);
    let log = millrace.node.log();
    assert!(log.lines().any(|line| line.contains(&topic.name) && !line.contains("INFO")));
    assert_eq!(fs::read(&path).unwrap(), damaged);
    assert_eq!(millrace.node.partition_files(&topic, 0, "log").len(), 2);
}

#[test]
fn consumers_of_a_lone_replica_stop_at_damage_until_its_segment_is_removed() {
    // The segment, the batch in it, and what is left without that segment.
    for (segment, batch, left) in [(0, 0, 5..11), (0, 2, 5..11), (0, 4, 5..11), (1, 4, 10..11)] {
        let (millrace, topic) = ten_batches(&[("segment.ms", "450"), ("retention.ms", "-1")]);
        let node = millrace.terminate();
        let path = node.partition_files(&topic, 0, "log").remove(segment);
        let mut damaged = fs::read(&path).unwrap();
        let magic = batch * damaged.len() / 5 + 16;
        damaged[magic] ^= 4;
        fs::write(&path, damaged).unwrap();

        let millrace = node.start();
        let mut client = millrace.client();
        client.await_topic(&topic.name, 1);
        client.append(&topic, 0, &["10"]);
        let lost = (5 * segment + batch) as i64;
        let refused = client.fetch(Fetch::of(&topic, 0, lost)).only().outcome;
        assert_eq!(refused, Err(KafkaStorageError), "at {lost}");
        assert_eq!(client.fetch(Fetch::of(&topic, 0, 10)).only().values(), ["10"]);

        let node = millrace.terminate();
        for extension in ["log", "index", "timeindex"] {
            fs::remove_file(path.with_extension(extension)).unwrap();
        }
        let millrace = node.start();
        let mut client = millrace.client();
        client.await_topic(&topic.name, 1);
        let kept = (0..5 * segment).chain(left).map(|n| n.to_string());
        assert_eq!(client.values(&topic, 0), kept.collect::<Vec<_>>(), "at {lost}");
    }
}

#[test]
fn a_gap_does_not_carry_a_consumer_over_the_damage_behind_it() {
    let (millrace, topic) = ten_batches(&[("segment.ms", "250"), ("retention.ms", "-1")]);
    let node = millrace.terminate();
    let segments = node.partition_files(&topic, 0, "log");
    fs::remove_file(&segments[1]).unwrap();
    fs::write(&segments[2], [0xee; 100]).unwrap();

    let millrace = node.start();
    let mut client = millrace.client();
    client.await_topic(&topic.name, 1);
    assert_eq!(client.fetch(Fetch::of(&topic, 0, 0)).only().values(), digits(3));
    assert_eq!(client.fetch(Fetch::of(&topic, 0, 3)).only().outcome, Err(KafkaStorageError));
    assert_eq!(client.fetch(Fetch::of(&topic, 0, 9)).only().values(), ["9"]);
}

#[test]
fn stray_files_are_ignored_and_left_alone() {
    let (millrace, topic) = ten_batches(&[]);
    let node = millrace.kill();
    fs::create_dir(node.data().join("lost+found")).unwrap();
    let in_partition = |name| format!("{}-0/{name}", topic.name);
    let strays = ["notes.txt".to_owned(), "lost+found/#1234".to_owned(), in_partition("backup.log")];
    let strays = strays.map(|name| node.data().join(name));
    strays.iter().for_each(|path| fs::write(path, "stray").unwrap());

    let millrace = node.start();
    assert_eq!(millrace.client().values(&topic, 0), digits(10));
    assert!(strays.iter().all(|path| path.exists()));
}

/// An idempotent producer that numbers its records, and sends a batch again until it is acknowledged.
struct Counter {
    producer: Producer,
    partition: i32,
    /// The offset of each acknowledged record.
    offsets: Vec<i64>,
}

impl Counter {
    fn value(&self, sequence: usize) -> String {
        format!("{:>2000}", format!("{}-{sequence}", self.producer.id))
    }

    fn write_until_disconnected(&mut self, address: SocketAddr, topic: &Topic, acknowledged: &AtomicUsize) {
        let Ok(mut client) = Client::try_connect(address) else { return };
        loop {
            let sequence = self.offsets.len();
            let batch = Batch::of([self.value(sequence)]).sent_by(self.producer, sequence as i32);
            let batch = batch.compressed(if sequence.is_multiple_of(4) {
                Compression::Lz4
            } else {
                Compression::None
            });
            let request = produce_request(topic, [(self.partition, batch.encode())]);
            let Ok(response) = client.try_call(&request) else { return };
            let response = only(only(response.responses).partition_responses);
            assert_eq!(outcome(response.error_code), Ok(()));
            self.offsets.push(response.base_offset);
            acknowledged.fetch_add(1, Ordering::Relaxed);
        }
    }
}

#[test]
fn kill_9_under_load_loses_and_repeats_no_acknowledged_record() {
    const PARTITIONS: i32 = 3;
    let mut millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic_with(PARTITIONS, &[("segment.ms", "100")]);
    let mut counters = [0, 1, 2, 0, 1, 2].map(|partition| Counter {
        producer: client.producer(),
        partition,
        offsets: Vec::new(),
    });

    for round in 0..6 {
        let (address, acknowledged) = (millrace.address(), AtomicUsize::new(0));
        let node = thread::scope(|scope| {
            for counter in &mut counters {
                scope.spawn(|| counter.write_until_disconnected(address, &topic, &acknowledged));
            }
            eventually("the load is under way", || acknowledged.load(Ordering::Relaxed) >= 200);
            millrace.kill()
        });
        millrace = node.set("millrace.cores", 1 + round % 4).start();
    }

    let mut client = millrace.client();
    let logs: Vec<_> = (0..PARTITIONS).map(|partition| client.values(&topic, partition)).collect();
    for counter in &counters {
        let log = &logs[counter.partition as usize];
        for (sequence, &offset) in counter.offsets.iter().enumerate() {
            assert_eq!(log[offset as usize].trim(), counter.value(sequence).trim());
        }
        // The last batch may have been written without its answer getting out.
        let prefix = format!("{}-", counter.producer.id);
        let stored = log.iter().filter(|value| value.trim().starts_with(&prefix)).count();
        assert!(
            stored <= counter.offsets.len() + 1,
            "{stored} stored, {} acknowledged",
            counter.offsets.len()
        );
    }
}
