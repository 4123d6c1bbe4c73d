"""Sarama takes its request versions from `Config.Version`, so each value is another client."""

import pytest

from clients import GO, Client, records, run

ONLY_MILLRACE = pytest.mark.skipif("config.option.kafka", reason="Kafka 4 dropped DescribeConfigs v0")

VERSIONS = [pytest.param(version, marks=ONLY_MILLRACE) for version in ["0.11.0.0", "1.0.0"]]
VERSIONS += ["1.1.0", *(f"2.{minor}.0" for minor in range(9))]
VERSIONS += ["3.0.0", "3.3.0", "3.6.0", "3.9.0", "4.0.0", "4.3.0"]


@pytest.mark.parametrize("version", VERSIONS)
def test_sarama_administers_writes_and_reads(broker, name, version):
    sarama = Client(f"sarama@{version}", GO)
    first, second = records("first"), records("second")

    assert run(*sarama.program, "create", broker.address, name) == ["partitions=3 retention.ms=86400000"]
    for lines in first, second:
        sarama.write(broker, name, lines, "gzip")
        assert sarama.read(broker, name, name, len(lines)) == sorted(lines)
    run(*sarama.program, "delete", broker.address, name)
    broker.wait_until(lambda: not (broker.data / f"{name}-0").exists(), "the topic to go", timeout=30)
