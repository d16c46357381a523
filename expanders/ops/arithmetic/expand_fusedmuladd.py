from expanders.ir.tensor import without_overflow
from expanders.ops import Numeric, Tensor, expander


@expander("FusedMulAdd", returns="w")
def expand_fusedmuladd(x: Numeric, y: Numeric, z: Numeric) -> Tensor:
    """x y + z."""
    return without_overflow(lambda x, z: x * y + z, x, z, headroom=2)
