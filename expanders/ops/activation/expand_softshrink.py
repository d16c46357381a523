from expanders.ops import NonNegative, Tensor, assumes, expander, where
from expanders.ops.stable import at_most


@expander("SoftShrink")
@assumes(bias=lambda inputs, attrs: attrs["lambd"])
def expand_softshrink(x: Tensor, *, lambd: NonNegative = 0.5) -> Tensor:
    """x moved lambd toward 0, and 0 within lambd of it."""
    return where(at_most(abs(x), lambd), 0, where(x > 0, x - lambd, x + lambd))
