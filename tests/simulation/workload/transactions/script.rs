//! What the holders of one transactional id do, one transaction after another.

use std::time::Duration;

use futures_lite::future::zip;

use super::Topics;
use super::producer::{Failed, Producer, TIMEOUT_MS};
use crate::partition::producers::TransactionVersion;
use crate::simulation::ledger::{Attempt, Outcome, Place};
use crate::simulation::workload::Clients;

const KEYS_PER_ID: u8 = 3;

#[derive(Debug, Clone, Copy)]
enum Ending {
    Commit,
    Abort,
    /// The producer sleeps until about its timeout, and then tries to commit.
    Oversleep,
    /// A successor starts while it commits.
    Race,
    /// A successor has started, and it writes on and tries to commit.
    Zombie,
}

const ENDINGS: [Ending; 12] = {
    use Ending::*;
    [Commit, Commit, Commit, Commit, Commit, Commit, Abort, Abort, Abort, Oversleep, Race, Zombie]
};

struct Script<'a> {
    clients: &'a Clients,
    topics: Topics,
    number: u8,
    protocol: TransactionVersion,
}

/// Leaves its last transaction open, for the coordinator to time out.
pub async fn run(clients: &Clients, topics: Topics, number: u8, protocol: TransactionVersion) {
    let script = Script { clients, topics, number, protocol };
    let mut producer = script.start().await;
    loop {
        let transaction = script.begin();
        let written = script.fill(&mut producer, transaction).await;
        if clients.winding_down.get() {
            return;
        }
        let ended = match written {
            Ok(()) => script.end(&mut producer, transaction).await,
            Err(Failed) => Err(Failed),
        };
        if ended.is_err() && script.recover(&mut producer).await.is_err() {
            producer = script.start().await;
        }
        clients.dawdle(clients.rng().choice([0, 10]).unwrap()).await;
    }
}

impl<'a> Script<'a> {
    async fn start(&self) -> Producer<'a> {
        Producer::start(self.clients, self.topics, format!("id-{}", self.number).into(), self.protocol).await
    }

    fn begin(&self) -> usize {
        let is_atomic = self.protocol == TransactionVersion::Bumping;
        let mut history = self.clients.history.borrow_mut();
        history.ledger.attempts.push(Attempt { writes: Vec::new(), outcome: Outcome::Aborted, is_atomic });
        history.ledger.attempts.len() - 1
    }

    /// One write always goes to the journal, which shows for good whether the transaction has committed.
    async fn fill(&self, producer: &mut Producer<'a>, transaction: usize) -> Result<(), Failed> {
        let mut rng = self.clients.rng();
        let mut writes = vec![(Place::Journal(rng.i32(0..2)), 0)];
        let own_keys = self.number * KEYS_PER_ID..(self.number + 1) * KEYS_PER_ID;
        let others = [
            (Place::Journal(rng.i32(0..2)), 1),
            (Place::Balances, rng.u8(own_keys.clone())),
            (Place::Balances, rng.u8(own_keys)),
            (Place::Offsets, 0),
        ];
        writes.extend(others.into_iter().filter(|_| rng.u8(..3) > 0));
        rng.shuffle(&mut writes);
        for write in writes {
            self.write(producer, transaction, write).await?;
            self.clients.dawdle(4).await;
        }
        Ok(())
    }

    async fn write(
        &self,
        producer: &mut Producer<'a>,
        transaction: usize,
        (place, key): (Place, u8),
    ) -> Result<(), Failed> {
        tracing::debug!("id-{} writes key {key} to {place:?} in transaction {transaction}", self.number);
        self.clients.history.borrow_mut().ledger.attempts[transaction].writes.push((place, key));
        producer.write(transaction, place, key).await
    }

    async fn end(&self, producer: &mut Producer<'a>, transaction: usize) -> Result<(), Failed> {
        let ending = self.clients.rng().choice(ENDINGS).unwrap();
        tracing::debug!("transaction {transaction} ends with {ending:?}");
        match ending {
            Ending::Commit => return self.commit(producer, transaction).await,
            Ending::Abort => return producer.end(false).await,
            Ending::Oversleep => {
                let timeout = Duration::from_millis(TIMEOUT_MS as u64);
                self.clients.runtime.sleep(timeout.mul_f64(0.7 + 0.3 * self.clients.rng().f64())).await;
                return self.commit(producer, transaction).await;
            }
            Ending::Race => {
                let committing = async {
                    self.clients.dawdle(1).await;
                    self.commit(producer, transaction).await
                };
                let (successor, _) = zip(self.start(), committing).await;
                *producer = successor;
            }
            Ending::Zombie => {
                let mut zombie = std::mem::replace(producer, self.start().await);
                let place = Place::Journal(self.clients.rng().i32(0..2));
                let _ = self.write(&mut zombie, transaction, (place, 2)).await;
                let is_refused = zombie.end(true).await.is_err();
                assert!(
                    is_refused || self.protocol == TransactionVersion::SameEpoch,
                    "a fenced producer has committed"
                );
            }
        }
        Ok(())
    }

    /// No error says that a commit has failed: an earlier try may have got through.
    async fn commit(&self, producer: &mut Producer<'a>, transaction: usize) -> Result<(), Failed> {
        let note = |outcome| self.clients.history.borrow_mut().ledger.attempts[transaction].outcome = outcome;
        note(Outcome::Unknown);
        producer.end(true).await?;
        note(Outcome::Committed);
        Ok(())
    }

    /// Gets a new epoch, as the producer no longer knows its sequences. Either way aborts what is open.
    async fn recover(&self, producer: &mut Producer<'a>) -> Result<(), Failed> {
        match self.protocol {
            TransactionVersion::Bumping if self.clients.rng().u8(..4) > 0 => producer.end(false).await,
            _ => producer.bump().await,
        }
    }
}
