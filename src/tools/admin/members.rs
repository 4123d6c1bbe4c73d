//! A group's members, on either protocol.

use crate::client::{Cluster, ClusterError, Place};
use crate::coordinator::group::assigned_partitions;
use crate::wire::Str;
use crate::wire::messages::consumer_group_describe::ConsumerGroupDescribeRequest;
use crate::wire::messages::describe_groups::DescribeGroupsRequest;
use crate::wire::messages::list_groups::ListedGroup;

pub struct Member {
    pub id: Str,
    pub client_id: Str,
    pub host: Str,
    pub assigned: Vec<Place>,
}

pub async fn members(
    cluster: &Cluster,
    ListedGroup { group_id, group_type, protocol_type, .. }: &ListedGroup,
) -> Result<Vec<Member>, ClusterError> {
    let places =
        |(topic, indexes): (Str, Vec<i32>)| indexes.into_iter().map(move |index| Place::new(&topic, index));
    let action = || format!("describe the group {group_id:?}");
    if group_type.eq_ignore_ascii_case("consumer") {
        let request =
            ConsumerGroupDescribeRequest { group_ids: vec![group_id.clone()], ..Default::default() };
        let group = cluster.ask_coordinator(group_id, &request).await?.groups.pop().unwrap_or_default();
        ClusterError::check(group.error_code, group.error_message, action)?;
        let members = group.members.into_iter().map(|it| {
            let assigned = it
                .assignment
                .topic_partitions
                .into_iter()
                .flat_map(|it| places((it.topic_name, it.partitions)))
                .collect();
            Member { id: it.member_id, client_id: it.client_id, host: it.client_host, assigned }
        });
        return Ok(members.collect());
    }
    let request = DescribeGroupsRequest { groups: vec![group_id.clone()], ..Default::default() };
    let group = cluster.ask_coordinator(group_id, &request).await?.groups.pop().unwrap_or_default();
    ClusterError::check(group.error_code, group.error_message, action)?;
    let members = group.members.into_iter().map(|it| {
        let assigned = assigned_partitions(&it.member_assignment)
            .filter(|_| protocol_type == "consumer")
            .flat_map(places)
            .collect();
        Member { id: it.member_id, client_id: it.client_id, host: it.client_host, assigned }
    });
    Ok(members.collect())
}
