//! The work that one change to the metadata makes, on all nodes together.

use super::stage::play;
use crate::client::Connection;
use crate::metadata::visits;
use crate::simulation::workload::{Clients, Retry, admin};
use crate::wire::ErrorCode;
use crate::wire::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use crate::wire::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use crate::wire::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use crate::wire::messages::metadata::{MetadataRequest, MetadataRequestTopic};

const BYSTANDERS: usize = 150;
const TOPIC: i8 = 2;
const BROKER: i8 = 4;

async fn set(clients: &Clients, resource_type: i8, resource: &str, name: &str, value: usize) {
    let config =
        AlterableConfig { name: name.into(), config_operation: 0, value: Some(value.to_string().into()) };
    let resources =
        vec![AlterConfigsResource { resource_type, resource_name: resource.into(), configs: vec![config] }];
    let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
    clients.persist(async |it| clients.succeeded(it.call(&request).await?.responses[0].error_code)).await;
}

async fn await_topic(clients: &Clients, broker: i32, name: &str) {
    let topics = Some(vec![MetadataRequestTopic { name: Some(name.into()), ..Default::default() }]);
    let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    let look = async |connection: &mut Connection| match connection.call(&request).await?.topics[0].error_code
    {
        ErrorCode::None => Ok(()),
        _ => Err(Retry),
    };
    clients.persist_at(|| broker, look).await;
}

/// How often a topic is looked at while one is made, changed and deleted, and a throttle is set.
async fn cost_of_changes(clients: &Clients, round: usize) -> usize {
    let before = visits();
    admin::ensure(clients, admin::topic("passing", 1, &[])).await;
    set(clients, TOPIC, "passing", "min.insync.replicas", 1).await;
    set(clients, BROKER, "", "leader.replication.throttled.rate", 1_000_000 + round).await;
    let topics = vec![DeleteTopicState { name: Some("passing".into()), ..Default::default() }];
    let request = DeleteTopicsRequest { topics, ..Default::default() };
    clients.persist(async |it| clients.succeeded(it.call(&request).await?.responses[0].error_code)).await;
    visits() - before
}

#[test]
fn a_change_costs_no_more_beside_many_topics() {
    let verdict = play(0, &[], async |cluster| {
        let clients = &cluster.clients;
        let alone = cost_of_changes(clients, 0).await;
        let bystander =
            |n| CreatableTopic { replication_factor: 1, ..admin::topic(&format!("t{n}"), 1, &[]) };
        let request =
            CreateTopicsRequest { topics: (0..BYSTANDERS).map(bystander).collect(), ..Default::default() };
        let made = clients.persist(async |it| Ok(it.call(&request).await?.topics)).await;
        assert!(
            made.iter().all(|it| matches!(it.error_code, ErrorCode::None | ErrorCode::TopicAlreadyExists))
        );
        for broker in [1, 2, 3] {
            await_topic(clients, broker, "t0").await;
        }
        // A core that is still taking them in adds to one round, but a walk over them would add to each.
        let beside_many = cost_of_changes(clients, 1).await.min(cost_of_changes(clients, 2).await);
        assert!(beside_many < alone + BYSTANDERS, "{alone} looks at topics became {beside_many}");
    });
    assert_eq!(verdict, Ok(()));
}
