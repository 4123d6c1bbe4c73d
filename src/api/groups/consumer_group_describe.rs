//! ConsumerGroupDescribe (KIP-848): each group's epochs, and its members' current and target assignments.

use std::collections::BTreeSet;

use smol_str::format_smolstr;

use crate::api::RequestContext;
use crate::api::common::authorization::{Describe, Resource};
use crate::coordinator::group::DescribeConsumerGroup;
use crate::shard::Stopped;
use crate::wire::messages::consumer_group_describe::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedGroup,
};
use crate::wire::{ErrorCode, Str};

pub async fn handle(
    context: &RequestContext,
    request: ConsumerGroupDescribeRequest,
) -> Result<ConsumerGroupDescribeResponse, Stopped> {
    // A group is described once: repeating a short id must not multiply a long answer.
    let mut seen = BTreeSet::new();
    let mut groups = Vec::new();
    for group_id in request.group_ids.iter().filter(|&id| seen.insert(id)) {
        let mut group = describe(context, group_id).await?;
        if request.include_authorized_operations && group.error_code == ErrorCode::None {
            group.authorized_operations = context.authorized_operations(Resource::Group(group_id));
        }
        groups.push(group);
    }
    Ok(ConsumerGroupDescribeResponse { groups, ..Default::default() })
}

async fn describe(context: &RequestContext, group_id: &Str) -> Result<DescribedGroup, Stopped> {
    let refuse = |error_code, error_message| DescribedGroup {
        group_id: group_id.clone(),
        error_code,
        error_message,
        ..Default::default()
    };
    if let Err(error_code) = context.authorize(Describe, Resource::Group(group_id)) {
        return Ok(refuse(error_code, None));
    }
    if group_id.is_empty() {
        return Ok(refuse(ErrorCode::InvalidGroupId, None));
    }
    Ok(
        match context
            .shard
            .coordinators
            .ask_group(group_id, DescribeConsumerGroup { group_id: group_id.clone() })
            .await?
        {
            Ok(Some(group)) => match authorize_topics(context, &group) {
                Ok(()) => group,
                Err(error_code) => {
                    refuse(error_code, Some("The group has topics that the ACLs hide.".into()))
                }
            },
            // On this error an admin client falls back to DescribeGroups.
            Ok(None) => refuse(
                ErrorCode::GroupIdNotFound,
                Some(format_smolstr!("Consumer group {group_id} not found.")),
            ),
            Err(error_code) => refuse(error_code, None),
        },
    )
}

fn authorize_topics(context: &RequestContext, group: &DescribedGroup) -> Result<(), ErrorCode> {
    let assignments = group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
    let mut topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
    topics.try_for_each(|topic| context.authorize(Describe, Resource::Topic(&topic.topic_name)))
}
