//! A producer's connection to one broker.

use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;

use futures_lite::future::{self, poll_fn};

use super::Producer;
use super::queues::Sealed;
use crate::client::{ClientError, Connection, Pending};
use crate::runtime::Signal;
use crate::tools::bench::load::ledger::Stream;
use crate::tools::bench::load::worker::{REQUEST_TIMEOUT, timed_out};
use crate::tools::bench::load::{Desk, Nanos, nanos};
use crate::tools::bench::workload::Acks;
use crate::wire::ErrorCode;
use crate::wire::messages::produce::{
    PartitionProduceData, ProduceRequest, ProduceResponse, TopicProduceData,
};

struct Link<'a> {
    producer: &'a Producer,
    node: i32,
    sooner: Rc<Signal>,
    flights: VecDeque<Flight>,
    /// Batches to send again, in their order. While there are any, nothing new is sent.
    unstored: Vec<Sealed>,
}

struct Flight {
    pending: Pending<ProduceRequest>,
    batches: Vec<Sealed>,
    deadline: Nanos,
}

pub async fn run(producer: Rc<Producer>, node: i32, mut connection: Option<Connection>) {
    let (worker, sooner) = (&producer.worker, producer.queues.borrow_mut().signal(node));
    let mut link = Link { producer: &producer, node, sooner, flights: VecDeque::new(), unstored: Vec::new() };
    loop {
        while link.ready_at().is_none() {
            link.sooner.wait().await;
        }
        if connection.is_none() {
            connection = worker.dial(node).await.inspect_err(|error| worker.desk().note(error)).ok();
        }
        if let Some(open) = &mut connection
            && let Err(error) = link.exchange(open).await
        {
            worker.desk().note(format_args!("writing to broker {node}: {error}"));
            connection = None;
        }
        worker.back_off().await;
        let mut unstored = std::mem::take(&mut link.unstored);
        unstored.extend(link.flights.drain(..).flat_map(|flight| flight.batches));
        let topic = &worker.layout().topics[producer.topic];
        let unlinked = producer.queues.borrow_mut().reroute(node, unstored, topic);
        unlinked.into_iter().for_each(|node| producer.link(node, None));
    }
}

