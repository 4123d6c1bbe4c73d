//! DescribeConfigs, AlterConfigs and IncrementalAlterConfigs.

use crate::support::Operation::{Append, Delete, Set, Subtract};
use crate::support::*;

fn from(source: Source, value: &str) -> (String, i8) {
    (value.to_owned(), source as i8)
}

/// An AlterConfigs request, which replaces all of a topic's overrides.
fn replace(topic: &Topic, configs: &[(&str, &str)]) -> AlterConfigsRequest {
    use alter_configs_request::*;
    let config = |&(name, value)| new!(AlterableConfig { name: text(name), value: Some(text(value)) });
    let resource = new!(AlterConfigsResource {
        resource_type: Resource::Topic(topic).kind(),
        resource_name: text(&topic.name),
        configs: configs.iter().map(config).collect(),
    });
    new!(AlterConfigsRequest { resources: vec![resource] })
}

#[test]
fn every_version_describes_a_topics_settings_and_their_sources() {
    const LONG: i8 = 5;
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("retention.bytes", "5000")]);
    let resource = Resource::Topic(&topic);
    for version in broker.versions::<DescribeConfigsRequest>() {
        client.pin::<DescribeConfigsRequest>(version);
        assert_eq!(client.config(resource, "cleanup.policy"), from(Source::Default, "delete"));
        if version >= 1 {
            assert_eq!(client.config(resource, "retention.bytes"), from(Source::Topic, "5000"));
            assert_eq!(client.config(resource, "retention.ms"), from(Source::File, "-1"));
        }
        let config =
            only(client.describe_configs(&resource.describe(Some(&["retention.bytes", "no.such"]))).unwrap());
        assert_eq!(
            (config.value.as_deref(), config.read_only, config.is_sensitive),
            (Some("5000"), false, false)
        );
        assert_ne!(config.config_source, Source::Default as i8);
        assert_eq!((config.config_type, config.synonyms), (if version >= 3 { LONG } else { 0 }, vec![]));
    }
}

#[test]
fn a_new_topic_has_kafkas_defaults() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let configs = client.describe_configs(&Resource::Topic(&topic).describe(None)).unwrap();
    let value = |key| configs.iter().find(|config| config.name.as_str() == key)?.value.as_deref();
    for (key, expected) in [
        ("cleanup.policy", "delete"),
        ("compression.type", "producer"),
        ("delete.retention.ms", "86400000"),
        ("flush.messages", "9223372036854775807"),
        ("flush.ms", "9223372036854775807"),
        ("index.interval.bytes", "4096"),
        ("max.compaction.lag.ms", "9223372036854775807"),
        ("max.message.bytes", "1048588"),
        ("message.timestamp.after.max.ms", "3600000"),
        ("message.timestamp.type", "CreateTime"),
        ("min.cleanable.dirty.ratio", "0.5"),
        ("min.compaction.lag.ms", "0"),
        ("min.insync.replicas", "1"),
        ("retention.bytes", "-1"),
        ("segment.bytes", "1073741824"),
        ("segment.ms", "604800000"),
        ("unclean.leader.election.enable", "false"),
    ] {
        assert_eq!(value(key), Some(expected), "{key}");
    }
}

#[test]
fn synonyms_list_every_source_strongest_first() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic_with(1, &[("retention.bytes", "5000")]);
    let request = Resource::Topic(&topic).describe(Some(&["retention.bytes"])).with_include_synonyms(true);
    let synonyms = only(client.describe_configs(&request).unwrap()).synonyms;
    let synonyms: Vec<_> = synonyms.iter().map(|s| (s.name.as_str(), s.value.as_deref(), s.source)).collect();
    let (topic, default) = (Source::Topic as i8, Source::Default as i8);
    assert_eq!(
        synonyms,
        [("retention.bytes", Some("5000"), topic), ("log.retention.bytes", Some("-1"), default)]
    );
}

