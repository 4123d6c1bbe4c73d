mod security;

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use super::error::ConfigError;
use super::given::Given;
use super::overrides::NOTHING;
use super::topic::CleanupPolicy;
use super::*;

/// The settings in the server.properties that Kafka 4 ships.
const STOCK: &str = "\
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
";

fn given(bytes: &[u8]) -> Result<Given, ConfigError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    Given::from_file(file.path())
}

fn from_file(bytes: impl AsRef<[u8]>) -> Result<BrokerConfig, ConfigError> {
    BrokerConfig::new(&given(bytes.as_ref())?)
}

fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

#[test]
fn properties_are_read_as_java_reads_them() {
    let text = "a=1\r\n b : 2\rc\t3 \n# not\\\nd\n!x=y\ne=one,\\\n   #two\\\\\n\
                f\\ \\=g==\\t\\u00e9\\ud83d\\ude00\\q\n\nh=end\\";
    let read = properties::parse(text).unwrap();
    let read: Vec<_> = read.iter().map(|p| (p.line, p.key.as_str(), p.value.as_str())).collect();
    let expected = [
        (1, "a", "1"),
        (2, "b", "2"),
        (3, "c", "3 "),
        (5, "d", ""),
        (7, "e", "one,#two\\"),
        (9, "f =g", "=\té😀q"),
        (11, "h", "end"),
    ];
    assert_eq!(read, expected);
    assert_eq!(properties::parse("\ndir=C:\\users").unwrap_err().line, 2);
}

#[test]
fn a_file_reads_the_same_in_utf8_and_in_utf16() {
    let text = "broker.rack=zürich\r\n";
    let marked = format!("\u{feff}{text}");
    let little: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<_> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes(), marked.as_bytes(), &little, &big] {
        assert_eq!(from_file(bytes).unwrap().rack.as_deref(), Some("zürich"));
    }
    for bytes in [&little[2..], &little[..5]] {
        assert!(
            from_file(bytes).unwrap_err().to_string().contains(":1: this line has bytes that are not UTF-8")
        );
    }
    assert!(matches!(from_file(vec![b'#'; 2 << 20]), Err(ConfigError::Unreadable { .. })));
}

#[test]
fn bytes_that_are_not_text_are_harmless_only_in_a_comment() {
    assert_eq!(from_file(b"# z\xfcrich\0\n! \xff\nbroker.rack=a").unwrap().rack.as_deref(), Some("a"));
    for (bytes, line) in [
        (&b"# \xfc\nbroker.rack=z\xfcrich"[..], 2),
        (b"\n\nbroker.r\xe4ck=a", 3),
        (b"log.dirs=/a,\\\r\n  /z\xfcrich", 2),
    ] {
        let error = from_file(bytes).unwrap_err().to_string();
        assert!(error.ends_with(&format!(":{line}: {}", crate::text::NOT_TEXT)), "{error}");
    }
}

#[test]
fn kafkas_stock_file_works() {
    let config = from_file(STOCK).unwrap();
    let listeners =
        config.listeners.iter().map(|l| (l.bind.to_string(), l.advertised.to_string(), l.is_controller));
    let expected =
        [(":9092".into(), "localhost:9092".into(), false), (":9093".into(), "localhost:9093".into(), true)];
    assert_eq!(listeners.collect::<Vec<_>>(), expected);
    assert_eq!(config.metadata_log_dir.to_str(), Some("/tmp/kraft-combined-logs"));
    assert_eq!(config.network.socket_send_buffer_bytes, Some(102_400));
    assert_eq!(config.group.initial_rebalance_delay, Duration::from_secs(3));
    assert_eq!(config.layers(&NOTHING, &NOTHING).topic(&NOTHING), TopicConfig::default());
    let [warning] = &config.warnings[..] else { panic!("{:?}", config.warnings) };
    assert!(warning.contains("no effect") && warning.contains("num.io.threads"));
}

