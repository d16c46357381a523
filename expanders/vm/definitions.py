"""An op's definition and its domain in NumPy, and a fused node, which the interpreter runs as its definition.

A definition takes logical arrays. A graph stores a scalar as [1], and FRACTAL_NZ in blocks.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import numpy as np

from expanders.expansion import catalogue, fused, tracing
from expanders.expansion.call import Call
from expanders.expansion.op import Op
from expanders.expansion.request_source import graph_of_request
from expanders.ir import shapes
from expanders.ir.arrays import Array, Outcome, widest
from expanders.ir.node import Node, TensorType
from expanders.ir.primitive import Primitive
from expanders.ir.registry import domain_registry, vm_impl_registry
from expanders.ir.shapes import Shape
from expanders.ops.defining import definition_key
from expanders.passes import fractal_nz
from expanders.support.errors import Declined, ExpanderError, InvalidDefinition, InvalidGraph, explain
from expanders.targets.target import Target

_REFUSES_NOTHING = Target("the interpreter", ())


class NoDefinition(Declined):
    """A plugin's op that has registered nothing to be verified by."""


def require_definition(cell: Op) -> Callable[[Primitive], Callable[..., Any]]:
    """Its factory, which takes a primitive that carries the op's attrs."""
    name = cell.name
    if catalogue.is_builtin(cell):
        factory = vm_impl_registry.get(definition_key(name))
    else:
        # What is built in under this name, op or primitive, is not what the plugin means.
        namesake = Primitive.named(name)
        factory = vm_impl_registry.get_override(f"op:{name}") or vm_impl_registry.get_override(namesake)
        if factory is None and not namesake.is_builtin and namesake.own_compute:
            return lambda primitive: primitive.compute
    if factory is None:
        raise NoDefinition(
            f"{name} has no definition: register one with @vm_impl_registry.register({name!r})"
        )
    return factory


def is_absolute_near_zero(cell: Op) -> bool:
    return bool(getattr(require_definition(cell), "absolute_near_zero", False))


def is_moderate_in_float16(cell: Op) -> bool:
    return bool(getattr(require_definition(cell), "moderate_in_float16", False))


def evaluate(call: Call, inputs: Sequence[Array]) -> Outcome:
    """An output that the op leaves without a meaning is None."""
    factory, primitive = require_definition(call.cell), Primitive.named(call.cell.name).with_attrs(call.attrs)
    result = _apply(lambda *arrays: factory(primitive)(*arrays), inputs, f"definition of {call.cell.name}")
    if not isinstance(result, Outcome):
        result = Outcome(result if isinstance(result, (tuple, list)) else (result,), {})
    return Outcome(
        [None if output is None else widest(output) for output in result.outputs],
        {position: widest(value) for position, value in result.writes.items()},
    )


def into_domain(call: Call, inputs: Sequence[Array]) -> list[Array]:
    name = call.cell.name
    mapping = (domain_registry.get if catalogue.is_builtin(call.cell) else domain_registry.get_override)(name)
    if mapping is None:
        return list(inputs)

    def mapped(*arrays: Array) -> list[Array]:
        result = mapping(*arrays, **call.attrs)
        results = result if isinstance(result, (tuple, list)) else (result,)
        return [np.reshape(results[position], old.shape) for position, old in enumerate(inputs)]

    return list(_apply(mapped, inputs, f"domain of {name}"))


def _apply(function: Callable[..., Any], inputs: Sequence[Array], description: str) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*[np.array(widest(array)) for array in inputs])
    except (ExpanderError, MemoryError):
        raise
    except Exception as error:
        # An axis attr may name the one axis that a scalar has on the wire, and in NumPy it has none.
        if any(array.ndim == 0 for array in inputs):
            return _apply(function, [np.atleast_1d(array) for array in inputs], description)
        raise InvalidDefinition(f"the {description} failed: {explain(error)}") from error


def logical_shape(tensor: TensorType) -> Shape:
    return fractal_nz.logical_shape(tensor.shape) if fractal_nz.is_blocked(tensor) else tensor.shape


def logical_inputs(call: Call, arrays: Sequence[Array]) -> list[Array]:
    return [
        (np.moveaxis(x, -4, -2) if fractal_nz.is_blocked(tensor) else x).reshape(logical_shape(tensor))
        for x, tensor in zip(arrays, call.inputs)
    ]


def stored(logical: Array, shape: Shape, label: str = "a tensor") -> Array:
    shape = shapes.stored(shape)
    if shapes.stored(logical.shape) == shape:
        return logical.reshape(shape)
    if not (fractal_nz.fits_blocks(logical.shape) and fractal_nz.blocked_shape(logical.shape) == shape):
        raise InvalidGraph(f"{label} has shape {list(shape)}, and the definition gives {list(logical.shape)}")
    *batch, column_blocks, row_blocks, rows, columns = shape
    return np.moveaxis(logical.reshape(*batch, row_blocks, rows, column_blocks, columns), -2, -4)


class FusedStep:
    """The node bound to operands of these shapes. Its op's expansion knows the results' shapes."""

    def __init__(self, node: Node, cell: Op, operand_shapes: Sequence[Shape], process: str) -> None:
        request = fused.request_of(node, cell, operand_shapes, process)
        self.call: Call
        self.call, body = graph_of_request(cell, request, None, _REFUSES_NOTHING, tracing.expand_call)
        self.shapes = [shapes.stored(output.shape) for output in body.outputs]
        self.written = [position for position, each in enumerate(body.inputs) if each in body.writes]
        self.only_moves_data = all(each.primitive.only_moves_data for each in body.nodes)

    def __call__(self, *operands: Array) -> Outcome:
        """A result without a meaning is NaN, so that whatever uses it shows."""
        outputs, writes = evaluate(self.call, logical_inputs(self.call, operands))
        return Outcome(
            [
                np.full(shape, np.nan) if value is None else stored(value, shape, "a result")
                for value, shape in zip(outputs, self.shapes)
            ],
            {position: stored(value, operands[position].shape) for position, value in writes.items()},
        )
