//! The security settings of a whole broker.

use std::time::Duration;

use crate::config::broker::without_a_file;
use crate::config::{BrokerConfig, ClientAuth, ConfigError, TlsStore};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

/// From lines of `key=value`, with `;;` between them.
fn config(lines: &str) -> Result<BrokerConfig, ConfigError> {
    let pairs: Vec<_> = lines.split(";;").map(|line| line.trim().split_once('=').unwrap()).collect();
    BrokerConfig::from_pairs(&pairs)
}

#[test]
fn the_narrowest_setting_wins() {
    let config = config(&format!(
        "listeners=SSL://:1,SASL_SSL://:2,IN://:3 ;; listener.security.protocol.map=IN:SASL_SSL ;;
         ssl.keystore.location=all ;; listener.name.in.ssl.keystore.location=own ;; ssl.truststore.location=t ;;
         ssl.client.auth=required ;; listener.name.in.ssl.client.auth=requested ;;
         sasl.enabled.mechanisms=SCRAM-SHA-256 ;; listener.name.in.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512 ;;
         listener.name.in.connections.max.reauth.ms=5 ;; listener.name.in.plain.connections.max.reauth.ms=7 ;;
         listener.name.in.plain.sasl.jaas.config={PLAIN} user_a=hunter2;"
    ))
    .unwrap();
    let listeners = &config.security.listeners;
    let tls = |index: usize| listeners[index].tls.as_ref().unwrap();
    assert_eq!(
        [0, 1, 2].map(|it| tls(it).client_auth),
        [ClientAuth::Required, ClientAuth::None, ClientAuth::Requested]
    );
    assert!(matches!(&tls(2).key_store, Some(TlsStore::File { path, .. }) if path.ends_with("own")));
    let lifetimes =
        listeners[2].sasl.as_ref().unwrap().mechanisms.iter().map(|&(_, lifetime)| lifetime.unwrap());
    assert_eq!(lifetimes.collect::<Vec<_>>(), [7, 5].map(Duration::from_millis));
    let [unused] = &config.warnings[..] else { panic!("{:?}", config.warnings) };
    assert!(unused.ends_with("set listener.name.sasl_ssl.ssl.client.auth"));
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

/// From lines of `NAME=value`, over the variables of deploy/docker/Dockerfile.
fn in_the_image(lines: &str) -> Result<BrokerConfig, ConfigError> {
    let lines = format!("KAFKA_LISTENERS=PLAINTEXT://:9092 ;; {lines}");
    let pairs = lines.split(";;").map(|line| line.trim().split_once('=').unwrap());
    let mut given = without_a_file();
    given.add_environment(pairs.map(|(name, value)| (name.into(), value.into())))?;
    BrokerConfig::new(&given)
}

#[track_caller]
fn assert_advises(outcome: Result<BrokerConfig, ConfigError>, lines: &str, advice: &str) {
    let Err(error) = outcome.map_err(|error| error.to_string()) else { panic!("{lines}: it starts") };
    assert!(
        error.contains(advice) && !error.contains("hunter2") && !error.contains("remove"),
        "{lines}: {error}"
    );
}

#[test]
fn bitnamis_variables_are_obeyed() {
    let config = in_the_image(&format!(
        "KAFKA_CFG_LISTENERS=SSL://:1,SASL_SSL://:2 ;; KAFKA_CFG_SSL_KEYSTORE_LOCATION=k ;; KAFKA_TLS_TYPE=PEM ;;
         KAFKA_TLS_TRUSTSTORE_FILE=t ;; KAFKA_CFG_SASL_ENABLED_MECHANISMS=PLAIN ;; ALLOW_PLAINTEXT_LISTENER=no ;;
         KAFKA_CFG_LISTENER_NAME_SASL_SSL_PLAIN_SASL_JAAS_CONFIG={PLAIN} user_a=b; ;; KAFKA_CFG_SUPER_USERS=User:a ;;
         KAFKA_CFG_AUTHORIZER_CLASS_NAME=org.apache.kafka.metadata.authorizer.StandardAuthorizer ;;
         KAFKA_OPTS=-Djava.security.auth.login.config=/unused ;; KAFKA_SECURITY_PROTOCOL=SASL_SSL"
    ))
    .unwrap();
    let [certified, named] = &config.security.listeners[..] else { panic!("there should be two") };
    assert_eq!(certified.tls.as_ref().unwrap().client_auth, ClientAuth::Required);
    assert!(named.sasl.as_ref().unwrap().plain_users.contains_key("a"));
    assert!(config.authorizer.unwrap().super_users.contains("User:a"));
}

#[test]
fn a_variable_that_asks_for_security_in_vain_stops_the_start() {
    for (lines, advice) in [
        ("KAFKA_CFG_SSL_CLIENT_AUTH=required", "protocol SSL or SASL_SSL"),
        ("KAFKA_TLS_CLIENT_AUTH=required", "protocol SSL or SASL_SSL"),
        ("KAFKA_TLS_CLIENT_AUTH=required ;; KAFKA_CFG_SSL_CLIENT_AUTH=none", "give both the same"),
        ("KAFKA_LISTENERS=SSL://:1 ;; KAFKA_CFG_LISTENERS=PLAINTEXT://:1", "give both the same"),
        ("KAFKA_CFG_LISTENERS=SSL://:1 ;; KAFKA_CFG_SSL_KEYSTORE_LOCATION=k", "ssl.truststore.location"),
        ("KAFKA_CLIENT_USERS=ann ;; KAFKA_CLIENT_PASSWORDS=hunter2", "sasl.jaas.config"),
        ("KAFKA_CLIENT_PASSWORDS_FILE=/run/secret", "sasl.jaas.config"),
        ("KAFKA_INTER_BROKER_PASSWORD=hunter2", "sasl.jaas.config"),
        ("KAFKA_CERTIFICATE_PASSWORD=hunter2", "ssl.keystore.password"),
        ("ALLOW_PLAINTEXT_LISTENER=no", "in listeners"),
        ("KAFKA_SSL_KEYSTORE_FILENAME=k.jks", "ssl.keystore.location"),
        ("KAFKA_SSL_KEY_CREDENTIALS=file", "ssl.key.password"),
        ("KAFKA_SSL_PORT=9093", "listeners and ssl.*"),
        ("KAFKA_CONFLUENT_AUTHORIZER_ACCESS_RULE_PROVIDERS=CONFLUENT", "authorizer.class.name"),
        ("KAFKA_OPTS=-Xmx1G '-Djava.security.auth.login.config=/jaas'", "sasl.jaas.config"),
        ("JAVA_TOOL_OPTIONS=-Djava.security.auth.login.config=/jaas", "sasl.jaas.config"),
        ("KAFKA_OPTS=-Djavax.net.ssl.keyStorePassword=hunter2", "ssl.keystore.location"),
        ("EXTRA_ARGS=-Dcom.sun.net.ssl.checkRevocation=true", "ACLs"),
    ] {
        assert_advises(in_the_image(lines), lines, advice);
    }
}

#[test]
fn a_key_that_asks_for_security_in_vain_stops_the_start() {
    let apps =
        "listeners=APPS://:1 ;; listener.security.protocol.map=APPS:SSL,SSL:SSL ;; ssl.keystore.location=k";
    for (lines, advice) in [
        ("autorizer.class.name=a.B".into(), "did you mean authorizer.class.name?"),
        ("authoriser.class.name=a.B".into(), "did you mean authorizer.class.name?"),
        ("KAFKA_AUTHORIZER_CLASS_NAME=a.B".into(), "did you mean authorizer.class.name?"),
        ("allow.everyone.if.no.acls.found=false".into(), "did you mean allow.everyone.if.no.acl.found?"),
        ("supper.usres=User:a".into(), "did you mean super.users?"),
        ("create.topic.policy.class=a.B".into(), "did you mean create.topic.policy.class.name?"),
        ("listner=SASL_SSL://:1".into(), "did you mean listeners?"),
        ("sll.keystore.password=hunter2".into(), "did you mean ssl.keystore.password?"),
        ("listener.name.plaintext.ssl.client.auht=required".into(), "did you mean ssl.client.auth?"),
        ("ssl.protocols=TLSv1.3".into(), "not a broker setting"),
        ("super.users=User:a".into(), "until authorizer.class.name is"),
        ("allow.everyone.if.no.acl.found=false".into(), "until authorizer.class.name is"),
        ("security.protocol=SSL".into(), "in listeners"),
        ("ssl.keystore.location=k".into(), "protocol SSL or SASL_SSL"),
        ("sasl.enabled.mechanisms=SCRAM-SHA-512".into(), "protocol SASL_SSL or SASL_PLAINTEXT"),
        (format!("listener.name.sasl_ssl.plain.sasl.jaas.config={PLAIN};"), "protocol SASL_SSL or"),
        ("listener.name.plaintext.ssl.client.auth=required".into(), "make it SSL or SASL_SSL"),
        (format!("{apps} ;; listener.name.aps.ssl.client.auth=required"), "use one of apps"),
        (format!("{apps} ;; listener.name.ssl.ssl.client.auth=required"), "use one of apps"),
        (format!("{apps} ;; listener.name.apps.principal.builder.class=a.B"), "ssl.principal.mapping.rules"),
        (
            "process.roles=controller ;; listeners=CONTROLLER://:1 ;; ssl.client.auth=required".into(),
            "SSL or",
        ),
    ] {
        assert_advises(config(&lines), &lines, advice);
    }
}

#[test]
fn each_of_kafkas_security_settings_is_read_or_only_tunes_java_or_is_refused_with_advice() {
    let tuning =
        ["ssl.protocol", "ssl.allow.", "manager.algorithm", "random", "sasl.login.re", "timeout", "scope"];
    let is_security =
        |key: &&str| ["ssl.", "sasl.", "security.", "delegation."].iter().any(|it| key.starts_with(it));
    for key in crate::config::foreign::names().filter(is_security) {
        let line = format!("{key}=hunter2");
        if !tuning.iter().any(|part| key.contains(part)) {
            assert_advises(config(&line), &line, "; use ");
        }
    }
}

#[test]
fn what_only_looks_like_a_request_for_security_is_harmless() {
    let injected = "KAFKA_SSL_SERVICE_HOST=10.0.0.1 ;; KAFKA_SERVICE_PORT_TCP_SASL=9093 ;; KAFKA_PORT=tcp://10.0.0.1:1 ;;
        KAFKA_AUTH_PORT=tcp://10.0.0.1:1 ;; KAFKA_TLS_PORT_9093_TCP_ADDR=10.0.0.1 ;; KAFKA_CFG_SERVICE_PORT=1 ;;
        KAFKA_CFG_PORT=tcp://10.0.0.1:1 ;; KAFKA_JMX_OPTS=-Djavax.net.ssl.keyStore=k ;; ALLOW_PLAINTEXT_LISTENER=yes ;;
        KAFKA_CFG_LISTENERS=PLAINTEXT://:1 ;; KAFKA_OPTS=-Djava.security.egd=file:/dev/urandom";
    assert_eq!(in_the_image(injected).unwrap().warnings, [""; 0]);
    for lines in [
        "sasl.enabled.mechanisms=GSSAPI ;; ssl.client.auth=none ;; security.protocol=PLAINTEXT ;; super.users=",
        "super.users=User:a ;; allow.everyone.if.no.acl.found=true",
        "zookeeper.set.acl=true ;; confluent.metrics.reporter.security.protocol=SSL ;; confluent.rbac.enable=false",
        "process.roles=controller ;; listeners=CONTROLLER://:1 ;; listener.name.apps.ssl.client.auth=required ;;
         listener.security.protocol.map=CONTROLLER:PLAINTEXT,APPS:SSL ;; ssl.keystore.location=k",
    ] {
        config(lines).unwrap();
    }
}
