//! SaslAuthenticate (KIP-152): evaluates one SASL token. The counterpart of Kafka's
//! `SaslServerAuthenticator`.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;

use crate::api::{ClientContext, RequestContext};
use crate::config::{Mechanism, SaslConfig};
use crate::runtime::Work;
use crate::security::Principal;
use crate::security::sasl::TokenError;
use crate::security::sasl::scram::{self, Challenge, ClientFirstMessage};
use crate::security::sasl::{AuthenticationError, Exchange, plain};
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::sasl_authenticate::{SaslAuthenticateRequest, SaslAuthenticateResponse};

/// Where a valid token leaves the exchange.
enum SaslStep {
    Challenged(Challenge),
    /// With the time until the credential expires, if it does.
    Authenticated(Principal, Option<Duration>),
}

pub async fn handle(
    context: &RequestContext,
    request: SaslAuthenticateRequest,
) -> Result<SaslAuthenticateResponse, Stopped> {
    Ok(context.evaluate_token(request.auth_bytes).await)
}

impl ClientContext {
    /// `None` on a listener without SASL.
    pub fn sasl(&self) -> Option<&SaslConfig> {
        self.shard.core.config.security.listeners[self.authenticator.borrow().listener].sasl.as_ref()
    }

    /// A failure is answered a fixed time after the token arrived, so that the delay does not reveal its
    /// cause.
    pub async fn evaluate_token(&self, token: Bytes) -> SaslAuthenticateResponse {
        let exchange = self.authenticator.borrow_mut().take_exchange();
        let (Some(exchange), Some(sasl)) = (exchange, self.sasl()) else {
            return refusal(ErrorCode::IllegalSaslState, "No authentication is under way.".into());
        };
        let runtime = &self.shard.core.runtime;
        let mechanism = exchange.mechanism;
        let answer_failure_at = runtime.now() + sasl.failure_delay;
        let outcome = self.verify_token(sasl, exchange, token).await.and_then(|(step, answer)| {
            let lifetime = self.advance(sasl, mechanism, step)?;
            Ok((answer, lifetime.map_or(0, |lifetime| lifetime.as_millis().max(1) as i64)))
        });
        match outcome {
            Ok((answer, session_lifetime_ms)) => SaslAuthenticateResponse {
                error_code: ErrorCode::None,
                error_message: None,
                auth_bytes: answer.into(),
                session_lifetime_ms,
            },
            Err(error) => {
                let message = format!("Authentication by {} failed: {error}.", mechanism.name());
                self.authenticator.borrow_mut().fail();
                self.report_failed_authentication(&format_args!("{}: {error}", mechanism.name()));
                runtime.sleep_until(answer_failure_at).await;
                refusal(ErrorCode::SaslAuthenticationFailed, message)
            }
        }
    }

    pub fn report_failed_authentication(&self, reason: &dyn Display) {
        self.shard.core.metrics.counts.failed_authentications.increment();
        tracing::info!(peer = %self.peer, listener = %self.listener, "authentication failed: {reason}");
    }

    /// Also returns the token to answer with.
    async fn verify_token(
        &self,
        sasl: &SaslConfig,
        exchange: Exchange,
        token: Bytes,
    ) -> Result<(SaslStep, Vec<u8>), AuthenticationError> {
        if token.len() > sasl.max_receive_bytes {
            return Err(AuthenticationError::TooLarge);
        }
        let authenticated = |user: &str| SaslStep::Authenticated(Principal::user(user), None);
        match (exchange.mechanism, exchange.challenge) {
            (Mechanism::Plain, _) => {
                Ok((authenticated(plain::verify(&token, &sasl.plain_users)?), Vec::new()))
            }
            (Mechanism::Scram(hash), None) => {
                let greeting = ClientFirstMessage::parse(&token)?;
                let credential = self.shard.credentials.scram_credential(hash, &greeting.user);
                let (challenge, answer) = greeting.challenge(hash, credential, &scram::nonce());
                Ok((SaslStep::Challenged(challenge), answer))
            }
            (Mechanism::Scram(_), Some(challenge)) => {
                challenge.verify(&token).map(|(user, answer)| (authenticated(user), answer))
            }
            (Mechanism::OAuthBearer, _) => Ok((self.verify_bearer_token(token).await?, Vec::new())),
        }
    }

    async fn verify_bearer_token(&self, message: Bytes) -> Result<SaslStep, AuthenticationError> {
        let shard = &self.shard;
        let listener = self.authenticator.borrow().listener;
        let issuer = shard.core.keyring.listeners[listener].issuer.clone().ok_or(TokenError::NoIssuer)?;
        let _turn = shard.credentials.handshake_limits(listener).crypto_jobs.acquire().await;
        let unix_ms = shard.core.runtime.unix_ms();
        let bearer = shard
            .core
            .runtime
            .offload(Work::Authentication, move || issuer.verify(&message, unix_ms))
            .await?;
        Ok(SaslStep::Authenticated(Principal::user(&bearer.user), Some(bearer.time_left)))
    }

    /// Applies `step` to the connection. Returns the session's lifetime, if authentication is complete and
    /// the session expires.
    fn advance(
        &self,
        sasl: &SaslConfig,
        mechanism: Mechanism,
        step: SaslStep,
    ) -> Result<Option<Duration>, AuthenticationError> {
        let mut authenticator = self.authenticator.borrow_mut();
        let (principal, time_left) = match step {
            SaslStep::Authenticated(principal, time_left) => (principal, time_left),
            SaslStep::Challenged(challenge) => {
                authenticator.await_proof(challenge);
                return Ok(None);
            }
        };
        if authenticator.is_reauthentication() {
            if principal != *self.principal.borrow() {
                return Err(AuthenticationError::OtherUser);
            }
            self.shard.core.metrics.counts.reauthentications.increment();
        }
        let limit =
            sasl.mechanisms.iter().find(|(offered, _)| *offered == mechanism).and_then(|&(_, limit)| limit);
        let lifetime = limit.into_iter().chain(time_left).min();
        authenticator.succeed(
            mechanism,
            lifetime.and_then(|lifetime| self.shard.core.runtime.now().checked_add(lifetime)),
        );
        self.principal.replace(principal);
        Ok(lifetime)
    }
}

fn refusal(error_code: ErrorCode, message: String) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse { error_code, error_message: Some(message.into()), ..Default::default() }
}
