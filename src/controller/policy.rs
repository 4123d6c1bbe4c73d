//! The two settings that elections depend on: `min.insync.replicas` and `unclean.leader.election.enable`.

use crate::config::BrokerConfig;
use crate::metadata::{Broker, Configs, Image, Topic};

pub(super) const MIN_ISR: &str = "min.insync.replicas";
pub(super) const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ElectionPolicy {
    /// No leader commits a record with fewer replicas in sync, unless the partition has fewer in all.
    pub min_isr: usize,
    pub allows_unclean: bool,
}

impl ElectionPolicy {
    /// The policy for topics that override neither setting.
    ///
    /// Each leader uses its own broker's minimum. Taking the lowest of them all means that no replica stays
    /// in the ELR while some leader could commit without it.
    pub fn of_cluster(config: &BrokerConfig, image: &Image) -> Self {
        let defaults = image.broker_configs(None);
        let min_isr_of = |broker: &Broker| {
            (min_isr(image.broker_configs(Some(broker.id))).or(min_isr(defaults)))
                .unwrap_or(broker.min_insync_replicas.max(1) as usize)
        };
        Self {
            min_isr: image.brokers().map(min_isr_of).min().unwrap_or(1),
            allows_unclean: config.layers(&Configs::new(), defaults).allows_unclean_elections(),
        }
    }

    pub fn for_topic(self, topic: &Topic) -> Self {
        let unclean = topic.configs.get(UNCLEAN_ELECTION);
        Self {
            min_isr: min_isr(&topic.configs).unwrap_or(self.min_isr),
            allows_unclean: unclean
                .map_or(self.allows_unclean, |value| value.trim().eq_ignore_ascii_case("true")),
        }
    }
}

pub(super) fn min_isr(configs: &Configs) -> Option<usize> {
    configs.get(MIN_ISR)?.trim().parse().ok()
}
