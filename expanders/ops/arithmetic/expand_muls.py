from expanders.ops import Numeric, Tensor, expander


@expander("Muls")
def expand_muls(x: Numeric, *, other: float) -> Tensor:
    """x other. An integer x with a fractional other gives float32."""
    return (x.floating() if other % 1 else x) * other
