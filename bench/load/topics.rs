//! The partitions that a command works on.

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

/// Kafka's controller refuses to create some ten thousand partitions in one step.
const PARTITIONS_PER_TOPIC: u32 = 1000;

#[derive(clap::Args)]
pub struct Topics {
    /// The topics are NAME.0, NAME.1 and so on, each of at most 1,000 partitions.
    name: String,
    /// How many partitions they have in all.
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub partitions: u32,
}

pub struct Topic {
    pub name: TopicName,
    pub partitions: i32,
}

impl Topics {
    pub fn iter(&self) -> impl Iterator<Item = Topic> {
        (0..self.partitions.div_ceil(PARTITIONS_PER_TOPIC)).map(|index| Topic {
            name: TopicName(StrBytes::from_string(format!("{}.{index}", self.name))),
            partitions: (self.partitions - index * PARTITIONS_PER_TOPIC).min(PARTITIONS_PER_TOPIC) as i32,
        })
    }

    pub fn each_partition(&self) -> Vec<(TopicName, i32)> {
        let of_topic = |topic: Topic| (0..topic.partitions).map(move |index| (topic.name.clone(), index));
        self.iter().flat_map(of_topic).collect()
    }
}
