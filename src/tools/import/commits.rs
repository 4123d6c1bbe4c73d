//! Copies the groups' commits. They lose their leader epochs, which would mean something else here.

use super::ImportError::{Refused, Source, Target};
use super::{Import, ImportError};
use crate::client::Commits;
use crate::wire::{ErrorCode, Str};

/// A group that has commits on the imported topics.
#[derive(Default)]
pub(super) struct Group {
    /// Members on the target keep out commits that it lacks.
    pub is_held_on_target: bool,
    /// As the source last had them.
    seen: Commits,
    /// Those that this run has dealt with.
    settled: Commits,
}

impl Import {
    /// A commit waits for its records. The last time none waits, and each is compared with the target's afresh.
    pub(super) async fn copy_commits(&mut self, is_last: bool) -> Result<(), ImportError> {
        let mut listed = self.source.groups().await.map_err(Source)?;
        let named = self.options.groups.clone();
        for it in listed.iter().filter(|it| it.protocol_type == "share") {
            self.warn_once(format!("the share group {:?} is left out, as Millrace has none", it.group_id));
        }
        listed.retain(|it| self.copies_commits_of(it));
        for name in named.iter().filter(|name| listed.iter().all(|it| it.group_id != **name)) {
            self.warn_once(format!("the source has no consumer group {name:?}"));
        }
        self.groups.values_mut().for_each(|group| group.is_held_on_target = false);
        for it in listed {
            let mut commits = self.source.commits(&it.group_id).await.map_err(Source)?;
            commits.retain(|place, _| self.progress.contains_key(place));
            if commits.is_empty() {
                continue;
            }
            let group = self.groups.entry(it.group_id.clone()).or_default();
            if std::mem::replace(&mut group.seen, commits.clone()) != commits {
                self.last_change = self.source.runtime.now();
            }
            commits.retain(|place, it| {
                is_last || (group.settled.get(place) != Some(it) && it.offset <= self.progress[place].copied)
            });
            if !commits.is_empty() {
                self.write_commits(&it.group_id, commits).await?;
            }
        }
        Ok(())
    }

    /// A group that has moved to the target already is not sent back.
    async fn write_commits(&mut self, name: &Str, due: Commits) -> Result<(), ImportError> {
        let (ours, settled) = (self.target.commits(name).await.map_err(Target)?, &self.groups[name].settled);
        let mut writes = due.clone();
        writes.retain(|place, it| {
            ours.get(place).is_none_or(|ours| ours.offset <= it.offset || settled.get(place) == Some(ours))
        });
        if writes.len() < due.len() {
            self.warn_once(format!("the group {name:?} is further on in the target, and stays there"));
        }
        let is_needed =
            writes.iter().any(|(place, it)| ours.get(place).is_none_or(|ours| ours.offset != it.offset));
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
        if let Some(place) =
            writes.iter().find_map(|(place, it)| (stored.get(place) != Some(it)).then_some(place))
        {
            return Err(Refused(format!(
                "the commit of {name:?} for {place} reads back differently on the target"
            )));
        }
        self.groups.entry(name.clone()).or_default().settled.extend(due);
        Ok(())
    }
}
