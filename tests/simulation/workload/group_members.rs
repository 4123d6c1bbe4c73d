//! Members of one group, on both protocols, that come and go and so keep moving it between the two.
//!
//! A member reads its partitions for one session from each heartbeat that it knows to have reached the true
//! coordinator. A deposed one also answers heartbeats, but cannot store the commit that follows.

use std::time::Duration;

use bytes::Bytes;
use futures_lite::future::zip;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::committer::{find_coordinator, group_id};
use super::routing::Connections;
use super::{Clients, PARTITIONS, Retry, TOPIC};
use crate::client::Connection;
use crate::simulation::history::Ownership;
use crate::wire::messages::consumer_group_heartbeat::{ConsumerGroupHeartbeatRequest, TopicPartitions};
use crate::wire::messages::heartbeat::HeartbeatRequest;
use crate::wire::messages::join_group::{JoinGroupRequest, JoinGroupRequestProtocol};
use crate::wire::messages::offset_commit::{OffsetCommitRequest, OffsetCommitRequestTopic};
use crate::wire::messages::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment};
use crate::wire::{ErrorCode, Str};

/// Also the rebalance timeout, and the nodes' `group.consumer.session.timeout.ms`.
const SESSION_MS: i32 = 300;

struct Member<'a> {
    clients: &'a Clients,
    group: usize,
    /// The even ones are classic, and eager.
    number: usize,
    state: State,
}

/// What goes with the member's id.
#[derive(Default)]
struct State {
    id: Str,
    /// Or generation. 0 while it must join.
    epoch: i32,
    assigned: Vec<i32>,
    /// Whether its next heartbeat says what it owns.
    reports: bool,
    /// A request that says what it owns is unanswered. If that arrived late, it would no longer be true.
    is_in_doubt: bool,
}

/// Ends once the clients wind down and every partition is being read.
pub async fn run(clients: &Clients, group: usize) {
    let member = |number| Member { clients, group, number, state: State::default() }.run();
    zip(zip(member(0), member(1)), zip(member(2), member(3))).await;
}

