"""The README's first lines."""

from clients import run


def test_kcat_writes_to_a_new_topic_and_reads_through_a_group(broker):
    kcat = ["kcat", "-b", broker.address]
    run(*kcat, "-P", "-t", "greetings", lines=["hello"])
    assert run(*kcat, "-c", "1", "-G", "me", "-o", "beginning", "greetings") == ["hello"]
    assert '  topic "greetings" with 1 partitions:' in run(*kcat, "-L")
