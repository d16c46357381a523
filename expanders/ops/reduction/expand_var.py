from typing import Annotated

from expanders.ir import shapes
from expanders.ops import Alias, Axes, Tensor, assumes, expander, full, maximum
from expanders.ops.moments import moments
from expanders.ops.stable import is_half
from expanders.primitives.reduction import reduced_shape


@expander("Var")
@assumes(unbiased=lambda inputs, attrs: attrs["correction"])
def expand_var(
    x: Tensor, *, dim: Axes = None, correction: Annotated[float, Alias("ddof")] = 1, keepdim: bool = False
) -> Tensor:
    """sum((x - mean)^2) over dim, divided by the count less correction, or by 0 if that is negative."""
    x = x.reshape(shapes.stored(x.shape))
    _, centred, variance = moments(x, x.axes(dim))
    if is_half(x):
        count = int(x.count(dim))
        return variance.reshape(reduced_shape(x.shape, x.axes(dim), keepdim)) / max(0, 1 - correction / count)
    freedom = maximum(0, full((), x.count(dim), x.dtype) - correction)
    return (centred * centred).sum(dim, keepdim) / freedom
