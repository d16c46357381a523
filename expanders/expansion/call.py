"""Call: an op with everything that a request says of it, checked against the op's signature."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from expanders.expansion.cell import Cell
from expanders.ir.node import Attrs, TensorType
from expanders.wire.request import Request


class Call(NamedTuple):
    cell: Cell
    inputs: Sequence[TensorType]
    attrs: Attrs
    # The contract that `output_desc` states, if the request has one.
    outputs: Sequence[TensorType] | None
    # The float type to compute in, if one is forced.
    precision: str | None


def bind(cell: Cell, request: Request, precision: str | None) -> Call:
    signature = cell.signature
    signature.check_inputs(request.inputs)
    attrs = signature.bind_attrs(request, cell.attrs)
    return Call(cell, request.inputs, attrs, request.outputs, precision or cell.forced_dtype)
