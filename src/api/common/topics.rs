//! What the APIs that describe and change topics have in common.

use std::collections::BTreeSet;

use crate::api::RequestContext;
use crate::controller::{ApiError, check_topic_name};
use crate::metadata::{Broker, BrokerId, Endpoint, Image, Partition};
use crate::wire::ErrorCode;

/// The error for a name that no topic has.
pub fn missing_topic_error(name: &str) -> ErrorCode {
    check_topic_name(name).map_or_else(|refusal| refusal.code, |()| ErrorCode::UnknownTopicOrPartition)
}

/// The brokers that the clients of one listener are told of.
pub fn live_brokers<'a>(
    image: &'a Image,
    listener: &'a str,
) -> impl Iterator<Item = (&'a Broker, &'a Endpoint)> {
    image.brokers_on(listener).filter(|(broker, _)| !broker.is_fenced)
}

/// The broker to report as the controller. Clients send admin requests there, and any live broker can forward
/// those.
pub fn admin_broker(context: &RequestContext, image: &Image) -> BrokerId {
    let live = live_brokers(image, &context.listener).map(|(broker, _)| broker);
    let best = live.min_by_key(|broker| (broker.is_stopping, broker.id != context.shard.core.config.node_id));
    best.map_or(-1, |broker| broker.id)
}

/// A partition's leader and offline replicas, as the clients of one listener see them.
pub struct PartitionAvailability {
    pub leader: Result<BrokerId, ErrorCode>,
    pub offline_replicas: Vec<BrokerId>,
}

impl PartitionAvailability {
    pub fn new(image: &Image, listener: &str, partition: &Partition) -> Self {
        let listens = |id| {
            image
                .broker(id)
                .filter(|broker| !broker.is_fenced)
                .map(|broker| broker.endpoint(listener).is_some())
        };
        let leader = match listens(partition.leader) {
            Some(true) => Ok(partition.leader),
            Some(false) => Err(ErrorCode::ListenerNotFound),
            None => Err(ErrorCode::LeaderNotAvailable),
        };
        let is_offline = |id: &BrokerId| listens(*id) != Some(true) || partition.offline.contains(id);
        let offline_replicas = partition.replicas.iter().copied().filter(is_offline).collect();
        Self { leader, offline_replicas }
    }
}

/// Pairs each item of a controller command with its result. An item that the request repeats is answered
/// once.
pub fn outcomes<K: Ord + Clone, T: Clone>(
    keys: Vec<K>,
    reply: Result<Vec<Result<T, ApiError>>, ApiError>,
) -> impl Iterator<Item = (K, Result<T, ApiError>)> {
    let results = reply.unwrap_or_else(|refusal| vec![Err(refusal); keys.len()]);
    debug_assert_eq!(results.len(), keys.len(), "the controller answers each item");
    let mut answered = BTreeSet::new();
    keys.into_iter().zip(results).filter(move |(key, _)| answered.insert(key.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::{NO_LEADER, Record};

    /// Brokers 1 and 2 serve, 3 is fenced, 4 lacks the listener, and 5 is not registered.
    fn image() -> Image {
        let mut image = Image::default();
        for (id, listener) in [(1, "IN"), (2, "IN"), (3, "IN"), (4, "OUT")] {
            let endpoints = vec![Endpoint { listener: listener.into(), ..Default::default() }];
            image
                .replay(&Record::Broker(Broker { id, endpoints, is_fenced: id == 3, ..Default::default() }))
                .unwrap();
        }
        image
    }

    #[test]
    fn clients_are_told_only_of_brokers_that_they_can_use() {
        assert!(live_brokers(&image(), "IN").map(|(broker, _)| broker.id).eq([1, 2]));
    }

    #[test]
    fn a_replica_is_offline_if_its_broker_or_its_disk_is_out_of_reach() {
        let reach = |leader| {
            let (replicas, offline) = ([1, 2, 3, 4, 5].into(), [2].into());
            PartitionAvailability::new(
                &image(),
                "IN",
                &Partition { leader, replicas, offline, ..Default::default() },
            )
        };
        assert_eq!(reach(1).offline_replicas, [2, 3, 4, 5]);
        let expected = [Ok(1), Err(ErrorCode::ListenerNotFound), Err(ErrorCode::LeaderNotAvailable)];
        assert_eq!([1, 4, NO_LEADER].map(|leader| reach(leader).leader), expected);
    }
}
