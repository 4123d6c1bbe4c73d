//! Members that share out the partitions, and clients that commit offsets for them.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use crate::Result;
use crate::admin::Wait;
use crate::connection::{Connection, PATIENCE, PATIENCE_MS, check};
use crate::topics::{Topic, Topics};

const TICK: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
pub struct Gather {
    #[arg(long)]
    group: String,
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    members: u32,
}

/// A member's epoch, and how many partitions it has.
type Share = Mutex<(i32, u32)>;

impl Gather {
    pub fn run(&self, address: SocketAddr, topics: &Topics) -> Result<()> {
        let (mut probe, group) = (Connection::open(address)?, GroupId(self.group.clone().into()));
        await_coordinator(&mut probe, &group)?;
        let connections = (0..self.members).map(|_| Connection::open(address)).collect::<Result<Vec<_>>>()?;
        let shares: Vec<_> = connections.iter().map(|_| Share::default()).collect();
        let (began, is_over) = (Instant::now(), AtomicBool::new(false));
        scope(|scope| {
            for ((rank, connection), share) in (0..).zip(connections).zip(&shares) {
                let (member, is_over) = (joining(&group, rank, topics), &is_over);
                scope.spawn(move || {
                    sleep(TICK * rank);
                    if let Err(error) = take_part(connection, member, share, is_over) {
                        eprintln!("load: member {rank}: {error}");
                        is_over.store(true, Ordering::Relaxed);
                    }
                });
            }
            let goes_on = || !is_over.load(Ordering::Relaxed) && began.elapsed() < PATIENCE;
            let longest = probe_until(&mut probe, &group, || is_settled(&shares, topics) || !goes_on());
            let seconds = began.elapsed().as_secs_f64();
            is_over.store(true, Ordering::Relaxed);
            if !is_settled(&shares, topics) {
                return Err("the group did not settle".into());
            }
            println!(r#"{{"seconds": {seconds}, "longest_ms": {}}}"#, longest?.as_secs_f64() * 1e3);
            Ok(())
        })
    }
}

fn joining(group: &GroupId, rank: u32, topics: &Topics) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group.clone())
        .with_member_id(format!("member-{rank}").into())
        .with_rebalance_timeout_ms(PATIENCE_MS)
        .with_subscribed_topic_names(Some(topics.iter().map(|topic| topic.name).collect()))
        .with_topic_partitions(Some(Vec::new()))
}

/// As real clients do, it confirms a new assignment at once, and otherwise waits as long as it is told to.
fn take_part(
    mut connection: Connection,
    mut request: ConsumerGroupHeartbeatRequest,
    share: &Share,
    is_over: &AtomicBool,
) -> Result<()> {
    let mut count = 0;
    while !is_over.load(Ordering::Relaxed) {
        let response = connection.call(&request)?;
        check(response.error_code, &request.group_id)?;
        let owned = response.assignment.map(|assignment| {
            let topics = assignment.topic_partitions.into_iter();
            let owned = topics
                .map(|t| TopicPartitions::default().with_topic_id(t.topic_id).with_partitions(t.partitions));
            owned.collect::<Vec<_>>()
        });
        count = owned.as_ref().map_or(count, |owned| owned.iter().map(|t| t.partitions.len() as u32).sum());
        *share.lock().unwrap() = (response.member_epoch, count);
        if owned.is_none() {
            sleep(Duration::from_millis(response.heartbeat_interval_ms.try_into()?));
        }
        request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(request.group_id)
            .with_member_id(request.member_id)
            .with_member_epoch(response.member_epoch)
            .with_topic_partitions(owned);
    }
    Ok(())
}

fn is_settled(shares: &[Share], topics: &Topics) -> bool {
    let shares: Vec<_> = shares.iter().map(|share| *share.lock().unwrap()).collect();
    let least = topics.partitions / shares.len() as u32;
    shares.iter().all(|&(epoch, count)| epoch > 0 && epoch == shares[0].0 && count >= least)
        && shares.iter().map(|(_, count)| count).sum::<u32>() == topics.partitions
}

/// The longest that the coordinator took to refuse a stranger's heartbeat, which is no work in itself.
fn probe_until(probe: &mut Connection, group: &GroupId, is_done: impl Fn() -> bool) -> Result<Duration> {
    let request = HeartbeatRequest::default().with_group_id(group.clone()).with_member_id("stranger".into());
    let mut longest = Duration::ZERO;
    while !is_done() {
        let sent = Instant::now();
        probe.call(&request)?;
        longest = longest.max(sent.elapsed());
        sleep(2 * TICK);
    }
    Ok(longest)
}

#[derive(clap::Args)]
pub struct Commit {
    /// Each commits every partition, one request for each topic.
    #[arg(long)]
    groups: u32,
    #[arg(long)]
    rounds: i64,
}

impl Commit {
    const CONNECTIONS: u32 = 32;

    pub fn run(&self, address: SocketAddr, topics: &Topics) -> Result<()> {
        scope(|scope| {
            let start =
                |first| scope.spawn(move || self.commit_from(first, Connection::open(address)?, topics));
            let clients: Vec<_> = (0..Self::CONNECTIONS).map(start).collect();
            clients.into_iter().try_for_each(|client| client.join().unwrap())
        })
    }

    fn commit_from(&self, first: u32, mut connection: Connection, topics: &Topics) -> Result<()> {
        for number in (first..self.groups).step_by(Self::CONNECTIONS as usize) {
            let group = GroupId(format!("committer-{number}").into());
            await_coordinator(&mut connection, &group)?;
            for offset in 0..self.rounds {
                topics.iter().try_for_each(|topic| commit(&mut connection, &group, topic, offset))?;
            }
        }
        Ok(())
    }
}

fn commit(connection: &mut Connection, group: &GroupId, topic: Topic, offset: i64) -> Result<()> {
    let partition = |index| {
        OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset)
    };
    let partitions = (0..topic.partitions).map(partition).collect();
    let topic = OffsetCommitRequestTopic::default().with_name(topic.name).with_partitions(partitions);
    let response = connection
        .call(&OffsetCommitRequest::default().with_group_id(group.clone()).with_topics(vec![topic]))?;
    response
        .topics
        .iter()
        .flat_map(|topic| &topic.partitions)
        .try_for_each(|partition| check(partition.error_code, group))
}

fn await_coordinator(connection: &mut Connection, group: &GroupId) -> Result<()> {
    let find = FindCoordinatorRequest::default().with_key(StrBytes::clone(group));
    let fetch = OffsetFetchRequest::default().with_group_id(group.clone());
    Wait::up_to(PATIENCE).retry(|| {
        let codes = [connection.call(&find)?.error_code, connection.call(&fetch)?.error_code];
        Ok(codes.into_iter().try_for_each(|code| check(code, group)))
    })
}
