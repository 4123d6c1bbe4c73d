//! docs/protocol.md lists what a running broker advertises.

use super::node::Node;
use super::workload::{Clients, admin};
use crate::runtime::sim::Sim;
use crate::wire::ApiKey;

#[test]
fn the_manual_lists_the_apis_and_versions_served() {
    let sim = Sim::new(0);
    let _node = Node::start(&sim, 1, &[]);
    let clients = Clients::new(sim.start("clients", 1, sim.disk()).core(0));
    let mut apis = sim.block_on(clients.in_time("listing the APIs", admin::api_versions(&clients))).unwrap();
    apis.sort_by_key(|api| api.api_key);

    let mut table = String::from("| API | Key | Oldest | Newest |\n|---|---|---|---|\n");
    for api in apis {
        let name = ApiKey::from_code(api.api_key).unwrap();
        table += &format!("| {name} | {} | {} | {} |\n", api.api_key, api.min_version, api.max_version);
    }
    let manual = include_str!("../../docs/protocol.md");
    assert!(manual.contains(&format!("\n{table}\n")), "docs/protocol.md should hold this table:\n\n{table}");
}
