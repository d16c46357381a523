"""A graph against its request: the interface, the reply rules, and the op's definition."""

from __future__ import annotations

from typing import Any

from expanders.checks import rules
from expanders.checks.comparison import interface_differences
from expanders.checks.verdict import Verdict
from expanders.expansion.dispatch import Expansion
from expanders.support.errors import Declined, InvalidGraph
from expanders.vm import memory
from expanders.vm.verification import Measurement, measure
from expanders.wire.loading import load

_MOST_PROBLEMS = 10


def verify(
    name: str,
    expansion: Expansion,
    document: Any = None,
    seed: int = 0,
    max_memory: int = memory.DEFAULT_LIMIT,
) -> Verdict:
    """Judges the graph in `document`, or else the expansion's own, as it is on the wire."""
    call, ours = expansion
    if call is None:
        raise Declined("a composite graph cannot be verified")
    document = ours.dump() if document is None else document
    graph = load(document)
    mismatches = [
        f"interface: {each}, by the request and by the graph" for each in interface_differences(ours, graph)
    ]
    # A factor of 0 that comes from an attr, as in Muls(other=0), is the request's own.
    asks_for_zero = any(map(rules.multiplies_by_zero, ours.nodes))
    problems = [*mismatches, *rules.violations(document, graph, asks_for_zero)]
    measurements = []
    if not mismatches:
        try:
            measurements = measure(call, graph, seed, max_memory)
        except InvalidGraph as error:
            problems.append(str(error))
    right = not problems and all(each.worst.is_right for each in measurements)
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"and {len(problems) - _MOST_PROBLEMS} more"]
    return Verdict(name, 0 if right else 1, call.cell.name, [*problems, *map(_describe, measurements)])


def _describe(measurement: Measurement) -> str:
    label, regime, worst = measurement
    if worst.is_right:
        return f"{label}: worst error {worst.error:.2g} ({worst.excess:.0%} of the tolerance)"
    return f"{label}: MISMATCH, error {worst.error:.2g} on {regime} inputs {worst.describe()}"
