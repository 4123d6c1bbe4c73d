//! How many partitions a command may make or delete: by the cluster's limit, and by its sender's quota.

use super::decision::{Decision, Refusal};
use crate::quota::Allowance;
use crate::wire::ErrorCode;

pub(super) struct Room {
    limit: usize,
    partitions: usize,
    allowance: Allowance,
}

impl Room {
    pub fn new(decision: &Decision<'_>, allowance: &Allowance, is_dry_run: bool) -> Self {
        Self {
            limit: decision.config.limits.max_partitions,
            partitions: decision.image().topics().map(|topic| topic.partitions.len()).sum(),
            allowance: if is_dry_run { Allowance::default() } else { allowance.clone() },
        }
    }

    /// The last check before partitions are made. What `is_essential` is made even in a full cluster.
    pub fn take(&mut self, count: usize, is_essential: bool) -> Result<(), Refusal> {
        let Self { limit, partitions, .. } = *self;
        if partitions + count > limit && !is_essential {
            let message = format!(
                "The cluster has {partitions} partition(s), and {count} more would exceed \
                 millrace.max.partitions, which is {limit}."
            );
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        spend(&self.allowance, count)?;
        self.partitions += count;
        Ok(())
    }
}

pub(super) fn spend(allowance: &Allowance, partitions: usize) -> Result<(), Refusal> {
    let message = "The controller_mutation_rate is used up. Try again after the throttle time.";
    allowance
        .spend(partitions)
        .then_some(())
        .ok_or(Refusal::constant(ErrorCode::ThrottlingQuotaExceeded, message))
}
