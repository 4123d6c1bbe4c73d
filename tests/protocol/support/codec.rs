//! The versions of each API, and hand-written codecs for those that `kafka-protocol` lacks.

mod newer;
mod older;
mod older_acls;

use kafka_protocol::protocol::{Decodable, Encodable, Message, Request};

use super::*;

/// The versions of one API that Millrace and Kafka 4.4 serve.
pub struct Served {
    pub key: i16,
    oldest_in_millrace: i16,
    oldest_in_kafka: i16,
    pub newest: i16,
}

impl Served {
    pub fn oldest(&self, implementation: Implementation) -> i16 {
        match implementation {
            Implementation::Millrace => self.oldest_in_millrace,
            Implementation::Kafka => self.oldest_in_kafka,
        }
    }
}

pub trait Api: Request {
    const SERVED: Served;
    const NEWEST: i16 = Self::SERVED.newest;

    fn key() -> ApiKey {
        ApiKey::try_from(Self::KEY).unwrap()
    }

    fn write(&self, out: &mut Vec<u8>, version: i16);
    fn read(body: &mut Bytes, version: i16) -> Self::Response;
}

/// Each row: Millrace's oldest version, Kafka's range, and the codec for the versions that need one.
macro_rules! apis {
    ($($request:ty: $oldest:literal, $kafka:literal..=$newest:literal $(, $versions:pat => $codec:path)*;)*) => {
        pub const APIS: &[Served] = &[$(<$request>::SERVED),*];

        $(impl Api for $request {
            const SERVED: Served =
                Served { key: Self::KEY, oldest_in_millrace: $oldest, oldest_in_kafka: $kafka, newest: $newest };

            fn write(&self, out: &mut Vec<u8>, version: i16) {
                $(if matches!(version, $versions) {
                    return <$codec as Codec<Self>>::write(self, out, version);
                })*
                write_nearest(self, out, version)
            }

            fn read(body: &mut Bytes, version: i16) -> Self::Response {
                $(if matches!(version, $versions) {
                    return <$codec as Codec<Self>>::read(body, version);
                })*
                read_nearest(body, version)
            }
        })*
    };
}

apis! {
    ProduceRequest: 3, 3..=13;
    FetchRequest: 4, 4..=18;
    ListOffsetsRequest: 0, 1..=11, 0 => Older;
    MetadataRequest: 0, 0..=13;
    OffsetCommitRequest: 0, 2..=10, 0..=1 => Older, 10 => Newer;
    OffsetFetchRequest: 0, 1..=10, 10 => Newer;
    FindCoordinatorRequest: 0, 0..=6;
    JoinGroupRequest: 0, 0..=9;
    HeartbeatRequest: 0, 0..=4;
    LeaveGroupRequest: 0, 0..=5;
    SyncGroupRequest: 0, 0..=5;
    DescribeGroupsRequest: 0, 0..=6;
    ListGroupsRequest: 0, 0..=5;
    DeleteGroupsRequest: 0, 0..=3, 3 => Newer;
    OffsetDeleteRequest: 0, 0..=0;
    DescribeClientQuotasRequest: 0, 0..=1;
    AlterClientQuotasRequest: 0, 0..=1;
    SaslHandshakeRequest: 0, 0..=1;
    SaslAuthenticateRequest: 0, 0..=2;
    DescribeUserScramCredentialsRequest: 0, 0..=0;
    AlterUserScramCredentialsRequest: 0, 0..=0;
    ApiVersionsRequest: 0, 0..=5, 5 => Newer;
    CreateTopicsRequest: 0, 2..=7, 0..=1 => Older;
    DeleteTopicsRequest: 0, 1..=6, 0 => Older;
    DeleteRecordsRequest: 0, 0..=2;
    InitProducerIdRequest: 0, 0..=5;
    OffsetForLeaderEpochRequest: 0, 2..=4, 0..=1 => Older;
    AddPartitionsToTxnRequest: 0, 0..=5;
    AddOffsetsToTxnRequest: 0, 0..=4;
    EndTxnRequest: 0, 0..=5;
    WriteTxnMarkersRequest: 1, 1..=2, 2 => Newer;
    TxnOffsetCommitRequest: 0, 0..=6, 6 => Newer;
    DescribeProducersRequest: 0, 0..=0;
    DescribeTransactionsRequest: 0, 0..=0;
    ListTransactionsRequest: 0, 0..=2;
    DescribeAclsRequest: 0, 1..=3, 0 => Older;
    CreateAclsRequest: 0, 1..=3, 0 => Older;
    DeleteAclsRequest: 0, 1..=3, 0 => Older;
    DescribeConfigsRequest: 0, 1..=4, 0 => Older;
    AlterConfigsRequest: 0, 0..=2;
    AlterReplicaLogDirsRequest: 0, 1..=2;
    DescribeLogDirsRequest: 0, 1..=5, 5 => Newer;
    CreatePartitionsRequest: 0, 0..=3;
    ElectLeadersRequest: 0, 0..=2;
    IncrementalAlterConfigsRequest: 0, 0..=1;
    AlterPartitionReassignmentsRequest: 0, 0..=1;
    ListPartitionReassignmentsRequest: 0, 0..=0;
    DescribeQuorumRequest: 0, 0..=2;
    DescribeClusterRequest: 0, 0..=2;
    UnregisterBrokerRequest: 0, 0..=0;
    UpdateFeaturesRequest: 0, 0..=2;
    ConsumerGroupHeartbeatRequest: 0, 0..=1;
    ConsumerGroupDescribeRequest: 0, 0..=1;
    ListConfigResourcesRequest: 0, 0..=1;
    DescribeTopicPartitionsRequest: 0, 0..=0;
    AddRaftVoterRequest: 0, 0..=1, 1 => Newer;
    RemoveRaftVoterRequest: 0, 0..=0;
}

trait Codec<R: Request> {
    fn write(request: &R, out: &mut Vec<u8>, version: i16) {
        write_nearest(request, out, version);
    }

    fn read(body: &mut Bytes, version: i16) -> R::Response {
        read_nearest(body, version)
    }
}

/// Versions that Kafka 4.0 dropped.
struct Older;

/// Versions that are newer than the crate.
struct Newer;

/// Many a version has the layout of its neighbour, so the crate's nearest one does for it.
fn write_nearest<M: Message + Encodable>(message: &M, out: &mut Vec<u8>, version: i16) {
    message.encode(out, version.clamp(M::VERSIONS.min, M::VERSIONS.max)).unwrap();
}

fn read_nearest<M: Message + Decodable>(body: &mut Bytes, version: i16) -> M {
    M::decode(body, version.clamp(M::VERSIONS.min, M::VERSIONS.max)).unwrap()
}
