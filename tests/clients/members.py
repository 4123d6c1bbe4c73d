"""What Members.java does, with librdkafka."""

import sys
import threading
import time

from confluent_kafka import Consumer

running = set()
printing = threading.Lock()


def consume(name, topic, settings):
    def reporter(event, delay=0):
        def report(_, partitions):
            time.sleep(delay)
            with printing:
                print(name, event, *(each.partition for each in partitions), flush=True)

        return report

    consumer = Consumer(settings)
    consumer.subscribe([topic], reporter("took"), reporter("dropped", 0.2), reporter("lost"))
    while name in running:
        consumer.poll(0.05)
    consumer.close()


for line in sys.stdin:
    match line.split():
        case ["start", name, topic, *settings]:
            running.add(name)
            settings = dict(setting.split("=", 1) for setting in settings)
            threading.Thread(target=consume, args=(name, topic, settings)).start()
        case ["stop", name]:
            running.remove(name)
running.clear()
