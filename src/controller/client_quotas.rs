//! AlterClientQuotas. Kafka's counterpart is `ClientQuotaControlManager` (KIP-546).

use super::decision::{ApiError, Command, Decision, each_distinct};
use crate::metadata::{ClientQuotasRecord, QuotaEntity, Record};
use crate::quota::entities::{self, InvalidQuota};
use crate::wire::messages::alter_client_quotas::{AlterClientQuotasRequest, OpData};

impl Command for AlterClientQuotasRequest {
    /// One for each entry, in order. An entry takes effect whole or not at all.
    type Reply = Vec<Result<(), ApiError>>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        decision.check_item_count(self.entries.len())?;
        let changes: Vec<_> =
            self.entries.iter().map(|entry| (entities::parse(&entry.entity), &entry.ops)).collect();
        let valid: Vec<_> =
            changes.iter().filter_map(|(entity, ops)| Some((entity.as_ref().ok()?, ops))).collect();
        let mut outcomes =
            each_distinct(&valid, |&(entity, _)| entity, |(entity, ops)| alter(decision, entity, ops))
                .into_iter();
        let outcome = |(entity, _): &(Result<_, InvalidQuota>, _)| match entity {
            Ok(_) => outcomes.next(),
            Err(invalid) => Some(Err(ApiError::from(*invalid))),
        };
        Ok(changes.iter().filter_map(outcome).collect())
    }

    fn is_dry_run(&self) -> bool {
        self.validate_only
    }
}

fn alter(decision: &mut Decision<'_>, entity: &QuotaEntity, changes: &[OpData]) -> Result<(), ApiError> {
    let before = decision.image().client_quotas().of(entity);
    let quotas = entities::alter(entity, before, changes)?;
    if quotas != before {
        decision
            .record_if_it_fits(Record::ClientQuotas(ClientQuotasRecord { entity: entity.clone(), quotas }))?;
    }
    Ok(())
}

impl From<InvalidQuota> for ApiError {
    fn from(InvalidQuota { code, message }: InvalidQuota) -> Self {
        Self::constant(code, message)
    }
}
