"""Numbers that stand in for unknown sizes, so that a graph can be run.

Sizes that the op takes to be equal get one number. The others differ, so that a mix-up shows.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any, Callable

from expanders.expansion import fused
from expanders.expansion.call import Call, bind
from expanders.expansion.tracing import expand_call
from expanders.ir import shapes, sizes
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Undeclared
from expanders.ir.shapes import UNKNOWN, UNKNOWN_RANK, Shape
from expanders.support.errors import Declined, ExpanderError

_STAND_IN_SIZE = 3
# What the sizes that nothing settles are given, in turn, until the op accepts them.
_FREE_SIZES = ((3, 5, 2, 4), (_STAND_IN_SIZE,), (4,), (16,), (48,), (1,))
_MOST_SIZES_TRIED = 8


def sized(shape: Shape, size: int = _STAND_IN_SIZE) -> Shape:
    """The shape with one stand-in for whatever is unknown."""
    return (2, size) if shape == UNKNOWN_RANK else tuple(size if each == UNKNOWN else each for each in shape)


def input_shapes(source: Call | Graph) -> list[Shape]:
    """The stored shapes of the inputs that are drawn for a call or a graph."""
    if isinstance(source, Call):
        return [shapes.stored(sized(tensor.shape)) for tensor in (*source.inputs, *source.attr_inputs)]
    given = [node.shape for node in source.inputs]
    if all(map(shapes.is_static, given)):
        return given
    return _solved(given, lambda tried: _infer_through(source, tried)) or list(map(sized, given))


def with_known_sizes(call: Call) -> Call:
    if all(shapes.is_static(tensor.shape) for tensor in call.inputs):
        return call

    def with_shapes(tried: Sequence[Shape]) -> Call:
        return call._replace(inputs=[each._replace(shape=shape) for each, shape in zip(call.inputs, tried)])

    def trace(tried: Sequence[Shape]) -> None:
        expand_call(with_shapes(tried))

    found = _solved([shapes.named(tensor.shape) for tensor in call.inputs], trace)
    if found is None:
        raise Declined("no numbers were found that can stand in for the sizes that are unknown (-1)")
    return with_shapes(found)


def _solved(given: Sequence[Shape], trace: Callable[[Sequence[Shape]], None]) -> list[Shape] | None:
    """`trace` asks of the shapes all that the op does, and raises if they do not fit."""
    ranked = [shape for shape in given if shape != UNKNOWN_RANK]
    for shape_of_any_rank in ((2, _STAND_IN_SIZE), *sorted(ranked, key=len)[-1:]):
        named = [shape_of_any_rank if shape == UNKNOWN_RANK else shape for shape in given]
        with sizes.assumptions() as equations, suppress(ExpanderError):
            trace(named)
        for values in _solutions(named, equations):
            tried = [tuple(sizes.evaluate(size, values.__getitem__) for size in shape) for shape in named]
            with suppress(ExpanderError):
                trace(tried)
                return tried
    return None


def _solutions(named: Sequence[Shape], equations: Sequence[tuple[Any, Any]]) -> Iterator[dict[str, Any]]:
    system = Equations(named, equations)
    known = sorted(
        {size for shape in named for size in shape if type(size) is int and size > 1}, reverse=True
    )
    for choices in (*_FREE_SIZES[:2], *[(size,) for size in known[:_MOST_SIZES_TRIED]], *_FREE_SIZES[2:]):
        numbers = system.numbers(dict(zip(system.free, cycle(choices))))
        if all(number > 0 for number in numbers.values()):
            yield numbers


class Equations:
    """Pairs of sizes that are equal, solved for as many of the names in some shapes as they settle."""

    def __init__(self, named: Sequence[Shape], pairs: Sequence[tuple[Any, Any]]) -> None:
        every_size: list[Any] = [size for shape in named for size in shape]
        self._unknowns = unknowns = {size.name: size for size in every_size if isinstance(size, sizes.Size)}
        # A name that is no input's comes from a declared result, which follows whatever the inputs are.
        self._pairs = [
            pair
            for pair in {(sizes.key(a), sizes.key(b)): (a, b) for a, b in pairs}.values()
            if all(each.names() <= unknowns.keys() for each in pair if isinstance(each, sizes.Size))
        ]
        self._solved: dict[str, Any] = {}
        for a, b in self._pairs:
            self._solved.update(_isolated(self._value(a - b, unknowns), unknowns))
        self.free = [name for name in unknowns if name not in self._solved]

    def _value(self, size: Any, free: Mapping[str, Any]) -> Any:
        solved = self._solved
        return sizes.evaluate(
            size, lambda name: self._value(solved[name], free) if name in solved else free[name]
        )

    def numbers(self, free: Mapping[str, int]) -> dict[str, Any]:
        """Every name's number, given those of the free ones."""
        return {name: self._value(size, free) for name, size in self._unknowns.items()}

    def hold(self, numbers: Mapping[str, int]) -> bool:
        """Whether each pair is equal, or broadcasts."""
        values = ([sizes.evaluate(each, numbers.__getitem__) for each in pair] for pair in self._pairs)
        return all(a == b or 1 in (a, b) for a, b in values)


def _isolated(zero: Any, unknowns: dict[str, Any]) -> dict[str, Any]:
    """One name's value from `zero` = 0, where the name stands in a term of its own and in no other."""
    for atoms, factor in zero.terms.items() if isinstance(zero, sizes.Size) else ():
        if len(atoms) == 1 and atoms[0] in unknowns:
            rest = factor * unknowns[atoms[0]] - zero
            is_alone = not (isinstance(rest, sizes.Size) and atoms[0] in rest.names())
            if is_alone and sizes.same(rest % factor, 0):
                return {atoms[0]: rest // factor}
    return {}


def _infer_through(graph: Graph, tried: Sequence[Shape]) -> None:
    found = dict(zip(graph.inputs, tried))
    for node in graph.nodes:
        operand_shapes = [found.get(each, each.shape) for each in node.operands]
        if cell := fused.op_of(node):
            request = fused.request_of(node, cell, operand_shapes, "")
            inferred = [each.shape for each in expand_call(bind(cell, request, None)).outputs]
        elif isinstance(node.primitive, Undeclared):
            continue
        else:
            operands = [Node(shape, x.dtype, x.format) for shape, x in zip(operand_shapes, node.operands)]
            inferred = [node.primitive.infer(operands, node.attrs)[0]]
        for result, shape in zip(node.results, inferred):
            if not shapes.compatible(shape, result.shape):
                raise Declined("the sizes do not fit")
            found[result] = shapes.stored(shape)
