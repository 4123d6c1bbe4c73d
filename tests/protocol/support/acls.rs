//! A broker with an authorizer, and users who are told apart by the loopback address that they come from.

use std::net::{Ipv4Addr, SocketAddr};

use create_acls_request::AclCreation;
use delete_acls_request::DeleteAclsFilter;
use socket2::{Domain, Socket, Type};

use super::broker::{external, identify};
use super::*;

pub const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
pub const ANONYMOUS: &str = "User:ANONYMOUS";

/// Kafka's codes.
pub mod acl {
    pub const ANY: i8 = 1;
    pub const MATCH: i8 = 2;
    pub const LITERAL: i8 = 3;
    pub const PREFIXED: i8 = 4;
    pub const DENY: i8 = 2;
    pub const ALLOW: i8 = 3;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    All = 2,
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
}

#[derive(Debug, Clone, Copy)]
pub enum On<'a> {
    Topic(&'a str),
    Group(&'a str),
    Cluster,
    TransactionalId(&'a str),
}

impl On<'_> {
    pub fn denial(self) -> ResponseError {
        match self {
            Self::Topic(_) => TopicAuthorizationFailed,
            Self::Group(_) => GroupAuthorizationFailed,
            Self::Cluster => ClusterAuthorizationFailed,
            Self::TransactionalId(_) => TransactionalIdAuthorizationFailed,
        }
    }
}

/// Allows it to whoever comes from `host` and has not authenticated.
pub fn allowing(host: &str, right: Right, on: On) -> AclCreation {
    let (resource_type, name) = match on {
        On::Topic(name) => (2, name),
        On::Group(name) => (3, name),
        On::Cluster => (4, "kafka-cluster"),
        On::TransactionalId(name) => (5, name),
    };
    new!(AclCreation {
        resource_type,
        resource_name: text(name),
        resource_pattern_type: acl::LITERAL,
        principal: text(ANONYMOUS),
        host: text(host),
        operation: right as i8,
        permission_type: acl::ALLOW,
    })
}

/// Matches this ACL and no other.
pub fn filter_for(acl: &AclCreation) -> DeleteAclsFilter {
    new!(DeleteAclsFilter {
        resource_type_filter: acl.resource_type,
        resource_name_filter: Some(acl.resource_name.clone()),
        pattern_type_filter: acl.resource_pattern_type,
        principal_filter: Some(acl.principal.clone()),
        host_filter: Some(acl.host.clone()),
        operation: acl.operation,
        permission_type: acl.permission_type,
    })
}

pub fn describe_acls_request(filter: DeleteAclsFilter) -> DescribeAclsRequest {
    new!(DescribeAclsRequest {
        resource_type_filter: filter.resource_type_filter,
        resource_name_filter: filter.resource_name_filter,
        pattern_type_filter: filter.pattern_type_filter,
        principal_filter: filter.principal_filter,
        host_filter: filter.host_filter,
        operation: filter.operation,
        permission_type: filter.permission_type,
    })
}

impl Stopped {
    /// Everything is open until there are ACLs about it.
    pub fn with_authorizer(self) -> Self {
        self.set("authorizer.class.name", AUTHORIZER).set("allow.everyone.if.no.acl.found", true)
    }
}

impl Client {
    pub fn create_acls(&mut self, creations: Vec<AclCreation>) -> Vec<Result<(), ResponseError>> {
        let results = self.call(&new!(CreateAclsRequest { creations })).results;
        results.iter().map(|result| outcome(result.error_code)).collect()
    }

    /// Makes the ACL, and waits until this broker goes by it.
    #[track_caller]
    pub fn add_acl(&mut self, acl: AclCreation) {
        assert_eq!(self.create_acls(vec![acl.clone()]), [Ok(())]);
        eventually("the ACL is there", || self.has_acl(&acl));
    }

    #[track_caller]
    pub fn remove_acl(&mut self, acl: AclCreation) {
        let result =
            only(self.call(&new!(DeleteAclsRequest { filters: vec![filter_for(&acl)] })).filter_results);
        assert_eq!((outcome(result.error_code), result.matching_acls.len()), (Ok(()), 1));
        eventually("the ACL is gone", || !self.has_acl(&acl));
    }

    pub fn has_acl(&mut self, acl: &AclCreation) -> bool {
        !self.call(&describe_acls_request(filter_for(acl))).resources.is_empty()
    }

    /// Keeps everything for 127.0.0.1, which leaves no other address any right.
    #[track_caller]
    pub fn lock_down(&mut self) {
        for on in [On::Cluster, On::Topic("*"), On::Group("*"), On::TransactionalId("*")] {
            self.add_acl(allowing("127.0.0.1", Right::All, on));
        }
    }
}

/// A loopback address that no other test uses.
pub struct User {
    pub host: String,
}

impl User {
    pub fn new() -> Self {
        Self {
            host: Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255)).to_string(),
        }
    }

    pub fn connect(&self, address: SocketAddr) -> Client {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::new(self.host.parse().unwrap(), 0).into()).unwrap();
        socket.connect(&address.into()).unwrap();
        Client::over(socket.into()).unwrap()
    }

    pub fn right(&self, right: Right, on: On) -> AclCreation {
        allowing(&self.host, right, on)
    }
}

/// A broker that is locked down: the test's own, or the one at `MILLRACE_TEST_GUARDED`.
pub struct Guarded {
    pub address: SocketAddr,
    pub controller_address: SocketAddr,
    pub implementation: Implementation,
    /// May do anything.
    pub admin: Client,
    _process: Option<Millrace>,
}

impl Guarded {
    pub fn start() -> Self {
        let given = external("MILLRACE_TEST_GUARDED").zip(external("MILLRACE_TEST_GUARDED_CONTROLLER"));
        let process = given.is_none().then(|| Stopped::new().with_authorizer().start());
        let own = process.as_ref().map(|it| (it.address(), it.node.controller_address()));
        let (address, controller_address) = given.or(own).unwrap();
        let mut admin = Client::connect(address);
        admin.lock_down();
        Self { address, controller_address, implementation: identify(address), admin, _process: process }
    }

    /// A new user with these rights, and a connection of that user's.
    #[track_caller]
    pub fn user(&mut self, rights: &[(Right, On)]) -> (User, Client) {
        let user = User::new();
        rights.iter().for_each(|&(right, on)| self.admin.add_acl(user.right(right, on)));
        let client = user.connect(self.address);
        (user, client)
    }
}
