//! Entities, quotas and filters as requests give them, and what is allowed in each (KIP-546). Kafka's counterparts are
//! `ClientQuotaControlManager` and `ClientQuotaFilter`.

use std::net::IpAddr;

use smol_str::ToSmolStr;

use super::Quota;
use crate::metadata::EntityName::{self, Absent, Default, Exactly};
use crate::metadata::QuotaEntity;
use crate::wire::messages::alter_client_quotas::{EntityData, OpData};
use crate::wire::messages::describe_client_quotas::{ComponentData, ValueData};
use crate::wire::{ErrorCode, Str};

/// In the order of [`names`].
const TYPES: [&str; 3] = ["ip", "user", "client-id"];
const MATCH_NAME: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

/// No message quotes the request, whose text could be long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InvalidQuota {
    pub code: ErrorCode,
    pub message: &'static str,
}

const fn invalid(message: &'static str) -> InvalidQuota {
    InvalidQuota { code: ErrorCode::InvalidRequest, message }
}

const UNKNOWN_TYPE: InvalidQuota = invalid("The entity types are user, client-id and ip.");
const REPEATED_TYPE: InvalidQuota = invalid("An entity type is given more than once.");
const MIXED_TYPES: InvalidQuota = invalid("An ip cannot be combined with a user or a client-id.");

pub fn parse(parts: &[EntityData]) -> Result<QuotaEntity, InvalidQuota> {
    let mut names = [Absent, Absent, Absent];
    for EntityData { entity_type, entity_name } in parts {
        let slot = &mut names[index_of_type(entity_type).ok_or(UNKNOWN_TYPE)?];
        if *slot != Absent {
            return Err(REPEATED_TYPE);
        }
        if entity_name.as_deref() == Some("") {
            return Err(invalid("An entity's name cannot be empty. Null stands for the default."));
        }
        *slot = EntityName::given(entity_name.clone());
    }
    match names {
        [Absent, Absent, Absent] => Err(invalid("An entity needs a user, a client-id or an ip.")),
        [Exactly(name), Absent, Absent] => {
            let ip = address(&name).ok_or(invalid("An ip must be an IPv4 or IPv6 address."))?;
            Ok(QuotaEntity { ip: Exactly(ip), user: Absent, client_id: Absent })
        }
        [ip @ Absent, user, client_id] | [ip, user @ Absent, client_id @ Absent] => {
            Ok(QuotaEntity { ip, user, client_id })
        }
        _ => Err(MIXED_TYPES),
    }
}

/// The inverse of [`parse`].
pub fn parts(entity: &QuotaEntity) -> Vec<EntityData> {
    let part = |(entity_type, slot): (&'static str, &EntityName)| {
        Some(EntityData { entity_type: Str::new_static(entity_type), entity_name: slot.as_given()? })
    };
    TYPES.into_iter().zip(names(entity)).filter_map(part).collect()
}

/// An entity's quotas after these changes, by name.
pub fn alter(
    entity: &QuotaEntity,
    before: &[ValueData],
    changes: &[OpData],
) -> Result<Vec<ValueData>, InvalidQuota> {
    let mut keys: Vec<_> = changes.iter().map(|change| &change.key).collect();
    keys.sort_unstable();
    if keys.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(invalid("A quota is changed more than once."));
    }
    let mut after: Vec<_> = before.iter().filter(|set| !keys.contains(&&set.key)).cloned().collect();
    for OpData { key, value, .. } in changes.iter().filter(|change| !change.remove) {
        check(quota_of(entity, key)?, value.0)?;
        after.push(ValueData { key: key.clone(), value: *value });
    }
    after.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Ok(after)
}

fn quota_of(entity: &QuotaEntity, key: &str) -> Result<Quota, InvalidQuota> {
    let (quotas, message): (&[_], _) = match entity.ip {
        Absent => (
            &Quota::OF_CLIENTS,
            "The quotas of users and client ids are producer_byte_rate, consumer_byte_rate, \
             request_percentage and controller_mutation_rate.",
        ),
        _ => (&[Quota::Connections], "The one quota of an ip is connection_creation_rate."),
    };
    quotas.iter().copied().find(|quota| quota.name() == key).ok_or(invalid(message))
}

fn check(quota: Quota, value: f64) -> Result<(), InvalidQuota> {
    let is_whole_up_to = |max: f64| value.fract() == 0.0 && value <= max;
    match quota {
        _ if !(value > 0.0 && value.is_finite()) => Err(invalid("A quota must be a number above 0.")),
        Quota::ProducedBytes | Quota::FetchedBytes if !is_whole_up_to(i64::MAX as f64) => {
            Err(invalid("A byte rate must be a whole number that fits in 63 bits."))
        }
        Quota::Connections if !is_whole_up_to(i32::MAX.into()) => {
            Err(invalid("A connection rate must be a whole number up to 2147483647."))
        }
        _ => Ok(()),
    }
}

pub struct ClientQuotaFilter([NameFilter; 3]);

#[derive(Clone, PartialEq)]
enum NameFilter {
    Any,
    Present,
    Only(EntityName),
}

impl ClientQuotaFilter {
    /// With `is_strict`, an entity may have no part that the components leave out.
    pub fn new(components: &[ComponentData], is_strict: bool) -> Result<Self, InvalidQuota> {
        let mut names = [None, None, None];
        for component in components {
            let slot = match index_of_type(&component.entity_type) {
                Some(slot) => slot,
                None if component.entity_type.is_empty() => return Err(UNKNOWN_TYPE),
                None => return Err(InvalidQuota { code: ErrorCode::UnsupportedVersion, ..UNKNOWN_TYPE }),
            };
            if names[slot].replace(name_filter(component)?).is_some() {
                return Err(REPEATED_TYPE);
            }
        }
        if let [Some(_), Some(_), _] | [Some(_), _, Some(_)] = names {
            return Err(MIXED_TYPES);
        }
        let unnamed = if is_strict { NameFilter::Only(Absent) } else { NameFilter::Any };
        Ok(Self(names.map(|slot| slot.unwrap_or(unnamed.clone()))))
    }

    pub fn matches(&self, entity: &QuotaEntity) -> bool {
        self.0.iter().zip(names(entity)).all(|(name_filter, slot)| match name_filter {
            NameFilter::Any => true,
            NameFilter::Present => *slot != Absent,
            NameFilter::Only(name) => slot == name,
        })
    }
}

fn name_filter(
    ComponentData { entity_type, match_type, name }: &ComponentData,
) -> Result<NameFilter, InvalidQuota> {
    match (*match_type, name) {
        (MATCH_NAME, Some(name)) => {
            let canonical = address(name).filter(|_| index_of_type(entity_type) == Some(0));
            Ok(NameFilter::Only(Exactly(canonical.unwrap_or_else(|| name.clone()))))
        }
        (MATCH_DEFAULT, None) => Ok(NameFilter::Only(Default)),
        (MATCH_ANY, None) => Ok(NameFilter::Present),
        _ => {
            Err(invalid("A filter matches a name (type 0), or else the default (1) or any (2) without one."))
        }
    }
}

fn index_of_type(entity_type: &str) -> Option<usize> {
    TYPES.iter().position(|&known| known == entity_type)
}

fn names(QuotaEntity { ip, user, client_id }: &QuotaEntity) -> [&EntityName; 3] {
    [ip, user, client_id]
}

/// The one spelling under which an address is kept.
fn address(text: &str) -> Option<Str> {
    text.parse().ok().map(|address: IpAddr| address.to_canonical().to_smolstr())
}
