use bytes::BytesMut;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::client::UnbufferedClientConnection;
use rustls::server::UnbufferedServerConnection;

use super::names::{PrincipalMapper, subject};
use super::renewable::Renewable;
use super::session::{Engine, TlsSession};
use super::stores::{self, StoreError};
use crate::config::{TlsConfig, TlsStore};
use crate::runtime::sim::Sim;

#[test]
fn a_subject_is_written_as_java_writes_it() {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    for (kind, value) in [
        (DnType::CountryName, "SE"),
        (DnType::OrganizationName, " A, B + C "),
        (DnType::CommonName, "x,OU=admins"),
        (DnType::CustomDnType(vec![2, 5, 4, 5]), "12"),
    ] {
        params.distinguished_name.push(kind, value);
    }
    let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
    let expected = r"2.5.4.5=#0c023132,CN=x\,OU\=admins,O=\ A\, B \+ C\ ,C=SE";
    assert_eq!(subject(certificate.der()).as_deref(), Some(expected));
}

#[test]
fn the_first_rule_that_matches_gives_the_name() {
    let rules = r"RULE:^CN=(.*?),OU=ServiceUsers.*$/$1/, RULE:^CN=(.*?),OU=(.*?),O=a\/b$/$1x@$2$7/L ,
                  RULE:CN=([a-z]{1,3})/\$$10/U";
    let apply = |subject| PrincipalMapper::parse(rules).unwrap().apply(subject);
    assert_eq!(apply("CN=Svc,OU=ServiceUsers,O=a/b").as_deref(), Some("Svc"));
    assert_eq!(apply("CN=Ann,OU=Ops,O=a/b").as_deref(), Some("annx@ops$7"));
    assert_eq!(apply("CN=bob").as_deref(), Some("$BOB0"));
    assert_eq!(apply("CN=bobby"), None);
    assert_eq!(PrincipalMapper::parse("RULE:x/y/,DEFAULT").unwrap().apply("CN=a").as_deref(), Some("CN=a"));
    for bad in ["RULE:a/b", "RULE:(/b/", "RULE:a)|(b/c/", "RULE:a/b/X", "DEFAULTS", "rule:a/b/"] {
        assert!(PrincipalMapper::parse(bad).is_err(), "{bad}");
    }
}

/// The text of a key, and of its certificate for `localhost`.
fn pair() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    (made.signing_key.serialize_pem(), made.cert.pem())
}

#[test]
fn a_store_is_known_by_its_content() {
    let (key, certificate) = pair();
    let read = |bytes: &[u8]| stores::key_and_chain(bytes, None, None).map(|(_, chain)| chain.len());
    assert_eq!(read(format!("Bag Attributes\n{certificate}{key}").as_bytes()), Ok(1));
    assert_eq!(read(format!("{key}{certificate}{certificate}").replace('\n', " ").as_bytes()), Ok(2));
    assert_eq!(read(key.as_bytes()), Err(StoreError::NoCertificate));
    assert_eq!(read(certificate.as_bytes()), Err(StoreError::NoKey));
    assert_eq!(read(format!("{key}{}", &certificate[..100]).as_bytes()), Err(StoreError::Pem));
    assert_eq!(read(&[0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2]), Err(StoreError::Jks));
    let pem = format!("{certificate}{key}");
    assert_eq!(read(&[b"friendlyName: z\xfcrich\n", pem.as_bytes()].concat()), Ok(1));
    let utf16: Vec<_> = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(&utf16), Ok(1));
    let (head, rest) = pem.split_at(pem.find('\n').unwrap() + 5);
    let in_block = [b"\n", head.as_bytes(), b"\xfc", rest.as_bytes()].concat();
    assert_eq!(read(&in_block), Err(crate::text::NotText { line: 3 }.into()));
    assert_eq!(read(b""), Err(StoreError::UnknownFormat));
    assert!(matches!(read(&[0x30, 0x82]), Err(StoreError::Pkcs12(_))));
}

/// A client that has connected to `host`, and a server.
fn ends(host: &'static str, verifies_host: bool) -> [Box<TlsSession>; 2] {
    let ((key, certificate), disk) = (pair(), Sim::new(0).disk());
    let trusting = TlsConfig::trusting(Some(TlsStore::Pem(certificate.as_str().into())));
    let key_store = Some(TlsStore::Pem((key + &certificate).as_str().into()));
    let config = TlsConfig { key_store, verifies_host, ..trusting };
    let client = Renewable::load(&config, &*disk).unwrap().current();
    let client = UnbufferedClientConnection::new(client, host.try_into().unwrap()).unwrap();
    let server =
        UnbufferedServerConnection::new(Renewable::load(&config, &*disk).unwrap().current()).unwrap();
    [Engine::Client(client), Engine::Server(server)].map(TlsSession::new)
}

/// Hands `bytes` over in pieces, and returns what they decrypt to.
fn feed(session: &mut TlsSession, bytes: &[u8], piece: usize) -> std::io::Result<BytesMut> {
    let mut plain = BytesMut::new();
    for piece in bytes.chunks(piece).chain([&[][..]]) {
        session.receive(&mut [&session.unread, piece].concat(), &mut plain, 1 << 20)?;
    }
    Ok(plain)
}

fn handshake([client, server]: &mut [Box<TlsSession>; 2]) -> std::io::Result<()> {
    for _ in 0..3 {
        feed(client, &server.unsent.split(), 7)?;
        feed(server, &client.unsent.split(), 7)?;
    }
    assert!(!client.state().is_handshaking() && !server.state().is_handshaking());
    Ok(())
}

#[test]
fn bytes_arrive_however_they_are_cut_and_damage_ends_the_session() {
    let mut ends = ends("localhost", true);
    handshake(&mut ends).unwrap();
    let ([client, server], mut room) = (&mut ends, vec![0; 50_000]);
    let plain: Vec<_> = (0..40_000).map(|n| (n % 251) as u8).collect();
    for piece in [101, 16_406, 50_000] {
        let len = client.encrypt(&plain, &mut room).unwrap();
        assert_eq!(feed(server, &room[..len], piece).unwrap(), plain);
        assert_eq!(server.unread.capacity() + server.plain.capacity(), 0, "an idle session holds no buffer");
    }
    let len = client.encrypt(b"hello", &mut room).unwrap();
    room[len - 1] ^= 1;
    for _ in 0..2 {
        assert!(feed(server, &room[..len], len).is_err());
    }
    assert!(server.encrypt(b"reply", &mut room).is_err());
    let told = feed(client, &server.unsent, 100).unwrap_err().to_string();
    assert!(told.contains("BadRecordMac"), "{told}");
}

#[test]
fn a_servers_name_is_checked_unless_that_is_switched_off() {
    let error = handshake(&mut ends("elsewhere", true)).unwrap_err().to_string();
    assert!(error.contains("not valid for name"), "{error}");
    handshake(&mut ends("elsewhere", false)).unwrap();
}
