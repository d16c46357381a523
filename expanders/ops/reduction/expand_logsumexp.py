from expanders.ops import Axes, Tensor, expander
from expanders.ops.exponentials import log_sum_exp
from expanders.primitives.reduction import reduced_shape


@expander("LogSumExp")
def expand_logsumexp(x: Tensor, *, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """ln sum(e^x) over dim."""
    shift, rest = log_sum_exp(x, dim)
    return (shift + rest).reshape(reduced_shape(x.shape, () if dim is None else x.axes(dim), keepdim))
