//! Crowds of clients that each want memory, and together many times what the broker may use.

use std::io::Write;

use crate::support::*;

const MIB: usize = 1 << 20;
const BUDGET: usize = 4 * MIB;

/// Sends as much as each connection takes without waiting, and never reads.
fn crowd(millrace: &Millrace, count: usize, bytes: &[u8]) -> Vec<Client> {
    let mut crowd: Vec<_> = (0..count).map(|_| millrace.client()).collect();
    for client in &mut crowd {
        client.socket.set_nonblocking(true).unwrap();
        let _ = client.socket.write_all(bytes);
    }
    crowd
}

/// A frame of `size` bytes, without its last.
fn unfinished(size: usize) -> Vec<u8> {
    [&(size as u32).to_be_bytes()[..], &vec![1; size - 1]].concat()
}

#[test]
fn a_flood_of_slow_huge_and_unread_requests_stays_within_the_budget_and_others_are_served() {
    let millrace = (Stopped::new().set("millrace.cores", 2).set("socket.send.buffer.bytes", 16 << 10))
        .set("socket.request.max.bytes", MIB)
        .set("queued.max.request.bytes", BUDGET)
        .set("millrace.stalled.max.bytes", BUDGET)
        .start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    // With these, a request of a few bytes has a reply of nearly a megabyte.
    for n in 0..30 {
        let name = format!("{n:030000}");
        client.alter_quotas(&[("user", Some(&name))], &[("producer_byte_rate", Some(1.0))]).unwrap();
    }
    let (describe, _) = client.frame(0, &DescribeClientQuotasRequest::default());
    let before = millrace.peak_resident_bytes();

    let closed = || millrace.metric("millrace_stalled_connections_closed_total").iter().sum::<f64>();
    let _slow = crowd(&millrace, 300, &unfinished(30_000));
    eventually("all that do not fit are closed", || closed() >= (300 - BUDGET / 30_000) as f64);
    let _huge = crowd(&millrace, 100, &unfinished(MIB));
    let _deaf = crowd(&millrace, 150, &describe.repeat(4));
    eventually("the slow and most of the deaf are closed", || closed() >= 440.0);

    for mut client in [client, millrace.client(), millrace.client()] {
        let offset = client.produce(&topic, 0, &Batch::sized(200_000)).unwrap();
        assert_eq!(client.fetch(Fetch::of(&topic, 0, offset)).batch_counts(), [(0, 1)]);
    }
    // They asked for 250 MB. Beside the two budgets there are replies being made, and the allocator's slack.
    let grown = millrace.peak_resident_bytes() - before;
    assert!(grown < 2 * BUDGET + 24 * MIB, "{grown}");
}

#[test]
fn batches_that_decompress_to_much_are_checked_searched_recompressed_and_compacted_in_little_memory() {
    const LONG: usize = 48 * MIB;
    let millrace = Stopped::new().set("log.cleaner.backoff.ms", 10).start();
    let mut client = millrace.client();
    let (topic, before) = (client.topic(1), millrace.peak_resident_bytes());
    let (now, zeros) = (now_ms(), vec![0; LONG]);
    let long_key = Record { key: Some(zeros[..2 * MIB].to_vec().into()), timestamp: now, ..Record::new("") };
    let records = [long_key, Record { timestamp: now, ..Record::keyed("kept", zeros) }];
    let replaced = Record { timestamp: now + 1, ..Record::keyed("replaced", "old") };
    let batch = Batch::new(records.into_iter().chain([replaced])).compressed(Compression::Zstd).encode();

    assert_eq!(outcome(client.produce_bytes(&topic, 0, batch.clone()).error_code), Ok(()));
    assert_eq!(client.list_offset(&topic, 0, now + 1).unwrap().offset, 2);
    client.set(&topic, "compression.type", "uncompressed");
    assert_eq!(outcome(client.produce_bytes(&topic, 0, batch).error_code), Err(MessageTooLarge));

    client.set(&topic, "compression.zstd.level", "22");
    client.set(&topic, "compression.type", "zstd");
    client
        .produce(&topic, 0, &Batch::new([Record { timestamp: now + 1, ..Record::keyed("replaced", "new") }]))
        .unwrap();
    client.set(&topic, "max.compaction.lag.ms", "1");
    client.set(&topic, "cleanup.policy", "compact");
    eventually_eq(|| client.list_offset(&topic, 0, now + 1).unwrap().offset, 3);

    let grown = millrace.peak_resident_bytes() - before;
    assert!(grown < LONG, "{grown}");
}
