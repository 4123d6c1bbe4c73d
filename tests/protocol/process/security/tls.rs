//! TLS listeners, clients' certificates, and renewals.

use std::fs;

use rustls::version::{TLS12, TLS13};

use crate::support::*;

const EXPIRY: &str = "millrace_tls_certificate_expiry_timestamp_seconds";

#[test]
fn records_of_any_size_pass_by_both_versions_without_sendfile() {
    let authority = Authority::new();
    let pem = authority.issue("node");
    let (key, chain) = pem.split_at(pem.find("-----BEGIN CERTIFICATE").unwrap());
    let millrace = (Stopped::new().with_listeners(&["SSL:SSL"]))
        .set("ssl.keystore.key", key)
        .set("ssl.keystore.certificate.chain", chain)
        // Less than one write, so that the socket takes only a part of what has been encrypted.
        .set("socket.send.buffer.bytes", 32_768)
        .start();
    let values =
        [1, 16_384, 131_000, 900_000].map(|len| "0123456789".chars().cycle().take(len).collect::<String>());
    for version in [&TLS12, &TLS13] {
        let mut client = authority.client_of(version, millrace.listener("SSL"), None);
        let topic = millrace.client().topic(1);
        values.iter().for_each(|value| client.append(&topic, 0, &[value]));
        assert!(client.values(&topic, 0) == values);
    }
    assert_eq!(millrace.total("millrace_sent_sendfile_bytes_total"), 0.0);
}

#[test]
fn a_client_needs_what_its_listener_asks_for() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let listeners = ["MUST:SSL", "MAY:SSL", "OLD:SSL", "HASTY:SSL"];
    let millrace = (authority.equip(Stopped::new().with_listeners(&listeners)))
        .set("listener.name.must.ssl.client.auth", "required")
        .set("listener.name.may.ssl.client.auth", "requested")
        .set("listener.name.old.ssl.cipher.suites", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256")
        .set("listener.name.may.ssl.enabled.protocols", "TLSv1.3")
        .set("listener.name.hasty.millrace.login.timeout.ms", 50)
        .set("ssl.principal.mapping.rules", "RULE:CN=(A.*),O=tests/$1/L")
        .set("millrace.log.level", "debug")
        .start();
    let (alice, bob, forged) = (authority.issue("Alice"), authority.issue("Bob"), stranger.issue("Alice"));
    let expired = authority.issue_for("Alice", "127.0.0.1", 2001);
    for (listener, version, identity, is_served) in [
        ("MUST", &TLS13, Some(&alice), true),
        ("MUST", &TLS12, Some(&alice), true),
        ("MUST", &TLS13, None, false),
        ("MUST", &TLS12, None, false),
        ("MUST", &TLS13, Some(&bob), false),
        ("MUST", &TLS13, Some(&forged), false),
        ("MUST", &TLS13, Some(&expired), false),
        ("MAY", &TLS13, None, true),
        ("MAY", &TLS13, Some(&forged), false),
        ("MAY", &TLS12, None, false),
        ("OLD", &TLS12, None, true),
        ("OLD", &TLS13, None, false),
    ] {
        let mut client =
            authority.client_of(version, millrace.listener(listener), identity.map(String::as_str));
        assert_eq!(client.is_served(), is_served, "{listener} {version:?} {identity:?}");
    }
    assert!(!Client::connect(millrace.listener("MAY")).is_served());
    let mut stalled = Client::connect(millrace.listener("HASTY"));
    stalled.write(b"\x16\x03\x01");
    stalled.assert_closed();
    for words in ["user=\"alice\"", "user=\"ANONYMOUS\"", "matches \"CN=Bob,O=tests\"", "does not speak TLS"]
    {
        eventually(words, || has_line(&millrace.node.log(), &[words]));
    }
}

#[test]
fn a_good_renewal_is_taken_up_and_a_bad_one_is_not() {
    let (old, new) = (Authority::new(), Authority::new());
    let millrace =
        old.equip(Stopped::new().with_listeners(&["SSL:SSL"])).set("millrace.ssl.reload.interval.ms", 20);
    let millrace = millrace.start();
    let (address, store) = (millrace.listener("SSL"), millrace.node.path("node.pem"));
    let mut earlier = old.client(address, None);
    assert!(earlier.is_served());
    let expiry = millrace.metric(EXPIRY);

    let good = new.issue_for("node", "127.0.0.1", 2100);
    let (key, _) = good.split_once("-----BEGIN CERTIFICATE").unwrap();
    for (bad, reason) in [
        (good[..good.len() - 50].to_owned(), "cut short"),
        (format!("{key}{}", new.pem()), "not that of its key"),
        (new.issue_for("node", "127.0.0.1", 2001), "has expired"),
    ] {
        fs::write(&store, bad).unwrap();
        eventually(reason, || has_line(&millrace.node.log(), &["the listener SSL", "stay in use", reason]));
        assert!(old.client(address, None).is_served());
    }
    assert_eq!((millrace.metric(EXPIRY), millrace.total("millrace_tls_refused_renewals")), (expiry, 1.0));

    fs::write(&store, good).unwrap();
    eventually_eq(
        || (millrace.total(EXPIRY), millrace.total("millrace_tls_refused_renewals")),
        (4_102_444_800.0, 0.0),
    );
    assert!(new.client(address, None).is_served() && earlier.is_served());
    assert!(!old.client(address, None).is_served());
}

#[test]
fn an_unusable_store_stops_the_start_and_says_what_to_do() {
    let node = Authority::new().equip(Stopped::new().with_listeners(&["SSL:SSL"]));
    fs::write(node.path("node.pem"), [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2]).unwrap();
    assert_has_line(&node.refusal(), &["the listener SSL", "JKS", "keytool -importkeystore", "node.pem.p12"]);
    fs::remove_file(node.path("node.pem")).unwrap();
    assert_has_line(&node.refusal(), &["the key store", "node.pem", "No such file"]);
}
