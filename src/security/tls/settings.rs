//! Turns the `ssl.*` settings and the stores' bytes into rustls's configuration. Kafka's counterpart is
//! `DefaultSslEngineFactory`.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{NoServerSessionStorage, ParsedCertificate, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme, SupportedCipherSuite,
    SupportedProtocolVersion, version,
};

use super::stores::Chain;
use crate::config::{ClientAuth, TlsConfig};

const VERSIONS: [(&str, &SupportedProtocolVersion); 2] =
    [("TLSv1.2", &version::TLS12), ("TLSv1.3", &version::TLS13)];

/// A key, with certificates that are known to be its own.
pub struct CertifiedIdentity {
    key: CertifiedKey,
    /// Of the key's own certificate, in seconds since 1970.
    pub valid_from: i64,
    pub valid_until: i64,
}

impl CertifiedIdentity {
    /// rustls's own check would refuse the version 1 certificates that many guides to Kafka make.
    pub fn new(key: PrivateKeyDer<'static>, chain: Chain) -> Result<Self, &'static str> {
        let key = crypto::ring::sign::any_supported_type(&key)
            .map_err(|_| "its key is not RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")?;
        let own = chain.first().and_then(|der| x509_parser::parse_x509_certificate(der).ok());
        let (_, own) = own.ok_or("its first certificate is damaged")?;
        if key.public_key().is_some_and(|public| public.as_ref() != own.public_key().raw) {
            return Err("its first certificate is not that of its key");
        }
        let valid_from = own.validity().not_before.timestamp();
        let valid_until = own.validity().not_after.timestamp();
        Ok(Self { key: CertifiedKey::new(chain, key), valid_from, valid_until })
    }
}

/// One end's configuration. Neither end resumes sessions, so every connection's certificates are checked.
pub trait RustlsConfig: Sized + Send + Sync + 'static {
    fn checks_peers(config: &TlsConfig) -> bool;
    fn build(
        config: &TlsConfig,
        identity: Option<CertifiedIdentity>,
        roots: RootCertStore,
    ) -> Result<Self, String>;
}

impl RustlsConfig for ServerConfig {
    fn checks_peers(config: &TlsConfig) -> bool {
        config.client_auth != ClientAuth::None
    }

    fn build(
        config: &TlsConfig,
        identity: Option<CertifiedIdentity>,
        roots: RootCertStore,
    ) -> Result<Self, String> {
        let provider = provider(config);
        let checking = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier = match config.client_auth {
            ClientAuth::None => Ok(WebPkiClientVerifier::no_client_auth()),
            ClientAuth::Requested => checking.allow_unauthenticated().build(),
            ClientAuth::Required => checking.build(),
        };
        let mut built = Self::builder_with_provider(provider)
            .with_protocol_versions(&versions(config))
            .map_err(nothing_enabled)?
            .with_client_cert_verifier(verifier.map_err(|error| error.to_string())?)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(
                identity.ok_or("there is no key store")?.key,
            )));
        built.session_storage = Arc::new(NoServerSessionStorage {});
        built.send_tls13_tickets = 0;
        Ok(built)
    }
}

impl RustlsConfig for ClientConfig {
    fn checks_peers(_: &TlsConfig) -> bool {
        true
    }

    fn build(
        config: &TlsConfig,
        identity: Option<CertifiedIdentity>,
        roots: RootCertStore,
    ) -> Result<Self, String> {
        let provider = provider(config);
        let algorithms = provider.signature_verification_algorithms;
        let verifier = ServerVerifier { roots, algorithms, verifies_host: config.verifies_host };
        let builder = Self::builder_with_provider(provider)
            .with_protocol_versions(&versions(config))
            .map_err(nothing_enabled)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut built = match identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key)))
            }
            None => builder.with_no_client_auth(),
        };
        built.resumption = Resumption::disabled();
        Ok(built)
    }
}

/// The versions and suites that the settings list and rustls lacks.
pub fn unavailable(config: &TlsConfig) -> Vec<&str> {
    let suites: Vec<_> = crypto::ring::ALL_CIPHER_SUITES.iter().map(java_name).collect();
    let versions = config.protocols.iter().filter(|listed| !VERSIONS.iter().any(|(name, _)| name == listed));
    versions
        .chain(config.cipher_suites.iter().filter(|listed| !suites.contains(listed)))
        .map(String::as_str)
        .collect()
}

fn provider(config: &TlsConfig) -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "for its lack of post-quantum key exchange, which docs/security.md states")]
    let mut provider = crypto::ring::default_provider();
    let listed = &config.cipher_suites;
    provider.cipher_suites.retain(|suite| listed.is_empty() || listed.contains(&java_name(suite)));
    Arc::new(provider)
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    format!("{:?}", suite.suite()).replace("TLS13_", "TLS_")
}

fn versions(config: &TlsConfig) -> Vec<&'static SupportedProtocolVersion> {
    let is_enabled =
        |name: &str| config.protocols.is_empty() || config.protocols.iter().any(|listed| listed == name);
    VERSIONS.into_iter().filter(|(name, _)| is_enabled(name)).map(|(_, version)| version).collect()
}

fn nothing_enabled(_: rustls::Error) -> String {
    let suites: Vec<_> = crypto::ring::ALL_CIPHER_SUITES.iter().map(java_name).collect();
    format!(
        "ssl.enabled.protocols and ssl.cipher.suites leave nothing to use; there are TLSv1.2 and TLSv1.3, with {}",
        suites.join(", ")
    )
}

/// rustls's own checks of a server, except that host name verification can be switched off.
#[derive(Debug)]
struct ServerVerifier {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
    verifies_host: bool,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let own = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(
            &own,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        if self.verifies_host {
            verify_server_name(&own, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
