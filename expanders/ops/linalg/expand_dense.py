from typing import Optional

from expanders.ir import shapes
from expanders.ops import Tensor, expander, expect_axes, expect_shape
from expanders.ops.linalg.products import project


@expander("Dense")
def expand_dense(x: Tensor, weight: Tensor, bias: Optional[Tensor] = None) -> Tensor:
    """x weight^T + bias over the last axis."""
    expect_axes("outputs, inputs", weight=weight)
    x = x.reshape(shapes.stored(x.shape[: x.rank]))
    expect_shape((weight.shape[0], x.shape[-1]), weight=weight)
    y = project(x, weight)
    if bias is None:
        return y
    expect_shape(weight.shape[:1], bias=bias)
    return y + bias
