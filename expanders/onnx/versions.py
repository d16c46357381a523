"""One node at another opset: its attrs and inputs, moved as that version of the op wants them.

The schemas say most of it. What has one name in both versions is one thing, whether it is an attr or an
input, and an attr that only one version has must have its default. A rule below states each other change.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, Callable

from onnx import AttributeProto, helper
from onnx.defs import OpSchema

from expanders.ir import dtypes, shapes, sizes
from expanders.ir.arrays import Data
from expanders.ir.node import TensorType
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.adapting import Use
from expanders.onnx.protos import Operator
from expanders.primitives.constants import array_of
from expanders.primitives.logic import Select
from expanders.support.errors import Declined, brief

_VARIADIC = OpSchema.FormalParameterOption.Variadic
_SINGLE = OpSchema.FormalParameterOption.Single


class Arguments:
    """A node's inputs and attrs by name, on their way to `opset`. A variadic input is a list."""

    def __init__(
        self, use: Use, operands: Sequence[Tensor], results: Sequence[TensorType], opset: int
    ) -> None:
        schema = use.operator.schema
        assert schema is not None
        self.op_type, self.schema, self.opset = use.operator.op_type, schema, opset
        self.operands, self.results, self.outputs = operands, results, len(use.outputs)
        self.given: dict[str, Any] = dict(use.attrs)
        self._data = dict(zip(operands, use.values))
        formals, tensors = [each for each in schema.inputs if each.name not in use.attrs], iter(operands)
        for at, is_given in enumerate(use.inputs):
            formal, tensor = protos.formal_at(formals, at), next(tensors) if is_given else None
            if formal is not None and formal.option == _VARIADIC:
                self.given.setdefault(formal.name, []).append(tensor)
            elif tensor is not None:
                self.given[formal.name if formal else f"input {at}"] = tensor

    def value(self, name: str, default: Any = None) -> Any:
        """An attr, or a constant input as Python values. One that is left out has the node's default."""
        given = self.given.get(name, _defaults(self.schema).get(name, default))
        if not isinstance(given, Tensor):
            return given
        values = self.known(name)
        self.require(
            values is not None and all(type(each) is not sizes.Size for each in values), f"a constant {name}"
        )
        assert values is not None
        self.require(all(each is not None for each in values), f"a constant {name}")
        return values if given.shape else values[0]

    def known(self, name: str) -> tuple[Any, ...] | None:
        """The elements of an input, as far as they are known: numbers, sizes, or None."""
        given = self.given[name]
        if not isinstance(given, Tensor):
            return given if isinstance(given, tuple) else (given,)
        data = self._data.get(given)
        return tuple(data.read().reshape(-1).tolist()) if data and data.is_cheap else None

    def rank(self, tensor: Any = None) -> int:
        """Of the first input, unless another tensor is given."""
        shape = (self.operands[0] if tensor is None else tensor).shape
        self.require(shape != shapes.UNKNOWN_RANK and not any(map(sizes.is_leading, shape)), "a known rank")
        return len(shape)

    def rename(self, old: str, new: str, up: bool) -> None:
        source, destination = (old, new) if up else (new, old)
        if source in self.given:
            self.given[destination] = self.given.pop(source)

    def require(self, holds: object, what: str) -> None:
        if not holds:
            raise Declined(f"at opset {self.opset}, {self.op_type} needs {what}")


# Takes the arguments, and whether they go up to the version that made the change, or down from it.
Change = Callable[[Arguments, bool], None]
_CHANGES: dict[str, list[tuple[int, Change]]] = {}


def changed(since: int, *op_types: str) -> Callable[[Change], Change]:
    def declare(change: Change) -> Change:
        for op_type in op_types:
            _CHANGES.setdefault(op_type, []).append((since, change))
        return change

    return declare


def is_same_version(operator: Operator, opset: int) -> bool:
    own, other = operator.schema, operator._replace(opset=opset).schema
    return own is not None and other is not None and own.since_version == other.since_version


