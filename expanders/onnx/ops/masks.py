"""Ops that compare coordinates: diagonals, triangles and one-hot codes."""

from typing import Annotated, Any, Optional

from expanders.expansion.annotations import AttrAnnotation
from expanders.ir import conversions, shapes
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.gather import from_the_front
from expanders.onnx.steps import Switch, shaped, trailing
from expanders.ops import Tensor, full, iota, where
from expanders.ops.one_hot import one_hot as is_hot


def _truncated(value: Any) -> Any:
    return int(value) if isinstance(value, float) else conversions.integer(value)


Depth = Annotated[int, AttrAnnotation("a number", {"type": "number"}, _truncated)]


def _diagonals(x: Tensor) -> Tensor:
    """For each element of the last two axes, how far it is above the main diagonal."""
    return iota(x.shape[x.axis(-1)], "int64") - iota(x.shape[x.axis(-2)], "int64")[:, None]


@adapter("Trilu", dtypes=("x",))
def trilu(x: Tensor, k: Optional[Tensor] = None, *, upper: Switch = 1) -> Tensor:
    x, edge = trailing(x.source, -2), 0 if k is None else k.reshape(())
    return where(_diagonals(x) < edge if upper else _diagonals(x) > edge, full((), 0, x.dtype), x)


@adapter("EyeLike", dtypes=("dtype",))
def eye_like(x: Tensor, *, dtype: Optional[int] = None, k: int = 0) -> Tensor:
    ones = _diagonals(shaped(x, None, None)) == k
    return ones if dtype else ones.astype(x.dtype)


@adapter("OneHot", dtypes=("values",))
def one_hot(indices: Tensor, values: Tensor, *, depth: Depth, axis: int = -1) -> Tensor:
    indices, values = trailing(indices, axis), shaped(values.source, 2)
    axis = shapes.normalise_axis(axis, indices.rank + 1)
    return where(is_hot(from_the_front(indices, depth), depth, axis), values[1], values[0])
