"""Formats. An op sees logical tensors; this puts its graph in the formats of the request."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir import formats, shapes
from expanders.ir.formats import FRACTAL_NZ
from expanders.ir.graph import Graph
from expanders.ir.node import TensorType
from expanders.ir.tensor import Tensor
from expanders.passes import fractal_nz
from expanders.support.errors import Declined


def logical_inputs(stored: Sequence[Tensor], types: Sequence[TensorType]) -> list[Tensor]:
    """What the op is to see: each input itself, or a new one for the tensor that its blocks hold."""
    logical = [
        Tensor(fractal_nz.logical_shape(tensor.shape), tensor.dtype)
        if fractal_nz.is_blocked(described)
        else tensor
        for tensor, described in zip(stored, types)
    ]
    _check_formats_agree({each: x for each, x in zip(logical, stored) if not shapes.is_scalar(each.shape)})
    return logical


def _check_formats_agree(stored: dict[Tensor, Tensor]) -> None:
    rankless = [each for each in stored if each.shape == shapes.UNKNOWN_RANK]
    if opaque := [each for each in stored if each.format not in formats.PLAIN]:
        first = opaque[0]
        others = [each for each in stored if each.format.lower() != first.format.lower()]
    elif rankless and any(each is not x for each, x in stored.items()):
        raise Declined(
            f"beside a {FRACTAL_NZ} input the op needs axes, and the rank is unknown ([-2])",
            (rankless[0], "shape"),
        )
    else:
        images = [each for each in stored if len(each.shape) > 2]
        others = [each for each in images if each.format in formats.CHANNELS_FIRST]
        channels_last = [each for each in images if each.format in formats.CHANNELS_LAST]
        if not channels_last:
            return
        first = channels_last[0]
    if others:
        other = stored[others[0]]
        raise Declined(
            f"inputs must share a format, got {first.format} and {other.format}", (other, "format")
        )


def store(
    graph: Graph, stored: Sequence[Tensor], wanted: Sequence[TensorType] | None, channels_last: bool
) -> Graph:
    """The graph over the stored inputs, with a format for each output.

    `channels_last` says that the op read its first input so, and then an image that it gives is so too.
    """
    natural = [_natural_format(result, graph.inputs, stored) for result in graph.outputs]
    if channels_last and stored[0].format in formats.CHANNELS_LAST:
        rank = len(stored[0].shape)
        natural = [
            stored[0].format if len(y.shape) == rank > 2 else format
            for y, format in zip(graph.outputs, natural)
        ]
    if any(logical is not x for logical, x in zip(graph.inputs, stored)):
        in_blocks = [
            _wants_blocks(result, format, wanted[position] if wanted else None)
            for position, (result, format) in enumerate(zip(graph.outputs, natural))
        ]
        graph = fractal_nz.onto_blocks(graph, stored, in_blocks)
    return Graph(graph.inputs, graph.nodes, graph.outputs, graph.writes, natural)


def _natural_format(result: Tensor, logical: Sequence[Tensor], stored: Sequence[Tensor]) -> str:
    """The format of the first input of the result's shape that names one."""
    for each, tensor in zip(logical, stored):
        if each.shape == result.shape and tensor.format != formats.DEFAULT:
            return tensor.format
    return result.format


def _wants_blocks(result: Tensor, natural_format: str, wanted: TensorType | None) -> bool:
    if not fractal_nz.fits_blocks(result.shape):
        return False
    if wanted is None:
        return natural_format == FRACTAL_NZ
    if shapes.compatible(fractal_nz.blocked_shape(result.shape), wanted.shape):
        return wanted.shape != shapes.UNKNOWN_RANK or wanted.format == FRACTAL_NZ
    return wanted.format == FRACTAL_NZ and 1 not in shapes.at_rank(result.shape, 2)[-2:]
