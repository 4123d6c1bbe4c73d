//! Groups on the consumer protocol, through a crash and in the metrics.

use crate::support::*;

#[test]
fn a_partition_that_was_changing_hands_at_a_crash_still_waits_for_its_owner() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let (topic, group) = (client.topic(2), client.group());
    let mut first = client.consumer(&group, &topic).settle(&topic, 2);
    let mut second = client.consumer(&group, &topic);
    second.join().unwrap();
    first.await_share(&topic, 1);

    let millrace = millrace.kill().start();
    (first.client, second.client) = (millrace.client(), millrace.client());
    first.client.await_coordinator(&group);
    second.confirm().unwrap();
    assert_eq!((second.epoch, second.partitions(&topic)), (3, vec![]));
    assert_eq!(first.confirm().unwrap().member_epoch, 3);
    second.await_share(&topic, 1);
    assert_ne!(first.partitions(&topic), second.partitions(&topic));
}

#[test]
fn a_pattern_that_would_compile_to_gigabytes_is_refused() {
    let millrace = Millrace::start();
    let mut member = millrace.client().consumer("g", &Topic::unknown());
    member.joining.subscribed_topic_regex = Some(text("((a{999}){999}){999}"));
    assert_eq!(member.join().err(), Some(InvalidRegularExpression));
}

#[test]
fn groups_and_their_rebalances_are_counted_by_protocol() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let (topic, modern, classic) = (client.topic(2), client.group(), client.group());
    let mut first = client.consumer(&modern, &topic).settle(&topic, 2);
    first.share_with(client.consumer(&modern, &topic), &topic);
    client.member(&classic).settle().leave().unwrap();
    for line in [
        r#"millrace_groups{protocol="consumer",state="Stable"} 1"#,
        r#"millrace_groups{protocol="classic",state="Stable"} 0"#,
        r#"millrace_groups{protocol="classic",state="Empty"} 1"#,
        r#"millrace_group_rebalance_duration_seconds_count{protocol="consumer"} 2"#,
        r#"millrace_group_rebalance_duration_seconds_count{protocol="classic"} 1"#,
    ] {
        eventually(line, || millrace.http_get("/metrics").lines().any(|found| found == line));
    }
}
