//! What the coordinators' fuzz checks share.

use std::fmt::Debug;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::{
    ClusterView, CoordinatorLoader, CoordinatorOutput, Now, Record, RecordError, RequestId, StateMachine,
};
use crate::config::BrokerConfig;
use crate::metadata::Image;
use crate::wire::Uuid;
use crate::wire::batch::fuzz::records::{from_records, to_records};
use crate::wire::batch::{Batch, batches};

pub const NOW_MS: i64 = 1_700_000_000_000;
const MAX_BATCH_BYTES: usize = 1 << 20;

pub type Decode<R> = fn(&[u8], Option<&[u8]>) -> Result<R, RecordError>;

/// The id of the only topic, `t`.
pub fn topic_id() -> Uuid {
    Uuid::from_random(1, 1)
}

/// A coordinator that has loaded a fuzzer's log.
pub struct Loaded<M> {
    pub machine: M,
    pub now: Now,
    pub is_undamaged: bool,
}

impl<M: StateMachine> Loaded<M> {
    pub fn new<R: Record + PartialEq + Debug>(input: &[u8], decode: Decode<R>) -> Self {
        static CONFIG: LazyLock<BrokerConfig> = LazyLock::new(|| BrokerConfig::from_pairs(&[]).unwrap());
        static IMAGE: LazyLock<Arc<Image>> =
            LazyLock::new(|| Arc::new(Image::default().with_topic("t", topic_id(), 3)));

        let log = from_records(input);
        for record in decode_all(&log, decode) {
            assert_eq!(decode_all(&batch_of(&[&record]).to_bytes(), decode), [record]);
        }
        let mut loader = CoordinatorLoader::<M::LoadedState>::default();
        loader.replay(&log).expect("every batch is whole");
        let is_undamaged = loader.corruption().is_none();
        let cluster = ClusterView { image: IMAGE.clone(), max_batch_bytes: MAX_BATCH_BYTES, epoch: 1 };
        let now = Now { instant: Instant::now(), unix_ms: NOW_MS };
        Self { machine: M::start(loader.state, &CONFIG, cluster, now, 0), now, is_undamaged }
    }

    /// Runs a command that is never parked, and checks that it is answered.
    pub fn ask(&mut self, command: impl Into<M::Command>) {
        self.machine.handle(self.now, RequestId(0), command.into());
        self.commit();
        assert_eq!(self.machine.output().take_answers().count(), 1);
    }

    pub fn wait(&mut self, time: Duration) {
        self.now = Now { instant: self.now.after(time), unix_ms: self.now.unix_ms + time.as_millis() as i64 };
        self.machine.tick(self.now);
        self.commit();
    }

    /// Commits every batch, and checks that it can be read back, whatever log the coordinator loaded.
    fn commit(&mut self) {
        while let Some(batch) = self.machine.take_batch() {
            let mut loader = CoordinatorLoader::<M::LoadedState>::default();
            assert!(loader.replay(&batch.to_bytes()).is_ok() && loader.corruption().is_none());
            self.machine.output().committed();
        }
    }
}

/// The input for one plain batch.
pub fn input_of<R: Record>(records: &[R]) -> Vec<u8> {
    to_records(&batch_of(&Vec::from_iter(records)).to_bytes())
}

fn batch_of<R: Record>(records: &[&R]) -> Batch {
    let mut output = CoordinatorOutput::<()>::new(MAX_BATCH_BYTES);
    records.iter().for_each(|&record| output.record(record));
    output.take_batch(NOW_MS).unwrap()
}

fn decode_all<R>(log: &[u8], decode: Decode<R>) -> Vec<R> {
    let mut decoded = Vec::new();
    for batch in batches(log) {
        let mut records = batch.unwrap().records();
        while let Some(record) = records.next_record().unwrap() {
            decoded.extend(decode(record.key.unwrap_or_default(), record.value));
        }
    }
    decoded
}
