//! ConsumerGroupDescribe (KIP-848).

use super::ConsumerGroup;
use super::member::by_topic;
use crate::coordinator::group::GroupContext;
use crate::metadata::{Image, PartitionId};
use crate::wire::Str;
use crate::wire::messages::consumer_group_describe::{Assignment, DescribedGroup, Member, TopicPartitions};

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

impl ConsumerGroup {
    pub fn describe(&self, cx: &GroupContext) -> DescribedGroup {
        let members = self.members.iter().map(|(id, member)| Member {
            member_id: id.clone(),
            instance_id: member.metadata.instance_id.clone(),
            rack_id: member.metadata.rack_id.clone(),
            member_epoch: member.current.epoch,
            client_id: member.metadata.client_id.clone(),
            client_host: member.metadata.client_host.clone(),
            subscribed_topic_names: member.metadata.topics.clone(),
            subscribed_topic_regex: Some(member.metadata.pattern.clone().unwrap_or_default()),
            assignment: named(&cx.image, member.current.assigned.keys()),
            target_assignment: named(&cx.image, &*member.target),
            member_type: if member.is_classic() { CLASSIC_MEMBER } else { CONSUMER_MEMBER },
        });
        DescribedGroup {
            group_id: self.id.clone(),
            group_state: self.state_name().into(),
            group_epoch: self.epoch.epoch,
            assignment_epoch: self.target.epoch,
            assignor_name: Str::new_static(self.assignor(cx).name()),
            members: members.collect(),
            ..Default::default()
        }
    }
}

/// Leaves out topics that have been deleted.
pub fn named<'a>(image: &Image, partitions: impl IntoIterator<Item = &'a PartitionId>) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|topic| {
        let topic_name = image.topic_by_id(topic.topic_id)?.name.clone();
        Some(TopicPartitions { topic_id: topic.topic_id, topic_name, partitions: topic.partitions })
    });
    Assignment { topic_partitions: topics.collect() }
}
