//! The machine that the generator runs on.

use std::fs;

use serde::Serialize;

use super::own_broker::OwnBroker;
use crate::runtime::mount_of;

#[derive(Debug, Clone, Serialize)]
pub struct HostInfo {
    pub kernel: String,
    pub cpu: String,
    pub cpus: usize,
    pub memory_bytes: u64,
    pub generator_threads: usize,
    pub own_broker: Option<OwnBrokerInfo>,
}

/// A broker that the benchmark started.
#[derive(Debug, Clone, Serialize)]
pub struct OwnBrokerInfo {
    /// The broker's CPUs. The generator uses the others, unless the machine has only one.
    pub cpus: Vec<usize>,
    pub file_system: String,
    pub overrides: Vec<String>,
}

impl HostInfo {
    pub fn describe(cpus: usize, generator_threads: usize, broker: Option<&OwnBroker>) -> Self {
        let memory =
            field("/proc/meminfo", "MemTotal").and_then(|text| text.strip_suffix(" kB")?.parse::<u64>().ok());
        Self {
            kernel: format!("Linux {}", read("/proc/sys/kernel/osrelease").trim()),
            cpu: field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into()),
            cpus,
            memory_bytes: memory.unwrap_or(0) << 10,
            generator_threads,
            own_broker: broker.map(|broker| OwnBrokerInfo {
                cpus: broker.cpus.0.clone(),
                file_system: mount_of(broker.directory())
                    .map_or("unknown".into(), |(kind, device)| format!("{kind} on {device}")),
                overrides: broker.overrides.iter().map(|setting| without_secret(setting)).collect(),
            }),
        }
    }
}

/// Hides a value that may be a secret, since reports are shared.
fn without_secret(setting: &str) -> String {
    let key = setting.split('=').next().unwrap_or_default();
    let is_secret = ["password", "secret", "jaas", ".key", "users"].iter().any(|word| key.contains(word));
    if is_secret { format!("{key}=[hidden]") } else { setting.into() }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = read(path);
    let (_, value) =
        text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().into())
}
