"""An op called on tensors, within another: it is bound as it would be for a request."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from expanders import primitives as p
from expanders.expansion.listed import traced
from expanders.expansion.signature import OpSignature
from expanders.ir import dtypes
from expanders.ir.builder import current
from expanders.ir.node import NO_ATTRS, Attrs
from expanders.ir.tensor import Tensor
from expanders.support.errors import InvalidDefinition
from expanders.wire.request import Request


def call_within(
    signature: OpSignature,
    formula: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Attrs,
    defaults: Attrs = NO_ATTRS,
    forced_dtype: str | None = None,
) -> Any:
    builder = current()
    inputs, attrs = _bind(signature, arguments, keywords, defaults)
    floats = [each.dtype for each in inputs if isinstance(each, Tensor) and each.dtype in dtypes.FLOATS]
    outer = builder.float_dtype, builder.variables
    working = forced_dtype or ("float64" if "float64" in floats else builder.float_dtype)
    builder.variables = dict(builder.variables)
    try:
        handed = _as_they_stand(inputs, working)
        builder.float_dtype = working
        returned = traced(signature, formula, handed, attrs)
    finally:
        builder.float_dtype, builder.variables = outer
    several = isinstance(returned, (tuple, list))
    pinned = signature.output_dtypes([_source_type(each) for each in inputs], attrs)
    usual = floats[0] if floats else builder.float_dtype
    results = [
        _as_declared(result, pinned[position] if position < len(pinned) else None, working, usual)
        for position, result in enumerate(returned if several else [returned])
    ]
    return tuple(results) if several else results[0]


def _bind(
    signature: OpSignature, arguments: Sequence[Any], keywords: Attrs, defaults: Attrs
) -> tuple[list[Any], Attrs]:
    format_attrs = {name for derived in signature.derived.values() for name in derived.attrs}
    own = {name: value for name, value in keywords.items() if name not in format_attrs - {*signature.attrs}}
    try:
        given = signature.parameters.bind_partial(*arguments, **own).arguments
    except TypeError as error:
        raise InvalidDefinition(f"{signature.op} cannot be called so: {error}") from None
    inputs: list[Any] = []
    for declared in signature.inputs:
        if declared.name not in given and not declared.optional:
            raise InvalidDefinition(f"{signature.op} is missing its input {declared.name}")
        inputs += given[declared.name] if declared.variadic else [given.get(declared.name)]
    while inputs and inputs[-1] is None:
        inputs.pop()
    tensors = {position: each for position, each in enumerate(inputs) if isinstance(each, Tensor)}
    for position, tensor in tensors.items():
        signature.check_dtype(position, tensor.dtype, (tensor, "data_type"))
    stated = {**keywords, **{name: given[name] for name in signature.attrs if name in given}}
    types = [tensor.type for tensor in tensors.values()]
    lowered = {name.lower(): value for name, value in stated.items()}
    attrs = signature.bind_attrs(
        Request(signature.op, current().process, False, types, None, lowered), defaults
    )
    for name, value in stated.items():
        # In a request a null is the default, but an op's own word for every axis is None.
        is_all_axes = (
            value is None and name in signature.attrs and signature.attrs[name].annotation.holds_axes
        )
        if is_all_axes or (name not in signature.attrs and name not in format_attrs | {*signature.positions}):
            attrs[name] = value
    return inputs, attrs


def _as_they_stand(inputs: Sequence[Any], working: str) -> list[Any]:
    """Each tensor in the working type and, if an earlier op has written it, with its new value."""
    builder = current()
    sources = {each: each.source for each in inputs if isinstance(each, Tensor)}
    handed: dict[Tensor, Tensor] = {}
    for tensor, source in sources.items():
        value = builder.writes.get(source, tensor)
        value = value.astype(working) if value.dtype in dtypes.FLOATS else value
        # Two variables may hold one value, and a write must still find the right one.
        if source in builder.writes and (
            value.primitive is None or value in {*sources, *handed.values()} - {tensor}
        ):
            value = Tensor(
                value.shape, value.dtype, value.format, p.Cast, (value,), {"dst_type": value.dtype}
            )
            builder.nodes.append(value)
        if value is not source:
            builder.variables[value] = source
        handed[tensor] = value
    return [handed[each] if isinstance(each, Tensor) else each for each in inputs]


def _source_type(argument: Any) -> Any:
    return argument.source.type if isinstance(argument, Tensor) else None


def _as_declared(result: Any, declared: str | None, working: str, usual: str) -> Any:
    """A float stays unrounded for the steps that follow; its declared dtype counts if it is an output."""
    if not isinstance(result, Tensor):
        return result
    if declared and declared not in dtypes.FLOATS:
        return result.astype(declared)
    if result.dtype == working or declared:
        result = result.astype(usual)
    if declared and not result.source.is_input:
        current().declared_dtypes[result] = declared
    return result
