//! Sends a producer's batches to one broker, and retries them. Kafka's counterpart is the Java producer's `Sender`.

use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;

use futures_lite::future::{self, poll_fn};

use super::LoadProducer;
use super::accumulator::SealedBatch;
use crate::client::{ClientError, Connection, PendingResponse, produce_request};
use crate::runtime::Signal;
use crate::tools::bench::generator::deliveries::ProducerStream;
use crate::tools::bench::generator::worker::{REQUEST_TIMEOUT, timed_out};
use crate::tools::bench::generator::{Nanos, WorkerStats, nanos};
use crate::tools::bench::workload::Acks;
use crate::wire::ErrorCode;
use crate::wire::messages::produce::{ProduceRequest, ProduceResponse};

struct Sender<'a> {
    producer: &'a LoadProducer,
    node: i32,
    ready_sooner: Rc<Signal>,
    in_flight: VecDeque<InFlightProduce>,
    /// Batches to send again, in their order. While there are any, nothing new is sent.
    retries: Vec<SealedBatch>,
}

struct InFlightProduce {
    pending: PendingResponse<ProduceRequest>,
    batches: Vec<SealedBatch>,
    deadline: Nanos,
}

pub async fn run(producer: Rc<LoadProducer>, node: i32, mut connection: Option<Connection>) {
    let worker = &producer.worker;
    let ready_sooner = producer.accumulator.borrow_mut().signal(node);
    let mut sender =
        Sender { producer: &producer, node, ready_sooner, in_flight: VecDeque::new(), retries: Vec::new() };
    loop {
        while sender.ready_at().is_none() {
            sender.ready_sooner.wait().await;
        }
        if connection.is_none() {
            connection =
                worker.connect(node).await.inspect_err(|error| worker.stats().record_error(error)).ok();
        }
        if let Some(open) = &mut connection
            && let Err(error) = sender.exchange(open).await
        {
            worker.stats().record_error(format_args!("writing to broker {node}: {error}"));
            connection = None;
        }
        worker.back_off().await;
        let mut retries = std::mem::take(&mut sender.retries);
        retries.extend(sender.in_flight.drain(..).flat_map(|request| request.batches));
        let topic = &worker.metadata().topics[producer.topic];
        let new_leaders = producer.accumulator.borrow_mut().reroute(node, retries, topic);
        new_leaders.into_iter().for_each(|node| producer.spawn_sender(node, None));
    }
}

