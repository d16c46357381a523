"""Call: an op with everything that a request says of it, checked against the op's signature."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from expanders.expansion.op import Op
from expanders.expansion.signature import OpSignature
from expanders.ir import dtypes
from expanders.ir.node import Attrs, Node, TensorType
from expanders.support.errors import ExpanderError, InvalidRequest, brief
from expanders.targets.target import Target
from expanders.wire.request import Request


class Call(NamedTuple):
    cell: Op
    inputs: Sequence[TensorType]
    attrs: Attrs
    # The contract that `output_desc` states, if the request has one.
    outputs: Sequence[TensorType] | None
    # The float type to compute in, if one is forced.
    precision: str | None
    process: str = ""
    # The constant inputs that were attrs. A reply lists them after the others, unused.
    attr_inputs: Sequence[TensorType] = ()
    # The names that the target lists. An op among them that this one uses stays whole.
    listed: frozenset[str] = frozenset()


def bind(cell: Op, request: Request, precision: str | None, listed: frozenset[str] = frozenset()) -> Call:
    signature = cell.signature
    attr_inputs: Sequence[TensorType] = ()
    if request.constants:
        given, request = request.inputs, with_constants_as_attrs(signature, request)
        attr_inputs = given[len(request.inputs) :]
    signature.check_inputs(request.inputs)
    attrs, forced = signature.bind_attrs(request, cell.attrs), precision or cell.forced_dtype
    signature.check_other_attrs(request, attrs)
    return Call(cell, request.inputs, attrs, request.outputs, forced, request.process, attr_inputs, listed)


def forced_precision(asked: str | None, target: Target, tensors: Iterable[Node | TensorType]) -> str | None:
    """What the user asked for, or else the target's only float type, unless that would narrow a tensor."""
    if asked or target.float_dtype is None:
        return asked
    return target.float_dtype if {x.dtype for x in tensors} & dtypes.INEXACT <= {target.float_dtype} else None


def with_constants_as_attrs(signature: OpSignature, request: Request) -> Request:
    """MindSpore 2.x sends attrs as constant inputs after the tensors, in the signature's order."""
    names = [
        *signature.attrs,
        *[derived.attrs[-1] for derived in signature.derived.values() if derived.attrs],
    ]
    count = len(request.inputs)
    first = max(count - len(request.constants), signature.fewest_inputs, count - len(names))
    values = list(request.constants[len(request.constants) - count + first :]) if first < count else []
    while values and _is_a_tensor(signature, request, first, names[0], values[0]):
        first, values = first + 1, values[1:]
    attrs = dict(request.attrs)
    for name, value in zip(names, values):
        value = _as_attr(signature, name, value)
        earlier = attrs.get(name.lower())
        if earlier is not None and name in signature.attrs:
            attr = signature.attrs[name]
            if attr.converted(earlier) != attr.converted(value):
                raise InvalidRequest(
                    f"{name} must have one value, got {brief(earlier)} and {brief(value)}", name
                )
        attrs[name.lower()] = value
    return request._replace(inputs=request.inputs[:first], attrs=attrs, constants=())


def _is_a_tensor(signature: OpSignature, request: Request, position: int, attr: str, value: Any) -> bool:
    """Whether a constant that stands where an optional input may stand is that input, not the first attr."""
    if position >= len(signature.inputs) and not signature.variadic:
        return False
    dtype = request.inputs[position].dtype
    if dtype not in signature.input_at(position).annotation.dtypes:
        return False
    if signature.variadic and dtype != request.inputs[0].dtype:
        return False
    if dtype in dtypes.FLOATS or attr.lower() in request.attrs or attr not in signature.attrs:
        return True
    try:
        signature.attrs[attr].converted(value)
    except ExpanderError:
        return True
    return False


def _as_attr(signature: OpSignature, name: str, value: Any) -> Any:
    """A tensor of one element may be written as a list, and a bool as 0 or 1."""
    takes = signature.attrs[name].annotation.schema.get("type") if name in signature.attrs else None
    if isinstance(value, (list, tuple)) and len(value) == 1 and not isinstance(takes, list):
        (value,) = value
    return bool(value) if takes == "boolean" and value in (0, 1) else value
