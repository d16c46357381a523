from expanders.ops import Numeric, Tensor, expander, maximum


@expander("ReLU")
def expand_relu(x: Numeric) -> Tensor:
    """max(x, 0)."""
    # 0 stands first so that it wins the tie, and the gradient at 0 is ReluGrad's.
    return maximum(0, x)
