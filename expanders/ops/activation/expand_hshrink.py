from expanders.ops import NonNegative, Tensor, assumes, expander, where
from expanders.ops.stable import at_most


@expander("HShrink")
@assumes(bias=0)
def expand_hshrink(x: Tensor, *, lambd: NonNegative = 0.5) -> Tensor:
    """0 where abs(x) <= lambd, else x."""
    return where(at_most(abs(x), lambd), 0, x)