def at_opset(
    use: Use, operands: Sequence[Tensor], results: Sequence[TensorType], opset: int
) -> tuple[list[Tensor | None], dict[str, Any]]:
    """The inputs and attrs of one node that means the same at this opset, or else Declined."""
    source, schema = use.operator.schema, use.operator._replace(opset=opset).schema
    if source is None or schema is None or schema.deprecated:
        raise Declined(f"opset {opset} has no {use.operator.title}")
    arguments = Arguments(use, operands, results, opset)
    versions = source.since_version, schema.since_version
    arguments.require(max(versions) <= protos.NEWEST_OPSET or len(set(versions)) == 1, "a later gkernel")
    up = versions[0] < versions[1]
    for since, change in sorted(_CHANGES.get(source.name, ()), key=lambda pair: pair[0], reverse=not up):
        if min(versions) < since <= max(versions):
            change(arguments, up)
    if opset < 11:
        _count_axes_from_the_front(arguments)
    inputs = _inputs(arguments, schema)
    attrs = _attrs(arguments, schema)
    produced = iter(results)
    _check_types(arguments, schema, inputs, [next(produced) if each else None for each in use.outputs])
    return inputs, attrs


@cache
def _defaults_of(name: str, version: int, domain: str) -> dict[str, Any]:
    schema = Operator(domain, name, version).schema
    assert schema is not None
    return {
        name: plain(helper.get_attribute_value(attr.default_value))
        for name, attr in schema.attributes.items()
        if attr.default_value.type
    }


def _defaults(schema: OpSchema) -> dict[str, Any]:
    return _defaults_of(schema.name, schema.since_version, schema.domain)


def plain(value: Any) -> Any:
    """An attr's value as an adapter sees it."""
    if isinstance(value, list):
        return tuple(map(plain, value))
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _inputs(arguments: Arguments, schema: OpSchema) -> list[Tensor | None]:
    """Takes them out of the arguments. An input that has only been renamed is known by its position."""
    given, old = arguments.given, [each.name for each in arguments.schema.inputs]
    new = {*schema.attributes, *[each.name for each in schema.inputs]}
    inputs: list[Tensor | None] = []
    groups: dict[str, str] = {}
    for at, formal in enumerate(schema.inputs):
        is_renamed = (
            formal.name not in given and formal.name not in old and at < len(old) and old[at] not in new
        )
        value = given.pop(old[at] if is_renamed else formal.name, None)
        arguments.require(value is not None or formal.option != _SINGLE, f"the input {formal.name}")
        if not (value is None or isinstance(value, (Tensor, list))):
            dtype = groups.get(formal.type_str) or _dtype_for(value, schema, formal)
            value = array_of(value if isinstance(value, Data) else Data.of(value, dtype))
        if isinstance(value, Tensor):
            groups[formal.type_str] = value.dtype
        inputs += value if isinstance(value, list) else [value]
    while inputs and inputs[-1] is None:
        inputs.pop()
    return inputs


def _dtype_for(value: Any, schema: OpSchema, formal: OpSchema.FormalParameter) -> str:
    is_float = any(isinstance(each, float) for each in (value if isinstance(value, tuple) else (value,)))
    choices = ("float32", "int64", "bool") if is_float else ("int64", "float32", "bool")
    return next((dtype for dtype in choices if protos.allows(schema, formal, dtype)), choices[0])


def _attrs(arguments: Arguments, schema: OpSchema) -> dict[str, Any]:
    old_defaults, defaults = _defaults(arguments.schema), _defaults(schema)
    attrs = {}
    for name in arguments.given:
        if name in schema.attributes:
            attrs[name] = _as_attr(arguments.value(name), schema.attributes[name].type)
        elif isinstance(arguments.given[name], (Tensor, list)):
            raise Declined(f"at opset {arguments.opset}, {schema.name} has no input {name}")
        elif name not in old_defaults or arguments.given[name] != old_defaults[name]:
            shown = brief(arguments.given[name])
            raise Declined(f"at opset {arguments.opset}, {schema.name} has no {name}={shown}")
    for name, declared in schema.attributes.items():
        if name not in attrs and name in old_defaults and old_defaults[name] != defaults.get(name):
            attrs[name] = old_defaults[name]
        is_graph = declared.type == OpSchema.AttrType.GRAPH
        arguments.require(name in attrs or is_graph or not declared.required, f"the attr {name}")
    for name, value in attrs.items():
        for each in value if isinstance(value, tuple) else (value,):
            if isinstance(each, sizes.Size):
                raise sizes.UnknownSize(each, f"at opset {arguments.opset}, the attr {name} of {schema.name}")
    return attrs


def _as_attr(value: Any, kind: Any) -> Any:
    is_list = int(kind) in (AttributeProto.INTS, AttributeProto.FLOATS, AttributeProto.STRINGS)
    if isinstance(value, tuple):
        return value[0] if len(value) == 1 and not is_list else value
    return (value,) if is_list else value


