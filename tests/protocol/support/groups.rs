//! Members of classic groups, and committed offsets.

use describe_groups_response::DescribedGroup;
use kafka_protocol::protocol::StrBytes;

use super::*;

/// A member with a connection of its own. It tracks its id and generation as a real client would.
pub struct Member {
    pub client: Client,
    /// What the next JoinGroup will say.
    pub request: JoinGroupRequest,
    pub generation: i32,
    protocol: Option<StrBytes>,
}

impl Member {
    /// Not the consumers' type, so the broker must treat metadata and assignments as opaque.
    pub const PROTOCOL_TYPE: &str = "opaque";
    pub const PROTOCOL: &str = "first";

    /// Has yet to join. Its timeouts outlast any test.
    pub fn new(client: Client, group: &str) -> Self {
        let request = new!(JoinGroupRequest {
            group_id: text(group),
            session_timeout_ms: FOREVER_MS,
            rebalance_timeout_ms: FOREVER_MS,
            protocol_type: text(Self::PROTOCOL_TYPE),
        });
        Self { client, request, generation: -1, protocol: None }.offering(&[Self::PROTOCOL])
    }

    /// Offers these protocols, best first. The metadata of each is its name.
    pub fn offering(mut self, protocols: &[&str]) -> Self {
        let protocol = |&name: &&str| {
            new!(join_group_request::JoinGroupRequestProtocol {
                name: text(name),
                metadata: name.to_owned().into(),
            })
        };
        self.request.protocols = protocols.iter().map(protocol).collect();
        self
    }

    pub fn with_instance(mut self, instance: &str) -> Self {
        self.request.group_instance_id = Some(text(instance));
        self
    }

    pub fn id(&self) -> String {
        self.request.member_id.to_string()
    }

    /// Sends the JoinGroup that counts, after the round trip for a member id if the version needs one.
    #[track_caller]
    pub fn start_join(&mut self) -> Pending<JoinGroupRequest> {
        let anonymous = self.request.member_id.is_empty() && self.request.group_instance_id.is_none();
        if anonymous && self.client.version::<JoinGroupRequest>() >= 4 {
            let response = self.client.call(&self.request);
            assert_eq!(outcome(response.error_code), Err(MemberIdRequired));
            self.request.member_id = response.member_id;
        }
        self.client.send(&self.request)
    }

    #[track_caller]
    pub fn finish_join(
        &mut self,
        pending: Pending<JoinGroupRequest>,
    ) -> Result<JoinGroupResponse, ResponseError> {
        let response = self.client.receive(pending);
        outcome(response.error_code)?;
        self.request.member_id = response.member_id.clone();
        self.generation = response.generation_id;
        self.protocol = response.protocol_name.clone();
        Ok(response)
    }

    #[track_caller]
    pub fn join(&mut self) -> Result<JoinGroupResponse, ResponseError> {
        let pending = self.start_join();
        self.finish_join(pending)
    }

