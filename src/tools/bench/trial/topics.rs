//! The topics of one run. Their names are random, so a run touches nothing that was there before.

use std::time::Duration;

use crate::client::{Cluster, ClusterError, ClusterMetadata, NewTopic, OffsetSpec};
use crate::config::Overrides;
use crate::tools::bench::generator::Flag;
use crate::tools::bench::report::say;
use crate::tools::bench::workload::{Acks, Workload, default_replication_factor};
use crate::wire::{ErrorCode, Str};

const START_TIMEOUT: Duration = Duration::from_secs(180);
const RETRY: Duration = Duration::from_millis(50);

pub struct Topics<'a> {
    cluster: &'a Cluster,
    workload: &'a Workload,
    replicas: i16,
    /// The topics that may have been created.
    names: Vec<Str>,
}

impl<'a> Topics<'a> {
    pub fn new(cluster: &'a Cluster, workload: &'a Workload, brokers: usize) -> Self {
        let replicas = workload.replication_factor.unwrap_or(default_replication_factor(brokers));
        Self { cluster, workload, replicas, names: Vec::new() }
    }

    /// Waits until every partition serves. `None` if that was interrupted.
    pub async fn create(&mut self, interrupted: &Flag) -> Result<Option<ClusterMetadata>, ClusterError> {
        let runtime = &self.cluster.runtime;
        let workload = self.workload;
        let prefix = format!("millrace-bench-{:012x}", runtime.random() >> 16);
        for index in (0..workload.topics).take_while(|_| !interrupted.is_raised()) {
            self.create_one(format!("{prefix}-{index}").into()).await?;
        }
        let deadline = runtime.now() + START_TIMEOUT;
        while !interrupted.is_raised() {
            match self.serving().await {
                Err(error) if error.is_retriable() && runtime.now() < deadline => runtime.sleep(RETRY).await,
                outcome => return outcome.map(Some),
            }
        }
        Ok(None)
    }

    /// A failure is only printed, so that the run's figures are not lost to an error.
    pub async fn remove(self) {
        if let Some(first) = self.names.first()
            && let Err(error) = self.cluster.delete_topics(&self.names).await
        {
            say(format_args!("millrace: the topics {}* are left: {error}", first.trim_end_matches('0')));
        }
    }

    /// What an acknowledgement promises.
    pub async fn durability(&self, metadata: &ClusterMetadata) -> String {
        let topic = &metadata.topics[0];
        let id = topic.leader(0);
        let acks = self.workload.acks;
        let Ok(leader) = metadata.endpoint(id) else { return durability(acks, topic.replicas, None) };
        let mut settings = self.cluster.topic_settings(leader, &topic.name).await.ok();
        if let Some(settings) = &mut settings {
            settings.extend(self.cluster.broker_settings(leader, id).await.unwrap_or_default());
        }
        durability(acks, topic.replicas, settings.as_ref())
    }

    async fn create_one(&mut self, name: Str) -> Result<(), ClusterError> {
        let partitions = self.workload.partitions as i32;
        let settings = &self.workload.topic_settings;
        let topic = NewTopic { name: &name, partitions, replicas: self.replicas, settings };
        let outcome = self.cluster.create_topic(&topic).await;
        if !matches!(outcome, Err(ClusterError::Refused { code, .. }) if code != ErrorCode::RequestTimedOut) {
            self.names.push(name);
        }
        outcome
    }

    async fn serving(&self) -> Result<ClusterMetadata, ClusterError> {
        let metadata = self.cluster.metadata(&self.names).await?;
        for topic in &metadata.topics {
            let partitions = 0..self.workload.partitions;
            self.cluster.offsets(&metadata, topic, partitions, OffsetSpec::Latest).await?;
        }
        Ok(metadata)
    }
}

fn durability(acks: Acks, replicas: usize, settings: Option<&Overrides>) -> String {
    let number = |key: &str| settings?.get(key)?.parse::<i64>().ok();
    let copies = match (replicas, number("min.insync.replicas")) {
        (1, _) => "1 replica".into(),
        (_, Some(least)) if acks == Acks::All => format!("{replicas} replicas, at least {least} in sync"),
        _ => format!("{replicas} replicas"),
    };
    let syncs_alone = settings
        .and_then(|settings| settings.get("millrace.sync.lone.replica"))
        .is_some_and(|value| value == "true");
    let syncs = match (number("flush.messages"), number("flush.ms")) {
        _ if syncs_alone && replicas == 1 && acks == Acks::All => "fsync before each acknowledgement".into(),
        (Some(1), _) => "fsync before each acknowledgement".into(),
        (Some(records), _) if records < i64::MAX => format!("fsync every {records} records"),
        (_, Some(ms)) if ms < i64::MAX => format!("fsync in the background, every {ms} ms"),
        (Some(_), _) => "no fsync before an acknowledgement".into(),
        (None, _) => "the broker does not say when it syncs".into(),
    };
    format!("acks={acks}, {copies}, {syncs}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durability_is_told_from_the_topics_settings() {
        let told = |acks, replicas, messages: &str| {
            let settings = [("min.insync.replicas", "2"), ("flush.messages", messages)];
            durability(acks, replicas, Some(&settings.map(|(key, value)| (key.into(), value.into())).into()))
        };
        assert_eq!(
            told(Acks::All, 3, "9223372036854775807"),
            "acks=all, 3 replicas, at least 2 in sync, no fsync before an acknowledgement"
        );
        assert_eq!(told(Acks::Leader, 3, "1"), "acks=1, 3 replicas, fsync before each acknowledgement");
        assert_eq!(
            durability(Acks::None, 1, None),
            "acks=0, 1 replica, the broker does not say when it syncs"
        );
    }
}
