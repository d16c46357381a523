"""Call: an op with everything that a request says of it, checked against the op's signature."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from expanders.cell import Cell
from expanders.errors import Declined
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
    _refuse_empty(request.inputs)
    return Call(
        cell, request.inputs, attrs, request.outputs, precision or cell.get_mixed_precision_type().value
    )


def _refuse_empty(inputs: Sequence[TensorType]) -> None:
    for position, tensor in enumerate(inputs):
        if 0 in tensor.shape:
            raise Declined(
                f"a tensor must have elements, got shape {list(tensor.shape)}",
                ("input_desc", position, "shape"),
            )
