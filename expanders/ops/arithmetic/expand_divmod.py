from typing import Annotated, Optional

from expanders.ir import dtypes
from expanders.ops import Numeric, Tensor, choice, expander, primitives, where
from expanders.ops.stable import as_float, largest, stop_gradient

Rounding = Annotated[str, choice({"trunc": 1, "floor": 2})]


@expander("DivMod", returns="z")
def expand_divmod(x: Numeric, y: Numeric, *, rounding_mode: Optional[Rounding] = None) -> Tensor:
    """x / y, rounded as rounding_mode says. Integers that are not rounded give float32."""
    if rounding_mode is None:
        return as_float(x) / as_float(y)
    if x.dtype in dtypes.INTEGERS:
        is_floored = rounding_mode == "floor" or x.dtype in dtypes.UNSIGNED
        return x // y if is_floored else (x - primitives.Mod(x, y)) // y
    quotient = x / y
    if rounding_mode == "floor":
        whole = x // y
    else:
        # FloorDiv, since the quotient can round up to the next whole number before it is truncated.
        magnitude = abs(x) // abs(y)
        whole = where(quotient < 0, -magnitude, magnitude)
    # FloorDiv of an infinity is NaN.
    return stop_gradient(x, where(abs(quotient) > largest(quotient), quotient, whole))
