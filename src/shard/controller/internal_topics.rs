//! Makes the coordinators' topics, and has them grow with the cluster.

use std::rc::Rc;
use std::time::Duration;

use crate::config::{BrokerConfig, CoordinatorLog};
use crate::controller::GrowInternalTopics;
use crate::metadata::{Image, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::shard::{FIRST_CORE, Shard};
use crate::wire::Str;
use crate::wire::messages::create_topics::{CreatableTopic, CreatableTopicConfig};

/// Bounds the tries while this controller cannot write, or another is the active one.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

impl Shard {
    pub(in crate::shard) async fn grow_internal_topics(self: Rc<Self>) {
        loop {
            self.await_image(|image| GrowInternalTopics::is_due(&self.config, image)).await;
            if self.is_active_controller() {
                self.tell(FIRST_CORE, GrowInternalTopics);
            }
            self.runtime.sleep(LOOK_AGAIN_AFTER).await;
        }
    }
}

/// `None` for any other topic.
pub(super) fn to_create(name: &Str, config: &BrokerConfig, image: &Image) -> Option<CreatableTopic> {
    let (log, more): (_, &[_]) = match &**name {
        OFFSETS_TOPIC => (&config.group.log, &[("compression.type", "producer")]),
        TRANSACTIONS_TOPIC => (
            &config.transaction.log,
            &[("compression.type", "uncompressed"), ("unclean.leader.election.enable", "false")],
        ),
        _ => return None,
    };
    let (replication_factor, min_isr) = replication(log, config, image);
    let (segment_bytes, min_isr) = (log.segment_bytes.to_string(), min_isr.map(|it| it.to_string()));
    let configs = [("cleanup.policy", "compact"), ("segment.bytes", &segment_bytes)].into_iter();
    let configs =
        configs.chain(min_isr.as_deref().map(|it| ("min.insync.replicas", it))).chain(more.iter().copied());
    Some(CreatableTopic {
        name: name.clone(),
        num_partitions: log.partitions,
        replication_factor,
        assignments: Vec::new(),
        configs: configs
            .map(|(name, value)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) })
            .collect(),
    })
}

/// A node that may be the whole cluster makes do with the brokers that there are. Any other waits for enough.
fn replication(log: &CoordinatorLog, config: &BrokerConfig, image: &Image) -> (i16, Option<i32>) {
    let may_be_alone = config.roles.controller && config.quorum.seeds().len() <= 1;
    let brokers = image.brokers().take(log.replication_factor as usize).count() as i16;
    if may_be_alone && !log.is_replication_factor_set && brokers < log.replication_factor {
        (brokers, log.min_insync_replicas.map(|_| 1))
    } else {
        (log.replication_factor, log.min_insync_replicas)
    }
}