/// Debezium and several consoles will not start without these.
#[test]
fn a_broker_describes_itself_under_kafkas_names() {
    let broker = Broker::start();
    let mut client = broker.client();
    assert_eq!(client.config(Resource::Broker, "default.replication.factor"), from(Source::Default, "1"));
    assert_eq!(client.config(Resource::Broker, "auto.create.topics.enable"), from(Source::Default, "true"));
    assert_eq!(client.config(Resource::Broker, "num.partitions"), from(Source::File, "2"));

    let configs = client.describe_configs(&Resource::Broker.describe(None)).unwrap();
    let read_only = |key| configs.iter().find(|config| config.name.as_str() == key).unwrap().read_only;
    assert_eq!(
        [read_only("node.id"), read_only("log.dirs"), read_only("message.max.bytes")],
        [true, true, false]
    );
}

#[test]
fn describing_a_bad_resource_fails_for_that_resource_alone() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, unknown) = (client.topic(1), Topic::unknown());
    let illegal = Topic { name: "a/b".into(), ..Topic::unknown() };
    let resource = |resource: Resource| only(resource.describe(None).resources);
    let cases = [
        (resource(Resource::Topic(&unknown)), Err(UnknownTopicOrPartition)),
        (resource(Resource::Topic(&illegal)), Err(InvalidTopicException)),
        (resource(Resource::Broker).with_resource_name(text("99")), Err(InvalidRequest)),
        (resource(Resource::Broker).with_resource_name(text("one")), Err(InvalidRequest)),
        (resource(Resource::Topic(&topic)), Ok(())),
    ];
    let resources = cases.iter().map(|(resource, _)| resource.clone()).collect();
    let results = client.call(&new!(DescribeConfigsRequest { resources })).results;
    for (resource, expected) in cases {
        let result = results.iter().find(|result| result.resource_name == resource.resource_name).unwrap();
        assert_eq!((outcome(result.error_code), result.configs.is_empty()), (expected, expected.is_err()));
    }
}

#[test]
fn every_version_of_alter_configs_replaces_all_overrides() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<AlterConfigsRequest>() {
        let topic = client.topic_with(1, &[("retention.bytes", "5000")]);
        let result = only(client.call_at(version, &replace(&topic, &[("segment.ms", "7000")])).responses);
        assert_eq!((result.resource_name.as_str(), outcome(result.error_code)), (&*topic.name, Ok(())));
        client.await_config(Resource::Topic(&topic), "segment.ms", "7000", Source::Topic);
        client.await_config(Resource::Topic(&topic), "retention.bytes", "-1", Source::Default);
    }
}

#[test]
fn every_version_of_incremental_alter_configs_changes_only_what_it_names() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<IncrementalAlterConfigsRequest>() {
        client.pin::<IncrementalAlterConfigsRequest>(version);
        let topic = client.topic_with(1, &[("retention.bytes", "5000"), ("segment.ms", "6000")]);
        let resource = Resource::Topic(&topic);
        assert_eq!(
            client.alter_configs(resource, &[(Set, "flush.ms", "7000"), (Delete, "segment.ms", "")]),
            Ok(())
        );
        client.await_config(resource, "flush.ms", "7000", Source::Topic);
        client.await_config(resource, "segment.ms", "604800000", Source::Default);
        assert_eq!(client.config(resource, "retention.bytes"), from(Source::Topic, "5000"));
    }
}

#[test]
fn append_and_subtract_edit_a_list_starting_from_its_default() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let steps = [
        (Append, "compact", "delete,compact"),
        (Append, "compact", "delete,compact"),
        (Subtract, "delete", "compact"),
    ];
    for (operation, item, expected) in steps {
        assert_eq!(
            client.alter_configs(Resource::Topic(&topic), &[(operation, "cleanup.policy", item)]),
            Ok(())
        );
        client.await_config(Resource::Topic(&topic), "cleanup.policy", expected, Source::Topic);
    }
}

