"""Every producer with every codec, read by every consumer."""

import pytest

from clients import CLIENTS, CODECS, FRANZ_GO, records
from topics import Topic


class Corpus:
    """One topic that the tests share, so that no producer has to start twice."""

    def __init__(self, broker):
        self.topic = Topic(broker, "corpus")
        self.written = {}

    def add(self, client, codec):
        if (client, codec) not in self.written:
            lines = records(f"{client.name}-{codec}")
            client.write(self.topic.broker, self.topic.name, lines, codec)
            self.written[client, codec] = lines

    def complete(self):
        for client in CLIENTS:
            for codec in CODECS:
                self.add(client, codec)
        return sorted(line for lines in self.written.values() for line in lines)

    def stored_with(self, codec):
        return sum(batch.records for batch in self.topic.batches() if batch.codec == codec)


@pytest.fixture(scope="module")
def corpus(shared_broker):
    return Corpus(shared_broker)


@pytest.fixture(scope="module")
def rewritten(shared_broker):
    """The records left in a topic whose batches the broker has compressed, and then compacted."""
    topic = Topic(shared_broker, "rewritten", partitions=1)
    kept = []
    for codec in CODECS:
        topic.set("compression.type", "uncompressed" if codec == "none" else codec)
        lines = records(codec)
        stale = [f"{line} (stale)" for line in lines[::2]]
        FRANZ_GO.write(shared_broker, topic.name, stale + lines)
        kept += lines

    # The active segment is never compacted, so one more record has to roll it.
    topic.set("segment.ms", "1")
    kept += records("last", 1)
    FRANZ_GO.write(shared_broker, topic.name, kept[-1:])
    topic.set("cleanup.policy", "compact")

    def compacted():
        try:
            return sum(batch.records for batch in topic.batches()) == len(kept)
        except FileNotFoundError:
            return False

    shared_broker.wait_until(compacted, "compaction", timeout=60)
    assert {batch.codec for batch in topic.batches()} == set(CODECS)
    return sorted(kept)


@pytest.mark.parametrize("codec", CODECS)
def test_batches_are_stored_with_the_producers_codec(broker, corpus, client, codec):
    """A client that misreads ApiVersions falls back to no compression, and tells nobody."""
    before = corpus.stored_with(codec)
    corpus.add(client, codec)
    assert corpus.stored_with(codec) - before == len(corpus.written[client, codec])


def test_a_group_reads_what_every_producer_wrote(broker, corpus, client, name):
    expected = corpus.complete()
    assert client.read(broker, corpus.topic.name, name, len(expected)) == expected


def test_a_group_reads_batches_that_the_broker_rewrote(broker, rewritten, client, name):
    assert client.read(broker, "rewritten", name, len(rewritten)) == rewritten
