from expanders.ops import Numeric, Tensor, expander


@expander("FusedMulAdd", returns="w")
def expand_fusedmuladd(x: Numeric, y: Numeric, z: Numeric) -> Tensor:
    """x y + z."""
    return x * y + z
