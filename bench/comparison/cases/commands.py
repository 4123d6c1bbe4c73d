"""`millrace produce`, `consume` and `dump-log`, beside Kafka's console tools on Kafka's broker.

Each handles a million lines of 100 bytes, and its time includes its start. The first round is not measured.
"""

import os
import subprocess
import time
from pathlib import Path

from comparison.table import BelowKafka, Figures, Row
from comparison.trial import Trial
from harness.broker import KAFKA, BrokerError, Settings

NODES = 1
SETTINGS: Settings = {}
PRODUCE, KEYED, CONSUME, DUMP = ROWS = [
    Row(title, "s", BelowKafka(1))
    for title in [
        "produce a million lines",
        "the same, with keys, to 100 partitions",
        "consume a million records",
        "dump-log of a million records",
    ]
]
# The harness starts Kafka's tools without the optimising compiler, which these long runs need.
ENVIRONMENT = os.environ | {"_JAVA_OPTIONS": "-XX:TieredStopAtLevel=4"}


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    lines, count = trial.broker.data.parent / "lines", trial.scaled(1_000_000)
    lines.write_text("".join(f"{number:08}\t{number:090}\n" for number in range(count)))
    return trial.in_rounds(lambda turn: one_round(trial, turn, lines, count), unmeasured=1)


def one_round(trial: Trial, turn: int, lines: Path, count: int) -> Figures:
    plain, keyed = trial.create(f"plain-{turn}", 1), trial.create(f"keyed-{turn}", 100)
    server, topic = f"--bootstrap-server={trial.broker.address}", f"{plain.name}.0"
    if millrace := trial.broker.millrace:
        produce, consume, dump = ([str(millrace), name] for name in ["produce", "consume", "dump-log"])
    else:
        produce, consume = [str(KAFKA), "console-producer"], [str(KAFKA), "console-consumer"]
        dump = [str(KAFKA), "dump-log", "--print-data-log", "--files"]

    def timed(*command: str, prints: int = 0) -> float:
        with lines.open("rb") as given:
            began = time.monotonic()
            ended = subprocess.run(command, stdin=given, capture_output=True, env=ENVIRONMENT, check=False)
            seconds = time.monotonic() - began
        if ended.returncode != 0 or ended.stdout.count(b"\n") < prints:
            raise BrokerError(f"{' '.join(command)} failed: {ended.stderr.decode()}")
        return seconds

    from_start = ["--from-beginning", f"--max-messages={count}"]
    figures = {
        PRODUCE: timed(*produce, server, f"--topic={topic}"),
        KEYED: timed(*produce, server, f"--topic={keyed.name}.0", "--reader-property=parse.key=true"),
        CONSUME: timed(*consume, server, f"--topic={topic}", *from_start, prints=count),
        DUMP: timed(*dump, str(trial.broker.files(topic, ".log")[0]), prints=count),
    }
    if keyed.drain() != count:
        raise BrokerError("some keyed lines were not written")
    return figures
