//! Resolves the members' subscriptions to topics, and bumps the group epoch when those topics change.
//!
//! A new image costs a group nothing until its next heartbeat.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use siphasher::sip::SipHasher13;

use super::ConsumerGroup;
use super::audiences::{Audiences, Screen};
use super::job::Task;
use super::pattern::{Matched, Search};
use crate::acl::Requester;
use crate::coordinator::group::Context;
use crate::coordinator::group::record::consumer::{Change, EpochValue, MatchesValue, Profile};
use crate::coordinator::group::tally::Tally;
use crate::metadata::{Image, Topic};
use crate::wire::Str;

/// The least time between two searches for new topics. A new pattern does not wait for it.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Subscriptions {
    /// Each pattern's topics, sorted.
    pub matches: BTreeMap<Str, Arc<[Str]>>,
    /// How many patterns match each topic.
    matched: Tally<Str>,
    /// The serial number of the image that the subscriptions were last compared with. `None` if they have
    /// changed since.
    reviewed: Option<u64>,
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
    audiences: Audiences,
    /// Whether `matches` were authorized for other subscribers, and so may hold a topic that a member must
    /// not see.
    is_unscreened: bool,
}

impl Subscriptions {
    pub fn invalidate(&mut self) {
        self.reviewed = None;
    }

    /// Whether assigning has to wait for a search.
    pub fn is_unsettled(&self) -> bool {
        self.has_unmatched || self.is_unscreened
    }

    fn set_audiences(&mut self, audiences: Audiences) {
        if audiences != self.audiences {
            (self.is_unscreened, self.searched) = (!audiences.is_empty(), None);
            self.audiences = audiences;
        }
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Str> {
        self.matches.keys()
    }

    pub fn matched_by(&self, profile: &Profile) -> Option<&Arc<[Str]>> {
        self.matches.get(profile.pattern()?)
    }

    pub fn includes(&self, profile: &Profile, topic: &Str) -> bool {
        profile.topics.binary_search(topic).is_ok()
            || self.matched_by(profile).is_some_and(|topics| topics.binary_search(topic).is_ok())
    }

    pub fn set_matches(&mut self, pattern: &Str, value: Option<&MatchesValue>) {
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
        let (named, matched) = (&self.members.topics, &self.subscriptions.matched);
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

    pub(super) fn review_subscriptions(&mut self, cx: &mut Context) {
        if self.subscriptions.reviewed != Some(cx.image_serial) {
            self.forget_unused_patterns(cx);
            let audiences = self.current_audiences();
            self.subscriptions.set_audiences(audiences);
            self.notice_topics(cx);
            self.subscriptions.has_unmatched = self.has_unmatched_pattern();
            self.subscriptions.reviewed = Some(cx.image_serial);
        }
        self.search_if_due(cx);
    }

    pub(super) fn adopt_matches(&mut self, cx: &mut Context, Matched { fingerprint, matches }: Matched) {
        self.subscriptions.fingerprint = Some(fingerprint);
        // If the subscribers changed during the search, `searched` was cleared and another search is needed.
        self.subscriptions.is_unscreened &= self.subscriptions.searched.is_none();
        for (pattern, topics) in matches {
            let known = self.subscriptions.matches.get(&pattern);
            if self.members.patterns.count(&pattern) == 0 || known.is_some_and(|known| **known == *topics) {
                continue;
            }
            let (is_new, timestamp) = (known.is_none(), cx.now.unix_ms);
            let record = |topics| {
                Change::Matches(pattern.clone(), Some(MatchesValue { topics, version: 0, timestamp }))
            };
            let epoch = self.next_epoch(cx);
            // A pattern whose topics cannot be stored must not hold up the other members' assignment.
            if self.try_change(cx, [record(topics), epoch]).is_err() && is_new {
                self.change(cx, record(Vec::new()));
            }
        }
    }

    fn forget_unused_patterns(&mut self, cx: &mut Context) {
        let unused =
            self.subscriptions.patterns().filter(|pattern| self.members.patterns.count(pattern) == 0);
        for pattern in unused.cloned().collect::<Vec<_>>() {
            self.change(cx, Change::Matches(pattern, None));
        }
    }

    /// Calls for a new target if a subscribed topic has come, gone or grown.
    fn notice_topics(&mut self, cx: &mut Context) {
        let (mut metadata_hash, mut partition_count) = (0_i64, 0);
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
        self.change(cx, Change::Epoch(Some(EpochValue { metadata_hash, ..self.epoch })));
    }

    fn search_if_due(&mut self, cx: &mut Context) {
        let (state, patterns) = (&mut self.subscriptions, self.members.patterns.values());
        let is_stale = |(at, image)| image != cx.image_serial && cx.now.instant >= at + SEARCH_INTERVAL;
        let is_due = state.has_unmatched || state.searched.is_none_or(is_stale);
        if patterns.len() == 0 || state.searching.is_some() || !is_due {
            return;
        }
        let (mut known, new): (Vec<_>, _) =
            patterns.cloned().partition(|pattern| state.matches.contains_key(pattern));
        let screen =
            cx.authorizer.clone().map(|authorizer| Screen { authorizer, audiences: state.audiences.clone() });
        // A pattern keeps its topics until one of its subscribers has been heard from.
        known.retain(|pattern| screen.is_none() || state.audiences.contains_key(pattern));
        let search = Search { image: cx.image.clone(), fingerprint: state.fingerprint, known, new, screen };
        state.searched = Some((cx.now.instant, cx.image_serial));
        state.searching = Some(cx.start_job(&self.id, Task::Search(search)));
    }
}
