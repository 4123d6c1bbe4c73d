//! `millrace group`. Kafka's counterpart is `ConsumerGroupCommand`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::connect::Connect;
use super::output::{Output, Table};
use super::{Failure, Outcome};
use crate::client::{Cluster, ClusterError, CommittedOffsets, OffsetAndMetadata, OffsetSpec, TopicPartition};
use crate::tools::admin::{MemberDescription, members};
use crate::wire::Str;
use crate::wire::messages::delete_groups::DeleteGroupsRequest;

/// Lists consumer groups, shows their lag, moves their offsets and deletes them.
#[derive(clap::Args)]
#[command(allow_negative_numbers = true, group = clap::ArgGroup::new("action"), group = clap::ArgGroup::new("to"))]
pub struct Arguments {
    /// Lists the groups, which is the default
    #[arg(long, group = "action")]
    list: bool,
    /// Shows each partition's commit, lag and reader
    #[arg(long, group = "action")]
    describe: bool,
    /// Removes a group that has no members, with its commits
    #[arg(long, group = "action", requires = "groups")]
    delete: bool,
    /// Shows where the commits would move to. With --execute it moves them
    #[arg(long, group = "action", requires_all = ["groups", "to"])]
    reset_offsets: bool,

    /// A group's name. It may be repeated [default: every group]
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<Str>,
    #[arg(long, conflicts_with = "groups", hide = true)]
    all_groups: bool,
    /// With --describe, shows the members instead
    #[arg(long)]
    members: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reset: Reset,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --reset-offsets")]
struct Reset {
    /// It may be repeated
    #[arg(long = "topic", value_name = "NAME[:PARTITION,...]")]
    topics: Vec<String>,
    /// Every partition that the group has a commit for
    #[arg(long, conflicts_with = "topics")]
    all_topics: bool,
    /// To the oldest record
    #[arg(long, group = "to")]
    to_earliest: bool,
    /// To the end
    #[arg(long, group = "to")]
    to_latest: bool,
    /// To this offset, or the nearest that there is
    #[arg(long, group = "to", value_name = "N")]
    to_offset: Option<i64>,
    /// From the commit, forward or back
    #[arg(long, group = "to", value_name = "N")]
    shift_by: Option<i64>,
    /// Commits the new offsets
    #[arg(long)]
    execute: bool,
    #[arg(long, conflicts_with = "execute", hide = true)]
    dry_run: bool,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Reset { topics, all_topics, to_earliest, to_latest, to_offset, shift_by, execute, .. } =
        &arguments.reset;
    let has_topics = *all_topics || !topics.is_empty();
    if arguments.reset_offsets && !has_topics {
        return Err("--reset-offsets needs --topic or --all-topics".into());
    } else if !arguments.reset_offsets
        && (has_topics || *to_earliest || *to_latest || *execute || to_offset.or(*shift_by).is_some())
    {
        return Err("topics, new offsets and --execute need --reset-offsets".into());
    } else if arguments.members && !arguments.describe {
        return Err("--members needs --describe".into());
    }
    arguments.connect.load()?.run(async move |cluster| {
        if arguments.delete {
            for group in &arguments.groups {
                delete(cluster, group).await?;
                arguments.output.done(&format!("Deleted group {group}."))?;
            }
        } else if arguments.reset_offsets {
            arguments.reset.run(cluster, &arguments.groups, arguments.output).await?;
        } else {
            arguments.output.tables(&[arguments.show(cluster).await?])?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Arguments {
    async fn show(&self, cluster: &Cluster) -> Result<Table, Failure> {
        let mut groups = cluster.retrying(async || cluster.groups().await).await?;
        groups.retain(|group| self.groups.is_empty() || self.groups.contains(&group.group_id));
        if let Some(missing) =
            self.groups.iter().find(|name| groups.iter().all(|group| group.group_id != **name))
        {
            return Err(format!("there is no group {missing:?}").into());
        }
        if !self.describe {
            let rows =
                groups.iter().map(|group| json!([*group.group_id, *group.group_state, *group.group_type]));
            return Ok(Table::new("groups", &["group", "state", "type"], rows));
        }
        let mut rows = Vec::new();
        for group in &groups {
            let name = &group.group_id;
            let members = cluster.retrying(async || members(cluster, group).await).await?;
            if self.members {
                let row = |member: &MemberDescription| {
                    json!([
                        **name,
                        *member.id,
                        *member.client_id,
                        *member.host,
                        Vec::from_iter(member.assigned.iter().map(TopicPartition::to_string))
                    ])
                };
                rows.extend(members.iter().map(row));
            } else {
                rows.extend(cluster.retrying(async || lag(cluster, name, &members).await).await?);
            }
        }
        Ok(match self.members {
            true => Table::new("members", &["group", "consumer_id", "client_id", "host", "assignment"], rows),
            false => Table::new(
                "offsets",
                &[
                    "group",
                    "topic",
                    "partition",
                    "current_offset",
                    "log_end_offset",
                    "lag",
                    "client_id",
                    "host",
                ],
                rows,
            ),
        })
    }
}

async fn lag(
    cluster: &Cluster,
    group: &Str,
    members: &[MemberDescription],
) -> Result<Vec<Value>, ClusterError> {
    let commits = cluster.commits(group).await?;
    let readers: BTreeMap<_, _> = members
        .iter()
        .flat_map(|member| member.assigned.iter().map(move |topic_partition| (topic_partition, member)))
        .collect();
    let topic_partitions: BTreeSet<_> = commits.keys().chain(readers.keys().copied()).cloned().collect();
    let metadata = cluster.all_metadata().await?;
    let led: Vec<_> = topic_partitions
        .iter()
        .filter(|topic_partition| metadata.leader(topic_partition).is_ok())
        .cloned()
        .collect();
    let ends = cluster.offsets_of(&metadata, &led, OffsetSpec::Latest).await?;
    let row = |topic_partition: &TopicPartition| {
        let commit = commits.get(topic_partition).map(|committed| committed.offset);
        let end = ends.get(topic_partition);
        let reader = readers.get(topic_partition);
        let lag = end.zip(commit).map(|(end, commit)| end.saturating_sub(commit));
        json!([
            **group,
            *topic_partition.topic,
            topic_partition.index,
            commit,
            end,
            lag,
            reader.map(|member| &*member.client_id),
            reader.map(|member| &*member.host)
        ])
    };
    Ok(topic_partitions.iter().map(row).collect())
}

async fn delete(cluster: &Cluster, group: &Str) -> Result<(), ClusterError> {
    let request = DeleteGroupsRequest { groups_names: vec![group.clone()] };
    let attempt = async || {
        let mut results = cluster.ask_coordinator(group, &request).await?.results.into_iter();
        results.try_for_each(|result| {
            ClusterError::check(result.error_code, result.error_message, || {
                format!("delete the group {group:?}")
            })
        })
    };
    cluster.retrying(attempt).await
}

impl Reset {
    async fn run(&self, cluster: &Cluster, groups: &[Str], output: Output) -> Result<(), Failure> {
        let mut rows = Vec::new();
        for group in groups {
            let old = cluster.retrying(async || cluster.commits(group).await).await?;
            let new = self.plan(cluster, &old).await?;
            if self.execute {
                cluster.retrying(async || cluster.commit(group, &new).await).await?;
            }
            rows.extend(new.iter().map(|(topic_partition, new_commit)| {
                json!([
                    **group,
                    *topic_partition.topic,
                    topic_partition.index,
                    old.get(topic_partition).map(|old_commit| old_commit.offset),
                    new_commit.offset
                ])
            }));
        }
        let table = Table::new("offsets", &["group", "topic", "partition", "old_offset", "new_offset"], rows);
        let note = Vec::from_iter(
            (!self.execute).then(|| "Nothing was changed. Add --execute to commit these.".into()),
        );
        Ok(output.report(&[table], &note, json!({ "executed": self.execute }))?)
    }

    async fn plan(&self, cluster: &Cluster, old: &CommittedOffsets) -> Result<CommittedOffsets, Failure> {
        let metadata = cluster.all_metadata().await?;
        let mut topic_partitions: Vec<_> = old.keys().filter(|_| self.all_topics).cloned().collect();
        for text in &self.topics {
            let (name, indexes) =
                text.split_once(':').map_or((&**text, None), |(name, indexes)| (name, Some(indexes)));
            let topic = metadata.topic(name).ok_or_else(|| format!("there is no topic {name:?}"))?;
            topic_partitions.extend(topic.topic_partitions().filter(|_| indexes.is_none()));
            for index in indexes.into_iter().flat_map(|indexes| indexes.split(',')) {
                let topic_partition = topic
                    .topic_partitions()
                    .find(|topic_partition| index.trim().parse() == Ok(topic_partition.index));
                topic_partitions
                    .push(topic_partition.ok_or_else(|| format!("{name} has no partition {index:?}"))?);
            }
        }
        let topic_partitions = Vec::from_iter(BTreeSet::from_iter(topic_partitions));
        let starts = cluster.offsets_of(&metadata, &topic_partitions, OffsetSpec::Earliest).await?;
        let ends = cluster.offsets_of(&metadata, &topic_partitions, OffsetSpec::Latest).await?;
        let commit = |topic_partition: TopicPartition| {
            let wanted = match self.shift_by {
                Some(shift) => old
                    .get(&topic_partition)
                    .ok_or_else(|| format!("there is no commit for {topic_partition} to shift"))?
                    .offset
                    .saturating_add(shift),
                None => self.to_offset.unwrap_or(if self.to_latest { i64::MAX } else { 0 }),
            };
            let offset = wanted.min(ends[&topic_partition]).max(starts[&topic_partition]);
            Ok((topic_partition, OffsetAndMetadata { offset, ..OffsetAndMetadata::default() }))
        };
        topic_partitions.into_iter().map(commit).collect()
    }
}
