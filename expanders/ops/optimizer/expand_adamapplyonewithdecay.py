from expanders.ops import Tensor, expander
from expanders.ops.optimizer.adam import moments, step


@expander("AdamApplyOneWithDecay", returns="v', m', param'")
def expand_adamapplyonewithdecay(
    grad: Tensor,
    v: Tensor,
    m: Tensor,
    param: Tensor,
    lr: Tensor,
    beta1: Tensor,
    one_minus_beta1: Tensor,
    beta2: Tensor,
    one_minus_beta2: Tensor,
    decay: Tensor,
    eps: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """FusedAdamWeightDecay's values; writes nothing."""
    new = moments(m, v, grad, beta1, one_minus_beta1, beta2, one_minus_beta2)
    return new.v, new.m, step(param, new, lr, eps, decay)
