//! Resolves the members' subscriptions to topics, and bumps the group epoch when those topics change.
//!
//! A new image costs a group nothing until its next heartbeat.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use siphasher::sip::SipHasher13;

use super::ConsumerGroup;
use super::job::JobInput;
use super::pattern::{PatternSearch, ResolvedPatterns};
use super::pattern_acls::{PatternAuthorizer, PatternSubscribers};
use crate::acl::Requester;
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::multiset::Multiset;
use crate::coordinator::group::record::consumer::{
    ConsumerRecord, MemberMetadata, MetadataValue, RegularExpressionValue,
};
use crate::metadata::{Image, Topic};
use crate::wire::Str;

/// The least time between two searches for new topics. A new pattern does not wait for it.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Subscriptions {
    /// Each pattern's topics, sorted.
    pub matches: BTreeMap<Str, Arc<[Str]>>,
    /// How many patterns match each topic.
    matched: Multiset<Str>,
    /// The serial number of the image that the subscriptions were last compared with. `None` if they have
    /// changed since.
    refreshed: Option<u64>,
    /// How many partitions the subscribed topics had at that comparison.
    pub partition_count: usize,
    pub has_unmatched: bool,
    /// The job that is matching patterns.
    pub searching: Option<u64>,
    /// When the last search began, and in which image.
    searched: Option<(Instant, u64)>,
    /// A hash of the topics that the last search saw.
    fingerprint: Option<u64>,
    /// The principal and host of each member that has a pattern, by member id.
    pub requesters: BTreeMap<Str, Requester>,
    /// Each pattern's subscribers at the last comparison.
    subscribers: PatternSubscribers,
    /// Whether `matches` were authorized for other subscribers, and so may hold a topic that a member must
    /// not see.
    needs_reauthorization: bool,
}

impl Subscriptions {
    pub fn invalidate(&mut self) {
        self.refreshed = None;
    }

    /// Whether assigning has to wait for a search.
    pub fn awaits_search(&self) -> bool {
        self.has_unmatched || self.needs_reauthorization
    }