impl Member<'_> {
    async fn run(mut self) {
        let connections = &mut Connections::new(self.clients);
        while self.work(connections).await.is_err() {
            self.state.reports = true;
            if self.state.is_in_doubt {
                self.start_over();
            }
        }
    }

    async fn work(&mut self, connections: &mut Connections<'_>) -> Result<(), Retry> {
        let clients = self.clients;
        let coordinator = find_coordinator(connections, self.group).await?;
        while !clients.winding_down.get() || !all_are_read(clients) {
            connections.visit(coordinator, async |connection| self.step(connection).await).await?;
            clients.dawdle(4).await;
            if !clients.winding_down.get() && clients.rng().u8(..25) == 0 {
                self.start_over();
                clients.dawdle(60).await;
            }
        }
        Ok(())
    }

    async fn step(&mut self, connection: &mut Connection) -> Result<(), Retry> {
        let until = self.clients.runtime.now() + Duration::from_millis(SESSION_MS as u64);
        let code = match (self.number % 2, self.state.epoch) {
            (0, 0) => self.join_and_sync(connection).await?,
            (0, _) => self.classic_heartbeat(connection).await?,
            _ => self.consumer_heartbeat(connection).await?,
        };
        // Until it reports a change, its rebalance timeout runs, perhaps from an answer that was lost.
        let may_be_removed = self.number % 2 == 1 && self.state.reports;
        if self.is_member(code)? && self.commit(connection).await? && !may_be_removed {
            self.stop_reading(|_| true);
            let (member, from) = (self.number, self.clients.runtime.now());
            let ownerships =
                self.state.assigned.iter().map(|&partition| Ownership { member, partition, from, until });
            self.clients.history.borrow_mut().ownerships.extend(ownerships);
        }
        Ok(())
    }

    async fn consumer_heartbeat(&mut self, connection: &mut Connection) -> Result<ErrorCode, Retry> {
        let (state, topic_id) = (&mut self.state, self.clients.topic_id.get());
        if state.id.is_empty() {
            state.id = self.clients.runtime.random().to_string().into();
        }
        state.is_in_doubt = state.reports || state.epoch == 0;
        let owned = Some(TopicPartitions { topic_id, partitions: state.assigned.clone() })
            .filter(|_| state.epoch > 0);
        let request = ConsumerGroupHeartbeatRequest {
            group_id: group_id(self.group),
            member_id: state.id.clone(),
            member_epoch: state.epoch,
            rebalance_timeout_ms: SESSION_MS,
            subscribed_topic_names: Some(vec![TOPIC.into()]),
            topic_partitions: state.is_in_doubt.then(|| owned.into_iter().collect()),
            ..Default::default()
        };
        let response = connection.call(&request).await?;
        state.is_in_doubt = false;
        if response.error_code == ErrorCode::None {
            let told = response
                .assignment
                .map(|it| it.topic_partitions.into_iter().flat_map(|it| it.partitions).collect());
            let assigned: Vec<_> = told.unwrap_or_else(|| state.assigned.clone());
            (state.epoch, state.reports) = (response.member_epoch, assigned != state.assigned);
            self.stop_reading(|partition| !assigned.contains(&partition));
            self.state.assigned = assigned;
        }
        Ok(response.error_code)
    }

    async fn classic_heartbeat(&self, connection: &mut Connection) -> Result<ErrorCode, Retry> {
        let (group_id, member_id) = (group_id(self.group), self.state.id.clone());
        let request = HeartbeatRequest {
            group_id,
            member_id,
            generation_id: self.state.epoch,
            group_instance_id: None,
        };
        Ok(connection.call(&request).await?.error_code)
    }

    async fn join_and_sync(&mut self, connection: &mut Connection) -> Result<ErrorCode, Retry> {
        let metadata = versioned(&ConsumerProtocolSubscription::default().with_topics(vec![TOPIC.into()]));
        let join = JoinGroupRequest {
            group_id: group_id(self.group),
            session_timeout_ms: SESSION_MS,
            rebalance_timeout_ms: SESSION_MS,
            member_id: self.state.id.clone(),
            protocol_type: "consumer".into(),
            protocols: vec![JoinGroupRequestProtocol { name: "deal".into(), metadata }],
            ..Default::default()
        };
        self.state.is_in_doubt = true;
        let joined = connection.call(&join).await?;
        (self.state.id, self.state.is_in_doubt) = (joined.member_id, false);
        if joined.error_code != ErrorCode::None {
            return Ok(joined.error_code);
        }
        let shares = (0..).zip(&joined.members).map(|(rank, member)| SyncGroupRequestAssignment {
            member_id: member.member_id.clone(),
            assignment: share((rank..PARTITIONS).step_by(joined.members.len()).collect()),
        });
        let sync = SyncGroupRequest {
            group_id: join.group_id,
            generation_id: joined.generation_id,
            member_id: self.state.id.clone(),
            assignments: shares.collect(),
            ..Default::default()
        };
        let synced = connection.call(&sync).await?;
        if synced.error_code == ErrorCode::None {
            let topics = ConsumerProtocolAssignment::decode(&mut synced.assignment.slice(2..), 0)
                .unwrap()
                .assigned_partitions;
            self.state.assigned = topics.into_iter().flat_map(|topic| topic.partitions).collect();
            self.state.epoch = joined.generation_id;
        }
        Ok(synced.error_code)
    }

    async fn commit(&mut self, connection: &mut Connection) -> Result<bool, Retry> {
        let (topic_id, partitions) = (self.clients.topic_id.get(), vec![Default::default()]);
        let request = OffsetCommitRequest {
            group_id: group_id(self.group),
            generation_id_or_member_epoch: self.state.epoch,
            member_id: self.state.id.clone(),
            topics: vec![OffsetCommitRequestTopic { name: TOPIC.into(), topic_id, partitions }],
            ..Default::default()
        };
        self.is_member(connection.call(&request).await?.topics[0].partitions[0].error_code)
    }

    /// False if the answer says to join again.
    fn is_member(&mut self, code: ErrorCode) -> Result<bool, Retry> {
        use ErrorCode::*;
        match code {
            UnknownMemberId | FencedMemberEpoch | StaleMemberEpoch | GroupIdNotFound => self.start_over(),
            MemberIdRequired | IllegalGeneration | RebalanceInProgress => {
                self.stop_reading(|_| true);
                self.state.epoch = 0;
            }
            other => return self.clients.succeeded(other).map(|()| true),
        }
        Ok(false)
    }

    /// As a process that crashes, and starts again.
    fn start_over(&mut self) {
        self.stop_reading(|_| true);
        self.state = State::default();
    }

    fn stop_reading(&self, is_affected: impl Fn(i32) -> bool) {
        let (now, mut history) = (self.clients.runtime.now(), self.clients.history.borrow_mut());
        let own =
            history.ownerships.iter_mut().filter(|it| it.member == self.number && is_affected(it.partition));
        own.for_each(|ownership| ownership.until = ownership.until.min(now));
    }
}

/// Whether each partition has a reader now.
fn all_are_read(clients: &Clients) -> bool {
    let (now, history) = (clients.runtime.now(), clients.history.borrow());
    (0..PARTITIONS)
        .all(|partition| history.ownerships.iter().any(|it| it.partition == partition && it.until > now))
}

fn share(partitions: Vec<i32>) -> Bytes {
    let topic =
        TopicPartition::default().with_topic(StrBytes::from(TOPIC).into()).with_partitions(partitions);
    versioned(&ConsumerProtocolAssignment::default().with_assigned_partitions(vec![topic]))
}

fn versioned(message: &impl Encodable) -> Bytes {
    let mut bytes = vec![0, 0];
    message.encode(&mut bytes, 0).unwrap();
    bytes.into()
}
