"""What it means that a fixture's graph is no longer the expected one."""

from __future__ import annotations

from functools import partial
from typing import Callable

from expanders.expansion import names
from expanders.expansion.dispatch import Expansion
from expanders.expansion.options import Options
from expanders.support.errors import ExpanderError
from expanders.verify import diff
from expanders.verify.comparison import Change, interface_differences, json_difference
from expanders.verify.equivalence import first_difference
from expanders.verify.expansions import verify
from expanders.verify.verdicts import Verdict
from expanders.vm.definitions import NoDefinition
from expanders.wire.document import Json
from expanders.wire.loading import load

_ONLY_STEPS = "only the steps changed"


def classify(
    expected: Json, expected_name: str, expansion: Expansion, source: Json, options: Options, max_memory: int
) -> Change:
    """`source` and `options` are what the expansion was made from."""
    actual = expansion.graph.dump()
    old, new = load(expected), load(actual)

    verified = partial(verify, "", expansion, max_memory=max_memory, source=source, options=options)
    try:
        if mismatch := next(interface_differences(old, new), None):
            change = _with_verdict(f"the interface changed: {mismatch}", verified)
        elif difference := first_difference(old, new, expansion.call, 0, max_memory):
            change = _with_verdict(f"the values changed: {difference}", verified, expected)
        else:
            change = _with_verdict("", verified)
    except ExpanderError as error:
        change = Change(f"the graph changed, and its values could not be checked: {error}")
    names.of_call(expansion.call, old).apply(old)
    steps = diff.lines(old, new, expected_name, "actual")
    steps = steps or [f"the text forms agree; the JSON parts at {json_difference(expected, actual)}"]
    return change._replace(details=[*change.details, *steps])


def _with_verdict(difference: str, verified: Callable[..., Verdict], expected: Json | None = None) -> Change:
    """The graphs were compared on ordinary inputs. At the extremes the old one may be the worse, so there the
    new one answers to the op's definition alone."""
    try:
        verdict = verified()
    except NoDefinition as error:
        return Change(f"{difference or _ONLY_STEPS} (not verified: {error})", equivalent=not difference)
    if verdict.status:
        difference = difference or "the values are the same on ordinary inputs"
        return Change(f"{difference}; the new graph FAILS verify", verdict.details, wrong=True)
    if not difference:
        return Change(_ONLY_STEPS, equivalent=True)
    correction = ", and the expected one fails it" if expected and verified(expected).status else ""
    return Change(f"{difference}; the new graph passes verify{correction}")
