from expanders.ir.tensor import without_overflow
from expanders.ops import Numeric, Tensor, expander, where
from expanders.ops.stable import is_half


@expander("Addcmul")
def expand_addcmul(x: Numeric, a: Numeric, b: Numeric, value: Numeric) -> Tensor:
    """x + value a b."""
    if not is_half(x):
        return x + value * a * b
    # The smallest factor is taken with the largest, so that their product is in range if the whole one is.
    small, large = where(abs(a) < abs(b), a, b), where(abs(a) < abs(b), b, a)
    first, last = where(abs(value) < 1, large, small), where(abs(value) < 1, small, large)
    return without_overflow(lambda x, last: x + value * first * last, x, last, headroom=2)
