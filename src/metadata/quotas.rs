//! The client quotas in an image. Kafka's counterpart is `ClientQuotasImage` (KIP-546).

use imbl::OrdMap;

use crate::wire::messages::describe_client_quotas::ValueData;
use crate::wire::{DecodeError, Decoder, Encoder, Field, Format, Str, structs};

/// One component of a quota entity: its user, its client id or its IP address.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntityName {
    /// The entity does not have this component.
    #[default]
    Absent,
    /// The default entity, which applies to every name that has no entity of its own.
    Default,
    Exactly(Str),
}

structs! {
    flexible from 0;

    /// Either an address, or a user, a client id or both.
    #[derive(PartialOrd, Ord)]
    pub struct QuotaEntity {
        ip: EntityName,
        user: EntityName,
        client_id: EntityName,
    }

    /// Replaces all of an entity's quotas.
    pub struct ClientQuotasRecord {
        entity: QuotaEntity,
        quotas: Vec<ValueData>,
    }
}

/// The entities that have any quota.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ClientQuotas(OrdMap<QuotaEntity, Vec<ValueData>>);

impl ClientQuotas {
    pub fn of(&self, entity: &QuotaEntity) -> &[ValueData] {
        self.0.get(entity).map_or(&[], Vec::as_slice)
    }

    /// Entities for IP addresses come last.
    pub fn iter(&self) -> impl Iterator<Item = (&QuotaEntity, &[ValueData])> {
        self.0.iter().map(|(entity, quotas)| (entity, &quotas[..]))
    }

    pub fn replay(&mut self, ClientQuotasRecord { entity, quotas }: &ClientQuotasRecord) {
        match &quotas[..] {
            [] => self.0.remove(entity),
            _ => self.0.insert(entity.clone(), quotas.clone()),
        };
    }

    pub(super) fn records(&self) -> impl Iterator<Item = ClientQuotasRecord> {
        self.iter()
            .map(|(entity, quotas)| ClientQuotasRecord { entity: entity.clone(), quotas: quotas.into() })
    }
}

impl EntityName {
    /// Converts a name from a request, where null means the default entity.
    pub fn given(name: Option<Str>) -> Self {
        name.map_or(Self::Default, Self::Exactly)
    }

    /// The inverse of [`Self::given`]. `None` for an absent component.
    pub fn as_given(&self) -> Option<Option<Str>> {
        match self {
            Self::Absent => None,
            Self::Default => Some(None),
            Self::Exactly(name) => Some(Some(name.clone())),
        }
    }
}

impl Field for EntityName {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        Ok(Option::<Option<Str>>::read(decoder, format)?.map_or(Self::Absent, Self::given))
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        self.as_given().write(encoder, format);
    }
}
