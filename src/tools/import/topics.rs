//! Makes the target's topics match the source's, and finds how far each partition has come.

use super::ImportError::{Refused, Source, Target};
use super::{ImportError, Importer};
use crate::client::{
    ClusterError, ClusterMetadata, ConfigResourceType, NewTopic, OffsetSpec, ResourceConfigs, ResourceEdits,
    TopicMetadata, TopicPartition, by_topic,
};
use crate::config::{IMPORT_SOURCE, Overrides};
use crate::wire::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};

impl Importer {
    pub(super) async fn refresh(&mut self) -> Result<(), ImportError> {
        let mut names = self.options.topics.clone();
        if names.is_empty() {
            let everything = self.source.all_metadata().await.map_err(Source)?.topics.into_iter();
            names = everything.filter(|topic| !topic.is_internal).map(|topic| topic.name).collect();
        }
        let gone: Vec<_> = self
            .source_metadata
            .topics
            .iter()
            .map(|topic| topic.name.clone())
            .filter(|name| names.binary_search(name).is_err())
            .collect();
        gone.iter().for_each(|name| {
            self.warn_once(format!("the source no longer has {name}; its copy stays, closed to writes"))
        });
        if names.is_empty() {
            return Err(Refused("the source has no topics, or none that this user may describe".into()));
        }
        self.source_metadata = self.source.metadata(&names).await.map_err(Source)?;
        let settings = self.source.settings_of_topics(&names).await.map_err(Source)?;
        let is_compacted = |configs: &ResourceConfigs| {
            configs.in_force.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"))
        };
        self.compacted.extend(
            settings.iter().filter(|(_, configs)| is_compacted(configs)).map(|(name, _)| name.clone()),
        );

        self.make_topics().await?;
        self.target_metadata = self.target.metadata(&names).await.map_err(Target)?;
        self.copy_settings(&names, &settings).await?;
        self.find_positions().await
    }

    pub(super) fn source_id(&self, topic: &str) -> String {
        format!("{}/{}", self.source_metadata.cluster_id, self.source_metadata.topic_id(topic))
    }

    /// Checks every topic before it creates any.
    async fn make_topics(&self) -> Result<(), ImportError> {
        let existing = self.target.all_metadata().await.map_err(Target)?;
        let shared: Vec<_> = self
            .source_metadata
            .topics
            .iter()
            .filter_map(|theirs| Some((theirs, existing.topic(&theirs.name)?)))
            .collect();
        let names: Vec<_> = shared.iter().map(|(theirs, _)| theirs.name.clone()).collect();
        let settings = self.target.settings_of_topics(&names).await.map_err(Target)?;
        for (theirs, ours) in shared {
            self.check_existing(theirs, ours, &existing, settings[&ours.name].own.get(IMPORT_SOURCE)).await?;
        }
        for TopicMetadata { name, leaders, replicas, .. } in &self.source_metadata.topics {
            let partitions = leaders.len() as i32;
            let made = match existing.topic(name) {
                Some(ours) if ours.leaders.len() == leaders.len() => Ok(()),
                Some(_) => self.target.grow_topic(name, partitions).await,
                None => {
                    let replicas = self
                        .options
                        .replication_factor
                        .unwrap_or(existing.brokers.len().min(*replicas) as i16);
                    let settings = Overrides::from([(IMPORT_SOURCE.into(), self.source_id(name))]);
                    self.target
                        .create_topic(&NewTopic { name, partitions, replicas, settings: &settings })
                        .await
                }
            };
            made.map_err(Target)?;
        }
        Ok(())
    }

    async fn check_existing(
        &self,
        theirs: &TopicMetadata,
        ours: &TopicMetadata,
        metadata: &ClusterMetadata,
        source_id: Option<&String>,
    ) -> Result<(), ImportError> {
        let ends = async || {
            self.target
                .offsets_of(metadata, &Vec::from_iter(ours.topic_partitions()), OffsetSpec::Latest)
                .await
                .map_err(Target)
        };
        let problem = match source_id {
            Some(source_id) if *source_id != self.source_id(&ours.name) => {
                format!("holds an import of another topic, {source_id}")
            }
            None if ends().await?.values().any(|&end| end > 0) => {
                "holds other data, or has been cut over already".into()
            }
            _ if ours.leaders.len() > theirs.leaders.len() => "has more partitions than the source's".into(),
            _ => return Ok(()),
        };
        Err(Refused(format!(
            "the target's topic {} {problem}; delete it, or leave it out by naming the others with --topic",
            ours.name
        )))
    }

