"""Two graphs side by side: identical, equivalent or different, and where."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from expanders.expansion.call import Call
from expanders.ir import formats, shapes
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.text import type_text
from expanders.support.errors import brief
from expanders.wire.graph import CompositeGraph


class Change(NamedTuple):
    """How a graph differs from the one that was expected."""

    summary: str
    details: Sequence[str] = ()
    # The interface and the values are as they were, and the new graph is right.
    equivalent: bool = False
    # The new graph fails `verify`.
    wrong: bool = False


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


def interface_differences(a: Graph, b: Graph) -> Iterator[str]:
    for side, first, second in (("input", a.inputs, b.inputs), ("output", a.outputs, b.outputs)):
        if len(first) != len(second):
            yield f"{len(first)} and {len(second)} {side}s"
            continue
        for position, pair in enumerate(zip(first, second)):
            if _storage(pair[0]) != _storage(pair[1]):
                yield f"{side} {position} is {type_text(pair[0])} and {type_text(pair[1])}"


def _storage(node: Node) -> tuple[object, ...]:
    # Plain formats differ in name only: the shape already says where each element is.
    return shapes.stored(node.shape), node.dtype, node.format not in formats.PLAIN and node.format


def functional_difference(
    a: CompositeGraph, b: CompositeGraph, call: Call | None, seed: int, max_memory: int
) -> str | None:
    """Why two graphs are not equivalent; None if they are."""
    from expanders.verify.equivalence import first_difference

    return next(interface_differences(a, b), None) or first_difference(a, b, call, seed, max_memory)
