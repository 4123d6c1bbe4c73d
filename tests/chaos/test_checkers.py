"""Shows each checker a history to complain of."""

from pathlib import Path

import pytest

from chaos.checkers import CHECKERS, complaints
from chaos.history import History
from chaos.progress import Mark, behind

# Two records are written. They are copied in a transaction that aborts, and then in one that commits.
GOOD = """
w acked input 0 0 w/0
w acked input 0 1 w/1
w finished 2
c note the coordinator has moved
c committing c/2 2
c committed c/2
r read input 0 0 w/0
r read input 0 1 w/1
r read output 0 3 c/2/0
r read output 0 4 c/2/1
last-reader read input 0 0 w/0
last-reader read input 0 1 w/1
last-reader read output 0 3 c/2/0
last-reader read output 0 4 c/2/1
"""


def history_of(text: str) -> History:
    history = History()
    for line in filter(None, text.splitlines()):
        history.add(*line.split(" ", 1))
    return history


def without(ending: str, text: str = GOOD) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if not line.endswith(f"{ending}\n"))


NO_OFFSET = GOOD.replace("acked input 0 1", "acked input 0 -1")
BAD = [
    ("no_client_fails", GOOD + "w failed out of order sequence number"),
    ("every_write_is_answered", GOOD.replace("finished 2", "finished 3")),
    ("nothing_is_lost", without("read input 0 1 w/1")),
    ("nothing_is_lost", GOOD.replace("read input 0 1 w/1", "read input 0 1 v/0")),
    ("nothing_is_lost", without("read input 0 1 w/1", NO_OFFSET)),
    ("nothing_is_doubled", GOOD + "last-reader read input 0 2 w/1"),
    ("writes_keep_their_order", GOOD.replace("w/0", "w/2")),
    ("readers_agree", GOOD.replace("\nr read input 0 0 w/0", "")),
    ("readers_agree", GOOD.replace("\nr read output 0 4 c/2/1", "")),
    ("readers_agree", GOOD + "r read input 0 1 w/1"),
    ("readers_agree", GOOD + "r read input 1 0 w/2"),
    ("no_aborted_read", GOOD + "r read output 0 0 c/1/0"),
    ("transactions_are_whole", without("c/2/1", without("c/2/0"))),
    ("transactions_are_whole", without("c/2/1", without("committed c/2"))),
    ("copies_are_exact", GOOD + "c committing c/3 1\nlast-reader read output 0 6 c/3/1"),
    ("copies_are_exact", without("c/2/0").replace("c/2 2", "c/2 1")),
]


@pytest.mark.parametrize(
    "text",
    [GOOD, NO_OFFSET, without("committed c/2"), GOOD + "c committing c/3 1"],
    ids=[
        "plain",
        "an offset is not known",
        "an unanswered commit took effect",
        "an unanswered commit did not",
    ],
)
def test_a_good_history_passes(text: str) -> None:
    assert complaints(history_of(text)) == []


@pytest.mark.parametrize(("checker", "text"), BAD, ids=[checker for checker, _ in BAD])
def test_a_bad_history_is_caught(checker: str, text: str) -> None:
    assert checker in {complaint.partition(":")[0] for complaint in complaints(history_of(text))}


def test_every_checker_is_shown_a_bad_history() -> None:
    assert {checker for checker, _ in BAD} == {checker.__name__ for checker in CHECKERS}


def test_only_what_follows_a_mark_is_progress() -> None:
    history = history_of(GOOD)
    mark, wanted = Mark(history), {"w on input-0": 2, "c": 1}
    history.add("w", "acked input 0 2 w/2")
    history.add("w", "acked input 1 0 w/3")
    history.add("c", "committing c/3 1")
    assert mark.stalled(wanted) == ["w on input-0", "c"]
    history.add("w", "acked input 0 3 w/4")
    history.add("c", "committed c/3")
    assert mark.stalled(wanted) == []


def test_a_reader_is_behind_until_it_has_the_copies_of_both_copiers() -> None:
    assert behind(history_of(GOOD), ["r"]) == ["r on output-0"]
    assert behind(history_of(GOOD + "r read output 0 6 d/1/0\nr read output 0 7 d/1/1"), ["r"]) == []


def test_a_line_is_taken_once_and_only_when_whole(tmp_path: Path) -> None:
    history, file = History(), tmp_path / "w.history"
    file.write_text("acked input 0 0 w/0\nacked input 0 1 w/1")
    history.catch_up(tmp_path)
    file.write_text("acked input 0 0 w/0\nacked input 0 1 w/10\n")
    history.catch_up(tmp_path)
    assert history.acked["input", 0] == [(0, "w/0"), (1, "w/10")]
