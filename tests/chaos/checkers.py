"""What must hold of a finished history. Each checker yields its complaints."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise, zip_longest

from chaos.history import INPUT, OUTPUT, PARTITIONS, UNKNOWN_OFFSET, History, Record

COMPLAINTS_PER_CHECKER = 5


def no_client_fails(history: History) -> Iterator[str]:
    yield from history.failures


def every_write_is_answered(history: History) -> Iterator[str]:
    acked = Counter(record.author for record in _all(history.acked, INPUT))
    for writer, count in history.finished.items():
        if acked[writer] != count:
            yield f"{writer} wrote {count} records, and {acked[writer]} were acknowledged"


def nothing_is_lost(history: History) -> Iterator[str]:
    for index in PARTITIONS:
        log = history.log[INPUT, index]
        stored = {*log, *(record._replace(offset=UNKNOWN_OFFSET) for record in log)}
        for record in history.acked[INPUT, index]:
            if record not in stored:
                yield f"{INPUT}-{index} lacks the acknowledged {record}"


def nothing_is_doubled(history: History) -> Iterator[str]:
    """The writers retry for ever, so each record of the input has an acknowledgement of its own."""
    for index in PARTITIONS:
        unmatched = {record.value for record in history.acked[INPUT, index]}
        for record in history.log[INPUT, index]:
            if record.value not in unmatched:
                yield f"{INPUT}-{index} has {record}, which is a repeat or was never acknowledged"
            unmatched.discard(record.value)


def writes_keep_their_order(history: History) -> Iterator[str]:
    for index in PARTITIONS:
        for records in _by_author(history.log[INPUT, index]).values():
            for earlier, later in pairwise(records):
                if earlier.number > later.number:
                    yield f"{INPUT}-{index} has {earlier} before {later}"


def readers_agree(history: History) -> Iterator[str]:
    """Each reader got the whole log, once and in order."""
    log = history.log
    for reader, reads in history.reads.items():
        for topic, index in sorted({*reads, *log}):
            if difference := _first_difference(reads[topic, index], log[topic, index]):
                yield f"{reader} got {difference[0]} where {topic}-{index} has {difference[1]}"


def no_aborted_read(history: History) -> Iterator[str]:
    for reader, reads in history.reads.items():
        for record in _all(reads, OUTPUT):
            if record.transaction not in history.committing:
                yield f"{reader} got {record}, of a transaction that nobody asked to commit"


def transactions_are_whole(history: History) -> Iterator[str]:
    stored = Counter(record.transaction for record in _all(history.log, OUTPUT))
    for transaction, count in history.committing.items():
        if stored[transaction] != count and (stored[transaction] or transaction in history.committed):
            yield f"{stored[transaction]} records of {transaction} can be read, and it had {count}"


def copies_are_exact(history: History) -> Iterator[str]:
    """A copier resumes from its group's offsets, so this fails unless they commit with the records."""
    copiers = {transaction.partition("/")[0] for transaction in history.committing}
    for index in PARTITIONS:
        offsets = [record.offset for record in history.log[INPUT, index]]
        copies = _by_author(history.log[OUTPUT, index])
        for copier in sorted(copiers):
            if difference := _first_difference([copy.number for copy in copies[copier]], offsets):
                yield f"{copier} copied offset {difference[0]} of {INPUT}-{index}, not {difference[1]}"


CHECKERS = [
    no_client_fails,
    every_write_is_answered,
    nothing_is_lost,
    nothing_is_doubled,
    writes_keep_their_order,
    readers_agree,
    no_aborted_read,
    transactions_are_whole,
    copies_are_exact,
]


def complaints(history: History) -> list[str]:
    return [
        f"{checker.__name__}: {complaint}"
        for checker in CHECKERS
        for complaint in islice(checker(history), COMPLAINTS_PER_CHECKER)
    ]


def _all(records: dict[tuple[str, int], list[Record]], topic: str) -> Iterator[Record]:
    return (record for index in PARTITIONS for record in records[topic, index])


def _by_author(records: list[Record]) -> defaultdict[str, list[Record]]:
    authors = defaultdict(list)
    for record in records:
        authors[record.author].append(record)
    return authors


def _first_difference(found: Iterable[object], expected: Iterable[object]) -> tuple[object, object] | None:
    return next(
        (pair for pair in zip_longest(found, expected, fillvalue="nothing") if pair[0] != pair[1]), None
    )