def _check_types(
    arguments: Arguments, schema: OpSchema, inputs: Sequence[Any], outputs: Sequence[Any]
) -> None:
    groups: dict[str, str] = {}
    for formals, tensors in ((schema.inputs, inputs), (schema.outputs, outputs)):
        for at, tensor in enumerate(tensors):
            if tensor is None or not tensor.dtype:
                continue
            formal = protos.formal_at(formals, at)
            arguments.require(formal is not None, "fewer outputs")
            assert formal is not None
            usual = (
                groups.setdefault(formal.type_str, tensor.dtype) if formal.is_homogeneous else tensor.dtype
            )
            if usual != tensor.dtype or not protos.allows(schema, formal, tensor.dtype):
                raise Declined(
                    f"at opset {arguments.opset}, {schema.name} has no {formal.name} of {tensor.dtype}"
                )


def _count_axes_from_the_front(arguments: Arguments) -> None:
    for name in {"axis", "axes"}.intersection(arguments.given):
        value = arguments.value(name)
        axes = value if isinstance(value, tuple) else (value,)
        if min(axes, default=0) < 0:
            rank = arguments.rank() + len(axes) * (arguments.op_type == "Unsqueeze")
            arguments.given[name] = tuple(axis % rank for axis in axes)


@changed(8, "Max", "Min", "Sum", "Mean")
def _broadcasting(a: Arguments, up: bool) -> None:
    a.require(up or all(shapes.same(x.shape, a.operands[0].shape) for x in a.operands), "inputs of one shape")


@changed(9, "Scan")
def _no_batch_axis(a: Arguments, up: bool) -> None:
    a.require(False, "another body")


@changed(10, "Dropout")
def _mask_of_bools(a: Arguments, up: bool) -> None:
    a.require(len(a.results) == 1, "no mask")


@changed(10, "Slice")
def _steps(a: Arguments, up: bool) -> None:
    if not up:
        a.require(set(a.value("steps", ())) <= {1}, "steps of 1")
        a.given.pop("steps", None)


@changed(10, "TopK")
def _k_as_an_input(a: Arguments, up: bool) -> None:
    a.rename("k", "K", up)
    if up:
        a.given["K"] = (a.given["K"],)


@changed(11, "Pad")
def _value_as_an_input(a: Arguments, up: bool) -> None:
    a.rename("value", "constant_value", up)


@changed(12, "Dropout")
def _training_as_an_input(a: Arguments, up: bool) -> None:
    """Before, a model could only ask for inference, where neither the ratio nor the seed matters."""
    if not up:
        a.require(not a.value("training_mode", False), "inference")
        for name in ("training_mode", "ratio", "seed"):
            a.given.pop(name, None)


@changed(13, "Softmax", "LogSoftmax", "Hardmax")
def _one_axis(a: Arguments, up: bool) -> None:
    """Before, the axis and all that follow it counted as one."""
    axis = a.value("axis")
    if axis != -1:
        later = a.operands[0].shape[axis % max(a.rank(), 1) + 1 :]
        a.require(all(sizes.same(size, 1) for size in later), "the last axis")
    a.given["axis"] = axis


@changed(13, "Unsqueeze")
def _axes_in_order(a: Arguments, up: bool) -> None:
    """Their order never mattered, but some runtimes insert the older version's axes one by one."""
    if not up and isinstance(axes := a.value("axes"), tuple) and min(axes, default=0) >= 0:
        a.given["axes"] = tuple(sorted(axes))


@changed(14, "BatchNormalization")
def _training_as_an_attr(a: Arguments, up: bool) -> None:
    """Before, a node with further outputs was in training, and had two more of them."""
    a.require(a.outputs == 1, "one output")


@changed(14, "Reshape")
def _zero_as_a_size(a: Arguments, up: bool) -> None:
    """Before, a 0 copied the input's size. A -1 comes out as 0 beside sizes that are not."""
    if up or not a.given.pop("allowzero", 0):
        return
    old, new = a.operands[0].shape, a.known("shape") or (None,)
    a.require(not any(sizes.same(size, 0) for size in new), "no size of 0")
    if (shapes.is_static(old) and all(old)) or any(sizes.same(size, -1) for size in new):
        return
    if not all(
        size is not None and (sizes.surely_less(0, size) or shapes.same((size,), old[at : at + 1]))
        for at, size in enumerate(new)
    ):
        shape = a.given["shape"]
        a.require(isinstance(shape, Tensor), "no size that may be 0")
        a.given["shape"] = Select(shape == 0, -1, shape)


@changed(18, "ScatterElements", "ScatterND")
def _extremes(a: Arguments, up: bool) -> None:
    a.require(a.value("reduction") not in ("max", "min"), "a reduction other than max and min")


