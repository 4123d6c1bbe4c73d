//! Reads a workload file of the OpenMessaging Benchmark.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use super::settings::boolean;
use super::yaml::{YamlError, YamlField, read_fields};
use super::{Workload, WorkloadSetting};
use crate::config::{nearest, parse_properties, quote, suggestion};
use crate::text::{NOT_TEXT, decode, is_text};

const LARGEST_FILE: usize = 1 << 20;

/// A field, what it sets, and the unit that its number lacks.
const PLAIN: &[(&str, WorkloadSetting, &str)] = &[
    ("name", WorkloadSetting::Name, ""),
    ("topics", WorkloadSetting::Topics, ""),
    ("partitionsPerTopic", WorkloadSetting::Partitions, ""),
    ("producersPerTopic", WorkloadSetting::Producers, ""),
    ("subscriptionsPerTopic", WorkloadSetting::Subscriptions, ""),
    ("consumerPerSubscription", WorkloadSetting::Consumers, ""),
    ("messageSize", WorkloadSetting::RecordSize, ""),
    ("randomBytesRatio", WorkloadSetting::RandomRatio, ""),
    ("randomizedPayloadPoolSize", WorkloadSetting::PoolSize, ""),
    ("keyDistributor", WorkloadSetting::Keys, ""),
    ("producerRate", WorkloadSetting::Rate, ""),
    ("consumerBacklogSizeGB", WorkloadSetting::BacklogGib, ""),
    ("backlogDrainRatio", WorkloadSetting::DrainRatio, ""),
    ("testDurationMinutes", WorkloadSetting::Duration, "m"),
    ("warmupDurationMinutes", WorkloadSetting::WarmUp, "m"),
    ("sampleRateMillis", WorkloadSetting::Interval, "ms"),
    ("logIntervalMillis", WorkloadSetting::Interval, "ms"),
    ("replicationFactor", WorkloadSetting::ReplicationFactor, ""),
];
const OTHERS: [&str; 4] = ["payloadFile", "useRandomizedPayloads", "topicConfig", "producerConfig"];
const REQUIRED: [&str; 4] = ["topics", "partitionsPerTopic", "messageSize", "producerRate"];

struct WorkloadReader<'a> {
    path: &'a Path,
    workload: Workload,
    payload_file: Option<&'a YamlField>,
    is_randomized: bool,
    warnings: Vec<String>,
}

impl Workload {
    /// Also returns warnings, since forks of the format add fields of their own.
    pub fn from_file(path: &Path) -> Result<(Self, Vec<String>), String> {
        let bytes = read(path, LARGEST_FILE).map_err(|error| error.to_string());
        let text = bytes.and_then(|bytes| match bytes.len() {
            ..=LARGEST_FILE => Ok(decode(&bytes).into_owned()),
            _ => Err("it is over 1 MiB".into()),
        });
        Self::from_yaml(path, &text.map_err(|reason| format!("cannot read the workload {path:?}: {reason}"))?)
    }

    pub(super) fn from_yaml(path: &Path, text: &str) -> Result<(Self, Vec<String>), String> {
        let fields = read_fields(text, is_known)
            .map_err(|YamlError { line, problem }| format!("{}:{line}: {problem}", path.display()))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        let workload = Self { name, warm_up: Duration::from_mins(1), ..Self::default() };
        let mut reader =
            WorkloadReader { path, workload, payload_file: None, is_randomized: false, warnings: Vec::new() };
        for field in &fields {
            reader.apply(field).map_err(|problem| reader.about(field, &problem))?;
        }
        let is_set = |name| fields.iter().any(|field| field.name == name && value_of(field).is_some());
        let lasts = (reader.workload.backlog_bytes == 0).then_some("testDurationMinutes");
        if let Some(missing) = REQUIRED.into_iter().chain(lasts).find(|&name| !is_set(name)) {
            let near =
                fields.iter().find(|field| !is_known(&field.name) && resembles(&field.name) == Some(missing));
            let hint = near.map(|field| format!("; line {} has {}", field.line, quote(&field.name)));
            return Err(format!("{}: {missing} is not set{}", path.display(), hint.unwrap_or_default()));
        }
        reader.load_payload()?;
        Ok((reader.workload, reader.warnings))
    }
}

