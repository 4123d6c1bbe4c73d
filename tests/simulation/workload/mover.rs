//! Moves partitions between the disks while they are in use.

use super::routing::Connections;
use super::{Clients, PARTITIONS, TOPIC};
use crate::metadata::OFFSETS_TOPIC;
use crate::simulation::node::LOG_DIRS;
use crate::wire::ErrorCode;
use crate::wire::messages::alter_replica_log_dirs::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic, AlterReplicaLogDirsRequest,
};

pub async fn run(clients: &Clients) {
    let mut connections = Connections::new(clients);
    while !clients.winding_down.get() {
        let moved = connections.visit(clients.any_broker(), async |connection| {
            match connection.call(&random_move(&mut clients.rng())).await?.results[0].partitions[0].error_code
            {
                // The offsets topic has fewer partitions, and none until its first use.
                ErrorCode::UnknownTopicOrPartition => Ok(()),
                // Some nodes have one disk.
                ErrorCode::LogDirNotFound => Ok(()),
                code => clients.succeeded(code),
            }
        });
        if moved.await.is_ok() {
            clients.dawdle(50).await;
        }
    }
}

fn random_move(rng: &mut fastrand::Rng) -> AlterReplicaLogDirsRequest {
    let name = rng.choice([TOPIC, OFFSETS_TOPIC]).unwrap().into();
    let topics = vec![AlterReplicaLogDirTopic { name, partitions: vec![rng.i32(0..PARTITIONS)] }];
    let path = rng.choice(LOG_DIRS).unwrap().into();
    AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path, topics }] }
}
