//! What differs between two images. If one was derived from the other, the cost is proportional to the
//! difference.
//!
//! Kafka builds a `MetadataDelta` as it replays records. Here the delta is computed from the two images.

use std::sync::Arc;

use imbl::ordmap::DiffItem;

use super::image::note_visit;
use super::{BrokerId, Image, Topic};

/// One topic as each of two images has it. At least one of them has it.
#[derive(Debug, Clone, Copy)]
pub struct TopicChange<'a> {
    pub before: Option<&'a Arc<Topic>>,
    pub after: Option<&'a Arc<Topic>>,
}

impl Image {
    /// In order of name. A topic that was deleted and made again is two changes.
    pub fn topic_changes<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = TopicChange<'a>> {
        let pairs = earlier.topics.diff(&self.topics).inspect(|_| note_visit()).flat_map(|item| match item {
            DiffItem::Add(_, new) => [(None, Some(new)), (None, None)],
            DiffItem::Remove(_, old) => [(Some(old), None), (None, None)],
            DiffItem::Update { old: (_, old), new: (_, new) } if old.id == new.id => {
                [(Some(old), Some(new)), (None, None)]
            }
            DiffItem::Update { old: (_, old), new: (_, new) } => [(Some(old), None), (None, Some(new))],
        });
        pairs
            .filter(|(before, after)| before.or(*after).is_some())
            .map(|(before, after)| TopicChange { before, after })
    }

    pub fn deleted_topics<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a Arc<Topic>> {
        self.topic_changes(earlier).filter(|change| change.after.is_none()).filter_map(|change| change.before)
    }

    /// Includes the brokers that were registered or removed.
    pub fn changed_brokers<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = BrokerId> {
        earlier.brokers.diff(&self.brokers).map(|item| match item {
            DiffItem::Add(&id, _) | DiffItem::Remove(&id, _) | DiffItem::Update { new: (&id, _), .. } => id,
        })
    }
}
