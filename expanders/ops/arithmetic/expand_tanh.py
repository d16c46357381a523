from expanders.ops import Tensor, expander, tanh


@expander("Tanh")
def expand_tanh(x: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return tanh(x)
