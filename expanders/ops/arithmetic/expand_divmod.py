from typing import Annotated, Optional

from expanders.ir import dtypes
from expanders.ops import Numeric, Tensor, choice, expander, primitives, where

Rounding = Annotated[str, choice({"trunc": 1, "floor": 2})]


@expander("DivMod", returns="z")
def expand_divmod(x: Numeric, y: Numeric, *, rounding_mode: Optional[Rounding] = None) -> Tensor:
    """x / y, rounded as rounding_mode says. Integers that are not rounded give float32."""
    if rounding_mode is None:
        return x.floating() / y.floating()
    if rounding_mode == "floor" or x.dtype in dtypes.UNSIGNED:
        return x // y
    if x.dtype in dtypes.INTEGERS:
        return (x - primitives.Mod(x, y)) // y
    # FloorDiv, since x / y can round up to the next whole number before it is truncated.
    magnitude = abs(x) // abs(y)
    return where(x / y < 0, -magnitude, magnitude)
