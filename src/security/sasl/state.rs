//! How far one connection has come in its login, and so which requests it may send.

use std::time::Instant;

use super::scram::Challenge;
use crate::config::Mechanism;
use crate::wire::{ApiKey, ErrorCode};

/// The default is that of a connection which needs no login.
#[derive(Default)]
pub struct SaslState {
    /// The place of the connection's listener in the settings.
    pub listener: usize,
    stage: Stage,
    /// That of the last login that succeeded.
    mechanism: Option<Mechanism>,
    expires: Option<Instant>,
}

#[derive(Default)]
enum Stage {
    Greeting,
    /// `is_raw` after version 0 of SaslHandshake, when tokens come without a request around them.
    Exchanging {
        exchange: Exchange,
        is_raw: bool,
    },
    #[default]
    Done,
    Failed,
}

/// What the client's next token is for.
pub struct Exchange {
    pub mechanism: Mechanism,
    pub challenge: Option<Box<Challenge>>,
}

/// Why a request ends its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unauthenticated {
    #[error("it sent {0} before it had logged in; is its security.protocol right?")]
    Early(ApiKey),
    #[error("its login had expired")]
    Expired,
}

impl SaslState {
    pub fn new(listener: usize, has_sasl: bool) -> Self {
        Self { listener, stage: if has_sasl { Stage::Greeting } else { Stage::Done }, ..Self::default() }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.stage, Stage::Failed)
    }

    pub fn takes_raw_tokens(&self) -> bool {
        matches!(self.stage, Stage::Exchanging { is_raw: true, .. })
    }

    /// Whether the connection has logged in before.
    pub fn is_repeat(&self) -> bool {
        self.mechanism.is_some()
    }

    /// An expired login may still be repeated. The clock is read only if the login has an end.
    pub fn admit(&self, api: ApiKey, now: impl FnOnce() -> Instant) -> Result<(), Unauthenticated> {
        match (&self.stage, api) {
            (Stage::Done | Stage::Greeting, ApiKey::SaslHandshake)
            | (Stage::Greeting, ApiKey::ApiVersions)
            | (Stage::Exchanging { .. }, ApiKey::SaslAuthenticate) => Ok(()),
            (Stage::Done, _) if self.expires.is_some_and(|end| now() >= end) => Err(Unauthenticated::Expired),
            (Stage::Done, _) => Ok(()),
            _ => Err(Unauthenticated::Early(api)),
        }
    }

    /// Answers a SaslHandshake. `mechanism` is `None` if the listener does not offer what was asked for.
    pub fn begin(&mut self, mechanism: Option<Mechanism>, is_raw: bool) -> ErrorCode {
        if self.is_done() && (self.expires.is_none() || is_raw) {
            return ErrorCode::IllegalSaslState;
        }
        let Some(mechanism) = mechanism.filter(|&asked| self.mechanism.is_none_or(|used| used == asked))
        else {
            self.fail();
            return ErrorCode::UnsupportedSaslMechanism;
        };
        self.stage = Stage::Exchanging { exchange: Exchange { mechanism, challenge: None }, is_raw };
        ErrorCode::None
    }

    /// `None` if no token is due. A challenge is given out once.
    pub fn take_exchange(&mut self) -> Option<Exchange> {
        let Stage::Exchanging { exchange, .. } = &mut self.stage else { return None };
        Some(Exchange { mechanism: exchange.mechanism, challenge: exchange.challenge.take() })
    }

    pub fn await_proof(&mut self, challenge: Challenge) {
        if let Stage::Exchanging { exchange, .. } = &mut self.stage {
            exchange.challenge = Some(Box::new(challenge));
        }
    }

    pub fn succeed(&mut self, mechanism: Mechanism, expires: Option<Instant>) {
        (self.stage, self.mechanism, self.expires) = (Stage::Done, Some(mechanism), expires);
    }

    pub fn fail(&mut self) {
        self.stage = Stage::Failed;
    }
}