impl Link<'_> {
    /// Returns once some batches must be sent again, and every request has its answer.
    async fn exchange(&mut self, connection: &mut Connection) -> Result<(), ClientError> {
        let job = &self.producer.worker.job;
        while self.unstored.is_empty() || !self.flights.is_empty() {
            if self.flights.is_empty() {
                connection.reauthenticate_if_due().await?;
            }
            let has_room = self.flights.len() < job.workload.max_in_flight;
            let may_send = has_room && self.unstored.is_empty() && !connection.needs_reauthentication();
            match self.ready_at().filter(|_| may_send) {
                Some(time) if time <= job.now() => self.send(connection).await?,
                time => self.wait(connection, time).await?,
            }
        }
        Ok(())
    }

    async fn send(&mut self, connection: &mut Connection) -> Result<(), ClientError> {
        let worker = &self.producer.worker;
        let batches = self.producer.queues.borrow_mut().take(self.node);
        let pending = match connection.send(&self.request(&batches)) {
            Ok(pending) => pending,
            Err(error) => {
                self.unstored = batches;
                return Err(error);
            }
        };
        worker.desk().counts.requests += 1;
        let deadline = worker.job.now() + nanos(REQUEST_TIMEOUT);
        self.flights.push_back(Flight { pending, batches, deadline });
        if worker.job.workload.acks == Acks::None {
            let written = poll_fn(|cx| connection.poll_flush(cx));
            worker.runtime.before(worker.job.instant(deadline), written).await.ok_or_else(timed_out)??;
            self.land(|_| ErrorCode::None);
        }
        Ok(())
    }

    /// Waits for an answer, for more to send, or until `ready_at`.
    async fn wait(
        &mut self,
        connection: &mut Connection,
        ready_at: Option<Nanos>,
    ) -> Result<(), ClientError> {
        let (worker, oldest) = (&self.producer.worker, self.flights.front());
        let answer = poll_fn(|cx| match oldest {
            Some(flight) => connection.poll_receive(cx, &flight.pending).map(Some),
            None => Poll::Pending,
        });
        let event = future::or(answer, poll_fn(|cx| self.sooner.poll_wait(cx).map(|()| None)));
        let deadline = oldest.map(|flight| flight.deadline);
        let answer = match ready_at.into_iter().chain(deadline).min() {
            Some(time) => worker.runtime.before(worker.job.instant(time), event).await.flatten(),
            None => event.await,
        };
        match answer {
            Some(response) => self.land(outcomes(response?)),
            None if deadline.is_some_and(|time| time <= worker.job.now()) => return Err(timed_out()),
            None => {}
        }
        Ok(())
    }

    /// Ends the oldest flight.
    fn land(&mut self, outcome: impl Fn(usize) -> ErrorCode) {
        let worker = &self.producer.worker;
        let (now, mut desk) = (worker.job.now(), worker.desk());
        for batch in self.flights.pop_front().into_iter().flat_map(|flight| flight.batches) {
            let code = outcome(batch.partition);
            // After a refusal, the partition's later batches are out of sequence until it is made good.
            let follows_refusal = || self.unstored.iter().any(|it| it.partition == batch.partition);
            match code {
                ErrorCode::None | ErrorCode::DuplicateSequenceNumber => {
                    self.acknowledge(&mut desk, &batch, now)
                }
                _ if code.is_retriable() || follows_refusal() => {
                    desk.note(format_args!("writing, and then retried: {code}"));
                    self.unstored.push(batch);
                    continue;
                }
                _ => {
                    desk.note(format_args!("writing: {code}"));
                    desk.counts.failed += batch.dues.len() as u64;
                }
            }
            self.make_room(&batch);
        }
    }

    fn acknowledge(&self, desk: &mut Desk, batch: &Sealed, now: Nanos) {
        let Producer { worker, number, topic, .. } = self.producer;
        let stream = Stream { topic: *topic, partition: batch.partition, producer: *number };
        desk.ledger.acknowledge(stream, batch.sequences.clone());
        desk.counts.acknowledged += batch.dues.len() as u64;
        let measured = batch.dues.iter().filter(|&&due| worker.job.is_measured(due));
        measured.for_each(|&due| desk.latencies.publish.record(now.saturating_sub(due)));
    }

    fn make_room(&self, batch: &Sealed) {
        let mut queues = self.producer.queues.borrow_mut();
        if queues.is_full() {
            self.producer.room.raise();
        }
        queues.settle(batch);
    }

    fn ready_at(&self) -> Option<Nanos> {
        self.producer.queues.borrow().ready_at(self.node)
    }

    fn request(&self, batches: &[Sealed]) -> ProduceRequest {
        let job = &self.producer.worker.job;
        let topic = &job.layout.topics[self.producer.topic];
        let data = |it: &Sealed| PartitionProduceData {
            index: it.partition as i32,
            records: Some(it.bytes.clone()),
        };
        let partition_data = batches.iter().map(data).collect();
        ProduceRequest {
            transactional_id: None,
            acks: job.workload.acks as i16,
            timeout_ms: REQUEST_TIMEOUT.as_millis() as i32,
            topic_data: vec![TopicProduceData {
                name: topic.name.clone(),
                topic_id: topic.id,
                partition_data,
            }],
        }
    }
}

/// What became of each partition's batch. One that the response leaves out has failed.
fn outcomes(response: ProduceResponse) -> impl Fn(usize) -> ErrorCode {
    let partitions = response.responses.into_iter().flat_map(|topic| topic.partition_responses);
    let mut codes: Vec<_> = partitions.map(|it| (it.index as usize, it.error_code)).collect();
    codes.sort_unstable();
    move |partition| match codes.binary_search_by_key(&partition, |&(index, _)| index) {
        Ok(place) => codes[place].1,
        Err(_) => ErrorCode::UnknownServerError,
    }
}
