//! PLAIN and SCRAM, and what a connection may do before authentication, and around re-authentication.

use std::process::Command;
use std::time::{Duration, Instant};

use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialDeletion;

use crate::support::*;

const MECHANISMS: [&str; 3] = ["PLAIN", SCRAM_256, SCRAM_512];

fn locked() -> Stopped {
    let users = MECHANISMS[1..].iter().map(|it| format!("{it}=[name=alice,password=hunter2]"));
    (Stopped::new().with_listeners(&["LOCKED:SASL_PLAINTEXT"]))
        .set("sasl.enabled.mechanisms", MECHANISMS.join(","))
        .set("sasl.jaas.config", jaas("plain.Plain", "user_alice=\"hunter2\" user_bob=\"hunter3\""))
        .set("millrace.scram.initial.users", users.collect::<Vec<_>>().join(","))
        .set("connection.failed.authentication.delay.ms", 1)
}

fn connect(millrace: &Millrace) -> Client {
    Client::connect(millrace.listener("LOCKED"))
}

#[test]
fn each_mechanism_works_by_each_version_and_refuses_alike_whatever_is_wrong() {
    let millrace = locked().start();
    for mechanism in MECHANISMS {
        for version in 0..=SaslAuthenticateRequest::NEWEST {
            let mut client = connect(&millrace);
            assert_eq!(
                client.pin::<SaslAuthenticateRequest>(version).authenticate(mechanism, "alice", "hunter2"),
                Ok(0)
            );
            assert_eq!(client.choose_mechanism(1, mechanism), Err(IllegalSaslState));
            assert!(client.is_served());
        }
        let mut client = connect(&millrace);
        client.authenticate_raw(mechanism, "alice", "hunter2").unwrap();
        assert!(client.is_served());
        connect(&millrace).authenticate_raw(mechanism, "alice", "hunter3").unwrap_err();

        let [wrong, unknown] = ["alice", "nobody"].map(|user| {
            let mut client = connect(&millrace);
            let refusal = client.authenticate(mechanism, user, "hunter3").unwrap_err();
            client.assert_closed();
            refusal
        });
        assert_eq!((wrong.0, &wrong), (SaslAuthenticationFailed, &unknown));
    }
    eventually_eq(
        || ["millrace_logins_total", "millrace_failed_logins_total"].map(|it| millrace.total(it)),
        [12.0, 9.0],
    );
}

#[test]
fn before_authentication_only_api_versions_and_the_handshake_are_answered() {
    let millrace = locked().set("sasl.server.max.receive.size", 100_000).start();
    for api in APIS
        .iter()
        .filter(|api| ![ApiKey::ApiVersions as i16, ApiKey::SaslHandshake as i16].contains(&api.key))
    {
        // With a body of zeros, which many would take for an empty request.
        let header = [api.key.to_be_bytes(), api.oldest(Implementation::Millrace).to_be_bytes()].concat();
        let mut client = connect(&millrace);
        client.write(&[&100_i32.to_be_bytes()[..], &header, &[0; 96]].concat());
        client.assert_closed();
        let name = format!("{:?}", ApiKey::try_from(api.key).unwrap());
        eventually(&name, || {
            has_line(&millrace.node.log(), &[&format!("sent {name} before it had logged in")])
        });
    }
    let mut client = connect(&millrace);
    assert_eq!(outcome(client.call_at(0, &ApiVersionsRequest::default()).error_code), Ok(()));
    let response = client.call(&new!(SaslHandshakeRequest { mechanism: text("GSSAPI") }));
    assert_eq!(outcome(response.error_code), Err(UnsupportedSaslMechanism));
    assert_eq!(response.mechanisms.iter().map(|it| it.as_str()).collect::<Vec<_>>(), MECHANISMS);
    client.assert_closed();

    let mut halfway = connect(&millrace);
    halfway.choose_mechanism(1, SCRAM_256).unwrap();
    halfway.send_token("n,,n=alice,r=x").unwrap();
    assert!(!halfway.is_served());

    let mut large = connect(&millrace);
    large.write(&100_001_i32.to_be_bytes());
    large.assert_closed();
    assert_eq!(
        connect(&millrace).authenticate("PLAIN", "alice", &"x".repeat(99_000)).unwrap_err().0,
        SaslAuthenticationFailed
    );

    let mut chatty = connect(&millrace);
    let asking =
        new!(ApiVersionsRequest { client_software_name: text("a"), client_software_version: text("1") });
    assert_eq!((0..100).take_while(|_| chatty.try_call(&asking).is_ok()).count(), 10);
}

