"""Arrays as a definition takes them, and as a graph stores them: a scalar as [1], FRACTAL_NZ in blocks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from expanders.expansion.call import Call
from expanders.ir import shapes
from expanders.ir.arrays import Array
from expanders.ir.node import TensorType
from expanders.ir.shapes import Shape
from expanders.passes import fractal_nz
from expanders.support.errors import InvalidGraph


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
