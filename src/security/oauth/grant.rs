//! Gets a client's own token: from a file, or by OAuth's grant for client credentials (RFC 6749).

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::http::{Form, Source};
use crate::config::{Location, Secret, TokenSource};
use crate::runtime::{Disk, Runtime};

pub struct TokenGrant {
    config: TokenSource,
    source: Source,
    /// The last token, and until when it is used: the first half of its life.
    kept: ArcSwapOption<(Secret, Instant)>,
}

impl TokenGrant {
    /// Blocks.
    pub fn load(config: &TokenSource, disk: &dyn Disk) -> Result<Self, String> {
        Ok(Self {
            config: config.clone(),
            source: Source::load(&config.location, disk)?,
            kept: Default::default(),
        })
    }

    pub async fn token(&self, runtime: &(dyn Runtime + 'static)) -> io::Result<Secret> {
        if let Some(kept) = self.kept.load_full().filter(|kept| runtime.now() < kept.1) {
            return Ok(kept.0.clone());
        }
        let location = &self.source.location;
        let failed = |problem| io::Error::other(format!("cannot get a token from {location}: {problem}"));
        let bytes =
            self.source.read(runtime, Some(self.form())).await.map_err(|it| failed(it.to_string()))?;
        if let Location::File(_) = location {
            return Ok(String::from_utf8_lossy(&bytes).trim().into());
        }
        let (token, life) =
            granted(&bytes).ok_or_else(|| failed("the response has no access_token".into()))?;
        self.kept.store(Some(Arc::new((token.clone(), runtime.now() + life / 2))));
        Ok(token)
    }

    fn form(&self) -> Form {
        let TokenSource { client_id, client_secret, scope, .. } = &self.config;
        let scope =
            scope.as_ref().map(|scope| format!("&scope={}", percent_encode(scope))).unwrap_or_default();
        let pair = BASE64_STANDARD.encode(format!("{client_id}:{}", client_secret.reveal()));
        Form { authorization: format!("Basic {pair}"), body: format!("grant_type=client_credentials{scope}") }
    }
}

/// The token in a grant, and how long it lives if that is told.
pub fn granted(json: &[u8]) -> Option<(Secret, Duration)> {
    let grant: Value = serde_json::from_slice(json).ok()?;
    let seconds = grant["expires_in"].as_u64().unwrap_or(0).min(u32::MAX.into());
    Some((grant["access_token"].as_str()?.into(), Duration::from_secs(seconds)))
}

fn percent_encode(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}
