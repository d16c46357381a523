from typing import Optional

from expanders.ops import (
    Declined,
    Integral,
    InvalidRequest,
    OutputShape,
    Tensor,
    assumes,
    expander,
    primitives,
)


@expander("StandardNormal")
@assumes(mean=0, std=1)
def expand_standardnormal(
    sizes: Optional[Integral] = None, *, seed: int = 0, seed2: int = 0, shape: OutputShape = None
) -> Tensor:
    """Normal noise in the shape that the request gives its result; sizes is unused."""
    if shape is None:
        raise InvalidRequest("the result's description is required, since it gives the shape", "shape")
    if min(shape, default=1) < 1:
        raise Declined(f"the sizes must be known and positive, got {list(shape)}", "shape")
    return primitives.StandardNormal(shape=shape, seed=seed, seed2=seed2)
