//! Looks for clients that are still active on the source, though they write nothing just now.

use std::collections::BTreeSet;

use super::Importer;
use crate::client::ClusterError;
use crate::tools::admin::members;
use crate::wire::messages::list_groups::ListedGroup;

impl Importer {
    /// Describes the first active client that it finds.
    pub(super) async fn find_live_client(&self) -> Result<Option<String>, ClusterError> {
        for group in self.source.groups().await?.iter().filter(|group| self.waits_for(group)) {
            let name = &group.group_id;
            if self.is_live(group).await? {
                let stop = "stop them, or use --ignore-group if they use none of these topics";
                return Ok(Some(format!("the group {name:?} still has members on the source; {stop}")));
            } else if self.copies_commits_of(group) && self.has_pending_commits(group).await? {
                return Ok(Some(format!("a transaction is open that commits for the group {name:?}")));
            }
        }
        let is_ours = |topic| self.options.topics.is_empty() || self.source_metadata.topic(topic).is_some();
        let open = self.source.open_transactions().await?;
        let found =
            open.iter().find(|transaction| transaction.topics.iter().any(|topic| is_ours(&topic.topic)));
        Ok(found.map(|transaction| format!("the transaction of {:?} is open", transaction.transactional_id)))
    }

    /// Other kinds of group, such as Connect's, keep their positions in topics.
    pub(super) fn copies_commits_of(&self, group: &ListedGroup) -> bool {
        let named = &self.options.groups;
        has_commits(group) && (named.is_empty() || named.contains(&group.group_id))
    }

    fn waits_for(&self, group: &ListedGroup) -> bool {
        !self.options.ignored_groups.contains(&group.group_id)
            && (self.copies_commits_of(group) || !has_commits(group))
    }

    /// Only consumers show which topics they use, and only between rebalances.
    async fn is_live(&self, group: &ListedGroup) -> Result<bool, ClusterError> {
        let may_be_elsewhere = group.protocol_type == "consumer"
            && !self.options.topics.is_empty()
            && !self.groups.contains_key(&group.group_id);
        match &*group.group_state {
            "Empty" | "Dead" => Ok(false),
            // Kafka lists no states before 2.6.
            state @ ("" | "Stable") if may_be_elsewhere || state.is_empty() => {
                let members = match members(&self.source, group).await {
                    // For example, the principal may lack the right to describe the topics that the group reads.
                    Err(error) if !error.is_transient() => return Ok(true),
                    members => members?,
                };
                let mut assigned = members.iter().flat_map(|member| &member.assigned);
                Ok(!members.is_empty()
                    && (!may_be_elsewhere
                        || assigned.any(|topic_partition| self.progress.contains_key(topic_partition))))
            }
            _ => Ok(true),
        }
    }

    /// OffsetFetch reports a first commit that is pending only if its partition is named. So this names every partition
    /// of the topics that the group has commits on or, if it has none, of all topics.
    async fn has_pending_commits(&self, group: &ListedGroup) -> Result<bool, ClusterError> {
        let commits = self.source.commits(&group.group_id).await?;
        let topics: BTreeSet<_> = commits.keys().map(|topic_partition| &topic_partition.topic).collect();
        let topic_partitions = self
            .progress
            .keys()
            .filter(|topic_partition| topics.is_empty() || topics.contains(&topic_partition.topic));
        self.source.has_pending_commits(&group.group_id, topic_partitions).await
    }
}

fn has_commits(group: &ListedGroup) -> bool {
    matches!(&*group.protocol_type, "" | "consumer" | "streams")
}
