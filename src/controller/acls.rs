//! CreateAcls and DeleteAcls. Kafka's counterpart is `AclControlManager` (KIP-801).

use super::decision::{ApiError, Command, Decision};
use crate::acl::{AclFilter, CLUSTER_NAME, is_valid_host};
use crate::metadata::{Acl, AclEntry, Operation, PatternType, Permission, Record, ResourceType};
use crate::security::Principal;
use crate::wire::ErrorCode;
use crate::wire::messages::create_acls::{AclCreation, CreateAclsRequest};
use crate::wire::messages::delete_acls::DeleteAclsRequest;

/// How many ACLs the filters of one request may be compared with in all. The first filter always runs.
/// Heartbeats wait meanwhile, and each comparison can add to the response.
const MAX_COMPARISONS: usize = 500_000;

impl ApiError {
    pub const fn no_authorizer() -> Self {
        Self::constant(ErrorCode::SecurityDisabled, "ACLs are off, as authorizer.class.name is not set.")
    }
}

impl Command for CreateAclsRequest {
    /// One result for each ACL, in order. Creating an ACL that already exists succeeds.
    type Reply = Vec<Result<(), ApiError>>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        decision.config.authorizer.as_ref().ok_or_else(ApiError::no_authorizer)?;
        decision.check_item_count(self.creations.len())?;
        let create = |creation| {
            let acl = parse(creation).map_err(invalid)?;
            if !decision.image().acls().contains(&acl) {
                decision.record_if_it_fits(Record::Acl(acl))?;
            }
            Ok(())
        };
        Ok(self.creations.into_iter().map(create).collect())
    }
}

impl Command for DeleteAclsRequest {
    /// What each filter matched, in order.
    type Reply = Vec<Result<Vec<Acl>, ApiError>>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        decision.config.authorizer.as_ref().ok_or_else(ApiError::no_authorizer)?;
        decision.check_item_count(self.filters.len())?;
        let before = decision.image().acls().clone();
        let mut comparisons = 0;
        let mut reply = Vec::new();
        for filter in self.filters {
            if comparisons > MAX_COMPARISONS {
                return Err(invalid(
                    "The filters take too long together. Send fewer, or name their resources.",
                ));
            }
            reply.push(AclFilter::new(filter).map_err(invalid).map(|filter| {
                let candidates =
                    filter.candidates(&before).inspect(|pattern| comparisons += pattern.entries.len());
                let matched = candidates
                    .flat_map(|pattern| filter.matches(pattern).map(move |entry| pattern.acl(entry)));
                matched.collect::<Vec<_>>()
            }));
        }
        // In reverse, because removing from the end of a sorted list is cheap.
        for acl in reply.iter().flatten().flatten().rev() {
            if decision.image().acls().contains(acl) {
                decision.record(Record::RemoveAcl(acl.clone()));
            }
        }
        Ok(reply)
    }
}

fn parse(asked: AclCreation) -> Result<Acl, &'static str> {
    let acl = Acl {
        resource_type: ResourceType::from_code(asked.resource_type)
            .ok_or("An ACL needs one known resource type.")?,
        pattern_type: PatternType::from_code(asked.resource_pattern_type)
            .ok_or("An ACL's pattern is literal or prefixed.")?,
        resource_name: asked.resource_name,
        entry: AclEntry {
            principal: asked.principal,
            host: asked.host,
            operation: Operation::from_code(asked.operation)
                .ok_or("An ACL needs one known operation, or All.")?,
            permission: Permission::from_code(asked.permission_type)
                .ok_or("An ACL either allows or denies.")?,
        },
    };
    if acl.resource_name.is_empty() {
        Err("A resource's name cannot be empty.")
    } else if acl.resource_type == ResourceType::Cluster && acl.resource_name != CLUSTER_NAME {
        Err("The cluster's name as a resource is kafka-cluster.")
    } else if Principal::parse(&acl.entry.principal).is_none() {
        Err("A principal has a type and a name, as in User:alice.")
    } else if !is_valid_host(&acl.entry.host) {
        Err("A network is an address and a number of bits, as in 10.0.0.0/8.")
    } else {
        Ok(acl)
    }
}

fn invalid(message: &'static str) -> ApiError {
    ApiError::constant(ErrorCode::InvalidRequest, message)
}
