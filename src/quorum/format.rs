//! What the metadata log's file is made of. docs/metadata.md describes it.

use std::fmt;

use bytes::Bytes;

use super::Index;
use crate::metadata::{BrokerId, RecordError, records};
use crate::wire::{DecodeError, Decoder, Encoder, Field, Format, Message, structs};

/// The newest version of every kind of stored record.
const VERSION: i16 = 0;

structs! {
    flexible from 0;

    /// Starts the file, and stands for every entry up to `index`.
    pub struct Snapshot {
        /// Drawn when the log is made, so it names this disk: a wiped node cannot vote as its old self.
        raft_id: u64,
        voters: Vec<Voter>,
        index: Index,
        term: u64,
        image: Payload,
    }

    pub struct Voter {
        raft_id: u64,
        node_id: BrokerId,
    }

    /// What Raft calls its hard state.
    pub struct State {
        term: u64,
        vote: u64,
        commit: Index,
    }

    /// The records of one decision, which take effect together or not at all.
    pub struct Entry {
        index: Index,
        term: u64,
        records: Payload,
    }

    /// Written after a sync, at `position`. What lies before it cannot have been torn by a crash.
    pub struct Seal {
        position: u64,
    }
}

/// One Kafka record of the file. Its key holds its kind and version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stored {
    Snapshot(Snapshot),
    State(State),
    Entry(Entry),
    Seal(Seal),
}

impl Stored {
    pub fn decode(key: &[u8], value: &[u8]) -> Result<Self, RecordError> {
        let &[a, b, c, d] = key else { return Err(DecodeError::InvalidLength(key.len() as i64).into()) };
        let value = &mut Decoder::new(Bytes::copy_from_slice(value));
        Ok(match (i16::from_be_bytes([a, b]), i16::from_be_bytes([c, d])) {
            (0, version @ 0..=VERSION) => Self::Snapshot(Message::decode(value, version)?),
            (1, version @ 0..=VERSION) => Self::State(Message::decode(value, version)?),
            (2, version @ 0..=VERSION) => Self::Entry(Message::decode(value, version)?),
            (3, version @ 0..=VERSION) => Self::Seal(Message::decode(value, version)?),
            (kind, version) => return Err(RecordError::TooNew { kind, version }),
        })
    }

    /// The key and the value.
    pub(super) fn encode(&self) -> (Vec<u8>, Bytes) {
        let (kind, value) = match self {
            Self::Snapshot(snapshot) => (0, encode(snapshot)),
            Self::State(state) => (1, encode(state)),
            Self::Entry(entry) => (2, encode(entry)),
            Self::Seal(seal) => (3, encode(seal)),
        };
        ([kind, VERSION].map(i16::to_be_bytes).concat(), value)
    }
}

fn encode(message: &impl Message) -> Bytes {
    let mut encoder = Encoder::default();
    message.encode(&mut encoder, VERSION);
    encoder.into_bytes()
}

/// Encoded metadata records. They print as the records that they are.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Payload(pub Bytes);

impl fmt::Debug for Payload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = formatter.debug_list();
        for record in records::decode(self.0.clone()) {
            match record {
                Ok(record) => list.entry(&record),
                Err(error) => return list.entry(&error).finish(),
            };
        }
        list.finish()
    }
}

impl Field for Payload {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Bytes::read(decoder, format).map(Self)
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        self.0.write(encoder, format);
    }
}
