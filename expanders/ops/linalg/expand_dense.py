from typing import Optional

from expanders.ir import shapes
from expanders.ir.node import Attrs
from expanders.ops import Tensor, assumes, expander, expect_axes, expect_shape
from expanders.ops.linalg.products import project
from expanders.wire.attrs import Inputs


def _has_bias(inputs: Inputs, attrs: Attrs) -> bool:
    return len(inputs) > 2


@expander("Dense")
@assumes(
    alpha=1, beta=1, transpose_b=True, transpose_x2=True, transb=True, bias=_has_bias, has_bias=_has_bias
)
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
