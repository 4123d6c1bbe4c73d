//! Reads key and trust stores. The content tells the format, since Kafka's default type says JKS for any.

use base64::prelude::{BASE64_STANDARD, Engine};
use p12_keystore::{KeyStore, Pkcs12Archive, Pkcs12ImportPolicy};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::text::{self, NotText};

/// How JKS and JCEKS files start.
const JAVA_MAGICS: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];
const BEGIN: &str = "-----BEGIN ";
const DER_SEQUENCE: u8 = 0x30;

pub type Chain = Vec<CertificateDer<'static>>;

/// None of these repeats any of the store.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("it is in Java's own JKS format")]
    Jks,
    #[error("it is neither PEM nor PKCS#12")]
    UnknownFormat,
    #[error("a PEM block is damaged or cut short")]
    Pem,
    #[error(transparent)]
    NotText(#[from] NotText),
    #[error("it cannot be opened as PKCS#12; is its password right? ({0})")]
    Pkcs12(String),
    #[error("it holds no private key")]
    NoKey,
    #[error("it holds no certificate")]
    NoCertificate,
    #[error("its key is encrypted, and ssl.key.password is not set")]
    NoPassword,
    #[error("its key cannot be decrypted with ssl.key.password")]
    WrongPassword,
    #[error("its key has an old kind of encryption; convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`")]
    OldEncryption,
}

/// A label, such as `CERTIFICATE`, and the DER bytes.
type PemBlock = (String, Vec<u8>);

enum StoreFormat {
    Pem(Vec<PemBlock>),
    Pkcs12,
}

pub fn key_and_chain(
    bytes: &[u8],
    store_password: Option<&str>,
    key_password: Option<&str>,
) -> Result<(PrivateKeyDer<'static>, Chain), StoreError> {
    let (key, chain) = match content(bytes)? {
        StoreFormat::Pem(blocks) => (pem_key(&blocks, key_password)?, pem_certificates(blocks)),
        StoreFormat::Pkcs12 => {
            let password = store_password.or(key_password).unwrap_or_default();
            let store =
                KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict).map_err(unopened)?;
            let (_, entry) = store.private_key_chain().ok_or(StoreError::NoKey)?;
            let chain =
                entry.certs().iter().map(|certificate| certificate.as_der().to_vec().into()).collect();
            (PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into()), chain)
        }
    };
    Ok((key, not_empty(chain)?))
}

pub fn certificates(bytes: &[u8], password: Option<&str>) -> Result<Chain, StoreError> {
    not_empty(match content(bytes)? {
        StoreFormat::Pem(blocks) => pem_certificates(blocks),
        StoreFormat::Pkcs12 => {
            let bags =
                Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or_default()).map_err(unopened)?.certs;
            // keytool marks what is trusted, which leaves out the chains of keys. openssl marks nothing.
            let has_marks = bags.iter().any(|bag| bag.trusted);
            let trusted = bags.iter().filter(|bag| bag.trusted || !has_marks);
            trusted.map(|bag| bag.cert.as_der().to_vec().into()).collect()
        }
    })
}

fn not_empty(chain: Chain) -> Result<Chain, StoreError> {
    if chain.is_empty() { Err(StoreError::NoCertificate) } else { Ok(chain) }
}

fn unopened(error: p12_keystore::error::Error) -> StoreError {
    StoreError::Pkcs12(error.to_string())
}

fn content(bytes: &[u8]) -> Result<StoreFormat, StoreError> {
    match text::decode(bytes) {
        text if text.contains(BEGIN) => pem_blocks(&text).map(StoreFormat::Pem),
        _ if JAVA_MAGICS.iter().any(|magic| bytes.starts_with(magic)) => Err(StoreError::Jks),
        _ if bytes.first() == Some(&DER_SEQUENCE) => Ok(StoreFormat::Pkcs12),
        _ => Err(StoreError::UnknownFormat),
    }
}

/// Text between the blocks is a comment. Line breaks are optional, as a properties file's continued lines lose them.
fn pem_blocks(text: &str) -> Result<Vec<PemBlock>, StoreError> {
    let mut line = 1;
    let mut blocks = Vec::new();
    for (index, part) in text.split(BEGIN).enumerate() {
        if index > 0 {
            blocks.push(pem_block(part, line)?);
        }
        line += part.matches('\n').count();
    }
    Ok(blocks)
}

fn pem_block(block: &str, first_line: usize) -> Result<PemBlock, StoreError> {
    let (block, _) = block.split_once("-----END ").ok_or(StoreError::Pem)?;
    text::check_text(block).map_err(|error| NotText { line: first_line + error.line - 1 })?;
    let (label, body) = block.split_once("-----").ok_or(StoreError::Pem)?;
    if body.contains("DEK-Info:") {
        return Err(StoreError::OldEncryption);
    }
    let body: String = body.split_whitespace().collect();
    Ok((label.into(), BASE64_STANDARD.decode(body).map_err(|_| StoreError::Pem)?))
}

fn pem_certificates(blocks: Vec<PemBlock>) -> Chain {
    blocks.into_iter().filter(|(label, _)| label == "CERTIFICATE").map(|(_, der)| der.into()).collect()
}

fn pem_key(blocks: &[PemBlock], password: Option<&str>) -> Result<PrivateKeyDer<'static>, StoreError> {
    let (label, der) =
        blocks.iter().find(|(label, _)| label.ends_with("PRIVATE KEY")).ok_or(StoreError::NoKey)?;
    Ok(match label.as_str() {
        "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(der.clone().into()),
        "EC PRIVATE KEY" => PrivateKeyDer::Sec1(der.clone().into()),
        "ENCRYPTED PRIVATE KEY" => PrivateKeyDer::Pkcs8(decrypt(der, password)?.into()),
        _ => PrivateKeyDer::Pkcs8(der.clone().into()),
    })
}

fn decrypt(der: &[u8], password: Option<&str>) -> Result<Vec<u8>, StoreError> {
    let sealed = EncryptedPrivateKeyInfoRef::try_from(der).ok();
    let sealed =
        sealed.filter(|info| info.encryption_algorithm.pbes2().is_some()).ok_or(StoreError::OldEncryption)?;
    let key =
        sealed.decrypt(password.ok_or(StoreError::NoPassword)?).map_err(|_| StoreError::WrongPassword)?;
    Ok(key.as_bytes().to_vec())
}