impl Sender<'_> {
    /// Returns once some batches must be sent again, and every request has its answer.
    async fn exchange(&mut self, connection: &mut Connection) -> Result<(), ClientError> {
        let job = &self.producer.worker.job;
        while self.retries.is_empty() || !self.in_flight.is_empty() {
            if self.in_flight.is_empty() {
                connection.reauthenticate_if_due().await?;
            }
            let has_room = self.in_flight.len() < job.workload.max_in_flight;
            let may_send = has_room && self.retries.is_empty() && !connection.needs_reauthentication();
            match self.ready_at().filter(|_| may_send) {
                Some(time) if time <= job.now() => self.send(connection).await?,
                time => self.wait(connection, time).await?,
            }
        }
        Ok(())
    }

    async fn send(&mut self, connection: &mut Connection) -> Result<(), ClientError> {
        let worker = &self.producer.worker;
        let batches = self.producer.accumulator.borrow_mut().take(self.node);
        let pending = match connection.send(&self.request(&batches)) {
            Ok(pending) => pending,
            Err(error) => {
                self.retries = batches;
                return Err(error);
            }
        };
        debug_assert!(
            self.in_flight.len() < worker.job.workload.max_in_flight,
            "too many requests in flight"
        );
        worker.stats().counts.requests += 1;
        let deadline = worker.job.now() + nanos(REQUEST_TIMEOUT);
        self.in_flight.push_back(InFlightProduce { pending, batches, deadline });
        if worker.job.workload.acks == Acks::None {
            let written = poll_fn(|cx| connection.poll_flush(cx));
            worker.runtime.before(worker.job.instant(deadline), written).await.ok_or_else(timed_out)??;
            self.complete_oldest(|_| ErrorCode::None);
        }
        Ok(())
    }

    /// Waits for an answer, for more to send, or until `ready_at`.
    async fn wait(
        &mut self,
        connection: &mut Connection,
        ready_at: Option<Nanos>,
    ) -> Result<(), ClientError> {
        let worker = &self.producer.worker;
        let oldest = self.in_flight.front();
        let answer = poll_fn(|cx| match oldest {
            Some(request) => connection.poll_receive(cx, &request.pending).map(Some),
            None => Poll::Pending,
        });
        let event = future::or(answer, poll_fn(|cx| self.ready_sooner.poll_wait(cx).map(|()| None)));
        let deadline = oldest.map(|request| request.deadline);
        let answer = match ready_at.into_iter().chain(deadline).min() {
            Some(time) => worker.runtime.before(worker.job.instant(time), event).await.flatten(),
            None => event.await,
        };
        match answer {
            Some(response) => self.complete_oldest(outcomes(response?)),
            None if deadline.is_some_and(|time| time <= worker.job.now()) => return Err(timed_out()),
            None => {}
        }
        Ok(())
    }

    /// Completes the oldest request in flight, given the error code for each partition.
    fn complete_oldest(&mut self, outcome: impl Fn(usize) -> ErrorCode) {
        let worker = &self.producer.worker;
        let now = worker.job.now();
        let mut stats = worker.stats();
        for batch in self.in_flight.pop_front().into_iter().flat_map(|request| request.batches) {
            let code = outcome(batch.partition);
            // After a retriable error, the partition's later batches are out of sequence until that batch is resent.
            let follows_refusal = || self.retries.iter().any(|retry| retry.partition == batch.partition);
            match code {
                ErrorCode::None | ErrorCode::DuplicateSequenceNumber => {
                    self.acknowledge(&mut stats, &batch, now)
                }
                _ if code.is_retriable() || follows_refusal() => {
                    stats.record_error(format_args!("writing, and then retried: {code}"));
                    self.retries.push(batch);
                    continue;
                }
                _ => {
                    stats.record_error(format_args!("writing: {code}"));
                    stats.counts.failed += batch.dues.len() as u64;
                }
            }
            self.make_room(&batch);
        }
    }

    fn acknowledge(&self, stats: &mut WorkerStats, batch: &SealedBatch, now: Nanos) {
        let LoadProducer { worker, number, topic, .. } = self.producer;
        let stream = ProducerStream { topic: *topic, partition: batch.partition, producer: *number };
        stats.deliveries.acknowledge(stream, batch.sequences.clone());
        stats.counts.acknowledged += batch.dues.len() as u64;
        let measured = batch.dues.iter().filter(|&&due| worker.job.is_measured(due));
        measured.for_each(|&due| stats.record_publish(due, now.saturating_sub(due)));
    }

    fn make_room(&self, batch: &SealedBatch) {
        let mut accumulator = self.producer.accumulator.borrow_mut();
        if accumulator.is_full() {
            self.producer.room.raise();
        }
        accumulator.release(batch);
    }

    fn ready_at(&self) -> Option<Nanos> {
        self.producer.accumulator.borrow().ready_at(self.node)
    }

    fn request(&self, batches: &[SealedBatch]) -> ProduceRequest {
        let job = &self.producer.worker.job;
        let topic = &job.metadata.topics[self.producer.topic];
        let batches = batches.iter().map(|batch| (batch.partition as i32, batch.bytes.clone()));
        ProduceRequest {
            acks: job.workload.acks as i16,
            timeout_ms: REQUEST_TIMEOUT.as_millis() as i32,
            ..produce_request(topic, batches)
        }
    }
}

/// The error code for each partition's batch. One that the response leaves out has failed.
fn outcomes(response: ProduceResponse) -> impl Fn(usize) -> ErrorCode {
    let partitions = response.responses.into_iter().flat_map(|topic| topic.partition_responses);
    let mut codes: Vec<_> =
        partitions.map(|partition| (partition.index as usize, partition.error_code)).collect();
    codes.sort_unstable();
    move |partition| match codes.binary_search_by_key(&partition, |&(index, _)| index) {
        Ok(at) => codes[at].1,
        Err(_) => ErrorCode::UnknownServerError,
    }
}
