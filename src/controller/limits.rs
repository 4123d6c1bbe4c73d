//! Limits on what a command may add: the cluster's limits on partitions and on metadata bytes, and the
//! sender's controller mutation quota (KIP-599).
//!
//! Changes that keep the cluster running, such as elections and registrations, are exempt.

use super::decision::{ApiError, Decision};
use crate::metadata::Record;
use crate::quota::MutationQuota;
use crate::wire::ErrorCode;

pub(super) struct PartitionLimit {
    limit: usize,
    partitions: usize,
    allowance: MutationQuota,
}

impl PartitionLimit {
    pub fn new(decision: &Decision<'_>, allowance: &MutationQuota, is_dry_run: bool) -> Self {
        Self {
            limit: decision.config.limits.max_partitions,
            partitions: decision.image().distribution().partitions(),
            allowance: if is_dry_run { MutationQuota::default() } else { allowance.clone() },
        }
    }

    /// Counts `count` new partitions against the limit and the quota, so it must be the last check before
    /// they are created. Essential partitions are exempt from the limit.
    pub fn take(&mut self, count: usize, is_essential: bool) -> Result<(), ApiError> {
        let Self { limit, partitions, .. } = *self;
        if partitions + count > limit && !is_essential {
            let message = format!(
                "The cluster has {partitions} partition(s), and {count} more would exceed \
                 millrace.max.partitions, which is {limit}."
            );
            return Err(ApiError::new(ErrorCode::PolicyViolation, message));
        }
        spend(&self.allowance, count)?;
        self.partitions += count;
        Ok(())
    }
}

impl Decision<'_> {
    /// How many more bytes the metadata may take.
    pub(super) fn spare_bytes(&self) -> usize {
        self.config.limits.max_metadata_bytes.saturating_sub(self.image().size())
    }

    pub(super) fn check_growth(&self, bytes: usize) -> Result<(), ApiError> {
        if bytes > self.spare_bytes() { Err(ApiError::metadata_is_full()) } else { Ok(()) }
    }

    /// A record that makes the metadata no larger always passes.
    pub(super) fn record_if_it_fits(&mut self, record: Record) -> Result<(), ApiError> {
        self.check_growth(self.image().growth(&record))?;
        self.record(record);
        Ok(())
    }
}

impl ApiError {
    pub(super) const fn metadata_is_full() -> Self {
        let message = "The cluster's metadata would exceed millrace.max.metadata.bytes. \
                       Delete topics, settings, ACLs, quotas or users, or raise it on the controllers.";
        Self::constant(ErrorCode::PolicyViolation, message)
    }
}

pub(super) fn spend(allowance: &MutationQuota, partitions: usize) -> Result<(), ApiError> {
    let message = "The controller_mutation_rate is used up. Try again after the throttle time.";
    allowance
        .spend(partitions)
        .then_some(())
        .ok_or(ApiError::constant(ErrorCode::ThrottlingQuotaExceeded, message))
}
