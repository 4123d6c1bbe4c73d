"""An idempotent producer that writes rising numbers to the input, and retries for ever."""

import time

from confluent_kafka import KafkaError, Message, Producer

from chaos.clients.common import Client
from chaos.history import INPUT, PARTITIONS

# Each burst is several requests for each partition, which are in flight together.
BURST = 3
PAUSE = 0.3
MOST_UNANSWERED = 30


def main() -> None:
    client = Client()
    settings = {
        "enable.idempotence": True,
        "message.timeout.ms": 0,
        "request.timeout.ms": 2000,
        "linger.ms": 0,
        "batch.num.messages": 1,
        "error_cb": client.fail_if_fatal,
    }
    producer = Producer(client.settings(settings))
    # For each partition, so that one which is stuck does not stop the others.
    unanswered = dict.fromkeys(PARTITIONS, 0)

    def delivered(error: KafkaError | None, message: Message) -> None:
        unanswered[message.partition() or 0] -= 1
        if error:
            client.record("failed", message.value(), error)
        else:
            client.record_message("acked", message)

    written = 0
    while not client.should_stop():
        for partition in PARTITIONS:
            for _ in range(BURST if unanswered[partition] < MOST_UNANSWERED else 0):
                producer.produce(
                    INPUT, f"{client.name}/{written}", partition=partition, on_delivery=delivered
                )
                unanswered[partition] += 1
                written += 1
        time.sleep(PAUSE)
        producer.poll(0)
    producer.flush()
    client.record("finished", written)


if __name__ == "__main__":
    main()
