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
    new_m, new_v = moments(m, v, grad, beta1, 1 - beta1, beta2, 1 - beta2)
    return param.assign(step(param, new_m, new_v, lr, eps, decay)), m.assign(new_m), v.assign(new_v)
