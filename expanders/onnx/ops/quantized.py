"""Linear quantization: between floats and integers, by a scale and a zero point."""

from typing import Annotated, Any, Callable, Optional, Union

import numpy as np

from expanders import primitives as p
from expanders.expansion.annotations import Derived
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.arrays import Data
from expanders.ir.builder import current
from expanders.onnx import protos
from expanders.onnx.adapting import AS_COMPUTED, adapter, type_rule
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Convert, Switch, converted, part, shaped, standard, trailing
from expanders.onnx.versions import Arguments, changed
from expanders.ops import Count, Declined, Tensor, concat, full, iota, maximum, minimum, where

# The scale's dtype as the model has it, before it is widened.
ScaleDType = Annotated[str, Derived(lambda use: use.types[1].dtype)]

_RANGES = {f"uint{bits}": (0, 2**bits - 1) for bits in (2, 4, 8, 16)}
_RANGES |= {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (2, 4, 8, 16)}


def is_single(scale: Tensor) -> bool:
    return all(sizes.same(size, 1) for size in scale.shape)


def in_groups(
    formula: Callable[..., Tensor], x: Tensor, parameters: list[Tensor], axis: int, block_size: int
) -> Tensor:
    """The formula of x and the parameters, of which there is one for the tensor, each slice or each block."""
    if parameters[0].shape == shapes.UNKNOWN_RANK:
        raise Declined("the rank of its scale is unknown")
    if is_single(parameters[0]):
        return formula(x, *[each.reshape(()) for each in parameters])
    if not block_size:
        x = trailing(x, axis)
        units = [1] * (x.rank - 1 - x.axis(axis)) if x.rank > 1 else []
        spread = [shaped(each, None).reshape((-1, *units)) for each in parameters]
        return shaped(formula(x, *spread), *x.shape)
    x = shaped(x, *[None] * parameters[0].rank)
    axis = x.axis(axis)
    size = x.shape[axis]
    per_block = shapes.with_size(x.shape, axis, [(size + block_size - 1) // block_size])
    parameters = [shaped(each, *per_block) for each in parameters]
    if isinstance(size, sizes.Size):
        blocks = p.Div(iota(size, "int64"), block_size)
        return formula(x, *[p.Gather(each, blocks, axis=axis) for each in parameters])

    def run_of(first: int, count: int, length: int) -> Tensor:
        """Each parameter is broadcast, since a copy for every element would not be folded."""
        piece = part(x, axis, first * block_size, first * block_size + count * length)
        own = [part(each, axis, first, first + count) for each in parameters]
        return formula(
            piece.reshape(shapes.with_size(x.shape, axis, [count, length])),
            *[each.reshape(shapes.with_size(x.shape, axis, [count, 1])) for each in own],
        ).reshape(piece.shape)

    whole, rest = divmod(size, block_size)
    runs = [(0, whole, block_size)] * bool(whole or not rest) + [(whole, 1, rest)] * bool(rest)
    return concat([run_of(*each) for each in runs], axis)


def _check_range(dtype: str) -> None:
    if current().float_dtype == "float16" and dtype in dtypes.INTEGERS - {"int8", "uint8"}:
        raise Declined(f"it would compute in float16, which cannot hold every {dtype}")


def as_floats(x: Tensor) -> Tensor:
    _check_range(x.dtype)
    return converted(x, current().float_dtype)


def _quantized_dtype(zero_point: Optional[Tensor], output_dtype: int) -> str:
    dtype = protos.dtype_name(output_dtype) if output_dtype else "uint8"
    if zero_point is not None and output_dtype and zero_point.dtype != dtype:
        raise Declined(f"output_dtype is {dtype}, but the zero point is {zero_point.dtype}")
    return dtype if zero_point is None else zero_point.dtype


@adapter("QuantizeLinear", folds=False)
def quantize_linear(
    x: Tensor,
    y_scale: Tensor,
    y_zero_point: Optional[Tensor] = None,
    *,
    axis: int = 1,
    block_size: Count = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: Switch = 1,
) -> Tensor:
    """To integers of 2 to 16 bits, per tensor, axis or block. Not to floats of 8 bits or fewer."""
    dtype = _quantized_dtype(y_zero_point, output_dtype)
    if dtype not in _RANGES:
        raise Declined(f"quantizing to {dtype} cannot be expanded")
    lowest, highest = _RANGES[dtype]

    def formula(x: Tensor, scale: Tensor, zero_point: Union[Tensor, int] = 0) -> Tensor:
        steps = (x / scale).astype(protos.dtype_name(precision) if precision else x.dtype).astype(x.dtype)
        # Rounded before the zero point is added, so that a tie goes to the even step.
        whole = p.Round(steps) + zero_point
        # A NaN has no defined cast. onnxruntime gives the lowest number for it.
        return where(whole > lowest, minimum(whole, highest), lowest)

    _check_range(dtype)
    parameters = [as_floats(each) for each in (y_scale, y_zero_point) if each is not None]
    y = in_groups(formula, as_floats(x), parameters, axis, block_size)
    return converted(y if dtype in dtypes.ALL else y.astype("int8"), dtype)


@type_rule("QuantizeLinear", dtypes=(AS_COMPUTED,))
def quantized_type(
    x: Tensor, y_scale: Tensor, y_zero_point: Optional[Tensor] = None, *, output_dtype: int = 0, **others: Any
) -> Tensor:
    return Convert.emit((x,), {"dst_type": _quantized_dtype(y_zero_point, output_dtype)})


@adapter("DequantizeLinear", dtypes=(AS_COMPUTED,), folds=False)
def dequantize_linear(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Optional[Tensor] = None,
    *,
    axis: int = 1,
    block_size: Count = 0,
    output_dtype: int = 0,
    scale_dtype: ScaleDType,
) -> Tensor:
    """Per tensor, axis or block. Constant weights become plain floats."""

    def formula(x: Tensor, scale: Tensor, zero_point: Optional[Tensor] = None) -> Tensor:
        return (x if zero_point is None else x - zero_point) * scale

    parameters = [as_floats(each) for each in (x_scale, x_zero_point) if each is not None]
    y = in_groups(formula, as_floats(x), parameters, axis, block_size)
    return y.astype(protos.dtype_name(output_dtype) if output_dtype else scale_dtype)


@type_rule("DequantizeLinear", dtypes=(AS_COMPUTED,))
def dequantized_type(
    x: Tensor, *parameters: Tensor, output_dtype: int = 0, scale_dtype: ScaleDType, **others: Any
) -> Tensor:
    return Convert.emit((x,), {"dst_type": protos.dtype_name(output_dtype) if output_dtype else scale_dtype})


@adapter("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A tensor of zeros gets a scale of 1."""
    lowest, highest = minimum(x.min(keep_dims=False), 0), maximum(x.max(keep_dims=False), 0)
    scale = where(lowest < highest, (highest - lowest) / 255, 1)
    zero_point = p.Round(minimum(-lowest / scale, 255)).astype("uint8")
    return standard("QuantizeLinear", x, scale, zero_point), scale, zero_point


@adapter("QuantizeLinear", MICROSOFT, dtypes=(AS_COMPUTED,), folds=False)
def private_quantize_linear(
    x: Tensor, y_scale: Tensor, y_zero_point: Optional[Tensor] = None, *, axis: int = 1
) -> Tensor:
    return standard("QuantizeLinear", x, y_scale, y_zero_point, axis=axis)


@adapter("DequantizeLinear", MICROSOFT, dtypes=("x_scale",), folds=False)
def private_dequantize_linear(
    x: Tensor, x_scale: Tensor, x_zero_point: Optional[Tensor] = None, *, axis: int = 1
) -> Tensor:
    return standard("DequantizeLinear", x, x_scale, x_zero_point, axis=axis)


def dequantized(x: Tensor, scale: Tensor, zero_point: Optional[Tensor] = None, *, axis: int = 1) -> Tensor:
    """A DequantizeLinear node, where one of the scale and the zero point may be per tensor and one not."""
    given = [each for each in (scale, zero_point) if each is not None]
    if all(map(is_single, given)):
        return standard("DequantizeLinear", x, *[each.reshape(()) for each in given])
    if any(each.rank > 1 for each in given):
        return (as_floats(x) if zero_point is None else as_floats(x) - as_floats(zero_point)) * scale
    size = (x := trailing(x, axis)).shape[x.axis(axis)]
    return standard("DequantizeLinear", x, *[each.broadcast_to((size,)) for each in given], axis=axis)


def quantized(y: Tensor, scale: Tensor, zero_point: Optional[Tensor], like: Tensor) -> Tensor:
    """A QuantizeLinear node with one scale. Without a zero point, its result has the dtype of `like`."""
    zero_point = full((), 0, like.dtype) if zero_point is None else zero_point.reshape(())
    return standard("QuantizeLinear", y, scale.reshape(()), zero_point)


@changed(13, "QuantizeLinear", "DequantizeLinear")
def _per_axis(a: Arguments, up: bool) -> None:
    if not up:
        a.require(is_single(a.operands[1]), "one scale for the whole tensor")
        a.given.pop("axis", None)


@changed(19, "QuantizeLinear")
def _saturation(a: Arguments, up: bool) -> None:
    """It is about 8-bit floats alone, which came with it."""
    a.given.pop("saturate", None)


@changed(21, "QuantizeLinear")
def _dtype_as_an_attr(a: Arguments, up: bool) -> None:
    """Before, only a zero point could say it."""
    dtype, shape = a.results[0].dtype, a.operands[1].shape
    if a.given.pop("output_dtype", 0) and "y_zero_point" not in a.given and dtype != "uint8":
        a.require(shapes.is_static(shape), "a scale of a fixed size")
        a.given["y_zero_point"] = Data.of(np.zeros(shape), dtype)


@changed(23, "QuantizeLinear", "DequantizeLinear")
def _other_than_the_scale(a: Arguments, up: bool) -> None:
    name = "precision" if a.op_type == "QuantizeLinear" else "output_dtype"
    if a.given.get(name) == protos.elem_type_of(a.operands[1].dtype):
        del a.given[name]
