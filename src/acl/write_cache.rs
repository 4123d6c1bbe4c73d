//! Caches what one connection has been allowed to write to, so that each produce need not search the ACLs.

use rustc_hash::FxHashMap;

use super::Resource;
use crate::metadata::ResourceType;
use crate::security::Principal;
use crate::wire::Str;

/// These bound a connection's memory, and the harm of names that are chosen to collide.
const MAX_NAMES: usize = 128;
const MAX_NAME_LEN: usize = 255;

#[derive(Default)]
pub struct WriteCache {
    /// The generation of the ACLs that the entries were decided under.
    generation: u64,
    principal: Principal,
    writable: FxHashMap<Str, ResourceType>,
}

impl WriteCache {
    /// Calls `decide`, unless this principal has already been allowed under these ACLs.
    pub fn may_write(
        &mut self,
        generation: u64,
        principal: &Principal,
        resource: Resource<'_>,
        decide: impl FnOnce() -> bool,
    ) -> bool {
        if generation != self.generation || *principal != self.principal {
            *self = Self { generation, principal: principal.clone(), writable: FxHashMap::default() };
        }
        if self.writable.get(resource.name()) == Some(&resource.kind()) {
            return true;
        }
        let is_allowed = decide();
        if is_allowed && self.writable.len() < MAX_NAMES && resource.name().len() <= MAX_NAME_LEN {
            self.writable.entry(resource.name().into()).or_insert(resource.kind());
        }
        is_allowed
    }
}
