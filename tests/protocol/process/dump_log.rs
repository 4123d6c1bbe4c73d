//! `dump-log` on what a broker has just written. tests/dump_log.rs has the rest.

use std::process::Command;

use crate::support::*;

#[test]
fn a_data_directory_is_sound_and_its_internal_records_are_decoded() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let (topic, group) = (client.topic_with(1, &[("index.interval.bytes", "1")]), client.group());
    let producer = client.producer();
    for (sequence, codec) in (0..).zip(CODECS) {
        let batch = Batch::new([Record::keyed("k", "v")]).compressed(codec).sent_by(producer, sequence);
        client.produce(&topic, 0, &batch).unwrap();
    }
    client.commit(&group, &topic, 0, Commit::at(3)).unwrap();
    let member = client.consumer(&group, &topic).settle(&topic, 1).id();
    let node = millrace.terminate();

    let dump =
        Command::new(env!("CARGO_BIN_EXE_millrace")).arg("dump-log").arg(node.data()).output().unwrap();
    assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
    let (text, name) = (String::from_utf8(dump.stdout).unwrap(), &topic.name);
    assert_eq!(text.matches(r#"key="k" value="v""#).count(), CODECS.len());
    for expected in [
        format!(r#"{{type="topic" name="{name}" topic_id="#),
        r#"configs=[{name="index.interval.bytes" value="1"}]"#.to_owned(),
        format!(
            r#"type="offset_commit" key={{group="{group}" topic="{name}" partition=0}} value={{offset=3 "#
        ),
        r#"{type="metadata_version" level=1}"#.to_owned(),
        " is_fenced=false is_stopping=false ".to_owned(),
        " partition_epoch=0 replicas=[1] isr=[1] eligible=[] last_leader=null ".to_owned(),
        format!(
            r#"type="consumer_member_assignment" key={{group="{group}" member_id="{member}"}} value={{epoch=2 "#
        ),
        "\nindex offset=4 ".to_owned(),
        " last_sequence=4 last_offset=4 ".to_owned(),
    ] {
        assert!(text.contains(&expected), "{expected} is not in:\n{text}");
    }
}

#[test]
fn a_journal_is_mentioned_only_if_a_crash_has_left_it() {
    let complaints = |data: &std::path::Path| {
        let dump = Command::new(env!("CARGO_BIN_EXE_millrace")).arg("dump-log").arg(data).output().unwrap();
        assert!(dump.status.success());
        String::from_utf8(dump.stderr).unwrap()
    };
    let node = Stopped::new();
    let data = node.data().to_owned();
    let millrace = node.start();
    let mut client = millrace.client();
    let topic = client.topic_with(1, &[("flush.messages", "1")]);
    client.append(&topic, 0, &["synced"]);
    eventually("the journal is made", || data.join("millrace.journal").exists());
    assert_eq!(complaints(&data), "");

    let node = millrace.kill();
    assert!(complaints(&data).contains("millrace.journal"));
    let _node = node.start().terminate();
    assert_eq!(complaints(&data), "");
}
