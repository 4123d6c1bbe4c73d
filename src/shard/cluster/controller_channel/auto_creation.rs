//! Makes topics on first use, the coordinators' among them. Kafka's `AutoTopicCreationManager`.

use tracing::warn;

use super::{ControllerChannel, IMPLICIT_REQUEST_TIMEOUT};
use crate::config::{BrokerConfig, CoordinatorLog};
use crate::metadata::{Image, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};

use crate::wire::messages::create_topics::{
    CreatableTopic, CreatableTopicConfig, CreatableTopicResult, CreateTopicsRequest,
};
use crate::wire::{ErrorCode, Str};

impl ControllerChannel {
    /// Tries to create topics with the default settings. Afterwards, the image shows which of them exist.
    pub async fn auto_create_topics(&self, names: Vec<Str>) {
        let topics =
            names.iter().map(|name| creatable_topic(name, &self.core.config, &self.core.image())).collect();
        let deadline = self.core.runtime.now() + IMPLICIT_REQUEST_TIMEOUT;
        let timeout_ms = IMPLICIT_REQUEST_TIMEOUT.as_millis() as i32;
        let request = CreateTopicsRequest { topics, timeout_ms, validate_only: false };
        let results = match self.call(request, IMPLICIT_REQUEST_TIMEOUT).await {
            Ok(response) => response.topics,
            Err(error) => return warn!("cannot make topics on first use: {error}"),
        };
        let exists = |result: &CreatableTopicResult| {
            matches!(result.error_code, ErrorCode::None | ErrorCode::TopicAlreadyExists)
        };
        let (created, refused): (Vec<_>, Vec<_>) = results.into_iter().partition(exists);
        if let Some(CreatableTopicResult { name, error_message, .. }) = refused.first() {
            warn!(
                "cannot make the topic {name:?} on first use: {}",
                error_message.as_deref().unwrap_or_default()
            );
        }
        let arrival = async {
            self.quorum
                .await_image(|image| created.iter().all(|topic| image.topic(&topic.name).is_some()))
                .await;
            let index = self.core.image().index();
            self.quorum.await_index(index).await;
        };
        self.core.runtime.before(deadline, arrival).await;
    }

    /// Creates an internal topic if it is missing. Afterwards, the image shows whether that worked.
    pub async fn ensure_topic(&self, name: &'static str) {
        if self.core.image().topic(name).is_none() {
            self.auto_create_topics(vec![Str::new_static(name)]).await;
        }
    }
}

fn creatable_topic(name: &Str, config: &BrokerConfig, image: &Image) -> CreatableTopic {
    // With -1, the controller's settings decide what this broker's leave unset.
    internal_topic(name, config, image).unwrap_or_else(|| CreatableTopic {
        name: name.clone(),
        num_partitions: if config.topics.is_num_partitions_set { config.topics.num_partitions } else { -1 },
        replication_factor: if config.topics.is_replication_factor_set {
            config.topics.default_replication_factor
        } else {
            -1
        },
        ..Default::default()
    })
}

/// `None` for any other topic.
fn internal_topic(name: &Str, config: &BrokerConfig, image: &Image) -> Option<CreatableTopic> {
    let (log, more): (_, &[_]) = match &**name {
        OFFSETS_TOPIC => (&config.group.log, &[("compression.type", "producer")]),
        TRANSACTIONS_TOPIC => (
            &config.transaction.log,
            &[("compression.type", "uncompressed"), ("unclean.leader.election.enable", "false")],
        ),
        _ => return None,
    };
    let (replication_factor, min_isr) = replication(log, config, image);
    let segment_bytes = log.segment_bytes.to_string();
    let min_isr = min_isr.map(|count| count.to_string());
    let configs = [("cleanup.policy", "compact"), ("segment.bytes", &segment_bytes)].into_iter();
    let configs = configs
        .chain(min_isr.as_deref().map(|count| ("min.insync.replicas", count)))
        .chain(more.iter().copied());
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

/// The replication factor and `min.insync.replicas` of an internal topic. A node that may be the whole cluster
/// makes do with the brokers that there are. Any other waits until there are enough.
fn replication(log: &CoordinatorLog, config: &BrokerConfig, image: &Image) -> (i16, Option<i32>) {
    let may_be_alone = config.roles.controller && config.quorum.seeds().len() <= 1;
    let brokers = image.brokers().take(log.replication_factor as usize).count() as i16;
    if may_be_alone && !log.is_replication_factor_set && brokers < log.replication_factor {
        (brokers, log.min_insync_replicas.map(|_| 1))
    } else {
        (log.replication_factor, log.min_insync_replicas)
    }
}