    async fn find_positions(&mut self) -> Result<(), ImportError> {
        let topic_partitions: Vec<_> = self.source_metadata.topic_partitions().collect();
        let ours = async |position| {
            self.target.offsets_of(&self.target_metadata, &topic_partitions, position).await.map_err(Target)
        };
        let theirs = async |position| {
            self.source.offsets_of(&self.source_metadata, &topic_partitions, position).await.map_err(Source)
        };
        let our_starts = ours(OffsetSpec::Earliest).await?;
        let our_ends = ours(OffsetSpec::Latest).await?;
        let starts = theirs(OffsetSpec::Earliest).await?;
        let stable = theirs(OffsetSpec::LastStable).await?;
        let ends = theirs(OffsetSpec::Latest).await?;

        self.progress.retain(|topic_partition, _| ends.contains_key(topic_partition));
        let mut deletions = Vec::new();
        for topic_partition in &topic_partitions {
            let progress = self.progress.entry(topic_partition.clone()).or_default();
            let copied = our_ends[topic_partition];
            let end = ends[topic_partition];
            if copied > end {
                return Err(Refused(format!(
                    "{topic_partition} ends at {end} on the source, but at {copied} on the target; delete the copy, and import it again"
                )));
            }
            if progress.source_end != end {
                self.last_change = self.source.runtime.now();
            }
            (progress.source_start, progress.source_stable, progress.source_end, progress.copied) =
                (starts[topic_partition], stable[topic_partition], end, copied);
            progress.shared_start = progress.source_start.max(our_starts[topic_partition]);
            progress.verified = progress.verified.max(progress.shared_start).min(copied);
            progress.dropped.forget_before(progress.shared_start);
            deletions.extend(
                Some((topic_partition, progress.source_start.min(copied)))
                    .filter(|&(_, start)| start > our_starts[topic_partition]),
            );
        }
        self.delete_before(deletions).await.map_err(Target)
    }

    async fn delete_before(&self, starts: Vec<(&TopicPartition, i64)>) -> Result<(), ClusterError> {
        let partitions = starts.into_iter().map(|(topic_partition, offset)| {
            (topic_partition, DeleteRecordsPartition { partition_index: topic_partition.index, offset })
        });
        for (leader, led) in self.target_metadata.by_leader(partitions)? {
            let topics =
                by_topic(led).map(|(name, partitions)| DeleteRecordsTopic { name, partitions }).collect();
            for topic in self
                .target
                .ask(leader, &DeleteRecordsRequest { topics, timeout_ms: super::copy::TIMEOUT_MS })
                .await?
                .topics
            {
                let action = || format!("delete the records of {} that the source no longer has", topic.name);
                topic
                    .partitions
                    .iter()
                    .try_for_each(|result| ClusterError::check(result.error_code, None, action))?;
            }
        }
        Ok(())
    }

    /// The cut-over itself, for all the topics in one step.
    pub(super) async fn open_topics(&self) -> Result<(), ImportError> {
        let changes: Vec<ResourceEdits> = self
            .target_metadata
            .topics
            .iter()
            .map(|topic| (topic.name.clone(), vec![(IMPORT_SOURCE.into(), None)]))
            .collect();
        self.target
            .retrying(async || self.target.change_settings(ConfigResourceType::Topic, changes.clone()).await)
            .await
            .map_err(Target)
    }

    pub(super) async fn check_source_is_unchanged(&self) -> Result<(), ImportError> {
        let look = async || {
            let topic_partitions = Vec::from_iter(self.source_metadata.topic_partitions());
            Ok((
                self.source.offsets_of(&self.source_metadata, &topic_partitions, OffsetSpec::Latest).await?,
                self.find_live_client().await?,
            ))
        };
        let (ends, client) = self.source.retrying(look).await.map_err(|error| {
            Refused(format!("the topics are open, but the last look at the source failed: {error}"))
        })?;
        match self
            .progress
            .iter()
            .find(|(topic_partition, progress)| ends.get(topic_partition) != Some(&progress.copied))
        {
            Some((topic_partition, progress)) => Err(Refused(format!(
                "the topics are open, but a client wrote to the source meanwhile: {topic_partition} has records from offset {} on that were not copied",
                progress.copied
            ))),
            None => {
                client.map_or(Ok(()), |client| Err(Refused(format!("the topics are open, but {client}"))))
            }
        }
    }
}