#[test]
fn a_failure_is_held_back_and_silence_is_cut_off() {
    let millrace = (locked().with_listeners(&["LOCKED:SASL_PLAINTEXT", "HASTY:SASL_PLAINTEXT"]))
        .set("connection.failed.authentication.delay.ms", 300)
        .set("listener.name.hasty.millrace.login.timeout.ms", 50)
        .start();
    let (mut client, began) = (connect(&millrace), Instant::now());
    client.authenticate("PLAIN", "nobody", "x").unwrap_err();
    assert!(began.elapsed() >= Duration::from_millis(300));
    Client::connect(millrace.listener("HASTY")).assert_closed();
}

#[test]
fn a_session_expires_and_only_the_same_user_can_reauthenticate() {
    let millrace = (locked().set("connections.max.reauth.ms", FOREVER_MS))
        .set("listener.name.locked.scram-sha-256.connections.max.reauth.ms", 100)
        .start();
    let mut client = connect(&millrace);
    for _ in 0..2 {
        assert_eq!(client.authenticate("PLAIN", "alice", "hunter2"), Ok(FOREVER_MS.into()));
        assert!(client.is_served());
    }
    assert_eq!(client.authenticate("PLAIN", "bob", "hunter3").unwrap_err().0, SaslAuthenticationFailed);
    client.assert_closed();

    let (mut idle, mut busy) = (connect(&millrace), connect(&millrace));
    for client in [&mut idle, &mut busy] {
        assert_eq!(client.authenticate(SCRAM_256, "alice", "hunter2"), Ok(100));
    }
    eventually("the session expires", || !busy.is_served());
    assert_eq!(idle.authenticate(SCRAM_256, "alice", "hunter2"), Ok(100));
    assert_eq!(
        ["millrace_repeated_logins_total", "millrace_expired_logins_total"].map(|it| millrace.total(it)),
        [2.0, 1.0]
    );
}

#[test]
fn changes_to_users_outlive_a_restart_and_no_secret_is_shown() {
    let node =
        locked().set("metadata.log.max.record.bytes.between.snapshots", 1).set("millrace.log.level", "debug");
    let millrace = node.start();
    let deletions = vec![new!(ScramCredentialDeletion { name: text("alice"), mechanism: 1 })];
    let upsertions = vec![upsertion(SCRAM_256, "carol", "hunter4")];
    millrace.client().call(&new!(AlterUserScramCredentialsRequest { deletions, upsertions }));
    let millrace = millrace.kill().start();
    assert_eq!(connect(&millrace).authenticate(SCRAM_256, "carol", "hunter4"), Ok(0));
    assert_eq!(connect(&millrace).authenticate(SCRAM_512, "alice", "hunter2"), Ok(0));
    connect(&millrace).authenticate(SCRAM_256, "alice", "hunter2").unwrap_err();
    connect(&millrace).authenticate("PLAIN", "hunter2", "hunter2").unwrap_err();

    let request = Resource::Broker.describe(None).with_include_synonyms(true);
    let settings = only(millrace.client().call(&request).results).configs;
    assert!(settings.iter().any(|it| it.name.as_str() == "sasl.jaas.config" && it.is_sensitive));
    let page = millrace.http_get("/metrics");
    let node = millrace.terminate();
    let dump =
        Command::new(env!("CARGO_BIN_EXE_millrace")).arg("dump-log").arg(node.data()).output().unwrap();
    let dump = String::from_utf8(dump.stdout).unwrap();
    assert!(dump.contains(r#"{type="scram_credential" user="carol" mechanism=1 iterations=4096}"#), "{dump}");
    for shown in [format!("{settings:?}"), page, node.log(), dump] {
        assert!(!shown.contains("hunter") && !shown.contains("coarse salt"), "{shown}");
    }
}
