"""An op's own names for its tensors, which say more to a reader than the reply's t0, t1..."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from expanders.expansion.call import Call
from expanders.ir.graph import Graph


class Names(NamedTuple):
    """By position. A tensor without one keeps the name that it has."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()

    def apply(self, graph: Graph) -> None:
        renamed = {**dict(zip(graph.outputs, self.outputs)), **dict(zip(graph.inputs, self.inputs))}
        taken = {node.name for node in (*graph.inputs, *graph.nodes) if node not in renamed}
        for node in dict.fromkeys([*graph.inputs, *graph.outputs]):
            if node in renamed:
                node.name = unused(renamed[node], taken)


def unused(name: str, taken: set[str]) -> str:
    """The name with as many primes as set it apart. It is then taken too."""
    while name in taken:
        name += "'"
    taken.add(name)
    return name


def of_call(call: Call | None, graph: Graph) -> Names:
    if call is None:
        return Names()
    signature = call.cell.signature
    inputs = []
    for position in range(len(call.inputs)):
        declared = signature.input_at(position)
        inputs.append(f"{declared.name}{position - len(signature.inputs) + 1 if declared.variadic else ''}")
    # Where attrs switch outputs off, a position does not say which is left.
    all_there = len(signature.outputs) == len(graph.outputs)
    return Names(inputs, [each.name for each in signature.outputs] if all_there else ())
