"""What a check finds, as plain data: it crosses between processes, and a reporter renders it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Worst(NamedTuple):
    """The element of a result that is furthest off. `excess` is its error as a share of its bound."""

    excess: float
    position: tuple[int, ...]
    got: Any
    want: Any

    @property
    def is_right(self) -> bool:
        return self.excess <= 1


class Finding(NamedTuple):
    """One line of a report."""

    line: str
    is_fault: bool = True
    is_warning: bool = False


class Measurement(NamedTuple):
    label: str
    # The kind of inputs, and the place in the result.
    where: str
    worst: Worst
    # The step to blame for a mismatch, if one is known.
    cause: str = ""
    only_warns: bool = False

    def finding(self) -> Finding:
        worst = self.worst
        verdict = "right; furthest off" if worst.is_right else "WARNING" if self.only_warns else "MISMATCH"
        line = f"{self.label}: {verdict} {self.where}: got {worst.got:.9g}, wanted {worst.want:.9g}"
        is_fault = not (worst.is_right or self.only_warns)
        return Finding(f"{line} ({self.cause})" if self.cause else line, is_fault, self.only_warns)


def most_telling(measurements: Iterable[Measurement]) -> list[Finding]:
    """One for each label. A mismatch on ordinary inputs says more than a later, worse one on odd inputs."""
    found: dict[tuple[str, bool], Measurement] = {}
    for each in measurements:
        key = each.label, each.only_warns
        earlier = found.setdefault(key, each).worst
        if earlier.is_right and each.worst.excess > earlier.excess:
            found[key] = each
    return [each.finding() for each in found.values()]


class Verdict(NamedTuple):
    name: str
    # As the command would exit for this one alone.
    status: int
    summary: str = ""
    details: Sequence[str] = ()

    @staticmethod
    def of(name: str, summary: str, findings: Sequence[Finding]) -> Verdict:
        status = int(any(each.is_fault for each in findings))
        return Verdict(name, status, summary, [each.line for each in findings])

    @property
    def is_declined(self) -> bool:
        return self.status == 3


class Change(NamedTuple):
    """How a graph differs from the one that was expected."""

    summary: str
    details: Sequence[str] = ()
    # The interface and the values are as they were, and the new graph is right.
    equivalent: bool = False
    # The new graph fails `verify`.
    wrong: bool = False
