//! BrokerRegistration, which starts a new broker epoch, and UnregisterBroker. Kafka's counterpart is
//! `ClusterControlManager` (KIP-631).

use std::collections::BTreeSet;

use tracing::{info, warn};

use super::decision::{ApiError, Command, Decision, repeated};
use super::partition_change_builder::DataLoss;
use crate::config::BrokerConfig;
use crate::metadata::records::RemoveBrokerRecord;
use crate::metadata::{
    Broker, BrokerId, Configs, Endpoint, Image, METADATA_VERSION, METADATA_VERSIONS, Partition, Record,
};
use crate::wire::messages::broker_registration::{
    BrokerRegistrationRequest, BrokerRegistrationResponse, Feature, Listener,
};
use crate::wire::messages::unregister_broker::UnregisterBrokerRequest;
use crate::wire::{ErrorCode, Str, Uuid};

/// Asks for a free id.
const ANY_ID: BrokerId = -1;
/// Where Kafka began when it gave out ids, clear of those that people choose.
const FIRST_FREE_ID: BrokerId = 1001;

/// The part of a registration that comes from a broker's settings and its release.
pub fn registration(config: &BrokerConfig, cluster_id: Str) -> BrokerRegistrationRequest {
    let nothing = &Configs::new();
    BrokerRegistrationRequest {
        broker_id: config.node_id,
        cluster_id,
        features: vec![Feature {
            name: METADATA_VERSION.into(),
            min_supported_version: *METADATA_VERSIONS.start(),
            max_supported_version: *METADATA_VERSIONS.end(),
        }],
        rack: config.rack.as_ref().map(Str::new),
        min_insync_replicas: config.layers(nothing, nothing).topic(nothing).min_insync_replicas as i32,
        ..Default::default()
    }
}

/// Returns the broker if `epoch` is its current broker epoch.
pub(super) fn check_broker_epoch(image: &Image, id: BrokerId, epoch: i64) -> Result<&Broker, ErrorCode> {
    image.broker(id).filter(|broker| broker.epoch == epoch).ok_or(ErrorCode::StaleBrokerEpoch)
}

/// A registration replaces any earlier one with the same id. The caller must check that the earlier process
/// no longer runs.
impl Command for BrokerRegistrationRequest {
    type Reply = BrokerRegistrationResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        // A delayed request from a process that has died must not replace its successor's registration.
        let is_unknown = |broker: &&Broker| {
            broker.epoch > self.newest_known_epoch && broker.incarnation != self.incarnation_id
        };
        if let Some(&Broker { epoch: broker_epoch, .. }) =
            decision.image().broker(self.broker_id).filter(is_unknown)
        {
            return Ok(Self::Reply {
                error_code: ErrorCode::StaleBrokerEpoch,
                broker_epoch,
                ..Default::default()
            });
        }
        Ok(match register(decision, self) {
            Ok((broker_id, broker_epoch)) => Self::Reply { broker_id, broker_epoch, ..Default::default() },
            Err(error) => error.into(),
        })
    }
}

impl From<ApiError> for BrokerRegistrationResponse {
    fn from(ApiError { code, message }: ApiError) -> Self {
        Self { error_code: code, error_message: Some(message), ..Default::default() }
    }
}

fn register(
    decision: &mut Decision<'_>,
    request: BrokerRegistrationRequest,
) -> Result<(BrokerId, i64), ApiError> {
    let before = decision.image().clone();
    check_cluster(&before, &request)?;
    let max_metadata_version = check_versions(&before, &request)?;
    let id = identify(decision, &request)?;
    let previous = before.broker(id);
    if let Some(same) = previous.filter(|previous| previous.incarnation == request.incarnation_id) {
        return Ok((id, same.epoch));
    }

    let epoch = decision.index as i64;
    let loss = loss_since(previous, &request);
    debug_assert!(decision.index > before.index(), "a broker epoch is used twice");
    let disks = request.log_dirs.clone();
    let missing_disk = previous.and_then(|previous| missing_disk(previous, &disks));
    let endpoint = |Listener { name, host, port, .. }| Endpoint { listener: name, host, port };
    decision.record(Record::Broker(Broker {
        id,
        epoch,
        incarnation: request.incarnation_id,
        disks: request.log_dirs,
        has_lost_disks: previous.is_some() && loss == DataLoss::Everything,
        rack: request.rack.filter(|rack| !rack.is_empty()),
        endpoints: request.listeners.into_iter().map(endpoint).collect(),
        is_fenced: true,
        max_metadata_version,
        min_insync_replicas: request.min_insync_replicas,
        ..Default::default()
    }));
    let config = decision.config;
    decision.change_partitions(|changes, _| {
        changes.edit_each(
            |partition| partition.replicas.contains(&id),
            |builder| {
                builder.remove_from_isr(id, loss);
                builder.next.offline = builder.next.offline.without(&[id]);
                await_disk(&mut builder.next, &disks, missing_disk);
            },
        );
        changes.apply_policy_changes(config, &before);
    });
    if missing_disk.is_some() {
        warn!(
            "broker {id} has none of the directories that it had; a partition with no other replica \
             waits for its disk to be mounted, or for an unclean election"
        );
    }
    Ok((id, epoch))
}