#[test]
fn a_refused_or_merely_validated_change_applies_no_part_of_itself() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let resource = Resource::Topic(&topic);
    let beside_a_good_one = |change| resource.alter(&[(Set, "segment.ms", "7000"), change]);
    let mut null_value = beside_a_good_one((Set, "flush.ms", ""));
    null_value.resources[0].configs[1].value = None;
    let cases = [
        (beside_a_good_one((Set, "no.such.setting", "1")), Err(InvalidConfig)),
        (beside_a_good_one((Set, "retention.ms", "soon")), Err(InvalidConfig)),
        (beside_a_good_one((Set, "min.cleanable.dirty.ratio", "1.5")), Err(InvalidConfig)),
        (beside_a_good_one((Set, "compression.type", "brotli")), Err(InvalidConfig)),
        (beside_a_good_one((Append, "retention.ms", "1")), Err(InvalidConfig)),
        (beside_a_good_one((Set, "segment.ms", "8000")), Err(InvalidRequest)),
        (null_value, Err(InvalidRequest)),
        (
            Resource::Topic(&Topic::unknown()).alter(&[(Set, "segment.ms", "7000")]),
            Err(UnknownTopicOrPartition),
        ),
        (beside_a_good_one((Set, "flush.ms", "1")).with_validate_only(true), Ok(())),
    ];
    for (request, expected) in cases {
        assert_eq!(outcome(only(client.call(&request).responses).error_code), expected, "{request:?}");
    }
    let cases = [
        (replace(&topic, &[("segment.ms", "7000"), ("retention.ms", "soon")]), Err(InvalidConfig)),
        (replace(&Topic::unknown(), &[("segment.ms", "7000")]), Err(UnknownTopicOrPartition)),
        (replace(&topic, &[("segment.ms", "7000")]).with_validate_only(true), Ok(())),
    ];
    for (request, expected) in cases {
        assert_eq!(outcome(only(client.call(&request).responses).error_code), expected, "{request:?}");
    }

    // Changes apply in order, so once this one shows, any of those would have.
    client.set(&topic, "retention.bytes", "5000");
    assert_eq!(client.config(resource, "segment.ms"), from(Source::Default, "604800000"));
}

#[test]
fn a_changed_setting_takes_effect_on_every_partition() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, batch) = (client.topic(3), Batch::sized(2000));
    client.set(&topic, "max.message.bytes", "1000");
    for partition in 0..3 {
        eventually_eq(|| client.produce(&topic, partition, &batch), Err(MessageTooLarge));
    }
}

/// No other test depends on this setting, so changing it on a shared broker is safe.
#[test]
fn a_topic_overrides_its_broker_which_overrides_the_cluster() {
    const ON_A_BROKER: &str = "log.index.size.max.bytes";
    const ON_A_TOPIC: &str = "segment.index.bytes";
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let on_topic = Resource::Topic(&topic);
    let steps = [
        (Resource::Cluster, (Set, ON_A_BROKER, "1000000"), "1000000", Source::DynamicCluster),
        (Resource::Broker, (Set, ON_A_BROKER, "2000000"), "2000000", Source::DynamicBroker),
        (on_topic, (Set, ON_A_TOPIC, "3000000"), "3000000", Source::Topic),
        (on_topic, (Delete, ON_A_TOPIC, ""), "2000000", Source::DynamicBroker),
        (Resource::Broker, (Delete, ON_A_BROKER, ""), "1000000", Source::DynamicCluster),
        (Resource::Cluster, (Delete, ON_A_BROKER, ""), "10485760", Source::Default),
    ];
    for (resource, change, value, source) in steps {
        assert_eq!(client.alter_configs(resource, &[change]), Ok(()));
        client.await_config(on_topic, ON_A_TOPIC, value, source);
        if matches!(change.0, Set) {
            client.await_config(resource, change.1, value, source);
        }
    }
}

#[test]
fn a_brokers_static_settings_cannot_be_changed() {
    let broker = Broker::start();
    let mut client = broker.client();
    assert_eq!(client.alter_configs(Resource::Broker, &[(Set, "node.id", "7")]), Err(InvalidRequest));
    assert_eq!(
        client.alter_configs(Resource::Broker, &[(Set, "message.max.bytes", "big")]),
        Err(InvalidRequest)
    );
}
