//! Fills a broker with ACLs.

use kafka_protocol::messages::CreateAclsRequest;
use kafka_protocol::messages::create_acls_request::AclCreation;

use crate::Result;
use crate::connection::{Connection, check};
use crate::topics::Topics;

const TOPIC: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
const ALL: i8 = 2;
const ALLOW: i8 = 3;
const PER_REQUEST: usize = 1000;

/// The generator gets a right to each of its topics. The others are as near to those as they can be: a third
/// each are for other users of the topics, for names like theirs, and for prefixes like theirs.
pub fn grant(connection: &mut Connection, topics: &Topics, others: usize) -> Result<()> {
    let names: Vec<_> = topics.iter().map(|topic| topic.name.to_string()).collect();
    let own = names.iter().map(|name| acl(name.clone(), LITERAL, "ANONYMOUS"));
    let others = names.iter().cycle().zip(0..others).map(|(name, number)| match number % 3 {
        0 => acl(name.clone(), LITERAL, &format!("user-{number}")),
        1 => acl(format!("{name}-{number}"), LITERAL, "ANONYMOUS"),
        _ => acl(format!("{name}-{number}"), PREFIXED, "ANONYMOUS"),
    });
    for creations in own.chain(others).collect::<Vec<_>>().chunks(PER_REQUEST) {
        let response = connection.call(&CreateAclsRequest::default().with_creations(creations.to_vec()))?;
        response.results.iter().try_for_each(|result| check(result.error_code, "an ACL"))?;
    }
    Ok(())
}

fn acl(name: String, pattern_type: i8, user: &str) -> AclCreation {
    AclCreation::default()
        .with_resource_type(TOPIC)
        .with_resource_name(name.into())
        .with_resource_pattern_type(pattern_type)
        .with_principal(format!("User:{user}").into())
        .with_host("*".into())
        .with_operation(ALL)
        .with_permission_type(ALLOW)
}
