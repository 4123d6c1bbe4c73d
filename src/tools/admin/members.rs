//! Describes a group's members, on the classic or the consumer protocol.

use crate::client::{Cluster, ClusterError, TopicPartition};
use crate::coordinator::group::assigned_partitions;
use crate::wire::Str;
use crate::wire::messages::consumer_group_describe::ConsumerGroupDescribeRequest;
use crate::wire::messages::describe_groups::DescribeGroupsRequest;
use crate::wire::messages::list_groups::ListedGroup;

pub struct MemberDescription {
    pub id: Str,
    pub client_id: Str,
    pub host: Str,
    pub assigned: Vec<TopicPartition>,
}

pub async fn members(
    cluster: &Cluster,
    ListedGroup { group_id, group_type, protocol_type, .. }: &ListedGroup,
) -> Result<Vec<MemberDescription>, ClusterError> {
    let topic_partitions = |(topic, indexes): (Str, Vec<i32>)| {
        indexes.into_iter().map(move |index| TopicPartition::new(&topic, index))
    };
    let action = || format!("describe the group {group_id:?}");
    if group_type.eq_ignore_ascii_case("consumer") {
        let request =
            ConsumerGroupDescribeRequest { group_ids: vec![group_id.clone()], ..Default::default() };
        let group = cluster.ask_coordinator(group_id, &request).await?.groups.pop().unwrap_or_default();
        ClusterError::check(group.error_code, group.error_message, action)?;
        let members = group.members.into_iter().map(|member| {
            let assigned = member
                .assignment
                .topic_partitions
                .into_iter()
                .flat_map(|topic| topic_partitions((topic.topic_name, topic.partitions)))
                .collect();
            MemberDescription {
                id: member.member_id,
                client_id: member.client_id,
                host: member.client_host,
                assigned,
            }
        });
        return Ok(members.collect());
    }
    let request = DescribeGroupsRequest { groups: vec![group_id.clone()], ..Default::default() };
    let group = cluster.ask_coordinator(group_id, &request).await?.groups.pop().unwrap_or_default();
    ClusterError::check(group.error_code, group.error_message, action)?;
    let members = group.members.into_iter().map(|member| {
        let assigned = assigned_partitions(&member.member_assignment)
            .filter(|_| protocol_type == "consumer")
            .flat_map(topic_partitions)
            .collect();
        MemberDescription {
            id: member.member_id,
            client_id: member.client_id,
            host: member.client_host,
            assigned,
        }
    });
    Ok(members.collect())
}
