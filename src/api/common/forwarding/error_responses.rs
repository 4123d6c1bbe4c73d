//! The response of each forwarded API when the whole request fails, as when no controller can be reached.

use super::Forwardable;
use crate::controller::ApiError;
use crate::wire::messages::alter_configs::{self, AlterConfigsRequest, AlterConfigsResponse};
use crate::wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};
use crate::wire::messages::create_partitions::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopicResult,
};
use crate::wire::messages::create_topics::{CreatableTopicResult, CreateTopicsRequest, CreateTopicsResponse};
use crate::wire::messages::delete_topics::{DeletableTopicResult, DeleteTopicsRequest, DeleteTopicsResponse};
use crate::wire::messages::elect_leaders::{
    ElectLeadersRequest, ElectLeadersResponse, PartitionResult, ReplicaElectionResult, TopicPartitions,
};
use crate::wire::messages::incremental_alter_configs::{
    self, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
};
use crate::wire::messages::list_partition_reassignments::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use crate::wire::messages::unregister_broker::{UnregisterBrokerRequest, UnregisterBrokerResponse};
use crate::wire::messages::update_features::{UpdateFeaturesRequest, UpdateFeaturesResponse};
use crate::wire::{ErrorCode, Uuid};

/// For responses that have one error for the whole request. A request's field for its timeout is in brackets.
macro_rules! refused_whole {
    ($($request:ident $([$timeout:ident])? => $response:ident,)*) => {$(
        impl Forwardable for $request {
            $(fn timeout_ms(&self) -> i32 {
                self.$timeout
            })?

            fn error_response(self, ApiError { code, message }: ApiError) -> $response {
                $response { error_code: code, error_message: Some(message), ..Default::default() }
            }

            fn is_not_controller(response: &$response) -> bool {
                response.error_code == ErrorCode::NotController
            }
        }
    )*};
}

refused_whole! {
    AlterPartitionReassignmentsRequest [timeout_ms] => AlterPartitionReassignmentsResponse,
    ListPartitionReassignmentsRequest [timeout_ms] => ListPartitionReassignmentsResponse,
    UnregisterBrokerRequest => UnregisterBrokerResponse,
    UpdateFeaturesRequest [timeout_ms] => UpdateFeaturesResponse,
}

/// For the two requests that change settings.
macro_rules! refused_by_resource {
    ($($module:ident::$request:ident => $response:ident,)*) => {$(
        impl Forwardable for $request {
            fn error_response(self, refusal: ApiError) -> $response {
                let responses = self.resources.into_iter().map(|resource| $module::AlterConfigsResourceResponse {
                    error_code: refusal.code,
                    error_message: Some(refusal.message.clone()),
                    resource_type: resource.resource_type,
                    resource_name: resource.resource_name,
                });
                $response { responses: responses.collect(), ..Default::default() }
            }

            fn is_not_controller(response: &$response) -> bool {
                response.responses.iter().any(|result| result.error_code == ErrorCode::NotController)
            }
        }
    )*};
}

refused_by_resource! {
    alter_configs::AlterConfigsRequest => AlterConfigsResponse,
    incremental_alter_configs::IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse,
}

impl Forwardable for CreateTopicsRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    fn error_response(self, refusal: ApiError) -> CreateTopicsResponse {
        let topics = self.topics.into_iter().map(|topic| CreatableTopicResult {
            name: topic.name,
            error_code: refusal.code,
            error_message: Some(refusal.message.clone()),
            ..Default::default()
        });
        CreateTopicsResponse { topics: topics.collect(), ..Default::default() }
    }

    fn is_not_controller(response: &CreateTopicsResponse) -> bool {
        response.topics.iter().any(|topic| topic.error_code == ErrorCode::NotController)
    }
}

impl Forwardable for CreatePartitionsRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    fn error_response(self, refusal: ApiError) -> CreatePartitionsResponse {
        let results = self.topics.into_iter().map(|topic| CreatePartitionsTopicResult {
            name: topic.name,
            error_code: refusal.code,
            error_message: Some(refusal.message.clone()),
        });
        CreatePartitionsResponse { results: results.collect(), ..Default::default() }
    }

    fn is_not_controller(response: &CreatePartitionsResponse) -> bool {
        response.results.iter().any(|result| result.error_code == ErrorCode::NotController)
    }
}

impl Forwardable for DeleteTopicsRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    fn error_response(self, refusal: ApiError) -> DeleteTopicsResponse {
        let topics = self.topics.into_iter().map(|topic| (topic.name, topic.topic_id));
        let topics = topics.chain(self.topic_names.into_iter().map(|name| (Some(name), Uuid::ZERO)));
        let responses = topics.map(|(name, topic_id)| DeletableTopicResult {
            name,
            topic_id,
            error_code: refusal.code,
            error_message: Some(refusal.message.clone()),
        });
        DeleteTopicsResponse { responses: responses.collect(), ..Default::default() }
    }

    fn is_not_controller(response: &DeleteTopicsResponse) -> bool {
        response.responses.iter().any(|result| result.error_code == ErrorCode::NotController)
    }
}

/// Version 0 has no error for the request as a whole.
impl Forwardable for ElectLeadersRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    fn error_response(self, ApiError { code: error_code, message }: ApiError) -> ElectLeadersResponse {
        // Only the first partition gets the message, or the response would be many times the request's size.
        let mut message = Some(message);
        let mut refuse =
            |partition_id| PartitionResult { partition_id, error_code, error_message: message.take() };
        let results =
            self.topic_partitions.into_iter().flatten().map(|TopicPartitions { topic, partitions }| {
                ReplicaElectionResult {
                    topic,
                    partition_result: partitions.into_iter().map(&mut refuse).collect(),
                }
            });
        ElectLeadersResponse { error_code, replica_election_results: results.collect(), ..Default::default() }
    }

    fn is_not_controller(response: &ElectLeadersResponse) -> bool {
        let mut partitions =
            response.replica_election_results.iter().flat_map(|topic| &topic.partition_result);
        response.error_code == ErrorCode::NotController
            || partitions.any(|partition| partition.error_code == ErrorCode::NotController)
    }
}
