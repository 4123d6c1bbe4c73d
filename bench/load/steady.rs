//! Writes that follow their leaders through faults, with one write in flight for each partition.
//!
//! A write is retried on whatever a standard client retries, but sooner, so that a pause is the cluster's
//! and not the client's.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ProduceRequest, TopicName};

use crate::cluster::Layout;
use crate::connection::Connection;
use crate::topics::Topics;
use crate::{Result, batch, produce};

const RECORD_BYTES: usize = 100;
/// Between writes, and between attempts at one.
const INTERVAL: Duration = Duration::from_millis(10);
/// A write that is still unacknowledged after this has failed.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Tally {
    acknowledged: u64,
    failed: u64,
    /// The longest that a write took, from its first attempt to its last.
    longest: Duration,
}

pub fn run(brokers: &[SocketAddr], topics: &Topics) -> Result<()> {
    let is_over = AtomicBool::new(false);
    let mut writers: Vec<Writer> = (topics.each_partition().into_iter())
        .map(|partition| Writer {
            brokers,
            partition,
            leader: None,
            last_offset: -1,
            tally: Tally::default(),
        })
        .collect();
    for writer in &mut writers {
        writer.write()?;
        writer.tally.longest = Duration::ZERO;
    }
    println!("writing");

    thread::scope(|scope| {
        let threads: Vec<_> =
            writers.iter_mut().map(|writer| scope.spawn(|| writer.write_until(&is_over))).collect();
        let input = io::read_to_string(io::stdin());
        is_over.store(true, Ordering::Relaxed);
        input?;
        threads.into_iter().try_for_each(|thread| thread.join().expect("a writer does not panic"))
    })?;

    let tallies = || writers.iter().map(|writer| &writer.tally);
    let acknowledged: u64 = tallies().map(|tally| tally.acknowledged).sum();
    let failed: u64 = tallies().map(|tally| tally.failed).sum();
    let longest = tallies().map(|tally| tally.longest).max().unwrap_or_default().as_secs_f64() * 1000.0;
    println!(r#"{{"acknowledged": {acknowledged}, "failed": {failed}, "longest_ms": {longest}}}"#);
    Ok(())
}

struct Writer<'a> {
    brokers: &'a [SocketAddr],
    partition: (TopicName, i32),
    leader: Option<Connection>,
    last_offset: i64,
    tally: Tally,
}

impl Writer<'_> {
    /// The last write begins after the end is called, so it meets any fault that came before.
    fn write_until(&mut self, is_over: &AtomicBool) -> Result<()> {
        while !is_over.load(Ordering::Relaxed) {
            self.write()?;
            thread::sleep(INTERVAL);
        }
        self.write()
    }

    fn write(&mut self) -> Result<()> {
        let began = Instant::now();
        let offset = self.deliver(began + DELIVERY_TIMEOUT);
        self.tally.longest = self.tally.longest.max(began.elapsed());
        match offset {
            None => self.tally.failed += 1,
            Some(offset) if offset > self.last_offset => {
                self.last_offset = offset;
                self.tally.acknowledged += 1;
            }
            Some(offset) => return Err(format!("a record was lost: offset {offset} was given twice").into()),
        }
        Ok(())
    }

    fn deliver(&mut self, deadline: Instant) -> Option<i64> {
        let request = produce::request(&self.partition, batch::build([0].into_iter(), &[0; RECORD_BYTES]));
        while Instant::now() < deadline {
            match self.attempt(&request) {
                Ok(Ok(offset)) => return Some(offset),
                Ok(Err(error)) if !error.is_retriable() => return None,
                _ => self.leader = None,
            }
            thread::sleep(INTERVAL);
        }
        None
    }

    /// The outer error is the network's, and the inner one is the broker's answer.
    fn attempt(&mut self, request: &ProduceRequest) -> Result<std::result::Result<i64, ResponseError>> {
        let leader = match self.leader.take() {
            Some(leader) => leader,
            None => self.find_leader()?,
        };
        let response = self.leader.insert(leader).call(request)?;
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        let answer = answers.next().ok_or("an empty response")?;
        Ok(ResponseError::try_from_code(answer.error_code).map_or(Ok(answer.base_offset), Err))
    }

    fn find_leader(&self) -> Result<Connection> {
        let (topic, index) = &self.partition;
        let mut brokers = self.brokers.to_vec();
        fastrand::shuffle(&mut brokers);
        // A broker that is starting may accept a connection long before it answers.
        let ask = |broker| Layout::ask(Connection::open(broker)?.giving_up_after(INTERVAL * 20)?, topic);
        let layout = brokers.into_iter().find_map(|broker| ask(broker).ok()).ok_or("no broker answers")?;
        let mut leader = Connection::open(layout.leader(*index)?)?;
        leader.giving_up_after(DELIVERY_TIMEOUT)?;
        Ok(leader)
    }
}
