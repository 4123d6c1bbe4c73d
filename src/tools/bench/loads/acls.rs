//! Fills a cluster with ACLs, to measure what they cost an authorized request.

use crate::client::{Cluster, ClusterError};
use crate::metadata::{Operation, PatternType, Permission, ResourceType, WILDCARD};
use crate::wire::Str;
use crate::wire::messages::create_acls::{AclCreation, CreateAclsRequest};

const ACLS_PER_REQUEST: usize = 1000;

#[derive(clap::Args)]
pub struct GrantLoad {
    /// Who gets every right to the topics
    #[arg(long, default_value = "User:ANONYMOUS")]
    principal: String,
    /// How many further ACLs to create, which nearly match the principal's requests
    #[arg(long, value_name = "N")]
    others: usize,
}

impl GrantLoad {
    pub async fn run(&self, cluster: &Cluster, topics: &[Str]) -> Result<(), ClusterError> {
        let mut acls = self.acls(topics).peekable();
        while acls.peek().is_some() {
            let request = CreateAclsRequest { creations: acls.by_ref().take(ACLS_PER_REQUEST).collect() };
            for result in cluster.ask_any(&request).await?.results {
                ClusterError::check(result.error_code, result.error_message, || "create an ACL".into())?;
            }
        }
        Ok(())
    }

    /// A third each of the others are for other users of the topics, for similar names, and for similar prefixes.
    fn acls(&self, topics: &[Str]) -> impl Iterator<Item = AclCreation> {
        let own = topics.iter().map(|topic| allow_all(topic, PatternType::Literal, &self.principal));
        let others = topics.iter().cycle().zip(0..self.others).map(|(topic, number)| match number % 3 {
            0 => allow_all(topic, PatternType::Literal, &format!("User:user-{number}")),
            1 => allow_all(&format!("{topic}-{number}"), PatternType::Literal, &self.principal),
            _ => allow_all(&format!("{topic}-{number}"), PatternType::Prefixed, &self.principal),
        });
        own.chain(others)
    }
}

fn allow_all(topic: &str, pattern_type: PatternType, principal: &str) -> AclCreation {
    AclCreation {
        resource_type: ResourceType::Topic.code(),
        resource_name: topic.into(),
        resource_pattern_type: pattern_type.code(),
        principal: principal.into(),
        host: WILDCARD.into(),
        operation: Operation::All.code(),
        permission_type: Permission::Allow.code(),
    }
}
