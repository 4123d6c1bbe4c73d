//! Sets and deletes a few keys in a compacted topic, whose tombstones are soon due to go.

use super::routing::{Connections, Leaders};
use super::{Clients, admin, producer};
use crate::simulation::history::Table;
use crate::simulation::node::Settings;
use crate::wire::Uuid;
use crate::wire::batch::{BatchBuilder, Compression, batches};

pub const NAME: &str = "table";
const KEYS: u8 = 12;
pub const CONFIGS: Settings = &[
    ("cleanup.policy", "compact"),
    ("segment.ms", "50"),
    ("delete.retention.ms", "150"),
    ("min.cleanable.dirty.ratio", "0.1"),
];

pub async fn create(clients: &Clients) -> Uuid {
    admin::ensure(clients, admin::topic(NAME, 1, CONFIGS)).await
}

pub async fn run(clients: &Clients, topic_id: Uuid) {
    let identity = producer::identity(clients).await;
    let (mut leaders, mut connections) = (Leaders::new(topic_id), Connections::new(clients));
    for sequence in (0..).take_while(|_| !clients.winding_down.get()) {
        let mut rng = clients.rng();
        let (key, value) = (rng.u8(..KEYS), rng.bool().then_some([sequence as u8]));
        let mut batch = BatchBuilder::new(Compression::None).producer(
            identity.producer_id,
            identity.producer_epoch,
            sequence,
        );
        let value = value.as_ref().map(|value| &value[..]);
        batch.push(clients.runtime.unix_ms(), Some(&[key]), value);
        producer::write(&mut leaders, &mut connections, 0, batch).await;
        apply(&mut clients.history.borrow_mut().table, key, value);
        clients.dawdle(15).await;
    }
}

/// What a log adds up to.
pub fn replay(log: &[u8]) -> Table {
    let mut table = Table::new();
    for batch in batches(log) {
        let mut records = batch.unwrap().records();
        while let Some(record) = records.next_record().unwrap() {
            apply(&mut table, record.key.unwrap()[0], record.value);
        }
    }
    table
}

fn apply(table: &mut Table, key: u8, value: Option<&[u8]>) {
    match value {
        Some(value) => table.insert(key, value[0]),
        None => table.remove(&key),
    };
}
