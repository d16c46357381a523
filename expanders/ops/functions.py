"""The common primitives under their names in mathematics."""

from collections.abc import Sequence

from expanders import primitives as p
from expanders.ir.tensor import Tensor

exp = p.Exp
expm1 = p.Expm1
log = p.Log
log1p = p.Log1p
sqrt = p.Sqrt
rsqrt = p.Rsqrt
tanh = p.Tanh
erf = p.Erf
erfc = p.Erfc
maximum = p.Maximum
minimum = p.Minimum
equal = p.Equal
where = p.Select


def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joined along the axis."""
    axes = {tensor.axis(axis) for tensor in tensors}
    return p.Concat(*tensors, axis=min(axes, default=axis))


def iota(size: int, dtype: str = "int32") -> Tensor:
    """0, 1, ..., size - 1."""
    return p.Iota(size=size, dst_type=dtype)
