"""Which ops come out on a target, what blocks the others, and what to add. Each is tried on its examples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from expanders.expansion.dispatch import expansion_of
from expanders.expansion.examples import requests_of
from expanders.expansion.op import Op
from expanders.expansion.options import Options
from expanders.ir.node import Node
from expanders.passes.legality import Blocked
from expanders.support.errors import Declined
from expanders.wire import request as wire


class Coverage(NamedTuple):
    name: str
    # The examples that were tried, which are those whose own tensors fit the target, and those that came out.
    tried: int
    expanded: int
    reason: str = ""
    # Sets of primitives, any one of which would bring out every example tried.
    remedies: Sequence[Sequence[str]] = ()

    @property
    def comes_out(self) -> bool:
        return self.expanded == self.tried > 0


def coverage(cell: Op, options: Options) -> Coverage:
    refusals: list[Declined] = []
    tried, reason = 0, "there is no example request to try it on"
    for request in requests_of(cell, options.target.float_dtype):
        read = wire.read(request)
        own = [Node(each.shape, each.dtype) for each in (*read.inputs, *(read.outputs or ()))]
        if broken := options.target.limits.broken_by_types(own):
            reason = f"target {options.target.name} takes tensors {broken[1]}"
            continue
        try:
            expansion_of(request, options)
        except Declined as error:
            refusals.append(error)
        tried += 1
    if refusals:
        reason = refusals[0].cause if isinstance(refusals[0], Blocked) else refusals[0].reason
        return Coverage(cell.name, tried, tried - len(refusals), reason, _for_all(refusals))
    return Coverage(cell.name, tried, tried, "" if tried else reason)


def _for_all(refusals: Sequence[Declined]) -> list[list[str]]:
    each_one = [[set(names) for names in getattr(error, "remedies", ())] for error in refusals]
    if not all(each_one):
        return []
    shared = [names for names in each_one[0] if all(names in remedies for remedies in each_one)]
    needed: set[str] = set()
    for remedies in sorted(each_one, key=len):
        needed |= min(remedies, key=lambda names: len(names - needed))
    return [sorted(names) for names in shared or [needed]]


def best_additions(found: Iterable[Coverage]) -> list[tuple[str, int]]:
    """How many ops each primitive would bring out by itself, the most first."""
    counts = Counter(names[0] for each in found for names in each.remedies if len(names) == 1)
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
