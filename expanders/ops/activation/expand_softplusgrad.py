from expanders.ops import ABSENT, Tensor, assumes, expander, sigmoid


@expander("SoftplusGrad", returns="dx")
# Past PyTorch's threshold, only float64 can tell the result from dy.
@assumes(beta=1, threshold=lambda inputs, attrs: ABSENT if inputs[0].dtype == "float64" else 20)
def expand_softplusgrad(dy: Tensor, x: Tensor) -> Tensor:
    """dy sigmoid(x)."""
    return dy * sigmoid(x)
