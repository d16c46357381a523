from expanders.ops import Tensor, expander
from expanders.ops.optimizer.adam import moments, step


@expander("AdamApplyOneWithDecayAssign", returns="v', m', param'")
def expand_adamapplyonewithdecayassign(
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
    """AdamApplyOneWithDecay, and writes v, m and param."""
    new = moments(m, v, grad, beta1, one_minus_beta1, beta2, one_minus_beta2)
    return v.assign(new.v), m.assign(new.m), param.assign(step(param, new, lr, eps, decay))
