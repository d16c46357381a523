from typing import Annotated

from expanders.ops import Alias, Numeric, Tensor, expander
from expanders.ops.stable import as_float


@expander("Muls")
def expand_muls(x: Numeric, *, other: Annotated[float, Alias("value", "scalar")]) -> Tensor:
    """x other. An integer x with a fractional other gives float32."""
    return (as_float(x) if other % 1 else x) * other
