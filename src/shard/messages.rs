//! Everything that crosses from one core to another, and the one way in which it does.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use futures_lite::future::poll_fn;

use super::controller as quorum;
use super::{
    Shard, appends, arrivals, cleaning, coordinators, fetches, health, lag, lookups, membership, metrics,
    reconcile, storage, transactions, watches,
};
use crate::controller;
use crate::quota::Bucket;
use crate::runtime::CoreId;
use crate::wire::messages::{
    allocate_producer_ids, alter_client_quotas, alter_partition, alter_partition_reassignments,
    alter_user_scram_credentials, broker_heartbeat, broker_registration, create_acls, delete_acls,
    elect_leaders, list_partition_reassignments, offline_replicas, report_log_ends, unregister_broker,
};

/// Declares the messages. Each travels with the means to answer it.
macro_rules! messages {
    ($($module:ident::$name:ident,)*) => {
        pub enum Message {
            $($name($module::$name, Responder<<$module::$name as Ask>::Reply>),)*
            /// Any of them, with who pays for the time that it takes.
            Billed(Box<Message>, Arc<Bucket>),
        }

        impl Message {
            fn deliver(self, shard: &Rc<Shard>) {
                match self {
                    $(Self::$name(message, reply) => message.handle(shard, reply),)*
                    Self::Billed(message, payer) => shard.at_cost_of(Some(payer), || message.deliver(shard)),
                }
            }
        }

        $(impl Listed for $module::$name {
            fn seal(self, reply: Responder<Self::Reply>) -> Message {
                Message::$name(self, reply)
            }
        })*
    };
}

messages! {
    arrivals::Arrival,
    appends::Append,
    appends::Import,
    watches::Watch,
    watches::Unwatch,
    fetches::Reports,
    fetches::ForwardedFetch,
    fetches::CloseSession,
    lookups::FindOffsets,
    coordinators::CoordinateGroup,
    transactions::CoordinateTransaction,
    transactions::CommitInTransaction,
    transactions::WriteMarkers,
    transactions::ListProducers,
    self::Echo,
    health::CheckCore,
    membership::NodeId,
    reconcile::Install,
    quorum::Announce,
    quorum::DescribeQuorum,
    quorum::ChangeVoters,
    storage::DirChanged,
    storage::MeasureLogs,
    storage::MovePartition,
    storage::UseDirs,
    storage::AwaitLogs,
    storage::CountOpening,
    storage::DeleteRecords,
    storage::CloseLogs,
    cleaning::FindDirty,
    cleaning::Clean,
    metrics::ReadMetrics,
    lag::ListCommits,
    controller::CreateTopics,
    controller::CreatePartitions,
    controller::DeleteTopics,
    controller::AlterConfigs,
    controller::FenceBroker,
    controller::RestorePreferredLeaders,
    controller::ElectMissingLeaders,
    controller::GrowInternalTopics,
    create_acls::CreateAclsRequest,
    delete_acls::DeleteAclsRequest,
    alter_client_quotas::AlterClientQuotasRequest,
    elect_leaders::ElectLeadersRequest,
    alter_partition_reassignments::AlterPartitionReassignmentsRequest,
    list_partition_reassignments::ListPartitionReassignmentsRequest,
    alter_user_scram_credentials::AlterUserScramCredentialsRequest,
    unregister_broker::UnregisterBrokerRequest,
    broker_registration::BrokerRegistrationRequest,
    broker_heartbeat::BrokerHeartbeatRequest,
    alter_partition::AlterPartitionRequest,
    allocate_producer_ids::AllocateProducerIdsRequest,
    offline_replicas::OfflineReplicasRequest,
    report_log_ends::ReportLogEndsRequest,
}

/// A message. Its handler runs on the receiving core, and must not block it.
pub trait Ask: Send + 'static {
    type Reply: Send + 'static;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>);
}

/// Goes to a core and comes back by its lane, and so behind all that the core has sent before.
pub struct Echo {
    back_to: Option<CoreId>,
}

impl Ask for Echo {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        match self.back_to {
            Some(asker) => shard.send(asker, Self { back_to: None }, reply),
            None => reply.send(()),
        }
    }
}

/// A message that is in the list above.
pub trait Listed: Ask {
    fn seal(self, reply: Responder<Self::Reply>) -> Message;
}

/// The way back to whoever asked. It can be kept for as long as the answer takes, and holds no lane slot.
#[derive(Debug)]
pub struct Responder<T>(Option<oneshot::Sender<T>>);

impl<T> Responder<T> {
    /// A responder, and the answer that it will be given.
    pub fn new() -> (Self, impl Future<Output = Result<T, Stopped>> + use<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(Some(sender)), async move { receiver.await.map_err(|oneshot::RecvError| Stopped) })
    }

    /// The asker may have gone, which is no concern of the answerer's.
    pub fn send(self, answer: T) {
        if let Some(sender) = self.0 {
            let _ = sender.send(answer);
        }
    }
}

/// The question was dropped unanswered, because the broker is stopping.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the broker is stopping")]
pub struct Stopped;

impl Shard {
    /// Sends `message` now, before the future is first polled. A core's messages to another keep their order.
    ///
    /// A message to this core is handled inside the call, so hold no borrow of the shard's state across it.
    pub fn ask<M: Listed>(
        self: &Rc<Self>,
        core: CoreId,
        message: M,
    ) -> impl Future<Output = Result<M::Reply, Stopped>> + use<M> {
        let (reply, answer) = Responder::new();
        self.send(core, message, reply);
        answer
    }

    /// Like `ask`, for when nobody waits for the answer.
    pub fn tell(self: &Rc<Self>, core: CoreId, message: impl Listed) {
        self.send(core, message, Responder(None));
    }

    /// Asks every core at once. The answers are in order of core.
    pub async fn ask_all<M: Listed>(
        self: &Rc<Self>,
        mut message: impl FnMut() -> M,
    ) -> Result<Vec<M::Reply>, Stopped> {
        let asked: Vec<_> = self.cores().map(|core| self.ask(core, message())).collect();
        let mut answers = Vec::with_capacity(asked.len());
        for answer in asked {
            answers.push(answer.await?);
        }
        Ok(answers)
    }

    fn send<M: Listed>(self: &Rc<Self>, core: CoreId, message: M, reply: Responder<M::Reply>) {
        if core == self.core() {
            message.handle(self, reply);
        } else {
            self.metrics.counts.messages_sent.increment();
            let message = message.seal(reply);
            match self.payer.bucket() {
                None => self.lanes.send(core, message),
                Some(payer) => self.lanes.send(core, Message::Billed(Box::new(message), payer)),
            }
        }
    }

    pub(super) async fn deliver_messages(self: Rc<Self>) {
        poll_fn(|cx| {
            self.lanes.receive(cx, |message| self.deliver(message));
            Poll::Pending
        })
        .await
    }

    /// Handles every message that has been sent to this core so far. Replies bypass the lanes, so a client
    /// can act on one before this core has seen what was sent ahead of it.
    pub(super) async fn catch_up(self: &Rc<Self>) {
        let overflowing = self.lanes.overflowing();
        self.at_cost_of(None, || self.lanes.drain(|message| self.deliver(message)));
        for sender in overflowing {
            self.unless(|| self.is_stuck(sender), self.ask(sender, Echo { back_to: Some(self.core()) }))
                .await;
        }
    }

    fn deliver(self: &Rc<Self>, message: Message) {
        self.metrics.counts.messages_received.increment();
        message.deliver(self);
    }
}
