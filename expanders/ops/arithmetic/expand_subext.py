from expanders.ir.tensor import without_overflow
from expanders.ops import Numeric, Tensor, expander


@expander("SubExt", returns="z")
def expand_subext(x: Numeric, y: Numeric, *, alpha: float = 1) -> Tensor:
    """x - alpha y."""
    return without_overflow(lambda x, y: x - alpha * y, x, y, headroom=2 if abs(alpha) > 1 else 1)
