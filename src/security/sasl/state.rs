//! How far one connection has come in SASL authentication, and so which requests it may send. Kafka's counterpart is
//! `SaslServerAuthenticator.SaslState`, with re-authentication from KIP-368.

use std::time::Instant;

use super::scram::Challenge;
use crate::config::Mechanism;
use crate::wire::{ApiKey, ErrorCode};

/// The default is that of a connection which needs no SASL.
#[derive(Default)]
pub struct SaslState {
    /// The index of the connection's listener in `BrokerConfig::listeners`.
    pub listener: usize,
    stage: SaslStage,
    /// The mechanism of the last authentication that succeeded.
    mechanism: Option<Mechanism>,
    expires: Option<Instant>,
}

#[derive(Default)]
enum SaslStage {
    AwaitingHandshake,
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
    #[error("its session had expired")]
    Expired,
}

impl SaslState {
    pub fn new(listener: usize, has_sasl: bool) -> Self {
        Self {
            listener,
            stage: if has_sasl { SaslStage::AwaitingHandshake } else { SaslStage::Done },
            ..Self::default()
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, SaslStage::Done)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.stage, SaslStage::Failed)
    }

    pub fn takes_raw_tokens(&self) -> bool {
        matches!(self.stage, SaslStage::Exchanging { is_raw: true, .. })
    }

    /// Whether the connection has authenticated before.
    pub fn is_reauthentication(&self) -> bool {
        self.mechanism.is_some()
    }

    /// A connection whose session has expired may still re-authenticate. The clock is read only if the session
    /// can expire.
    pub fn admit(&self, api: ApiKey, now: impl FnOnce() -> Instant) -> Result<(), Unauthenticated> {
        match (&self.stage, api) {
            (SaslStage::Done | SaslStage::AwaitingHandshake, ApiKey::SaslHandshake)
            | (SaslStage::AwaitingHandshake, ApiKey::ApiVersions)
            | (SaslStage::Exchanging { .. }, ApiKey::SaslAuthenticate) => Ok(()),
            (SaslStage::Done, _) if self.expires.is_some_and(|end| now() >= end) => {
                Err(Unauthenticated::Expired)
            }
            (SaslStage::Done, _) => Ok(()),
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
        self.stage = SaslStage::Exchanging { exchange: Exchange { mechanism, challenge: None }, is_raw };
        ErrorCode::None
    }

    /// `None` if no token is due. A challenge is given out once.
    pub fn take_exchange(&mut self) -> Option<Exchange> {
        let SaslStage::Exchanging { exchange, .. } = &mut self.stage else { return None };
        Some(Exchange { mechanism: exchange.mechanism, challenge: exchange.challenge.take() })
    }

    pub fn await_proof(&mut self, challenge: Challenge) {
        if let SaslStage::Exchanging { exchange, .. } = &mut self.stage {
            exchange.challenge = Some(Box::new(challenge));
        }
    }

    pub fn succeed(&mut self, mechanism: Mechanism, expires: Option<Instant>) {
        debug_assert!(
            self.mechanism.is_none_or(|used| used == mechanism),
            "re-authentication changed mechanism"
        );
        self.stage = SaslStage::Done;
        self.mechanism = Some(mechanism);
        self.expires = expires;
    }

    pub fn fail(&mut self) {
        self.stage = SaslStage::Failed;
    }
}
