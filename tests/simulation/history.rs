//! What the clients saw. The checkers know nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::ledger::Ledger;
use crate::wire::Uuid;
use crate::wire::messages::metadata::MetadataResponse;

#[derive(Debug, Default)]
pub struct History {
    /// Each record that a producer has tried to write, with its partition.
    pub sent: BTreeSet<(i32, Value)>,
    /// Where the brokers told producers that their records are, with `acks=all`.
    pub acknowledged: Vec<Placed>,
    /// The records that were sent once, and got an error which says that nothing was written.
    pub refused: Vec<Value>,
    /// What each reader got, in the order that it got it.
    pub reads: BTreeMap<usize, Vec<Placed>>,
    /// The end offsets that one client was told for each partition, in order.
    pub watched_ends: BTreeMap<i32, Vec<i64>>,
    /// What each group did, in order.
    pub commits: BTreeMap<usize, Vec<Commit>>,
    pub ownerships: Vec<Ownership>,
    pub producer_ids: Vec<i64>,
    /// The topics that had one name in turn.
    pub incarnations: Vec<Incarnation>,
    /// Those of them whose deletion was acknowledged.
    pub deleted: Vec<Uuid>,
    /// What the acknowledged writes to the compacted topic add up to.
    pub table: Table,
    pub ledger: Ledger,

    // The rest is gathered once the faults and the writers have stopped.
    /// Each broker's answer to a Metadata request.
    pub views: BTreeMap<i32, MetadataResponse>,
    /// Each partition's end offset.
    pub ends: BTreeMap<i32, i64>,
    /// The bytes of each partition, by its name, on each broker that has it.
    pub copies: BTreeMap<String, BTreeMap<i32, Vec<u8>>>,
    /// What each broker's copy of the compacted topic adds up to.
    pub tables: BTreeMap<i32, Table>,
}

/// The latest value of each key that is not deleted.
pub type Table = BTreeMap<u8, u8>;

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

/// A time in which a member of the shared group takes a partition to be its own.
#[derive(Debug, Clone, Copy)]
pub struct Ownership {
    pub member: usize,
    pub partition: i32,
    pub from: Instant,
    pub until: Instant,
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
