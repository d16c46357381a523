from typing import Optional

from expanders.ops import DType, Numeric, Tensor, assumes, expander
from expanders.ops.linalg.products import product


@expander("BatchMatMul", returns="c: dst_type")
@assumes(alpha=1, has_bias=False)
def expand_batchmatmul(
    a: Numeric,
    b: Numeric,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    dst_type: Optional[DType] = None,
) -> Tensor:
    """The product of the last two axes, of type dst_type if given; leading axes broadcast."""
    return product(a, b, transpose_a, transpose_b, dst_type)
