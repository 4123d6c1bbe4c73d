//! The settings of groups on the consumer protocol.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::layers::Layers;
use super::setting::Value;
use super::{ConfigScope, OverrideError, Overrides, table};

#[derive(Debug, Clone)]
pub struct ConsumerConfig {
    pub(super) defaults: ConsumerSettings,
    pub max_size: usize,
    /// The first is for groups whose members ask for none.
    pub assignors: Vec<Assignor>,
    pub migration: Migration,
    session_timeouts: RangeInclusive<Duration>,
    heartbeat_intervals: RangeInclusive<Duration>,
    assignment_intervals: RangeInclusive<Duration>,
}

/// What can differ from group to group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConsumerSettings {
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub assignment_interval: Duration,
    pub offloads: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Assignor {
    Uniform,
    Range,
}

/// Which ways a group that has members may move between the protocols.
#[derive(Debug, Clone, Copy)]
pub struct Migration {
    pub upgrades: bool,
    pub downgrades: bool,
}

/// A setting's name as a group has it, and what is wrong with its value.
pub(super) type Problem = (&'static str, String);

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}

impl ConsumerConfig {
    pub(super) fn new(layers: Layers<'_>) -> Self {
        let get = |name: &str| layers.broker_value(&format!("group.consumer.{name}"));
        let bounds = |name| get(&format!("min.{name}")).millis()..=get(&format!("max.{name}")).millis();
        let assignor =
            |name| if name == Assignor::Range.name() { Assignor::Range } else { Assignor::Uniform };
        let allows = |way| ["bidirectional", way].contains(&get("migration.policy").text());
        Self {
            defaults: ConsumerSettings {
                session_timeout: get("session.timeout.ms").millis(),
                heartbeat_interval: get("heartbeat.interval.ms").millis(),
                assignment_interval: get("assignment.interval.ms").millis(),
                offloads: get("assignor.offload.enable").boolean(),
            },
            max_size: get("max.size").whole(),
            assignors: get("assignors").items().map(assignor).collect(),
            migration: Migration { upgrades: allows("upgrade"), downgrades: allows("downgrade") },
            session_timeouts: bounds("session.timeout.ms"),
            heartbeat_intervals: bounds("heartbeat.interval.ms"),
            assignment_intervals: bounds("assignment.interval.ms"),
        }
    }

    pub fn assignor(&self, name: &str) -> Option<Assignor> {
        self.assignors.iter().copied().find(|assignor| assignor.name() == name)
    }

    /// The settings of a group that has these overrides. They were checked against another node's bounds.
    pub fn settings(&self, overrides: &Overrides) -> ConsumerSettings {
        let settings = self.overridden(overrides);
        let clamp =
            |value: Duration, bounds: &RangeInclusive<_>| value.max(*bounds.start()).min(*bounds.end());
        ConsumerSettings {
            session_timeout: clamp(settings.session_timeout, &self.session_timeouts),
            heartbeat_interval: clamp(settings.heartbeat_interval, &self.heartbeat_intervals),
            assignment_interval: clamp(settings.assignment_interval, &self.assignment_intervals),
            ..settings
        }
    }

    /// Checks all of a group's overrides, as they would stand after a change.
    pub fn validate(&self, overrides: &Overrides) -> Result<(), OverrideError> {
        ConfigScope::Group.check_each(overrides)?;
        self.check(self.overridden(overrides))
            .map_err(|(key, problem)| OverrideError::Invalid { key, problem })
    }

    fn overridden(&self, overrides: &Overrides) -> ConsumerSettings {
        let get = |name: &str| {
            let text = overrides.get(name)?;
            table::group_setting(name)?.kind.parse(text).ok()
        };
        let time = |name, default| get(name).map_or(default, Value::millis);
        ConsumerSettings {
            session_timeout: time("consumer.session.timeout.ms", self.defaults.session_timeout),
            heartbeat_interval: time("consumer.heartbeat.interval.ms", self.defaults.heartbeat_interval),
            assignment_interval: time("consumer.assignment.interval.ms", self.defaults.assignment_interval),
            offloads: get("consumer.assignor.offload.enable").map_or(self.defaults.offloads, Value::boolean),
        }
    }

    pub(super) fn check(&self, settings: ConsumerSettings) -> Result<(), Problem> {
        for (name, value, bounds) in [
            ("consumer.session.timeout.ms", settings.session_timeout, &self.session_timeouts),
            ("consumer.heartbeat.interval.ms", settings.heartbeat_interval, &self.heartbeat_intervals),
            ("consumer.assignment.interval.ms", settings.assignment_interval, &self.assignment_intervals),
        ] {
            if !bounds.contains(&value) {
                let (min, max) = (bounds.start().as_millis(), bounds.end().as_millis());
                let range = ["min", "max"]
                    .map(|end| name.replace("consumer", &format!("group.consumer.{end}")))
                    .join(" to ");
                return Err((name, format!("it must be from {range}, which is {min} to {max}")));
            }
        }
        if settings.heartbeat_interval >= settings.session_timeout {
            let session = settings.session_timeout.as_millis();
            return Err((
                "consumer.heartbeat.interval.ms",
                format!("it must be less than the session timeout, which is {session}"),
            ));
        }
        if self.assignors.is_empty() {
            return Err(("consumer.assignors", "it is empty; name at least one assignor".into()));
        }
        Ok(())
    }
}
