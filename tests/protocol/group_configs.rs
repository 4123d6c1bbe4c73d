//! The settings of one group, and ListConfigResources.

use crate::support::Operation::*;
use crate::support::*;

const SESSION: &str = "consumer.session.timeout.ms";
const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";

fn listed(client: &mut Client, resource_types: &[i8]) -> Result<Vec<(i8, String)>, ResponseError> {
    let response = client.call(&new!(ListConfigResourcesRequest { resource_types: resource_types.to_vec() }));
    let resources =
        response.config_resources.iter().map(|it| (it.resource_type, it.resource_name.to_string()));
    outcome(response.error_code).map(|()| resources.collect())
}

#[test]
fn a_groups_own_settings_reach_its_members() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let resource = Resource::Group(&group);
    assert_eq!(client.config(resource, SESSION), ("45000".into(), Source::Default as i8));
    let mut member = client.consumer(&group, &topic).settle(&topic, 1);

    assert_eq!(client.alter_configs(resource, &[(Set, HEARTBEAT, "50")]), Ok(()));
    client.await_config(resource, HEARTBEAT, "50", Source::Group);
    eventually_eq(|| member.confirm().unwrap().heartbeat_interval_ms, 50);

    // A session starts with each heartbeat, so one that comes after the change is the last.
    assert_eq!(client.alter_configs(resource, &[(Set, SESSION, "100"), (Set, HEARTBEAT, "20")]), Ok(()));
    eventually("the member to hear", || {
        member.confirm().map_or(true, |heard| heard.heartbeat_interval_ms == 20)
    });
    eventually_eq(|| client.describe_consumers(&group).unwrap().members.len(), 0);
}

#[test]
fn a_groups_settings_must_be_known_and_within_the_brokers_bounds() {
    let broker = Broker::start();
    let (mut client, group) = (broker.client(), unique("group"));
    for change in
        [(SESSION, "60001"), (SESSION, "99"), (SESSION, "5000"), (HEARTBEAT, "soon"), ("retention.ms", "1")]
    {
        let outcome = client.alter_configs(Resource::Group(&group), &[(Set, change.0, change.1)]);
        assert_eq!(outcome, Err(InvalidConfig), "{change:?}");
    }
    assert_eq!(client.alter_configs(Resource::Group(""), &[(Set, SESSION, "50000")]), Err(InvalidRequest));
}

#[test]
fn topics_brokers_and_groups_that_have_settings_are_listed() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), unique("group"));
    client.alter_configs(Resource::Group(&group), &[(Set, SESSION, "50000")]).unwrap();
    eventually("the group to be listed", || {
        listed(&mut client, &[32]).unwrap().contains(&(32, group.clone()))
    });
    assert_eq!(listed(&mut client, &[4]), Ok(vec![(4, NODE_ID.to_string())]));
    assert!(listed(&mut client, &[]).unwrap().contains(&(2, topic.name)));
    assert_eq!(listed(&mut client, &[2, 3]), Err(UnsupportedVersion));

    client.alter_configs(Resource::Group(&group), &[(Delete, SESSION, "")]).unwrap();
    eventually("the group to go", || !listed(&mut client, &[32]).unwrap().contains(&(32, group.clone())));
    assert_eq!(listed(client.pin::<ListConfigResourcesRequest>(0), &[]), Ok(vec![]));
}
