//! What a broker asks of the active controller, in this process or another.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{AskError, Route};
use crate::controller::CreateTopics;
use crate::shard::{FIRST_CORE, Shard, Stopped};
use crate::wire::messages::allocate_producer_ids::{AllocateProducerIdsRequest, AllocateProducerIdsResponse};
use crate::wire::messages::alter_partition::{AlterPartitionRequest, AlterPartitionResponse};
use crate::wire::messages::create_topics::{CreatableTopicResult, CreateTopicsRequest, CreateTopicsResponse};
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineReplicasResponse};
use crate::wire::messages::report_log_ends::{ReportLogEndsRequest, ReportLogEndsResponse};
use crate::wire::{ErrorCode, Request};

/// A request that the active controller serves.
pub trait ForController: Request + Clone {
    /// Carries it out on this node.
    async fn execute(self, shard: &Rc<Shard>) -> Result<Self::Response, Stopped>;

    /// The error that concerns the whole request.
    fn error_code(response: &Self::Response) -> ErrorCode;
}

/// For requests that are commands as they stand.
macro_rules! commands {
    ($($request:ident => $response:ident,)*) => {$(
        impl ForController for $request {
            async fn execute(self, shard: &Rc<Shard>) -> Result<$response, Stopped> {
                let reply = shard.ask(FIRST_CORE, self).await?;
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

/// The results say only what became of each topic.
impl ForController for CreateTopicsRequest {
    async fn execute(self, shard: &Rc<Shard>) -> Result<CreateTopicsResponse, Stopped> {
        let Self { topics, validate_only, .. } = self;
        let names: Vec<_> = topics.iter().map(|topic| topic.name.clone()).collect();
        let reply = shard
            .ask(FIRST_CORE, CreateTopics { topics, validate_only, allowance: Default::default() })
            .await?;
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

impl Shard {
    /// Sends `request` again only while it is certain that nothing has come of it.
    /// A response never says `NOT_CONTROLLER` or `REQUEST_TIMED_OUT`.
    pub async fn ask_controller<R: ForController>(
        self: &Rc<Self>,
        request: R,
        timeout: Duration,
    ) -> Result<R::Response, AskError> {
        let deadline = self.runtime.now() + timeout;
        self.with_controller(deadline, async |route| self.ask_once(route, &request, deadline).await).await
    }

    pub(in crate::shard) async fn ask_once<R: ForController>(
        self: &Rc<Self>,
        route: Route<'_>,
        request: &R,
        deadline: Instant,
    ) -> Result<R::Response, AskError> {
        let response = match route {
            Route::Here => {
                self.runtime.before(deadline, request.clone().execute(self)).await.and_then(Result::ok)
            }
            Route::There(connection) => connection.call(request).await.ok(),
        };
        let response = response.ok_or(AskError::Unknown)?;
        match R::error_code(&response) {
            ErrorCode::NotController => Err(AskError::Unreachable),
            ErrorCode::RequestTimedOut => Err(AskError::Unknown),
            _ => Ok(response),
        }
    }
}
