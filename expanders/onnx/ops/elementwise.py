"""Arithmetic, comparisons, logic and casts."""

from functools import reduce
from typing import Any, Callable, Literal, Optional

from expanders import primitives as p
from expanders.ir import dtypes
from expanders.onnx import protos
from expanders.onnx.adapting import AS_COMPUTED, Opset, adapter, type_rule
from expanders.onnx.steps import Convert, Switch, converted, in_floats, known
from expanders.ops import Declined, Tensor, full, maximum, minimum, sqrt, where


def _as_primitive(primitive: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: primitive(*operands)


_ALIKE = (
    "Abs Add Atan Cos Equal Erf Exp Expm1 Floor Greater Less Log Log1p Mul Neg Reciprocal Round Sign Sin Sqrt"
)
for _theirs, _ours in {
    **{name: name for name in f"{_ALIKE} Sub Tanh".split()},
    "And": "LogicalAnd",
    "GreaterOrEqual": "GreaterEqual",
    "IsNaN": "IsNan",
    "LessOrEqual": "LessEqual",
    "Not": "LogicalNot",
    "Or": "LogicalOr",
    "Where": "Select",
    "Xor": "NotEqual",
}.items():
    adapter(_theirs)(_as_primitive(getattr(p, _ours)))


@adapter("Div")
def div(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.dtype in dtypes.FLOATS else p.Div(a, b)


@adapter("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: Switch = 0) -> Tensor:
    return p.Mod(a, b) if fmod else a % b


@adapter("Pow", dtypes=("x",))
def power(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype in dtypes.INTEGERS and y.dtype in dtypes.FLOATS:
        return in_floats(x) ** y.astype("float64")
    result = x * x if y.value == 2 and not y.shape else x ** y.astype(x.dtype)
    if x.dtype in dtypes.FLOATS and y.dtype in dtypes.INTEGERS and (y.value is None or abs(y.value) > 2**11):
        # A large odd exponent is even as a float.
        return where((x < 0) & (y % 2 == 1), -abs(result), result)
    return result


@adapter("Ceil")
def ceil(x: Tensor) -> Tensor:
    return -p.Floor(-x)


@adapter("Tan")
def tan(x: Tensor) -> Tensor:
    return p.Sin(x) / p.Cos(x)


@adapter("Asin")
def asin(x: Tensor) -> Tensor:
    # 1 - x^2 would lose its digits near 1.
    return p.Atan(x / sqrt((1 - x) * (1 + x)))


@adapter("Acos")
def acos(x: Tensor) -> Tensor:
    # pi / 2 - asin(x) would lose its digits near 1.
    return 2 * p.Atan(sqrt((1 - x) / (1 + x)))


@adapter("IsInf")
def is_inf(x: Tensor, *, detect_negative: Switch = 1, detect_positive: Switch = 1) -> Tensor:
    if detect_negative and detect_positive:
        return p.IsInf(x)
    return p.IsInf(x) & (x < 0 if detect_negative else x > 0 if detect_positive else p.IsNan(x))


@adapter("Max")
def largest(*operands: Tensor) -> Tensor:
    return reduce(maximum, operands)


@adapter("Min")
def smallest(*operands: Tensor) -> Tensor:
    return reduce(minimum, operands)


@adapter("Sum")
def total(*operands: Tensor) -> Tensor:
    return reduce(p.Add, operands)


@adapter("Mean")
def mean(*operands: Tensor) -> Tensor:
    return total(*operands) / len(operands)


@adapter("Clip")
def clip(x: Tensor, min: Optional[Tensor] = None, max: Optional[Tensor] = None) -> Tensor:
    """Where the bounds cross, the upper one wins. One that is left out is the last finite number."""
    if x.dtype in dtypes.FLOATS:
        lowest, highest = (full((), each, x.dtype) for each in dtypes.FINITE_RANGE[x.source.dtype])
        min, max = lowest if min is None else min, highest if max is None else max
    x = x if min is None else maximum(x, min.reshape(()))
    return x if max is None else minimum(x, max.reshape(()))


@adapter("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@adapter("Dropout")
def dropout(
    x: Tensor,
    ratio: Optional[Tensor] = None,
    training_mode: Optional[Tensor] = None,
    *,
    seed: int = 0,
    opset: Opset,
) -> tuple[Tensor, Optional[Tensor]]:
    """At inference, nothing is dropped."""
    settings = [None if each is None else known(each) for each in (training_mode, ratio)]
    if training_mode is not None and all(each is None or each.any() for each in settings):
        raise Declined("it is an identity only at inference; export the model in evaluation mode")
    return x, x.full_like(1, "bool" if opset >= 10 else x.dtype) if x.shape != (-2,) else None


# These matter only to 8-bit floats, which no expansion gives.
RoundMode = Literal["up", "down", "nearest"]


def _cast(x: Tensor, dtype: str) -> Tensor:
    if dtype not in dtypes.ALL or x.dtype == "object":
        raise Declined(f"a Cast from {x.dtype} to {dtype} cannot be expanded".replace("object", "string"))
    return converted(x, dtype)


@adapter("Cast", dtypes=(AS_COMPUTED,))
def cast(x: Tensor, *, to: int, saturate: Switch = 1, round_mode: RoundMode = "up") -> Tensor:
    return _cast(x, protos.dtype_name(to))


@type_rule("Cast", dtypes=(AS_COMPUTED,))
def cast_type(x: Tensor, *, to: int, **rounding: Any) -> Tensor:
    return Convert.emit((x,), {"dst_type": protos.dtype_name(to)})


@adapter("CastLike", dtypes=("like",))
def cast_like(x: Tensor, like: Tensor, *, saturate: Switch = 1, round_mode: RoundMode = "up") -> Tensor:
    return _cast(x, like.dtype)
