from expanders.ops import Tensor, expander


@expander("RsqrtGrad", returns="dx")
def expand_rsqrtgrad(y: Tensor, dy: Tensor) -> Tensor:
    """-dy y^3 / 2."""
    return -0.5 * y * dy * y * y
