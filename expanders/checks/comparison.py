"""Two graphs side by side: identical, equivalent or different, and where."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from expanders.expansion.call import Call
from expanders.ir import formats, shapes
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.render import text
from expanders.support.errors import brief
from expanders.wire.graph import CompositeGraph

_MOST_DIFF_LINES = 24
# difflib can take quadratic time, so it sees only this many lines from where the graphs part.
_DIFF_WINDOW = 200
_CONTEXT = 1


def json_difference(a: Any, b: Any) -> str | None:
    """The first place where two JSON values differ, whatever their key order."""
    pending = [("$", a, b)]
    while pending:
        path, a, b = pending.pop()
        if isinstance(a, dict) and isinstance(b, dict):
            if a.keys() != b.keys():
                return f"{path}: only one has the key {min(a.keys() ^ b.keys())}"
            pending += [(f"{path}.{key}", a[key], b[key]) for key in reversed(a)]
        elif isinstance(a, list) and isinstance(b, list):
            if len(a) != len(b):
                return f"{path}: {len(a)} and {len(b)} items"
            pending += [(f"{path}[{index}]", a[index], b[index]) for index in reversed(range(len(a)))]
        elif a != b or isinstance(a, bool) != isinstance(b, bool):
            return f"{path}: {brief(a)} and {brief(b)}"
    return None


def text_difference(a: CompositeGraph, b: CompositeGraph, a_name: str, b_name: str) -> list[str]:
    """A short unified diff of the text forms."""
    old, new = text.lines(a), text.lines(b)
    parting = next((index for index, pair in enumerate(zip(old, new)) if pair[0] != pair[1]), 0)
    window = slice(max(parting - _CONTEXT, 0), parting + _DIFF_WINDOW)
    diff = difflib.unified_diff(old[window], new[window], a_name, b_name, lineterm="", n=_CONTEXT)
    lines = ["@@" if line.startswith("@@ ") else line for line in islice(diff, _MOST_DIFF_LINES + 1)]
    return lines if len(lines) <= _MOST_DIFF_LINES else [*lines[:-1], "..."]


def interface_differences(a: Graph, b: Graph) -> Iterator[str]:
    for side, first, second in (("input", a.inputs, b.inputs), ("output", a.outputs, b.outputs)):
        if len(first) != len(second):
            yield f"{len(first)} and {len(second)} {side}s"
            continue
        for position, pair in enumerate(zip(first, second)):
            if _storage(pair[0]) != _storage(pair[1]):
                yield f"{side} {position} is {text.type_text(pair[0])} and {text.type_text(pair[1])}"


def _storage(node: Node) -> tuple[object, ...]:
    # Plain formats differ in name only: the shape already says where each element is.
    return shapes.stored(node.shape), node.dtype, node.format not in formats.PLAIN and node.format


def functional_difference(
    a: CompositeGraph, b: CompositeGraph, call: Call | None, seed: int, max_memory: int
) -> str | None:
    """Why two graphs are not equivalent; None if they are."""
    from expanders.vm.equivalence import first_difference

    return next(interface_differences(a, b), None) or first_difference(a, b, call, seed, max_memory)
