use std::fs;
use std::path::Path;
use std::time::Duration;

use super::{Acks, Keys, Rate, Workload};

const SHAPE: &str = "topics: 2\npartitionsPerTopic: 16\nmessageSize: 100\nproducerRate: 50000\n";

fn read(text: &str) -> Result<(Workload, Vec<String>), String> {
    Workload::from_yaml(Path::new("w.yaml"), text)
}

fn with(more: &str) -> Result<(Workload, Vec<String>), String> {
    read(&format!("{SHAPE}testDurationMinutes: 15\n{more}"))
}

#[test]
fn reads_the_fields_of_the_openmessaging_benchmark() {
    let (workload, warnings) = with(
        "# A comment\nname: \"2 topics / 16 partitions\"\nsubscriptionsPerTopic: 3\nconsumerPerSubscription: 4\n\
         producersPerTopic: 5\nkeyDistributor: \"KEY_ROUND_ROBIN\"\nconsumerBacklogSizeGB: 0\npayloadFile:\n\
         useRandomizedPayloads: true\nrandomBytesRatio: 0.25\nrandomizedPayloadPoolSize: 1_000\n",
    )
    .unwrap();

    assert_eq!(warnings, [""; 0]);
    assert_eq!(workload.name, "2 topics / 16 partitions");
    assert_eq!((workload.all_producers(), workload.all_consumers(), workload.partitions), (10, 24, 16));
    assert_eq!((workload.rate, workload.keys), (Rate::PerSecond(50_000), Keys::Cycle(10_000)));
    assert_eq!((workload.duration, workload.warm_up), (Duration::from_mins(15), Duration::from_mins(1)));
    assert_eq!((workload.record_size, workload.random_ratio, workload.pool_size), (100, 0.25, 1000));
}

#[test]
fn takes_the_settings_that_a_driver_file_would_have() {
    let (workload, warnings) = with(
        "topicConfig: |\n  retention.bytes=5\nproducerConfig: |\n  acks=1\n  linger.ms=0.5\n  retries=3\n",
    )
    .unwrap();

    assert_eq!(workload.topic_settings["retention.bytes"], "5");
    assert_eq!((workload.acks, workload.linger), (Acks::Leader, Duration::from_micros(500)));
    assert!(!workload.is_idempotent());
    assert_eq!(warnings, ["w.yaml:8: producerConfig: \"retries\" has no effect here"]);
}

#[test]
fn a_field_of_a_fork_is_a_warning_whatever_it_holds() {
    let (workload, warnings) =
        with("extra: &a {topics: 9, more: [1, 2]}\nagain: *a\nproducersPerTopics: 7\n").unwrap();

    assert_eq!((workload.topics, workload.producers), (2, 1));
    assert_eq!(
        warnings[..2],
        ["w.yaml:6: extra: it has no effect here", "w.yaml:7: again: it has no effect here"]
    );
    assert!(warnings[2].ends_with("did you mean producersPerTopic?"), "{warnings:?}");
}

#[test]
fn an_error_names_the_line_and_the_field() {
    let cases = [
        (
            "producersPerTopic: many",
            "w.yaml:6: producersPerTopic: \"many\" is not allowed; use a number from 1 to",
        ),
        ("producersPerTopic: [1]", "w.yaml:6: producersPerTopic: it takes one plain value"),
        ("randomBytesRatio: .nan", "w.yaml:6: randomBytesRatio: \".nan\" is not allowed"),
        ("warmupDurationMinutes: -1", "w.yaml:6: warmupDurationMinutes: \"-1m\" is not allowed"),
        ("keyDistributor: ZIPF", "w.yaml:6: keyDistributor: \"ZIPF\" is not allowed"),
        ("producerConfig: acks=2", "w.yaml:6: producerConfig: acks: \"2\" is not allowed"),
        ("topics: 3", "w.yaml:6: \"topics\" is set twice"),
        ("name: \"open", "w.yaml:6: unclosed quote"),
    ];
    for (line, start) in cases {
        let error = with(line).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
    assert_eq!(read("").unwrap_err(), "w.yaml: topics is not set");
    assert_eq!(read("Topics: 1").unwrap_err(), "w.yaml: topics is not set; line 1 has \"Topics\"");
    assert_eq!(read("topics=1").unwrap_err(), "w.yaml:1: a workload is lines of the form `field: value`");
    assert_eq!(read(SHAPE).unwrap_err(), "w.yaml: testDurationMinutes is not set");
}

#[test]
fn bytes_that_are_not_text_are_harmless_only_in_a_comment() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("w.yaml");
    let ending_with = |line: &[u8]| {
        fs::write(&path, [SHAPE.as_bytes(), b"testDurationMinutes: 1\n", line].concat()).unwrap();
        Workload::from_file(&path)
    };

    assert_eq!(
        ending_with(b"# caf\xe9\ntopicConfig: |\n  # caf\xe9\n  a=b").unwrap().0.topic_settings["a"],
        "b"
    );
    for line in [&b"name: caf\xe9"[..], b"caf\xe9: 1", b"topicConfig: a=caf\xe9", b"n\0a\0m\0e\0:\0"] {
        let error = ending_with(line).unwrap_err();
        assert!(error.contains("w.yaml:6: ") && error.contains("not UTF-8"), "{error}");
    }
    let error = ending_with(b"topicConfig: |\n  a=b\n  c=caf\xe9\n").unwrap_err();
    assert!(error.contains("w.yaml:6: topicConfig: line 2 of its value: "), "{error}");
}

#[test]
fn aliases_cannot_expand_without_limit() {
    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(10));
    let bomb = format!("a0: &a0 x\n{}", (0..12).map(level).collect::<String>());
    assert!(with(&bomb).unwrap_err().starts_with("w.yaml:"));
}

#[test]
fn finds_a_payload_from_the_directory_above_and_checks_its_size() {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join("workloads")).unwrap();
    fs::write(home.path().join("right.data"), [7; 100]).unwrap();
    fs::write(home.path().join("long.data"), [7; 101]).unwrap();
    let naming = |file| {
        let text = format!("{SHAPE}testDurationMinutes: 1\npayloadFile: {file}");
        Workload::from_yaml(&home.path().join("workloads/w.yaml"), &text)
    };

    assert_eq!(naming("right.data").unwrap().0.payload.unwrap(), [7; 100][..]);
    assert!(naming("long.data").unwrap_err().ends_with("payloadFile: it is not of messageSize, 100 bytes"));
    assert!(naming("none.data").unwrap().1[0].ends_with("so the values are made up"));
}

#[test]
fn the_six_workloads_load_cleanly_in_both_sizes() {
    for directory in ["bench/workloads", "bench/workloads/small"] {
        let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).unwrap();
        let files: Vec<_> =
            entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect();
        assert_eq!(files.len(), 6);
        for file in files {
            let (workload, warnings) = Workload::from_file(&file).unwrap();
            assert_eq!((workload.check(), warnings), (Ok(()), Vec::new()));
        }
    }
}
