"""The last step of every expansion: writes become nodes, outputs become distinct, dead nodes go."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir import primitives as p
from expanders.ir.graph import Graph, reachable
from expanders.ir.shapes import UNKNOWN, UNKNOWN_RANK
from expanders.ir.tensor import Tensor
from expanders.ir.trace import Trace


def finalize(
    trace: Trace,
    inputs: Sequence[Tensor],
    results: Sequence[Tensor],
    formats: Sequence[str] | None,
    writes: dict[Tensor, Tensor],
    chains_writes: bool,
) -> Graph:
    outputs = _with_writes(results, writes, chains_writes) if writes else list(results)
    taken = set()
    for position, output in enumerate(outputs):
        # AKG never writes an output that is an input, or that is listed a second time.
        if output.primitive is None or output in taken:
            output = outputs[position] = _copy(output)
        taken.add(output)
        if formats:
            output.format = formats[position]
    live = reachable(trace.nodes, outputs)
    return Graph(inputs, list(filter(live.__contains__, trace.nodes)), outputs)


def _with_writes(results: Sequence[Tensor], writes: dict[Tensor, Tensor], chain_all: bool) -> list[Tensor]:
    outputs = list(results)
    assigned: dict[int, Tensor] = {}
    for target, value in writes.items():
        free = [at for at, result in enumerate(results) if result is value and at not in assigned]
        if free and not chain_all:
            assigned[free[0]] = target
        else:
            outputs[0] = p.InplaceAssign.apply((target, value, outputs[0]), {"fake_output": True})
    for position, target in assigned.items():
        outputs[position] = p.Assign.apply((target, outputs[position]))
    return outputs


def _copy(tensor: Tensor) -> Tensor:
    emit = tensor.trace.emit_distinct
    if tensor.shape == UNKNOWN_RANK or tensor.shape.count(UNKNOWN) > 1:
        # A Reshape cannot state this shape.
        return emit(p.Cast, (tensor,), {"dst_type": tensor.dtype})
    return emit(p.BroadcastTo if tensor.is_constant else p.Reshape, (tensor,), {"shape": tensor.shape})
