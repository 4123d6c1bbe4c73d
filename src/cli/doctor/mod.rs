//! `millrace doctor`: checks a machine and a node's settings before the node starts.

mod addresses;
mod disks;
mod machine;

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use super::output::{Output, unless_closed};
use super::{Outcome, server};
use crate::config::BrokerConfig;
use crate::runtime::OsDisk;
use crate::security::Keyring;

/// Checks this machine and a node's settings, and says how to fix what is wrong. It changes nothing.
///
/// Run it as the broker's user, and where the broker would run. Exits with 1 if the node could not work.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    node: server::Arguments,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Failure,
}

#[derive(Debug, Serialize)]
struct Finding {
    level: Level,
    check: &'static str,
    detail: String,
    fix: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self { level: Level::Ok, check, detail: detail.into(), fix: None }
    }

    fn warning(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Warning, check, detail: detail.into(), fix: Some(fix.into()) }
    }

    fn failure(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Failure, ..Self::warning(check, detail, fix) }
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let level = ["ok", "WARN", "FAIL"][self.level as usize];
        let fix = self.fix.as_ref().map(|fix| format!("{:16}fix: {fix}", ""));
        [format!("{level:<4}  {:<8}  {}", self.check, self.detail)].into_iter().chain(fix)
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    let config = arguments.node.load();
    let mut findings = machine::check(config.as_ref().ok());
    match &config {
        Ok(config) => findings.extend(
            [check_settings(config), disks::check(config), addresses::check(config)].into_iter().flatten(),
        ),
        Err(error) => {
            findings.push(Finding { level: Level::Failure, ..Finding::ok("settings", error.to_string()) })
        }
    }
    let has_failed = findings.iter().any(|finding| finding.level == Level::Failure);
    let lines: Vec<_> = findings.iter().flat_map(Finding::lines).collect();
    unless_closed(arguments.output.report(&[], &lines, json!({ "ok": !has_failed, "findings": findings })))?;
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The broker's own messages about settings say what to do.
fn check_settings(config: &BrokerConfig) -> Vec<Finding> {
    let finding = |level, detail: String| Finding { level, ..Finding::ok("settings", detail) };
    let mut findings: Vec<_> =
        config.warnings.iter().map(|warning| finding(Level::Warning, warning.clone())).collect();
    findings.extend(
        Keyring::load(config, &OsDisk::with_descriptors(1))
            .err()
            .map(|error| finding(Level::Failure, error.to_string())),
    );
    if findings.is_empty() {
        findings.push(finding(Level::Ok, "they are valid".into()));
    }
    findings
}
