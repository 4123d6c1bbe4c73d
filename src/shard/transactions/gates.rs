//! What one producer has under way in one partition. It exists only while somebody holds it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use crate::metadata::PartitionId;
use crate::shard::appends::Receipt;
use crate::wire::batch::Batch;

type Key = (PartitionId, i64);
type Table = RefCell<BTreeMap<Key, Weak<Gate>>>;

#[derive(Default)]
pub struct Gates(Rc<Table>);

pub struct Gate {
    /// How many markers have set out for the log. One voids whatever the coordinator said before it.
    pub markers: Cell<u64>,
    /// The batches that wait for the coordinator's word, in order.
    pub waiting: RefCell<Vec<(Batch, Receipt)>>,
    last_turn: Cell<Option<oneshot::Receiver<()>>>,
    place: (Rc<Table>, Key),
}

impl Gates {
    pub fn find(&self, partition: PartitionId, producer_id: i64) -> Option<Rc<Gate>> {
        self.0.borrow().get(&(partition, producer_id))?.upgrade()
    }

    pub fn open(&self, partition: PartitionId, producer_id: i64) -> Rc<Gate> {
        self.find(partition, producer_id).unwrap_or_else(|| {
            let (key, (markers, waiting, last_turn)) = ((partition, producer_id), Default::default());
            let gate = Rc::new(Gate { markers, waiting, last_turn, place: (self.0.clone(), key) });
            self.0.borrow_mut().insert(key, Rc::downgrade(&gate));
            gate
        })
    }
}

impl Gate {
    /// Queues at the call, and resolves when earlier turns are over. Dropping the output ends this one.
    pub fn take_turn(&self) -> impl Future<Output = oneshot::Sender<()>> + use<> {
        let (turn, ended) = oneshot::channel();
        let earlier = self.last_turn.replace(Some(ended));
        async {
            if let Some(earlier) = earlier {
                earlier.await.unwrap_or(());
            }
            turn
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let (table, key) = &self.place;
        table.borrow_mut().remove(key);
    }
}
