//! The brokers' sessions, as the active controller sees them. None of this is in the log, so each new
//! controller starts afresh.
//!
//! A silent broker is fenced only after a whole session timeout. One that has no connection to the controller
//! is probed meanwhile, in case its process can be shown to have ended.
//!
//! Kafka's counterpart is `BrokerHeartbeatManager` (KIP-631), which has no probes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::metadata::BrokerId;
use crate::wire::Uuid;

/// A killed process's listener closes a moment after its connections, so the first probes come quickly.
const MIN_PROBE_PAUSE: Duration = Duration::from_millis(5);
const MAX_PROBE_PAUSE: Duration = Duration::from_secs(1);
/// How long running brokers have to find a new controller before they are probed.
const FIRST_PROBE_DELAY: Duration = Duration::from_millis(20);
const FENCE_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// A controller that is this late for a deadline was itself paused, so the silence is not the broker's fault.
const MAX_LATENESS: Duration = Duration::from_secs(1);

/// How a broker's heartbeats arrive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeartbeatSource {
    /// From the controller's own process, so the session needs no timer.
    Local,
    Connection(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SessionAction {
    /// Look for proof that the broker's process has ended, and report it with
    /// [`BrokerHeartbeatManager::refused`].
    Probe(BrokerId),
    /// Fence the broker, and then call [`BrokerHeartbeatManager::fenced`].
    Fence(BrokerId),
}

pub struct BrokerHeartbeatManager {
    timeout: Duration,
    sessions: BTreeMap<BrokerId, BrokerSession>,
}

struct BrokerSession {
    incarnation: Uuid,
    state: SessionState,
}

#[derive(Clone, Copy)]
enum SessionState {
    Local,
    /// The broker is waiting for a response, and sends nothing more however long the controller takes.
    Waiting {
        connection: u64,
    },
    Connected {
        connection: u64,
        expiry: Instant,
    },
    Lost {
        since: Instant,
        next_probe: Instant,
        expiry: Instant,
    },
    Dead {
        next_fence: Instant,
    },
}

impl BrokerHeartbeatManager {
    /// Starts a full session for each unfenced broker.
    pub fn new(timeout: Duration, unfenced: impl Iterator<Item = (BrokerId, Uuid)>, now: Instant) -> Self {
        let state =
            SessionState::Lost { since: now, next_probe: now + FIRST_PROBE_DELAY, expiry: now + timeout };
        let sessions = unfenced.map(|(id, incarnation)| (id, BrokerSession { incarnation, state })).collect();
        Self { timeout, sessions }
    }

    /// Whether a process may register under `id`. `has_its_place` means that it has the log directories or
    /// the address of the id's last holder. That proves the holder gone, unless the holder is still
    /// connected.
    pub fn admits(&self, id: BrokerId, incarnation: Uuid, has_its_place: bool) -> bool {
        let holder = self.sessions.get(&id).filter(|session| session.incarnation != incarnation);
        holder.is_none_or(|holder| match holder.state {
            SessionState::Local | SessionState::Waiting { .. } | SessionState::Connected { .. } => false,
            SessionState::Lost { .. } => has_its_place,
            SessionState::Dead { .. } => true,
        })
    }

    /// A request has arrived. The session cannot expire until [`Self::answered`] is called.
    pub fn heard(&mut self, id: BrokerId, incarnation: Uuid, link: HeartbeatSource) {
        let state = match link {
            HeartbeatSource::Local => SessionState::Local,
            HeartbeatSource::Connection(connection) => SessionState::Waiting { connection },
        };
        self.sessions.insert(id, BrokerSession { incarnation, state });
    }

    pub fn answered(&mut self, link: HeartbeatSource, now: Instant) {
        for BrokerSession { state, .. } in self.sessions.values_mut() {
            if let SessionState::Waiting { connection } = *state
                && link == HeartbeatSource::Connection(connection)
            {
                *state = SessionState::Connected { connection, expiry: now + self.timeout };
            }
        }
    }

    pub fn disconnected(&mut self, closed: u64, now: Instant) {
        self.answered(HeartbeatSource::Connection(closed), now);
        for BrokerSession { state, .. } in self.sessions.values_mut() {
            if let SessionState::Connected { connection, expiry } = *state
                && connection == closed
            {
                *state = SessionState::Lost { since: now, next_probe: now, expiry };
            }
        }
    }

    /// A probe has shown that the process has ended. It is ignored if the broker has reconnected meanwhile.
    pub fn refused(&mut self, id: BrokerId, now: Instant) {
        if let Some(BrokerSession { state: state @ SessionState::Lost { .. }, .. }) =
            self.sessions.get_mut(&id)
        {
            *state = SessionState::Dead { next_fence: now };
        }
    }

    pub fn fenced(&mut self, id: BrokerId) {
        if let Some(BrokerSession { state: SessionState::Dead { .. }, .. }) = self.sessions.get(&id) {
            self.sessions.remove(&id);
        }
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<SessionAction> {
        let sessions = self.sessions.iter_mut();
        sessions.filter_map(|(&id, session)| session.state.advance(id, self.timeout, now)).collect()
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.sessions.values().filter_map(|session| session.state.next_due()).min()
    }
}

impl SessionState {
    fn advance(&mut self, id: BrokerId, timeout: Duration, now: Instant) -> Option<SessionAction> {
        self.next_due().filter(|&due| due <= now)?;
        match self {
            Self::Connected { expiry, .. } | Self::Lost { expiry, .. } if now > *expiry + MAX_LATENESS => {
                *expiry = now + timeout;
                None
            }
            Self::Lost { since, next_probe, expiry } if now < *expiry => {
                *next_probe = now + ((now - *since) / 4).clamp(MIN_PROBE_PAUSE, MAX_PROBE_PAUSE);
                Some(SessionAction::Probe(id))
            }
            _ => {
                *self = Self::Dead { next_fence: now + FENCE_AGAIN_AFTER };
                Some(SessionAction::Fence(id))
            }
        }
    }

    fn next_due(&self) -> Option<Instant> {
        match *self {
            Self::Local | Self::Waiting { .. } => None,
            Self::Connected { expiry, .. } => Some(expiry),
            Self::Lost { next_probe, expiry, .. } => Some(next_probe.min(expiry)),
            Self::Dead { next_fence } => Some(next_fence),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(9);
    const OLD: Uuid = Uuid::from_bytes([1; 16]);
    const NEW: Uuid = Uuid::from_bytes([2; 16]);

    fn beat(sessions: &mut BrokerHeartbeatManager, connection: u64, now: Instant) {
        sessions.heard(1, OLD, HeartbeatSource::Connection(connection));
        sessions.answered(HeartbeatSource::Connection(connection), now);
    }

    /// Broker 1, heard from just now on connection 7.
    fn connected() -> (BrokerHeartbeatManager, Instant) {
        let now = Instant::now();
        let mut sessions = BrokerHeartbeatManager::new(TIMEOUT, [(1, OLD)].into_iter(), now);
        beat(&mut sessions, 7, now);
        (sessions, now)
    }

    /// How many probes come before the fence, and when that is.
    fn run_until_fenced(sessions: &mut BrokerHeartbeatManager) -> (usize, Instant) {
        for probes in 0.. {
            let now = sessions.next_due().unwrap();
            if sessions.take_due(now) == [SessionAction::Fence(1)] {
                return (probes, now);
            }
        }
        unreachable!()
    }

    #[test]
    fn silence_fences_after_a_session_and_until_it_has_worked() {
        let (mut sessions, start) = connected();
        beat(&mut sessions, 7, start + TIMEOUT / 2);
        let expiry = start + TIMEOUT / 2 + TIMEOUT;
        assert_eq!(run_until_fenced(&mut sessions), (0, expiry));
        assert_eq!(run_until_fenced(&mut sessions), (0, expiry + FENCE_AGAIN_AFTER));
        sessions.fenced(1);
        assert_eq!(sessions.next_due(), None);
    }

    #[test]
    fn a_refusal_fences_at_once_but_only_a_broker_that_is_not_connected() {
        let (mut sessions, now) = connected();
        sessions.disconnected(8, now);
        sessions.refused(1, now);
        assert_eq!(sessions.take_due(now), []);
        sessions.disconnected(7, now);
        assert_eq!(sessions.take_due(now), [SessionAction::Probe(1)]);
        sessions.refused(1, now);
        assert_eq!(sessions.take_due(now), [SessionAction::Fence(1)]);
    }

    #[test]
    fn a_new_controller_probes_ever_more_rarely_and_grants_a_whole_session() {
        let now = Instant::now();
        let (probes, fenced_at) =
            run_until_fenced(&mut BrokerHeartbeatManager::new(TIMEOUT, [(1, OLD)].into_iter(), now));
        assert!((10..40).contains(&probes), "{probes}");
        assert_eq!(fenced_at, now + TIMEOUT);
    }

    #[test]
    fn a_broker_that_returns_while_it_is_being_fenced_keeps_its_session() {
        let (mut sessions, _) = connected();
        let (_, now) = run_until_fenced(&mut sessions);
        beat(&mut sessions, 8, now);
        sessions.fenced(1);
        assert_eq!(sessions.next_due(), Some(now + TIMEOUT));
    }

    #[test]
    fn a_controller_that_was_paused_blames_nobody() {
        let (mut sessions, start) = connected();
        assert_eq!(sessions.take_due(start + 2 * TIMEOUT), []);
        assert_eq!(run_until_fenced(&mut sessions), (0, start + 3 * TIMEOUT));
    }

    #[test]
    fn the_time_that_the_controller_takes_to_answer_is_not_the_brokers_silence() {
        let (mut sessions, start) = connected();
        sessions.heard(1, OLD, HeartbeatSource::Connection(8));
        sessions.answered(HeartbeatSource::Connection(7), start);
        assert_eq!((sessions.next_due(), sessions.admits(1, NEW, true)), (None, false));
        sessions.answered(HeartbeatSource::Connection(8), start + 5 * TIMEOUT);
        assert_eq!(run_until_fenced(&mut sessions), (0, start + 6 * TIMEOUT));
    }

    #[test]
    fn the_controllers_own_broker_needs_no_timer() {
        let (mut sessions, _) = connected();
        sessions.heard(1, OLD, HeartbeatSource::Local);
        assert_eq!((sessions.next_due(), sessions.admits(1, NEW, true)), (None, false));
    }

    #[test]
    fn an_id_passes_on_only_when_its_holder_is_known_to_be_gone() {
        let (mut sessions, now) = connected();
        let verdicts = |sessions: &BrokerHeartbeatManager| {
            [true, false].map(|in_place| sessions.admits(1, NEW, in_place))
        };
        assert!(sessions.admits(1, OLD, false) && sessions.admits(2, NEW, false));
        assert_eq!(verdicts(&sessions), [false, false]);
        sessions.disconnected(7, now);
        assert_eq!(verdicts(&sessions), [true, false]);
        sessions.refused(1, now);
        assert_eq!(verdicts(&sessions), [true, true]);
    }
}
