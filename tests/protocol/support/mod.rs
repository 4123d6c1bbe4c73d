//! The harness: a broker to test, a blocking client, and short ways to say common requests.
//!
//! Nothing here uses Millrace's own code, so a fault in its codec cannot cancel itself out.

mod acls;
mod batch;
mod broker;
mod client;
mod cluster;
mod codec;
mod configs;
mod consumers;
mod fetch;
mod groups;
mod issuer;
mod log_dirs;
mod process;
mod produce;
mod quorum;
mod quotas;
mod replicas;
mod sasl;
mod system;
mod tls;
mod topics;
mod transactions;
mod wait;

pub use acls::{
    ANONYMOUS, AUTHORIZER, Guarded, On, Right, User, acl, allowing, describe_acls_request, filter_for,
};
pub use batch::{Batch, CODECS, Record, StoredBatch, now_ms, reseal};
pub use broker::{Broker, Implementation, NODE_ID, unique};
pub use bytes::Bytes;
pub use client::{CLIENT_ID, Client, Pending};
pub use cluster::{CONTROLLER, Cluster, Roles};
pub use codec::{APIS, Api};
pub use configs::{Operation, Resource, Source};
pub use consumers::Consumer;
pub use fetch::{EARLIEST, FOREVER_MS, Fetch, Fetched, LATEST, MAX_TIMESTAMP, Session, list_offsets_request};
pub use groups::{Commit, Member, commit_request};
pub use issuer::Issuer;
pub use kafka_protocol::ResponseError::{self, *};
pub use kafka_protocol::messages::*;
pub use kafka_protocol::records::Compression;
pub use process::{Millrace, Stopped};
pub use produce::{Producer, produce_request, produced};
pub use quorum::{add_voter_request, describe_quorum_request};
pub use quotas::{Entity, quota_request};
pub use replicas::{
    Election, NO_LEADER, Reassignment, assigned, election_request, ids, reassignment_request,
};
pub use sasl::{SCRAM_256, SCRAM_512, jaas, upsertion};
pub use system::Port;
pub use tls::Authority;
pub use topics::{Topic, creatable, delete_records_request, metadata_request};
pub use transactions::{ABORT, COMMIT, PROTOCOLS, Protocol, Transactor};
pub use uuid::Uuid;
pub use wait::{eventually, eventually_eq};

use kafka_protocol::protocol::StrBytes;

/// A struct literal for `kafka-protocol`'s non-exhaustive messages. Fields left out keep their defaults.
macro_rules! new {
    ($message:path { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        let mut message = <$message>::default();
        $(message.$field = new!(@value $field $($value)?);)*
        message
    }};
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}
pub(crate) use new;

/// Any of the protocol's string types.
pub fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}

/// An error code in the form that reads best in a failed assertion.
pub fn outcome(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

/// The one item that `items` must hold.
#[track_caller]
pub fn only<T: std::fmt::Debug>(mut items: Vec<T>) -> T {
    assert_eq!(items.len(), 1, "expected exactly one of {items:#?}");
    items.remove(0)
}

#[track_caller]
pub fn assert_has_line(log: &str, words: &[&str]) {
    assert!(has_line(log, words), "no line has {words:?}");
}

pub fn has_line(log: &str, words: &[&str]) -> bool {
    log.lines().any(|line| words.iter().all(|word| line.contains(word)))
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}