    fn set_subscribers(&mut self, subscribers: PatternSubscribers) {
        if subscribers != self.subscribers {
            (self.needs_reauthorization, self.searched) = (!subscribers.is_empty(), None);
            self.subscribers = subscribers;
        }
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Str> {
        self.matches.keys()
    }

    pub fn matched_by(&self, metadata: &MemberMetadata) -> Option<&Arc<[Str]>> {
        self.matches.get(metadata.pattern()?)
    }

    pub fn includes(&self, metadata: &MemberMetadata, topic: &Str) -> bool {
        metadata.topics.binary_search(topic).is_ok()
            || self.matched_by(metadata).is_some_and(|topics| topics.binary_search(topic).is_ok())
    }

    pub fn set_matches(&mut self, pattern: &Str, value: Option<&RegularExpressionValue>) {
        let old = match value {
            Some(value) => self.matches.insert(pattern.clone(), value.topics[..].into()),
            None => self.matches.remove(pattern),
        };
        self.matched.adjust(value.iter().flat_map(|value| &value.topics), 1);
        self.matched.adjust(old.iter().flat_map(|topics| &topics[..]), -1);
        self.invalidate();
    }
}

impl ConsumerGroup {
    /// The subscribed topics that exist, each once and in no order. Members may name far more topics than
    /// exist, so the shorter list is walked.
    pub(super) fn subscribed_topics<'a>(&self, image: &'a Image) -> Vec<&'a Arc<Topic>> {
        let named = &self.members.topics;
        let matched = &self.subscriptions.matched;
        if image.topics().nth(named.values().len()).is_none() {
            return image
                .topics()
                .filter(|topic| named.count(&topic.name) + matched.count(&topic.name) > 0)
                .collect();
        }
        let only_matched = matched.values().filter(|name| named.count(name) == 0);
        named.values().chain(only_matched).filter_map(|name| image.topic(name)).collect()
    }

    pub(super) fn has_unmatched_pattern(&self) -> bool {
        self.members.patterns.values().any(|pattern| !self.subscriptions.matches.contains_key(pattern))
    }

    pub(super) fn refresh_subscriptions(&mut self, cx: &mut GroupContext) {
        if self.subscriptions.refreshed != Some(cx.image_serial) {
            self.forget_unused_patterns(cx);
            let subscribers = self.current_subscribers();
            self.subscriptions.set_subscribers(subscribers);
            self.update_metadata_hash(cx);
            self.subscriptions.has_unmatched = self.has_unmatched_pattern();
            self.subscriptions.refreshed = Some(cx.image_serial);
        }
        self.search_if_due(cx);
    }

    pub(super) fn store_matches(
        &mut self,
        cx: &mut GroupContext,
        ResolvedPatterns { fingerprint, matches }: ResolvedPatterns,
    ) {
        self.subscriptions.fingerprint = Some(fingerprint);
        // If the subscribers changed during the search, `searched` was cleared and another search is needed.
        self.subscriptions.needs_reauthorization &= self.subscriptions.searched.is_none();
        for (pattern, topics) in matches {
            let known = self.subscriptions.matches.get(&pattern);
            if self.members.patterns.count(&pattern) == 0 || known.is_some_and(|known| **known == *topics) {
                continue;
            }
            let is_new = known.is_none();
            let timestamp = cx.now.unix_ms;
            let record = |topics| {
                ConsumerRecord::RegularExpression(
                    pattern.clone(),
                    Some(RegularExpressionValue { topics, version: 0, timestamp }),
                )
            };
            let epoch = self.next_epoch(cx);
            // A pattern whose topics cannot be stored must not hold up the other members' assignment.
            if self.try_change(cx, [record(topics), epoch]).is_err() && is_new {
                self.change(cx, record(Vec::new()));
            }
        }
    }

    fn forget_unused_patterns(&mut self, cx: &mut GroupContext) {
        let unused =
            self.subscriptions.patterns().filter(|pattern| self.members.patterns.count(pattern) == 0);
        for pattern in unused.cloned().collect::<Vec<_>>() {
            self.change(cx, ConsumerRecord::RegularExpression(pattern, None));
        }
    }

    /// Calls for a new target if a subscribed topic has come, gone or grown.
    fn update_metadata_hash(&mut self, cx: &mut GroupContext) {
        let mut metadata_hash = 0_i64;
        let mut partition_count = 0;
        for topic in self.subscribed_topics(&cx.image) {
            let mut hasher = SipHasher13::new();
            (topic.id, topic.partitions.len()).hash(&mut hasher);
            metadata_hash = metadata_hash.wrapping_add(hasher.finish() as i64);
            partition_count += topic.partitions.len();
        }
        self.subscriptions.partition_count = partition_count;
        if metadata_hash == self.epoch.metadata_hash {
            return;
        }
        // No bump is needed if the assignor has yet to start on the current group epoch.
        if !self.awaits_target() || self.assigning.is_some() {
            let epoch = self.next_epoch(cx);
            self.change(cx, epoch);
        }
        self.change(cx, ConsumerRecord::Metadata(Some(MetadataValue { metadata_hash, ..self.epoch })));
    }

    fn search_if_due(&mut self, cx: &mut GroupContext) {
        let state = &mut self.subscriptions;
        let patterns = self.members.patterns.values();
        let is_stale = |(at, image)| image != cx.image_serial && cx.now.instant >= at + SEARCH_INTERVAL;
        let is_due = state.has_unmatched || state.searched.is_none_or(is_stale);
        if patterns.len() == 0 || state.searching.is_some() || !is_due {
            return;
        }
        let (mut known, new): (Vec<_>, _) =
            patterns.cloned().partition(|pattern| state.matches.contains_key(pattern));
        let pattern_authorizer = cx
            .authorizer
            .clone()
            .map(|authorizer| PatternAuthorizer { authorizer, subscribers: state.subscribers.clone() });
        // A pattern keeps its topics until one of its subscribers has been heard from.
        known.retain(|pattern| pattern_authorizer.is_none() || state.subscribers.contains_key(pattern));
        let search = PatternSearch {
            image: cx.image.clone(),
            fingerprint: state.fingerprint,
            known,
            new,
            pattern_authorizer,
        };
        state.searched = Some((cx.now.instant, cx.image_serial));
        state.searching = Some(cx.start_job(&self.id, JobInput::Search(search)));
    }
}
