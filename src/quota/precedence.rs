//! Which entity's quota a client gets, and with whom it shares that.

use std::net::IpAddr;

use smol_str::ToSmolStr;

use super::Quota;
use crate::metadata::EntityName::{self, Absent, Default, Exactly};
use crate::metadata::{ClientQuotas, QuotaEntity};
use crate::wire::Str;

pub struct Rule {
    pub value: f64,
    /// The user or the address, and the client id. Clients that have the same share one bucket.
    pub payer: (Option<Str>, Option<Str>),
}

/// The user's side of an entity counts for more than the client id's. On each, a name beats the default,
/// and the default beats silence. Each quota is looked for by itself.
pub fn of_client(rules: &ClientQuotas, quota: Quota, user: &Str, client_id: &Str) -> Option<Rule> {
    let sides = |name: &Str| [Exactly(name.clone()), Default, Absent];
    let mut entities = sides(user).into_iter().flat_map(|user| {
        sides(client_id).map(|client_id| QuotaEntity { ip: Absent, user: user.clone(), client_id })
    });
    entities.find_map(|entity| {
        let value = value(rules, &entity, quota)?;
        let counted = |side: &EntityName, name: &Str| (*side != Absent).then(|| name.clone());
        Some(Rule { value, payer: (counted(&entity.user, user), counted(&entity.client_id, client_id)) })
    })
}

pub fn of_address(rules: &ClientQuotas, address: IpAddr) -> Option<Rule> {
    let name = address.to_canonical().to_smolstr();
    let of = |ip| value(rules, &QuotaEntity { ip, user: Absent, client_id: Absent }, Quota::Connections);
    Some(Rule { value: of(Exactly(name.clone())).or_else(|| of(Default))?, payer: (Some(name), None) })
}

fn value(rules: &ClientQuotas, entity: &QuotaEntity, quota: Quota) -> Option<f64> {
    rules.of(entity).iter().find(|set| set.key == quota.name()).map(|set| set.value.0)
}
