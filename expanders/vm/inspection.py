"""Arrays in a few words, and a run that reports each node as it goes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable

import numpy as np

from expanders.ir.arrays import Array, widest
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Hook
from expanders.render.text import node_line


def summary(array: Array) -> str:
    """The range and mean of the finite elements, and a count of the others."""
    values = widest(array)
    of_modulus = values.dtype.kind == "c"
    values = np.abs(values) if of_modulus else values.astype(np.float64)
    finite = values[np.isfinite(values)]
    parts = ["modulus"] if of_modulus else []
    if finite.size:
        with np.errstate(all="ignore"):
            parts.append(f"min {finite.min():.6g} max {finite.max():.6g} mean {finite.mean():.6g}")
    counts = (np.isnan(values).sum(), "NaN"), (np.isinf(values).sum(), "infinite")
    return " ".join([*parts, *(f"({count} {kind})" for count, kind in counts if count)])


@contextmanager
def tracing(graph: Graph, emit: Callable[[str], object]) -> Iterator[None]:
    """Hooks every primitive of the graph, after any hook that it already has."""
    marked = False

    def report(node: Node, result: Array) -> None:
        nonlocal marked
        first = not marked and not np.isfinite(widest(result)).all()
        marked = marked or first
        kind = "NaN" if first and np.isnan(widest(result)).any() else "infinity"
        emit(f"{node_line(node)}  {summary(result)}" + (f"  <-- first {kind}" if first else ""))

    def after(earlier: Hook | None) -> Hook:
        def hook(node: Node, inputs: tuple[Any, ...], result: Array) -> None:
            if earlier is not None:
                earlier(node, inputs, result)
            report(node, result)

        return hook

    hooks = {node.primitive: node.primitive.hook for node in graph.nodes if node.primitive}
    for primitive, earlier in hooks.items():
        primitive.set_hook(after(earlier))
    try:
        yield
    finally:
        for primitive, earlier in hooks.items():
            primitive.set_hook(earlier)
