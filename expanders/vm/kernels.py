"""Each primitive in NumPy. The interpreter rounds every result to its declared dtype."""

import math
from functools import partial, reduce
from typing import Any, Callable

import numpy as np

from expanders.ir import foreign, primitives  # noqa: F401  (declares the primitives that are named here)
from expanders.ir.arrays import Array, over, rounded, widest
from expanders.ir.primitive import Primitive
from expanders.ir.registry import vm_impl_registry
from expanders.ir.shapes import Shape
from expanders.ir.signature import REQUIRED, Kind


def _divide(x: Array, y: Array) -> Any:
    """Integers truncate, as in C."""
    return (x - np.fmod(x, y)) // y if np.asarray(x).dtype.kind in "iu" else x / y


def _power(x: Array, y: Array) -> Any:
    # NumPy refuses a negative integer exponent.
    return np.float_power(x, y) if np.asarray(y).dtype.kind == "i" and np.any(y < 0) else np.power(x, y)


def _erf(x: Array) -> Any:
    return np.vectorize(math.erf, otypes=[np.float64])(widest(x))


def _complex(x: Array, y: Array) -> Array:
    # x + 1j y would turn an infinite y into a NaN real part.
    z = np.empty(np.broadcast_shapes(np.shape(x), np.shape(y)), np.result_type(x, np.complex64))
    z.real, z.imag = x, y
    return z


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis, keep_dims: function(widest(x), axis=over(axis), keepdims=keep_dims)


def _position(function: Callable[..., Any]) -> Callable[..., Any]:
    def position(x: Array, axis: Any, keep_dims: bool) -> Any:
        axes = sorted(each % x.ndim for each in np.atleast_1d(axis)) or list(range(x.ndim))
        kept = [size for at, size in enumerate(x.shape) if at not in axes]
        moved = np.moveaxis(widest(x), axes, range(-len(axes), 0)).reshape(*kept, -1)
        found = function(moved, axis=-1).astype(np.int32)
        return np.expand_dims(found, tuple(axes)) if keep_dims else found

    return position


def _matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool, dst_type: str = "") -> Any:
    a, b = widest(a), widest(b)
    return (a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b)


def _conv2d(x: Array, weight: Array, stride: Shape, dilation: Shape, dst_type: str = "") -> Any:
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(weight.shape[1:3], dilation[2:])]
    windows = np.lib.stride_tricks.sliding_window_view(widest(x), spans, (1, 2))
    windows = windows[:, :: stride[2], :: stride[3], :, :: dilation[2], :: dilation[3]]
    weight = widest(weight)
    return sum(windows[..., i, j] @ weight[:, i, j].T for i, j in np.ndindex(*weight.shape[1:3]))


def _one_hot(indices: Array, on: Array, off: Array, depth: int, axis: int) -> Any:
    hot = np.moveaxis(indices[..., None] == np.arange(depth), -1, axis)
    return np.where(hot, on.reshape(()), off.reshape(()))


def _standard_normal(shape: Shape, seed: int, seed2: int) -> Any:
    return np.random.default_rng([abs(seed), abs(seed2)]).standard_normal(shape)


_KERNELS: "dict[str, Callable[..., Any]]" = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.true_divide,
    "Div": _divide,
    "FloorDiv": lambda x, y: np.floor_divide(widest(x), widest(y)),
    "Mod": np.fmod,
    "FloorMod": np.mod,
    "Pow": _power,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sign": np.sign,
    "Floor": np.floor,
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(widest(x)),
    "Reciprocal": lambda x: 1 / x,
    "Tanh": np.tanh,
    "Erf": _erf,
    "Sin": np.sin,
    "Cos": np.cos,
    "Atan": np.arctan,
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "LogicalNot": np.logical_not,
    "IsNan": np.isnan,
    "IsInf": np.isinf,
    "IsFinite": np.isfinite,
    "Select": lambda condition, x, y: np.where(np.asarray(condition, bool), x, y),
    "CReal": np.real,
    "CImag": np.imag,
    "Complex": _complex,
    "Cast": lambda x, dst_type: rounded(x, dst_type),
    "Reshape": lambda x, shape: np.reshape(x, shape),
    "BroadcastTo": lambda x, shape: np.broadcast_to(x, shape or (1,)),
    "Tile": lambda x, multiples: np.tile(x, multiples),
    "Transpose": lambda x, perm: np.transpose(x, perm),
    "Gather": lambda x, indices, axis: np.take(x, indices.astype(np.int64), axis),
    "StridedSlice": lambda x, begin, end, strides: x[tuple(map(slice, begin, end, strides))],
    "PadAkg": lambda x, head, tail, pad_val: np.pad(x, list(zip(head, tail)), constant_values=pad_val),
    "UnPadAkg": lambda x, tail: x[tuple(slice(size - cut) for size, cut in zip(x.shape, tail))],
    "ReduceSum": _reduction(np.sum),
    "ReduceProd": _reduction(np.prod),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "Argmax": _position(np.argmax),
    "Argmin": _position(np.argmin),
    "MatMul": _matmul,
    "BatchMatMul": _matmul,
    "Conv2D": _conv2d,
    "StandardNormal": _standard_normal,
    "Assign": lambda target, value: np.broadcast_to(value, target.shape),
    "InplaceAssign": lambda target, value, through, fake_output: through,
    "TensorAdd": np.add,
    "AddN": lambda *xs: reduce(np.add, map(widest, xs)),
    "Concat": lambda *xs, axis: np.concatenate(xs, axis),
    "OneHot": _one_hot,
    "ElemAny": lambda x, dst_type="": np.any(x),
}


def _instantiate(name: str, primitive: "Primitive | str") -> Callable[..., Any]:
    given = {} if isinstance(primitive, str) else primitive.attrs
    attrs = {
        signature.name: value
        for signature in (foreign.FOREIGN.get(name) or Primitive.declared[name]).signatures
        if signature.kind is Kind.KEYWORD
        and (value := given.get(signature.name, signature.default)) is not REQUIRED
    }
    return partial(_KERNELS[name], **attrs) if attrs else _KERNELS[name]


for _name in _KERNELS:
    vm_impl_registry.register_builtin(_name)(partial(_instantiate, _name))

NAMES = frozenset(_KERNELS)
