//! Reads which topics the members of a classic group subscribe to, so that those offsets do not expire. A
//! classic group interprets nothing else in its members' metadata.
//!
//! Kafka's counterpart is `ClassicGroup.computeSubscribedTopics`.

use std::collections::BTreeSet;

use super::ClassicGroup;
use crate::wire::Str;

impl ClassicGroup {
    pub fn has_consumer_protocol_type(&self) -> bool {
        self.protocol_type == "consumer"
    }

    /// `None` if the members are not consumers, or if one's subscription cannot be read.
    pub fn subscribed_topics(&self) -> Option<BTreeSet<Str>> {
        if !self.has_consumer_protocol_type() {
            return None;
        }
        let mut topics = BTreeSet::new();
        for (_, member) in self.members.iter() {
            read_topics(&member.metadata(self.protocol.as_ref()), &mut topics)?;
        }
        Some(topics)
    }
}

/// Every version of a subscription starts with its version number and the list of topics.
fn read_topics(subscription: &[u8], topics: &mut BTreeSet<Str>) -> Option<()> {
    let (_version, rest) = subscription.split_first_chunk::<2>()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    for _ in 0..u32::from_be_bytes(*count) {
        let (length, tail) = rest.split_first_chunk()?;
        let (name, tail) = tail.split_at_checked(u16::from_be_bytes(*length).into())?;
        topics.insert(str::from_utf8(name).ok()?.into());
        rest = tail;
    }
    Some(())
}
