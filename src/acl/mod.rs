//! Authorization: how the image's ACLs decide who may do what. docs/acls.md states the rules. Kafka's counterpart is
//! `StandardAuthorizer` (KIP-11, KIP-801).

mod authorizer;
mod denials;
mod filter;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hosts;
#[cfg(test)]
mod tests;
mod write_cache;

use std::net::IpAddr;

pub use self::authorizer::Authorizer;
pub use self::denials::DenialLog;
pub use self::filter::AclFilter;
pub use self::hosts::is_valid_host;
pub use self::write_cache::WriteCache;
pub use crate::metadata::Operation;

use crate::metadata::ResourceType;
use crate::security::Principal;
use crate::wire::ErrorCode;

/// The one name that the cluster has as a resource.
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// All that ACLs know about the sender of a request.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requester {
    pub principal: Principal,
    pub host: IpAddr,
}

/// What a request acts on. It need not exist.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    pub fn kind(self) -> ResourceType {
        match self {
            Self::Cluster => ResourceType::Cluster,
            Self::Topic(_) => ResourceType::Topic,
            Self::Group(_) => ResourceType::Group,
            Self::TransactionalId(_) => ResourceType::TransactionalId,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Cluster => CLUSTER_NAME,
            Self::Topic(name) | Self::Group(name) | Self::TransactionalId(name) => name,
        }
    }

    /// The error for a requester that is not authorized for this resource.
    pub fn denial(self) -> ErrorCode {
        match self {
            Self::Cluster => ErrorCode::ClusterAuthorizationFailed,
            Self::Topic(_) => ErrorCode::TopicAuthorizationFailed,
            Self::Group(_) => ErrorCode::GroupAuthorizationFailed,
            Self::TransactionalId(_) => ErrorCode::TransactionalIdAuthorizationFailed,
        }
    }

    /// The operations that apply to this type of resource.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Cluster => {
                &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
            }
            Self::Topic(_) => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group(_) => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::TransactionalId(_) => &[Write, Describe],
        }
    }
}
