"""Writes single ONNX nodes: only those that the opset has, in dtypes that run, and each of them once."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from expanders.ir import dtypes
from expanders.onnx import protos
from expanders.support.errors import Declined

# These take whatever dtype their schema lists.
_MOVING = {"Cast", "Concat", "Gather", "Identity", "Reshape", "Shape", "Slice", "Squeeze", "Transpose"}
_MOVING |= {"Unsqueeze", "And", "Or", "Not"}
# For the others, these are the dtypes that onnxruntime has kernels for. Any other is computed in a wider one.
_COMPUTED = {"float16", "float32", "float64", "int32", "int64"}
_WIDER = {
    **dict.fromkeys(("bool", "int8", "int16", "uint8", "uint16"), "int32"),
    **dict.fromkeys(("int32", "uint32"), "int64"),
    "bfloat16": "float32",
}
# Modulo 2^64 the sign makes no difference to these, and they lack an unsigned kernel.
_SIGN_BLIND = {"Equal", "Neg", "ReduceProd", "ReduceSum", "ScatterElements", "Where"}
_SCHEMA_NAMES = {"float32": "float", "float64": "double"}
# Before this, an axis cannot count from the end.
_FIRST_OPSET_WITH_AXES = 11


class Value:
    """Nodes refer to it, not to its name, so that a result can still be given the name that it must have."""

    __slots__ = ("dtype", "name")

    def __init__(self, name: str, dtype: str) -> None:
        self.name, self.dtype = name, dtype


class _Step(NamedTuple):
    op_type: str
    name: str
    inputs: Sequence[Value]
    output: Value
    attrs: dict[str, Any]


class Names:
    """Hands out names that nothing in the model has."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._uses:
            name = f"{stem}_{self._uses[stem]}"
            self._uses[stem] += 1
        self._uses[name] = 1
        return name


class Emitter:
    """Nodes for one place in a graph. What earlier nodes have computed, `known`, is not computed again."""

    def __init__(
        self,
        opset: int,
        without: frozenset[str],
        names: Names,
        prefix: str = "",
        known: ChainMap[Hashable, Value] | None = None,
    ) -> None:
        self.opset, self.without, self.names, self.prefix = opset, without, names, prefix
        self.known = (ChainMap() if known is None else known).new_child()
        self._steps: list[_Step] = []
        self._unnamed: set[Value] = set()

    def given(self, name: str, dtype: str) -> Value:
        return self.known.setdefault(name, Value(name, dtype))

    def constant(self, numbers: Any, dtype: str) -> Value:
        with np.errstate(over="ignore"):
            array = np.array(numbers).astype(dtype)
        if dtype == "bfloat16" and self.opset < 13:
            raise Declined(f"opset {self.opset} has no bfloat16")
        return self._step("Constant", (), dtype, {"value": numpy_helper.from_array(array)})

    def integers(self, numbers: Iterable[int]) -> Value:
        return self.constant(list(numbers), "int64")

    def cast(self, value: Value, dtype: str) -> Value:
        if value.dtype == dtype:
            return value
        return self.emit("Cast", value, gives=dtype, to=protos.elem_type_of(dtype))

    def emit(self, op_type: str, *inputs: Value, gives: str | None = None, **attrs: Any) -> Value:
        """A node with one result, of its data's dtype unless it `gives` another."""
        schema = protos.schema_at(op_type, self.opset)
        if op_type in self.without:
            raise Declined(f"it needs {op_type}, which is left out")
        has_axes = op_type == "Slice" or not attrs.keys().isdisjoint(("axis", "axes"))
        if schema is None or (has_axes and self.opset < _FIRST_OPSET_WITH_AXES):
            raise Declined(f"it needs {op_type}, which opset {self.opset} lacks in the form needed")
        unknown = sorted(attrs.keys() - schema.attributes.keys())
        if unknown:
            raise Declined(f"it needs the {unknown[0]} of {op_type}, which opset {self.opset} lacks")
        formal = [schema.inputs[min(at, len(schema.inputs) - 1)].type_str for at in range(len(inputs))]
        first = int(op_type == "Where")
        data = inputs[first]
        allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
        carrier = self._carrier(op_type, data.dtype, allowed[formal[first]])
        operands = [
            self.cast(value, carrier) if kind == formal[first] or op_type == "Pow" else value
            for value, kind in zip(inputs, formal)
        ]
        return self.cast(self._step(op_type, operands, gives or carrier, attrs), gives or data.dtype)

    def along(self, op_type: str, value: Value, axes: Sequence[int], **attrs: Any) -> Value:
        """An op whose axes were an attr in early opsets, and are an input in later ones."""
        schema = protos.schema_at(op_type, self.opset)
        if schema is not None and "axes" in schema.attributes:
            return self.emit(op_type, value, axes=tuple(axes), **attrs)
        return self.emit(op_type, value, self.integers(axes), **attrs)

    def _carrier(self, op_type: str, dtype: str, allowed: Sequence[str]) -> str:
        candidate: str | None = "int64" if dtype == "uint64" and op_type in _SIGN_BLIND else dtype
        while candidate:
            runs = op_type in _MOVING or candidate in _COMPUTED
            runs |= candidate == "uint64" and not op_type.startswith(("Reduce", "Arg"))
            listed = f"tensor({_SCHEMA_NAMES.get(candidate, candidate)})" in allowed
            if runs and (listed or (candidate not in dtypes.ALL and op_type == "Cast" and self.opset >= 21)):
                return candidate
            candidate = None if op_type == "Cast" else _WIDER.get(candidate)
        raise Declined(f"it needs {op_type} of {dtype}, which opset {self.opset} lacks")

    def _step(self, op_type: str, inputs: Sequence[Value], dtype: str, attrs: dict[str, Any]) -> Value:
        settings = (
            each.SerializeToString() if isinstance(each, TensorProto) else each for each in attrs.values()
        )
        key = (op_type, *inputs, *attrs, *settings)
        if key not in self.known:
            name = self.names.fresh(self.prefix + op_type)
            self.known[key] = output = Value(name, dtype)
            self._steps.append(_Step(op_type, name, inputs, output, attrs))
            self._unnamed.add(output)
        return self.known[key]

    def name(self, value: Value, name: str) -> None:
        """Makes the value go by this name, through an Identity if it has to keep another."""
        if value not in self._unnamed:
            copy = Value(name, value.dtype)
            self._steps.append(
                _Step("Identity", self.names.fresh(f"{self.prefix}Identity"), (value,), copy, {})
            )
            value = copy
        self._unnamed.discard(value)
        value.name, self.known[name] = name, value

    def finish(self) -> list[NodeProto]:
        """The nodes that the named values need. From now on, emitters that share `known` use them."""
        live = {step.output for step in self._steps} - self._unnamed
        for step in reversed(self._steps):
            if step.output in live:
                live.update(step.inputs)
        dead = self._unnamed - live
        self.known.maps[1].update(entry for entry in self.known.maps[0].items() if entry[1] not in dead)
        return [
            helper.make_node(op_type, [each.name for each in inputs], [output.name], name, **attrs)
            for op_type, name, inputs, output, attrs in self._steps
            if output in live
        ]
