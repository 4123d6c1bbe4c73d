//! The only member of a group, which commits rising offsets and reads them back.

use bytes::Bytes;

use super::routing::Connections;
use super::{Clients, Retry, TOPIC};
use crate::client::Connection;
use crate::simulation::history::Commit;
use crate::wire::messages::find_coordinator::FindCoordinatorRequest;
use crate::wire::messages::join_group::{JoinGroupRequest, JoinGroupRequestProtocol};
use crate::wire::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use crate::wire::messages::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopics, OffsetFetchResponseGroup,
};
use crate::wire::messages::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment};
use crate::wire::{ErrorCode, Str};

/// Short, so that some members expire while the broker is away.
const SESSION_TIMEOUT_MS: i32 = 300;

struct Member<'a> {
    clients: &'a Clients,
    group: usize,
    id: Str,
    /// `None` while it must join.
    generation: Option<i32>,
    acknowledged: i64,
}

/// Commits at least once, and then until the clients wind down.
pub async fn run(clients: &Clients, group: usize) {
    let mut member = Member { clients, group, id: Str::default(), generation: None, acknowledged: -1 };
    while member.work(&mut Connections::new(clients)).await.is_err() {
        // In a cluster, a commit that got no answer may still be on its way. A new generation fences it.
        if clients.face_a_cluster() {
            member.generation = None;
        }
    }
}

/// Adds what the group has committed to the history.
pub async fn read_back(clients: &Clients, group: usize) {
    let connections = &mut Connections::new(clients);
    let mut attempt = async || {
        let coordinator = find_coordinator(connections, group).await?;
        connections.visit(coordinator, async |connection| fetch(clients, group, connection).await).await
    };
    while attempt().await.is_err() {}
}

pub fn group_id(group: usize) -> Str {
    format!("group-{group}").into()
}

fn record(clients: &Clients, group: usize, commit: Commit) {
    clients.history.borrow_mut().commits.entry(group).or_default().push(commit);
}

pub async fn find_coordinator(connections: &mut Connections<'_>, group: usize) -> Result<i32, Retry> {
    let clients = connections.clients;
    let find = FindCoordinatorRequest { coordinator_keys: vec![group_id(group)], ..Default::default() };
    let found = connections.visit(clients.any_broker(), async |connection| {
        let coordinator = connection.call(&find).await?.coordinators.remove(0);
        clients.succeeded(coordinator.error_code).map(|()| coordinator.node_id)
    });
    found.await
}

pub async fn ask_offset(
    clients: &Clients,
    group: usize,
    connection: &mut Connection,
) -> Result<OffsetFetchResponseGroup, Retry> {
    let topic = OffsetFetchRequestTopics {
        name: TOPIC.into(),
        topic_id: clients.topic_id.get(),
        partition_indexes: vec![0],
    };
    let asked = OffsetFetchRequestGroup {
        group_id: group_id(group),
        topics: Some(vec![topic]),
        ..Default::default()
    };
    let request = OffsetFetchRequest { groups: vec![asked], require_stable: true, ..Default::default() };
    Ok(connection.call(&request).await?.groups.remove(0))
}

pub async fn fetch(clients: &Clients, group: usize, connection: &mut Connection) -> Result<(), Retry> {
    let answer = ask_offset(clients, group, connection).await?;
    clients.succeeded(answer.error_code)?;
    let partition = &answer.topics[0].partitions[0];
    clients.succeeded(partition.error_code)?;
    record(clients, group, Commit::Fetched(partition.committed_offset));
    Ok(())
}

/// Commits as no member, which a group allows while it has none.
pub async fn commit(
    clients: &Clients,
    group: usize,
    offset: i64,
    connection: &mut Connection,
) -> Result<(), Retry> {
    clients.succeeded(send(clients, group, &commit_of(clients, group, offset), connection).await?)
}

fn commit_of(clients: &Clients, group: usize, offset: i64) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitRequestPartition { committed_offset: offset, ..Default::default() }];
    let topic = OffsetCommitRequestTopic { name: TOPIC.into(), topic_id: clients.topic_id.get(), partitions };
    OffsetCommitRequest { group_id: group_id(group), topics: vec![topic], ..Default::default() }
}

async fn send(
    clients: &Clients,
    group: usize,
    request: &OffsetCommitRequest,
    connection: &mut Connection,
) -> Result<ErrorCode, Retry> {
    let offset = request.topics[0].partitions[0].committed_offset;
    record(clients, group, Commit::Sent(offset));
    let code = connection.call(request).await?.topics[0].partitions[0].error_code;
    if code == ErrorCode::None {
        record(clients, group, Commit::Acknowledged(offset));
    }
    Ok(code)
}

impl Member<'_> {
    async fn work(&mut self, connections: &mut Connections<'_>) -> Result<(), Retry> {
        let (clients, group) = (self.clients, self.group);
        let coordinator = find_coordinator(connections, group).await?;
        connections.visit(coordinator, async |connection| fetch(clients, group, connection).await).await?;
        while self.acknowledged < 0 || !clients.winding_down.get() {
            let step = connections.visit(coordinator, async |connection| match self.generation {
                None => self.join(connection).await,
                Some(generation) => self.commit(generation, connection).await,
            });
            step.await?;
            clients.dawdle(10).await;
        }
        Ok(())
    }

    async fn join(&mut self, connection: &mut Connection) -> Result<(), Retry> {
        let join = JoinGroupRequest {
            group_id: group_id(self.group),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: SESSION_TIMEOUT_MS,
            member_id: self.id.clone(),
            protocol_type: "simulation".into(),
            protocols: vec![JoinGroupRequestProtocol { name: "all".into(), metadata: Bytes::new() }],
            ..Default::default()
        };
        let joined = connection.call(&join).await?;
        self.id = joined.member_id;
        if !self.is_member(joined.error_code)? {
            return Ok(());
        }
        let assignment = Bytes::from(joined.generation_id.to_string());
        let sync = SyncGroupRequest {
            group_id: join.group_id,
            generation_id: joined.generation_id,
            member_id: self.id.clone(),
            protocol_type: joined.protocol_type,
            protocol_name: joined.protocol_name,
            assignments: vec![SyncGroupRequestAssignment {
                member_id: self.id.clone(),
                assignment: assignment.clone(),
            }],
            ..Default::default()
        };
        let synced = connection.call(&sync).await?;
        if self.is_member(synced.error_code)? {
            assert_eq!(synced.assignment, assignment);
            self.generation = Some(joined.generation_id);
            fetch(self.clients, self.group, connection).await?;
        }
        Ok(())
    }

    async fn commit(&mut self, generation: i32, connection: &mut Connection) -> Result<(), Retry> {
        let offset = self.acknowledged + 1;
        let request = OffsetCommitRequest {
            generation_id_or_member_epoch: generation,
            member_id: self.id.clone(),
            ..commit_of(self.clients, self.group, offset)
        };
        if self.is_member(send(self.clients, self.group, &request, connection).await?)? {
            self.acknowledged = offset;
        }
        Ok(())
    }

    /// False if the answer says to join again.
    fn is_member(&mut self, code: ErrorCode) -> Result<bool, Retry> {
        match code {
            ErrorCode::UnknownMemberId => self.id = Str::default(),
            ErrorCode::MemberIdRequired | ErrorCode::IllegalGeneration | ErrorCode::RebalanceInProgress => {}
            other => return self.clients.succeeded(other).map(|()| true),
        }
        self.generation = None;
        Ok(false)
    }
}
