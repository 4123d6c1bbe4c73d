//! Lends a session to the core that its client's connection is on. Kafka has no counterpart.
//!
//! The *home* core, which the session's id names, keeps an empty entry for it. That entry holds the session's slot and
//! says where it is. So the limits hold wherever connections gather, and any core can find any session.

use std::time::{Duration, Instant};

use super::{CachedSession, FetchSessionCache, SessionKey, home_core};
use crate::runtime::CoreId;

/// How often a borrower says that a session is still in use. Far less than the age at which one is evicted.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    Home,
    /// It is on core `to`, or on its way there.
    Lent {
        to: CoreId,
        partitions: usize,
    },
    /// The home was last told of it at `reported`.
    Borrowed {
        reported: Instant,
    },
}

/// A session on its way between two cores.
pub struct MovingSession(Box<CachedSession>);

/// What a home does when a session is asked for.
pub enum Lending {
    Send(MovingSession),
    /// This core has it, and is to pass it on.
    Recall(CoreId),
}

/// What a session's home and its borrower tell each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SessionNews {
    InUse { partitions: usize },
    Closed,
}

impl FetchSessionCache {
    /// Whether a fetch on this core can use the session as it is.
    pub fn holds(&self, id: i32) -> bool {
        let cached = self.sessions.get(&SessionKey::Cached(id));
        cached.is_some_and(|cached| !matches!(cached.location, Location::Lent { .. }))
    }

    /// On the session's home. `None` if there is no such session.
    pub fn lend(&mut self, id: i32, to: CoreId) -> Option<Lending> {
        debug_assert_eq!(home_core(id, self.cores), Some(self.core), "only a session's home lends it");
        let key = SessionKey::Cached(id);
        let cached = self.sessions.get_mut(&key)?;
        let lent = Location::Lent { to, partitions: cached.len() };
        if let Location::Lent { to: borrower, .. } = std::mem::replace(&mut cached.location, lent) {
            return Some(Lending::Recall(borrower));
        }
        let (session, watched) = cached.session.depart();
        let moving = CachedSession { session, owner: cached.owner.clone(), ..*cached };
        // No fetch has this serial number, so one that is waiting here ends.
        cached.fetch_serial = 0;
        self.ended.push((key, watched));
        Some(Lending::Send(MovingSession(Box::new(moving))))
    }

    /// On the borrower. If the session has not arrived yet, two connections are using it at once, and it is closed.
    pub fn pass_on(&mut self, id: i32) -> Option<MovingSession> {
        let key = SessionKey::Cached(id);
        if !self.sessions.get(&key).is_some_and(CachedSession::is_borrowed) {
            self.tell_home(id, SessionNews::Closed);
            return None;
        }
        let mut cached = self.sessions.remove(&key)?;
        let watched;
        (cached.session, watched) = cached.session.depart();
        self.ended.push((key, watched));
        Some(MovingSession(Box::new(cached)))
    }

    pub fn receive(&mut self, id: i32, MovingSession(mut cached): MovingSession, now: Instant) {
        let key = SessionKey::Cached(id);
        cached.fetch_serial = 0;
        let partitions = cached.session.len();
        if home_core(id, self.cores) != Some(self.core) {
            self.sessions
                .insert(key, CachedSession { location: Location::Borrowed { reported: now }, ..*cached });
            // If the home has closed it meanwhile, it says so again.
            self.tell_home(id, SessionNews::InUse { partitions });
        } else if let Some(entry) = self.sessions.get_mut(&key) {
            let before = entry.len();
            *entry = CachedSession { location: Location::Home, ..*cached };
            self.recount(key, before, partitions);
        }
    }

    pub fn on_news(&mut self, from: CoreId, id: i32, news: SessionNews, now: Instant) {
        let key = SessionKey::Cached(id);
        let SessionNews::InUse { partitions: after } = news else { return self.close(key) };
        let Some(cached) = self.sessions.get_mut(&key) else {
            return self.news.push((from, id, SessionNews::Closed));
        };
        if let Location::Lent { to, partitions } = &mut cached.location
            && *to == from
        {
            cached.last_used = now;
            let before = std::mem::replace(partitions, after);
            self.recount(key, before, after);
        }
    }

    /// Takes what other cores have to be told, with each one's core and session id.
    pub fn take_news(&mut self) -> Vec<(CoreId, i32, SessionNews)> {
        std::mem::take(&mut self.news)
    }

    /// Call this for each fetch of a borrowed session.
    pub(super) fn report_use(&mut self, id: i32, has_resized: bool, now: Instant) {
        if let Some(cached) = self.sessions.get_mut(&SessionKey::Cached(id))
            && let Location::Borrowed { reported } = &mut cached.location
            && (has_resized || now >= *reported + REPORT_INTERVAL)
        {
            *reported = now;
            let partitions = cached.session.len();
            self.tell_home(id, SessionNews::InUse { partitions });
        }
    }

    pub(super) fn tell_home(&mut self, id: i32, news: SessionNews) {
        self.news.extend(home_core(id, self.cores).map(|home| (home, id, news)));
    }
}
