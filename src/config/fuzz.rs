//! Fuzzes the properties format, and the validation of every setting.

use std::fmt::Display;

use super::broker::{BrokerConfig, without_a_file};
use super::consumer::ConsumerConfig;
use super::describe::DescribedSetting;
use super::error::SettingOrigin;
use super::given::Given;
use super::layers::Layers;
use super::overrides::{NOTHING, Overrides};
use super::properties::parse;
use super::replication::ThrottledReplicas;
pub use super::security::fuzz::{INITIAL_USERS, JAAS, URL};
use super::setting::Setting;
use super::table;
use super::validate::{ConfigScope, validate_broker_overrides, validate_topic_overrides};
use super::value::items;
use crate::fuzz::{Parser, texts};
use crate::text::decode;

pub const SYNTAX: Parser = Parser { check: syntax, seeds: syntax_seeds };
pub const FILE: Parser = Parser { check: file, seeds: || texts(FILES) };
/// Lines of `NAME=value`.
pub const ENVIRONMENT: Parser = Parser {
    check: environment,
    seeds: || {
        texts([
            "KAFKA_NODE_ID=2\nKAFKA_A__B___C=1\nKAFKA_PORT=tcp://k:1\nKAFKA_HEAP_OPTS=-Xmx1G",
            "KAFKA_CFG_LISTENERS=SSL://:1\nKAFKA_CFG_SSL_KEYSTORE_LOCATION=k\nKAFKA_TLS_CLIENT_AUTH=none\nKAFKA_OPTS=-Da=b",
        ])
    },
};
/// In these three, each line is a byte that picks a setting from the table, and then its value.
pub const BROKER: Parser = Parser { check: broker, seeds: || defaults(&broker_settings(), broker) };
pub const TOPIC: Parser = Parser { check: topic, seeds: topic_seeds };
pub const GROUP: Parser = Parser { check: group, seeds: group_seeds };

const FILES: [&str; 5] = [
    include_str!("../../tests/broker.properties"),
    "node.id=2\nprocess.roles=broker,controller\ncluster.id=MkU3OEVBNTcwNTJENDM2Qk\nlog.dirs=/a,b/../c\n\
     listeners=IN://[::1]:9092,OUT://:9094,CONTROLLER://0.0.0.0:9093\nadvertised.listeners=OUT://a.example:1\n\
     listener.security.protocol.map=IN:PLAINTEXT,OUT:PLAINTEXT\ninter.broker.listener.name=in\n\
     controller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@a:9093,2@[::2]:9093,3@:9093",
    "process.roles=broker\ncontroller.quorum.bootstrap.servers=a:1,b:2\nmillrace.http.listener=:9644\nnum.io.threads=8",
    "listeners=SSL://:1,IN://:2\nlistener.security.protocol.map=IN:SASL_SSL,SSL:SSL\nssl.keystore.location=k\n\
     ssl.truststore.certificates=c\nlistener.name.in.ssl.client.auth=requested\nsasl.enabled.mechanisms=PLAIN\n\
     listener.name.in.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_a=b;\n\
     listener.name.in.max.connections=5\nmax.connections.per.ip.overrides=[::1]:2,a:0\nsuper.users=User:a;User:b\n\
     authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "listeners=SASL_PLAINTEXT://:1\nsasl.enabled.mechanisms=OAUTHBEARER,SCRAM-SHA-256\n\
     sasl.oauthbearer.jwks.endpoint.url=file:/k\nsasl.oauthbearer.expected.audience=a\n\
     sasl.oauthbearer.expected.issuer=i\nsasl.mechanism.inter.broker.protocol=OAUTHBEARER\n\
     sasl.oauthbearer.token.endpoint.url=file:/t",
];

/// What is read must be read again once it is written with escapes.
fn syntax(input: &[u8]) -> bool {
    let Ok(read) = parse(&decode(input)) else { return false };
    assert!(read.is_sorted_by(|a, b| a.line < b.line));
    let escape =
        |text: &str| -> String { text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect() };
    for property in read.iter().take(4) {
        let again = parse(&format!("{}={}", escape(&property.key), escape(&property.value))).unwrap();
        assert!(matches!(&again[..], [it] if (&it.key, &it.value) == (&property.key, &property.value)));
    }
    true
}

