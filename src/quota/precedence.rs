//! Which entity's quota a client gets, and which other clients share its bucket (KIP-55).

use std::net::IpAddr;

use smol_str::ToSmolStr;

use super::Quota;
use crate::metadata::EntityName::{self, Absent, Default, Exactly};
use crate::metadata::{ClientQuotas, QuotaEntity};
use crate::wire::Str;

pub struct MatchedQuota {
    pub value: f64,
    /// The user or the address, and the client id. Clients that have the same share one bucket.
    pub bucket_key: (Option<Str>, Option<Str>),
}

/// An entity's user takes precedence over its client id. For each of the two, an exact name beats the default, and
/// the default beats an entity that leaves it out. Each quota is looked up separately.
pub fn of_client(rules: &ClientQuotas, quota: Quota, user: &Str, client_id: &Str) -> Option<MatchedQuota> {
    let sides = |name: &Str| [Exactly(name.clone()), Default, Absent];
    let mut entities = sides(user).into_iter().flat_map(|user| {
        sides(client_id).map(|client_id| QuotaEntity { ip: Absent, user: user.clone(), client_id })
    });
    entities.find_map(|entity| {
        let value = value(rules, &entity, quota)?;
        let counted = |side: &EntityName, name: &Str| (*side != Absent).then(|| name.clone());
        Some(MatchedQuota {
            value,
            bucket_key: (counted(&entity.user, user), counted(&entity.client_id, client_id)),
        })
    })
}

pub fn of_address(rules: &ClientQuotas, address: IpAddr) -> Option<MatchedQuota> {
    let name = address.to_canonical().to_smolstr();
    let of = |ip| value(rules, &QuotaEntity { ip, user: Absent, client_id: Absent }, Quota::Connections);
    Some(MatchedQuota {
        value: of(Exactly(name.clone())).or_else(|| of(Default))?,
        bucket_key: (Some(name), None),
    })
}

fn value(rules: &ClientQuotas, entity: &QuotaEntity, quota: Quota) -> Option<f64> {
    rules.of(entity).iter().find(|set| set.key == quota.name()).map(|set| set.value.0)
}
