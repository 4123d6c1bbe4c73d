//! Checks of the kernel, the limits and the CPUs.

use std::thread::available_parallelism;

use super::Finding;
use crate::config::{BrokerConfig, IoBackend};
use crate::runtime::{Cpus, IoUringUnavailable, Limit};
use crate::text::{counted, grouped};

/// With fewer open files, a busy broker closes and reopens them all the time.
const ENOUGH_FILES: u64 = 65_536;

pub fn check(config: Option<&BrokerConfig>) -> Vec<Finding> {
    vec![
        ring(config.and_then(|config| config.process.io_backend)),
        open_files(),
        cores(config.and_then(|config| config.process.cores)),
    ]
}

fn ring(wanted: Option<IoBackend>) -> Finding {
    const CHECK: &str = "io_uring";
    match (IoUringUnavailable::find(), wanted) {
        (_, Some(IoBackend::Epoll)) => {
            Finding::ok(CHECK, "it is not needed, as millrace.io.backend is epoll")
        }
        (None, _) => Finding::ok(CHECK, "it is available"),
        (Some(reason), None) => {
            Finding::warning(CHECK, format!("{reason}, so the broker will run on epoll"), reason.fix())
        }
        (Some(reason), Some(_)) => {
            Finding::failure(CHECK, format!("{reason}, and millrace.io.backend asks for it"), reason.fix())
        }
    }
}

/// The broker raises its soft limit by itself.
fn open_files() -> Finding {
    let limit = Limit::open_files().hard;
    let detail = format!("{} open files are allowed", grouped(limit));
    if limit >= ENOUGH_FILES {
        return Finding::ok("limits", detail);
    }
    Finding::warning(
        "limits",
        detail,
        "raise it: `ulimit -n 1048576`, LimitNOFILE=1048576 in systemd, or `--ulimit nofile=1048576` in Docker",
    )
}

fn cores(wanted: Option<usize>) -> Finding {
    let allowed = Cpus::allowed().map_or(1, |cpus| cpus.0.len());
    let paid = available_parallelism().map_or(1, usize::from);
    let detail = format!("{} on {}", counted(wanted.unwrap_or(paid), "core"), counted(paid, "CPU"));
    if wanted.is_some_and(|wanted| wanted > paid) {
        Finding::warning(
            "cores",
            detail + ", so they will wait for each other",
            format!("set millrace.cores={paid}, or leave it unset"),
        )
    } else if paid < allowed {
        let fix = "give it whole CPUs instead: `--cpuset-cpus` in Docker, AllowedCPUs= in systemd, or the static CPU manager in Kubernetes";
        Finding::warning("cores", format!("{detail}, as a quota over {allowed} that others share"), fix)
    } else {
        Finding::ok("cores", detail)
    }
}
