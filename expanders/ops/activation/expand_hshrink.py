from expanders.ops import NonNegative, Tensor, assumes, expander, where


@expander("HShrink")
@assumes(bias=0)
def expand_hshrink(x: Tensor, *, lambd: NonNegative = 0.5) -> Tensor:
    """0 where abs(x) <= lambd, else x."""
    return where(abs(x) <= lambd, 0, x)
