//! Checks of what the node listens on and advertises. They bind and resolve, and connect to nothing.

use std::io::ErrorKind;
use std::net::{IpAddr, TcpListener};

use super::Finding;
use crate::config::{BrokerConfig, Endpoint, Listener};

const CHECK: &str = "network";

pub fn check(config: &BrokerConfig) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut is_spread = false;
    for seed in config.quorum.seeds() {
        match seed.resolve() {
            Ok(address) => is_spread |= !address.ip().is_loopback(),
            Err(error) => {
                let fix = "correct controller.quorum.voters, or add the name to DNS or /etc/hosts";
                findings.push(Finding::warning(
                    CHECK,
                    format!("the controller {seed} does not resolve: {error}"),
                    fix,
                ));
            }
        }
    }
    for listener in &config.listeners {
        findings.extend(check_bind(&listener.name, &listener.bind, "listeners"));
        findings.push(check_advertised(listener, is_spread));
    }
    findings.extend(
        config
            .process
            .http_listener
            .iter()
            .filter_map(|http| check_bind("HTTP", &http.endpoint, "millrace.http.listener")),
    );
    findings
}

fn check_bind(name: &str, endpoint: &Endpoint, key: &str) -> Option<Finding> {
    let error = endpoint.resolve().and_then(TcpListener::bind).err()?;
    let detail = format!("{name} cannot listen on {endpoint}: {error}");
    Some(match error.kind() {
        ErrorKind::AddrInUse => {
            let fix = format!(
                "unless that is this node, find who has it with `ss -ltnp 'sport = {}'`, or change {key}",
                endpoint.port
            );
            Finding::warning(CHECK, detail, fix)
        }
        ErrorKind::PermissionDenied => {
            Finding::failure(CHECK, detail, format!("choose a port above 1023 in {key}"))
        }
        _ => Finding::failure(
            CHECK,
            detail,
            format!("give an address of this machine in {key}, or none for all"),
        ),
    })
}

fn check_advertised(Listener { name, bind, advertised, .. }: &Listener, is_spread: bool) -> Finding {
    let detail = format!("{name} is advertised as {advertised}");
    let fix = format!(
        "set advertised.listeners={name}://HOST:{}, with a host that others can reach",
        advertised.port
    );
    let told = match advertised.resolve() {
        Ok(address) => address.ip(),
        Err(error) => {
            return Finding::warning(CHECK, format!("{detail}, which does not resolve here: {error}"), fix);
        }
    };
    let bound = bind.resolve().map_or(told, |address| address.ip());
    let is_own = |ip: IpAddr| TcpListener::bind((ip, 0)).is_ok();
    if told.is_loopback() && is_spread {
        Finding::failure(CHECK, format!("{detail}, which is {told}, but the cluster has other machines"), fix)
    } else if told.is_loopback() && !bound.is_loopback() {
        Finding::warning(
            CHECK,
            format!("{detail}, which is {told}, so only clients on this machine can use it"),
            fix,
        )
    } else if bound.is_loopback() && !told.is_loopback() {
        Finding::warning(
            CHECK,
            format!("{detail}, but listens only on {bind}"),
            format!("set listeners={name}://:{}", bind.port),
        )
    } else if !is_own(told) {
        Finding::warning(
            CHECK,
            format!("{detail}, which is {told} and not this machine"),
            format!("unless that forwards here, {fix}"),
        )
    } else {
        Finding::ok(CHECK, detail)
    }
}
