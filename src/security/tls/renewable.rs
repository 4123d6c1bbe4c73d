//! A TLS configuration that is reloaded when its files change. Every core reads it, and a helper thread replaces it.
//! Kafka's counterpart is `SslFactory.reconfigure`.

use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::RootCertStore;
use sha2::{Digest, Sha256};

use super::settings::{CertifiedIdentity, RustlsConfig};
use super::stores::{self, StoreError};
use crate::config::{Secret, TlsConfig, TlsStore};
use crate::runtime::Disk;

/// Where Linux distributions keep the authorities that they trust.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub struct Renewable<E> {
    config: TlsConfig,
    current: ArcSwap<LoadedStores<E>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Renewal {
    Unchanged,
    Renewed,
}

struct LoadedStores<E> {
    rustls: Arc<E>,
    fingerprint: Vec<u8>,
    validity: Option<(i64, i64)>,
}

/// The stores' bytes at one moment.
struct StoreBytes {
    keys: Vec<u8>,
    authorities: Vec<u8>,
}

impl<E: RustlsConfig> Renewable<E> {
    /// Blocks.
    pub fn load(config: &TlsConfig, disk: &dyn Disk) -> Result<Self, String> {
        let loaded = StoreBytes::read::<E>(config, disk)?.load(config)?;
        Ok(Self { config: config.clone(), current: ArcSwap::from_pointee(loaded) })
    }

    pub fn current(&self) -> Arc<E> {
        self.current.load().rustls.clone()
    }

    /// When the certificate in use expires, in seconds since 1970.
    pub fn expiry(&self) -> Option<i64> {
        self.current.load().validity.map(|(_, until)| until)
    }

    /// Blocks. After an error, the previous configuration stays in use.
    pub fn renew(&self, disk: &dyn Disk, unix_seconds: i64) -> Result<Renewal, String> {
        let files = StoreBytes::read::<E>(&self.config, disk)?;
        let current = self.current.load_full();
        if files.fingerprint() == current.fingerprint {
            return Ok(Renewal::Unchanged);
        }
        let loaded = files.load(&self.config)?;
        match loaded.validity.filter(|_| loaded.validity != current.validity) {
            Some((from, _)) if unix_seconds < from => Err("the new certificate is not valid yet".into()),
            Some((_, until)) if unix_seconds > until => Err("the new certificate has expired".into()),
            _ => {
                self.current.store(Arc::new(loaded));
                Ok(Renewal::Renewed)
            }
        }
    }
}

impl StoreBytes {
    fn read<E: RustlsConfig>(config: &TlsConfig, disk: &dyn Disk) -> Result<Self, String> {
        let read = |role, store: &TlsStore| match store {
            TlsStore::File { path, .. } => disk.read(path).map_err(|error| store_error(role, store, error)),
            TlsStore::Pem(text) => Ok(text.reveal().as_bytes().to_vec()),
        };
        let authorities = match &config.trust_store {
            _ if !E::checks_peers(config) => Vec::new(),
            Some(store) => read("trust", store)?,
            None => {
                SYSTEM_BUNDLES.iter().find_map(|path| disk.read(Path::new(path)).ok()).unwrap_or_default()
            }
        };
        let keys = config.key_store.as_ref().map(|store| read("key", store)).transpose()?;
        Ok(Self { keys: keys.unwrap_or_default(), authorities })
    }

    fn fingerprint(&self) -> Vec<u8> {
        [Sha256::digest(&self.keys).to_vec(), Sha256::digest(&self.authorities).to_vec()].concat()
    }

    fn load<E: RustlsConfig>(&self, config: &TlsConfig) -> Result<LoadedStores<E>, String> {
        let identity = config.key_store.as_ref().map(|store| self.identity(config, store)).transpose()?;
        let validity = identity.as_ref().map(|identity| (identity.valid_from, identity.valid_until));
        let mut roots = RootCertStore::empty();
        match &config.trust_store {
            Some(store) if E::checks_peers(config) => {
                let trusted = stores::certificates(&self.authorities, password(store));
                for certificate in trusted.map_err(|error| explain("trust", store, error))? {
                    roots.add(certificate).map_err(|error| store_error("trust", store, error))?;
                }
            }
            _ => {
                roots.add_parsable_certificates(
                    stores::certificates(&self.authorities, None).unwrap_or_default(),
                );
            }
        }
        Ok(LoadedStores {
            rustls: E::build(config, identity, roots)?.into(),
            fingerprint: self.fingerprint(),
            validity,
        })
    }

    fn identity(&self, config: &TlsConfig, store: &TlsStore) -> Result<CertifiedIdentity, String> {
        let key_password = config.key_password.as_ref().map(Secret::reveal);
        let (key, chain) = stores::key_and_chain(&self.keys, password(store), key_password)
            .map_err(|error| explain("key", store, error))?;
        CertifiedIdentity::new(key, chain).map_err(|problem| store_error("key", store, problem))
    }
}

fn password(store: &TlsStore) -> Option<&str> {
    match store {
        TlsStore::File { password, .. } => password.as_ref().map(Secret::reveal),
        TlsStore::Pem(_) => None,
    }
}

fn explain(role: &str, store: &TlsStore, error: StoreError) -> String {
    let (StoreError::Jks, TlsStore::File { path, .. }) = (&error, store) else {
        return store_error(role, store, error);
    };
    let converted = path.with_added_extension("p12");
    let command = format!("keytool -importkeystore -srckeystore {path:?} -destkeystore {converted:?}");
    store_error(role, store, format!("{error}; convert it with `{command} -deststoretype PKCS12`"))
}

fn store_error(role: &str, store: &TlsStore, problem: impl std::fmt::Display) -> String {
    match store {
        TlsStore::File { path, .. } => format!("the {role} store {path:?}: {problem}"),
        TlsStore::Pem(_) => format!("the {role} store in the settings: {problem}"),
    }
}
