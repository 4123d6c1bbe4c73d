//! The requests that a broker makes of the active controller, in this process or another.

use std::time::{Duration, Instant};

use super::ControllerChannel;
use crate::controller::{CreateTopics, HeartbeatSource};
use crate::shard::cluster::peers::{ControllerCallError, ControllerRoute};
use crate::shard::core::{FIRST_CORE, Stopped};
use crate::wire::messages::allocate_producer_ids::{AllocateProducerIdsRequest, AllocateProducerIdsResponse};
use crate::wire::messages::alter_partition::{AlterPartitionRequest, AlterPartitionResponse};
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};
use crate::wire::messages::broker_registration::{BrokerRegistrationRequest, BrokerRegistrationResponse};
use crate::wire::messages::create_topics::{CreatableTopicResult, CreateTopicsRequest, CreateTopicsResponse};
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineReplicasResponse};
use crate::wire::messages::report_log_ends::{ReportLogEndsRequest, ReportLogEndsResponse};
use crate::wire::{ErrorCode, Request};

/// A request that the active controller serves.
pub trait ControllerRequest: Request + Clone {
    /// Carries it out on this node.
    async fn execute(self, channel: &ControllerChannel) -> Result<Self::Response, Stopped>;

    /// The error that concerns the whole request.
    fn error_code(response: &Self::Response) -> ErrorCode;
}

/// For requests that are controller commands themselves.
macro_rules! commands {
    ($($request:ident => $response:ident,)*) => {$(
        impl ControllerRequest for $request {
            async fn execute(self, channel: &ControllerChannel) -> Result<$response, Stopped> {
                let reply = channel.sender.ask(FIRST_CORE, self).await?;
                Ok(reply.unwrap_or_else(Into::into))
            }

            fn error_code(response: &$response) -> ErrorCode {
                response.error_code
            }
        }
    )*};
}

commands! {
    AllocateProducerIdsRequest => AllocateProducerIdsResponse,
    AlterPartitionRequest => AlterPartitionResponse,
    OfflineReplicasRequest => OfflineReplicasResponse,
    ReportLogEndsRequest => ReportLogEndsResponse,
}

/// The results have only each topic's name and error.
impl ControllerRequest for CreateTopicsRequest {
    async fn execute(self, channel: &ControllerChannel) -> Result<CreateTopicsResponse, Stopped> {
        let Self { topics, validate_only, .. } = self;
        let names: Vec<_> = topics.iter().map(|topic| topic.name.clone()).collect();
        let command = CreateTopics { topics, validate_only, allowance: Default::default() };
        let reply = channel.sender.ask(FIRST_CORE, command).await?;
        let outcomes = reply.unwrap_or_else(|refusal| vec![Err(refusal); names.len()]);
        let results = names.into_iter().zip(outcomes).map(|(name, outcome)| {
            let (error_code, error_message) =
                outcome.map_or_else(|refusal| (refusal.code, Some(refusal.message)), |_| Default::default());
            CreatableTopicResult { name, error_code, error_message, ..Default::default() }
        });
        Ok(CreateTopicsResponse { topics: results.collect(), ..Default::default() })
    }

    fn error_code(response: &CreateTopicsResponse) -> ErrorCode {
        response.topics.first().map_or(ErrorCode::None, |topic| topic.error_code)
    }
}

impl ControllerChannel {
    /// Sends `request` to the active controller, and retries only while it is certain to have had no effect.
    /// A response never says `NOT_CONTROLLER` or `REQUEST_TIMED_OUT`.
    pub async fn call<R: ControllerRequest>(
        &self,
        request: R,
        timeout: Duration,
    ) -> Result<R::Response, ControllerCallError> {
        let deadline = self.core.runtime.now() + timeout;
        self.peers
            .with_controller(deadline, async |route| self.call_once(route, &request, deadline).await)
            .await
    }

    pub(in crate::shard::cluster) async fn call_once<R: ControllerRequest>(
        &self,
        route: ControllerRoute<'_>,
        request: &R,
        deadline: Instant,
    ) -> Result<R::Response, ControllerCallError> {
        let response = match route {
            ControllerRoute::Local => {
                self.core.runtime.before(deadline, request.clone().execute(self)).await.and_then(Result::ok)
            }
            ControllerRoute::Remote(connection) => connection.call(request).await.ok(),
        };
        let response = response.ok_or(ControllerCallError::OutcomeUnknown)?;
        match R::error_code(&response) {
            ErrorCode::NotController => Err(ControllerCallError::Unreachable),
            ErrorCode::RequestTimedOut => Err(ControllerCallError::OutcomeUnknown),
            _ => Ok(response),
        }
    }
}

impl ControllerRequest for BrokerRegistrationRequest {
    async fn execute(self, channel: &ControllerChannel) -> Result<BrokerRegistrationResponse, Stopped> {
        channel.broker_sessions.register_broker(self, HeartbeatSource::Local).await
    }

    fn error_code(response: &BrokerRegistrationResponse) -> ErrorCode {
        response.error_code
    }
}

impl ControllerRequest for BrokerHeartbeatRequest {
    async fn execute(self, channel: &ControllerChannel) -> Result<BrokerHeartbeatResponse, Stopped> {
        channel.broker_sessions.handle_heartbeat(self, HeartbeatSource::Local).await
    }

    fn error_code(response: &BrokerHeartbeatResponse) -> ErrorCode {
        response.error_code
    }
}
