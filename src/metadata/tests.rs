use bytes::Bytes;

use super::records::{
    self, MetadataVersionRecord, PartitionState, PartitionsRecord, ProducerIdsRecord, RemoveTopicRecord,
    TopicRecord,
};
use super::{Image, Partition, Record, RecordError, ReplicaDistribution, Replicas};
use crate::wire::Uuid;

const ID: Uuid = Uuid::from_bytes([9; 16]);

fn topic() -> Record {
    Record::Topic(TopicRecord { name: "t".into(), topic_id: ID })
}

fn partitions(indexes: impl IntoIterator<Item = i32>) -> Record {
    // With no leader, a partition has the fewest bytes for its size in memory.
    let state = |index| PartitionState { index, partition: Partition::new([1].into(), Replicas::default()) };
    Record::Partitions(PartitionsRecord {
        topic_id: ID,
        partitions: indexes.into_iter().map(state).collect(),
    })
}

#[test]
fn a_record_is_its_type_its_version_and_a_sized_body() {
    let record = Record::ProducerIds(ProducerIdsRecord { next_producer_id: 1000 });
    assert_eq!(records::encode([record])[..], [0, 7, 0, 0, 10, 0, 0, 0, 0, 0, 0, 3, 232, 0, 0]);
}

#[test]
fn a_newer_record_is_refused_by_type_and_version() {
    let replay = |bytes| Image::default().replay_encoded(Bytes::from_static(bytes));
    assert_eq!(replay(&[0, 99, 0, 0, 1, 0]), Err(RecordError::TooNew { kind: 99, version: 0 }));
    assert_eq!(replay(&[0, 7, 0, 1, 1, 0]), Err(RecordError::TooNew { kind: 7, version: 1 }));
}

#[test]
fn a_record_that_does_not_fit_changes_nothing() {
    let mut image = Image::default();
    assert_eq!(image.replay(&partitions([0])), Err(RecordError::UnknownTopic(ID)));
    assert!(image.replay(&Record::RemoveTopic(RemoveTopicRecord { topic_id: ID })).is_err());
    image.replay(&topic()).unwrap();
    let before = image.clone();
    for record in [topic(), partitions([0, 2]), partitions([-1])] {
        assert!(image.replay(&record).is_err());
        assert_eq!(image, before);
    }
}

/// The decoder bounds what a message may allocate, and our own largest records must stay within it.
#[test]
fn a_very_wide_topic_is_read_back() {
    let mut image = Image::default();
    image.replay_encoded(records::encode([topic(), partitions(0..200_000)])).unwrap();
    assert_eq!(image.topic("t").unwrap().partitions.len(), 200_000);
}

#[test]
fn a_metadata_version_that_is_too_new_is_refused() {
    let set = |level| Image::default().replay(&Record::MetadataVersion(MetadataVersionRecord { level }));
    assert_eq!((set(1), set(2)), (Ok(()), Err(RecordError::MetadataVersion(2))));
}

#[test]
fn a_list_of_replicas_is_small_and_the_same_however_it_was_made() {
    assert_eq!(size_of::<Replicas>(), 16);
    let long = Replicas::from([5, 0, 7]).with(&[7, 2, 9]);
    assert_eq!(long[..], [5, 0, 7, 2, 9]);
    assert_eq!(long.without(&[5, 7, 9]), [0, 2].into());
    assert_eq!(long.without(&long), Replicas::default());
}

#[test]
fn the_distribution_and_the_deltas_follow_any_run_of_records() {
    let (mut rng, mut image) = (fastrand::Rng::with_seed(1), Image::default());
    for _ in 0..200 {
        let before = image.clone();
        for _ in 0..rng.usize(..8) {
            let name = format!("t{}", rng.u8(..100));
            let Some(topic_id) = image.topic(&name).map(|topic| topic.id) else {
                image = image.with_topic(&name, Uuid::from_random(rng.u64(..), rng.u64(..)), 2);
                continue;
            };
            let replicas = Replicas::from([rng.i32(0..3), rng.i32(3..6), rng.i32(6..9)]);
            let removing = replicas.only(|id| id % 4 == 0);
            let partition = Partition { removing, ..Partition::new(replicas, Replicas::default()) };
            let partitions = vec![PartitionState { index: rng.i32(0..3), partition }];
            let record = match rng.u8(..4) {
                0 => Record::RemoveTopic(RemoveTopicRecord { topic_id }),
                _ => Record::Partitions(PartitionsRecord { topic_id, partitions }),
            };
            image.replay(&record).unwrap();
        }
        assert_eq!(
            *image.distribution(),
            ReplicaDistribution::of(image.topics().flat_map(|topic| &topic.partitions))
        );
        let changed = image.topics().filter(|&topic| before.topic_by_id(topic.id) != Some(topic));
        assert!(changed.eq(image.topic_changes(&before).filter_map(|change| change.after)));
        let deleted = before.topics().filter(|topic| image.topic_by_id(topic.id).is_none());
        assert!(deleted.eq(image.deleted_topics(&before)));
    }
}
