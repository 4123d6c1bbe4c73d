//! The groups of one partition of `__consumer_offsets`: routes requests and timers to them. Kafka's
//! counterpart is `GroupCoordinatorShard`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::classic::refuse_join;
use super::consumer::Finished;
use super::load::{Groups, LoadedState};
use super::operation::{Answer, Command, JoinGroup, LeaveGroup};
use super::pending::Transactions;
use super::sweep::Sweeper;
use super::{BackgroundTask, Context, Membership};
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
    pub(super) transactions: Transactions,
    /// The earliest deadline of each group that has one.
    deadlines: Deadlines,
    pub(super) sweeper: Sweeper,
    pub(super) cx: Context,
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
        let mut cx = Context {
            now,
            config: config.group.clone(),
            authorizer: config.authorizer.clone(),
            image: cluster.image,
            image_serial: 0,
            random: fastrand::Rng::with_seed(seed),
            output: CoordinatorOutput::new(cluster.max_batch_bytes),
            errands: VecDeque::new(),
            jobs_started: 0,
        };
        let (mut groups, mut deadlines, mut sweeper) =
            (stored.groups, Deadlines::default(), Sweeper::default());
        for (id, group) in &mut groups {
            group.offsets.adopt_topic_ids(&cx.image);
            group.offsets.topics().iter().for_each(|topic| sweeper.watch(topic.id));
            group.membership.resume(&mut cx);
            deadlines.reset(id, group.membership.deadline());
        }
        sweeper.schedule(&groups, &cx);
        Self { groups, transactions: stored.transactions, deadlines, sweeper, cx }
    }

    fn handle(&mut self, now: Now, ticket: RequestId, command: Command) {
        self.cx.now = now;
        match command {
            Command::JoinGroup(join) => self.join(ticket, &join),
            Command::Sync(request) => {
                self.with_members(&request.group_id, |group, cx| group.sync(cx, ticket, &request))
            }
            Command::Heartbeat(request) => {
                let outcome = self.with_members(&request.group_id, |group, cx| group.heartbeat(cx, &request));
                self.cx
                    .output
                    .answer_at_once(ticket, Answer::Heartbeat(outcome.err().unwrap_or(ErrorCode::None)));
            }
            Command::ConsumerHeartbeat(heartbeat) => {
                let id = &heartbeat.request.group_id;
                if heartbeat.joins() {
                    self.groups.entry(id.clone()).or_default();
                }
                let outcome = self.with_members(id, |group, cx| group.consumer_heartbeat(cx, &heartbeat));
                self.cx.output.answer(ticket, Answer::ConsumerHeartbeat(outcome));
            }
            Command::LeaveGroup(leave) => self.answer(ticket, |this| Answer::LeaveGroup(this.leave(leave))),
            Command::Commit(commit) => self.answer(ticket, |this| Answer::Commit(this.commit(&commit))),
            Command::EndTransaction(marker) => {
                self.cx.output.mark(marker);
                self.transactions.end(&mut self.groups, marker);
                self.cx.output.answer(ticket, Answer::EndTransaction(()));
            }
            Command::Fetch(fetch) => self.answer(ticket, |this| Answer::Fetch(this.fetch(fetch))),
            Command::DeleteOffsets(request) => {
                self.answer(ticket, |this| Answer::DeleteOffsets(this.delete_offsets(request)))
            }
            Command::DeleteGroup(delete) => {
                self.answer(ticket, |this| Answer::DeleteGroup(this.delete(&delete.group_id)))
            }
            Command::DescribeGroup(query) => {
                self.answer(ticket, |this| Answer::DescribeGroup(this.describe(&query.group_id)))
            }
            Command::DescribeConsumerGroup(query) => self.answer(ticket, |this| {
                Answer::DescribeConsumerGroup(this.describe_consumers(&query.group_id))
            }),
            Command::List(request) => self.answer(ticket, |this| Answer::List(this.list(&request))),
        }
        self.sweeper.schedule(&self.groups, &self.cx);
    }

    fn set_cluster(&mut self, now: Now, cluster: ClusterView) {
        self.cx.now = now;
        let before = std::mem::replace(&mut self.cx.image, cluster.image);
        self.cx.image_serial += 1;
        self.cx.output.max_batch_bytes = cluster.max_batch_bytes;
        self.sweeper.notice_deleted_topics(&before, &self.cx);
    }

    fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().into_iter().chain(self.sweeper.deadline()).min()
    }

    fn tick(&mut self, now: Now) {
        self.cx.now = now;
        for _ in 0..GROUPS_PER_TICK {
            let Some(id) = self.deadlines.pop_due(now.instant) else { break };
            self.with_group(&id, Membership::tick);
        }
        self.sweeper.tick(&mut self.groups, &mut self.cx);
    }

    fn has_batch(&self) -> bool {
        self.cx.output.has_batch()
    }

    fn take_batch(&mut self) -> Option<Batch> {
        self.cx.output.take_batch(self.cx.now.unix_ms)
    }

    fn has_task(&self) -> bool {
        !self.cx.errands.is_empty()
    }

    fn take_task(&mut self) -> Option<BackgroundTask> {
        self.cx.errands.pop_front()
    }

    fn output(&mut self) -> &mut CoordinatorOutput<Answer> {
        &mut self.cx.output
    }
}

impl GroupCoordinator {
    pub fn finish(&mut self, now: Now, job: Finished) {
        self.cx.now = now;
        self.with_group(&job.group.clone(), |membership, cx| {
            if let Membership::Consumer(group) = membership {
                group.finish(cx, job);
            }
        });
    }

    /// Lets a group take a step, and notes its next deadline. `None` if there is no such group.
    pub(super) fn with_group<T>(
        &mut self,
        id: &Str,
        step: impl FnOnce(&mut Membership, &mut Context) -> T,
    ) -> Option<T> {
        let membership = &mut self.groups.get_mut(id)?.membership;
        let output = step(membership, &mut self.cx);
        membership.conclude(&mut self.cx);
        self.deadlines.reset(id, membership.deadline());
        Some(output)
    }

    /// Like `with_group`, but a missing group answers as a simple group with no members would.
    fn with_members<T>(&mut self, id: &Str, mut step: impl FnMut(&mut Membership, &mut Context) -> T) -> T {
        self.with_group(id, &mut step).unwrap_or_else(|| step(&mut Membership::Standalone, &mut self.cx))
    }

    fn answer(&mut self, ticket: RequestId, decide: impl FnOnce(&mut Self) -> Answer) {
        let answer = decide(self);
        self.cx.output.answer(ticket, answer);
    }

    fn join(&mut self, ticket: RequestId, join: &JoinGroup) {
        let (id, member_id) = (&join.request.group_id, &join.request.member_id);
        let allowed = self.cx.config.min_session_timeout..=self.cx.config.max_session_timeout;
        let session_ms = u64::try_from(join.request.session_timeout_ms);
        if !session_ms.is_ok_and(|ms| allowed.contains(&Duration::from_millis(ms))) {
            return self
                .cx
                .output
                .answer(ticket, refuse_join(member_id.clone(), ErrorCode::InvalidSessionTimeout));
        }
        if member_id.is_empty() {
            self.groups.entry(id.clone()).or_default();
        }
        self.with_members(id, |group, cx| group.join(cx, ticket, join));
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
