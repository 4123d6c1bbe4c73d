//! Hands each new metadata image to this core's services, in order. Kafka's `BrokerMetadataPublisher` (KIP-631).

use std::rc::Rc;

use super::access::AccessControl;
use super::balancer::Balancer;
use super::cluster::InstallImage;
use super::coordinators::Coordinators;
use super::core::{Core, FIRST_CORE, Handler, Responder};
use super::fetch::FetchManager;
use super::fetcher::ReplicaFetcherManager;
use super::log_dirs::LogManager;
use super::replicas::ReplicaManager;
use crate::metadata::Image;

pub struct MetadataPublisher {
    pub core: Rc<Core>,
    pub access: Rc<AccessControl>,
    pub replicas: Rc<ReplicaManager>,
    pub log_dirs: Rc<LogManager>,
    pub fetcher: Rc<ReplicaFetcherManager>,
    pub fetch: Rc<FetchManager>,
    pub balancer: Rc<Balancer>,
    pub coordinators: Rc<Coordinators>,
}

impl Handler<InstallImage> for MetadataPublisher {
    fn handle(self: &Rc<Self>, InstallImage { metadata, buckets }: InstallImage, reply: Responder<()>) {
        self.balancer.cancel_handover();
        let before = self.core.install(metadata);
        if self.access.apply_image(&before.image) {
            self.fetch.reauthorize();
        }
        self.core.quotas.install(self.core.image().client_quotas(), buckets);
        // An image without this process's registration is stale, or speaks of another broker that has its id.
        if self.core.broker_epoch().is_some() {
            self.apply_to_partitions(before.broker_epoch.map(|_| &*before.image));
        }
        reply.send(());
    }
}

impl MetadataPublisher {
    /// `applied` is the image that the partitions match, if any.
    fn apply_to_partitions(&self, applied: Option<&Image>) {
        self.log_dirs.remove_partitions(self.replicas.remove_unassigned(applied));
        if self.core.id == FIRST_CORE {
            self.set_throttle_rates();
        }
        let empty = Image::default();
        let applied = applied.unwrap_or(&empty);
        self.log_dirs.open_partitions(self.replicas.apply_delta(applied));
        self.fetcher.resume_if_unfenced(applied);
        self.coordinators.apply_image();
    }

    fn set_throttle_rates(&self) {
        let rates = self.core.layers(&self.core.image()).throttled_rates();
        let throttles = self.core.throttles();
        throttles.leader.set_rate(rates.leader);
        throttles.moves.set_rate(rates.moves);
        throttles.follower.set_rate(rates.follower);
    }
}
