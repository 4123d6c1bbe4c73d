//! SASL authentication, and reauthentication before the session expires (KIP-368).
//!
//! Kafka's counterpart is `SaslClientAuthenticator`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{ClientError, Connection};
use crate::config::{Mechanism, Secret};
use crate::runtime::{Runtime, Work};
use crate::security::sasl::scram::{self, Password, ScramClient};
use crate::security::sasl::{bearer, plain};
use crate::security::{ClientSecurity, SaslCredentials};
use crate::wire::messages::sasl_authenticate::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use crate::wire::messages::sasl_handshake::SaslHandshakeRequest;
use crate::wire::{ApiKey, ErrorCode};

/// When and how to authenticate again.
pub(super) struct Reauthentication {
    runtime: Rc<dyn Runtime>,
    security: Arc<ClientSecurity>,
    renew_at: Instant,
}

impl Connection {
    pub(super) async fn authenticate(
        &mut self,
        runtime: &Rc<dyn Runtime>,
        security: &Arc<ClientSecurity>,
    ) -> Result<(), ClientError> {
        let Some(credentials) = &security.sasl else { return Ok(()) };
        // A peer's versions are not known yet. Every broker since Kafka 2.2 serves version 1 of these.
        for api in [ApiKey::SaslHandshake, ApiKey::SaslAuthenticate] {
            self.served.entry(api.code()).or_insert(1..=1);
        }
        let began = runtime.now();
        let last = match credentials {
            SaslCredentials::Plain { user, password } => {
                self.handshake(Mechanism::Plain).await?;
                self.exchange(plain::message(user, password)).await?
            }
            SaslCredentials::Scram { user, password } => self.scram(&**runtime, user, password).await?,
            SaslCredentials::Token(grant) => self.oauth_bearer(&grant.token(&**runtime).await?).await?,
        };
        let lifetime = u64::try_from(last.session_lifetime_ms).ok().filter(|&ms| ms > 0);
        let renew_at = lifetime.and_then(|ms| began.checked_add(Duration::from_millis(ms / 4 * 3)));
        self.reauthentication = renew_at.map(|renew_at| Reauthentication {
            runtime: runtime.clone(),
            security: security.clone(),
            renew_at,
        });
        Ok(())
    }

    /// Whether [`Self::reauthenticate_if_due`] has work to do.
    pub fn needs_reauthentication(&self) -> bool {
        self.reauthentication
            .as_ref()
            .is_some_and(|reauthentication| reauthentication.runtime.now() >= reauthentication.renew_at)
    }

    /// Authenticates again if three quarters of the session have passed. No response may be outstanding.
    pub async fn reauthenticate_if_due(&mut self) -> Result<(), ClientError> {
        match self
            .reauthentication
            .take_if(|reauthentication| reauthentication.runtime.now() >= reauthentication.renew_at)
        {
            // Boxed, or every call's future would be as large as that of an authentication.
            Some(Reauthentication { runtime, security, .. }) => {
                Box::pin(self.authenticate(&runtime, &security)).await
            }
            None => Ok(()),
        }
    }

    async fn scram(
        &mut self,
        runtime: &(dyn Runtime + 'static),
        user: &str,
        password: &Arc<Password>,
    ) -> Result<SaslAuthenticateResponse, ClientError> {
        self.handshake(Mechanism::Scram(password.hash)).await?;
        let (scram_client, greeting) = ScramClient::begin(user, password.clone(), scram::nonce());
        let challenge = self.exchange(greeting).await?.auth_bytes;
        let (proof, expectation) =
            runtime.offload(Work::Authentication, move || scram_client.answer(&challenge)).await?;
        let last = self.exchange(proof).await?;
        expectation.check(&last.auth_bytes)?;
        Ok(last)
    }

    async fn oauth_bearer(&mut self, token: &Secret) -> Result<SaslAuthenticateResponse, ClientError> {
        self.handshake(Mechanism::OAuthBearer).await?;
        let last = self.exchange(bearer::message(token)).await?;
        // Kafka refuses a token with a challenge that says why.
        match &last.auth_bytes[..] {
            [] => Ok(last),
            reason => Err(ClientError::AuthenticationFailed(String::from_utf8_lossy(reason).into())),
        }
    }

    async fn handshake(&mut self, mechanism: Mechanism) -> Result<(), ClientError> {
        let pending = self.send(&SaslHandshakeRequest { mechanism: mechanism.name().into() })?;
        let response = self.receive(pending).await?;
        match response.error_code {
            ErrorCode::None => Ok(()),
            _ => Err(ClientError::MechanismRefused { asked: mechanism.name(), offered: response.mechanisms }),
        }
    }

    async fn exchange(&mut self, token: Vec<u8>) -> Result<SaslAuthenticateResponse, ClientError> {
        let pending = self.send(&SaslAuthenticateRequest { auth_bytes: token.into() })?;
        let response = self.receive(pending).await?;
        match response.error_code {
            ErrorCode::None => Ok(response),
            _ => Err(ClientError::AuthenticationFailed(response.error_message.unwrap_or_default())),
        }
    }
}
