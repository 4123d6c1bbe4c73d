"""A read_committed consumer of the input and the output, from their start."""

from confluent_kafka import Consumer, KafkaError, TopicPartition

from chaos.clients.common import Client
from chaos.history import INPUT, OUTPUT, PARTITIONS

# The log no longer has the place that the reader had reached.
LOST_ITS_PLACE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)


def main() -> None:
    client = Client()
    consumer = Consumer(client.consumer_settings({"auto.offset.reset": "error"}))
    consumer.assign([TopicPartition(topic, index, 0) for topic in (INPUT, OUTPUT) for index in PARTITIONS])
    while True:
        for message in consumer.consume(10_000, 0.1):
            if (error := message.error()) is None:
                client.record_message("read", message)
            elif error.code() in LOST_ITS_PLACE:
                client.record("failed", error)
            else:
                client.note(error)


if __name__ == "__main__":
    main()