/// One of the previous log directories of a broker that has come back with none of them. A broker that still
/// has one can tell by itself that others are missing.
fn missing_disk(previous: &Broker, disks: &[Uuid]) -> Option<Uuid> {
    previous.disks.first().copied().filter(|_| !previous.disks.iter().any(|disk| disks.contains(disk)))
}

/// Keeps a partition's only replica from leading until its disk is back. On an empty mount point, it would
/// reuse offsets.
fn await_disk(partition: &mut Partition, disks: &[Uuid], missing: Option<Uuid>) {
    if disks.contains(&partition.awaited_disk) {
        partition.awaited_disk = Uuid::default();
    } else if let Some(disk) = missing.filter(|_| partition.replicas.len() == 1 && !partition.awaits_disk()) {
        partition.awaited_disk = disk;
    }
}

/// What the broker may have lost since its previous registration. The controller does not know which log
/// directory held which replica, so a missing directory counts against them all.
fn loss_since(previous: Option<&Broker>, request: &BrokerRegistrationRequest) -> DataLoss {
    match previous.filter(|previous| previous.disks.iter().all(|disk| request.log_dirs.contains(disk))) {
        Some(previous) if previous.epoch == request.previous_broker_epoch => DataLoss::Nothing,
        Some(_) => DataLoss::Tail,
        None => DataLoss::Everything,
    }
}

fn check_cluster(image: &Image, request: &BrokerRegistrationRequest) -> Result<(), ApiError> {
    let ours = image.cluster_id();
    let theirs = &request.cluster_id;
    if ours != theirs {
        let message = format!("The broker belongs to cluster {theirs:?}, but the controller to {ours:?}.");
        return Err(ApiError::new(ErrorCode::InconsistentClusterId, message));
    }
    Ok(())
}

/// Returns the broker's highest metadata version. A broker that names none supports only the first.
fn check_versions(image: &Image, request: &BrokerRegistrationRequest) -> Result<i16, ApiError> {
    let feature = request.features.iter().find(|feature| feature.name == METADATA_VERSION);
    let (min, max) =
        feature.map_or((1, 1), |feature| (feature.min_supported_version, feature.max_supported_version));
    let level = image.metadata_version();
    if !(min..=max).contains(&level) {
        let message =
            format!("The cluster is at {METADATA_VERSION} {level}, but the broker has {min} to {max}.");
        return Err(ApiError::new(ErrorCode::UnsupportedVersion, message));
    }
    Ok(max)
}

/// The id that the broker asks for, or that its disks already have, or a free one.
fn identify(decision: &Decision<'_>, request: &BrokerRegistrationRequest) -> Result<BrokerId, ApiError> {
    let invalid = |message: String| Err(ApiError::new(ErrorCode::InvalidRegistration, message));
    if let Some(disk) = repeated(&request.log_dirs).first() {
        return invalid(format!("The directory {disk} is named more than once."));
    }
    let disks: BTreeSet<_> = request.log_dirs.iter().collect();
    let mut owners =
        decision.image().brokers().filter(|broker| broker.disks.iter().any(|disk| disks.contains(disk)));
    let id = match request.broker_id {
        ANY_ID if disks.is_empty() => return invalid("A broker with no id needs a directory.".into()),
        ANY_ID => owners.next().map_or_else(|| free_id(decision), |owner| owner.id),
        id @ 0.. => id,
        id => return invalid(format!("{id} is not a broker's id.")),
    };
    match owners.find(|owner| owner.id != id) {
        Some(owner) => invalid(format!("Broker {id} has a directory that belongs to broker {}.", owner.id)),
        None => Ok(id),
    }
}

/// The lowest unused id. An unregistered id is still in use while replicas or configs name it.
fn free_id(decision: &Decision<'_>) -> BrokerId {
    let image = decision.image();
    let replicas =
        image.topics().flat_map(|topic| &topic.partitions).flat_map(|partition| &partition.replicas);
    let mut taken: BTreeSet<_> = image.brokers().map(|broker| broker.id).collect();
    taken.extend(replicas);
    taken.insert(decision.config.node_id);
    taken.extend(decision.config.quorum.voters.iter().map(|(id, _)| id));
    let mut id = FIRST_FREE_ID;
    while taken.contains(&id) || !image.broker_configs(Some(id)).is_empty() {
        id += 1;
    }
    id
}

/// The broker's replicas stay assigned, for a replacement to take over or a reassignment to move.
impl Command for UnregisterBrokerRequest {
    type Reply = Result<(), ApiError>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        let id = self.broker_id;
        let config = decision.config;
        let before = decision.image().clone();
        if before.broker(id).is_none() {
            let message = format!("Broker {id} is not registered.");
            return Ok(Err(ApiError::new(ErrorCode::BrokerIdNotRegistered, message)));
        }
        info!("unregistering broker {id}");
        decision.record(Record::RemoveBroker(RemoveBrokerRecord { id }));
        decision.change_partitions(|changes, _| {
            changes.remove_from_isr(id, DataLoss::Everything);
            changes.apply_policy_changes(config, &before);
        });
        Ok(Ok(()))
    }
}
