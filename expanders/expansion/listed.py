"""An op within another stays one node where the target lists it.

Its steps are traced all the same, so that it is differentiated as on any other target. The node takes their
place once tracing is over, and the steps that nothing else needs are dropped.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from expanders import primitives as p
from expanders.expansion.signature import OpSignature
from expanders.ir.builder import Builder, current
from expanders.ir.graph import built
from expanders.ir.node import Attrs
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.ir.whole import WholeOp
from expanders.support.errors import ExpanderError
from expanders.wire.request import Request


def traced(signature: OpSignature, formula: Callable[..., Any], inputs: Sequence[Any], attrs: Attrs) -> Any:
    """What the op's formula returns, within the graph being built."""
    builder = current()
    listed = builder.listed
    if signature.op not in listed:
        return formula(*inputs, **attrs)
    # An op is not made of itself.
    builder.listed = listed - {signature.op}
    try:
        returned = formula(*inputs, **attrs)
        _keep_whole(signature, formula, inputs, attrs, _as_list(returned))
    finally:
        builder.listed = listed
    return returned


def _as_list(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, (tuple, list)) else [returned]


def _keep_whole(
    signature: OpSignature,
    formula: Callable[..., Any],
    inputs: Sequence[Any],
    attrs: Attrs,
    results: Sequence[Any],
) -> None:
    """Adds the node that is to stand for `results`, if one node can say all that this call says."""
    builder = current()
    # A target that lists Tanh or Conv2D means the primitive, and a constant operand reads as an attr.
    if signature.op in BUILT_IN or not all(
        isinstance(each, Tensor) and not each.is_constant for each in (*inputs, *results)
    ):
        return
    on_wire = _attrs_on_wire(signature, inputs, attrs)
    if on_wire is None or builder.writes:
        return
    parameters = [Tensor(each.shape, each.dtype, each.format) for each in inputs]
    with Builder(builder.float_dtype, builder.process, builder.sees_storage, builder.listed) as inner:
        returned = formula(*parameters, **attrs)
    body = built(inner, parameters, substituted(inner, _as_list(returned)))
    op = WholeOp(signature.op, body)
    if op.is_repeatable and [each.type for each in results] == body.output_types:
        builder.stands_for[op.node(inputs, on_wire)] = results


def _attrs_on_wire(signature: OpSignature, inputs: Sequence[Tensor], attrs: Attrs) -> Attrs | None:
    """The node's attrs; None if whoever reads the node would bind others, as where a format sets one."""
    on_wire = {}
    for name, attr in signature.attrs.items():
        if attrs[name] is not None:
            on_wire[name] = attrs[name]
        elif attr.annotation.holds_axes and attr.default is not None:
            on_wire[name] = ()
    lowered = {name.lower(): value for name, value in on_wire.items()}
    request = Request(signature.op, current().process, True, [each.type for each in inputs], None, lowered)
    try:
        bound = signature.bind_attrs(request, {})
    except ExpanderError:
        return None
    is_read_back = all(
        name in bound and bound[name] == value
        for name, value in attrs.items()
        if name not in signature.attrs or value is None or signature.attrs[name].annotation.envelope_only
    )
    return on_wire if is_read_back else None


def substituted(builder: Builder, results: Sequence[Tensor]) -> list[Tensor]:
    """Has every later step, write and result use a whole op's results in place of the traced ones."""
    became: dict[Tensor, Tensor] = {}
    for node in builder.nodes:
        node.operands = tuple([became.get(each, each) for each in node.operands])
        for result, whole in zip(builder.stands_for.get(node, ()), node.results):
            # An op may hand one of its inputs on.
            if result not in set(node.operands):
                became[result] = whole
    builder.writes.update({target: became.get(value, value) for target, value in builder.writes.items()})
    return [became.get(each, each) for each in results]


@p.StridedSlice.lowering(exact=True)
def as_slice(x: Tensor, *, begin: Sequence[int], end: Sequence[int], strides: Sequence[int]) -> Tensor | None:
    if "Slice" not in current().listed or set(strides) != {1}:
        return None
    parameter = Tensor(x.shape, x.dtype, x.format)
    with Builder() as inner:
        part = p.StridedSlice(parameter, begin=begin, end=end, strides=strides)
    starts = [*begin, *[0] * (len(x.shape) - len(begin))]
    starts = [at + size if type(at) is int and at < 0 else at for at, size in zip(starts, x.shape)]
    if not all(type(each) is int and each >= 0 for each in starts):
        return None
    # A size of -1 runs to the end.
    size = [count if type(count) is int else -1 for count in part.shape]
    if any(count < 0 and part.shape[at] != x.shape[at] - starts[at] for at, count in enumerate(size)):
        return None
    whole = WholeOp("Slice", built(inner, [parameter], [part]))
    return whole.node([x], {"begin": tuple(starts), "size": tuple(size)})
