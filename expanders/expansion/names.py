"""An op's own names for its tensors, which say more to a reader than the reply's t0, t1..."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from expanders.expansion.call import Call
from expanders.ir.graph import Graph
from expanders.ir.tensor import Tensor


class Names(NamedTuple):
    """By position. A tensor without one keeps the name that it has."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()

    def apply(self, graph: Graph) -> None:
        pairs = (*zip(graph.inputs, self.inputs), *zip(graph.outputs, self.outputs))
        renamed = {tensor: name for tensor, name in pairs if name}
        taken = {tensor.name for tensor in tensors_of(graph) if tensor not in renamed}
        for tensor, name in renamed.items():
            tensor.name = unused(name, taken)


def tensors_of(graph: Graph) -> list[Tensor]:
    return [result for node in (*graph.inputs, *graph.nodes) for result in node.results]


def unused(name: str, taken: set[str]) -> str:
    """The name with as many primes as set it apart. It is then taken too."""
    while name in taken:
        name += "'"
    taken.add(name)
    return name


def of_call(call: Call | None, graph: Graph) -> Names:
    if call is None or len(graph.inputs) < len(call.inputs):
        return Names()
    outputs, count = call.cell.signature.outputs, len(graph.outputs)
    # Where attrs switch some of several outputs off, a position does not say which is left.
    is_ambiguous = len(outputs) not in (1, count)
    return Names(input_names(call), () if is_ambiguous else output_names(call, count))


def input_names(call: Call) -> list[str]:
    declared = [call.cell.signature.input_at(at) for at in range(len(call.inputs))]
    return [f"{each.name}{at + 1}" if each.variadic else each.name for at, each in enumerate(declared)]


def output_names(call: Call, count: int) -> list[str]:
    declared = [each.name for each in call.cell.signature.outputs]
    return declared if count == len(declared) else [f"{declared[0]}{at + 1}" for at in range(count)]


def input_label(call: Call | None, position: int) -> str:
    return f"input {position}" + (f" ({call.cell.signature.input_at(position).name})" if call else "")


def output_label(call: Call | None, position: int, count: int) -> str:
    declared = call.cell.signature.outputs if call else ()
    return f"output {position}" + (f" ({declared[position].name})" if len(declared) == count else "")
