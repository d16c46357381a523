from expanders.ops import ABSENT, Tensor, assumes, expander, softplus


@expander("Softplus")
# Past PyTorch's threshold, only float64 can tell the result from x.
@assumes(beta=1, threshold=lambda inputs, attrs: ABSENT if inputs[0].dtype == "float64" else 20)
def expand_softplus(x: Tensor) -> Tensor:
    """ln(1 + e^x)."""
    return softplus(x)
