from expanders.expansion.cell import listed
from expanders.ops import Numeric, Tensor, assumes, expander, maximum, with_derivative


@expander("ReLU")
@assumes(alpha=0, negative_slope=0, threshold=0)
def expand_relu(x: Numeric) -> Tensor:
    """max(x, 0)."""
    # 0 stands first so that it wins the tie, and the gradient at 0 is ReluGrad's.
    y = maximum(0, x)
    gradient = listed("ReluGrad")
    return with_derivative(x, y, lambda x, y, dy: gradient(dy, y)) if gradient else y
