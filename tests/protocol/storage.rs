//! How a topic's settings shape what is stored, and DescribeLogDirs and AlterReplicaLogDirs.

use crate::support::*;

#[test]
fn compression_type_recompresses_from_every_codec_to_every_other() {
    let broker = Broker::start();
    let mut client = broker.client();
    for (name, target) in ["uncompressed", "gzip", "snappy", "lz4", "zstd"].into_iter().zip(CODECS) {
        let (topic, producer) = (client.topic_with(1, &[("compression.type", name)]), client.producer());
        let mut batch = Batch::new([Record::keyed("a", "text ".repeat(10_000)), Record::tombstone("b")]);
        batch.records[1].headers.push(("header".into(), None));
        for (n, codec) in (0..).zip(CODECS) {
            let sent = batch.clone().compressed(codec).sent_by(producer, 2 * n);
            let offset = client.produce(&topic, 0, &sent).unwrap();
            assert_eq!(client.produce(&topic, 0, &sent), Ok(offset), "a retry is still recognised");

            let stored = only(client.fetch(Fetch::of(&topic, 0, offset)).only().batches);
            let expected =
                sent.records.into_iter().map(|record| Record { offset: offset + record.offset, ..record });
            assert_eq!(stored.codec, target);
            assert!(stored.records.into_iter().eq(expected), "{codec:?} to {target:?}");
        }
    }
}

/// kafka-python reads the two version words, and needs them big-endian.
#[test]
fn the_broker_frames_snappy_as_java_does() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("compression.type", "snappy")]);
    client.append(&topic, 0, &["a"]);
    let stored = only(client.batches(&topic, 0)).bytes;
    assert_eq!(stored[Batch::HEADER_BYTES..][..16], *b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01");
}

#[test]
fn a_batch_that_outgrows_the_limit_when_recompressed_is_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("compression.type", "uncompressed"), ("max.message.bytes", "2000")]);
    assert_eq!(
        client.produce(&topic, 0, &Batch::of([[0; 5000]]).compressed(Compression::Gzip)),
        Err(MessageTooLarge)
    );
}

/// Whether the bytes reach the disk cannot be seen from here; the simulator checks that.
#[test]
fn pipelined_writes_that_wait_for_a_flush_are_all_acknowledged_in_order() {
    let broker = Broker::start();
    let mut client = broker.client();
    for setting in [("flush.messages", "1"), ("flush.messages", "7"), ("flush.ms", "0")] {
        let topic = client.topic_with(3, &[setting]);
        let request = |n: i32| produce_request(&topic, [(n % 3, Batch::of([n.to_string()]).encode())]);
        let pending: Vec<_> = (0..30).map(|n| client.send(&request(n))).collect();
        for (n, pending) in (0..).zip(pending) {
            assert_eq!(only(only(client.receive(pending).responses).partition_responses).base_offset, n / 3);
        }
        assert_eq!(client.values(&topic, 2), (2..30).step_by(3).map(|n| n.to_string()).collect::<Vec<_>>());
    }
}

#[test]
fn every_version_of_describe_log_dirs_gives_real_sizes() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(4);
    for (partition, size) in [(0, 1000), (0, 500), (2, 3000), (3, 700)] {
        client.produce(&topic, partition, &Batch::sized(size)).unwrap();
    }
    for version in broker.versions::<DescribeLogDirsRequest>() {
        let directory = only(client.pin::<DescribeLogDirsRequest>(version).log_dirs(&topic, &[0, 1, 2, 9]));
        assert!(directory.error_code == 0 && directory.log_dir.starts_with('/'), "{directory:?}");
        if version >= 4 {
            assert!(0 < directory.usable_bytes && directory.usable_bytes <= directory.total_bytes);
        }
        let partitions = only(directory.topics).partitions;
        assert!(partitions.iter().all(|partition| partition.offset_lag == 0 && !partition.is_future_key));
        let sizes =
            sorted(partitions.iter().map(|partition| (partition.partition_index, partition.partition_size)));
        assert_eq!(sizes, [(0, 1500), (1, 0), (2, 3000)]);
    }
}

#[test]
fn null_topics_describe_every_partition_until_its_topic_is_deleted() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(4);
    let listed = |client: &mut Client| {
        let topics = only(client.call(&new!(DescribeLogDirsRequest { topics: None })).results).topics;
        topics
            .iter()
            .filter(|found| found.name.as_str() == topic.name)
            .map(|found| found.partitions.len())
            .collect()
    };
    assert_eq!(listed(&mut client), vec![4]);
    client.delete_topic(&topic.name).unwrap();
    eventually_eq(|| -> Vec<usize> { listed(&mut client) }, [0_usize; 0]);
}

#[test]
fn every_version_of_alter_replica_log_dirs_checks_the_directory_and_the_partition() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let current = only(client.log_dirs(&topic, &[0])).log_dir;
    for version in broker.versions::<AlterReplicaLogDirsRequest>() {
        client.pin::<AlterReplicaLogDirsRequest>(version);
        assert_eq!(client.move_replica(&topic, 0, &current), Ok(()));
        assert_eq!(client.move_replica(&topic, 0, "/not/a/log/dir"), Err(LogDirNotFound));
        assert_eq!(client.move_replica(&topic, 1, &current), Err(UnknownTopicOrPartition));
    }
}
