//! Makes the target's topics match the source's, and finds how far each partition has come.

use super::ImportError::{Refused, Source, Target};
use super::{Import, ImportError};
use crate::client::{
    Change, ClusterError, Layout, NewTopic, Owner, Place, Position, Settings, TopicLayout, by_topic,
};
use crate::config::{IMPORT_SOURCE, Overrides};
use crate::wire::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};

impl Import {
    pub(super) async fn survey(&mut self) -> Result<(), ImportError> {
        let mut names = self.options.topics.clone();
        if names.is_empty() {
            let everything = self.source.whole_layout().await.map_err(Source)?.topics.into_iter();
            names = everything.filter(|topic| !topic.is_internal).map(|topic| topic.name).collect();
        }
        let gone: Vec<_> = self
            .theirs
            .topics
            .iter()
            .map(|topic| topic.name.clone())
            .filter(|name| names.binary_search(name).is_err())
            .collect();
        gone.iter().for_each(|name| {
            self.warn_once(format!("the source no longer has {name}; its copy stays, closed to writes"))
        });
        if names.is_empty() {
            return Err(Refused("the source has no topics, or none that this login may describe".into()));
        }
        self.theirs = self.source.layout(&names).await.map_err(Source)?;
        let settings = self.source.settings_of_topics(&names).await.map_err(Source)?;
        let is_compacted = |it: &Settings| {
            it.in_force.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"))
        };
        self.compacted
            .extend(settings.iter().filter(|(_, it)| is_compacted(it)).map(|(name, _)| name.clone()));

        self.make_topics().await?;
        self.ours = self.target.layout(&names).await.map_err(Target)?;
        self.copy_settings(&names, &settings).await?;
        self.find_positions().await
    }

    pub(super) fn stamp(&self, topic: &str) -> String {
        format!("{}/{}", self.theirs.cluster_id, self.theirs.topic_id(topic))
    }

    /// All are checked before any is made.
    async fn make_topics(&self) -> Result<(), ImportError> {
        let existing = self.target.whole_layout().await.map_err(Target)?;
        let shared: Vec<_> = self
            .theirs
            .topics
            .iter()
            .filter_map(|theirs| Some((theirs, existing.topic(&theirs.name)?)))
            .collect();
        let names: Vec<_> = shared.iter().map(|(theirs, _)| theirs.name.clone()).collect();
        let settings = self.target.settings_of_topics(&names).await.map_err(Target)?;
        for (theirs, ours) in shared {
            self.check_existing(theirs, ours, &existing, settings[&ours.name].own.get(IMPORT_SOURCE)).await?;
        }
        for TopicLayout { name, leaders, replicas, .. } in &self.theirs.topics {
            let partitions = leaders.len() as i32;
            let made = match existing.topic(name) {
                Some(ours) if ours.leaders.len() == leaders.len() => Ok(()),
                Some(_) => self.target.grow_topic(name, partitions).await,
                None => {
                    let replicas = self
                        .options
                        .replication_factor
                        .unwrap_or(existing.brokers.len().min(*replicas) as i16);
                    let settings = Overrides::from([(IMPORT_SOURCE.into(), self.stamp(name))]);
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
        theirs: &TopicLayout,
        ours: &TopicLayout,
        layout: &Layout,
        stamp: Option<&String>,
    ) -> Result<(), ImportError> {
        let ends = async || {
            self.target
                .offsets_of(layout, &Vec::from_iter(ours.places()), Position::End)
                .await
                .map_err(Target)
        };
        let problem = match stamp {
            Some(stamp) if *stamp != self.stamp(&ours.name) => {
                format!("holds an import of another topic, {stamp}")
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
        let places: Vec<_> = self.theirs.places().collect();
        let ours =
            async |position| self.target.offsets_of(&self.ours, &places, position).await.map_err(Target);
        let theirs =
            async |position| self.source.offsets_of(&self.theirs, &places, position).await.map_err(Source);
        let (our_starts, our_ends) = (ours(Position::Start).await?, ours(Position::End).await?);
        let (starts, stable, ends) = (
            theirs(Position::Start).await?,
            theirs(Position::StableEnd).await?,
            theirs(Position::End).await?,
        );

        self.progress.retain(|place, _| ends.contains_key(place));
        let mut deletions = Vec::new();
        for place in &places {
            let (it, copied, end) =
                (self.progress.entry(place.clone()).or_default(), our_ends[place], ends[place]);
            if copied > end {
                return Err(Refused(format!(
                    "{place} ends at {end} on the source, but at {copied} on the target; delete the copy, and import it again"
                )));
            }
            if it.source_end != end {
                self.last_change = self.source.runtime.now();
            }
            (it.source_start, it.source_stable, it.source_end, it.copied) =
                (starts[place], stable[place], end, copied);
            it.shared_start = it.source_start.max(our_starts[place]);
            it.verified = it.verified.max(it.shared_start).min(copied);
            it.dropped.forget_before(it.shared_start);
            deletions.extend(
                Some((place, it.source_start.min(copied))).filter(|&(_, start)| start > our_starts[place]),
            );
        }
        self.delete_before(deletions).await.map_err(Target)
    }

    async fn delete_before(&self, starts: Vec<(&Place, i64)>) -> Result<(), ClusterError> {
        let partitions = starts
            .into_iter()
            .map(|(place, offset)| (place, DeleteRecordsPartition { partition_index: place.index, offset }));
        for (leader, led) in self.ours.by_leader(partitions)? {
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
                    .try_for_each(|it| ClusterError::check(it.error_code, None, action))?;
            }
        }
        Ok(())
    }

    /// The cut-over itself, for all the topics in one step.
    pub(super) async fn open_topics(&self) -> Result<(), ImportError> {
        let changes: Vec<Change> = self
            .ours
            .topics
            .iter()
            .map(|topic| (topic.name.clone(), vec![(IMPORT_SOURCE.into(), None)]))
            .collect();
        self.target
            .retrying(async || self.target.change_settings(Owner::Topic, changes.clone()).await)
            .await
            .map_err(Target)
    }

    pub(super) async fn check_source_is_unchanged(&self) -> Result<(), ImportError> {
        let look = async || {
            let places = Vec::from_iter(self.theirs.places());
            Ok((
                self.source.offsets_of(&self.theirs, &places, Position::End).await?,
                self.find_live_client().await?,
            ))
        };
        let (ends, client) = self.source.retrying(look).await.map_err(|error| {
            Refused(format!("the topics are open, but the last look at the source failed: {error}"))
        })?;
        match self.progress.iter().find(|(place, it)| ends.get(place) != Some(&it.copied)) {
            Some((place, it)) => Err(Refused(format!(
                "the topics are open, but a client wrote to the source meanwhile: {place} has records from offset {} on that were not copied",
                it.copied
            ))),
            None => client.map_or(Ok(()), |it| Err(Refused(format!("the topics are open, but {it}")))),
        }
    }
}
