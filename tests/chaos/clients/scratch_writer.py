"""An idempotent producer on the topic that is deleted and made again. Writes may fail, but it must not."""

import time
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from chaos.clients.common import Client
from chaos.history import SCRATCH


def main() -> None:
    client = Client()
    settings = {"enable.idempotence": True, "message.timeout.ms": 0, "error_cb": client.fail_if_fatal}
    producer = Producer(client.settings(settings))

    def delivered(error: KafkaError | None, message: Message) -> None:
        if error:
            client.note(error)
        else:
            client.record_message("acked", message)

    while True:
        # It is refused at once while the topic is known to be gone.
        with suppress(KafkaException):
            producer.produce(SCRATCH, client.name, partition=0, on_delivery=delivered)
        producer.flush()
        time.sleep(0.3)


if __name__ == "__main__":
    main()
