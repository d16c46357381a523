from expanders.ops import Numeric, Tensor, expander
from expanders.ops.linalg.outer import outer_product


@expander("MatMul", returns="c")
def expand_matmul(a: Numeric, b: Numeric, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """An inner dimension of 1 becomes a broadcast Mul; any other is declined."""
    return outer_product(a, b, transpose_a, transpose_b)
