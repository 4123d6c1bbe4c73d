//! Gives each copy the settings that make its guarantees those of its source.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::ImportError::Target;
use super::{ImportError, Importer};
use crate::client::{ConfigResourceType, ResourceConfigs, ResourceEdits};
use crate::config::{IMPORT_SOURCE, Overrides, validate_topic_overrides};
use crate::wire::Str;

/// These decide what is accepted, what is kept and when it goes, so they carry over even where they are only
/// the source's defaults.
const ALWAYS_COPIED: [&str; 15] = [
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "segment.ms",
    "segment.bytes",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "max.compaction.lag.ms",
    "min.cleanable.dirty.ratio",
    "max.message.bytes",
    "max.decompressed.message.bytes",
    "message.timestamp.type",
    "message.timestamp.before.max.ms",
    "message.timestamp.after.max.ms",
    "compression.type",
];

const MIN_ISR: &str = "min.insync.replicas";

/// For the settings that decide what survives a failure, `Greater` if the first value is the safer.
fn compare_safety(key: &str, first: &str, second: &str) -> Option<Ordering> {
    let numbers = || Some(first.parse::<i64>().ok()?.cmp(&second.parse().ok()?));
    match key {
        MIN_ISR => numbers(),
        "flush.messages" | "flush.ms" => numbers().map(Ordering::reverse),
        "unclean.leader.election.enable" => Some((first == "false").cmp(&(second == "false"))),
        _ => None,
    }
}

impl Importer {
    pub(super) async fn copy_settings(
        &mut self,
        names: &[Str],
        theirs: &BTreeMap<Str, ResourceConfigs>,
    ) -> Result<(), ImportError> {
        let ours = self.target.settings_of_topics(names).await.map_err(Target)?;
        let mut changes = Vec::<ResourceEdits>::new();
        for name in names {
            let theirs = &theirs[name];
            let ours = &ours[name];
            let mut edits = Vec::new();
            let mut wanted = self.defaults_to_copy(theirs, ours);
            let own = theirs
                .own
                .iter()
                .filter(|(key, value)| ours.own.get(*key) != Some(value) && is_portable(key));
            wanted.extend(own);
            for (key, value) in wanted {
                match validate_topic_overrides(&Overrides::from([(key.clone(), value.clone())])) {
                    Ok(()) => edits.push((key.clone(), Some(value.clone()))),
                    Err(problem) => self.warn_once(format!("a setting of {name} is left out: {problem}")),
                }
            }
            // The first round always sets this, so that a missing ACL shows now and not at the cut-over.
            edits.extend(
                (self.rounds == 0 || !ours.own.contains_key(IMPORT_SOURCE))
                    .then(|| (IMPORT_SOURCE.into(), Some(self.source_id(name)))),
            );
            changes.push((name.clone(), edits));
            self.warn_of_too_few_replicas(name, theirs);
        }
        self.target.change_settings(ConfigResourceType::Topic, changes).await.map_err(Target)
    }

    /// A default never makes a copy less safe than the target would have it.
    fn defaults_to_copy<'a>(
        &mut self,
        theirs: &'a ResourceConfigs,
        ours: &ResourceConfigs,
    ) -> BTreeMap<&'a String, &'a String> {
        let mut wanted = BTreeMap::new();
        for (key, value) in theirs.in_force.iter().filter(|(key, _)| !theirs.own.contains_key(*key)) {
            let Some(other) = ours.in_force.get(key).filter(|other| *other != value) else { continue };
            match compare_safety(key, value, other) {
                Some(Ordering::Less) => self.warn_once(format!(
                    "the copies keep the target's {key}={other}, which is safer than the source's default, {value}"
                )),
                None if !ALWAYS_COPIED.contains(&key.as_str()) => {}
                _ => drop(wanted.insert(key, value)),
            }
        }
        wanted
    }

    fn warn_of_too_few_replicas(&mut self, name: &Str, theirs: &ResourceConfigs) {
        let replicas = [&self.source_metadata, &self.target_metadata]
            .map(|metadata| metadata.topic(name).map_or(0, |topic| topic.replicas));
        let promised =
            theirs.in_force.get(MIN_ISR).and_then(|text| text.parse().ok()).unwrap_or(1).min(replicas[0]);
        if replicas[1] < promised {
            self.warn_once(format!("{name} has fewer replicas on the target than its {MIN_ISR}, {promised}"));
        }
    }
}

/// False for the settings that name the source's own brokers, or the cluster that it was imported from.
fn is_portable(key: &str) -> bool {
    !key.ends_with(".throttled.replicas") && key != IMPORT_SOURCE
}
