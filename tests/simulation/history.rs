//! What the clients saw. The checkers know nothing else.

use std::collections::BTreeMap;

use crate::wire::Uuid;

#[derive(Debug, Default)]
pub struct History {
    /// Where the broker told producers that their records are.
    pub acknowledged: Vec<Placed>,
    /// What each reader got, in the order that it got it.
    pub reads: BTreeMap<usize, Vec<Placed>>,
    /// Each partition's end offset, once the faults and the producers had stopped.
    pub ends: BTreeMap<i32, i64>,
    /// What each group did, in order.
    pub commits: BTreeMap<usize, Vec<Commit>>,
    /// The topics that had one name in turn. Each was deleted before the next was made.
    pub incarnations: Vec<Incarnation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placed {
    pub partition: i32,
    pub offset: i64,
    pub value: Value,
}

/// Tells a record from every other in its partition. Each producer counts from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    pub producer: u32,
    pub sequence: i32,
}

/// A group commits ever higher offsets. Before its first, it fetches -1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    Sent(i64),
    Acknowledged(i64),
    Fetched(i64),
}

#[derive(Debug, Clone, Copy)]
pub struct Incarnation {
    pub id: Uuid,
    /// Where its first record went.
    pub first_offset: i64,
}

impl Value {
    pub fn to_bytes(self) -> Vec<u8> {
        [self.producer.to_be_bytes(), self.sequence.to_be_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (&[producer, sequence], []) = bytes.as_chunks() else { panic!("nobody wrote {bytes:?}") };
        Self { producer: u32::from_be_bytes(producer), sequence: i32::from_be_bytes(sequence) }
    }
}
