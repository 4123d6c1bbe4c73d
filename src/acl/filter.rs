//! Which ACLs a DescribeAcls or a DeleteAcls request selects. Kafka's counterpart is `AclBindingFilter` (KIP-140).

use crate::metadata::{AclEntry, AclPattern, Acls, Operation, PatternType, Permission, ResourceType};
use crate::wire::Str;
use crate::wire::messages::delete_acls::DeleteAclsFilter;

const ANY: i8 = 1;
/// In place of a pattern type: every pattern that the named resource falls under.
const MATCH: i8 = 2;

/// `None` matches anything.
#[derive(Debug)]
pub struct AclFilter {
    resource_type: Option<ResourceType>,
    pattern_type: Option<PatternType>,
    by_coverage: bool,
    name: Option<Str>,
    principal: Option<Str>,
    host: Option<Str>,
    operation: Option<Operation>,
    permission: Option<Permission>,
}

impl AclFilter {
    /// The error says what is wrong with the filter.
    pub fn new(asked: DeleteAclsFilter) -> Result<Self, &'static str> {
        let by_coverage = asked.pattern_type_filter == MATCH;
        let pattern_type = if by_coverage { ANY } else { asked.pattern_type_filter };
        Ok(Self {
            resource_type: any_or(asked.resource_type_filter, ResourceType::from_code)
                .ok_or("The resource type is unknown.")?,
            pattern_type: any_or(pattern_type, PatternType::from_code)
                .ok_or("The pattern type is unknown.")?,
            by_coverage,
            name: asked.resource_name_filter,
            principal: asked.principal_filter,
            host: asked.host_filter,
            operation: any_or(asked.operation, Operation::from_code).ok_or("The operation is unknown.")?,
            permission: any_or(asked.permission_type, Permission::from_code)
                .ok_or("The permission type is unknown.")?,
        })
    }

    /// A filter that gives a resource's type and name looks at no others.
    pub fn candidates<'a>(&'a self, acls: &'a Acls) -> Box<dyn Iterator<Item = AclPattern<'a>> + 'a> {
        match (self.resource_type, &self.name) {
            (Some(of), Some(name)) => Box::new(acls.covering(of, name)),
            _ => Box::new(acls.patterns()),
        }
    }

    pub fn matches<'a>(&'a self, pattern: AclPattern<'a>) -> impl Iterator<Item = &'a AclEntry> {
        let entries = if self.includes(pattern) { pattern.entries } else { &[] };
        entries.iter().filter(|entry| {
            agrees(&self.principal, &entry.principal)
                && agrees(&self.host, &entry.host)
                && agrees(&self.operation, &entry.operation)
                && agrees(&self.permission, &entry.permission)
        })
    }

    fn includes(&self, pattern: AclPattern<'_>) -> bool {
        let is_named =
            |name: &Str| if self.by_coverage { pattern.covers(name) } else { name == pattern.name };
        agrees(&self.resource_type, &pattern.resource_type)
            && agrees(&self.pattern_type, &pattern.pattern_type)
            && self.name.as_ref().is_none_or(is_named)
    }
}

fn any_or<T>(code: i8, parse: fn(i8) -> Option<T>) -> Option<Option<T>> {
    if code == ANY { Some(None) } else { parse(code).map(Some) }
}

fn agrees<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == found)
}
