//! Answers as the lines of a transcript.

use super::consumers::read_share;
use crate::coordinator::group::Answer;
use crate::metadata::Image;
use crate::wire::ErrorCode;
use crate::wire::messages::join_group::JoinGroupResponse;
use crate::wire::messages::offset_fetch::OffsetFetchResponsePartitions;
use crate::wire::messages::sync_group::SyncGroupResponse;

pub fn tell(image: &Image, answer: Answer) -> String {
    match answer {
        Answer::JoinGroup(joined) if joined.error_code == ErrorCode::None => {
            let JoinGroupResponse { generation_id, protocol_name, leader, members, .. } = &joined;
            let mut line = format!("generation {generation_id} of {}", protocol_name.as_ref().unwrap());
            line += &match members.is_empty() {
                true => format!(", follow {}", short(leader)),
                false => format!(", lead {}", list(members.iter().map(|member| short(&member.member_id)))),
            };
            line + if joined.skip_assignment { ", skip assignment" } else { "" }
        }
        Answer::Sync(synced) if synced.error_code == ErrorCode::None => {
            match read_share(&synced.assignment) {
                Some(topics) => {
                    format!(
                        "assignment [{}]",
                        list(topics.iter().map(|(name, indexes)| tell_partitions(name, indexes)))
                    )
                }
                None => format!("assignment {}", String::from_utf8_lossy(&synced.assignment)),
            }
        }
        Answer::JoinGroup(JoinGroupResponse { error_code, .. })
        | Answer::Sync(SyncGroupResponse { error_code, .. })
        | Answer::Heartbeat(error_code) => code(error_code),
        Answer::LeaveGroup(members) => list(members.iter().map(|member| code(member.error_code))),
        Answer::Commit(codes) => list(codes.into_iter().map(code)),
        Answer::EndTransaction(()) | Answer::DeleteGroup(Ok(())) => "ok".into(),
        Answer::Fetch(Err(error)) | Answer::DeleteOffsets(Err(error)) | Answer::DeleteGroup(Err(error)) => {
            code(error)
        }
        Answer::DeleteOffsets(Ok(topics)) => list(
            topics.iter().flat_map(|topic| &topic.partitions).map(|partition| code(partition.error_code)),
        ),
        Answer::Fetch(Ok(topics)) => list(
            topics
                .iter()
                .flat_map(|topic| topic.partitions.iter().map(|found| tell_offset(&topic.name, found))),
        ),
        Answer::DescribeGroup(None) => "no group".into(),
        Answer::DescribeGroup(Some(group)) => {
            format!(
                "{} [{}]",
                group.group_state,
                list(group.members.iter().map(|member| short(&member.member_id)))
            )
        }
        Answer::ConsumerHeartbeat(Err(refusal)) => code(refusal.code),
        Answer::ConsumerHeartbeat(Ok(response)) => match response.assignment {
            Some(assignment) => {
                let partitions = assignment.topic_partitions.iter().map(|topic| {
                    let name = image.topic_by_id(topic.topic_id).map_or("?", |topic| &topic.name);
                    tell_partitions(name, &topic.partitions)
                });
                format!("epoch {} [{}]", response.member_epoch, list(partitions))
            }
            None => format!("epoch {}", response.member_epoch),
        },
        Answer::DescribeConsumerGroup(None) => "no group".into(),
        Answer::DescribeConsumerGroup(Some(group)) => {
            let members = group
                .members
                .iter()
                .map(|member| format!("{}@{}", short(&member.member_id), member.member_epoch));
            format!(
                "{} at {} by {} [{}]",
                group.group_state,
                group.group_epoch,
                group.assignor_name,
                list(members)
            )
        }
        Answer::List(groups) => {
            list(groups.iter().map(|group| format!("{}={}", group.group_id, group.group_state)))
        }
    }
}

fn tell_partitions(topic: &str, indexes: &[i32]) -> String {
    list(indexes.iter().map(|index| format!("{topic}{index}")))
}

fn tell_offset(topic: &str, found: &OffsetFetchResponsePartitions) -> String {
    let mut text = format!("{topic}{}={}", found.partition_index, found.committed_offset);
    if found.committed_leader_epoch != -1 {
        text += &format!("@{}", found.committed_leader_epoch);
    }
    if let Some(metadata) = found.metadata.as_ref().filter(|metadata| !metadata.is_empty()) {
        text += &format!("({metadata})");
    }
    if found.error_code != ErrorCode::None {
        text += &format!("!{}", code(found.error_code));
    }
    text
}

fn code(code: ErrorCode) -> String {
    if code == ErrorCode::None { "ok".into() } else { format!("{code:?}") }
}

/// A member id without its random part.
fn short(member_id: &str) -> String {
    member_id.split('-').next().unwrap().into()
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(" ")
}
