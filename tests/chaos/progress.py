"""Whether clients get anywhere. Unlike the other checks, this one is made as the run goes."""

from collections.abc import Iterable

from chaos.history import INPUT, OUTPUT, PARTITIONS, SCRATCH, History

WRITERS = ("c-writer", "java-writer")
COPIERS = ("c-copier", "java-copier")
READERS = ("c-reader", "java-reader")
SCRATCH_WRITER = "c-scratch-writer"

# The successes that show progress: more than can have been on their way beforehand.
WRITES = {f"{writer} on {INPUT}-{index}": 8 for writer in WRITERS for index in PARTITIONS}
DURING_A_FAULT = {**WRITES, **dict.fromkeys(COPIERS, 2)}
EVERYTHING = {
    **DURING_A_FAULT,
    **{
        f"{reader} on {topic}-{index}": 1
        for reader in READERS
        for topic in (INPUT, OUTPUT)
        for index in PARTITIONS
    },
    f"{SCRATCH_WRITER} on {SCRATCH}-0": 2,
}


class Mark:
    """How far the clients had got at one moment."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._before = history.progress.copy()

    def stalled(self, wanted: dict[str, int]) -> list[str]:
        now = self._history.progress
        return [name for name, count in wanted.items() if now[name] < self._before[name] + count]


def behind(history: History, readers: Iterable[str]) -> list[str]:
    """Those that have yet to read each acknowledged record, and each copier's copy of it."""
    return [
        f"{reader} on {topic}-{index}"
        for reader in readers
        for topic, copies in ((INPUT, 1), (OUTPUT, len(COPIERS)))
        for index in PARTITIONS
        if len(history.reads[reader][topic, index]) < copies * len(history.acked[INPUT, index])
    ]
