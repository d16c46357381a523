"""Numbers that stand in for unknown sizes, so that a graph can be run."""

from __future__ import annotations

from expanders.expansion.call import Call
from expanders.expansion.pipeline import expand_call
from expanders.ir import shapes
from expanders.ir.graph import Graph
from expanders.ir.shapes import UNKNOWN, UNKNOWN_RANK, Shape
from expanders.support.errors import Declined, ExpanderError

_STAND_IN_SIZE = 3
_MOST_SIZES_TRIED = 8


def sized(shape: Shape, size: int = _STAND_IN_SIZE) -> Shape:
    """The shape with a stand-in for what is unknown."""
    return (2, size) if shape == UNKNOWN_RANK else tuple(size if each == UNKNOWN else each for each in shape)


def input_shapes(source: Call | Graph) -> list[Shape]:
    """The stored shapes of the inputs that are drawn for a call or a graph."""
    return [shapes.stored(sized(tensor.shape)) for tensor in source.inputs]


def with_known_sizes(call: Call) -> Call:
    """The call with one stand-in for every unknown size: the first that the op accepts."""
    if all(shapes.is_static(tensor.shape) for tensor in call.inputs):
        return call
    known = sorted({size for tensor in call.inputs for size in tensor.shape if size > 1}, reverse=True)
    for size in (_STAND_IN_SIZE, *known[:_MOST_SIZES_TRIED], 1):
        inputs = [tensor._replace(shape=sized(tensor.shape, size)) for tensor in call.inputs]
        try:
            expand_call(call._replace(inputs=inputs))
        except ExpanderError:
            continue
        return call._replace(inputs=inputs)
    raise Declined("no one size can stand in for every size that is unknown (-1)")