@changed(18, "Split")
def _count_of_parts(a: Arguments, up: bool) -> None:
    """Before, the parts had to be equal."""
    if up and "split" not in a.given:
        a.given["num_outputs"] = len(a.results)
    elif not up and a.given.pop("num_outputs", None):
        a.rank()
        parts = tuple(each.shape[a.value("axis")] for each in a.results)
        if not all(sizes.same(each, parts[0]) for each in parts):
            a.given["split"] = parts


@changed(18, "Pad")
def _axes_to_pad(a: Arguments, up: bool) -> None:
    if not up and "axes" in a.given:
        axes, widths, rank = a.value("axes"), a.known("pads") or (None,), a.rank()
        a.require(all(each is not None for each in widths), "constant pads")
        pads = [0] * 2 * rank
        for at, axis in enumerate(axes):
            pads[axis % rank], pads[axis % rank + rank] = widths[at], widths[at + len(axes)]
        a.given["pads"] = tuple(pads)
        del a.given["axes"]


@changed(19, "Pad")
def _wrapping(a: Arguments, up: bool) -> None:
    a.require(a.value("mode") != "wrap", "a mode other than wrap")


@changed(
    18,
    *(
        f"Reduce{each}"
        for each in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare"]
    ),
)
@changed(13, "ReduceSum")
def _axes_as_an_input(a: Arguments, up: bool) -> None:
    if "axes" in a.given and not up and a.value("axes"):
        a.given.pop("noop_with_empty_axes", None)
    elif not up:
        a.given.pop("axes", None)


@changed(19, "Cast", "CastLike")
def _saturation(a: Arguments, up: bool) -> None:
    """It is about 8-bit floats alone."""
    if not a.results[0].dtype.startswith("float8"):
        a.given.pop("saturate", None)


@changed(21, "GroupNormalization")
def _scale_for_each_channel(a: Arguments, up: bool) -> None:
    """Before, there was one for each group."""
    a.rank()
    a.require(sizes.same(a.operands[0].shape[1], a.value("num_groups")), "one channel in each group")


@changed(24, "Cast", "CastLike")
def _saturated_infinity(a: Arguments, up: bool) -> None:
    """Before, it became NaN in the types that have no infinity and no negative zero."""
    dtype = a.results[0].dtype
    a.require(not (dtype.endswith("fnuz") and a.value("saturate", 1)), f"saturate=0 for {dtype}")
    if "e8m0" not in dtype:
        a.given.pop("round_mode", None)


@changed(27, "Range")
def _stash_type(a: Arguments, up: bool) -> None:
    """It is about 16-bit floats alone, which earlier versions lack."""
    a.given.pop("stash_type", None)


@changed(28, "Mod")
def _floored_floats(a: Arguments, up: bool) -> None:
    a.require(a.value("fmod") or a.operands[0].dtype not in dtypes.FLOATS, "fmod=1 for floats")


@changed(13, "MeanVarianceNormalization")
def _stated_axes(a: Arguments, up: bool) -> None:
    """onnx.checker cannot infer the older function bodies with the default left out."""
    a.given["axes"] = a.value("axes")


@changed(29, "MeanVarianceNormalization")
def _centred_variance(a: Arguments, up: bool) -> None:
    """Before, it was a difference of squares, which cancels, and onnxruntime adds no epsilon to it."""
    a.require(up, "a less accurate variance")


@changed(29, "Gemm")
def _any_rank(a: Arguments, up: bool) -> None:
    """Also, 0 times an infinite C may have been NaN before."""
    if not up:
        a.require(a.rank() == 2, "matrices")
        if a.value("beta") == 0:
            a.given.pop("C", None)


@changed(29, "ScatterElements", "ScatterND")
def _means(a: Arguments, up: bool) -> None:
    a.require(a.value("reduction") != "mean", "a reduction other than mean")


@changed(29, "ScatterND")
def _empty_tuples(a: Arguments, up: bool) -> None:
    a.require(not shapes.same(a.operands[1].shape[-1:], (0,)), "an index in each tuple")


def _first_kernel(since: int, op_type: str, dtype: str) -> None:
    """Earlier versions allow the dtype too, but onnxruntime could not load the model."""
    changed(since, op_type)(
        lambda a, up: a.require(up or a.operands[0].dtype != dtype, f"another type than {dtype}")
    )


_first_kernel(12, "Clip", "float64")
_first_kernel(20, "GridSample", "float64")
_first_kernel(20, "IsNaN", "bfloat16")
_first_kernel(21, "Pad", "bfloat16")
