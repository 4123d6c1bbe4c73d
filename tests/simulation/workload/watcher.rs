//! Asks where the partitions end, over and over, as a tool that measures lag does.

use super::routing::{Connections, Leaders};
use super::{Clients, PARTITIONS, TOPIC, admin};

pub async fn run(clients: &Clients) {
    let (mut leaders, mut connections) = (Leaders::new(clients.topic_id.get()), Connections::new(clients));
    while !clients.winding_down.get() {
        let partition = clients.rng().i32(0..PARTITIONS);
        let leader = leaders.find(&mut connections, partition).await;
        let end = connections.visit(leader.id, async |connection| {
            admin::list_offset(clients, connection, (TOPIC, partition), leader.epoch, admin::LATEST).await
        });
        match end.await {
            Ok(end) => clients.history.borrow_mut().watched_ends.entry(partition).or_default().push(end),
            Err(_) => leaders.doubt(),
        }
        clients.dawdle(10).await;
    }
}