#[test]
fn each_role_takes_only_its_own_listeners() {
    const QUORUM: &str = "controller.quorum.bootstrap.servers=a:9093,b:9093\n";
    let node = |role, listeners| {
        from_file(format!("{QUORUM}node.id=2\nprocess.roles={role}\nlisteners={listeners}"))
    };
    let broker = node("broker", "PLAINTEXT://:9092").unwrap();
    assert_eq!(
        (broker.roles.controller, broker.controller_listeners.first().cloned(), broker.quorum.seeds().len()),
        (false, None, 2)
    );
    let controller = node("controller", "CONTROLLER://b:9093").unwrap();
    assert_eq!(controller.controller_listeners[0].advertised, controller.quorum.seeds()[1]);

    for (role, listeners, complaint) in [
        ("broker", "PLAINTEXT://:1,CONTROLLER://:2", "no controller role"),
        ("controller", "PLAINTEXT://:1,CONTROLLER://:2", "no broker role"),
        ("controller", "PLAINTEXT://:1", "none is for the controller"),
        ("broker,controller", "PLAINTEXT://:1", "none is for the other controllers"),
    ] {
        let error = node(role, listeners).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn only_a_broker_or_a_lone_node_may_go_without_an_id() {
    let id = |lines: &str| {
        let config = from_file(format!("controller.quorum.voters=1@a:1,2@b:1\n{lines}"));
        config.map(|config| config.node_id).map_err(|error| error.to_string())
    };
    assert_eq!(id("process.roles=broker"), Ok(NO_NODE_ID));
    assert_eq!(id("process.roles=broker\nbroker.id=7"), Ok(7));
    assert!(id("process.roles=broker\nnode.id=2").unwrap_err().contains("another id"));
    assert!(id("listeners=PLAINTEXT://:1,CONTROLLER://:2").unwrap_err().contains("node.id: it is not set"));
    assert!(from_file("process.roles=broker").unwrap_err().to_string().contains("find its controllers"));
}

#[test]
fn brokers_meet_on_the_named_listener_or_else_on_plaintext_or_else_on_the_first() {
    let chosen = |listeners, named| {
        let map = ("listener.security.protocol.map", "A:PLAINTEXT,B:PLAINTEXT");
        let pairs = [map, ("listeners", listeners), ("inter.broker.listener.name", named)];
        BrokerConfig::from_pairs(&pairs).unwrap().inter_broker_listener
    };
    assert_eq!(chosen("PLAINTEXT://:1,B://:2", "b"), "B");
    assert_eq!(chosen("A://:1,PLAINTEXT://:2", ""), "PLAINTEXT");
    assert_eq!(chosen("CONTROLLER://:1,A://:2,B://:3", ""), "A");
}

#[test]
fn with_no_file_one_node_works_alone() {
    let config = BrokerConfig::from_pairs(&[]).unwrap();
    assert_eq!((config.node_id, config.listeners[0].advertised.to_string()), (1, "127.0.0.1:9092".into()));
    assert_eq!(config.log_dirs, [std::env::current_dir().unwrap().join("millrace-data")]);
    assert_eq!(config.group.initial_rebalance_delay, Duration::ZERO);
    assert_eq!((config.network.socket_send_buffer_bytes, config.process.cores), (None, None));
    assert!(config.warnings.is_empty());
}

#[test]
fn the_http_listener_is_required_only_if_it_was_asked_for() {
    let http =
        |pairs| BrokerConfig::from_pairs(pairs).unwrap().process.http_listener.map(|http| http.required);
    assert_eq!(http(&[]), Some(false));
    assert_eq!(http(&[("millrace.http.listener", "127.0.0.1:9404")]), Some(true));
    assert_eq!(http(&[("millrace.http.listener", "")]), None);
}

#[test]
fn listeners_take_ipv6_wildcards_and_any_case() {
    let config = BrokerConfig::from_pairs(&[
        ("listeners", "inside://[::1]:0, PLAINTEXT://0.0.0.0:1"),
        ("listener.security.protocol.map", "Inside:plaintext"),
    ]);
    let [inside, plain] = &config.unwrap().listeners[..] else { panic!() };
    assert_eq!((inside.name.as_str(), inside.advertised.host.as_str()), ("INSIDE", "::1"));
    assert_eq!(inside.bind.resolve().unwrap().to_string(), "[::1]:0");
    assert!(!["", "0.0.0.0"].contains(&plain.advertised.host.as_str()));
}

#[test]
fn overrides_beat_the_environment_which_beats_the_file() {
    let mut given =
        given(b"num.partitions=2\nnode.id=2\nbroker.rack=file\noffsets.topic.replication.factor=1").unwrap();
    let variables = [
        ("KAFKA_NUM_PARTITIONS", "3"),
        ("KAFKA_NODE_ID", "3"),
        ("CLUSTER_ID", "MkU3OEVBNTcwNTJENDM2Qk"),
        ("KAFKA_A_B__C___D", "unknown"),
        ("KAFKA_HEAP_OPTS", "-Xmx1G"),
        ("KAFKA_OPTS", ""),
        ("KAFKA_LOG", "warn"),
        ("KAFKA_VERSION", "4.4.0"),
        ("KAFKA_LOG4J_ROOT_LOGLEVEL", "INFO"),
        ("KAFKA_PORT", "tcp://10.0.0.1:9092"),
        ("KAFKA_PORT_9092_TCP_ADDR", "10.0.0.1"),
        ("KAFKA_UI_SERVICE_HOST", "10.0.0.2"),
        ("HOME", "/root"),
    ];
    given.add_environment(variables.map(|(name, value)| (name.into(), value.into()))).unwrap();
    given.add_override("node.id=4").unwrap();
    assert!(given.add_override("node.id").is_err());

    let config = BrokerConfig::new(&given).unwrap();
    assert_eq!((config.rack.as_deref(), config.topics.num_partitions, config.node_id), (Some("file"), 3, 4));
    assert_eq!(config.cluster_id.as_deref(), Some("MkU3OEVBNTcwNTJENDM2Qk"));
    assert_eq!(
        config.warnings,
        [r#"environment variable KAFKA_A_B__C___D: "a.b_c-d" is not a broker setting"#]
    );
}

#[test]
fn a_refusal_names_the_line_the_key_and_the_remedy() {
    for (line, remedy) in [
        ("num.partitions=0", "from 1 to 2147483647"),
        ("num.partitions=3 # three", "a whole number"),
        ("log.segment.bytes=1000", "from 1048576"),
        ("log.retention.hours=0", "above 0"),
        ("delete.topic.enable=yes", "true or false"),
        ("compression.type=brotli", "one of producer,"),
        ("log.cleaner.min.cleanable.ratio=NaN", "from 0 to 1"),
        ("log.dirs=", "at least one"),
        ("log.dirs=/a,/a/", "twice"),
        ("cluster.id=mine", "22 letters"),
        ("broker.id=2", "equal node.id"),
        ("listeners=localhost:9092", "NAME://host:port"),
        ("listeners=PLAINTEXT://:99999", "up to 65535"),
        ("listeners=PLAINTEXT://:1,plaintext://:2", "twice"),
        ("listeners=CONTROLLER://:9093", "none is for clients"),
        ("listeners=OUTSIDE://:9092", "add OUTSIDE:PLAINTEXT"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:9092", "can reach"),
        ("advertised.listeners=OTHER://host:9092", "not one of the listeners"),
        ("millrace.http.listener=9404", "host:port"),
        ("group.min.session.timeout.ms=9999999", "at most"),
        ("queued.max.request.bytes=1", "at least socket.request.max.bytes"),
        ("sasl.kerberos.service.name=secret", "Kerberos is not supported"),
        ("listener.name.a.plain.sasl.server.callback.handler.class=secret", "plug-ins are not supported"),
        ("authorizer.class.name=a.B", "use org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("super.users=User:a;b", "write User:NAME"),
        ("remote.log.storage.system.enable=true", "remote storage is not supported"),
        ("process.roles=", "broker, controller or both"),
        ("controller.quorum.voters=a:1", "id@host:port"),
        ("controller.quorum.voters=1@a:1,1@b:1", "repeats"),
        ("controller.quorum.voters=2@b:1", "1@host:port"),
        ("controller.quorum.bootstrap.servers=a", "host:port"),
        ("inter.broker.listener.name=INSIDE", "one of PLAINTEXT"),
        ("broker.session.timeout.ms=2000", "above broker.heartbeat.interval.ms"),
    ] {
        let error = from_file(format!("node.id=1\n{line}")).unwrap_err().to_string();
        let (key, _) = line.split_once('=').unwrap();
        assert!(error.contains(&format!(":2: {key}: ")) && error.contains(remedy), "{line}: {error}");
        assert!(!error.contains("secret"), "{error}");
    }
}

#[test]
fn a_security_key_that_asks_for_nothing_is_harmless() {
    let pairs = [
        ("ssl.client.auth", "none"),
        ("authorizer.class.name", ""),
        ("remote.log.storage.system.enable", "False"),
    ];
    assert_eq!(BrokerConfig::from_pairs(&pairs).unwrap().warnings.len(), 1);
}

#[test]
fn a_misspelt_key_is_answered_with_the_nearest() {
    for (key, meant) in [
        ("num.partitons", "num.partitions"),
        ("num.io.thread", "num.io.threads"),
        ("MILLRACE.CORES", "millrace.cores"),
        ("retention.ms", "log.retention.ms"),
    ] {
        let warnings = BrokerConfig::from_pairs(&[(key, "1")]).unwrap().warnings;
        assert_eq!(warnings, [format!("--override: {key:?} is not a broker setting; did you mean {meant}?")]);
    }
}

#[test]
fn a_value_that_looks_quoted_or_commented_gets_a_warning() {
    for value in ["\"/data\"", "/data # the big disk"] {
        let warnings = BrokerConfig::from_pairs(&[("log.dirs", value)]).unwrap().warnings;
        assert_eq!(
            warnings,
            [format!("--override: log.dirs: quotes and comments are part of the value, {value:?}")]
        );
    }
}

#[test]
fn the_tables_are_consistent() {
    for setting in table::broker_settings().chain(table::TOPIC.iter().copied()) {
        assert_eq!(setting.default.map_or(Ok(()), |text| setting.validate(text)), Ok(()));
        assert!(
            setting.synonyms.iter().all(|synonym| table::broker_setting(synonym.name).is_some()),
            "{setting:?}"
        );
    }
    let names: BTreeSet<_> = table::broker_settings().map(|setting| setting.name).collect();
    assert_eq!(names.len(), table::broker_settings().count(), "a name is declared twice");
    assert_eq!(foreign::names().find(|name| table::broker_setting(name).is_some()), None);
}

#[test]
fn every_allowed_extreme_fits_its_field() {
    for setting in table::broker_settings().chain(table::TOPIC.iter().copied()) {
        let Some((min, max)) = setting.kind.whole_bounds() else { continue };
        for extreme in [min, max].map(|extreme| extreme.to_string()) {
            let pairs = [(setting.name, extreme.as_str())];
            match BrokerConfig::from_pairs(&pairs) {
                Ok(config) => {
                    assert!(config.layers(&NOTHING, &NOTHING).topic(&overrides(&pairs)).segment_ms > 0)
                }
                // Only a rule that ties two settings together may refuse it.
                Err(error) => assert!(error.to_string().contains("which is"), "{error}"),
            }
        }
    }
}

#[test]
fn a_topic_takes_the_strongest_value() {
    let config =
        BrokerConfig::from_pairs(&[("log.retention.hours", "2"), ("log.retention.minutes", "3")]).unwrap();
    let broker = overrides(&[("log.retention.ms", "20")]);
    let cluster = overrides(&[("log.retention.ms", "30")]);
    let topic = overrides(&[("retention.ms", "10")]);
    let retention = |topic, broker, cluster| config.layers(broker, cluster).topic(topic).retention_ms;
    assert_eq!(retention(&topic, &broker, &cluster), Some(10));
    assert_eq!(retention(&NOTHING, &broker, &cluster), Some(20));
    assert_eq!(retention(&NOTHING, &NOTHING, &cluster), Some(30));
    assert_eq!(retention(&NOTHING, &NOTHING, &NOTHING), Some(180_000));

    let described =
        config.layers(&broker, &cluster).describe_topic(&topic).find(|d| d.setting.name == "retention.ms");
    let synonyms: Vec<_> = described.unwrap().synonyms.iter().map(|s| (s.name, s.value, s.source)).collect();
    let expected = [
        ("retention.ms", "10", ConfigSource::Topic),
        ("log.retention.ms", "20", ConfigSource::DynamicBroker),
        ("log.retention.ms", "30", ConfigSource::DynamicDefault),
        ("log.retention.minutes", "3", ConfigSource::Static),
        ("log.retention.hours", "2", ConfigSource::Static),
        ("log.retention.hours", "168", ConfigSource::Default),
    ];
    assert_eq!(synonyms, expected);
}

#[test]
fn topic_settings_are_typed() {
    let default = TopicConfig::default();
    assert_eq!((default.retention_ms, default.retention_bytes), (Some(604_800_000), None));
    assert_eq!((default.flush_messages, default.flush_ms), (None, None));

    let topic = TopicConfig::from_pairs(&[
        ("cleanup.policy", "compact, delete"),
        ("retention.ms", "-1"),
        ("flush.messages", "1"),
        ("internal.segment.bytes", "100"),
    ]);
    assert_eq!(topic.cleanup_policy, CleanupPolicy { delete: true, compact: true });
    assert_eq!((topic.retention_ms, topic.flush_messages, topic.segment_bytes), (None, Some(1), 100));
}

#[test]
fn bad_changes_at_run_time_are_refused() {
    let topic = |pairs| validate_topic_overrides(&overrides(pairs)).unwrap_err().to_string();
    assert!(topic(&[("retention.sm", "1")]).ends_with("did you mean retention.ms?"));
    assert!(topic(&[("segment.bytes", "1048575")]).contains("from 1048576"));
    assert!(topic(&[("compression.gzip.level", "0")]).contains("1 to 9, or -1"));
    assert!(topic(&[("remote.storage.enable", "true")]).contains("not supported"));
    assert!(topic(&[("leader.replication.throttled.replicas", "1")]).contains("partition:broker"));
    assert!(topic(&[("leader.replication.throttled.replicas", "1:2147483648")]).contains("partition:broker"));
    assert!(topic(&[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")]).contains("at most"));

    let broker = |key| validate_broker_overrides(&overrides(&[(key, "1")]));
    assert_eq!(broker("log.retention.ms"), Ok(()));
    assert!(matches!(broker("log.retention.hours"), Err(OverrideError::NotDynamic { .. })));
    assert!(matches!(broker("no.such.key"), Err(OverrideError::Unknown { .. })));
}

#[test]
fn a_stored_limit_of_no_connections_is_not_obeyed() {
    let stored = Overrides::from([("max.connections".into(), "0".into())]);
    for in_file in [0, 7] {
        let config = BrokerConfig::from_pairs(&[("max.connections", &in_file.to_string())]).unwrap();
        assert_eq!(config.layers(&stored, &stored).connection_limits().broker.open, in_file);
    }
}

#[test]
fn lists_are_edited_from_their_default() {
    assert_eq!(
        ConfigScope::Topic.append("cleanup.policy", None, "compact,delete").unwrap(),
        "delete,compact"
    );
    assert_eq!(
        ConfigScope::Topic.subtract("cleanup.policy", Some("compact, delete"), "delete").unwrap(),
        "compact"
    );
    assert_eq!(ConfigScope::Broker.subtract("log.cleanup.policy", None, "delete").unwrap(), "");
    assert!(ConfigScope::Topic.append("retention.ms", None, "1").is_err());
}