    /// `assignments` pairs member ids with what they get; only a leader gives any.
    pub fn sync_request(&self, assignments: &[(&str, &str)]) -> SyncGroupRequest {
        let assignment = |&(member, assignment): &(&str, &str)| {
            new!(sync_group_request::SyncGroupRequestAssignment {
                member_id: text(member),
                assignment: assignment.to_owned().into(),
            })
        };
        new!(SyncGroupRequest {
            group_id: self.request.group_id.clone(),
            generation_id: self.generation,
            member_id: self.request.member_id.clone(),
            group_instance_id: self.request.group_instance_id.clone(),
            protocol_type: Some(self.request.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            assignments: assignments.iter().map(assignment).collect(),
        })
    }

    pub fn start_sync(&mut self, assignments: &[(&str, &str)]) -> Pending<SyncGroupRequest> {
        self.client.send(&self.sync_request(assignments))
    }

    #[track_caller]
    pub fn finish_sync(&mut self, pending: Pending<SyncGroupRequest>) -> Result<Bytes, ResponseError> {
        let response = self.client.receive(pending);
        outcome(response.error_code).map(|()| response.assignment)
    }

    #[track_caller]
    pub fn sync(&mut self, assignments: &[(&str, &str)]) -> Result<Bytes, ResponseError> {
        let pending = self.start_sync(assignments);
        self.finish_sync(pending)
    }

    #[track_caller]
    pub fn heartbeat(&mut self) -> Result<(), ResponseError> {
        let request = new!(HeartbeatRequest {
            group_id: self.request.group_id.clone(),
            generation_id: self.generation,
            member_id: self.request.member_id.clone(),
            group_instance_id: self.request.group_instance_id.clone(),
        });
        outcome(self.client.call(&request).error_code)
    }

    #[track_caller]
    pub fn leave(&mut self) -> Result<(), ResponseError> {
        let mut request = new!(LeaveGroupRequest { group_id: self.request.group_id.clone() });
        if self.client.version::<LeaveGroupRequest>() >= 3 {
            request.members = vec![new!(leave_group_request::MemberIdentity {
                member_id: self.request.member_id.clone(),
                group_instance_id: self.request.group_instance_id.clone(),
            })];
        } else {
            request.member_id = self.request.member_id.clone();
        }
        let response = self.client.call(&request);
        outcome(response.error_code)?;
        assert_eq!(response.members.len(), request.members.len());
        response.members.iter().try_for_each(|member| outcome(member.error_code))
    }

    /// Commits an offset for partition 0, as this member.
    #[track_caller]
    pub fn commit(&mut self, topic: &Topic, offset: i64) -> Result<(), ResponseError> {
        let version = self.client.version::<OffsetCommitRequest>();
        let request = commit_request(version, &self.request.group_id, topic, &[(0, Commit::at(offset))])
            .with_generation_id_or_member_epoch(self.generation)
            .with_member_id(self.request.member_id.clone())
            .with_group_instance_id(self.request.group_instance_id.clone());
        only(self.client.send_commit(&request))
    }

    /// Makes an empty group stable, with this as its one member, assigned "all".
    #[track_caller]
    pub fn settle(mut self) -> Self {
        self.join().unwrap();
        assert_eq!(self.sync(&[(&self.id(), "all")]), Ok("all".into()));
        self
    }

    /// Brings a second member into this one's group, as far as the end of the join.
    #[track_caller]
    pub fn admit(&mut self, newcomer: &mut Member) -> JoinGroupResponse {
        let pending = newcomer.start_join();
        eventually_eq(|| self.heartbeat(), Err(RebalanceInProgress));
        let response = self.join().unwrap();
        newcomer.finish_join(pending).unwrap();
        response
    }

    /// As [`Self::admit`], on to a stable group where the two are assigned "left" and "right".
    #[track_caller]
    pub fn share_with(&mut self, mut newcomer: Member) -> Member {
        self.admit(&mut newcomer);
        assert_eq!(self.sync(&[(&self.id(), "left"), (&newcomer.id(), "right")]), Ok("left".into()));
        assert_eq!(newcomer.sync(&[]), Ok("right".into()));
        newcomer
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
}

impl Commit {
    pub fn at(offset: i64) -> Self {
        Self { offset, leader_epoch: -1, metadata: String::new() }
    }

    /// What the broker reports where nothing is committed.
    pub fn none() -> Self {
        Self::at(-1)
    }
}

/// How OffsetCommit and OffsetFetch name a topic at `version`.
fn topic_key(topic: &Topic, version: i16) -> TopicName {
    if version >= 10 { text(&topic.id.to_string()) } else { text(&topic.name) }
}

/// A commit from outside any group's membership.
pub fn commit_request(
    version: i16,
    group: &str,
    topic: &Topic,
    commits: &[(i32, Commit)],
) -> OffsetCommitRequest {
    use offset_commit_request::*;
    let partition = |(index, commit): &(i32, Commit)| {
        new!(OffsetCommitRequestPartition {
            partition_index: *index,
            committed_offset: commit.offset,
            committed_leader_epoch: commit.leader_epoch,
            committed_metadata: Some(text(&commit.metadata)),
        })
    };
    let partitions = commits.iter().map(partition).collect();
    let topics = vec![new!(OffsetCommitRequestTopic { name: topic_key(topic, version), partitions })];
    new!(OffsetCommitRequest { group_id: text(group), topics })
}

impl Client {
    /// A new group's name, once its coordinator serves.
    #[track_caller]
    pub fn group(&mut self) -> String {
        let group = unique("group");
        self.await_coordinator(&group);
        group
    }

    #[track_caller]
    pub fn await_coordinator(&mut self, group: &str) {
        let find = new!(FindCoordinatorRequest { key: text(group) });
        eventually_eq(|| outcome(self.call_at(3, &find).error_code), Ok(()));
        let fetch = new!(OffsetFetchRequest { group_id: text(group), topics: None });
        eventually_eq(|| outcome(self.call_at(7, &fetch).error_code), Ok(()));
    }

    /// A would-be member, on a new connection.
    pub fn member(&self, group: &str) -> Member {
        Member::new(self.another(), group)
    }

    #[track_caller]
    pub fn describe_group(&mut self, group: &str) -> DescribedGroup {
        only(self.call(&new!(DescribeGroupsRequest { groups: vec![text(group)] })).groups)
    }

    /// Waits for a group to be in this state, with this many members.
    #[track_caller]
    pub fn await_group(&mut self, group: &str, state: &str, members: usize) {
        let describe = || {
            let group = self.describe_group(group);
            (group.group_state.to_string(), group.members.len())
        };
        eventually_eq(describe, (state.to_owned(), members));
    }

    #[track_caller]
    pub fn commit(
        &mut self,
        group: &str,
        topic: &Topic,
        partition: i32,
        commit: Commit,
    ) -> Result<(), ResponseError> {
        let version = self.version::<OffsetCommitRequest>();
        only(self.send_commit(&commit_request(version, group, topic, &[(partition, commit)])))
    }

    /// Each partition's outcome, by index.
    #[track_caller]
    pub fn send_commit(&mut self, request: &OffsetCommitRequest) -> Vec<Result<(), ResponseError>> {
        let mut topic = only(self.call(request).topics);
        assert_eq!(topic.name, request.topics[0].name);
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        topic.partitions.iter().map(|partition| outcome(partition.error_code)).collect()
    }

    /// Asks with `require_stable` where the version has it, as newer clients always do.
    #[track_caller]
    pub fn committed(&mut self, group: &str, topic: &Topic, partition: i32) -> Result<Commit, ResponseError> {
        use offset_fetch_request::*;
        // The two layouts have the same fields in different types.
        macro_rules! commit_in {
            ($response:expr) => {{
                outcome($response.error_code)?;
                let found = only(only($response.topics).partitions);
                assert_eq!(found.partition_index, partition);
                outcome(found.error_code).map(|()| Commit {
                    offset: found.committed_offset,
                    leader_epoch: found.committed_leader_epoch,
                    metadata: found.metadata.expect("metadata should be empty, not null").to_string(),
                })
            }};
        }
        let version = self.version::<OffsetFetchRequest>();
        let (name, partition_indexes) = (topic_key(topic, version), vec![partition]);
        let request = new!(OffsetFetchRequest { require_stable: version >= 7 });
        if version >= 8 {
            let topics = Some(vec![new!(OffsetFetchRequestTopics { name, partition_indexes })]);
            let groups = vec![new!(OffsetFetchRequestGroup { group_id: text(group), topics })];
            let response = only(self.call(&request.with_groups(groups)).groups);
            commit_in!(response)
        } else {
            let topics = Some(vec![new!(OffsetFetchRequestTopic { name, partition_indexes })]);
            let response = self.call(&request.with_group_id(text(group)).with_topics(topics));
            commit_in!(response)
        }
    }
}

impl Cluster {
    /// Waits until the running brokers agree on one of themselves as the coordinator, and it serves.
    #[track_caller]
    pub fn await_coordinator(&self, group: &str) -> i32 {
        let find = new!(FindCoordinatorRequest { key: text(group) });
        let named_by = |id| self.client(id).call_at(3, &find).node_id.0;
        let mut coordinator = NO_LEADER;
        eventually("the brokers agree on a coordinator", || {
            let brokers = self.brokers();
            coordinator = named_by(brokers[0]);
            brokers.contains(&coordinator) && brokers.iter().all(|&id| named_by(id) == coordinator)
        });
        self.client(coordinator).await_coordinator(group);
        coordinator
    }
}
