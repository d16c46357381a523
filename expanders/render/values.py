"""Arrays in a few words, and a run that reports each node as it goes."""

from __future__ import annotations

from typing import Callable

import numpy as np

from expanders.ir.arrays import Array, widest
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.text import node_line, typed_name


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


def tracer(graph: Graph, emit: Callable[[str], object]) -> Callable[[Node, Array], Array]:
    """An observer for the interpreter. A node's further results each get a line below its own."""
    nodes = set(graph.nodes)
    marked = False

    def report(node: Node, result: Array) -> Array:
        nonlocal marked
        first = not marked and not np.isfinite(widest(result)).all()
        marked = marked or first
        kind = "NaN" if first and np.isnan(widest(result)).any() else "infinity"
        line = node_line(node) if node in nodes else f"  {typed_name(node)}"
        emit(f"{line}  {summary(result)}" + (f"  <-- first {kind}" if first else ""))
        return result

    return report
