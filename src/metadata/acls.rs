//! All the ACLs, indexed so that finding those about one resource takes a few searches however many there are.
//!
//! Kafka's counterparts are `AclsImage` and the authorizer's `AclCache` (KIP-801).

use std::iter;
use std::sync::Arc;

use imbl::OrdMap;

use super::{Acl, AclEntry, PatternType, ResourceType, WILDCARD};
use crate::wire::Str;

/// Each name's entries are sorted, and there is at least one.
type ByName = OrdMap<Str, Arc<Vec<AclEntry>>>;

#[derive(Debug, Clone, Default, PartialEq, Hash)]
pub struct Acls(OrdMap<(ResourceType, PatternType), ByName>);

/// The ACLs that share one resource pattern.
#[derive(Debug, Clone, Copy)]
pub struct AclPattern<'a> {
    pub resource_type: ResourceType,
    pub pattern_type: PatternType,
    pub name: &'a Str,
    pub entries: &'a [AclEntry],
}

impl<'a> AclPattern<'a> {
    fn new(kind: (ResourceType, PatternType), (name, entries): (&'a Str, &'a Arc<Vec<AclEntry>>)) -> Self {
        Self { resource_type: kind.0, pattern_type: kind.1, name, entries }
    }

    /// Whether the pattern matches the resource called `name`, which must be of the pattern's type.
    pub fn covers(self, name: &str) -> bool {
        match self.pattern_type {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(self.name.as_str()),
        }
    }

    pub fn entries_of(self, principal: &str) -> impl Iterator<Item = &'a AclEntry> {
        let first = self.entries.partition_point(|entry| entry.principal.as_str() < principal);
        self.entries[first..].iter().take_while(move |entry| entry.principal == principal)
    }

    pub fn acl(self, entry: &AclEntry) -> Acl {
        let Self { resource_type, pattern_type, name, .. } = self;
        Acl { resource_type, pattern_type, resource_name: name.clone(), entry: entry.clone() }
    }
}

impl Acls {
    pub fn contains(&self, acl: &Acl) -> bool {
        let pattern = self.pattern(acl.resource_type, acl.pattern_type, &acl.resource_name);
        pattern.is_some_and(|pattern| pattern.entries.binary_search(&acl.entry).is_ok())
    }

    pub fn iter(&self) -> impl Iterator<Item = Acl> {
        self.patterns().flat_map(|pattern| pattern.entries.iter().map(move |entry| pattern.acl(entry)))
    }

    pub fn patterns(&self) -> impl Iterator<Item = AclPattern<'_>> {
        self.0.iter().flat_map(|(&kind, names)| names.iter().map(move |named| AclPattern::new(kind, named)))
    }

    fn pattern(&self, of: ResourceType, pattern_type: PatternType, name: &str) -> Option<AclPattern<'_>> {
        let kind = (of, pattern_type);
        Some(AclPattern::new(kind, self.0.get(&kind)?.get_key_value(name)?))
    }

    /// The patterns that match the resource called `name`.
    pub fn covering<'a>(&'a self, of: ResourceType, name: &'a str) -> impl Iterator<Item = AclPattern<'a>> {
        let literals = iter::once(WILDCARD).chain((name != WILDCARD).then_some(name));
        literals
            .filter_map(move |name| self.pattern(of, PatternType::Literal, name))
            .chain(self.prefixes(of, name))
    }

    /// The prefixed patterns that `name` starts with, longest first.
    fn prefixes<'a>(&'a self, of: ResourceType, name: &'a str) -> impl Iterator<Item = AclPattern<'a>> {
        let kind = (of, PatternType::Prefixed);
        let names = self.0.get(&kind);
        let mut rest = name;
        iter::from_fn(move || {
            while !rest.is_empty() {
                // No longer prefix of `rest` can sort after `found`. So even if `found` is not a prefix, the
                // search can skip to the part that the two have in common.
                let found = names?.get_prev(rest)?;
                let shared = iter::zip(rest.bytes(), found.0.bytes()).take_while(|(a, b)| a == b).count();
                let is_prefix = shared == found.0.len();
                rest = &rest[..rest.floor_char_boundary(shared.saturating_sub(is_prefix.into()))];
                if is_prefix {
                    return Some(AclPattern::new(kind, found));
                }
            }
            None
        })
    }

    pub(super) fn insert(&mut self, acl: &Acl) {
        let names = self.0.entry((acl.resource_type, acl.pattern_type)).or_default();
        let entries =
            names.entry(acl.resource_name.clone()).or_insert_with(|| Arc::new(Vec::with_capacity(1)));
        if let Err(place) = entries.binary_search(&acl.entry) {
            Arc::make_mut(entries).insert(place, acl.entry.clone());
        }
    }

    pub(super) fn remove(&mut self, acl: &Acl) {
        let kind = (acl.resource_type, acl.pattern_type);
        let Some(names) = self.0.get_mut(&kind) else { return };
        let Some(entries) = names.get_mut(&acl.resource_name) else { return };
        if let Ok(place) = entries.binary_search(&acl.entry) {
            Arc::make_mut(entries).remove(place);
        }
        if entries.is_empty() {
            names.remove(&acl.resource_name);
        }
        if names.is_empty() {
            self.0.remove(&kind);
        }
    }
}
