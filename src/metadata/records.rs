//! The records of the metadata log. docs/internals/metadata.md says how they may change.
//!
//! They do the job of Kafka's metadata records (KIP-631), but most replace a whole value where Kafka's carry
//! a delta.

use bytes::Bytes;

use super::{Acl, Broker, BrokerId, Configs, Partition};
use crate::security::sasl::ScramCredential;
use crate::wire::{DecodeError, Decoder, Encoder, Field, Format, Message, Str, Uuid, structs};

/// The decoder's memory budget for each encoded byte. A partition whose lists are nearly empty takes over
/// four times its encoded size.
const MEMORY_PER_BYTE: usize = 8;

structs! {
    flexible from 0;

    pub struct ClusterRecord {
        cluster_id: Str,
    }

    /// Makes a topic, with no partitions yet.
    pub struct TopicRecord {
        name: Str,
        topic_id: Uuid,
    }

    /// Replaces partitions of a topic, or adds the next ones.
    pub struct PartitionsRecord {
        topic_id: Uuid,
        partitions: Vec<PartitionState>,
    }

    pub struct PartitionState {
        index: i32,
        partition: Partition,
    }

    /// Forgets a broker. Partitions may still name it as a replica.
    pub struct RemoveBrokerRecord {
        id: BrokerId,
    }

    pub struct RemoveScramCredentialRecord {
        user: Str,
        mechanism: i8,
    }

    pub struct MetadataVersionRecord {
        level: i16,
    }

    pub struct RemoveTopicRecord {
        topic_id: Uuid,
    }

    /// Replaces all of a topic's configs.
    pub struct TopicConfigsRecord {
        topic_id: Uuid,
        configs: Vec<ConfigEntry>,
    }

    /// Replaces all of a broker's dynamic configs or, with no broker, the cluster's defaults.
    pub struct BrokerConfigsRecord {
        broker: Option<BrokerId>,
        configs: Vec<ConfigEntry>,
    }

    /// Replaces all of a group's configs.
    pub struct GroupConfigsRecord {
        group: Str,
        configs: Vec<ConfigEntry>,
    }

    pub struct ConfigEntry {
        name: Str,
        value: Str,
    }

    /// Every producer id below this one has been given out.
    pub struct ProducerIdsRecord {
        next_producer_id: i64,
    }

    /// What each record is stored in.
    struct Envelope {
        kind: i16,
        version: i16,
        body: Bytes,
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("a record is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("a record has type {kind} and version {version}, which need a newer Millrace")]
    TooNew { kind: i16, version: i16 },
    #[error("the cluster is at metadata.version {0}, which needs another release of Millrace")]
    MetadataVersion(i16),
    #[error("a record names the topic {0}, which does not exist")]
    UnknownTopic(Uuid),
    #[error("a record makes the topic {0:?}, which exists")]
    DuplicateTopic(Str),
    #[error("a record sets partition {index} of the topic {topic:?}, which would leave a gap")]
    PartitionGap { topic: Str, index: i32 },
}

macro_rules! records {
    ($($name:ident($body:ty) = $kind:literal, version $version:literal;)*) => {
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum Record {
            $($name($body),)*
        }

        impl Record {
            fn to_envelope(&self) -> Envelope {
                let mut encoder = Encoder::default();
                let (kind, version) = match self {
                    $(Self::$name(body) => {
                        body.encode(&mut encoder, $version);
                        ($kind, $version)
                    })*
                };
                Envelope { kind, version, body: encoder.into_bytes() }
            }

            fn from_envelope(Envelope { kind, version, body }: Envelope) -> Result<Self, RecordError> {
                let decoder = &mut Decoder::with_budget(body, MEMORY_PER_BYTE);
                match (kind, version) {
                    $(($kind, 0..=$version) => Ok(Self::$name(Message::decode(decoder, version)?)),)*
                    _ => Err(RecordError::TooNew { kind, version }),
                }
            }
        }
    };
}

records! {
    Cluster(ClusterRecord) = 0, version 0;
    Broker(Broker) = 1, version 0;
    Topic(TopicRecord) = 2, version 0;
    Partitions(PartitionsRecord) = 3, version 0;
    RemoveTopic(RemoveTopicRecord) = 4, version 0;
    TopicConfigs(TopicConfigsRecord) = 5, version 0;
    BrokerConfigs(BrokerConfigsRecord) = 6, version 0;
    ProducerIds(ProducerIdsRecord) = 7, version 0;
    RemoveBroker(RemoveBrokerRecord) = 8, version 0;
    MetadataVersion(MetadataVersionRecord) = 9, version 0;
    GroupConfigs(GroupConfigsRecord) = 10, version 0;
    ScramCredential(ScramCredential) = 11, version 0;
    RemoveScramCredential(RemoveScramCredentialRecord) = 12, version 0;
    Acl(Acl) = 13, version 0;
    RemoveAcl(Acl) = 14, version 0;
    ClientQuotas(super::ClientQuotasRecord) = 15, version 0;
}

/// Lays records end to end, as an entry of the log or a snapshot holds them.
pub fn encode(records: impl IntoIterator<Item = Record>) -> Bytes {
    let mut encoder = Encoder::default();
    records.into_iter().for_each(|record| record.to_envelope().write(&mut encoder, Format::PLAIN));
    encoder.into_bytes()
}

/// The inverse of [`encode`]. Nothing after an error has any meaning.
pub fn decode(bytes: Bytes) -> impl Iterator<Item = Result<Record, RecordError>> {
    let mut decoder = Decoder::new(bytes);
    std::iter::from_fn(move || {
        (decoder.remaining() > 0).then(|| Record::from_envelope(Envelope::read(&mut decoder, Format::PLAIN)?))
    })
}

impl PartitionState {
    pub fn new(index: i32, partition: &Partition) -> Self {
        Self { index, partition: partition.clone() }
    }
}

impl ConfigEntry {
    pub fn list(configs: &Configs) -> Vec<Self> {
        configs.iter().map(|(name, value)| Self { name: name.into(), value: value.into() }).collect()
    }

    pub(super) fn map(settings: &[Self]) -> Configs {
        settings.iter().map(|Self { name, value }| (name.to_string(), value.to_string())).collect()
    }
}
