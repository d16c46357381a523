"""The element of a result that is furthest off, and how it is put to people."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from expanders.verify.tolerances import Worst


class Measurement(NamedTuple):
    label: str
    # The kind of inputs, and the place in the result.
    where: str
    worst: Worst
    # The step to blame for a mismatch, if one is known.
    cause: str = ""
    only_warns: bool = False

    @property
    def is_fault(self) -> bool:
        return not (self.worst.is_right or self.only_warns)

    def __str__(self) -> str:
        verdict = (
            "right; furthest off" if self.worst.is_right else "WARNING" if self.only_warns else "MISMATCH"
        )
        line = f"{self.label}: {verdict} {self.where}: got {self.worst.got:.9g}, wanted {self.worst.want:.9g}"
        return f"{line} ({self.cause})" if self.cause else line


def on(regime: str, worst: Worst) -> str:
    return f"on {regime} inputs at {list(worst.position)}"


def most_telling(measurements: Iterable[Measurement]) -> list[Measurement]:
    """One for each label. A mismatch on ordinary inputs says more than a later, worse one on odd inputs."""
    found: dict[tuple[str, bool], Measurement] = {}
    for each in measurements:
        key = each.label, each.only_warns
        earlier = found.setdefault(key, each).worst
        if earlier.is_right and each.worst.excess > earlier.excess:
            found[key] = each
    return list(found.values())
