//! Copies the groups' commits. They lose their leader epochs, which would mean something else here.

use super::ImportError::{Refused, Source, Target};
use super::{ImportError, Importer};
use crate::client::CommittedOffsets;
use crate::wire::{ErrorCode, Str};

/// A group that has commits on the imported topics.
#[derive(Default)]
pub(super) struct ImportedGroup {
    /// The group has members on the target, which refuses commits that it still needs.
    pub is_held_on_target: bool,
    /// The commits as the source last had them.
    seen: CommittedOffsets,
    /// The commits that this run has copied, or has decided not to.
    settled: CommittedOffsets,
}

impl Importer {
    /// A commit is copied only after its records. With `is_last` none waits, and each is compared with the target's again.
    pub(super) async fn copy_commits(&mut self, is_last: bool) -> Result<(), ImportError> {
        let mut listed = self.source.groups().await.map_err(Source)?;
        let named = self.options.groups.clone();
        for group in listed.iter().filter(|group| group.protocol_type == "share") {
            self.warn_once(format!("the share group {:?} is left out, as Millrace has none", group.group_id));
        }
        listed.retain(|group| self.copies_commits_of(group));
        for name in named.iter().filter(|name| listed.iter().all(|group| group.group_id != **name)) {
            self.warn_once(format!("the source has no consumer group {name:?}"));
        }
        self.groups.values_mut().for_each(|group| group.is_held_on_target = false);
        for source_group in listed {
            let mut commits = self.source.commits(&source_group.group_id).await.map_err(Source)?;
            commits.retain(|topic_partition, _| self.progress.contains_key(topic_partition));
            if commits.is_empty() {
                continue;
            }
            let group = self.groups.entry(source_group.group_id.clone()).or_default();
            if std::mem::replace(&mut group.seen, commits.clone()) != commits {
                self.last_change = self.source.runtime.now();
            }
            commits.retain(|topic_partition, commit| {
                is_last
                    || (group.settled.get(topic_partition) != Some(commit)
                        && commit.offset <= self.progress[topic_partition].copied)
            });
            if !commits.is_empty() {
                self.write_commits(&source_group.group_id, commits).await?;
            }
        }
        Ok(())
    }

    /// Never moves back the offsets of a group that has already moved to the target.
    async fn write_commits(&mut self, name: &Str, due: CommittedOffsets) -> Result<(), ImportError> {
        let ours = self.target.commits(name).await.map_err(Target)?;
        let settled = &self.groups[name].settled;
        let mut writes = due.clone();
        writes.retain(|topic_partition, commit| {
            ours.get(topic_partition)
                .is_none_or(|ours| ours.offset <= commit.offset || settled.get(topic_partition) == Some(ours))
        });
        if writes.len() < due.len() {
            self.warn_once(format!("the group {name:?} is further on in the target, and stays there"));
        }
        let is_needed = writes.iter().any(|(topic_partition, commit)| {
            ours.get(topic_partition).is_none_or(|ours| ours.offset != commit.offset)
        });
        match self.target.commit(name, &writes).await {
            Err(error) if error.code() == Some(ErrorCode::UnknownMemberId) => {
                self.groups.entry(name.clone()).or_default().is_held_on_target = is_needed;
                self.warn_once(format!(
                    "the group {name:?} has members on the target, so its commits are not copied meanwhile"
                ));
                return Ok(());
            }
            outcome => outcome.map_err(Target)?,
        }
        let stored = self.target.commits(name).await.map_err(Target)?;
        if let Some(topic_partition) = writes.iter().find_map(|(topic_partition, commit)| {
            (stored.get(topic_partition) != Some(commit)).then_some(topic_partition)
        }) {
            return Err(Refused(format!(
                "the commit of {name:?} for {topic_partition} reads back differently on the target"
            )));
        }
        self.groups.entry(name.clone()).or_default().settled.extend(due);
        Ok(())
    }
}
