"""A target's coverage of the ops, as data and as text."""

from collections.abc import Sequence
from textwrap import wrap
from typing import Any

from expanders.expansion.coverage import Coverage, best_additions
from expanders.passes.legality import Blocked

_RUNNERS_UP = 4


def describe(found: Sequence[Coverage]) -> "dict[str, Any]":
    return {
        "ops": [{**each._asdict(), "comes_out": each.comes_out} for each in found],
        "unlocks": [{"primitive": name, "ops": count} for name, count in best_additions(found)],
    }


def lines(found: Sequence[Coverage], target: str) -> "list[str]":
    covered, blocked = [each.name for each in found if each.comes_out], [e for e in found if not e.comes_out]
    shown = [f"{len(covered)} of {len(found)} ops come out on {target}{':' if covered else '.'}"]
    shown += wrap(" ".join(covered), 100, initial_indent="  ", subsequent_indent="  ")
    if blocked:
        shown += ["", f"{len(blocked)} do not:"]
        width = max(len(each.name) for each in blocked)
        for each in blocked:
            part = f"{each.expanded} of {each.tried} examples come out; " if each.expanded else ""
            reason = each.reason.replace(f"target {target}", "the target", 1)
            shown.append(f"  {each.name:<{width}}  {part}{Blocked(reason, each.name, each.remedies).reason}")
        if best := best_additions(found):
            (name, count), *others = best
            following = ", ".join(f"{name} {count}" for name, count in others[:_RUNNERS_UP])
            shown += [
                "",
                f"Adding {name} would unlock the most: {count} op(s)."
                + f" Next: {following}." * bool(others),
            ]
        else:
            shown += ["", "No one primitive would unlock any of them."]
    return shown
