//! The settings of groups on the consumer protocol (KIP-848). Kafka's counterparts are `GroupCoordinatorConfig` for
//! the broker's, and `GroupConfig` for a group's own.

use std::time::Duration;

use super::declare::{boolean, int, list_of, one_of, settings};
use super::error::{ConfigError, OverrideError};
use super::given::Given;
use super::layers::Layers;
use super::overrides::{self, NOTHING, Overrides};
use super::setting::Setting;

settings! {
    #[derive(Debug, Clone)]
    pub struct ConsumerConfig {
        /// The shortest session timeout that a group may be given.
        min_session_timeout: Duration = int("group.consumer.min.session.timeout.ms", 1).default("45000");
        /// The longest session timeout that a group may be given.
        max_session_timeout: Duration = int("group.consumer.max.session.timeout.ms", 1).default("60000");
        /// The shortest heartbeat interval that a group may be given.
        min_heartbeat_interval: Duration = int("group.consumer.min.heartbeat.interval.ms", 1).default("5000");
        /// The longest heartbeat interval that a group may be given.
        max_heartbeat_interval: Duration = int("group.consumer.max.heartbeat.interval.ms", 1).default("15000");
        /// The shortest assignment interval that a group may be given.
        min_assignment_interval: Duration = int("group.consumer.min.assignment.interval.ms", 0).default("0");
        /// The longest assignment interval that a group may be given.
        max_assignment_interval: Duration = int("group.consumer.max.assignment.interval.ms", 0).default("15000");
        /// The assignors that members may ask for. The first is the default.
        pub assignors: Vec<Assignor> = list_of("group.consumer.assignors", &["uniform", "range"])
            .default("uniform,range")
            .check(|list| if list.is_empty() { Err("it is empty; name at least one assignor".into()) } else { Ok(()) })
            .map(|names| names.iter().map(|name| Assignor::from_name(name)).collect());
        /// The most members in one group on the consumer protocol.
        pub max_size: usize = int("group.consumer.max.size", 1).default("2147483647");
        /// Which ways a group that has members may move between the protocols. An upgrade is to the consumer protocol.
        pub migration: MigrationPolicy =
            one_of("group.consumer.migration.policy", &["bidirectional", "upgrade", "downgrade", "disabled"])
                .default("bidirectional")
                .map(|name| MigrationPolicy::from_name(&name));
    }
    unread {
        /// On the consumer protocol, a member that is silent for this long is removed.
        session_timeout: Duration = int("group.consumer.session.timeout.ms", 1).default("45000");
        /// How often members are told to heartbeat. While their group changes, it is ten times as often.
        heartbeat_interval: Duration = int("group.consumer.heartbeat.interval.ms", 1).default("5000");
        /// The least time between two assignments of one group.
        assignment_interval: Duration = int("group.consumer.assignment.interval.ms", 0).default("1000");
        /// Whether a large group is assigned on a helper thread.
        offloads: bool = boolean("group.consumer.assignor.offload.enable").default("true");
    }
    derived(values) {
        /// The broker's values for the synonyms of the groups' settings.
        inherited: Overrides = (ConsumerSettings::TABLE.iter().flat_map(|setting| setting.synonyms))
            .filter_map(|&synonym| Some((synonym.name.to_owned(), values.value(synonym).canonical()?)))
            .collect();
        /// The settings of a group that has no overrides.
        defaults: ConsumerSettings = ConsumerSettings::read(Layers::fixed(&inherited).under_group(&NOTHING));
    }
}

