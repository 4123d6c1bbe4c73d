//! The groups of one partition of `__consumer_offsets`: routes requests and timers to them. Kafka's
//! counterpart is `GroupCoordinatorShard`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::classic::join_error;
use super::cleanup::OffsetCleaner;
use super::consumer::FinishedJob;
use super::load::{Groups, LoadedState};
use super::operation::{Answer, Command, JoinGroup, LeaveGroup};
use super::pending::OpenTransactions;
use super::{BackgroundTask, GroupContext, GroupKind};
use crate::config::{BrokerConfig, CoordinatorLog};
use crate::coordinator::{ClusterView, CoordinatorOutput, Deadlines, Now, RequestId, StateMachine};
use crate::metadata::OFFSETS_TOPIC;
use crate::wire::batch::Batch;
use crate::wire::messages::leave_group::MemberResponse;
use crate::wire::{ErrorCode, Str};

/// How many groups one tick serves. The rest stay due.
const GROUPS_PER_TICK: usize = 256;

pub struct GroupCoordinator {
    pub(super) groups: Groups,
    pub(super) transactions: OpenTransactions,
    /// The earliest deadline of each group that has one.
    deadlines: Deadlines,
    pub(super) cleaner: OffsetCleaner,
    pub(super) cx: GroupContext,
}

impl StateMachine for GroupCoordinator {
    const TOPIC: &str = OFFSETS_TOPIC;
    type Command = Command;
    type Answer = Answer;
    type LoadedState = LoadedState;
    type BackgroundTask = BackgroundTask;

    fn log_config(config: &BrokerConfig) -> &CoordinatorLog {
        &config.group.log
    }

    fn start(stored: LoadedState, config: &BrokerConfig, cluster: ClusterView, now: Now, seed: u64) -> Self {
        let mut cx = GroupContext {
            now,
            config: config.group.clone(),
            authorizer: config.authorizer.clone(),
            image: cluster.image,
            image_serial: 0,
            random: fastrand::Rng::with_seed(seed),
            output: CoordinatorOutput::new(cluster.max_batch_bytes),
            tasks: VecDeque::new(),
            jobs_started: 0,
        };
        let mut groups = stored.groups;
        let mut deadlines = Deadlines::default();
        let mut cleaner = OffsetCleaner::default();
        for (id, group) in &mut groups {
            group.offsets.adopt_topic_ids(&cx.image);
            group.offsets.topics().iter().for_each(|topic| cleaner.watch(topic.id));
            group.kind.resume(&mut cx);
            deadlines.reset(id, group.kind.deadline());
        }
        cleaner.schedule(&groups, &cx);
        Self { groups, transactions: stored.transactions, deadlines, cleaner, cx }
    }

    fn handle(&mut self, now: Now, request_id: RequestId, command: Command) {
        self.cx.now = now;
        match command {
            Command::JoinGroup(join) => self.join(request_id, &join),
            Command::Sync(request) => {
                self.with_members(&request.group_id, |group, cx| group.sync(cx, request_id, &request))
            }
            Command::Heartbeat(request) => {
                let outcome = self.with_members(&request.group_id, |group, cx| group.heartbeat(cx, &request));
                self.cx
                    .output
                    .answer_at_once(request_id, Answer::Heartbeat(outcome.err().unwrap_or(ErrorCode::None)));
            }
            Command::ConsumerHeartbeat(heartbeat) => {
                let id = &heartbeat.request.group_id;
                if heartbeat.joins() {
                    self.groups.entry(id.clone()).or_default();
                }
                let outcome = self.with_members(id, |group, cx| group.consumer_heartbeat(cx, &heartbeat));
                self.cx.output.answer(request_id, Answer::ConsumerHeartbeat(outcome));
            }
            Command::LeaveGroup(leave) => {
                self.answer(request_id, |this| Answer::LeaveGroup(this.leave(leave)))
            }
            Command::Commit(commit) => self.answer(request_id, |this| Answer::Commit(this.commit(&commit))),
            Command::EndTransaction(marker) => {
                self.cx.output.queue_marker(marker);
                self.transactions.end(&mut self.groups, marker);
                self.cx.output.answer(request_id, Answer::EndTransaction(()));
            }
            Command::Fetch(fetch) => self.answer(request_id, |this| Answer::Fetch(this.fetch(fetch))),
            Command::DeleteOffsets(request) => {
                self.answer(request_id, |this| Answer::DeleteOffsets(this.delete_offsets(request)))
            }
            Command::DeleteGroup(delete) => {
                self.answer(request_id, |this| Answer::DeleteGroup(this.delete(&delete.group_id)))
            }
            Command::DescribeGroup(query) => {
                self.answer(request_id, |this| Answer::DescribeGroup(this.describe(&query.group_id)))
            }
            Command::DescribeConsumerGroup(query) => self.answer(request_id, |this| {
                Answer::DescribeConsumerGroup(this.describe_consumers(&query.group_id))
            }),
            Command::List(request) => self.answer(request_id, |this| Answer::List(this.list(&request))),
        }
        self.cleaner.schedule(&self.groups, &self.cx);
    }

