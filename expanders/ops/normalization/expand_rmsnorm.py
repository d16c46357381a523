from expanders.expansion.cell import listed
from expanders.ops import NonNegative, Tensor, assumes, expander, with_derivative
from expanders.ops.expectations import last_axis
from expanders.ops.moments import Statistics
from expanders.ops.normalization.layers import axes_of, normalized_shape


@expander("RmsNorm", returns="y, rstd: float32")
@assumes(axis=last_axis, dim=last_axis, normalized_shape=normalized_shape, elementwise_affine=True)
def expand_rmsnorm(x: Tensor, gamma: Tensor, *, epsilon: NonNegative = 1e-6) -> tuple[Tensor, Tensor]:
    """x rstd gamma, where rstd = 1/sqrt(mean(x^2) + epsilon) over as many last axes as gamma has."""
    statistics = Statistics(x, axes_of(gamma, x), epsilon, centre=False)
    y, rstd = statistics.normal * gamma, statistics.rstd()
    if gradient := listed("RmsNormGrad"):
        with_derivative(
            (x, gamma), y, lambda x, gamma, y, dy: gradient(dy, x, rstd, gamma), elementwise=False
        )
    return y, rstd
