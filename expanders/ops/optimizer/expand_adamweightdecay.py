from expanders.ops import Tensor, expander
from expanders.ops.optimizer.adam import moments, step


@expander("AdamWeightDecay", returns="param', m', v'")
def expand_adamweightdecay(
    param: Tensor,
    m: Tensor,
    v: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    eps: Tensor,
    decay: Tensor,
    grad: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """FusedAdamWeightDecay's update; writes param, m and v."""
    new = moments(m, v, grad, beta1, 1 - beta1, beta2, 1 - beta2)
    return param.assign(step(param, new, lr, eps, decay)), m.assign(new.m), v.assign(new.v)
