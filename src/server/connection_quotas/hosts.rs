//! Resolves the host names that the connection limits treat specially.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::client;
use crate::runtime::Runtime;

/// Each look-up takes a thread, and an operator's list of names may be long.
const LOOK_UPS_AT_ONCE: usize = 32;

/// The addresses of each name. A name that has never resolved has none.
#[derive(Default)]
pub struct ResolvedHosts(RefCell<BTreeMap<String, Vec<IpAddr>>>);

impl ResolvedHosts {
    pub fn addresses(&self, host: &str) -> Vec<IpAddr> {
        match host.parse::<IpAddr>() {
            Ok(address) => vec![address.to_canonical()],
            Err(_) => self.0.borrow().get(host).cloned().unwrap_or_default(),
        }
    }

    /// Looks `hosts` up, and forgets all other names. `changed` is called as each new answer arrives, so that
    /// a slow name delays no other. A name that fails to resolve keeps its last addresses.
    pub async fn refresh(
        &self,
        runtime: &(dyn Runtime + 'static),
        hosts: BTreeSet<String>,
        changed: impl Fn(),
    ) {
        self.0.borrow_mut().retain(|name, _| hosts.contains(name));
        let names = RefCell::new(hosts.into_iter().filter(|host| host.parse::<IpAddr>().is_err()));
        let next_name = || names.borrow_mut().next();
        let work = async |_| {
            while let Some(name) = next_name() {
                match runtime.resolve(&name).await {
                    Ok(found) => {
                        let mut found: Vec<_> =
                            found.iter().map(|address| address.ip().to_canonical()).collect();
                        found.sort_unstable();
                        if self.0.borrow_mut().insert(name, found.clone()) != Some(found) {
                            changed();
                        }
                    }
                    Err(_) if self.0.borrow().contains_key(&name) => {}
                    Err(error) => {
                        tracing::warn!("the limits on connections cannot resolve {name:?}: {error}");
                        self.0.borrow_mut().insert(name, Vec::new());
                    }
                }
            }
        };
        client::join_all((0..LOOK_UPS_AT_ONCE).map(work)).await;
    }
}
