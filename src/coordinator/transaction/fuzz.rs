//! Fuzzes the records of `__transaction_state`, and a coordinator that has loaded them.

use std::iter;
use std::time::Duration;

use super::record::{Record, TopicPartitions, TransactionLogKey, TransactionLogValue};
use super::{DescribeTransaction, InitProducerId, ListTransactions, TransactionCoordinator};
use crate::coordinator::fuzz::{Loaded, NOW_MS, input_of};
use crate::coordinator::{RequestId, StateMachine};
use crate::fuzz::Parser;

pub const LOG: Parser = Parser { check, seeds };

const YEAR: Duration = Duration::from_hours(365 * 24);

fn check(input: &[u8]) -> bool {
    let mut loaded = Loaded::<TransactionCoordinator>::new(input, Record::decode);
    loaded.ask(ListTransactions { running_for_ms: Some(0), ..ListTransactions::default() });
    loaded.ask(DescribeTransaction { id: "a".into() });
    let init = InitProducerId { id: "a".into(), timeout_ms: 1000, expected: None, spare_id: Some(99) };
    loaded.machine.handle(loaded.now, RequestId(1), init.into());
    for _ in 0..3 {
        for pending in Vec::from_iter(iter::from_fn(|| loaded.machine.take_task())) {
            loaded.machine.complete(loaded.now, &pending.id);
        }
        loaded.wait(YEAR);
    }
    assert_eq!(loaded.machine.output().take_answers().count(), 1, "the new producer gets one answer");
    loaded.is_undamaged
}

fn seeds() -> Vec<Vec<u8>> {
    let value = |status| TransactionLogValue {
        producer_id: 7,
        timeout_ms: 60_000,
        status,
        partitions: Some(vec![TopicPartitions { topic: "t".into(), partition_ids: vec![0, 2] }]),
        last_update_timestamp: NOW_MS,
        start_timestamp: NOW_MS,
        previous_producer_id: 6,
        client_transaction_version: 2,
        ..TransactionLogValue::default()
    };
    let record = |id: &str, value| Record(TransactionLogKey { transactional_id: id.into() }, value);
    (0..6).map(|status| input_of(&[record("a", Some(value(status))), record("b", None)])).collect()
}
