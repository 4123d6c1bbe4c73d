//! Everything that crosses from one core to another, and the service that receives each.
//!
//! All the messages share one lane for each pair of cores, since a fetch depends on the order between
//! messages of different kinds.

use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::Poll;

use futures_lite::future::poll_fn;

use super::core::Handler;
use super::core::{Ask, Core, ReplyTo, Responder, Sends};
use super::fetch::{self, DrainsLanes};
use super::{
    Shard, balancer, cluster, connections, coordinators, log_dirs, lookups, replicas, reporting, watchdog,
};
use crate::controller;
use crate::metadata::BrokerId;
use crate::quota::Bucket;
use crate::runtime::{CoreId, Lanes};
use crate::wire::messages::{
    allocate_producer_ids, alter_client_quotas, alter_partition, alter_partition_reassignments,
    alter_user_scram_credentials, broker_heartbeat, broker_registration, create_acls, delete_acls,
    elect_leaders, list_partition_reassignments, offline_replicas, report_log_ends, unregister_broker,
};

/// Declares the messages, under the field of [`Shard`] that receives them.
macro_rules! messages {
    ($($($service:ident).+ { $($module:ident::$name:ident,)* })*) => {
        /// Each travels with the means to answer it.
        pub enum Message {
            $($($name($module::$name, ReplyTo<$module::$name>),)*)*
            /// Any of them, with the request quota that is charged for the time that it takes.
            Charged(Box<Message>, Arc<Bucket>),
            /// Comes before there is a shard, if the broker's settings give no id. See `node_id.rs`.
            NodeId(BrokerId, Responder<()>),
        }

        impl Message {
            fn deliver(self, shard: &Shard) {
                match self {
                    $($(Self::$name(message, reply) => message.deliver(shard, reply),)*)*
                    Self::Charged(message, quota) => {
                        shard.core.request_time.charge(Some(quota), || message.deliver(shard));
                    }
                    Self::NodeId(..) => unreachable!("a shard starts only once it has an id"),
                }
            }
        }

        $(messages!(@routes ($($service).+) $($module::$name)*);)*
    };
    (@routes $service:tt $($module:ident::$name:ident)*) => {
        $(messages!(@route $service $module::$name);)*
    };
    (@route ($($service:ident).+) $module:ident::$name:ident) => {
        impl Routed for $module::$name {
            fn deliver(self, shard: &Shard, reply: ReplyTo<Self>) {
                shard.$($service).+.handle(self, reply);
            }

            fn into_message(self, reply: ReplyTo<Self>) -> Message {
                Message::$name(self, reply)
            }
        }
    };
}

messages! {
    cluster.quorum {
        cluster::AnnounceQuorum,
    }
    cluster.raft {
        cluster::DescribeQuorum,
        cluster::ChangeVoters,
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
    connections {
        connections::NewConnection,
    }
    replicas {
        replicas::AppendRecords,
        replicas::ImportRecords,
        replicas::Watch,
        replicas::Unwatch,
    }
    lookups {
        lookups::FindOffsets,
        lookups::DescribeProducers,
    }
    log_dirs {
        log_dirs::InstallLogDirs,
        log_dirs::AwaitRecovery,
        log_dirs::CountOpeningLogs,
        log_dirs::LogDirChanged,
        log_dirs::MovePartition,
        log_dirs::DeleteRecords,
        log_dirs::CloseLogs,
    }
    log_dirs.cleaner {
        log_dirs::FindDirtyLogs,
        log_dirs::CleanLog,
    }
    fetch {
        replicas::ReadResults,
        fetch::MoveSession,
        fetch::ReportSession,
        fetch::CloseSession,
        fetch::Echo,
    }
    balancer {
        balancer::TrafficBegan,
        balancer::SurveyCore,
        balancer::OfferPartitions,
        balancer::ExpectPartitions,
        balancer::CancelHandover,
        balancer::SwitchPlacement,
        balancer::ReleasePartitions,
        balancer::ReceivePartitions,
    }
    coordinators {
        replicas::VerifyTransaction,
        coordinators::CommitInTransaction,
        coordinators::WriteMarkers,
        coordinators::ListCommits,
    }
    coordinators.groups {
        coordinators::GroupRequest,
    }
    coordinators.transactions {
        coordinators::TransactionRequest,
    }
    watchdog {
        watchdog::CheckCore,
    }
    reporting {
        reporting::ReadMetrics,
        reporting::MeasureLogs,
    }
    publisher {
        cluster::InstallImage,
    }
}

/// A message that is in the list above.
pub trait Routed: Ask + Sized {
    fn deliver(self, shard: &Shard, reply: ReplyTo<Self>);
    fn into_message(self, reply: ReplyTo<Self>) -> Message;
}

/// What each service's sender is, in a running broker.
pub struct Router {
    core: Rc<Core>,
    lanes: Lanes<Message>,
    /// Weak, since the shard's services hold the router. The task that receives keeps the shard alive.
    shard: Weak<Shard>,
}

impl Router {
    pub(super) fn new(core: Rc<Core>, lanes: Lanes<Message>, shard: Weak<Shard>) -> Rc<Self> {
        Rc::new(Self { core, lanes, shard })
    }

    fn send_by_lane(&self, to: CoreId, message: Message) {
        self.core.metrics.counts.messages_sent.increment();
        match self.core.request_time.quota() {
            None => self.lanes.send(to, message),
            Some(quota) => self.lanes.send(to, Message::Charged(Box::new(message), quota)),
        }
    }
}

impl<M: Routed> Sends<M> for Router {
    fn send(&self, to: CoreId, message: M, reply: ReplyTo<M>) {
        if to != self.core.id {
            self.send_by_lane(to, message.into_message(reply));
        } else if let Some(shard) = self.shard.upgrade() {
            message.deliver(&shard, reply);
        }
    }
}

impl DrainsLanes for Router {
    fn drain(&self) -> Vec<CoreId> {
        let overflowing = self.lanes.overflowing();
        if let Some(shard) = self.shard.upgrade() {
            self.core.request_time.charge(None, || self.lanes.drain(|message| deliver(&shard, message)));
        }
        overflowing
    }
}

/// Delivers what the other cores send, for as long as this one runs.
pub(super) async fn receive(shard: Rc<Shard>) {
    poll_fn(|cx| {
        shard.router.lanes.receive(cx, |message| deliver(&shard, message));
        Poll::Pending
    })
    .await
}

fn deliver(shard: &Shard, message: Message) {
    shard.core.metrics.counts.messages_received.increment();
    message.deliver(shard);
}
