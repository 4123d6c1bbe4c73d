//! Adds replicas to internal topics that were created when the cluster had fewer brokers than their
//! configured replication factor.
//!
//! Kafka has no counterpart: it does not create these topics until it has enough brokers.

use tracing::info;

use super::configs::{AlterConfigOp, AlterConfigs, ConfigChange, ConfigResource};
use super::decision::{ApiError, Command, Decision};
use super::policy::{MIN_ISR, min_isr};
use super::reassignments::set_target_replicas;
use crate::config::{BrokerConfig, CoordinatorLog, is_broker_cordoned};
use crate::metadata::{Broker, Image, OFFSETS_TOPIC, Replicas, TRANSACTIONS_TOPIC, Topic};

pub struct GrowInternalTopics;

enum GrowthStep {
    AddReplicas {
        factor: usize,
    },
    /// This step comes last, since a higher minimum would fail writes while the new replicas catch up.
    RaiseMinIsr(i32),
}

impl GrowInternalTopics {
    pub fn is_due(config: &BrokerConfig, image: &Image) -> bool {
        steps(config, image).next().is_some()
    }
}

impl Command for GrowInternalTopics {
    type Reply = ();

    fn decide(self, decision: &mut Decision<'_>) -> Result<(), ApiError> {
        let image = decision.image().clone();
        for (topic, step) in steps(decision.config, &image) {
            match step {
                GrowthStep::AddReplicas { factor } => add_replicas(decision, topic, factor),
                GrowthStep::RaiseMinIsr(min_isr) => {
                    let edits = vec![(MIN_ISR.into(), AlterConfigOp::Set(min_isr.to_string().into()))];
                    let resource = ConfigResource::Topic(topic.name.clone());
                    let changes = vec![ConfigChange { resource, incremental: true, edits }];
                    AlterConfigs { changes, validate_only: false }.decide(decision)?;
                }
            }
        }
        Ok(())
    }
}

fn steps<'a>(config: &'a BrokerConfig, image: &'a Image) -> impl Iterator<Item = (&'a Topic, GrowthStep)> {
    let logs = [(OFFSETS_TOPIC, &config.group.log), (TRANSACTIONS_TOPIC, &config.transaction.log)];
    // On a node that is only a controller, the default replication factor may not be what the brokers are
    // configured with.
    let known = logs.into_iter().filter(|(_, log)| config.roles.broker || log.is_replication_factor_set);
    known.filter_map(|(name, log)| {
        let topic = image.topic(name)?;
        Some((&**topic, next_step(image, topic, log)?))
    })
}

fn next_step(image: &Image, topic: &Topic, log: &CoordinatorLog) -> Option<GrowthStep> {
    if topic.partitions.iter().any(|partition| partition.is_reassigning()) {
        return None;
    }
    let wanted = log.replication_factor as usize;
    let factor = wanted.min(hosts(image).count());
    // If only some partitions have too few replicas, an operator is reassigning them.
    if topic.partitions.iter().all(|partition| partition.replicas.len() < factor) {
        return Some(GrowthStep::AddReplicas { factor });
    }
    let raised =
        log.min_insync_replicas.filter(|&wanted| wanted > 1 && min_isr(&topic.configs) == Some(1))?;
    let has_one_to_spare = topic.partitions.iter().all(|partition| partition.isr.len() > raised as usize);
    has_one_to_spare.then_some(GrowthStep::RaiseMinIsr(raised))
}

fn hosts(image: &Image) -> impl Iterator<Item = &Broker> {
    image
        .brokers()
        .filter(|broker| broker.is_usable() && !is_broker_cordoned(image.broker_configs(Some(broker.id))))
}

fn add_replicas(decision: &mut Decision<'_>, topic: &Topic, factor: usize) {
    info!("giving {} {factor} replicas, now that there are brokers for them", topic.name);
    decision.change_partitions(|changes, image| {
        let mut hosts: Vec<_> = hosts(image).collect();
        for (id, partition) in topic.iter() {
            let mut target = partition.replicas.to_vec();
            // Each partition starts its search at another broker.
            hosts.rotate_left(1);
            while target.len() < factor {
                let rack_mates = |host: &&&Broker| {
                    target
                        .iter()
                        .filter(|&&id| image.broker(id).is_some_and(|broker| broker.rack == host.rack))
                        .count()
                };
                let free = hosts.iter().filter(|host| !target.contains(&host.id));
                let Some(host) = free.min_by_key(rack_mates) else { break };
                target.push(host.id);
            }
            changes
                .edit(topic, id.index, |builder| set_target_replicas(builder, Replicas::from(&target[..])));
        }
    });
}
