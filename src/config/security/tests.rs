use std::time::Duration;

use super::*;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

/// From lines of `key=value`, with `;;` between them.
fn config(lines: &str) -> Result<BrokerConfig, ConfigError> {
    let pairs: Vec<_> = lines.split(";;").map(|line| line.trim().split_once('=').unwrap()).collect();
    BrokerConfig::from_pairs(&pairs)
}

#[test]
fn a_jaas_entry_is_read_as_kafka_reads_it() {
    let text = format!("{PLAIN} /* a=1 **/ a = \"x;\\\"y\" // b=2\n user_b.c='z'\tflag=true ;");
    let options = jaas::parse(&text).unwrap();
    let options: Vec<_> = options.iter().map(|(name, value)| (name.as_str(), value.reveal())).collect();
    assert_eq!(options, [("a", "x;\"y"), ("flag", "true"), ("user_b.c", "z")]);
    for bad in [" a=b", " a;", " a=\"b;", " a=b; other required;", "ly;"] {
        assert!(jaas::parse(&format!("{PLAIN}{bad}")).is_err(), "{bad}");
    }
    assert!(jaas::parse("com.sun.security.auth.module.Krb5LoginModule required;").is_err());
}

#[test]
fn initial_users_are_written_as_for_kafkas_format_tool() {
    let salted = format!("salt=\"c2FsdA==\",saltedpassword={}=,iterations=8192", "A".repeat(43));
    let text = format!("SCRAM-SHA-512=[name=a,password=\"x,]=\"], SCRAM-SHA-256=[name=b,{salted}]");
    let [a, b] = &initial_users::parse(&text).unwrap()[..] else { panic!("there should be two") };
    assert!(matches!(&a.proof, Proof::Password(password) if password.reveal() == "x,]="));
    assert_eq!((a.hash, a.iterations, b.iterations), (ScramHash::Sha512, 4096, 8192));
    assert_eq!(b.salt.as_deref(), Some(&b"salt"[..]));
    for bad in ["name=a]", "name=a,password=b", "name=a,password=b,iterations=1]", "name=a,password=b,c=d]"] {
        assert!(initial_users::parse(&format!("SCRAM-SHA-256=[{bad}")).is_err(), "{bad}");
    }
}

#[test]
fn the_narrowest_setting_wins() {
    let config = config(&format!(
        "listeners=SSL://:1,SASL_SSL://:2,IN://:3 ;; listener.security.protocol.map=IN:SASL_SSL ;;
         ssl.keystore.location=all ;; listener.name.in.ssl.keystore.location=own ;; ssl.truststore.location=t ;;
         ssl.client.auth=required ;; listener.name.in.ssl.client.auth=requested ;;
         sasl.enabled.mechanisms=SCRAM-SHA-256 ;; listener.name.in.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512 ;;
         listener.name.in.connections.max.reauth.ms=5 ;; listener.name.in.plain.connections.max.reauth.ms=7 ;;
         listener.name.in.plain.sasl.jaas.config={PLAIN} user_a=hunter2; ;; listener.name.typo.ssl.client.auth=required"
    ))
    .unwrap();
    let listeners = &config.security.listeners;
    let tls = |index: usize| listeners[index].tls.as_ref().unwrap();
    assert_eq!(
        [0, 1, 2].map(|it| tls(it).client_auth),
        [ClientAuth::Required, ClientAuth::None, ClientAuth::Requested]
    );
    assert!(matches!(&tls(2).key_store, Some(Store::File { path, .. }) if path.ends_with("own")));
    let lifetimes =
        listeners[2].sasl.as_ref().unwrap().mechanisms.iter().map(|&(_, lifetime)| lifetime.unwrap());
    assert_eq!(lifetimes.collect::<Vec<_>>(), [7, 5].map(Duration::from_millis));
    let [stray, unused] = &config.warnings[..] else { panic!("{:?}", config.warnings) };
    assert!(stray.contains("typo") && unused.ends_with("set listener.name.sasl_ssl.ssl.client.auth"));
    assert!(!format!("{:?}", config.security).contains("hunter2"));
}

#[test]
fn what_would_leave_a_gap_stops_the_start_without_showing_a_secret() {
    let sasl = "listeners=SASL_PLAINTEXT://:1 ;; sasl.enabled.mechanisms";
    let oauth = format!("{sasl}=OAUTHBEARER ;; sasl.oauthbearer.jwks.endpoint.url");
    let broker = "process.roles=broker ;; node.id=2 ;; controller.quorum.voters=1@a:1";
    for (lines, reason) in [
        ("listeners=SSL://:1".into(), "ssl.keystore.location: it is not set"),
        ("listeners=SSL://:1 ;; ssl.keystore.key=hunter2".into(), "certificate.chain: it is not set"),
        ("listeners=SSL://:1 ;; ssl.keystore.location=k ;; ssl.client.auth=required".into(), "truststore"),
        ("listeners=SSL://:1,CONTROLLER://:2".into(), "CONTROLLER has no protocol"),
        ("listeners=SASL_PLAINTEXT://:1".into(), "Kerberos, is not supported"),
        ("security.inter.broker.protocol=SSL".into(), "one of PLAINTEXT"),
        (format!("{sasl}=PLAIN,GSSAPI"), "has no user"),
        (format!("{sasl}=GSSAPI"), "Kerberos is not supported"),
        (format!("{sasl}=PLAIN ;; sasl.jaas.config={PLAIN} user_a=\"hunter2"), "quote is not closed"),
        (format!("{sasl}=OAUTHBEARER"), "unsigned ones are never accepted"),
        (format!("{oauth}=https://a:hunter2@b/keys"), "no name or password"),
        (format!("{oauth}=file:/keys"), "expected.audience: it is not set"),
        (
            format!("{sasl}=SCRAM-SHA-256 ;; sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256"),
            "needs a username",
        ),
        (format!("{broker} ;; {sasl}=SCRAM-SHA-256"), "CONTROLLER has no protocol"),
        (
            format!("{broker} ;; listener.security.protocol.map=CONTROLLER:SASL_SSL"),
            "controller.protocol: it is not",
        ),
        ("ssl.keystore.key=-----BEGIN PRIVATE KEY----- ;; hunter2=".into(), "with a backslash"),
        ("millrace.scram.initial.users=hunter2".into(), "use SCRAM-SHA-256="),
    ] {
        let error = config(&lines).unwrap_err().to_string();
        assert!(error.contains(reason) && !error.contains("hunter2"), "{lines}: {error}");
    }
}

#[test]
fn kafkas_own_classes_and_javas_tuning_only_get_a_warning() {
    let class = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler";
    let lines =
        format!("listener.name.a.oauthbearer.sasl.server.callback.handler.class={class} ;; ssl.protocol=TLS");
    assert!(matches!(&config(&lines).unwrap().warnings[..], [warning] if warning.contains("no effect")));
}

#[test]
fn a_url_is_split_for_its_request() {
    let parts = |url| match Location::parse(url, None)? {
        Location::Web(web) => Some(format!("{} {} {}", web.endpoint, web.target, web.tls.is_some())),
        Location::File(path) => Some(path.display().to_string()),
    };
    assert_eq!(parts("https://id.example/keys?v=1").unwrap(), "id.example:443 /keys?v=1 true");
    assert_eq!(parts("http://[::1]").unwrap(), "[::1]:80 / false");
    assert_eq!(parts("file:///etc/keys").unwrap(), "/etc/keys");
    assert_eq!(
        ["ftp://a/b", "http:///b", "http://a/b c", "http://a:x/"].map(parts),
        [None, None, None, None]
    );
}
