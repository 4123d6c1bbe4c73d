"""What the cases measure, what Millrace aims for, and the table that shows both. Lower is always better."""

from dataclasses import dataclass
from statistics import median
from typing import Self

Figures = dict["Row", float]


class Median(float):
    """A figure from several rounds, which remembers the lowest and the highest."""

    low: float
    high: float

    @classmethod
    def of(cls, rounds: list[float]) -> Self:
        figure = cls(median(rounds))
        figure.low, figure.high = min(rounds), max(rounds)
        return figure


def medians(rounds: list[Figures]) -> Figures:
    """A row that any round lacks is left out."""
    rows = [row for row in rounds[0] if all(row in figures for figures in rounds)]
    return {row: Median.of([figures[row] for figures in rounds]) for row in rows}


@dataclass(frozen=True)
class Under:
    """A target: less than a fixed amount."""

    limit: float


@dataclass(frozen=True)
class BelowKafka:
    """A target: this many times lower than Kafka's figure."""

    times: float


@dataclass(frozen=True)
class Within:
    """A target: at most this many times Millrace's own figure in another row."""

    times: float
    row: "Row"
    called: str
    either_way: bool = False


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    target: Under | BelowKafka | Within | None


@dataclass(frozen=True)
class Result:
    row: Row
    millrace: Figures
    kafka: Figures | None

    def met(self) -> bool | None:
        """None if there is no target, or if it rests on a figure of Kafka's that was not measured."""
        if (ours := self.millrace.get(self.row)) is None:
            return False
        match self.row.target:
            case Under(limit):
                return ours < limit
            case Within(times, other, _, either_way):
                theirs = self.millrace[other]
                return ours <= times * theirs and not (either_way and theirs > times * ours)
            case BelowKafka(times) if self.kafka and self.row in self.kafka:
                return ours * times <= self.kafka[self.row]
        return None

    def cells(self) -> list[str]:
        verdict = {True: "yes", False: "NO", None: "-"}[self.met()]
        figures = [self._figure(self.millrace), self._figure(self.kafka), self._ratio()]
        return [self.row.title, *figures, self._target(), verdict]

    def _figure(self, figures: Figures | None) -> str:
        if figures is None:
            return "-"
        return describe(figures[self.row], self.row.unit) if self.row in figures else "failed"

    def _ratio(self) -> str:
        ours, theirs = self.millrace.get(self.row), (self.kafka or {}).get(self.row)
        return number(theirs / ours) if ours and theirs is not None else "-"

    def _target(self) -> str:
        match self.row.target:
            case Under(limit):
                return f"under {limit:,g} {self.row.unit}"
            case Within(times, _, called):
                return f"within {times:g} x {called}"
            case BelowKafka(times):
                return f"{times:g} x below Kafka"
        return "-"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def describe(figure: float, unit: str) -> str:
    text = f"{number(figure)} {unit}".strip()
    if isinstance(figure, Median) and figure.low < figure.high:
        return f"{text} ({number(figure.low)} to {number(figure.high)})"
    return text


def render(results: list[Result]) -> str:
    """A Markdown table whose columns line up."""
    header = ["Work", "Millrace", "Kafka", "Kafka / Millrace", "Target", "Met"]
    body = [result.cells() for result in results]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