    fn set_cluster(&mut self, now: Now, cluster: ClusterView) {
        self.cx.now = now;
        let before = std::mem::replace(&mut self.cx.image, cluster.image);
        self.cx.image_serial += 1;
        self.cx.output.max_batch_bytes = cluster.max_batch_bytes;
        self.cleaner.notice_deleted_topics(&before, &self.cx);
    }

    fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().into_iter().chain(self.cleaner.deadline()).min()
    }

    fn tick(&mut self, now: Now) {
        self.cx.now = now;
        for _ in 0..GROUPS_PER_TICK {
            let Some(id) = self.deadlines.pop_due(now.instant) else { break };
            self.with_group(&id, GroupKind::tick);
        }
        self.cleaner.tick(&mut self.groups, &mut self.cx);
    }

    fn has_batch(&self) -> bool {
        self.cx.output.has_batch()
    }

    fn take_batch(&mut self) -> Option<Batch> {
        self.cx.output.take_batch(self.cx.now.unix_ms)
    }

    fn has_task(&self) -> bool {
        !self.cx.tasks.is_empty()
    }

    fn take_task(&mut self) -> Option<BackgroundTask> {
        self.cx.tasks.pop_front()
    }

    fn output(&mut self) -> &mut CoordinatorOutput<Answer> {
        &mut self.cx.output
    }
}

impl GroupCoordinator {
    pub fn finish(&mut self, now: Now, job: FinishedJob) {
        self.cx.now = now;
        self.with_group(&job.group.clone(), |kind, cx| {
            if let GroupKind::Consumer(group) = kind {
                group.finish(cx, job);
            }
        });
    }

    /// Lets a group take a step, and notes its next deadline. `None` if there is no such group.
    pub(super) fn with_group<T>(
        &mut self,
        id: &Str,
        step: impl FnOnce(&mut GroupKind, &mut GroupContext) -> T,
    ) -> Option<T> {
        let kind = &mut self.groups.get_mut(id)?.kind;
        let output = step(kind, &mut self.cx);
        kind.after_step(&mut self.cx);
        self.deadlines.reset(id, kind.deadline());
        Some(output)
    }

    /// Like `with_group`, but a missing group answers as a simple group with no members would.
    fn with_members<T>(
        &mut self,
        id: &Str,
        mut step: impl FnMut(&mut GroupKind, &mut GroupContext) -> T,
    ) -> T {
        self.with_group(id, &mut step).unwrap_or_else(|| step(&mut GroupKind::Simple, &mut self.cx))
    }

    fn answer(&mut self, request_id: RequestId, decide: impl FnOnce(&mut Self) -> Answer) {
        let answer = decide(self);
        self.cx.output.answer(request_id, answer);
    }

    fn join(&mut self, request_id: RequestId, join: &JoinGroup) {
        let id = &join.request.group_id;
        let member_id = &join.request.member_id;
        let allowed = self.cx.config.min_session_timeout..=self.cx.config.max_session_timeout;
        let session_ms = u64::try_from(join.request.session_timeout_ms);
        if !session_ms.is_ok_and(|ms| allowed.contains(&Duration::from_millis(ms))) {
            return self
                .cx
                .output
                .answer(request_id, join_error(member_id.clone(), ErrorCode::InvalidSessionTimeout));
        }
        if member_id.is_empty() {
            self.groups.entry(id.clone()).or_default();
        }
        self.with_members(id, |group, cx| group.join(cx, request_id, join));
    }

    fn leave(&mut self, LeaveGroup { group_id, members }: LeaveGroup) -> Vec<MemberResponse> {
        let codes = self.with_members(&group_id, |group, cx| group.leave(cx, &members));
        let responses = members.into_iter().zip(codes).map(|(who, error_code)| MemberResponse {
            member_id: who.member_id,
            group_instance_id: who.group_instance_id,
            error_code,
        });
        responses.collect()
    }
}
