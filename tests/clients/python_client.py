"""The Python clients, behind the command line that clients.py describes."""

import asyncio
import sys


def records_from_stdin():
    return [line.rstrip(b"\n").split(b"\t") for line in sys.stdin.buffer]


def emit(key, value):
    sys.stdout.buffer.write(key + b"\t" + value + b"\n")


class ConfluentKafka:
    def produce(self, address, topic, codec):
        from confluent_kafka import Producer

        errors = []
        producer = Producer(
            {
                "bootstrap.servers": address,
                "compression.type": codec,
                "enable.idempotence": True,
                "on_delivery": lambda error, _: errors.append(error),
            }
        )
        for key, value in records_from_stdin():
            producer.produce(topic, value, key)
        producer.flush()
        if any(errors):
            sys.exit(f"not delivered: {next(filter(None, errors))}")

    def consume(self, address, topic, group, count):
        from confluent_kafka import Consumer

        consumer = Consumer(
            {
                "bootstrap.servers": address,
                "group.id": group,
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
                "check.crcs": True,
            }
        )
        consumer.subscribe([topic])
        for _ in range(int(count)):
            message = consumer.poll()
            if message.error():
                sys.exit(str(message.error()))
            emit(message.key(), message.value())
        consumer.commit(asynchronous=False)
        consumer.close()


class KafkaPython:
    def produce(self, address, topic, codec):
        from kafka import KafkaProducer

        codec = None if codec == "none" else codec
        producer = KafkaProducer(bootstrap_servers=address, compression_type=codec, linger_ms=5)
        for delivery in [producer.send(topic, value, key) for key, value in records_from_stdin()]:
            delivery.get()
        producer.close()

    def consume(self, address, topic, group, count):
        from kafka import KafkaConsumer

        consumer = KafkaConsumer(
            topic,
            bootstrap_servers=address,
            group_id=group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
        )
        for _ in range(int(count)):
            message = next(consumer)
            emit(message.key, message.value)
        consumer.commit()
        consumer.close()


class AioKafka:
    async def produce(self, address, topic, codec):
        from aiokafka import AIOKafkaProducer

        codec = None if codec == "none" else codec
        async with AIOKafkaProducer(
            bootstrap_servers=address, compression_type=codec, enable_idempotence=True
        ) as producer:
            deliveries = [await producer.send(topic, value, key) for key, value in records_from_stdin()]
            await asyncio.gather(*deliveries)

    async def consume(self, address, topic, group, count):
        from aiokafka import AIOKafkaConsumer

        async with AIOKafkaConsumer(
            topic,
            bootstrap_servers=address,
            group_id=group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
        ) as consumer:
            for _ in range(int(count)):
                message = await consumer.getone()
                emit(message.key, message.value)
            await consumer.commit()


LIBRARIES = {"confluent-kafka": ConfluentKafka, "kafka-python": KafkaPython, "aiokafka": AioKafka}

if __name__ == "__main__":
    library, verb, *arguments = sys.argv[1:]
    if coroutine := getattr(LIBRARIES[library](), verb)(*arguments):
        asyncio.run(coroutine)
