//! Finding leaders among several brokers, and waiting until a cluster is at rest.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use crate::admin::Wait;
use crate::connection::{Connection, PATIENCE, PATIENCE_MS, check};
use crate::topics::{Topic, Topics};
use crate::{Result, batch, produce};

/// One broker's view of a topic.
pub struct Layout {
    brokers: BTreeMap<i32, SocketAddr>,
    partitions: Vec<MetadataResponsePartition>,
}

impl Layout {
    pub fn ask(connection: &mut Connection, topic: &TopicName) -> Result<Self> {
        let wanted = MetadataRequestTopic::default().with_name(Some(topic.clone()));
        let request =
            MetadataRequest::default().with_topics(Some(vec![wanted])).with_allow_auto_topic_creation(false);
        let mut response = connection.call(&request)?;
        let described = response.topics.pop().ok_or("no topic was described")?;
        check(described.error_code, topic)?;
        let mut brokers = BTreeMap::new();
        for broker in response.brokers {
            brokers.insert(broker.node_id.0, SocketAddr::new(broker.host.parse()?, broker.port.try_into()?));
        }
        Ok(Self { brokers, partitions: described.partitions })
    }

    pub fn leader(&self, index: i32) -> Result<SocketAddr> {
        let partition = self.partitions.iter().find(|partition| partition.partition_index == index);
        let address = partition.and_then(|partition| self.brokers.get(&partition.leader_id));
        Ok(*address.ok_or("a partition has no leader")?)
    }

    fn is_in_sync(&self) -> bool {
        self.partitions.iter().all(|partition| partition.isr_nodes.len() == partition.replica_nodes.len())
    }

    fn is_balanced(&self) -> bool {
        self.partitions.iter().all(|partition| partition.replica_nodes.first() == Some(&partition.leader_id))
    }
}

pub fn active_controller(connection: &mut Connection) -> Result<i32> {
    let name = StrBytes::from_static_str("__cluster_metadata");
    let topic = TopicData::default()
        .with_topic_name(name.clone().into())
        .with_partitions(vec![PartitionData::default()]);
    let response = connection.call(&DescribeQuorumRequest::default().with_topics(vec![topic]))?;
    check(response.error_code, &name)?;
    let quorum = response.topics.iter().flat_map(|topic| &topic.partitions).next().ok_or("no quorum")?;
    check(quorum.error_code, &name).map(|()| quorum.leader_id.0)
}

pub fn settle(brokers: &[SocketAddr], topics: &Topics) -> Result<()> {
    topics.iter().try_for_each(|topic| settle_topic(brokers, &topic))
}

/// Waits until every broker has all replicas in sync and the preferred ones leading, and then until each
/// partition has replicated one more record.
pub fn settle_topic(brokers: &[SocketAddr], topic: &Topic) -> Result<()> {
    let wait = Wait::up_to(PATIENCE);
    for &broker in brokers {
        wait.retry(|| Ok(layout_at_rest(broker, topic)))?;
    }
    wait.retry(|| Ok(layout_at_rest(brokers[0], topic).and_then(|layout| write_to_each(&layout, topic))))
}

fn layout_at_rest(broker: SocketAddr, topic: &Topic) -> Result<Layout> {
    let mut connection = Connection::open(broker)?;
    let layout = Layout::ask(&mut connection, &topic.name)?;
    if !layout.is_in_sync() {
        return Err(format!("{}: a replica is out of sync", *topic.name).into());
    }
    if !layout.is_balanced() {
        connection
            .call(&ElectLeadersRequest::default().with_topic_partitions(None).with_timeout_ms(PATIENCE_MS))?;
        return Err(format!("{}: a preferred replica does not lead", *topic.name).into());
    }
    Ok(layout)
}

fn write_to_each(layout: &Layout, topic: &Topic) -> Result<()> {
    let mut led: BTreeMap<SocketAddr, Vec<i32>> = BTreeMap::new();
    for index in 0..topic.partitions {
        led.entry(layout.leader(index)?).or_default().push(index);
    }
    led.into_iter().try_for_each(|(leader, indexes)| {
        let mut connection = Connection::open(leader)?;
        connection.send(&produce::request_to_each(
            &topic.name,
            &indexes,
            batch::build([0].into_iter(), &[]),
        ))?;
        produce::acknowledgement(&mut connection)
    })
}
