//! OAUTHBEARER, with keys that come over HTTPS and change.

use crate::support::*;

#[test]
fn tokens_are_checked_against_the_keys_that_the_issuer_has_now() {
    let authority = Authority::new();
    let issuer = Issuer::start(Some(&authority));
    let node = issuer.equip(authority.equip(Stopped::new().with_listeners(&["LOCKED:SASL_PLAINTEXT"])));
    let trust = format!("ssl.truststore.location={:?}", node.path("authority.pem"));
    issuer.publish(0);
    let millrace = (node.unset("ssl.keystore.location").set("sasl.enabled.mechanisms", "OAUTHBEARER"))
        .set("listener.name.locked.oauthbearer.sasl.jaas.config", jaas("oauthbearer.OAuthBearer", &trust))
        .set("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", 20)
        .set("connection.failed.authentication.delay.ms", 1)
        .start();
    let connect = || Client::connect(millrace.listener("LOCKED"));
    let authenticate =
        |key, seconds| connect().authenticate("OAUTHBEARER", "", &Issuer::token(key, "alice", seconds));

    assert_eq!(authenticate(1, 600).unwrap_err().0, SaslAuthenticationFailed);
    eventually("the outage is logged", || has_line(&millrace.node.log(), &["cannot read the keys", "503"]));
    issuer.publish(1);
    eventually("the keys are read", || authenticate(1, 600).is_ok());
    assert!((500_000..=630_000).contains(&authenticate(1, 600).unwrap()));
    assert!(authenticate(1, -600).unwrap_err().1.contains("expired"));
    connect().authenticate_raw("OAUTHBEARER", "", &Issuer::token(1, "alice", 600)).unwrap();

    issuer.publish(2);
    eventually("a new key prompts a reading", || authenticate(2, 600).is_ok());
    assert!(authenticate(1, 600).unwrap_err().1.contains("no key"));

    issuer.publish(0);
    authenticate(3, 600).unwrap_err();
    eventually("a reading fails", || millrace.node.log().matches("cannot read the keys").count() == 2);
    assert!(authenticate(2, 600).is_ok(), "the keys from before stay in use");
}
