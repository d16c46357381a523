from expanders.ops import Tensor, expander
from expanders.ops.optimizer.adam import moments, step


@expander("FusedAdamWeightDecay", returns="param'", chains_writes=True)
def expand_fusedadamweightdecay(
    beta1: Tensor,
    one_minus_beta1: Tensor,
    beta2: Tensor,
    one_minus_beta2: Tensor,
    eps: Tensor,
    lr: Tensor,
    param: Tensor,
    m: Tensor,
    v: Tensor,
    grad: Tensor,
    decay: Tensor,
) -> Tensor:
    """FusedAdam with decay param added to the update."""
    new = moments(m, v, grad, beta1, one_minus_beta1, beta2, one_minus_beta2)
    m.assign(new.m)
    v.assign(new.v)
    return param.assign(step(param, new, lr, eps, decay))
