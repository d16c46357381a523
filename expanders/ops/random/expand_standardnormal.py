from typing import Optional

from expanders.ir.trace import Trace
from expanders.ops import Declined, Integral, InvalidRequest, OutputShape, Tensor, expander, primitives


@expander("StandardNormal")
def expand_standardnormal(
    sizes: Optional[Integral] = None, *, seed: int = 0, seed2: int = 0, shape: OutputShape = None
) -> Tensor:
    """Normal noise in the shape of output_desc; sizes is unused."""
    if shape is None:
        raise InvalidRequest("output_desc is required, since it gives the shape", ("output_desc",))
    if min(shape, default=1) < 1:
        raise Declined(
            f"the sizes must be known and positive, got {list(shape)}", ("output_desc", 0, "shape")
        )
    attrs = {"shape": shape, "seed": seed, "seed2": seed2}
    return Trace.current.get().emit_distinct(primitives.StandardNormal, (), attrs)
