//! What must hold before anything is changed.

use super::ImportError::{Refused, Source, Target};
use super::{ImportError, Importer};
use crate::client::ClusterError;
use crate::config::IO_BACKEND;
use crate::wire::messages::import_records::ImportRecordsRequest;

impl Importer {
    /// ListGroups silently leaves out the groups that the principal may not describe.
    pub(super) async fn check_groups(&mut self) -> Result<(), ImportError> {
        let listed = self.source.retrying(async || self.source.groups().await).await.map_err(Source)?;
        if let Some(name) =
            self.options.groups.iter().find(|name| listed.iter().all(|group| group.group_id != **name))
        {
            return Err(Refused(format!(
                "the source has no group {name:?}, or this user may not describe it"
            )));
        }
        if listed.is_empty() {
            self.warn_once("the source has no groups, or none that this user may describe".into());
        }
        Ok(())
    }

    pub(super) async fn check_target(&self) -> Result<(), ImportError> {
        let theirs = self.source.metadata(&self.options.topics).await.map_err(Source)?;
        let ours = self.target.metadata(&[]).await.map_err(Target)?;
        if theirs.cluster_id == ours.cluster_id {
            return Err(Refused(format!(
                "the source and the target have the same cluster id, {}",
                ours.cluster_id
            )));
        }
        if let Some(internal) = theirs.topics.iter().find(|topic| topic.is_internal) {
            return Err(Refused(format!(
                "{} is internal; the commits in it are copied by themselves",
                internal.name
            )));
        }
        for (&id, broker) in &ours.brokers {
            let settings = self.target.broker_settings(broker, id).await.map_err(Target)?;
            if !settings.contains_key(IO_BACKEND) {
                return Err(Refused(format!("the target's broker at {broker} is not Millrace")));
            }
        }
        let answer = self.target.ask_any(&ImportRecordsRequest::default()).await.map_err(Target)?;
        ClusterError::check(answer.error_code, None, || "import without ClusterAction on the cluster".into())
            .map_err(Target)
    }
}