fn syntax_seeds() -> Vec<Vec<u8>> {
    let text = "# a\r\n! b\n a\\ b : c\\\n  d\re \\u00e9\\ud83d\\ude00\\t\\\\\nf";
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(bytes).collect();
    let marked = format!("\u{feff}{text}").into();
    let latin1_comment = b"# \xe9\na=b".into();
    vec![text.into(), marked, latin1_comment, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

fn file(input: &[u8]) -> bool {
    let Ok(read) = parse(&decode(input)) else { return false };
    let mut given = Given::default();
    read.iter().for_each(|it| given.set(&it.key, &it.value, SettingOrigin::Override));
    starts(&given)
}

fn environment(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let mut given = without_a_file();
    let variables = text.split('\n').filter_map(|line| line.split_once('='));
    accepted(given.add_environment(variables.map(|(name, value)| (name.into(), value.into())))).is_some()
        && starts(&given)
}

fn broker(input: &[u8]) -> bool {
    let overrides = overrides(&broker_settings(), input);
    let mut given = without_a_file();
    if accepted(validate_broker_overrides(&overrides)).is_some() {
        Layers::fixed(&overrides).throttled_rates();
        Layers::fixed(&overrides).connection_limits();
    }
    overrides.iter().for_each(|(key, value)| given.set(key, value, SettingOrigin::Override));
    starts(&given)
}

fn starts(given: &Given) -> bool {
    let Some(config) = accepted(BrokerConfig::new(given)) else { return false };
    config.warnings.iter().for_each(assert_is_one_line);
    assert!(config.quorum.voters.is_sorted_by(|a, b| a.0 < b.0) && !config.log_dirs.is_empty());
    for endpoint in config.listeners.iter().map(|it| it.bind.clone()).chain(config.quorum.seeds()) {
        assert_eq!(endpoint.to_string().parse(), Ok(endpoint));
    }
    true
}

fn topic(input: &[u8]) -> bool {
    let overrides = overrides(table::TOPIC, input);
    let layers = Layers::fixed(&NOTHING);
    // Even refused values may be in the metadata log, from a version that allowed more.
    let config = layers.topic(&overrides);
    for (key, value) in &overrides {
        if let Some(more) = accepted(ConfigScope::Topic.append(key, None, value)) {
            let less = ConfigScope::Topic.subtract(key, Some(&more), value).unwrap();
            assert!(items(&less).all(|left| items(value).all(|item| item != left)));
        }
    }
    if accepted(validate_topic_overrides(&overrides)).is_none() {
        return false;
    }
    if let ThrottledReplicas::Listed(replicas) = &config.leader_throttled {
        let listed = overrides.get("leader.replication.throttled.replicas").map_or(0, |it| items(it).count());
        assert_eq!(replicas.is_empty(), listed == 0, "no replica that is accepted is dropped");
    }
    assert_eq!(layers.topic(&shown(layers.describe_topic(&overrides))), config);
    true
}

fn group(input: &[u8]) -> bool {
    let overrides = overrides(table::GROUP, input);
    let layers = Layers::fixed(&NOTHING);
    let config = ConsumerConfig::read(layers);
    assert_eq!(config.settings(&shown(layers.describe_group(&overrides))), config.settings(&overrides));
    accepted(config.validate(&overrides)).is_some()
}

/// What DescribeConfigs reports, which must mean the same when a client sends it back.
fn shown<'a>(described: impl Iterator<Item = DescribedSetting<'a>>) -> Overrides {
    described.filter_map(|it| Some((it.setting.name.to_owned(), it.value?))).collect()
}

fn accepted<T>(outcome: Result<T, impl Display>) -> Option<T> {
    outcome.inspect_err(assert_is_one_line).ok()
}

fn assert_is_one_line(message: &impl Display) {
    let message = message.to_string();
    assert!(!message.contains(char::is_control), "{message:?}");
}

fn broker_settings() -> Vec<&'static Setting> {
    table::broker_settings().collect()
}

/// A line cannot start with a line feed.
const FIRST_CHOICE: u8 = b'\n' + 1;

fn overrides(settings: &[&Setting], input: &[u8]) -> Overrides {
    let pair = |line: &[u8]| {
        let (choice, value) = line.split_first()?;
        let setting = settings.get(usize::from(choice.checked_sub(FIRST_CHOICE)?))?;
        Some((setting.name.to_owned(), String::from_utf8_lossy(value).into_owned()))
    };
    input.split(|&byte| byte == b'\n').filter_map(pair).collect()
}

fn line(settings: &[&Setting], name: &str, value: &str) -> Vec<u8> {
    let index = settings.iter().position(|setting| setting.name == name).unwrap();
    let choice = u8::try_from(index + usize::from(FIRST_CHOICE)).expect("a byte can pick any setting");
    [&[choice], value.as_bytes()].concat()
}

/// Each setting alone, with its default or else a number, if that is valid.
fn defaults(settings: &[&Setting], check: fn(&[u8]) -> bool) -> Vec<Vec<u8>> {
    let lines = settings.iter().map(|it| line(settings, it.name, it.default.unwrap_or("5000")));
    lines.filter(|line| check(line)).collect()
}

fn topic_seeds() -> Vec<Vec<u8>> {
    let lists = [
        ("leader.replication.throttled.replicas", "0:1, 1:2147483647"),
        ("leader.replication.throttled.replicas", "1:2147483647"),
        ("follower.replication.throttled.replicas", "*"),
        ("cleanup.policy", "compact,delete"),
    ];
    [defaults(table::TOPIC, topic), lists.map(|(name, value)| line(table::TOPIC, name, value)).into()]
        .concat()
}

fn group_seeds() -> Vec<Vec<u8>> {
    defaults(table::GROUP, group)
}
