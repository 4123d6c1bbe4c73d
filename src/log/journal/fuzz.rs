//! Fuzzes the reading of a journal's files.

use super::format::{BLOCK_HEADER, EntryHeader, Head, live_entries, seal_block};
use crate::fuzz::Parser;
use crate::log::PartitionName;
use crate::wire::Uuid;

/// The entries of one block, which is sealed for them. The same bytes are also read as a file, and as a head.
pub const BLOCK: Parser = Parser { check, seeds };

const HEAD: Head = Head { key: 7, first_era: 0 };

fn check(input: &[u8]) -> bool {
    assert!(Head::parse(input).is_none_or(|head| input.starts_with(&head.to_bytes())));
    assert!(live_entries(input, HEAD).all(|entry| entry.records.len() < input.len()));

    let written: Vec<_> =
        live_entries(&sealed(input), HEAD).map(|entry| encode(&entry.header, entry.records)).collect();
    assert!(input.starts_with(&written.concat()), "entries read back as they were written");
    !written.is_empty()
}

fn sealed(entries: &[u8]) -> Vec<u8> {
    let mut block = [&[0; BLOCK_HEADER], entries].concat();
    let len = block.len();
    block.resize(len.next_multiple_of(64), 0);
    seal_block(&mut block, HEAD.key, len);
    block
}

fn encode(header: &EntryHeader, records: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; EntryHeader::size(&header.partition)];
    header.write(&mut bytes);
    [&bytes, records].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let partition = PartitionName { topic: "topic".into(), index: 3 };
    let topic_id = Uuid::from_random(1, 2);
    let header = EntryHeader { era: 1, partition, topic_id, base: 10, end: 12, position: 70, len: 7 };
    let entry = encode(&header, b"records");
    vec![entry.repeat(2), [entry.clone(), vec![0; 128 - entry.len()], sealed(&entry)].concat()]
}
