"""What it means that a fixture's graph is no longer the expected one."""

from __future__ import annotations

from expanders.checks import diff
from expanders.checks.comparison import Change, functional_difference, interface_differences, json_difference
from expanders.checks.verify import verify
from expanders.expansion import names
from expanders.expansion.dispatch import Expansion
from expanders.support.errors import ExpanderError
from expanders.vm.reference import NoDefinition
from expanders.wire.document import Json
from expanders.wire.graph import CompositeGraph
from expanders.wire.loading import load


def classify(expected: Json, expansion: Expansion, expected_name: str, max_memory: int) -> Change:
    actual = expansion.graph.dump()
    old, new = load(expected), load(actual)
    try:
        change = _by_running(expected, old, new, expansion, max_memory)
    except ExpanderError as error:
        change = Change(f"the graph changed, and its values could not be checked: {error}")
    names.of_call(expansion.call, old).apply(old)
    steps = diff.lines(old, new, expected_name, "actual")
    steps = steps or [f"the text forms agree; the JSON parts at {json_difference(expected, actual)}"]
    return change._replace(details=[*change.details, *steps])


def _by_running(
    expected: Json, old: CompositeGraph, new: CompositeGraph, expansion: Expansion, max_memory: int
) -> Change:
    """The two are compared on ordinary inputs. At the extremes the old one may be the worse, so there the
    new one answers to the op's definition alone."""
    if mismatch := next(interface_differences(old, new), None):
        what = f"the interface changed: {mismatch}"
    elif difference := functional_difference(old, new, expansion.call, 0, max_memory):
        what = f"the values changed: {difference}"
    else:
        what = ""
    try:
        verdict = verify("", expansion, max_memory=max_memory)
    except NoDefinition as error:
        return Change(f"{what or 'only the steps changed'} (not verified: {error})", equivalent=not what)
    if verdict.status:
        what = what or "the values changed beyond ordinary inputs, or a reply rule is broken"
        return Change(f"{what}; the new graph FAILS verify", verdict.details, wrong=True)
    if not what:
        return Change("only the steps changed", equivalent=True)
    corrects = not mismatch and verify("", expansion, expected, max_memory=max_memory).status
    return Change(
        f"{what}; the new graph passes verify{', and the expected one fails it' if corrects else ''}"
    )
