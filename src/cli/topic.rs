//! `millrace topic`. Kafka's counterpart is `TopicCommand`.

use std::process::ExitCode;

use serde_json::json;

use super::Outcome;
use super::connect::{Connect, pair};
use super::output::{Output, Table};
use crate::client::{
    Cluster, ClusterError, ClusterMetadata, ConfigResourceType, NewTopic, OffsetSpec, TopicPartition,
};
use crate::wire::{ErrorCode, Str};

/// Lists, describes, creates, alters and deletes topics.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action"))]
pub struct Arguments {
    /// Lists the topics, which is the default
    #[arg(long, group = "action")]
    list: bool,
    /// Shows each partition's replicas and offsets, and the settings that are not defaults
    #[arg(long, group = "action")]
    describe: bool,
    /// Makes a topic
    #[arg(long, group = "action", requires = "topics")]
    create: bool,
    /// Adds partitions, or changes settings
    #[arg(long, group = "action", requires = "topics")]
    alter: bool,
    /// Removes a topic, with its records
    #[arg(long, group = "action", requires = "topics")]
    delete: bool,

    /// A topic's name. It may be repeated
    #[arg(long = "topic", value_name = "NAME")]
    topics: Vec<Str>,
    /// [default: the cluster's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the cluster's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A setting of the topic. It may be repeated
    #[arg(long = "config", value_name = "KEY=VALUE", value_parser = pair)]
    settings: Vec<(String, String)>,
    /// Takes a setting back to its default
    #[arg(long, value_name = "KEY")]
    delete_config: Vec<String>,
    /// With --create, a topic that exists is no error
    #[arg(long)]
    if_not_exists: bool,
    /// With --delete, a missing topic is no error
    #[arg(long)]
    if_exists: bool,
    /// Leaves out the topics of groups and transactions
    #[arg(long)]
    exclude_internal: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connect: Connect,
}

pub fn run(arguments: Arguments) -> Outcome {
    arguments.check()?;
    arguments.connect.load()?.run(async move |cluster| {
        if arguments.create || arguments.alter || arguments.delete {
            for name in &arguments.topics {
                arguments.output.done(&arguments.change(cluster, name).await?)?;
            }
        } else {
            arguments.output.tables(&arguments.show(cluster).await?)?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Arguments {
    fn check(&self) -> Result<(), String> {
        let shapes = self.partitions.is_some() || !self.settings.is_empty();
        let misplaced = [
            (shapes && !self.create && !self.alter, "--partitions and --config need --create or --alter"),
            (self.replication_factor.is_some() && !self.create, "--replication-factor needs --create"),
            (self.if_not_exists && !self.create, "--if-not-exists needs --create"),
            (self.if_exists && !self.delete, "--if-exists needs --delete"),
            (!self.delete_config.is_empty() && !self.alter, "--delete-config needs --alter"),
            (
                self.alter && !shapes && self.delete_config.is_empty(),
                "--alter needs --partitions, --config or --delete-config",
            ),
        ];
        misplaced.into_iter().find(|&(is_so, _)| is_so).map_or(Ok(()), |(_, problem)| Err(problem.into()))
    }

    async fn change(&self, cluster: &Cluster, name: &Str) -> Result<String, ClusterError> {
        let names = std::slice::from_ref(name);
        if self.create {
            let partitions = self.partitions.unwrap_or(-1);
            let replicas = self.replication_factor.unwrap_or(-1);
            let settings = &self.settings.iter().cloned().collect();
            return match cluster.create_topic(&NewTopic { name, partitions, replicas, settings }).await {
                Err(error) if self.if_not_exists && error.code() == Some(ErrorCode::TopicAlreadyExists) => {
                    Ok(format!("Topic {name} exists."))
                }
                outcome => outcome.map(|()| format!("Created topic {name}.")),
            };
        }
        match cluster.metadata(names).await {
            Err(error) if self.if_exists && error.code() == Some(ErrorCode::UnknownTopicOrPartition) => {
                return Ok(format!("There is no topic {name}."));
            }
            outcome => outcome?,
        };
        if self.delete {
            return cluster.delete_topics(names).await.map(|()| format!("Deleted topic {name}."));
        }
        let set = self.settings.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
        let edits = set.chain(self.delete_config.iter().map(|key| (key.clone(), None))).collect();
        cluster.change_settings(ConfigResourceType::Topic, vec![(name.clone(), edits)]).await?;
        if let Some(partitions) = self.partitions {
            cluster.grow_topic(name, partitions).await?;
        }
        Ok(format!("Altered topic {name}."))
    }

    async fn show(&self, cluster: &Cluster) -> Result<Vec<Table>, ClusterError> {
        let metadata = if self.topics.is_empty() {
            cluster.all_metadata().await?
        } else {
            cluster.metadata(&self.topics).await?
        };
        let shown = || metadata.topics.iter().filter(|topic| !(self.exclude_internal && topic.is_internal));
        if !self.describe {
            let rows = shown().map(|topic| json!([*topic.name, topic.leaders.len(), topic.replicas]));
            return Ok(vec![Table::new("topics", &["topic", "partitions", "replication_factor"], rows)]);
        }
        let settings =
            cluster.settings_of_topics(&shown().map(|topic| topic.name.clone()).collect::<Vec<_>>()).await?;
        let settings = settings.iter().flat_map(|(topic, configs)| {
            configs.own.iter().map(move |(key, value)| json!([**topic, key, value]))
        });
        let topic_partitions: Vec<_> = shown().flat_map(|topic| topic.topic_partitions()).collect();
        Ok(vec![
            partitions(cluster, &metadata, topic_partitions).await?,
            Table::new("configs", &["topic", "config", "value"], settings),
        ])
    }
}

async fn partitions(
    cluster: &Cluster,
    metadata: &ClusterMetadata,
    topic_partitions: Vec<TopicPartition>,
) -> Result<Table, ClusterError> {
    let led: Vec<_> = topic_partitions
        .iter()
        .filter(|topic_partition| metadata.leader(topic_partition).is_ok())
        .cloned()
        .collect();
    let starts = cluster.offsets_of(metadata, &led, OffsetSpec::Earliest).await?;
    let ends = cluster.offsets_of(metadata, &led, OffsetSpec::Latest).await?;
    let rows = topic_partitions.iter().filter_map(|topic_partition| {
        let partition =
            metadata.topic(&topic_partition.topic)?.partitions.get(topic_partition.index as usize)?;
        let leader = Some(partition.leader_id).filter(|&id| id >= 0);
        Some(json!([
            *topic_partition.topic,
            topic_partition.index,
            leader,
            *partition.replica_nodes,
            *partition.isr_nodes,
            starts.get(topic_partition),
            ends.get(topic_partition)
        ]))
    });
    Ok(Table::new(
        "partitions",
        &["topic", "partition", "leader", "replicas", "isr", "start_offset", "end_offset"],
        rows,
    ))
}
