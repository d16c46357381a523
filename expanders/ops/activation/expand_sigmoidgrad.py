from expanders.ops import Tensor, expander, with_derivative


@expander("SigmoidGrad", returns="dx")
def expand_sigmoidgrad(y: Tensor, dy: Tensor) -> Tensor:
    """dy y (1 - y)."""
    return with_derivative(y, y * (1 - y), lambda y, slope, dslope: dslope * (1 - 2 * y)) * dy
