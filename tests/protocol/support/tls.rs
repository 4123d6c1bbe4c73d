//! Certificates, and a tunnel that lets the blocking client speak TLS.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion};

use super::*;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = named("an authority", &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A key and its certificate for the loopback address, as PEM.
    pub fn issue(&self, name: &str) -> String {
        self.issue_for(name, "127.0.0.1", 2999)
    }

    pub fn issue_for(&self, name: &str, host: &str, until_year: i32) -> String {
        let (mut params, key) = (named(name, &[host]), KeyPair::generate().unwrap());
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        key.serialize_pem() + &params.signed_by(&key, &self.0).unwrap().pem()
    }

    /// Gives a node a key store from this authority, and has it trust no other.
    pub fn equip(&self, node: Stopped) -> Stopped {
        let (keys, trusted) = (node.path("node.pem"), node.path("authority.pem"));
        std::fs::write(&keys, self.issue("node")).unwrap();
        std::fs::write(&trusted, self.pem()).unwrap();
        node.set("ssl.keystore.location", keys.display()).set("ssl.truststore.location", trusted.display())
    }

    pub fn client(&self, address: SocketAddr, identity: Option<&str>) -> Client {
        self.client_of(&rustls::version::TLS13, address, identity)
    }

    /// A client that trusts this authority. It has one request in flight, and a failure closes its connection.
    pub fn client_of(
        &self,
        version: &'static SupportedProtocolVersion,
        address: SocketAddr,
        identity: Option<&str>,
    ) -> Client {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder =
            ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[version]).unwrap();
        let builder = builder.with_root_certificates(roots);
        let config = match identity.map(chain_and_key) {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).unwrap(),
            None => builder.with_no_client_auth(),
        };
        let session = ClientConnection::new(Arc::new(config), address.ip().into()).unwrap();
        let mut far = StreamOwned::new(session, Client::connect(address).socket);
        let entrance = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = Client::connect(entrance.local_addr().unwrap());
        let mut near: TcpStream = entrance.accept().unwrap().0;
        thread::spawn(
            move || while pass(&mut near, &mut far).and_then(|()| pass(&mut far, &mut near)).is_ok() {},
        );
        client
    }
}

#[expect(deprecated, reason = "it is the provider that the broker has")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn chain_and_key(pem: &str) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
    let pem = pem.as_bytes();
    (vec![CertificateDer::from_pem_slice(pem).unwrap()], PrivateKeyDer::from_pem_slice(pem).unwrap())
}

fn named(name: &str, hosts: &[&str]) -> CertificateParams {
    let mut params =
        CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "tests");
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// Moves one frame.
fn pass(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut size = [0; 4];
    from.read_exact(&mut size)?;
    let mut frame = size.to_vec();
    from.take(u32::from_be_bytes(size).into()).read_to_end(&mut frame)?;
    to.write_all(&frame)?;
    to.flush()
}
