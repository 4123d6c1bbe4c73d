//! A classic group to and from its record.
//!
//! Only stable and empty generations are stored. A rebalance that a restart cuts short is lost, and
//! its members start another.

use super::members::{ClassicMember, JoinState, MemberProtocol};
use super::{ClassicGroup, ClassicGroupState};
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::record::{GroupMetadataKey, GroupMetadataValue, MemberValue, Record};
use crate::wire::Str;

impl ClassicGroup {
    pub(super) fn to_record(&self) -> Record {
        let members = self.members.iter().map(|(id, member)| MemberValue {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout: member.rebalance_timeout_ms,
            session_timeout: member.session_timeout_ms,
            subscription: member.metadata(self.protocol.as_ref()),
            assignment: member.assignment.clone(),
        });
        let value = GroupMetadataValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            current_state_timestamp: self.state_since_ms,
            members: members.collect(),
        };
        Record::Group(GroupMetadataKey { group: self.id.clone() }, Some(value))
    }

    pub fn from_record(id: Str, value: GroupMetadataValue) -> Self {
        let mut group = Self {
            state: if value.members.is_empty() {
                ClassicGroupState::Empty
            } else {
                ClassicGroupState::Stable
            },
            generation: value.generation,
            protocol_type: value.protocol_type,
            protocol: value.protocol,
            leader: value.leader,
            ..Self::new(id, value.current_state_timestamp)
        };
        for stored in value.members {
            let name = group.protocol.clone().unwrap_or_default();
            let member = ClassicMember {
                instance_id: stored.group_instance_id,
                client_id: stored.client_id,
                client_host: stored.client_host,
                session_timeout_ms: stored.session_timeout,
                rebalance_timeout_ms: match stored.rebalance_timeout {
                    -1 => stored.session_timeout,
                    timeout => timeout,
                },
                protocols: vec![MemberProtocol { name, metadata: stored.subscription }],
                assignment: stored.assignment,
                join_state: JoinState::Synced,
            };
            group.members.insert(stored.member_id, member);
        }
        group
    }

    /// Starts a full session for each member of a group that was just loaded.
    pub fn resume(&mut self, cx: &mut GroupContext) {
        for id in self.members.ids_where(|_, _| true) {
            self.renew_session(cx, &id);
        }
        if self.members.len() > cx.config.max_size {
            self.rebalance(cx, "it has more members than group.max.size");
        } else if self.has_members() && self.leader.is_none() {
            self.rebalance(cx, "it has come from the consumer protocol");
        }
    }
}