/// A backlog decides how long its run lasts, so such a file may have a duration of 0, which counts as unset.
fn value_of(field: &YamlField) -> Option<&str> {
    field.value.as_deref().filter(|&text| !(field.name == "testDurationMinutes" && text == "0"))
}

impl<'a> WorkloadReader<'a> {
    fn apply(&mut self, field: &'a YamlField) -> Result<(), String> {
        if !is_text(&field.name) {
            return Err(NOT_TEXT.into());
        }
        if !is_known(&field.name) {
            self.warn(field, &format!("it has no effect here{}", suggestion(resembles(&field.name))));
            return Ok(());
        }
        let Some(text) = value_of(field) else { return Ok(()) };
        match field.name.as_str() {
            "topicConfig" => self.workload.topic_settings.extend(properties(text)?),
            "producerConfig" => self.configure_producers(field, text)?,
            // Those two may have comments of their own, so their parser checks only their keys and values.
            _ if !is_text(text) => return Err(NOT_TEXT.into()),
            "payloadFile" => self.payload_file = Some(field),
            "useRandomizedPayloads" => self.is_randomized = boolean(text)?,
            name => {
                for &(_, setting, unit) in PLAIN.iter().filter(|(known, ..)| *known == name) {
                    self.workload.set(setting, &format!("{text}{unit}"))?;
                }
            }
        }
        Ok(())
    }

    fn configure_producers(&mut self, field: &YamlField, text: &str) -> Result<(), String> {
        for (key, value) in properties(text)? {
            match WorkloadSetting::of_producer(&key) {
                Some(it) => self.workload.set(it, &value).map_err(|problem| format!("{key}: {problem}"))?,
                None => self.warn(field, &format!("{} has no effect here", quote(&key))),
            }
        }
        Ok(())
    }

    /// Also looks in the directory above the workload's, from which OpenMessaging's own workloads name the file.
    fn load_payload(&mut self) -> Result<(), String> {
        let field = self.payload_file.filter(|_| !self.is_randomized);
        let Some(field @ YamlField { value: Some(name), .. }) = field else { return Ok(()) };
        let size = self.workload.record_size;
        let beside = self.path.parent().unwrap_or(Path::new(""));
        let paths = [Path::new(""), beside, &beside.join("..")].map(|directory| directory.join(name));
        match paths.iter().find_map(|path| read(path, size).ok()) {
            Some(payload) if payload.len() == size => self.workload.payload = Some(payload.into()),
            Some(_) => return Err(self.about(field, &format!("it is not of messageSize, {size} bytes"))),
            None => self.warn(field, &format!("cannot read {}, so the values are made up", quote(name))),
        }
        Ok(())
    }

    fn warn(&mut self, field: &YamlField, problem: &str) {
        self.warnings.push(self.about(field, problem));
    }

    fn about(&self, field: &YamlField, problem: &str) -> String {
        format!("{}:{}: {}: {problem}", self.path.display(), field.line, field.name.escape_debug())
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    PLAIN.iter().map(|&(name, ..)| name).chain(OTHERS)
}

fn is_known(name: &str) -> bool {
    names().any(|known| known == name)
}

fn resembles(name: &str) -> Option<&'static str> {
    nearest(name, names())
}

fn properties(text: &str) -> Result<Vec<(String, String)>, String> {
    let properties = parse_properties(text).map_err(|error| match text.lines().count() {
        1 => error.problem.to_owned(),
        _ => format!("line {} of its value: {}", error.line, error.problem),
    })?;
    Ok(properties.into_iter().map(|property| (property.key, property.value.trim().into())).collect())
}

/// One byte more than `limit` shows that the file is longer.
fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
