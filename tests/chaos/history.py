"""What the clients did and saw. Each appends lines to a file of its name:

    acked TOPIC PARTITION OFFSET VALUE   a write was acknowledged
    finished COUNT                       a writer has stopped, after this many writes
    read TOPIC PARTITION OFFSET VALUE    a read_committed reader got a record
    committing TRANSACTION COUNT         a copier is about to commit this many records
    committed TRANSACTION                the commit was acknowledged
    failed TEXT                          an error that no fault excuses
    note TEXT                            an error that the client has recovered from

A writer's values are WRITER/NUMBER, and a copier's are COPIER/TRANSACTION/OFFSET, with the offset of the
record that it copied from the same partition of the input.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

INPUT, OUTPUT, SCRATCH = "input", "output", "scratch"
PARTITIONS = range(3)
# The reader that starts when all is over. What it gets is taken for the log.
LAST_READER = "last-reader"

# A client may learn only that a batch is stored: from the success of a later one, or as a duplicate.
UNKNOWN_OFFSET = -1

Partition = tuple[str, int]


class Record(NamedTuple):
    offset: int
    value: str

    @property
    def author(self) -> str:
        return self.value.partition("/")[0]

    @property
    def transaction(self) -> str:
        return self.value.rpartition("/")[0]

    @property
    def number(self) -> int:
        return int(self.value.rpartition("/")[2])


Records = defaultdict[Partition, list[Record]]


class History:
    def __init__(self) -> None:
        self.acked: Records = defaultdict(list)
        self.reads: defaultdict[str, Records] = defaultdict(lambda: defaultdict(list))
        self.finished: dict[str, int] = {}
        self.committing: dict[str, int] = {}
        self.committed: set[str] = set()
        self.failures: list[str] = []
        # Successes, by client or by client and partition.
        self.progress: Counter[str] = Counter()
        self._positions: Counter[Path] = Counter()

    @property
    def log(self) -> Records:
        return self.reads[LAST_READER]

    def add(self, client: str, line: str) -> None:
        match line.split():
            case ["acked" | "read" as kind, topic, partition, offset, value]:
                records = self.acked if kind == "acked" else self.reads[client]
                records[topic, int(partition)].append(Record(int(offset), sys.intern(value)))
                self.progress[f"{client} on {topic}-{partition}"] += 1
            case ["finished", count]:
                self.finished[client] = int(count)
            case ["committing", transaction, count]:
                self.committing[transaction] = int(count)
            case ["committed", transaction]:
                self.committed.add(transaction)
                self.progress[client] += 1
            case ["note", *_]:
                pass
            case _:
                self.failures.append(f"{client}: {line}")

    def catch_up(self, directory: Path) -> None:
        """Takes in the whole lines that have been written since the last call."""
        for path in sorted(directory.glob("*.history")):
            with path.open("rb") as file:
                file.seek(self._positions[path])
                lines, newline, _ = file.read().rpartition(b"\n")
            self._positions[path] += len(lines + newline)
            for line in lines.decode(errors="replace").splitlines():
                self.add(path.stem, line)