settings! {
    /// What can differ from group to group.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct ConsumerSettings {
        /// A member that is silent for this long is removed.
        pub session_timeout: Duration = int("consumer.session.timeout.ms", 1).or(&[ConsumerConfig::session_timeout]);
        /// How often members are told to heartbeat.
        pub heartbeat_interval: Duration =
            int("consumer.heartbeat.interval.ms", 1).or(&[ConsumerConfig::heartbeat_interval]);
        /// The least time between two assignments.
        pub assignment_interval: Duration =
            int("consumer.assignment.interval.ms", 0).or(&[ConsumerConfig::assignment_interval]);
        /// Whether the group, if it is large, is assigned on a helper thread.
        pub offloads: bool = boolean("consumer.assignor.offload.enable").or(&[ConsumerConfig::offloads]);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    fn from_name(name: &str) -> Self {
        if name == Self::Range.name() { Self::Range } else { Self::Uniform }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}

/// Which ways a group that has members may move between the protocols.
#[derive(Debug, Clone, Copy)]
pub struct MigrationPolicy {
    pub upgrades: bool,
    pub downgrades: bool,
}

impl MigrationPolicy {
    fn from_name(name: &str) -> Self {
        let allows = |way| name == "bidirectional" || name == way;
        Self { upgrades: allows("upgrade"), downgrades: allows("downgrade") }
    }
}

impl ConsumerConfig {
    pub fn assignor(&self, name: &str) -> Option<Assignor> {
        self.assignors.iter().copied().find(|assignor| assignor.name() == name)
    }

    /// The settings of a group that has these overrides. They are clamped to this broker's bounds, because the
    /// controller checked them against its own.
    pub fn settings(&self, overrides: &Overrides) -> ConsumerSettings {
        let settings = self.unclamped(overrides);
        let clamp = |value: Duration, min, max| value.max(min).min(max);
        ConsumerSettings {
            session_timeout: clamp(
                settings.session_timeout,
                self.min_session_timeout,
                self.max_session_timeout,
            ),
            heartbeat_interval: clamp(
                settings.heartbeat_interval,
                self.min_heartbeat_interval,
                self.max_heartbeat_interval,
            ),
            assignment_interval: clamp(
                settings.assignment_interval,
                self.min_assignment_interval,
                self.max_assignment_interval,
            ),
            ..settings
        }
    }

    /// Checks all of a group's overrides, as they would stand after a change.
    pub fn validate(&self, overrides: &Overrides) -> Result<(), OverrideError> {
        overrides::validate_each(overrides, |key| overrides::find(ConsumerSettings::TABLE, key))?;
        self.check_bounds(self.unclamped(overrides))
            .map_err(|(setting, problem)| OverrideError::Invalid { key: setting.name, problem })
    }

    pub(super) fn check_defaults(&self, given: &Given) -> Result<(), ConfigError> {
        self.check_bounds(self.defaults)
            .map_err(|(setting, problem)| given.error(setting.synonyms[0], problem))
    }

    fn unclamped(&self, overrides: &Overrides) -> ConsumerSettings {
        if overrides.is_empty() {
            return self.defaults;
        }
        ConsumerSettings::read(Layers::fixed(&self.inherited).under_group(overrides))
    }

    /// An error has the group's setting that is wrong, and why.
    fn check_bounds(&self, settings: ConsumerSettings) -> Result<(), (&'static Setting, String)> {
        for (setting, value, min, max) in [
            (
                ConsumerSettings::session_timeout,
                settings.session_timeout,
                self.min_session_timeout,
                self.max_session_timeout,
            ),
            (
                ConsumerSettings::heartbeat_interval,
                settings.heartbeat_interval,
                self.min_heartbeat_interval,
                self.max_heartbeat_interval,
            ),
            (
                ConsumerSettings::assignment_interval,
                settings.assignment_interval,
                self.min_assignment_interval,
                self.max_assignment_interval,
            ),
        ] {
            if !(min..=max).contains(&value) {
                let bound = |end| setting.name.replace("consumer", &format!("group.consumer.{end}"));
                let range = ["min", "max"].map(bound).join(" to ");
                let problem =
                    format!("it must be from {range}, which is {} to {}", min.as_millis(), max.as_millis());
                return Err((setting, problem));
            }
        }
        if settings.heartbeat_interval >= settings.session_timeout {
            let session = settings.session_timeout.as_millis();
            let problem = format!("it must be less than the session timeout, which is {session}");
            return Err((ConsumerSettings::heartbeat_interval, problem));
        }
        Ok(())
    }
}
