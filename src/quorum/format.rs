//! The records of the metadata log's file. docs/internals/metadata.md describes the format.

use bytes::Bytes;

use super::{Entry, Index, RaftId, Snapshot};
use crate::metadata::RecordError;
use crate::wire::{DecodeError, Decoder, Encoder, Message, structs};

/// The newest version of every kind of stored record.
const VERSION: i16 = 0;

structs! {
    flexible from 0;

    /// Starts the file.
    pub struct Head {
        raft_id: RaftId,
        snapshot: Snapshot,
    }

    /// What Raft must remember across a restart, besides the entries. Kafka keeps this in its `quorum-state`
    /// file.
    pub struct HardState {
        term: u64,
        vote: RaftId,
        commit: Index,
    }

    /// Written after a sync, at `position`. What lies before it cannot have been torn by a crash.
    pub struct Seal {
        position: u64,
    }
}

/// One Kafka record of the file. Its key holds its kind and version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoredRecord {
    Head(Head),
    State(HardState),
    Entry(Entry),
    Seal(Seal),
}

impl StoredRecord {
    pub fn decode(key: &[u8], value: &[u8]) -> Result<Self, RecordError> {
        let &[a, b, c, d] = key else { return Err(DecodeError::InvalidLength(key.len() as i64).into()) };
        let value = &mut Decoder::new(Bytes::copy_from_slice(value));
        Ok(match (i16::from_be_bytes([a, b]), i16::from_be_bytes([c, d])) {
            (0, version @ 0..=VERSION) => Self::Head(Message::decode(value, version)?),
            (1, version @ 0..=VERSION) => Self::State(Message::decode(value, version)?),
            (2, version @ 0..=VERSION) => Self::Entry(Message::decode(value, version)?),
            (3, version @ 0..=VERSION) => Self::Seal(Message::decode(value, version)?),
            (kind, version) => return Err(RecordError::TooNew { kind, version }),
        })
    }

    /// The key and the value.
    pub(super) fn encode(&self) -> (Vec<u8>, Bytes) {
        let (kind, value) = match self {
            Self::Head(head) => (0, encode(head)),
            Self::State(state) => (1, encode(state)),
            Self::Entry(entry) => (2, encode(entry)),
            Self::Seal(seal) => (3, encode(seal)),
        };
        ([kind, VERSION].map(i16::to_be_bytes).concat(), value)
    }
}

pub(super) fn encode(message: &impl Message) -> Bytes {
    let mut encoder = Encoder::default();
    message.encode(&mut encoder, VERSION);
    encoder.into_bytes()
}

pub(super) fn decode<M: Message>(bytes: Bytes) -> Option<M> {
    M::decode(&mut Decoder::new(bytes), VERSION).ok()
}
